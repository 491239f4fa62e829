"""Checking arguments against a JSON Schema. Needs the `talk` extra."""

from typing import Any

from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry

from legato.chat.base import ToolSchema
from legato.conversation.tools.base import bad_arguments
from legato.errors import InvalidRequest

_PLAIN = {
    "type",
    "enum",
    "const",
    "required",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
}


def check_schema(schema: ToolSchema) -> None:
    try:
        Draft202012Validator.check_schema(plain(schema.parameters))
    except SchemaError as error:
        reason = f'The "parameters" of {schema.name} are not a JSON Schema: {error.message[:200]}.'
        raise InvalidRequest(reason, param="tools") from None


def plain(schema: Any) -> Any:
    """The part of a stranger's schema that is quick to check. Patterns and references can take for ever."""
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if key in _PLAIN}
    if isinstance(items := schema.get("items"), dict):
        kept["items"] = plain(items)
    if (named := schema.get("properties")) is not None:
        kept["properties"] = (
            {key: plain(each) for key, each in named.items()} if isinstance(named, dict) else named
        )
    return kept


def check_arguments(schema: dict[str, Any], arguments: dict[str, Any]) -> None:
    # With an empty registry, a `$ref` to an address is an error and is never fetched.
    validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
    if fault := best_match(validator.iter_errors(arguments)):
        raise bad_arguments(f"{fault.json_path.removeprefix('$.')}: {fault.message}.".removeprefix("$: "))
