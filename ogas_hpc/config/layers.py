"""Where settings come from: a preset, a site's profile, the file and `--set`, in that order."""

import copy
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from ogas_hpc.config.base import suggest
from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.domain import CampaignError

Table: TypeAlias = dict[str, Any]

TEMPLATES = Path(__file__).parents[1] / "templates"
MAX_BYTES = 2**18
MAX_DEPTH = 16
REFERENCE_KEYS = (
    "problem.solver",
    "problem.constraint",
    "problem.check",
    "sampler.method",
    "surrogate.model",
    "training.loss",
    "physics.equation",
    *(f"quantities.*.{name}" for name in ("function", "scale", "direction", "about")),
)
PATH_KEYS = ("validation.directory", "program.case", "data.replay", "data.design")


class Layer(NamedTuple):
    source: str
    """What an error calls it."""
    table: Table


def file_layer(file: Path) -> Layer:
    try:
        with file.open("rb") as stream:
            data = stream.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            cause = f"it is larger than {MAX_BYTES // 1024} KiB"
            raise CampaignError(cause, "name the campaign's TOML file", file=file)
        text = re.sub(r"\r\n?", "\n", data.decode("utf-8-sig"))
        table = _parse(text, file)
    except OSError as error:
        cause = f"it cannot be read: {error.strerror}"
        raise CampaignError(cause, "name a TOML file; `ogas init` writes one", file=file) from None
    except UnicodeDecodeError:
        raise CampaignError("it is not UTF-8 text", "save it as UTF-8", file=file) from None
    except ValueError as error:
        at = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        fix = 'write key = value, each key once, with text in straight "quotes" and numbers as 0.5'
        if unseen := re.search(r"[^\S \t]|[\u200b\ufeff]", line):
            fix = f"delete the unseen character U+{ord(unseen[0]):04X}, or type a space for it"
        line = line.strip(" \t")
        cause = f"it is not valid TOML: {error}" + (f": {line[:80]!r}" if line else "")
        raise CampaignError(cause, fix, file=file) from None
    return Layer(str(file), _anchor(table, file.absolute().parent))


def table_layer(table: Table, file: Path) -> Layer:
    """A table that a script has built, in place of `file`'s."""
    _check_depth(table, file)
    return Layer(str(file), _anchor(copy.deepcopy(table), file.absolute().parent))


def override_layer(override: str) -> Layer:
    """Read `KEY=VALUE`. A value that is not TOML is text, since shells strip quotes."""
    key, equals, text = (part.strip() for part in override.partition("="))
    if not equals or not re.fullmatch(r"[\w-]+(\.[\w-]+)*", key):
        cause = f"{override!r:.80} is not KEY=VALUE"
        raise CampaignError(cause, "write, for example, budget.steps=3000", file="--set")
    try:
        (value,) = _parse(f"value = {text}", "--set").values()
    except ValueError:
        value = None if text == "null" else text
    table = nest(key, value)
    _check_depth(table, "--set")
    return Layer("--set", _anchor(table, Path.cwd()))


def preset_layer(name: str) -> Layer:
    return file_layer(_shipped("presets", name, "preset"))


def site_layer(name: str) -> Layer:
    layer = file_layer(Path(name) if is_path(name) else _shipped("sites", name, "cluster.site"))
    if not layer.table:
        raise CampaignError("it sets nothing", "give it a [cluster] table", file=layer.source)
    return layer


def is_path(site: str) -> bool:
    return site.endswith(".toml") or "/" in site


def merge(*tables: Mapping[str, Any]) -> Table:
    """Later keys win. Tables are merged, and everything else is replaced."""
    merged: Table = {}
    for table in tables:
        for key, value in table.items():
            both = isinstance(value, dict) and isinstance(merged.get(key), dict)
            merged[key] = merge(merged[key], value) if both else value
    return merged


def lookup(table: Any, key: str) -> Any:
    """The value at a dotted key, or None."""
    for name in key.split("."):
        table = table.get(name) if isinstance(table, dict) else None
    return table


def nest(key: str, value: Any) -> Table:
    """The table that holds only this value, at a dotted key."""
    *tables, name = key.split(".")
    table = {name: value}
    for name in reversed(tables):
        table = {name: table}
    return table


def flatten(table: Table, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in table.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _parse(text: str, source: Path | str) -> Table:
    # Long dotted keys take tomllib quadratic time, so they are caught before it sees them.
    if re.search(r"""(\. *[\w"'-]+ *){64}""", text):
        raise _too_deep(source)
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise _too_deep(source) from None
    _check_depth(table, source)
    return table


def texts(table: Table, patterns: Sequence[str], path: str = "") -> list[tuple[str, Table, str]]:
    """The text values whose keys match: each one's key, the table that holds it, and its name."""
    found = []
    for name, value in table.items():
        if isinstance(value, dict):
            found += texts(value, patterns, f"{path}{name}.")
        elif isinstance(value, str) and any(fnmatchcase(path + name, each) for each in patterns):
            found.append((path + name, table, name))
    return found


def _check_depth(value: Any, source: Path | str, depth: int = 0) -> None:
    if depth > MAX_DEPTH:
        raise _too_deep(source)
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_depth(inner, source, depth + 1)


def _too_deep(source: Path | str) -> CampaignError:
    cause = f"tables or lists are nested more than {MAX_DEPTH} deep"
    return CampaignError(cause, "look for brackets that are never closed", file=source)


def _shipped(folder: str, name: str, key: str) -> Path:
    files = {file.stem: file for file in sorted((TEMPLATES / folder).glob("*.toml"))}
    if name.lower() not in files:
        raise CampaignError(f'there is none called "{name}"', suggest(name, files), key=key)
    return files[name.lower()]


def _anchor(table: Table, folder: Path) -> Table:
    """Make the table's paths absolute, since jobs start elsewhere and later."""

    def absolute(path: Path | str) -> Path:
        # Unlike pathlib, these follow no link and take "~nobody" for a plain name.
        return Path(os.path.normpath(folder / os.path.expanduser(path)))  # noqa: PTH111

    for key, holder, name in texts(table, (*REFERENCE_KEYS, *PATH_KEYS, "cluster.site")):
        value = holder[name]
        if "\0" in value:
            raise CampaignError("it holds a null character", "remove that", key=key)
        if key in PATH_KEYS or (key == "cluster.site" and is_path(value)):
            holder[name] = str(absolute(value))
        elif key != "cluster.site" and is_reference(value):
            file, function = split_reference(value)
            holder[name] = f"{absolute(file)}:{function}"
        elif key != "cluster.site" and re.fullmatch(r"[\w-]+", value):
            holder[name] = value.lower()  # A built-in name.
    return table
