"""The loops that take a sentence through its steps."""

import asyncio
import functools
from collections.abc import AsyncGenerator, Iterator

from legato.engines.base import EngineOutput, Phrase
from legato.engines.live import Feed, Rest
from legato.engines.streaming.pacing import FeedState, Pacer, Wait
from legato.engines.streaming.sentence import SentenceSynthesis

#: The second step begins in eSpeak, which holds the GIL, so the first sound is given this long to leave.
_DELIVERY_SECONDS = 0.001


def read_whole(phrase: Phrase, synthesis: SentenceSynthesis, pacer: Pacer) -> Iterator[EngineOutput]:
    """A finished sentence, on the caller's thread."""
    while not synthesis.finished:
        step = pacer.decide(synthesis, FeedState(phrase, reserve=synthesis.seconds or None))
        assert not isinstance(step, Wait)
        yield from (output for output in synthesis.advance(step) if not isinstance(output, Rest))


class SentenceDriver:
    """Runs the sentences of all of a model's listeners, and so knows how busy the model is."""

    def __init__(self) -> None:
        self._sentences = 0
        # That of a slow machine, until this one has been measured.
        self._first_step_seconds = 0.05

    async def speak(
        self, feed: Feed, synthesis: SentenceSynthesis, pacer: Pacer
    ) -> AsyncGenerator[EngineOutput | Rest, None]:
        self._sentences += 1
        try:
            while not synthesis.finished:
                state = self._feed_state(feed)
                step = pacer.decide(synthesis, state)
                if isinstance(step, Wait):
                    await feed.changed(step.timeout)
                    continue
                outputs = await feed.run(functools.partial(synthesis.advance, step))
                opened_alone = state.reserve is None and not state.busy and synthesis.seconds
                if opened_alone and step.plan.urgent:
                    took = asyncio.get_running_loop().time() - state.now
                    self._first_step_seconds = (took + self._first_step_seconds) / 2
                for output in outputs:
                    yield output
                if opened_alone:
                    await asyncio.sleep(_DELIVERY_SECONDS)
        finally:
            self._sentences -= 1

    def _feed_state(self, feed: Feed) -> FeedState:
        reserve, now = feed.reserve(), asyncio.get_running_loop().time()
        return FeedState(
            feed.phrase,
            closed=feed.closed,
            hurried=feed.hurried,
            awaited=feed.awaited,
            reserve=reserve,
            token_gap=feed.token_gap(),
            busy=reserve is None and self._sentences > 1,
            now=now,
            crowded=self._sentences > 2,
            first_step_seconds=self._first_step_seconds,
        )
