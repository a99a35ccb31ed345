"""A program's input files and commands, as templates for a point's values."""

import hashlib
import os
import re
import shlex
import shutil
from codecs import BOM_UTF8
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import suggest
from ogas_hpc.domain import CampaignError, Choice, Point, Space

# Not Jinja, whose other marks, such as `{#`, are common in scripts and in OpenFOAM's files.
_PLACE = re.compile(r"\{\{ *([^\W\d][\w-]*(?:\[\d+\])?) *\}\}")
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh"}
_LARGEST_TEMPLATE = 2**26


def folder_of(campaign: Campaign) -> Path:
    return Path(campaign.file).parent.absolute()


def words_of(command: str) -> list[str]:
    """Split before any value goes in, so that a value never makes or breaks a word."""
    return shlex.split(_PLACE.sub(r"{{\1}}", command))


def as_text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def values_of(campaign: Campaign, point: Point) -> dict[str, str]:
    """What may stand in a template."""
    values = {"folder": folder_of(campaign), "cpus": campaign.cluster.solvers.cpus}
    values |= (point := point | campaign.fidelity.fixed)
    for name, value in point.items():
        if isinstance(value, list):
            values |= {f"{name}[{index}]": each for index, each in enumerate(value)}
    return {name: as_text(value) for name, value in values.items()}


def filled(template: str, values: Mapping[str, str]) -> str:
    return _PLACE.sub(lambda place: values.get(place[1], place[0]), template)


class Case:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._source = Path(campaign.program.case) if campaign.program.case else None
        self._commands = [words_of(command) for command in campaign.program.commands]
        self._scripts = {
            Path(words[at]).name for words in self._commands if (at := _script_in(words))
        }
        self._templates = dict(self._rewritten(self._source)) if self._source else {}

    def write(self, folder: Path, point: Point) -> list[list[str]]:
        """Make `folder` this point's case, and return its commands."""
        values = values_of(self._campaign, point)
        folder.mkdir()
        for path in _entries(self._source) if self._source else ():
            target = folder / path.relative_to(self._source or "")
            if path.is_dir():
                target.mkdir()
            elif template := self._templates.get(path):
                target.write_bytes(os.fsencode(filled(template, values)))
            else:
                shutil.copyfile(path, target)
            target.chmod(path.stat().st_mode | 0o200)
        return [[filled(word, values) for word in words] for words in self._commands]

    def digest(self) -> str:
        """Differs between cases that may give different frames."""
        shaping = {"commands", "output", "fields", "coordinates"}
        whole = hashlib.sha256(self._campaign.program.model_dump_json(include=shaping).encode())
        for path in filter(Path.is_file, _entries(self._source)) if self._source else ():
            with path.open("rb") as file:
                whole.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()[:16]

    def check(self) -> None:
        """Refuse unknown names, unused parameters, and text that a shell would run."""
        space = Space(self._campaign.parameters)
        values = values_of(self._campaign, space.point(space.unit({})))
        unused = dict(space.parameters)
        for key, where, template, by_shell in self._texts():
            for name in _PLACE.findall(template):
                if name not in values:
                    cause = f"{where} has {{{{ {name} }}}}, which is not in [space]"
                    raise CampaignError(cause, suggest(name, values), key=key)
                unused.pop(name.partition("[")[0], None)
                kind = space.parameters.get(name)
                texts = kind.options if isinstance(kind, Choice) else ()
                for text in map(as_text, texts if kind else [values[name]]):
                    if by_shell and re.search(r"[^\w@%+=:,./-]", text):
                        raise CampaignError(
                            f"a shell reads {where}, and would take {text!r} for code",
                            f'pass {{{{ {name} }}}} as an argument, and use "$1" in the script',
                            key=key,
                        )
        if unused and self._campaign.program.output:
            name = next(iter(unused))
            cause = "the program is never told it"
            fix = f"put {{{{ {name} }}}} in a UTF-8 file of program.case, or in program.commands"
            raise CampaignError(cause, fix, key=f"space.{name}")

    def _texts(self) -> Iterator[tuple[str, str, str, bool]]:
        """Each template's key, place and text, and whether a shell reads it."""
        for words in self._commands:
            script = _script_in(words)
            for at, word in enumerate(words):
                inline = at == script and re.fullmatch(r"-\w*c\w*", words[at - 1])
                yield "program.commands", f"`{shlex.join(words)}`", word, bool(inline)
        for path, text in self._templates.items():
            yield "program.case", str(path), text, self._is_script(path, text)

    def _is_script(self, path: Path, text: str) -> bool:
        return path.name in self._scripts or path.suffix[1:] in _SHELLS or text.startswith("#!")

    def _rewritten(self, folder: Path) -> Iterator[tuple[Path, str]]:
        """The text files with values to fill in, and scripts, which a shell takes only with LF."""
        for path in _entries(folder):
            if not path.is_file() or path.stat().st_size > _LARGEST_TEMPLATE:
                continue
            if b"\0" in (data := path.read_bytes()):
                continue
            if self._is_script(path, os.fsdecode(data[:5].removeprefix(BOM_UTF8))):
                yield path, os.fsdecode(re.sub(rb"\r\n?", b"\n", data.removeprefix(BOM_UTF8)))
            elif b"{{" in data and _PLACE.search(text := os.fsdecode(data)):
                yield path, text


def _script_in(words: list[str]) -> int | None:
    """Which of a command's words a shell reads as its script."""
    shell = next((at for at, word in enumerate(words) if Path(word).name in _SHELLS), len(words))
    return next((at for at in range(shell + 1, len(words)) if not words[at].startswith("-")), None)


def _entries(folder: Path) -> Iterator[Path]:
    """Links are followed, so that a program cannot write through one to the user's files."""
    for path in sorted(folder.iterdir()):
        if path.is_file():
            yield path
        elif path.is_dir() and path.name != ".git" and not (path / "campaign.json").exists():
            yield path
            yield from _entries(path)
