"""What the checks find, and the files through which the doctor's jobs pass it on."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, TypeAlias

import msgspec

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, Role, Shape
from ogas_hpc.store.files import write_atomically

Outcome: TypeAlias = Literal["ok", "advice", "failed", "skipped", "waiting"]

_FIXES = {
    "imports": "install what is missing in this role's Python; see cluster.python, modules, setup",
    "directory": "give --dir a folder that all nodes, and any container, can write to",
    "listen": "check cluster.interface, and that the trainer's memory holds buffer.size",
    "network": "set cluster.interface to a network that all partitions share, or keep the roles "
    "together with cluster.single_allocation = true",
    "mpi": 'name an MPI in cluster.mpi_library, install "ogas-hpc[local]", or set '
    'cluster.transport = "socket"',
    "gpus": "check partition, modules and gpu_directive, and that torch suits the driver",
    "slurm": "have Slurm's commands work on the trainer's nodes, and in its container; or use "
    "cluster.single_allocation, and ogas-submit --resume after each time limit",
    "simulation": "mend the solver, or keep it from such points with [space] or problem.constraint",
}


class Cost(msgspec.Struct, frozen=True, kw_only=True):
    """One simulation, and the campaign if all took as long and training kept up."""

    seconds: float
    frames: int
    shape: Shape
    simulations: int
    hours: float
    cpu_hours: float
    gpu_hours: float


class Finding(msgspec.Struct, frozen=True):
    role: Role
    node: int
    check: str
    outcome: Outcome
    detail: str = ""
    fix: str = ""
    cost: Cost | None = None


class Skipped(Exception):
    """An earlier failure leaves nothing to check."""


class Sheet:
    """The findings of one task. Those still to come are listed, so that a crash has a place."""

    def __init__(self, directory: Path, role: Role, node: int) -> None:
        self.role, self.node = role, node
        self._file = directory / f"findings-{role}-{node}.json"

    def read(self) -> list[Finding]:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=list[Finding])
        except FileNotFoundError:
            return []

    def write(self, *findings: Finding) -> None:
        by_check = {finding.check: finding for finding in (*self.read(), *findings)}
        write_atomically(self._file, msgspec.json.encode([*by_check.values()]))

    def awaits(self, *checks: str) -> bool:
        """Whether any of these checks, or by default any at all, is still to come."""
        waiting = {finding.check: finding.outcome == "waiting" for finding in self.read()}
        return not waiting or any(waiting.get(check) for check in checks or waiting)

    def lacks(self, check: str) -> bool:
        """Whether a check was made, and did not pass."""
        return any(f.check == check and f.outcome not in ("ok", "waiting") for f in self.read())

    def finding(self, check: str, outcome: Outcome, detail: str = "", fix: str = "") -> Finding:
        usual = _FIXES.get(check, "") if outcome in ("advice", "failed") else ""
        return Finding(self.role, self.node, check, outcome, detail, fix or usual)

    def judge(self, check: str, attempt: Callable[[], str | Finding], vital: bool = True) -> None:
        """Record what `attempt` returns or raises."""
        bad: Outcome = "failed" if vital else "advice"
        try:
            found = attempt()
        except Skipped as reason:
            found = self.finding(check, "skipped", str(reason))
        except CampaignError as error:
            cause = ": ".join(filter(None, (error.key, error.cause)))
            found = self.finding(check, bad, cause, error.fix)
        except (Exception, SystemExit) as error:
            found = self.finding(check, bad, f"{type(error).__name__}: {error}")
        self.write(self.finding(check, "ok", found) if isinstance(found, str) else found)


def sheets(directory: Path, campaign: Campaign) -> list[Sheet]:
    """One for each of the doctor's tasks."""
    trainers = [Sheet(directory, "trainer", n) for n in range(campaign.cluster.trainer.nodes)]
    sampler = [Sheet(directory, "sampler", 0)] * campaign.sampler.adaptive
    return [*trainers, *sampler, Sheet(directory, "solvers", 0)]
