"""Frames from the files that a running program writes."""

import glob
import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

from ogas_hpc.config.program import ProgramSettings
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.commands import Commands
from ogas_hpc.solvers.errors import malformed
from ogas_hpc.solvers.readers import Reader

_NUMBER = r"(\d+(?:\.\d+)?(?:[eE][-+]?\d+)?)"
NUMBERED = re.compile(r"\*|\{time\}")
_SOONEST, _LATEST = 0.02, 1.0
_Stamp: TypeAlias = tuple[int, int]


def numbered(pattern: str, folder: Path) -> Iterator[tuple[float, Path]]:
    """The files that have a number where the pattern has `*` or `{time}`, with that number."""
    pieces = NUMBERED.split(pattern)
    expression = re.compile(_NUMBER.join(map(re.escape, pieces)))
    for name in glob.iglob("*".join(map(glob.escape, pieces)), root_dir=folder):  # noqa: PTH207
        if match := expression.fullmatch(name):
            yield float(match.groups()[0] if match.groups() else 0), folder / name


class Outputs:
    """Make it before the commands start: what the case held then is no frame."""

    def __init__(self, settings: ProgramSettings, folder: Path, steady: bool) -> None:
        self._patterns = [str(Path(pattern)) for pattern in settings.output]
        self._folder, self._steady = folder.resolve(), steady
        self._reader = Reader(settings, self._folder)
        self._inputs = {
            path: _stamp(path)
            for each in self._patterns
            for _, path in numbered(each, self._folder)
        }
        self._read: dict[Path, _Stamp | None] = {}
        self._numbers: list[float] = []

    def frames(self, commands: Commands) -> Iterator[Frame]:
        """A frame is complete once a later one is begun and its files are closed, or at the end."""
        pause = _SOONEST
        while commands.running(pause):
            pause = min(pause * 1.2, _LATEST)
            begun = self._begun()[:-1] if commands.at_last and not self._steady else []
            writing = commands.open_files() if begun else set()
            for number, files in begun:
                sizes = [(_stamp(file) or (0, 0))[0] for file in files]
                if len(files) < len(self._patterns) or 0 in sizes or writing & {*map(str, files)}:
                    break
                pause = max(pause / 2, _SOONEST)
                yield from self._take(number, files)
        rest = self._begun()[-1 if self._steady else 0 :]
        for number, files in rest[:-1] if self._ends_off_the_beat(rest) else rest:
            yield from self._take(number, files)
        if not self._read:
            cause = f"the program wrote no file that matches {self._patterns[0]}"
            names = sorted(self._name(each) for each in self._folder.rglob("*") if each.is_file())
            raise malformed(f"{cause}; its case has {names!s:.300}", "correct program.output")
        for file, stamp in self._read.items():
            if _stamp(file) not in (stamp, None):
                raise malformed(f"{self._name(file)} changed after it was read", _AT_THE_END)

    def _ends_off_the_beat(self, rest: list[tuple[float, list[Path]]]) -> bool:
        """Many programs add a last dump, as in 100, 200, 300, 310. That is no whole step."""
        gaps = [b - a for a, b in pairwise([*self._numbers, *(number for number, _ in rest)])]
        regular = len(gaps) > 2 and len(set(gaps[:-1])) == 1
        return "*" in self._patterns[0] and regular and gaps[-1] < gaps[0]

    def _begun(self) -> list[tuple[float, list[Path]]]:
        found: dict[float, list[Path]] = {}
        for pattern in self._patterns:
            for number, path in numbered(pattern, self._folder):
                if path not in self._read:
                    found.setdefault(number, []).append(path)
        return sorted(
            (number, files)
            for number, files in found.items()
            if any(self._inputs.get(file) != _stamp(file) for file in files)
        )

    def _take(self, number: float, files: list[Path]) -> Iterator[Frame]:
        name = self._name(files[0])
        if len(files) != len(self._patterns):
            cause = f"the frame of {name} has {len(files)} files, not {len(self._patterns)}"
            raise malformed(cause, "correct program.output")
        if self._numbers and number <= self._numbers[-1]:
            raise malformed(f"{name} was written after a later frame", _AT_THE_END)
        self._numbers.append(number)
        self._read |= {file: _stamp(file) for file in files}
        fields = self._reader.read(files)
        if self._steady or NUMBERED.search(self._patterns[0]):
            yield Frame(fields, number if "{time}" in self._patterns[0] else None)
        else:  # One file holds all times, along its first axis.
            for values in zip(*fields.values(), strict=True):
                yield Frame(dict(zip(fields, values, strict=True)))

    def _name(self, file: Path) -> str:
        return str(file.relative_to(self._folder))


_AT_THE_END = 'end program.commands with "true", so that files are read only once all are written'


def _stamp(path: Path) -> _Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns
