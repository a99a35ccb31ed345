"""Checkpoints: Zarr groups of parts, each made visible by one rename."""

import logging
import re
import secrets
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ogas_hpc.domain import CampaignError, State
from ogas_hpc.store.damage import DamagedError, reading
from ogas_hpc.store.files import publish, sync, write_atomically
from ogas_hpc.store.layout import METADATA, group_attributes, group_metadata
from ogas_hpc.store.parts import Part, write_part

__all__ = ["Checkpoint", "Checkpoints", "Damage", "DamagedError", "write_part"]

VERSION = 1
_NAME = re.compile(r"step-\d+-(?P<sequence>\d+)\.zarr(\.damaged)?")
_STAGING = re.compile(r"\.staging-(?P<step>\d+)-[0-9a-f]+")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Damage:
    path: Path
    """The checkpoint."""
    cause: str
    """Which of its files, and what is wrong with it."""


class Checkpoint:
    def __init__(self, path: Path) -> None:
        file = path / METADATA
        with reading(file):
            attributes = group_attributes(file, file.read_bytes(), "checkpoint", VERSION)
        self.path = path
        self.step: int = attributes["step"]
        self._checksums: dict[str, str] = attributes["parts"]
        self.parts = list(self._checksums)
        self._fetched: dict[str, State] = {}

    def read(self, name: str) -> State:
        return self._fetched.pop(name) if name in self._fetched else self._part(name).read()

    def fetch(self, names: Sequence[str]) -> None:
        """Read these parts now, so that `read` has them even if the checkpoint is pruned."""
        self._fetched = {name: self._part(name).read() for name in names}

    def verify(self) -> None:
        for name in self.parts:
            self._part(name).verify()

    def _part(self, name: str) -> Part:
        expected = self._checksums[name]
        part = Part(self.path / name)
        if part.checksum != expected:
            raise DamagedError(self.path / name / METADATA, "the file is from another checkpoint")
        return part


class Checkpoints:
    """A campaign's checkpoints. One process commits; any may write a part, or read."""

    def __init__(self, campaign_directory: Path, keep: int = 2) -> None:
        self.folder, self.keep = campaign_directory / "checkpoints", keep

    def paths(self) -> list[Path]:
        """The committed ones, oldest first. After a rollback that is not the order of steps."""
        return [path for _, path in self._numbered() if path.suffix == ".zarr"]

    def begin(self, step: int) -> Path:
        """Make a folder for `write_part`, which no reader sees."""
        staging = self._staging(step)
        staging.mkdir(parents=True)
        sync(self.folder.parent)
        return staging

    def commit(self, staging: Path, parts: Sequence[str], patience: float = 120.0) -> Path:
        """Publish, then prune. It waits for parts and reads the kept checkpoints through."""
        if not (name := _STAGING.fullmatch(staging.name)):
            raise ValueError(f"{staging} did not come from `begin`")
        step, deadline = int(name["step"]), time.monotonic() + patience
        checksums = {part: _await_part(staging / part, deadline).checksum for part in parts}
        metadata = group_metadata("checkpoint", VERSION, step=step, parts=checksums)
        write_atomically(staging / METADATA, metadata)
        sequence = 1 + max((number for number, _ in self._numbered()), default=0)
        path = self.folder / f"step-{step:08d}-{sequence:04d}.zarr"
        publish(staging, path)
        self._prune()
        return path

    def newest_whole(
        self, parts: Sequence[str] | None = None
    ) -> tuple[Checkpoint | None, list[Damage]]:
        """The newest checkpoint that verifies, and the damaged ones that are newer.

        With `parts`, it is the newest that has these whole, and they are fetched.
        """
        damaged: list[Damage] = []
        for path in reversed(self.paths()):
            try:
                checkpoint = Checkpoint(path)
                if parts is None:
                    checkpoint.verify()
                elif set(parts) <= set(checkpoint.parts):
                    checkpoint.fetch(parts)
                else:
                    continue
                return checkpoint, damaged
            except DamagedError as error:
                if path not in self.paths():  # Pruned under us, so there are newer ones.
                    return self.newest_whole(parts)
                damaged.append(Damage(path, f"{error.path.relative_to(path)}: {error.cause}"))
        return None, damaged

    def set_aside(self, damaged: Sequence[Damage]) -> None:
        """Take these off the list, but keep their files for whoever wants to rescue them."""
        for damage in damaged:
            damage.path.rename(damage.path.with_name(f"{damage.path.name}.damaged"))

    def clear_staging(self) -> None:
        """Delete what was left half written or half deleted. No checkpoint may be under way."""
        for staging in self.folder.glob(".staging-*"):
            shutil.rmtree(staging, ignore_errors=True)

    def _numbered(self) -> list[tuple[int, Path]]:
        paths = self.folder.iterdir() if self.folder.exists() else ()
        return sorted((int(m["sequence"]), p) for p in paths if (m := _NAME.fullmatch(p.name)))

    def _staging(self, step: int) -> Path:
        return self.folder / f".staging-{step}-{secrets.token_hex(4)}"

    def _prune(self) -> None:
        """Delete what is older than the newest `keep` whole checkpoints."""
        older, wanted = self.paths(), self.keep
        while len(older) > wanted > 0:
            try:
                Checkpoint(older.pop()).verify()
                wanted -= 1
            except DamagedError as error:
                log.warning("%s: %s; an older checkpoint is kept", error.path, error.cause)
        for path in older if wanted == 0 else ():
            # Renamed first, so that a checkpoint is never seen half deleted.
            shutil.rmtree(path.rename(self._staging(0)), ignore_errors=True)


def _await_part(folder: Path, deadline: float) -> Part:
    """A file written on another node may appear late."""
    while True:
        try:
            part = Part(folder)
            part.check_sizes()
            return part
        except DamagedError as error:
            if time.monotonic() > deadline or not folder.parent.exists():
                raise CampaignError(
                    f"a part of the checkpoint did not arrive: {error.cause}",
                    "keep the campaign on a file system that all nodes share, with room to spare",
                    file=error.path,
                ) from error
        time.sleep(0.05)
