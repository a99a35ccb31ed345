"""Records how the campaign goes, for `ogas report` and TensorBoard."""

import math
import platform
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial
from importlib import metadata
from statistics import fmean

import msgspec

from ogas_hpc.background import Background
from ogas_hpc.domain import Evaluation, Status
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.history import History, Moment
from ogas_hpc.store.tensorboard import Events

_LINES = 500
"""Over the budget of steps."""
_LONGEST_SILENCE = 300
_PACKAGES = ("ogas-hpc", "torch", "numpy", "scipy", "zarr", "mpi4py", "submitit")


class Chronicle:
    def __init__(
        self, directory: CampaignDirectory, background: Background, incarnation: int, step: int
    ) -> None:
        self._directory, self._background = directory, background
        self._history = History(directory.path)
        self._events = Events(directory.path / "tensorboard", incarnation, step)
        self._stride = max(1, directory.campaign.budget.steps // _LINES)
        self._written = (step, -math.inf)
        self._introduced = False
        self._trainer: dict[str, float] = defaultdict(float)
        self._solvers: dict[str, float] = defaultdict(float)
        self._losses: dict[int, float] = {}
        self._generation = 0
        self._generations: list[int] = []

    def trainer_spent(self, seconds: float, activity: str, step: int, loss: float | None) -> None:
        self._trainer[activity] += seconds
        if loss is not None and step > self._written[0]:
            self._losses[step] = loss

    def solvers_spent(self, *, working: float, waiting: float) -> None:
        self._solvers["working"] += working
        self._solvers["waiting"] += waiting

    def steered(self, generation: int, next_simulation: int) -> None:
        if generation > 0 and generation != self._generation:
            self._generation = generation
            self._generations.append(next_simulation)

    def note(self, status: Status, now: float, *, last: bool = False) -> None:
        step, then = self._written
        if not (last or status.step >= step + self._stride or now >= then + _LONGEST_SILENCE):
            return
        counts = status.simulations
        moment = Moment(
            time=time.time(),
            step=status.step,
            simulations=counts.done + counts.failed + counts.running,
            loss=fmean(self._losses.values()) if self._losses else None,
            trainer=_taken(self._trainer),
            solvers=_taken(self._solvers),
            generations=self._generations,
        )
        self._written, self._losses, self._generations = (status.step, now), {}, []
        self._background.run(partial(self._write, moment, status))

    def evaluated(
        self, evaluation: Evaluation, scorecard: Scorecard | None, loss: float | None
    ) -> None:
        line = partial(self._directory.append_metrics, **msgspec.to_builtins(evaluation), loss=loss)
        self._background.run(line)
        self._background.run(partial(self._events.add, evaluation.step, _scalars(evaluation)))
        if scorecard:
            self._background.run(partial(self._history.keep, scorecard))

    def _write(self, moment: Moment, status: Status) -> None:
        if not self._introduced:
            moment.versions, self._introduced = _versions(), True
        self._history.append(moment)
        if moment.loss is not None:
            scalars = {
                "training/loss": moment.loss,
                "training/unseen samples": status.buffer.unseen,
                "simulations/done": status.simulations.done,
                "simulations/failed": status.simulations.failed,
                "hours/CPU": status.cpu_hours,
                "hours/GPU": status.gpu_hours,
            }
            self._events.add(moment.step, scalars)


def _taken(seconds: dict[str, float]) -> dict[str, float]:
    return {activity: round(seconds.pop(activity), 3) for activity in list(seconds)}


def _scalars(evaluation: Evaluation) -> dict[str, float]:
    names = ("mean", "std", "p99", "max")
    scalars = {f"validation/{name}": getattr(evaluation, name) for name in names}
    scalars |= {f"standardised/{name}": value for name, value in evaluation.standardised.items()}
    scalars |= {f"quantities/{name}": each.mean for name, each in evaluation.quantities.items()}
    return scalars | {"validation/baseline": evaluation.persistence}


def _versions() -> dict[str, str]:
    versions = {"Python": platform.python_version(), "system": platform.platform()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):  # As when it runs from a source tree.
            versions[package] = metadata.version(package)
    return versions
