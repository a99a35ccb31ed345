"""One real simulation, timed in a process like a worker's, and what the campaign would cost."""

import faulthandler
import reprlib
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from ogas_hpc import solvers
from ogas_hpc.buffer import check_buffer
from ogas_hpc.config import Campaign
from ogas_hpc.config.physics_checks import check_physics
from ogas_hpc.doctor.findings import Cost, Finding, Sheet
from ogas_hpc.domain import Point, Shape
from ogas_hpc.domain.frame import Frame
from ogas_hpc.processes import follow_parent
from ogas_hpc.samplers import Design, constraint
from ogas_hpc.schedulers.steps import first_groups
from ogas_hpc.solvers.campaigns import Solver
from ogas_hpc.solvers.frames import checked
from ogas_hpc.solvers.meshes import in_words, shape_and_kind
from ogas_hpc.solvers.thinning import check_mesh, most_points
from ogas_hpc.store.directory import CampaignDirectory


def project(campaign: Campaign, seconds: float, frames: int, shape: Shape) -> Cost:
    """Every role's job is billed for as long as the solvers work."""
    validation = campaign.validation
    held_out = validation.simulations + validation.generated + campaign.calibration_simulations
    simulations = campaign.budget.simulations + held_out
    rounds = -(-simulations // campaign.in_flight)
    hours = rounds * campaign.problem.batch * seconds / 3600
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


def _simulate(campaign: Campaign, solve: Solver, sheet: Sheet) -> Finding:
    problem, cluster = solvers.describe(campaign), campaign.cluster
    design = Design(problem.space, campaign.seed, "uniform", constraint(campaign))
    points = [problem.space.point(design.unit(n)) for n in range(campaign.problem.batch)]
    try:
        cost, last = _time(campaign, solve, points)
    except (Exception, SystemExit) as error:
        cause = (
            error.detail
            if isinstance(error, solvers.SimulationError)
            else traceback.format_exc(limit=-3)
        )
        point = ", ".join(f"{name} = {reprlib.repr(value)}" for name, value in points[0].items())
        return sheet.finding("simulation", "failed", f"at {point}: {cause.strip()}")
    shape, mesh = shape_and_kind(last)
    seen = replace(problem, shape=shape, mesh=mesh, fields=tuple(last.fields) or problem.fields)
    check_buffer(campaign, replace(seen, frames=cost.frames))
    check_physics(campaign, seen)
    detail = f"{cost.frames:,} frames of shape {cost.shape} in {cost.seconds:.3g} s"
    if mesh:
        check_mesh(campaign, mesh)
        detail += f", on {in_words(mesh)}"
        if (most := most_points(campaign, shape[0], mesh)) < cost.shape[1]:
            detail += f"; training keeps {most:,} of its points"
    found = sheet.finding("simulation", "ok", detail)
    for key in ("cpu_hours", "gpu_hours"):
        if (limit := getattr(cluster, f"max_{key}")) and getattr(cost, key) > limit:
            cause = f"{detail}, so cluster.max_{key} would stop the campaign early"
            found = sheet.finding("simulation", "advice", cause, "raise it, or lower the budget")
    return replace(found, cost=cost)


def _time(campaign: Campaign, solve: Solver, points: Sequence[Point]) -> tuple[Cost, Frame]:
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
    seconds = (time.monotonic() - began) / len(points)
    return project(campaign, seconds, count, last.values.shape), last


def main(path: str, scratch: str) -> None:
    follow_parent()
    faulthandler.enable()
    directory = CampaignDirectory(path)
    campaign, sheet = directory.campaign, Sheet(directory.path, "solvers", 0)
    device = "cuda" if campaign.cluster.solvers.gpus else "cpu"
    load = cache(partial(solvers.load_solver, campaign, device=device, scratch=Path(scratch)))

    def imports() -> str:
        load()
        return f"with {sys.executable}"

    sheet.judge("imports", imports)
    if not sheet.lacks("imports"):
        sheet.judge("simulation", lambda: _simulate(campaign, load(), sheet))


if __name__ == "__main__":
    main(*sys.argv[1:])
