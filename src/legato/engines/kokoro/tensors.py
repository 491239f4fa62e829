"""The names of the tensors that go into and out of Kokoro's stages."""

INPUTS = ("input_ids", "style", "speed")
DURATIONS = "legato.durations"
FRAMES = "legato.frames"
WAVEFORM = "legato.waveform"
