"""At submission: the points that a campaign takes from an archive or a design."""

import math
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from ogas_hpc import solvers
from ogas_hpc.config import Campaign
from ogas_hpc.config.checks import conflicts
from ogas_hpc.config.design import read_design
from ogas_hpc.config.frames import check_frames
from ogas_hpc.config.layers import Table, merge, nest
from ogas_hpc.coordinator.set_aside import set_aside
from ogas_hpc.domain import (
    TRAINING,
    Array,
    CampaignError,
    Choice,
    Integer,
    Parameter,
    Problem,
    Space,
)
from ogas_hpc.domain.levels import LEVEL, is_finest, placed, point_of, with_level
from ogas_hpc.store.archive import Archive, find_archive, is_archive
from ogas_hpc.store.directory import CALIBRATION, VALIDATION
from ogas_hpc.store.lists import Listed

_HELD_OUT_SHARE = 0.1


def with_lists(campaign: Campaign) -> tuple[Campaign, dict[str, Listed]]:
    """Return the lists by purpose, and the campaign with the defaults that follow from them."""
    data = campaign.data
    if not data.listed:
        return campaign, {}
    try:
        archive = find_archive(Path(data.replay)) if data.replay else None
        if archive and campaign.replay_only:
            campaign = _adopting(campaign, archive.problem)
            for fault in conflicts(campaign):  # Now with the archive's kind and levels.
                raise fault
            _check_frames(campaign, archive.problem)
            return _without_solver(campaign, archive)
        if archive:
            _check_frames(campaign, archive.problem)
        return _before_solver(campaign, archive)
    except CampaignError as error:
        error.file, error.key = error.file or campaign.file, error.key or "data.replay"
        raise


def _before_solver(
    campaign: Campaign, archive: Archive | None
) -> tuple[Campaign, dict[str, Listed]]:
    problem = solvers.describe(campaign)
    units, rows = np.empty((0, with_level(problem).space.dimensions)), np.empty(0, np.int64)
    if archive:
        units, rows = _usable(archive, problem, campaign.seed)
    if campaign.data.design:
        design = read_design(Path(campaign.data.design), problem.space)
        units = np.concatenate([units, placed(problem, design)])
    budget = campaign.budget.simulations
    if "simulations" not in campaign.budget.model_fields_set:
        campaign = _with(campaign, {"budget.simulations": max(len(rows) + budget, len(units))})
    elif budget < len(units) or budget == len(rows):
        counts = {
            "simulations of data.replay": len(rows),
            "points of data.design": len(units) - len(rows),
        }
        counted = " and ".join(f"the {count} {what}" for what, count in counts.items() if count)
        raise CampaignError(
            f"the budget is {budget}, and it counts {counted}",
            f"make it {len(units)} plus the further simulations that you want, or leave it out",
            key="budget.simulations",
        )
    return campaign, {TRAINING: Listed(units, rows)}


def _without_solver(campaign: Campaign, archive: Archive) -> tuple[Campaign, dict[str, Listed]]:
    """Hold out the archive's own validation set or, if it has none, some of its rows."""
    problem, validation = solvers.describe(campaign), campaign.validation
    units, rows = _usable(archive, problem, validation.seed)
    asked = validation.simulations if "simulations" in validation.model_fields_set else None
    if asked != 0 and is_archive(archive.path / VALIDATION):
        spare = _usable(Archive(archive.path / VALIDATION), problem, None)
        most = len(spare[1])
        held = Listed(spare[0][:asked], spare[1][:asked], VALIDATION)
    else:
        finest = is_finest(problem, units)
        most, share = int(finest.sum()) - 1, math.ceil(_HELD_OUT_SHARE * finest.sum())
        count = min(most, share, validation.simulations) if asked is None else asked
        out = finest & (finest.cumsum() <= count)
        held, units, rows = Listed(units[out], rows[out]), units[~out], rows[~out]
    if (asked or 0) > most:
        cause = f"the archive has at most {most} simulations to hold out"
        raise CampaignError(cause, "lower it, or leave it out", key="validation.simulations")
    rest, aside = set_aside(
        campaign, problem, archive, Listed(units, rows), lambda own: _usable(own, problem, None)
    )
    fair = ~_twins(problem, rest.units, [*held.units, *aside.units])
    units, rows = rest.units[fair], rest.rows[fair]
    settings = {
        "validation.simulations": len(held.rows),
        "calibration.simulations": len(aside.rows),
    }
    if "simulations" not in campaign.budget.model_fields_set:
        settings["budget.simulations"] = len(rows)
    simulations = settings.get("budget.simulations", campaign.budget.simulations)
    size = sum(map(archive.size, rows))
    if not campaign.buffer.slack and simulations <= len(rows) and 2 * size < campaign.buffer.size:
        settings["buffer.slack"] = simulations  # It all fits, so the first step may see it all.
    lists = {TRAINING: Listed(units, rows, endless=True)}
    for name, own in ((VALIDATION, held), (CALIBRATION, aside)):
        lists[name] = replace(own, units=point_of(problem, own.units))
    return _with(campaign, settings), lists


