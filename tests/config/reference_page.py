"""Writes docs/campaign-file.md from the models: `python -m tests.config.reference_page`."""

import ast
import inspect
import itertools
import json
import types
import typing
from pathlib import Path

from pydantic import ByteSize

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import Settings
from ogas_hpc.config.cluster import JobSettings
from ogas_hpc.config.faults import table_in
from ogas_hpc.config.layers import MAX_BYTES, MAX_DEPTH
from ogas_hpc.config.revision import REVISABLE

PAGE = Path(__file__).parents[2] / "docs" / "campaign-file.md"
TYPES = {int: "integer", float: "number", str: "text", bool: "boolean", ByteSize: "size"}
INTRODUCTION = f"""\
<!-- Generated from the models in ogas_hpc/config: python -m tests.config.reference_page -->

# The campaign file

A campaign is one TOML file in UTF-8. Only `[problem]` is needed, and `[space]` for your own
solver. Unknown keys are errors. `ogas init` writes a file to start from, and `jobs/` has more.

```toml
[problem]
solver = "solver.py:simulate"

[space]
amplitude = [0.2, 1.0]
reynolds = {{ range = [1e2, 1e4], log = true }}
blades = {{ range = [3, 9], integer = true }}
modes = {{ range = [-1, 1], size = 8 }}
scheme = {{ choices = ["weno", "central"] }}
```

- **Order.** From the weakest: the defaults, `preset`, the profile that `cluster.site` names, the
  file, `--set KEY=VALUE`. Tables are merged, and lists are replaced.
- **Paths** start from the file's folder or, in `--set`, from the current one. Your Python files
  are checked for their syntax and the named function, and are run only in the jobs.
- **Integers** may be written `1e4` or `10_000`. Quoted numbers and booleans are not numbers.
- **Durations** are seconds, or `"90s"`, `"20min"`, `"1h30min"`, `"02:00:00"`, `"1-12:00:00"`.
- **Sizes** are bytes, or `"4 GiB"`, `"4 GB"`, `"4G"`. The last is binary, as it is for Slurm.
- **Limits.** A file has at most {MAX_BYTES // 1024} KiB and {MAX_DEPTH} levels of nesting.

## Changes on resume

`ogas-submit --resume DIR --set KEY=VALUE` takes these keys, with no budget below what is spent:
{", ".join(f"`{key}`" for key in REVISABLE)}.
It also takes the same `file.py:function` in another folder. A new `cluster.site` replaces the old
profile's keys. Any other change needs a new campaign.
"""


def type_name(annotation, metadata=()):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if any(getattr(getattr(item, "func", None), "__name__", "") == "_seconds" for item in metadata):
        return "duration"
    if origin is typing.Annotated:
        return type_name(arguments[0], arguments[1:])
    if origin is typing.Literal:
        return ", ".join(f"`{json.dumps(option)}`" for option in arguments)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(type_name(one) for one in arguments if one is not types.NoneType)
    return {list: "list", tuple: "list", dict: "table"}.get(origin) or TYPES.get(
        annotation, "table"
    )


def docstrings(model):
    """Read here, since pydantic's own way would slow down the start of every process."""
    bases = [base for base in reversed(model.__mro__) if issubclass(base, Settings)]
    bodies = [ast.parse(inspect.getsource(base)).body[0].body for base in bases]
    return {
        key.target.id: text.value.value
        for body in bodies
        for key, text in itertools.pairwise(body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def row(name, field, docstring):
    default = field.get_default(call_default_factory=True)
    if field.is_required():
        shown = "required"
    elif isinstance(default, ByteSize):
        shown = f'`"{default.human_readable(separator=" ")}"`'.replace(".0 ", " ")
    else:
        shown = "" if default in (None, [], {}) else f"`{json.dumps(default)}`"
    meaning = " ".join(docstring.split()).replace("|", r"\|")
    return f"| `{name}` | {type_name(field.annotation, field.metadata)} | {shown} | {meaning} |"


def sections(model, path=""):
    is_role = path.startswith("cluster.") and issubclass(model, JobSettings)
    skipped = JobSettings.model_fields if is_role else () if path else ["file"]
    fields = {name: field for name, field in model.model_fields.items() if name not in skipped}
    yield f"\n## `[{path}]`\n" if path else "\n## Above the first table\n"
    if is_role:
        first, *_, last = skipped
        yield f"The keys of `[cluster]` from `{first}` to `{last}` can be set here too.\n"
    if path == "space":
        yield "Each key is a parameter's name, with `[low, high]` or a table of these keys.\n"
    yield "| Key | Type | Default | Meaning |\n|---|---|---|---|"
    meanings = docstrings(model)
    for name, field in fields.items():
        if not table_in(field.annotation) or path == "fidelity.levels.NAME":
            yield row(name, field, meanings.get(name, ""))
    for name, field in fields.items():
        if path == "fidelity.levels.NAME":  # Its tables are described elsewhere.
            continue
        if table := table_in(field.annotation):
            name += ".NAME" * (path == "fidelity")
            yield from sections(table, f"{path}.{name}".lstrip("."))


def render():
    return INTRODUCTION + "\n".join(sections(Campaign)) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
