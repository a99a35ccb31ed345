"""One real simulation, timed in a process like a worker's, and what the campaign would cost."""

import faulthandler
import reprlib
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from ogas_hpc import solvers
from ogas_hpc.buffer import check_buffer
from ogas_hpc.config import Campaign
from ogas_hpc.config.frames import check_frames
from ogas_hpc.config.levels import at_level
from ogas_hpc.coordinator.mix import Mix
from ogas_hpc.doctor.findings import Cost, Finding, Sheet
from ogas_hpc.domain import Point, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.processes import follow_parent
from ogas_hpc.samplers import Design, constraint
from ogas_hpc.schedulers.steps import first_groups
from ogas_hpc.solvers.campaigns import Solver
from ogas_hpc.solvers.frames import checked
from ogas_hpc.solvers.meshes import in_words, shape_and_kind
from ogas_hpc.solvers.thinning import most_points
from ogas_hpc.store.directory import CampaignDirectory


def project(
    campaign: Campaign, seconds: float, frames: int, shape: Shape, cheaper: Sequence[float] = ()
) -> Cost:
    """Every role's job is billed for as long as the solvers work. `cheaper` times other levels."""
    validation, batch, times = campaign.validation, campaign.problem.batch, [*cheaper, seconds]
    counts = Mix(campaign, solvers.describe(campaign)).foresee(times)
    counts[-1] += validation.simulations + validation.generated + campaign.calibration_simulations
    busy: defaultdict[str, float] = defaultdict(float)
    for pool, count, each in zip(campaign.fidelity.pool_of_level, counts, times, strict=True):
        busy[pool] += -(-count // (campaign.pools[pool].workers * batch)) * batch * each
    simulations, hours = sum(counts), max(busy.values()) / 3600
    jobs = [(count, group.resources(campaign)) for group, count in first_groups(campaign).items()]
    return Cost(
        seconds=seconds,
        frames=frames,
        shape=shape,
        simulations=simulations,
        hours=hours,
        cpu_hours=hours * sum(count * job.job_nodes * job.task_cpus for count, job in jobs),
        gpu_hours=hours * sum(count * job.job_nodes * job.gpus for count, job in jobs),
    )


def _simulate(campaign: Campaign, load: Callable[[int], Solver], sheet: Sheet) -> Finding:
    problem, cluster = solvers.describe(campaign), campaign.cluster
    design = Design(problem.space, campaign.seed, "uniform", constraint(campaign))
    points = [problem.space.point(design.unit(n)) for n in range(campaign.problem.batch)]
    homes, timings = campaign.fidelity.pool_of_level, []
    for level in reversed(range(len(homes))):
        try:
            timings.append(_time(campaign, load(level), points))
        except (Exception, SystemExit) as error:
            detail = _failure(error, points[0], problem.levels[level : level + 1])
            if homes[level] == homes[-1]:
                return sheet.finding("simulation", "failed", detail)
            fix = "mend it, unless it only lacks its own resources: it was tried with the finest's"
            return sheet.finding("simulation", "advice", detail, fix)
    (seconds, count, last), cheaper = timings[0], [timing[0] for timing in timings[:0:-1]]
    cost = project(campaign, seconds, count, last.values.shape, cheaper)
    shape, mesh = shape_and_kind(last)
    seen = replace(problem, shape=shape, mesh=mesh, fields=tuple(last.fields) or problem.fields)
    check_buffer(campaign, replace(seen, frames=cost.frames))
    check_frames(campaign, seen)
    detail = f"{cost.frames:,} frames of shape {cost.shape} in {cost.seconds:.3g} s"
    detail += "".join(
        f"; {name} in {s:.3g} s" for name, s in zip(problem.levels, cheaper, strict=False)
    )
    if mesh:
        detail += f", on {in_words(mesh)}"
        if (most := most_points(campaign, shape[0], mesh)) < cost.shape[1]:
            detail += f"; training keeps {most:,} of its points"
    found = sheet.finding("simulation", "ok", detail)
    for key in ("cpu_hours", "gpu_hours"):
        if (limit := getattr(cluster, f"max_{key}")) and getattr(cost, key) > limit:
            cause = f"{detail}, so cluster.max_{key} would stop the campaign early"
            found = sheet.finding("simulation", "advice", cause, "raise it, or lower the budget")
    return replace(found, cost=cost)


def _failure(error: BaseException, point: Point, level: Sequence[str]) -> str:
    known = isinstance(error, solvers.SimulationError) and error.detail
    values = [f"{name} = {reprlib.repr(value)}" for name, value in point.items()]
    where = ", ".join([*(f"level {name}" for name in level), *values])
    return f"at {where}: {(known or traceback.format_exc(limit=-3)).strip()}"


def _time(campaign: Campaign, solve: Solver, points: Sequence[Point]) -> tuple[float, int, Frame]:
    began, count, shape = time.monotonic(), 0, None
    with closing(solve(points)) as steps:
        for frames in steps:
            last = frames[0]
            checked(last.values, shape, count)
            shape = shape_and_kind(last)[0]
            count += 1
    if not shape or (count < 2 and campaign.problem.kind != "steady"):
        fix = 'yield the state at 2 times or more, or once with problem.kind = "steady"'
        raise solvers.SimulationError("shape", f"the solver yielded {count} frames; {fix}")
    return (time.monotonic() - began) / len(points), count, last


def main(path: str, scratch: str) -> None:
    follow_parent()
    faulthandler.enable()
    directory = CampaignDirectory(path)
    campaign, sheet = directory.campaign, Sheet(directory.path, "solvers", 0)
    finest = len(campaign.fidelity.pool_of_level) - 1
    device = "cuda" if at_level(campaign, finest).cluster.solvers.gpus else "cpu"

    @cache
    def load(level: int) -> Solver:
        return solvers.load_solver(at_level(campaign, level), device=device, scratch=Path(scratch))

    def imports() -> str:
        load(finest)
        return f"with {sys.executable}"

    sheet.judge("imports", imports)
    if not sheet.lacks("imports"):
        sheet.judge("simulation", lambda: _simulate(campaign, load, sheet))


if __name__ == "__main__":
    main(*sys.argv[1:])
