"""The `[space]` table."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, StrictFloat, model_validator

from ogas_hpc.config.base import Settings, refusal
from ogas_hpc.domain import Choice, Integer, Parameter, Real

FORMS = 'write [low, high], or a table: { range = [1, 100], log = true }, { choices = ["a", "b"] }'


class ParameterSettings(Settings):
    range: tuple[StrictFloat, StrictFloat] | None = None
    """The lowest and the highest value. `name = [low, high]` is short for this."""
    log: bool = False
    """Spread the values evenly on a logarithmic scale."""
    integer: bool = False
    """Whole numbers only, both ends included."""
    size: Annotated[int, Field(ge=1, le=100_000)] | None = None
    """Makes the parameter a list of this many numbers, each in the range."""
    choices: list[Any] | None = None
    """In place of a range: options without an order, as text, numbers or booleans."""

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, value: Any) -> Any:
        if isinstance(value, dict | cls):
            return value
        pair = isinstance(value, list | tuple) and len(value) == 2
        if not pair or any(isinstance(end, str | bool) for end in value):
            raise refusal(f"{value!r:.60} is not a range of two numbers", FORMS)
        return {"range": value}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.choices is None:
            self._check_range()
        else:
            self._check_choices(self.choices)
        return self

    def _check_range(self) -> None:
        if self.range is None:
            raise refusal("it has neither a range nor choices", FORMS)
        low, high = self.range
        if low == high:
            raise refusal(f"both ends are {low:g}", "widen it, or fix the value in your solver")
        if low > high:
            raise refusal(f"{low:g} is above {high:g}", "write the lower end first")
        if self.log and low <= 0:
            raise refusal(f"a log scale cannot reach {low:g}", "start the range above 0")
        if not math.isfinite(high / low if self.log else high - low):
            raise refusal("the range is too wide to compute with", "narrow it")
        if self.integer and (self.log or self.size):
            raise refusal("integer does not combine with log or size", "remove one of them")
        if self.integer and not all(end.is_integer() and abs(end) < 2**52 for end in self.range):
            raise refusal("the ends are not whole numbers below 2^52", "write whole numbers")

    def _check_choices(self, options: list[Any]) -> None:
        if self.range or self.log or self.integer or self.size:
            raise refusal("choices take no range, log, integer or size", "remove those")
        for option in options:
            finite = isinstance(option, int | float) and abs(option) < 2**63
            if not (finite or isinstance(option, str)):
                raise refusal(f"{option!r:.60} cannot be a choice", "use text, numbers or booleans")
        if len(options) < 2 or len(set(options)) < len(options):
            raise refusal("choices need two or more options, all different", "list each one once")

    @property
    def parameter(self) -> Parameter:
        if self.range is None:
            return Choice(tuple(self.choices or ()))
        low, high = self.range
        if self.integer:
            return Integer(int(low), int(high))
        return Real(low, high, self.log, self.size)
