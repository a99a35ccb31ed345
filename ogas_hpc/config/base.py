"""What all tables of the campaign file share."""

from typing import Annotated

from pydantic import BaseModel, ByteSize, ConfigDict, Field

Count = Annotated[int, Field(ge=1)]
Whole = Annotated[int, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Size = ByteSize
"""Bytes, or text such as "4 GiB"."""
Seconds = Annotated[float, Field(gt=0)]
"""Seconds, or text such as "90s", "20min", "2h" or "02:00:00"."""
Reference = str
"""A built-in name, or "file.py:function" with the file relative to the campaign file."""


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )
