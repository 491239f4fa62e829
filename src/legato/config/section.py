"""What the tables of settings share."""

import re
from contextlib import suppress
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, TypeAdapter

#: An opening bracket, unless it begins an IPv6 address.
_JSON_LIST = re.compile(r"\s*\[(?![0-9A-Fa-f]*:[0-9A-Fa-f:.]*\])")


class Section(BaseModel):
    """Unknown keys are errors, so that a mistyped setting is reported."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


def _check_address(text: str) -> str:
    """An empty URL means the default. The error does not quote the URL, which may hold a password."""
    with suppress(ValueError):
        url = urlsplit(text.strip())
        if not text or (url.scheme in ("http", "https", "ws", "wss") and url.hostname and url.port != 0):
            return text
    raise ValueError("write an address as https://HOST/PATH")


Address = Annotated[str, AfterValidator(_check_address)]


def as_list(value: object) -> object:
    """A variable gives a list as JSON or with commas."""
    if not isinstance(value, str):
        return value
    if _JSON_LIST.match(value):
        return TypeAdapter(list[str]).validate_json(value)
    return [item.strip() for item in value.split(",") if item.strip()]
