"""The figures of a run."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from legato.cli.bench.playback import SimulatedPlayback


def percentile(values: Sequence[float], percent: float) -> float:
    """The nearest-rank percentile, which is always a value that was measured."""
    return sorted(values)[max(math.ceil(len(values) * percent / 100), 1) - 1]


@dataclass(slots=True)
class Report:
    listeners: int
    seconds: float = 0.0
    #: The number of replies that arrived whole.
    replies: int = 0
    refusals: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    first_audio: list[float] = field(default_factory=list)
    stalls: list[float] = field(default_factory=list)
    audio_seconds: float = 0.0

    def add(self, playback: SimulatedPlayback) -> None:
        if playback.first_audio is not None:
            self.first_audio.append(playback.first_audio)
            self.stalls += playback.stalls
            self.audio_seconds += playback.seconds

    def figures(self) -> dict[str, Any]:
        ranks = (50, 95, 99) if self.first_audio else ()
        return {
            "listeners": self.listeners,
            "seconds": round(self.seconds, 3),
            "replies": self.replies,
            "first_audio_ms": {
                f"p{rank}": round(percentile(self.first_audio, rank) * 1000, 1) for rank in ranks
            },
            "stalls": len(self.stalls),
            "stalled_seconds": round(sum(self.stalls), 3),
            "audio_seconds": round(self.audio_seconds, 3),
            "throughput": round(self.audio_seconds / self.seconds, 2),
            "refusals": self.refusals,
            "failures": self.failures.total(),
        }

    def table(self) -> str:
        figures = self.figures()
        rows = {
            "Listeners": f"{self.listeners}, for {self.seconds:.1f} s",
            "Replies": self.replies,
            "First audio": ", ".join(f"{rank} {ms} ms" for rank, ms in figures["first_audio_ms"].items())
            or "none",
            "Stalls": f"{len(self.stalls)}" + (f", {sum(self.stalls):.2f} s in all" if self.stalls else ""),
            "Throughput": f"{figures['throughput']} s of audio a second",
            "Refusals": self.refusals,
            "Failures": figures["failures"],
        }
        return "\n".join(f"{name:12} {value}" for name, value in rows.items())
