"""What a campaign has submitted and how it ended, in `jobs/`. Each file has one writer.

A process that submits, cancels or sees a job end appends to a journal of its own.
Each job appends lines of "TIME start CPUS", "TIME alive" and "TIME end STATUS" to its `.runs` file.
"""

import contextlib
import os
import secrets
import socket
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec
from msgspec import Struct, field

from ogas_hpc.domain import Role
from ogas_hpc.schedulers.job import Job, SchedulerError

Kind: TypeAlias = Literal["local", "slurm", "step"]
BEAT = 120
"""Seconds between a job's signs of life."""


class Submission(Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    name: str
    """Unique, so that a job is known even if `sbatch` never gave its id."""
    kind: Kind
    role: Role
    cpus: int
    gpus: int
    nodes: int = 1
    ids: tuple[str, ...] | None = None
    """None until the scheduler has answered; empty if we have given this name up."""
    pool: str = ""
    standby_of: str = ""
    is_allocation: bool = False
    allocation: str = ""
    """A step's: the name of the submission that holds it."""
    script: str = ""
    """A step's: what the keeper runs."""
    time: float = field(default_factory=time.time)
    host: str = field(default_factory=socket.gethostname)
    user: int = field(default_factory=os.getuid)


class Dropped(Struct, frozen=True, tag=True):
    """We cancelled it."""

    key: str


class Sighting(Struct, frozen=True, tag=True):
    """A job's state. Journals hold only final ones."""

    key: str
    state: str
    cpus: int
    gpus: int
    started: float | None
    seconds: float


class Runs(Struct):
    """A job's own account of itself."""

    started: float | None = None
    last: float = 0.0
    seconds: float = 0.0
    earlier: float = 0.0
    """The part of `seconds` before the latest start."""
    cpus: int = 0
    status: int | None = None
    stopped: bool = False
    """A local job was sent SIGTERM."""

    @property
    def beating(self) -> bool:
        return self.status is None and time.time() - self.last < 2.5 * BEAT


class Entry(Struct):
    """One job of a submission."""

    directory: Path
    submission: Submission
    id: str
    dropped: bool = False
    final: Sighting | None = None

    @property
    def key(self) -> str:
        """Unlike the id, never used again."""
        return f"{self.submission.name}.{self.id}"

    @property
    def log(self) -> Path:
        return Path(f"{log_stem(self.directory, self.submission)}{self.id}.log")

    @property
    def runs_file(self) -> Path:
        return self.directory / "jobs" / f"{self.key}.runs"

    def runs(self) -> Runs:
        runs = Runs()
        for line in _whole_lines(self.runs_file):
            with contextlib.suppress(ValueError, IndexError):  # A crash can leave half a line.
                when, word, *value = line.split()
                runs.last = float(when)
                if word == b"start":
                    runs = Runs(runs.last, runs.last, runs.seconds, runs.seconds, int(value[0]))
                runs.seconds = runs.earlier + runs.last - (runs.started or runs.last)
                runs.stopped |= word == b"stop"
                if word == b"end":
                    runs.status = int(value[0])
        return runs

    def sighting(self, state: str, runs: Runs) -> Sighting:
        """The job in a given state, with the figures that it wrote itself."""
        seconds = runs.seconds + (max(time.time() - runs.last, 0) if state == "running" else 0)
        started = None if state == "pending" else runs.started
        cpus = runs.cpus or self.submission.cpus
        return Sighting(self.key, state, cpus, self.submission.gpus, started, seconds)

    def job(self, seen: Sighting) -> Job:
        figures = seen.cpus, seen.gpus, seen.started, seen.seconds, self.submission.pool
        return Job(self.submission.role, self.id, seen.state, self.log, *figures)


Record: TypeAlias = Submission | Dropped | Sighting
_decode = msgspec.json.Decoder(Record).decode


class Registry:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._journal = secrets.token_hex(6)

    def write(self, *records: Record) -> None:
        if not records:
            return
        try:
            for folder in ("jobs", "logs"):
                (self.directory / folder).mkdir(parents=True, exist_ok=True)
            with (self.directory / "jobs" / f"{self._journal}.jsonl").open("ab") as file:
                file.write(msgspec.json.Encoder().encode_lines(records))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            self._journal = secrets.token_hex(6)  # The old one may end in half a line.
            cause, fix = f"jobs cannot be recorded: {error}", "check the quota and permissions"
            raise SchedulerError(cause, fix, file=self.directory) from error

    def read(self) -> tuple[list[Submission], list[Entry]]:
        """Everything submitted, oldest first."""
        submissions: dict[str, Submission] = {}
        dropped, finals = set(), {}
        for record in self._records():
            if isinstance(record, Dropped):
                dropped.add(record.key)
            elif isinstance(record, Sighting):
                finals[record.key] = record
            else:  # An answer beats no answer, and giving up beats both.
                known = submissions.setdefault(record.name, record)
                if known.ids is None or record.ids == ():
                    submissions[record.name] = record
        ordered = sorted(submissions.values(), key=lambda submission: submission.time)
        entries = [Entry(self.directory, each, id) for each in ordered for id in each.ids or ()]
        for entry in entries:
            entry.dropped, entry.final = entry.key in dropped, finals.get(entry.key)
        return ordered, entries

    def _records(self) -> Iterable[Record]:
        for journal in (self.directory / "jobs").glob("*.jsonl"):
            for line in _whole_lines(journal):
                with contextlib.suppress(msgspec.DecodeError):  # Damaged by a crash.
                    yield _decode(line)


def log_stem(directory: Path, submission: Submission) -> Path:
    label = "allocation" if submission.is_allocation else submission.role
    return directory / "logs" / f"{label}-"


def _whole_lines(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().split(b"\n")[:-1]
    except FileNotFoundError:
        return []
