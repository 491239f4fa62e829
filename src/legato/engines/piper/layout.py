"""What the folder of a converted voice holds."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

#: Part of the folder's name. Raise it with any change to what is derived.
VERSION = 3

ENCODER = "encoder{}.onnx"
FLOW = "flow.onnx"
#: The same flow, in the form that is faster for a first step.
URGENT_FLOW = "flow_urgent.onnx"
VOCODER = "vocoder.onnx"
SPEAKER = "speaker.onnx"
#: In place of all the others: why the voice could not be taken apart.
REFUSAL = "refused.txt"
#: How the names start of what one graph of the encoder hands to the next.
HIDDEN = "hidden"
_LAYOUT = "layout.json"


def encoder_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(ENCODER.format("*")))


@dataclass(frozen=True, slots=True)
class StageLayout:
    #: The width of a frame of input.
    channels: int
    #: Samples of output for each frame, and how many of them the output lags by.
    rate: int
    delay: int
    flops_per_frame: int
    #: The length and the width of each state. All start as zeros.
    states: list[tuple[int, int]]


@dataclass(frozen=True, slots=True)
class DecoderLayout:
    flow: StageLayout
    vocoder: StageLayout

    def write(self, folder: Path) -> None:
        (folder / _LAYOUT).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> "DecoderLayout":
        stages = json.loads((folder / _LAYOUT).read_bytes())
        return cls(StageLayout(**stages["flow"]), StageLayout(**stages["vocoder"]))
