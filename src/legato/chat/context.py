"""What a tool or a chat function knows of the conversation that called it."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, get_args


@dataclass(frozen=True, slots=True)
class Context:
    """Given to a tool or a chat function that has a parameter of this type, or one named `context`."""

    conversation_id: str
    #: What the conversation was made with. Changing it changes nothing that is stored.
    metadata: dict[str, Any] = field(default_factory=dict)
    #: Unique to this call of a tool, so it can serve as an idempotency key. None in a chat function.
    call_id: str | None = None
    _hang_up: Callable[[], None] = field(default=lambda: None, repr=False, compare=False)

    def hang_up(self) -> None:
        """End the conversation once the reply's last word has played. Any thread may call it."""
        self._hang_up()


def context_parameter(signature: inspect.Signature) -> str | None:
    """The name of the parameter that asks for a `Context`.

    One named `context` does not if it has another type or a default of its own, which shows another meaning.
    """
    for name, parameter in signature.parameters.items():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            continue
        kind = parameter.annotation
        written = kind.removesuffix(" | None") if isinstance(kind, str) else None
        if Context in (kind, *get_args(kind)) or written in ("Context", "legato.Context"):
            return name
        is_plain = kind in (parameter.empty, Any, "Any")
        if (
            name == "context"
            and is_plain
            and any(parameter.default is each for each in (parameter.empty, None))
        ):
            return name
    return None
