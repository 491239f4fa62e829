"""Reading what clients send. Whatever is wrong with it is an `InvalidRequest`."""

import json
import math
import re
from typing import Any, NoReturn, TypeAlias

from legato.errors import InvalidRequest

WireMessage: TypeAlias = dict[str, Any]
#: A client's name for an utterance. It is sent back as it came.
UtteranceId: TypeAlias = str | int

_LONGEST_ID = 128
_FURTHEST = 1e9
_SURROGATE = re.compile("[\ud800-\udfff]")


def _refuse_constant(name: str) -> NoReturn:
    raise json.JSONDecodeError(f"{name} is not a JSON value", name, 0)


_decode = json.JSONDecoder(parse_constant=_refuse_constant).decode


def parse_object(data: str | bytes) -> WireMessage:
    """The JSON object in a body or a frame."""
    try:
        value = _decode(data if isinstance(data, str) else data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InvalidRequest("The JSON is not UTF-8. Send it as UTF-8.") from None
    except json.JSONDecodeError as error:
        raise InvalidRequest(f"Broken JSON: {error.msg} (character {error.pos}). Send one object.") from None
    except (RecursionError, ValueError):
        raise InvalidRequest("The JSON is nested too deeply, or has a number that is too long.") from None
    if not isinstance(value, dict):
        raise InvalidRequest('Send a JSON object, {"name": value, ...}.')
    return value


def parse_message(frame: str) -> WireMessage:
    """The message in a text frame. Its `type` is a string."""
    message = parse_object(frame)
    if not isinstance(message.get("type"), str):
        raise InvalidRequest('A message needs a "type", as a string.', param="type")
    return message


def read_id(message: WireMessage) -> UtteranceId | None:
    value = message.get("id")
    if value is None or (type(value) is str and len(value) <= _LONGEST_ID):
        return value
    if type(value) is int and abs(value) < 2**53:
        return value
    raise InvalidRequest(
        f'"id" must be an integer, or a string of at most {_LONGEST_ID} characters.', param="id"
    )


def read_string(message: WireMessage, field: str) -> str:
    """A required string, as it came. Pass it through `well_formed` before it is spoken or stored."""
    value = message.get(field)
    if not isinstance(value, str):
        raise InvalidRequest(f'"{field}" is required, as a string.', param=field)
    return value


def read_seconds(message: WireMessage) -> float:
    value = message.get("seconds")
    if type(value) is float and 0 <= value <= _FURTHEST:
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or not -math.inf < value < math.inf:
        raise InvalidRequest('"seconds" is required, as a finite number.', param="seconds")
    # JSON integers can be too large for a float.
    return float(min(max(value, 0), _FURTHEST))


def well_formed(text: str) -> str:
    """Join surrogate pairs, and put U+FFFD for each half that is alone, so that the text can be encoded."""
    if not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def well_formed_fields(message: WireMessage) -> WireMessage:
    return {key: well_formed(value) if isinstance(value, str) else value for key, value in message.items()}
