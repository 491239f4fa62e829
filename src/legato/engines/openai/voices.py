"""OpenAI's voice names."""

VOICES = (
    *("alloy", "ash", "ballad", "cedar", "coral", "echo", "fable"),
    *("marin", "nova", "onyx", "sage", "shimmer", "verse"),
)
#: These three exist only on the speech route.
NEAREST_REALTIME_VOICE = {"fable": "ballad", "nova": "marin", "onyx": "cedar"}


def is_custom(voice: str) -> bool:
    return voice.startswith("voice_")


def voice_field(voice: str) -> str | dict[str, str]:
    return {"id": voice} if is_custom(voice) else voice
