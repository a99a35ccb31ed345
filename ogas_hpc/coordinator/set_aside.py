"""Calibration runs for a campaign with no solver. They must be a fair draw from its space."""

from collections.abc import Callable

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Array, CampaignError, Choice, Problem, Space
from ogas_hpc.domain.levels import is_finest
from ogas_hpc.store.archive import Archive, is_archive
from ogas_hpc.store.directory import CALIBRATION
from ogas_hpc.store.lists import Listed

_INDEPENDENT = {"uniform", "import"}
"""Only the user knows how imported runs were chosen, so they are set aside only on request."""


def set_aside(
    campaign: Campaign,
    problem: Problem,
    archive: Archive,
    shuffled: Listed,
    usable: Callable[[Archive], tuple[Array, Array]],
) -> tuple[Listed, Listed]:
    """Return the rows to train on and those to calibrate on: the archive's own, if it has some."""
    asked, own = campaign.calibration.simulations, archive.path / CALIBRATION
    covered = _covers(archive.problem.space, problem.space)
    if asked is None and not (covered and is_archive(own)):
        asked = 0
    if asked == 0:
        return shuffled, Listed()
    if not covered:
        raise _refusal("[space] is wider than the archive's, or on another scale")
    if is_archive(own):
        try:
            units, rows = usable(Archive(own))
        except CampaignError:  # None of them lies in a narrowed space.
            units, rows = shuffled.units[:0], shuffled.rows[:0]
        most, chosen = len(rows), Listed(units[:asked], rows[:asked], CALIBRATION)
    else:
        if steered := sorted(set(archive.columns["source"].tolist()) - _INDEPENDENT):
            raise _refusal(f"the archive's points are not independent draws: some are {steered[0]}")
        units, rows = shuffled.units, shuffled.rows
        finest = is_finest(problem, units)
        most, out = int(finest.sum()) - 1, finest & (finest.cumsum() <= asked)
        shuffled, chosen = Listed(units[~out], rows[~out]), Listed(units[out], rows[out])
    if (asked or 0) > most:
        raise _refusal(f"the archive has at most {most} simulations to calibrate on")
    return shuffled, chosen


def _covers(theirs: Space, ours: Space) -> bool:
    """Whether uniform draws from theirs, if they fall in ours, are uniform draws from ours."""
    for name, our in ours.parameters.items():
        their = theirs.parameters[name]
        if isinstance(our, Choice) or isinstance(their, Choice):
            inside = set(getattr(our, "options", [None])) <= set(getattr(their, "options", []))
        else:
            same_scale = getattr(our, "log", False) == getattr(their, "log", False)
            inside = same_scale and their.low <= our.low and our.high <= their.high
        if not inside:
            return False
    return True


def _refusal(cause: str) -> CampaignError:
    fix = "leave it out, or name a problem.solver, which then runs the calibration simulations"
    return CampaignError(cause, fix, key="calibration.simulations")
