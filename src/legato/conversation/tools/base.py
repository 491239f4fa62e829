"""The interface of a tool."""

from abc import ABC, abstractmethod
from typing import Any

from legato.chat.base import ToolSchema
from legato.chat.context import Context


class ToolFailed(Exception):
    """The tool did not do its work. The message is for the model."""


class OutcomeUnknown(Exception):
    """The tool may have done its work. The message is for the model."""


class Tool(ABC):
    schema: ToolSchema

    @abstractmethod
    async def run(self, arguments: dict[str, Any], context: Context) -> object:
        """Check the arguments, and do the work. Gives text, or anything that can be written as JSON."""


def bad_arguments(faults: str) -> ToolFailed:
    return ToolFailed(f"The tool was not run, because of its arguments. {faults}")
