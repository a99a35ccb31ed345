"""Campaign directories with known contents, made without running any job."""

import html
import re

import numpy as np
import torch
from msgspec import structs, to_builtins

from ogas_hpc import solvers
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Counts, Evaluation, Geometry, MeshKind, SimulationRecord, Trajectory
from ogas_hpc.report import write_report
from ogas_hpc.store.checkpoints import write_part
from ogas_hpc.store.directory import VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.store.history import History
from ogas_hpc.store.simulations import SimulationLog
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.training.assessment.evaluation import evaluate


def staged(path, kind="transient", **tables):
    usual = {
        "problem": {"solver": "solver.py:simulate", "kind": kind},
        "space": {"speed": [1, 5], "phase": [0, 1]},
        "budget": {"simulations": 100, "steps": 100},
        "surrogate": {"width": 8},
        "cluster": {"scheduler": "local"},
    }
    return CampaignDirectory.create(path, Campaign.model_validate(usual | tables), path / "c.toml")


def set_status(directory, **changes):
    directory.write_status(structs.replace(directory.status(), **changes))


def finish(directory, **changes):
    usual = {"state": "finished", "step": 100, "simulations": Counts(done=100, budget=100)}
    set_status(directory, **usual | changes)


def add_evaluation(directory, **changes):
    usual = {"mean": 0.01, "std": 0.01, "p99": 0.04, "max": 0.05, "persistence": 0.2}
    usual |= {"standardised": {"mean": 0.01}, "simulations": 100, "step": 100}
    directory.append_metrics(**to_builtins(Evaluation(**usual | changes)))


def add_simulations(directory, units, fails=lambda unit: False):
    log = SimulationLog(directory.simulation_log, 0)
    for number, unit in enumerate(units):
        record = SimulationRecord(id=number, unit=unit, source="uniform", state="done", attempts=1)
        if fails(unit):
            record = structs.replace(record, state="failed", failure="diverged", detail="NaN in u")
        log.append(record)
    log.flush()


def add_fields(directory, grid=(), positions=None, channels=1):
    """Waves as the held-out set, and an untrained surrogate's checkpoint and validation."""
    campaign, meshes, mesh = directory.campaign, (), None
    if positions is None:
        places = np.indices(grid).sum(0) / sum(grid)
    else:
        count, places = positions.shape[1], positions.sum(0)
        nothing, mesh = np.zeros((0, count), np.float32), MeshKind(len(positions))
        ones = np.ones(count, np.float32)
        meshes = (Geometry(positions.astype(np.float32), nothing, nothing.astype(bool), ones),)
    problem = structs.replace(solvers.describe(campaign), shape=(channels, *grid), mesh=mesh)
    times = np.arange(1 if problem.kind == "steady" else 3)
    held_out = HeldOut(directory.held_out(VALIDATION))
    for number, unit in enumerate(np.random.default_rng(0).random((3, problem.space.dimensions))):
        phases = np.add.outer((1 + times) * (1 + number) / 10, np.arange(channels))
        frames = np.sin(np.add.outer(phases, 6 * places)).astype(np.float32)
        held_out.add(Trajectory(number, unit, frames, meshes))
    held_out.flush()
    surrogate = Surrogate(problem, Architecture.suiting(campaign, problem), torch.device("cpu"))
    surrogate.step = 100
    surrogate.ensemble.normalisation.mean += 0.3  # Or every steady error would be 1.
    evaluation = evaluate(surrogate, held_out.trajectories(), keep=History(directory.path).keep)
    directory.append_metrics(**to_builtins(evaluation))
    write_part(staging := directory.checkpoints.begin(100), "surrogate", surrogate.state())
    directory.checkpoints.commit(staging, ["surrogate"])
    finish(directory)


class Page(dict):
    """The text of each section, by its anchor."""

    def __init__(self, directory):
        self.file = directory.path / "report.html"
        self.headline = write_report(directory, self.file).replace("\xa0", " ")
        self.source = dict(re.findall(r'(?s)<section id="(\w+)"(.*?)</section>', self._read()))
        for anchor, source in self.source.items():
            self[anchor] = " ".join(html.unescape(re.sub("<[^>]*>", " ", source)).split())

    def _read(self):
        return self.file.read_text("utf-8")
