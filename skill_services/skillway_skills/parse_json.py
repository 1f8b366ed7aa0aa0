"""Reads JSON, also as a model writes it."""

import json
from typing import Annotated, Any

from pydantic import BaseModel, Field

from skillway import Effects, skill
from skillway.loose_json.mending import read_loosely
from skillway.loose_json.strict import invalid, read_strictly


class Parsed(BaseModel):
    """A JSON value.

    Attributes:
        value: What the text holds.
        repairs: What had to be done to read it. Empty if the text was valid JSON.
    """

    value: Any
    repairs: list[str]


@skill(version="1.0.0", effects=Effects.READ_ONLY, tags=["text"])
def parse_json(text: Annotated[str, Field(max_length=2_000_000)], repair: bool = True) -> Parsed:
    """Parse JSON from a text. A repair is always reported, and never adds or changes a value.

    Args:
        text: JSON, which may be inside prose or a code fence.
        repair: Whether to accept text around the JSON, and to mend quotes, commas and comments.
    """
    text = text.removeprefix("\ufeff")
    try:
        return Parsed(value=read_strictly(text), repairs=[])
    except json.JSONDecodeError as error:
        if not repair:
            raise invalid(str(error)) from None
    value, repairs = read_loosely(text)
    return Parsed(value=value, repairs=repairs)
