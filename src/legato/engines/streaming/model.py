"""What a model must offer to be streamed.

Its encoder needs a whole stretch of text, and gives latents: a row for each frame of sound. Its decoder turns
those into sound a few frames at a time.
"""

from collections.abc import Callable
from typing import Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from legato.engines.base import Phrase
from legato.engines.streaming.words import PhonemeIds
from legato.events import Samples, Span

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


class Encoding(Protocol):
    """One way to say a stretch of text."""

    @property
    def frames(self) -> Ints:
        """For how many frames each id is heard."""

    def latents(self, ids: slice, before: Floats) -> Floats:
        """The latents of these ids, to follow those `before` them, which may be of another encoding."""

    def likeliest(self, ids: slice) -> Floats:
        """The same without chance, and without any effect on later calls."""


#: Does one step's work, on more than one core if its argument says that it is urgent. None means more to do.
EncodingSteps: TypeAlias = Callable[[bool], Encoding | None]


class SentenceEncoder(Protocol):
    """Serves one sentence, in one voice and at one speed."""

    def ids_for(self, phrase: Phrase, window: Span, boundary: int, *, goes_on: bool) -> PhonemeIds:
        """The ids for the `window` of the phrase as it now stands. No word reaches across `boundary`."""

    def start(self, phonemes: PhonemeIds) -> EncodingSteps: ...


class Decoded(Protocol):
    """How far a decoder has come. It never changes, so it can be continued in more than one way."""

    @property
    def samples(self) -> int: ...

    @property
    def finished(self) -> bool: ...


StateT = TypeVar("StateT", bound=Decoded)


class Decoder(Protocol[StateT]):
    """Its first stage has most of the weights and is cheapest in long steps. Its second makes the sound."""

    channels: int
    samples_per_frame: int
    #: The latents that a frame's sound depends on, after its own.
    lookahead: int

    def decode(
        self, state: StateT, latents: Floats, *, ended: bool, until: int, urgent: bool, ahead: bool
    ) -> tuple[StateT, Samples]:
        """The sound that follows `state`, at least to frame `until` or to the end.

        `latents` start at the sentence's first frame. Unless they have `ended`, they must reach `lookahead`
        frames past `until`. An `urgent` step may use more than one core. One that works `ahead` saves
        later ones time.
        """

    def needs_flow(self, state: StateT, until: int) -> bool:
        """Whether the first stage must run before the sound can reach this frame."""

    def stock_up(self, state: StateT, latents: Floats, *, ended: bool) -> StateT:
        """A long step of the first stage alone."""
