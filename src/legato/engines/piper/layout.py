"""What the folder of a converted voice holds."""

from pathlib import Path

#: Part of the folder's name. Raise it with any change to what is derived.
VERSION = 4

#: The encoder's graphs, each but the last followed by the chain of its feed-forward layers.
ENCODER = "encoder{}.onnx"
FEED_FORWARD = "encoder{}.npz"
FLOW = "flow.npz"
VOCODER = "vocoder.npz"
SPEAKER = "speaker.onnx"
#: Is there if the native kernel did not give this voice's sound, and onnxruntime did.
NO_KERNEL = "no-kernel"
#: In place of all the others: why the voice could not be taken apart.
REFUSAL = "refused.txt"
#: How the names start of what one graph of the encoder hands to the next.
HIDDEN = "hidden"


def encoder_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(ENCODER.format("*")))
