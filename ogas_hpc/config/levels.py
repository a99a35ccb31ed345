"""A campaign as one of its levels or pools sees it."""

from pathlib import Path

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.program import PROGRAM, ProgramSettings
from ogas_hpc.config.references import is_reference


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
