"""When a conversation in which nothing happens is warned, and when it is paused."""

from typing import Literal

from legato.config.conversation import ConversationSettings


class Idleness:
    def __init__(self, rules: ConversationSettings) -> None:
        self._limit = rules.idle_seconds
        self._warning = self._limit - min(rules.idle_warning, self._limit / 2)
        self._active_at = 0.0
        self._warned = False

    @property
    def deadline(self) -> float:
        return self._active_at + (self._limit if self._warned else self._warning)

    def touch(self, now: float) -> None:
        self._active_at, self._warned = now, False

    def check(self, now: float) -> Literal["warn", "pause"] | None:
        if now < self.deadline:
            return None
        warned, self._warned = self._warned, True
        return "pause" if warned else "warn"
