"""Pydantic's findings, told as key, cause and fix."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from ogas_hpc.config.base import suggest
from ogas_hpc.config.campaign import Campaign
from ogas_hpc.domain import CampaignError

MAX_SHOWN = 20
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": 'text in "quotes"',
    "list": "a list in [brackets]",
    "tuple": "a list in [brackets]",
    "dict": "a table of keys",
    "model": "a table of keys",
    "byte": 'a size such as "4 GiB"',
}
_BOUNDS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}


class Faults(CampaignError):
    """All that is wrong with a campaign, so that one edit can put it right."""

    def __init__(self, faults: Sequence[CampaignError]) -> None:
        first = faults[0]
        super().__init__(first.cause, first.fix, file=first.file, key=first.key)
        self.faults = faults

    def __str__(self) -> str:
        shown = "\n".join(map(str, self.faults[:MAX_SHOWN]))
        more = len(self.faults) - MAX_SHOWN
        return f"{shown}\nand {more} more" if more > 0 else shown


def explain(error: ErrorDetails) -> CampaignError:
    location = [name for name in error["loc"] if isinstance(name, str)]
    types = "bool", "int", "float", "str", "list[float]", "list[str]"
    if location and location[-1] in types and error["type"] != "extra_forbidden":
        location.pop()  # A key that takes several types is reported once for each.
    return CampaignError(*_cause_and_fix(error, location), key=".".join(location))


def table_in(annotation: Any) -> type[BaseModel] | None:
    """The model of a key that holds a table, or several."""
    if get_origin(annotation) is None and isinstance(annotation, type):
        return annotation if issubclass(annotation, BaseModel) else None
    return next(filter(None, map(table_in, get_args(annotation))), None)


def all_keys(model: type[BaseModel] = Campaign, prefix: str = "") -> Iterator[str]:
    """Every dotted key, tables too. A name of the user's own choice is `*`."""
    for name, field in model.model_fields.items():
        if prefix + name != "file":
            yield prefix + name
        if table := table_in(field.annotation):
            named = get_origin(field.annotation) is dict
            yield from all_keys(table, f"{prefix}{name}.*." if named else f"{prefix}{name}.")


def _cause_and_fix(error: ErrorDetails, location: list[str]) -> tuple[str, str]:
    kind, context = error["type"], error.get("ctx", {})
    given = f"{json.dumps(error['input'], default=str, ensure_ascii=False):.60}"
    if kind == "refusal":
        return context["cause"], context["fix"]
    if kind == "extra_forbidden":
        return "there is no such key", _place_for(location)
    if kind == "missing" and location[0] == "problem":
        return "no solver is named", 'add a [problem] table with solver = "kdv1d", or your own'
    if kind == "missing":
        return "a value is missing", "add it"
    if kind == "literal_error":
        options = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"{given} is not among {', '.join(options)}", suggest(str(error["input"]), options)
    for bound, words in _BOUNDS.items():
        if bound in context:
            return f"{given} is out of range", f"make it {words} {context[bound]:g}"
    if location[:1] == ["quantities"] and len(location) == 2:
        return f"{given} is not a quantity", "put it under a name, as in [quantities.drag]"
    if kind == "string_type" and callable(error["input"]):
        return "a function cannot be handed to another process", 'name it, as in "file.py:function"'
    if expected := _EXPECTED.get(kind.partition("_")[0]):
        return f"{given} is not {expected}", f"write {expected}"
    cause, _, fix = error["msg"].removeprefix("Value error, ").partition(": ")
    return cause, fix or "change it as docs/campaign-file.md describes"


def _place_for(location: list[str]) -> str:
    *tables, name = location
    if tables[:1] in (["space"], ["quantities"]):
        tables = [tables[0], "*"]
    if tables[:2] == ["fidelity", "levels"] and tables[2:]:
        tables[2] = "*"
    keys = [key.rpartition(".") for key in all_keys()]
    siblings = [leaf for table, _, leaf in keys if table == ".".join(tables)]
    homes = [table for table, _, leaf in keys if leaf == name and "*" not in table]
    if tables == ["fidelity", "levels", "*"]:
        return f"{suggest(name, siblings)}; the solver's own go in point = {{ {name} = ... }}"
    if location == ["problem", "mesh"]:
        return "leave it out: a Python solver's frames say so by their positions"
    if homes and "*" not in tables:
        places = (f"under [{table}]" if table else "above the first table" for table in homes)
        return f"move it {' or '.join(places)}"
    return suggest(name, siblings)
