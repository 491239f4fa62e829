"""What the tables of settings share."""

import re

from pydantic import BaseModel, ConfigDict, TypeAdapter

#: An opening bracket, unless it begins an IPv6 address.
_JSON_LIST = re.compile(r"\s*\[(?![0-9A-Fa-f]*:[0-9A-Fa-f:.]*\])")


class Section(BaseModel):
    """Unknown keys are errors, so that a mistyped setting names itself."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


def as_list(value: object) -> object:
    """A variable gives a list as JSON or with commas."""
    if not isinstance(value, str):
        return value
    if _JSON_LIST.match(value):
        return TypeAdapter(list[str]).validate_json(value)
    return [item.strip() for item in value.split(",") if item.strip()]
