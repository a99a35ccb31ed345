"""Whether `[physics]` and `[quantities]` fit the rest of the campaign file."""

from collections.abc import Iterator

from ogas_hpc.config.base import suggest
from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.physics import BUILT_IN
from ogas_hpc.config.problem import is_users_solver
from ogas_hpc.config.references import is_reference
from ogas_hpc.config.rules import LEAVE, faults
from ogas_hpc.domain import CampaignError

SIGNALS = ("loss", "uncertainty")


def physics_conflicts(campaign: Campaign) -> Iterator[CampaignError]:
    """What the file alone shows."""
    physics, problem = campaign.physics, campaign.problem
    own = is_users_solver(problem.solver) or campaign.replay_only
    if (signal := campaign.sampler.signal) not in (known := (*SIGNALS, *campaign.quantities)):
        cause = f'"{signal}" is neither a signal nor one of [quantities]'
        yield CampaignError(cause, suggest(signal, known), key="sampler.signal")
    for name, quantity in campaign.quantities.items():
        yield from faults(
            (f"quantities.{name}", name in (*SIGNALS, "field", "pointwise", "rollout")
             or "." in name, "that name is taken by a signal or a band, or has a dot",
             "choose another"),
            (f"quantities.{name}.outward", own and quantity.needs_side and not (quantity.region
             or quantity.area), "a mesh that is all surface does not show which way normals point",
             "set it to true if they point out of the body, or to false if out of the fluid"),
        )  # fmt: skip
    steady, equation = problem.kind == "steady", physics.equation
    timed = is_reference(equation or "") and not steady
    model = campaign.surrogate.model
    yield from faults(
        ("physics.equation", equation and not is_reference(equation) and (own or equation
         != BUILT_IN), f'"{equation}" is not an equation of this solver',
         f'write "file.py:equation" or, for a built-in solver, "{BUILT_IN}"'),
        ("physics.interval", timed and not (physics.interval or problem.interval
         or campaign.may_be_steady), "the equation needs the time between two frames", "give it"),
        ("physics.interval", physics.interval and not timed, "only your own equation in time "
         "needs it", LEAVE),
        ("physics.vary", physics.vary and not equation, "there is no equation", LEAVE),
        ("physics.lengths", physics.lengths and not own, "a built-in solver knows them", LEAVE),
        ("physics.conserved", physics.conserved and steady, "a steady problem has no earlier "
         "total to keep", LEAVE),
        ("physics.vectors", physics.vectors and not physics.euclidean, "nothing turns without "
         'symmetry = "euclidean"', "declare that, or leave it out"),
        ("surrogate.model", model == "equivariant" and not physics.euclidean,
         "this model assumes a symmetry that the problem does not declare",
         'if turning or mirroring a mesh changes nothing, set physics.symmetry = "euclidean"'),
        ("surrogate.model", physics.euclidean and model not in ("auto", "equivariant")
         and not is_reference(model), f"{model} cannot keep the Euclidean symmetry",
         'use "equivariant", or set physics.symmetry = "translation"'),
    )  # fmt: skip
