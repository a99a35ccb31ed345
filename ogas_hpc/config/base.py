"""What all tables of the campaign file share."""

import datetime
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    field_validator,
)
from pydantic_core import PydanticCustomError

_NUMBER = r"\d+(?:\.\d+)?"
_SECONDS = (
    dict.fromkeys(["s", "sec", "second", "seconds"], 1)
    | dict.fromkeys(["m", "min", "minute", "minutes"], 60)
    | dict.fromkeys(["h", "hour", "hours"], 3600)
    | dict.fromkeys(["d", "day", "days"], 86400)
)


def refusal(cause: str, fix: str) -> PydanticCustomError:
    """What a validator raises, so that the user reads both a cause and a fix."""
    return PydanticCustomError("refusal", "{cause}", {"cause": cause, "fix": fix})


def suggest(word: str, known: Iterable[str]) -> str:
    """The fix for a word that is not among the known ones."""
    by_lower = {name.lower(): name for name in known}
    if close := get_close_matches(word.lower(), by_lower, n=1):
        return f"did you mean {by_lower[close[0]]}?"
    return f"use one of: {', '.join(by_lower.values())}"


def _seconds(value: Any) -> Any:
    if not isinstance(value, str | datetime.time):  # TOML reads a bare 02:00:00 as a time of day.
        return value
    text = str(value).lower().replace(" ", "")
    if clock := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        days, hours, minutes, seconds = map(int, clock.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    term = rf"({_NUMBER})({'|'.join(sorted(_SECONDS, key=len, reverse=True))})"
    if re.fullmatch(f"(?:{term})+", text):
        return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(term, text))
    raise refusal(
        f'"{value}" is not a duration with clear units',
        'write seconds without quotes, or text such as "90s", "20min", "2h" or "02:00:00"',
    )


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    size = re.fullmatch(rf"({_NUMBER})\s*(?:b|([kmgt])(ib|b|i)?)", value.strip().lower())
    if not size:
        raise refusal(
            f'"{value}" is not a size', 'write bytes without quotes, or text such as "4 GiB"'
        )
    amount, prefix, suffix = size.groups()
    base = 1000 if suffix == "b" else 1024  # A bare "4G" is binary, as it is for Slurm.
    return int(float(amount) * base ** " kmgt".index(prefix or " "))


Count = Annotated[int, Field(ge=1, lt=2**63)]
Whole = Annotated[int, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Size = Annotated[ByteSize, Field(gt=0, lt=2**63), BeforeValidator(_bytes)]
"""Bytes, or text such as "4 GiB"."""
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds)]
"""Seconds, or text such as "90s", "20min", "2h" or "02:00:00"."""
Reference = str
"""A built-in name, or "file.py:function" with the file relative to the campaign file."""


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="wrap")
    @classmethod
    def _keep_kinds_apart(cls, value: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        """Take 1e4 for a whole number, but never `true` or "12" for a number."""
        try:
            result = validate(value)
        except ValidationError as error:  # A keyword may be in any letter case.
            keyword = any(each["type"] == "literal_error" for each in error.errors())
            if not (keyword and isinstance(value, str)):
                raise
            result = validate(value.lower())
        if isinstance(result, bool):
            if not isinstance(value, bool):
                raise refusal(f"{value!r} is not true or false", "write true or false, unquoted")
        elif isinstance(result, int | float):
            if isinstance(value, bool):
                raise refusal(f"{str(value).lower()} is not a number", "write a number")
            if isinstance(value, str) and not re.search(r"[a-z]\s*$|:", value, re.IGNORECASE):
                raise refusal(f'"{value}" is text, not a number', "remove the quotes")
        return result
