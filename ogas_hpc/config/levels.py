"""A campaign as one of its levels or pools sees it, and what its levels rule out."""

from collections.abc import Iterator
from pathlib import Path

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.problem import is_users_solver
from ogas_hpc.config.program import PROGRAM, ProgramSettings
from ogas_hpc.config.references import is_reference
from ogas_hpc.domain import CampaignError
from ogas_hpc.domain.levels import LEVEL


def in_pool(campaign: Campaign, pool: str) -> Campaign:
    """With that pool's resources as `[cluster.solvers]`."""
    if not pool:
        return campaign
    cluster = campaign.cluster.model_copy(update={"solvers": campaign.pools[pool]})
    return campaign.model_copy(update={"cluster": cluster})


def at_level(campaign: Campaign, level: int) -> Campaign:
    """With that level as its only one, and its settings in `[problem]` and `[program]`."""
    fidelity, problem, program = campaign.fidelity, campaign.problem, campaign.program
    if not fidelity.levels:
        return campaign
    name, own = list(fidelity.levels.items())[level]
    folder = Path(campaign.file).parent
    if solver := own.solver or (own.program and PROGRAM):
        problem = problem.model_copy(
            update={"solver": str(folder / solver)}
            if is_reference(solver)
            else {"solver": solver, "python": None}
        )
        program = own.program or (program if solver == PROGRAM else ProgramSettings())
    if own.program and own.program.case:
        program = program.model_copy(update={"case": str(folder / own.program.case)})
    return in_pool(campaign, fidelity.pool_of_level[level]).model_copy(
        update={
            "problem": problem.model_copy(update={"grid": own.grid or problem.grid}),
            "program": program,
            "fidelity": fidelity.model_copy(update={"levels": {name: own}}),
        }
    )


def level_conflicts(campaign: Campaign) -> Iterator[CampaignError]:
    for key, clash, cause, fix in _clashes(campaign):
        if clash:
            yield CampaignError(cause, fix, key=key)


def _clashes(campaign: Campaign) -> Iterator[tuple[str, object, str, str]]:
    fidelity, timed, out = campaign.fidelity, campaign.budget.solver_time, "leave it out"
    no_solver = "this campaign only replays an archive"
    yield "budget.solver_time", timed and campaign.replay_only, no_solver, out
    yield "fidelity.mix", fidelity.mix and campaign.replay_only, no_solver, out
    if not fidelity.levels:  # An archive may yet bring some.
        asks = fidelity.mix or (fidelity.method != "flag" and not campaign.replay_only)
        fix = "add [fidelity.levels.NAME] tables, from the cheapest to the finest"
        yield "fidelity", asks, "there are no levels", fix
        return
    yield f"space.{LEVEL}", LEVEL in campaign.space, "that is the level's name", "rename it"
    cause = "the few accurate runs must be replayed"
    yield "buffer.policy", campaign.buffer.policy != "reservoir", cause, out
    if fidelity.mix == "auto":
        yield "fidelity.mix", not timed, "it divides solver time", "set budget.solver_time"
        cause = "it goes by the error at every level, which this campaign does not measure"
        fix = "give shares, as in [0.3, 0.7]"
        blind = fidelity.method == "pretrain" or campaign.sampler.signal != "loss"
        yield "fidelity.mix", blind, cause, fix
    if fidelity.method == "cokriging":
        trainer = campaign.cluster.trainer
        cause, fix = "co-kriging is for a steady problem's scalars", "use flag or delta"
        yield "fidelity.method", not campaign.may_be_steady, cause, fix
        cause = "co-kriging is one small model"
        yield "surrogate.members", campaign.surrogate.members > 1, cause, "make it 1"
        networks = campaign.surrogate.dropout or campaign.surrogate.scatter
        yield "surrogate", networks, cause, "leave out dropout and scatter"
        yield "physics.equation", campaign.physics.equation, "co-kriging takes no loss", out
        by_quantity = campaign.sampler.signal in campaign.quantities
        yield "sampler.signal", by_quantity, "co-kriging scores only its own outputs", out
        many = trainer.nodes * trainer.local_ranks > 1 or trainer.gpus
        yield "cluster.trainer", many, cause, "ask for one rank and no GPU"
    yield from _level_clashes(campaign)


def _level_clashes(campaign: Campaign) -> Iterator[tuple[str, object, str, str]]:
    levels, own_solver = campaign.fidelity.levels, is_users_solver(campaign.problem.solver)
    *_, (last, finest) = levels.items()
    for name, own in () if campaign.replay_only else levels.items():
        key, replaces = f"fidelity.levels.{name}", own.solver or own.program or own.grid
        if name == last:
            cause = "the last level is the finest, which [problem] and [program] describe"
            yield key, replaces, cause, "move its solver, program or grid there"
        else:
            same = not replaces and own.point == finest.point
            yield key, same, f"it runs just what {last} does", "give it a point, grid or solver"
        cause, fix = "grid is for built-in solvers", "write point = { cells = 32 } and read that"
        yield key, own_solver and own.grid, cause, fix
        cause, fix = "a built-in solver's levels differ in their grid", "give only grid"
        yield key, not own_solver and (own.solver or own.program or own.point), cause, fix
        cause, fix = f'"{own.solver}" is not a solver of yours', 'write "file.py:function"'
        yield (
            f"{key}.solver",
            own_solver and own.solver and not is_users_solver(own.solver),
            cause,
            fix,
        )
        for varied in own.point.keys() & campaign.space.keys():
            yield f"{key}.point.{varied}", True, "it is also in [space]", "keep one of the two"