def _twins(problem: Problem, units: Array, held_out: list[Array]) -> Array:
    """Which rows are cheap runs at a held-out point. They would give its answer away."""
    points = [point_of(problem, unit).tobytes() for unit in units]
    finest = is_finest(problem, units)
    secret = {point_of(problem, unit).tobytes() for unit in held_out}
    secret -= set(compress(points, finest))  # Where points recur anyway, new ones may too.
    return np.array([point in secret for point in points], bool)


def _adopting(campaign: Campaign, problem: Problem) -> Campaign:
    """What the file does not say about the problem, the archive does."""
    known = {
        "kind": problem.kind,
        "periodic": problem.periodic,
        "centred": problem.centred,
        "conditioning": list(problem.conditioning),
    }
    given = campaign.problem.model_fields_set
    settings: Table = {f"problem.{key}": value for key, value in known.items() if key not in given}
    space = {name: _settings(kind) for name, kind in problem.space.parameters.items()}
    if problem.levels or campaign.fidelity.levels:
        space.pop(LEVEL, None)
        settings["fidelity.levels"] = (
            {} if campaign.fidelity.levels else {name: {} for name in problem.levels}
        )
        if told := settings.get("problem.conditioning"):
            settings["problem.conditioning"] = [name for name in told if name != LEVEL]
    _check_names(campaign.space.keys() - space.keys(), problem)
    space |= {name: own.model_dump() for name, own in campaign.space.items()}
    return _with(campaign, settings | {"space": space})


def _settings(kind: Parameter) -> Table:
    if isinstance(kind, Choice):
        return {"choices": list(kind.options)}
    ends = float(kind.low), float(kind.high)
    if isinstance(kind, Integer):
        return {"range": ends, "integer": True}
    return {"range": ends, "log": kind.log, "size": kind.size}


def _with(campaign: Campaign, settings: Table) -> Campaign:
    given = campaign.model_dump(exclude_unset=True)
    return Campaign.model_validate(merge(given, *(nest(*item) for item in settings.items())))


def _usable(archive: Archive, problem: Problem, seed: int | None) -> tuple[Array, Array]:
    """The units and the rows of the archive's simulations in this space, shuffled by `seed`."""
    theirs, ours = archive.problem, problem
    problem = with_level(ours) if LEVEL in theirs.space.parameters else ours
    _check_names(problem.space.parameters.keys() ^ theirs.space.parameters.keys(), theirs)
    renamed = problem.fields and theirs.fields and set(problem.fields) != set(theirs.fields)
    if renamed or theirs.kind != problem.kind or problem.shape not in (None, theirs.shape):
        frames = ", ".join([f"frames of shape {theirs.shape}", *theirs.fields])
        cause = f"the archive is of a {theirs.kind} problem with {frames}"
        raise CampaignError(cause, "make [problem] agree with it, or name another archive")
    # By number, since the order of rows is that in which simulations happened to end.
    order = np.argsort(archive.columns["simulation"], kind="stable")
    if seed is not None:
        np.random.default_rng(seed).shuffle(order)
    units = {row: _unit(problem.space, archive.point(row)) for row in order.tolist()}
    inside = {row: unit for row, unit in units.items() if unit is not None}
    if not inside:
        cause = f"none of the {len(archive)} simulations in {archive.path} lies in this space"
        raise CampaignError(cause, "widen the ranges in [space], or name another archive")
    found = np.stack(list(inside.values()))
    return placed(ours, found) if problem is ours else found, np.array(list(inside), np.int64)


def _unit(space: Space, point: dict[str, Any]) -> Array | None:
    try:
        with np.errstate(all="ignore"):
            unit = space.unit(point)
    except (ValueError, TypeError):
        return None
    return np.clip(unit, 0, 1) if (np.abs(unit - 0.5) <= 0.5 + 1e-9).all() else None


def _check_frames(campaign: Campaign, theirs: Problem) -> None:
    """What a solver shows only with its first frame, an archive says at once."""
    problem = solvers.describe(campaign)
    if not problem.shape:
        seen = {key: getattr(theirs, key) for key in ("shape", "mesh", "fields")}
        check_frames(campaign, structs.replace(problem, **seen))


def _check_names(odd: set[str], theirs: Problem) -> None:
    if odd:
        raise CampaignError(
            f"the campaign and the archive differ in the parameters {', '.join(sorted(odd))}",
            f"give [space] the archive's parameters: {', '.join(theirs.space.parameters)}",
        )
