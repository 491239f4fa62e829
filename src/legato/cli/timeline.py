"""The final word and lip times of a stream, gathered from its events."""

import json
from dataclasses import dataclass, field, replace

from legato.events import Audio, Event, Mark, Skipped, Timing, Viseme, Word


@dataclass(slots=True)
class FinalTiming:
    words: list[Word] = field(default_factory=list)
    #: Whether the times of each word are estimates.
    estimated: list[bool] = field(default_factory=list)
    visemes: list[Viseme] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    skipped: list[Skipped] = field(default_factory=list)
    duration: float = 0.0

    def add(self, event: Event) -> None:
        if isinstance(event, Audio):
            self.duration = event.start + event.duration
        elif isinstance(event, Mark):
            self.marks.append(event)
        elif isinstance(event, Skipped):
            self.skipped.append(event)
        elif event.words or event.visemes:
            self._replace(event)

    def as_json(self) -> str:
        def times(item: Word | Viseme) -> dict[str, float]:
            return {"start": round(item.start, 4), "end": round(item.end, 4)}

        words = zip(self.words, self.estimated, strict=True)
        content = {
            "duration": round(self.duration, 4),
            "estimated": any(self.estimated),
            "words": [{"text": w.text, "span": w.span, **times(w), "estimated": guess} for w, guess in words],
            "visemes": [{"name": viseme.name, **times(viseme)} for viseme in self.visemes],
            "skipped": [{"text": s.text, "span": s.span, "reason": s.reason} for s in self.skipped],
        }
        if self.marks:
            content["marks"] = [{"name": mark.name, "start": round(mark.start, 4)} for mark in self.marks]
        return json.dumps(content, ensure_ascii=False) + "\n"

    def _replace(self, timing: Timing) -> None:
        start = min(items[0].start for items in (timing.words, timing.visemes) if items)
        while self.words and self.words[-1].start >= start:
            self.words.pop()
            self.estimated.pop()
        while self.visemes and self.visemes[-1].start >= start:
            self.visemes.pop()
        if self.words and timing.words and self.words[-1].end > timing.words[0].start:
            self.words[-1] = replace(self.words[-1], end=timing.words[0].start)
        if self.visemes and self.visemes[-1].end > start:
            self.visemes[-1] = replace(self.visemes[-1], end=start)
        self.words += timing.words
        self.estimated += [timing.estimated] * len(timing.words)
        self.visemes += timing.visemes
