"""The held-out sets of a campaign: what each still lacks, and when it is on disk."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import msgspec

from ogas_hpc.config import Campaign
from ogas_hpc.config.program import PROGRAM
from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.coordinator.ledger import Ledger
from ogas_hpc.domain import Array, Problem, State
from ogas_hpc.samplers import Design, constraint
from ogas_hpc.samplers.designs import draw_uniform, stream
from ogas_hpc.solvers.case import Case
from ogas_hpc.store.archive import find_archive
from ogas_hpc.store.directory import CALIBRATION, GENERATED, VALIDATION, CampaignDirectory
from ogas_hpc.store.held_out import HeldOut

log = logging.getLogger(__name__)


class HeldOutSet:
    """What is on disk counts, so a set needs no place in checkpoints and is simulated once."""

    def __init__(self, directory: CampaignDirectory, problem: Problem, name: str, count: int):
        campaign = directory.campaign
        self.store = HeldOut(directory.held_out(name))
        self.store.claim(fingerprint(campaign, problem, name))
        self.ledger = Ledger(name, count, campaign.problem.max_attempts, *self.store.ended())
        self.unit: Callable[[int], Array] | None = None
        """The point of each simulation, once the points are known."""
        if name == VALIDATION and not campaign.replay_only:
            seed = campaign.validation.seed
            self.unit = Design(problem.space, seed, "halton", constraint(campaign)).unit
        elif name == CALIBRATION and not campaign.replay_only:
            # Independent of each other, and of every point that is trained or validated on.
            space, allowed = problem.space, constraint(campaign)
            self.unit = lambda index: draw_uniform(
                space, allowed, stream(campaign.seed, name, index)
            )
        self.flushing = False
        self.flushed = 0
        """Nodes that have put their share on disk, after the last simulation."""
        self._nodes = campaign.cluster.trainer.nodes

    def take_points(self, units: Array) -> None:
        if len(units) < self.ledger.budget:
            log.warning("the sampler generates only %d points for a held-out set", len(units))
            self.ledger.budget = len(units)
        self.unit = units.__getitem__

    @property
    def on_disk(self) -> bool:
        return self.flushed == self._nodes


def held_out_sets(directory: CampaignDirectory, problem: Problem) -> dict[str, HeldOutSet]:
    campaign = directory.campaign
    counts = {
        VALIDATION: campaign.validation.simulations,
        CALIBRATION: campaign.calibration_simulations,
        GENERATED: campaign.validation.generated,
    }
    return {name: HeldOutSet(directory, problem, name, n) for name, n in counts.items() if n}


def check_shared_set(campaign: Campaign, problem: Problem) -> None:
    """Refuse a `validation.directory` that holds another problem's set."""
    folder = campaign.validation.directory
    if folder and Path(folder, "problem.zarr").exists():
        HeldOut(Path(folder)).claim(fingerprint(campaign, problem, VALIDATION))


def fingerprint(campaign: Campaign, problem: Problem, name: str) -> State:
    """What must agree for two campaigns to share a set."""
    settings, validation = campaign.problem, campaign.validation
    marks = {
        "space": msgspec.json.encode(problem.space).decode(),
        "kind": settings.kind,
        "seed": validation.seed,
        "frames": validation.frames,
    }
    if fixed := campaign.fidelity.fixed:
        marks["level"] = msgspec.json.encode(fixed, order="sorted").decode()
    if not is_reference(settings.solver):
        marks |= {"solver": settings.solver, "shape": str(problem.shape)}
    if name == VALIDATION and validation.directory:
        if campaign.replay_only:  # Another archive's set may hold what this one trains on.
            marks["archive"] = find_archive(Path(campaign.data.replay or "")).checksum
        if settings.solver == PROGRAM:
            marks["program"] = Case(campaign).digest()
        if settings.interval:
            marks["interval"] = str(settings.interval)
        for key in ("solver", "constraint", "check"):
            if is_reference(reference := getattr(settings, key) or ""):
                file, function = split_reference(reference)
                marks[key] = f"{function} in {hashlib.sha256(file.read_bytes()).hexdigest()[:16]}"
    return marks
