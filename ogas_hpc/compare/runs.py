"""Finished campaigns, as a comparison sees them."""

import logging
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec
import numpy as np
import xxhash

from ogas_hpc.config import Campaign
from ogas_hpc.config.layers import flatten
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import CampaignError, Evaluation, Status
from ogas_hpc.store.directory import VALIDATION, CampaignDirectory
from ogas_hpc.store.files import write_atomically
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.lists import REPLAYED

log = logging.getLogger(__name__)

_RECORD = "variant.json"
_LABEL_KEYS = 4


class Record(msgspec.Struct):
    """What a study keeps in each of its campaigns."""

    variant: str
    position: int
    cpu_seconds: float | None
    made_held_out: bool = False

    @staticmethod
    def read(path: Path) -> "Record | None":
        try:
            return msgspec.json.decode((path / _RECORD).read_bytes(), type=Record)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            fix = "delete it, and run the study's command again"
            raise CampaignError(f"it is damaged: {error}", fix, file=path / _RECORD) from error

    def write(self, path: Path) -> None:
        write_atomically(path / _RECORD, msgspec.json.encode(self))


class Run(msgspec.Struct, frozen=True, kw_only=True):
    variant: str
    seed: int
    directory: Path
    evaluation: Evaluation
    simulations: int
    failed_simulations: int
    solver_time: float | None
    """Its budget, if that was in solver time."""
    solver_seconds: float
    """What its training simulations took, times their cores."""
    levels: dict[str, int]
    """Its training simulations that are done, by level."""
    steps: int
    members: int
    held_out: str
    """A digest of the frames that it was measured on."""
    made_held_out: bool
    """It simulated the study's held-out set, which its times include."""
    wall_seconds: float
    """For which its trainer ran, over all resumes."""
    cpu_seconds: float | None
    """Used by all its processes. Known only where a local study watched it throughout."""
    cpu_hours: float
    """Allocated to its jobs, busy or not."""
    gpu_hours: float


def read_runs(paths: Iterable[Path], across_budgets: bool = False) -> list[Run]:
    """Read finished campaigns. A study's folder stands for those in it that have finished.

    With `across_budgets`, campaigns that differ only in their budget are of one variant.
    """
    found = (directory for path in paths for directory in _campaigns(path))
    directories = [*{directory.path.resolve(): directory for directory in found}.values()]
    for directory in directories:
        directory.campaign = directory.relocated()
    records = [Record.read(directory.path) for directory in directories]
    if all(records) and len({directory.path.parent for directory in directories}) == 1:
        names = [record.variant for record in records if record]
    else:
        names = _labels([directory.campaign for directory in directories], across_budgets)
    digest = cache(_digest)
    runs = []
    for directory, record, name in zip(directories, records, names, strict=True):
        campaign, (status, jobs) = directory.campaign, overview(directory)
        if status.state != "finished":
            cause, fix = f"it is {status.state}, not finished", "finish it, or leave it out"
            raise CampaignError(cause, fix, file=directory.path)
        if not (status.evaluation and status.evaluation.simulations):
            cause = "it was measured on no held-out simulation"
            raise CampaignError(cause, "leave it out", file=directory.path)
        run = Run(
            variant=name,
            seed=campaign.seed,
            directory=directory.path,
            evaluation=status.evaluation,
            simulations=status.simulations.budget or campaign.budget.simulations,
            solver_time=campaign.budget.solver_time,
            solver_seconds=_solver_seconds(directory, status),
            levels={name: level.done for name, level in status.levels.items() if name},
            failed_simulations=status.simulations.failed,
            steps=campaign.budget.steps,
            members=campaign.surrogate.members,
            held_out=digest(directory.held_out(VALIDATION), campaign.validation.simulations),
            made_held_out=bool(record and record.made_held_out),
            wall_seconds=sum(job.seconds for job in jobs if job.role == "trainer"),
            cpu_seconds=record.cpu_seconds if record else None,
            cpu_hours=status.cpu_hours,
            gpu_hours=status.gpu_hours,
        )
        runs.append(run)
    return runs


def differences(campaigns: Sequence[Campaign], ignoring: Sequence[str] = ()) -> list[str]:
    """The keys on which they disagree, but for those in the tables or keys `ignoring`."""
    tables = [_settings(campaign) for campaign in campaigns]
    return [
        key
        for key in dict.fromkeys(key for table in tables for key in table)
        if key not in ("file", "validation.directory", *ignoring)
        and key.partition(".")[0] not in ignoring
        and any(table.get(key) != tables[0].get(key) for table in tables)
    ]


def _solver_seconds(directory: CampaignDirectory, status: Status) -> float:
    if status.levels:
        return sum(level.seconds for level in status.levels.values())
    own = [record for record in directory.simulations() if record.source != REPLAYED]
    done = [record.seconds for record in own if record.state == "done"]
    return len(own) * fmean(done or [0]) * directory.campaign.cluster.solvers.cpus


def _settings(campaign: Campaign) -> dict[str, Any]:
    return dict(flatten(campaign.model_dump()))


def _labels(campaigns: Sequence[Campaign], across_budgets: bool) -> list[str]:
    """Name each by what sets it apart. How it was run counts only if nothing else does."""
    same = ["seed", "problem.solver"]  # The held-out set vouches for the solver, wherever it lay.
    same += ["budget"] * across_budgets
    keys = differences(campaigns, (*same, "cluster", "checkpoint")) or differences(campaigns, same)
    tables = [_settings(campaign) for campaign in campaigns]

    def labels(keys: Sequence[str]) -> list[str]:
        words = ([f"{key}={table.get(key)}" for key in keys] for table in tables)
        return [" ".join(word.removeprefix("sampler.method=") for word in each) for each in words]

    telling: list[str] = []  # A preset changes dozens of keys, and one of them says it all.
    for key in keys:
        if len(set(labels([*telling, key]))) > len(set(labels(telling))):
            telling.append(key)
    return [label or "default" for label in labels(telling if len(keys) > _LABEL_KEYS else keys)]


def _campaigns(path: Path) -> list[CampaignDirectory]:
    members = sorted(file.parent for file in path.glob(f"*/{_RECORD}"))
    if not members:
        return [CampaignDirectory(path)]
    finished = []
    for member in members:
        directory, record = CampaignDirectory(member), Record.read(member)
        if record and directory.status().state == "finished":
            finished.append((record.position, directory))
        else:
            log.warning("%s has not finished, and is left out.", member)
    return [directory for _, directory in sorted(finished, key=lambda pair: pair[0])]


def _digest(folder: Path, count: int) -> str:
    """Of the frames themselves: equal settings do not make equal sets if the solver changed."""
    digest, empty = xxhash.xxh3_128(), True
    for trajectory in HeldOut(folder).trajectories(count):
        digest.update(trajectory.unit.tobytes())
        for time in range(len(trajectory.frames)):  # A large mesh is read a frame at a time.
            digest.update(np.asarray(trajectory.frames[time]).tobytes())
        empty = False
    if empty:
        cause = "the held-out set is gone, so nothing shows what the campaign was measured on"
        raise CampaignError(cause, "put it back, or leave the campaign out", file=folder)
    return digest.hexdigest()
