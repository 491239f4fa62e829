"""A Python function as a tool. Its signature and docstring are its schema."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from legato.chat.base import TOOL_NAME, ToolSchema
from legato.chat.context import Context, context_parameter
from legato.chat.threads import call_user_function
from legato.conversation.tools.base import Tool, bad_arguments
from legato.errors import InvalidRequest


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the name, and costs tokens in every request."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class FunctionTool(Tool):
    def __init__(self, function: Callable[..., Any]) -> None:
        """Raises InvalidRequest."""
        self._function = function
        named = function.func if isinstance(function, functools.partial) else function
        name = getattr(named, "__name__", type(named).__name__)
        if not callable(function) or not TOOL_NAME.fullmatch(name):
            raise _unusable(name, "it must be a function whose name has only ASCII letters, digits and _")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise _unusable(name, "it must return its result, and not yield it")
        try:
            signature = inspect.signature(function, eval_str=True)
            self._context = context_parameter(signature)
            # What a partial has bound, such as an account, is not the model's to change.
            hidden = {self._context, *getattr(function, "keywords", ())}
            fields = {key: _field(each) for key, each in signature.parameters.items() if key not in hidden}
            # Under aliases, since a model keeps names such as `json` and `_id` for itself.
            self._names = {f"field_{number}": key for number, key in enumerate(fields)}
            definitions: dict[str, Any] = {own: fields[key] for own, key in self._names.items()}
            self._model = create_model(name, __config__=ConfigDict(extra="forbid"), **definitions)
            parameters = self._model.model_json_schema(schema_generator=_WithoutTitles)
        except (NameError, TypeError, ValueError, PydanticUserError) as error:
            raise _unusable(name, str(error).splitlines()[0].split(". ")[0].rstrip(".")) from error
        del parameters["title"]
        self.schema = ToolSchema(name, inspect.getdoc(named) or "", parameters)

    async def run(self, arguments: dict[str, Any], context: Context) -> object:
        try:
            given = self._model.model_validate(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}." for each in error.errors())
            raise bad_arguments(" ".join(faults)) from None
        named = {key: getattr(given, own) for own, key in self._names.items()}
        return await call_user_function(
            self._function, **named, **{self._context: context} if self._context else {}
        )


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"its parameter {parameter} cannot be given by name")
    kind = Any if parameter.annotation is parameter.empty else parameter.annotation
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[kind, Field(alias=parameter.name)], default


def _unusable(name: str, reason: str) -> InvalidRequest:
    return InvalidRequest(f"{name} cannot be a tool: {reason}.", param="tools")
