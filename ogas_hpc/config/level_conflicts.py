"""What a campaign's levels rule out."""

from collections.abc import Iterator

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.problem import is_users_solver
from ogas_hpc.config.rules import LEAVE, faults
from ogas_hpc.domain import CampaignError
from ogas_hpc.domain.levels import LEVEL


def level_conflicts(campaign: Campaign) -> Iterator[CampaignError]:
    fidelity, timed, replays = campaign.fidelity, campaign.budget.solver_time, campaign.replay_only
    asks = fidelity.mix or (fidelity.method != "flag" and not replays)  # An archive may bring some.
    yield from faults(
        ("budget.solver_time", timed and replays, "this campaign only replays an archive", LEAVE),
        ("fidelity.mix", fidelity.mix and replays, "this campaign only replays an archive", LEAVE),
        ("fidelity", asks and not fidelity.levels, "there are no levels",
         "add [fidelity.levels.NAME] tables, from the cheapest to the finest"),
    )  # fmt: skip
    if not fidelity.levels:
        return
    auto = fidelity.mix == "auto"
    yield from faults(
        (f"space.{LEVEL}", LEVEL in campaign.space, "that is the level's name", "rename it"),
        ("buffer.policy", campaign.buffer.policy != "reservoir",
         "the few accurate runs must be replayed", LEAVE),
        ("fidelity.mix", auto and not timed, "it divides solver time", "set budget.solver_time"),
        ("fidelity.mix", auto and (fidelity.method == "pretrain" or campaign.sampler.signal
         != "loss"), "it goes by the error at every level, which this campaign does not measure",
         "give shares, as in [0.3, 0.7]"),
    )  # fmt: skip
    if fidelity.method == "cokriging":
        yield from _against_cokriging(campaign)
    for name in () if replays else fidelity.levels:
        yield from _of_level(campaign, name)


def _against_cokriging(campaign: Campaign) -> Iterator[CampaignError]:
    surrogate, trainer = campaign.surrogate, campaign.cluster.trainer
    small = "co-kriging is one small model"
    return faults(
        ("fidelity.method", not campaign.may_be_steady,
         "co-kriging is for a steady problem's scalars", "use flag or delta"),
        ("surrogate.members", surrogate.members > 1, small, "make it 1"),
        ("surrogate", surrogate.dropout or surrogate.scatter, small,
         "leave out dropout and scatter"),
        ("physics.equation", campaign.physics.equation, "co-kriging takes no loss", LEAVE),
        ("sampler.signal", campaign.sampler.signal in campaign.quantities,
         "co-kriging scores only its own outputs", LEAVE),
        ("cluster.trainer", trainer.nodes * trainer.local_ranks > 1 or trainer.gpus, small,
         "ask for one rank and no GPU"),
    )  # fmt: skip


def _of_level(campaign: Campaign, name: str) -> Iterator[CampaignError]:
    *_, (last, finest) = campaign.fidelity.levels.items()
    own, users = campaign.fidelity.levels[name], is_users_solver(campaign.problem.solver)
    key, replaces = f"fidelity.levels.{name}", own.solver or own.program or own.grid
    return faults(
        (key, name == last and replaces,
         "the last level is the finest, which [problem] and [program] describe",
         "move its solver, program or grid there"),
        (key, name != last and not replaces and own.point == finest.point,
         f"it runs just what {last} does", "give it a point, grid or solver"),
        (key, users and own.grid, "grid is for built-in solvers",
         "write point = { cells = 32 } and read that"),
        (key, not users and (own.solver or own.program or own.point),
         "a built-in solver's levels differ in their grid", "give only grid"),
        (f"{key}.solver", users and own.solver and not is_users_solver(own.solver),
         f'"{own.solver}" is not a solver of yours', 'write "file.py:function"'),
        *((f"{key}.point.{each}", each in campaign.space, "it is also in [space]",
           "keep one of the two") for each in own.point),
    )  # fmt: skip
