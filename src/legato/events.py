"""What a stream yields. Times are seconds from the stream's first sample."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

#: Code point offsets into all the text given, without white space at either end.
Span: TypeAlias = tuple[int, int]
Pcm: TypeAlias = NDArray[np.int16]
#: Mono samples from -1 to 1.
Samples: TypeAlias = NDArray[np.float32]


@dataclass(frozen=True, slots=True, eq=False)
class Audio:
    """The next stretch of sound, as samples and as whatever bytes of the stream's format are ready."""

    pcm: Pcm = field(repr=False)
    data: bytes = field(repr=False)
    sample_rate: int
    start: float
    duration: float
    kind: Literal["speech", "pause"]


@dataclass(frozen=True, slots=True)
class Word:
    """A word of the source text, and when it is heard."""

    text: str
    span: Span
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Viseme:
    """A mouth shape: one of `sil PP FF TH DD kk CH SS nn RR aa E I O U`."""

    name: str
    start: float
    end: float


@dataclass(frozen=True, slots=True)
class Timing:
    """Word and lip times. Replaces all earlier timing from its first `start` on."""

    words: tuple[Word, ...]
    visemes: tuple[Viseme, ...]
    estimated: bool


@dataclass(frozen=True, slots=True)
class Mark:
    """The moment of an SSML `<mark>`. It comes no later than the audio at `start`."""

    name: str
    start: float


@dataclass(frozen=True, slots=True)
class Skipped:
    """Text that no voice could say, or a tag that could not be obeyed. The stream goes on without it."""

    text: str
    span: Span
    reason: str


Metadata: TypeAlias = Timing | Mark | Skipped
Event: TypeAlias = Audio | Metadata
