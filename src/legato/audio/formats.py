"""The output formats, and what each allows. No codec is loaded here."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from legato.errors import InvalidRequest

_ANY_RATE = range(8000, 48001)
_MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
_OPUS_RATES = (8000, 12000, 16000, 24000, 48000)


@dataclass(frozen=True, slots=True)
class _Format:
    media_type: str
    suffixes: tuple[str, ...]
    rates: range | tuple[int, ...]


_FORMATS = {
    "pcm": _Format("audio/pcm", (".pcm", ".raw"), _ANY_RATE),
    "wav": _Format("audio/wav", (".wav",), _ANY_RATE),
    "mp3": _Format("audio/mpeg", (".mp3",), _MPEG_RATES),
    "opus": _Format("audio/ogg", (".opus", ".ogg"), _OPUS_RATES),
    "webm": _Format("audio/webm;codecs=opus", (".webm",), _OPUS_RATES),
    "aac": _Format("audio/aac", (".aac",), _MPEG_RATES),
    "flac": _Format("audio/flac", (".flac",), _ANY_RATE),
    "mulaw": _Format("audio/basic", (".mulaw", ".ulaw", ".ul"), _ANY_RATE),
}
FORMATS = tuple(_FORMATS)


def check_format(format: str, sample_rate: int) -> None:
    """Raise InvalidRequest unless there is such a format and it can carry this rate."""
    if format not in FORMATS:
        raise InvalidRequest(
            f"There is no format {format!r:.40}. Use one of {', '.join(FORMATS)}.", param="format"
        )
    rates = _FORMATS[format].rates
    if not isinstance(sample_rate, int) or sample_rate not in rates:
        if isinstance(rates, range):
            allowed = f"a whole number from {rates[0]} to {rates[-1]}"
        else:
            allowed = f"one of {', '.join(map(str, rates))}"
        raise InvalidRequest(
            f"The format {format} cannot have a sample rate of {sample_rate!r:.40}. Use {allowed}.",
            param="sample_rate",
        )


def media_type(format: str, sample_rate: int) -> str:
    """The Content-Type. Formats with no header name their rate, unless the type implies it."""
    if format == "pcm" and sample_rate != 24000:
        return f"audio/pcm;rate={sample_rate}"
    if format == "mulaw" and sample_rate != 8000:
        return f"audio/PCMU;rate={sample_rate}"
    return _FORMATS[format].media_type


def format_of(path: str | PathLike[str]) -> str:
    """The format that a file's suffix stands for."""
    suffix = Path(path).suffix.lower()
    for name, format in _FORMATS.items():
        if suffix in format.suffixes:
            return name
    known = ", ".join(format.suffixes[0] for format in _FORMATS.values())
    raise InvalidRequest(
        f"Cannot tell the format of {Path(path).name!r}. Name a format, or end the name in one of {known}.",
        param="format",
    )
