"""A campaign's solver, whatever its way in, as something that yields frames for a point."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace

from ogas_hpc import pdes
from ogas_hpc.config import Campaign
from ogas_hpc.config.problem import is_users_solver
from ogas_hpc.config.program import PROGRAM
from ogas_hpc.config.references import import_reference, is_reference, split_reference
from ogas_hpc.domain import Array, CampaignError, Point, Problem, Space
from ogas_hpc.domain.frame import Frame
from ogas_hpc.pdes.campaigns import require_known
from ogas_hpc.solvers import frames
from ogas_hpc.solvers.guest import frames_of
from ogas_hpc.solvers.programs import Program, check_commands, check_program

Solver: TypeAlias = Callable[[Sequence[Point]], Generator[Sequence[Frame], None, None]]
"""Yields, for each saved time, one frame for each point. Closing it ends all that it started."""


def is_users(campaign: Campaign) -> bool:
    return is_users_solver(campaign.problem.solver)


def describe(campaign: Campaign) -> Problem:
    """Check the campaign's problem and return its record. No user's file is read."""
    settings = campaign.problem
    _refuse_misplaced_keys(campaign)
    own = is_users(campaign) or campaign.replay_only
    problem = _users(campaign) if own else pdes.describe_built_in(campaign)
    problem = replace(problem, levels=tuple(campaign.fidelity.levels))
    if settings.conditioning is None:
        return problem
    for name in settings.conditioning:
        require_known(name, problem.space.parameters, "problem.conditioning")
    return replace(problem, conditioning=tuple(dict.fromkeys(settings.conditioning)))


def check_solver(campaign: Campaign) -> None:
    """The checks of files and programs, before any job is queued. No user's code is run."""
    if campaign.problem.solver == PROGRAM:
        check_program(campaign)
    check_commands(campaign)


def load_solver(
    campaign: Campaign, *, held_out: bool = False, device: str = "cpu", scratch: Path | None = None
) -> Solver:
    """A simulation that ends badly raises `SimulationError`, or whatever the user's code does."""
    settings = campaign.problem
    check = import_reference(settings.check) if settings.check else None
    if not is_users(campaign):
        solve = pdes.load_built_in(campaign, held_out=held_out, device=device)
        return lambda points: ([Frame(each) for each in states] for states in solve(points))
    source: Callable[[Point], Iterable[Any]]
    if settings.solver == PROGRAM or settings.python:
        source = Program(campaign, scratch)
    else:
        steady = settings.kind == "steady"
        source = partial(frames_of, import_reference(settings.solver), steady=steady)

    def simulate(points: Sequence[Point]) -> Generator[Sequence[Frame], None, None]:
        (point,) = (each | campaign.fidelity.fixed for each in points)
        yielded = source(point)
        steps = frames.tidied(yielded, settings.units, settings.kind == "steady")
        if check:
            steps = frames.judged(steps, check, point)
        if settings.interval:
            steps = frames.resampled(steps, settings.interval)
        elif settings.kind == "transient":
            steps = frames.evenly_spaced(steps)
        try:
            yield from ([frame] for frame in steps)
        finally:
            if isinstance(yielded, Generator):
                yielded.close()

    return simulate


def first_frames(campaign: Campaign, points: Sequence[Point]) -> Array:
    """Cheap starting states: a user's first frames, or a built-in's before their warm-up."""
    if not is_users(campaign):
        solver = pdes.make(campaign.problem.solver, campaign.problem.grid)
        return np.stack([solver.initial(point) for point in points])
    solve, firsts = load_solver(campaign), []
    for point in points:
        with closing(solve([point])) as steps:
            firsts.append(next(steps)[0].values.copy())  # One array may serve all runs.
    return np.stack(firsts)


def _refuse_misplaced_keys(campaign: Campaign) -> None:
    settings, program, users = campaign.problem, campaign.program, is_users(campaign)
    built_in = "it is for built-in solvers; yours takes one point and decides what it yields"
    own, python = "it is for your own solver", 'it is for a solver named as "file.py:function"'
    runs = settings.solver == PROGRAM
    for key, misplaced, cause in (
        ("problem.grid", users and settings.grid, built_in),
        ("problem.frames", users and settings.frames, built_in),
        ("problem.batch", users and settings.batch > 1, built_in),
        ("validation.frames", users and campaign.validation.frames, built_in),
        ("problem.check", not users and settings.check, own),
        ("problem.units", not users and settings.units, own),
        ("problem.interval", not users and settings.interval, own),
        ("problem.interval", settings.kind == "steady" and settings.interval, "nothing has a time"),
        ("problem.python", settings.python and not is_reference(settings.solver), python),
        ("program", not runs and (program.commands or program.case or program.output), _UNUSED),
        ("program.mesh", not runs and program.mesh, "a Python solver yields Frame(positions=)"),
    ):
        if misplaced:
            raise CampaignError(cause, "leave it out", key=key)
    if runs and not program.commands:
        fix = 'add a [program] table with commands = ["./solver"]'
        raise CampaignError("there is nothing to run", fix, key="program.commands")


_UNUSED = f'its commands, case and output are for problem.solver = "{PROGRAM}"'


def _users(campaign: Campaign) -> Problem:
    settings = campaign.problem
    if not (campaign.parameters or campaign.replay_only):
        raise CampaignError(
            "your solver has no parameters to vary",
            "add a [space] table, with lines such as viscosity = [0.003, 0.008]",
            key="space",
        )
    file, function = split_reference(settings.solver)
    return Problem(
        name=f"{file.name}:{function}" if is_reference(settings.solver) else settings.solver,
        space=Space(campaign.parameters),
        conditioning=tuple(campaign.parameters),
        kind=settings.kind,
        periodic=settings.periodic,
        centred=settings.centred,
    )
