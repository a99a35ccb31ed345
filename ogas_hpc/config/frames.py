"""Whether a campaign's settings fit its frames, which a user's solver shows only by running."""

from ogas_hpc.config.base import suggest
from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.physics_checks import check_physics
from ogas_hpc.config.rules import LEAVE, faults
from ogas_hpc.domain import Problem


def check_frames(campaign: Campaign, problem: Problem) -> None:
    """Check as much as is known: at submission, on an archive, and at the first frame."""
    mesh, program, sampler = problem.mesh, campaign.program, campaign.sampler
    on_grid = not mesh if problem.shape else program.output and not program.mesh
    regions = mesh.regions if mesh else ()
    for fault in faults(
        ("cluster.trainer.ranks_per_mesh", on_grid and campaign.cluster.trainer.ranks_per_mesh > 1,
         "the solver's frames lie on a grid, which cannot be split among ranks", LEAVE),
        *(("mesh.favour", mesh and name not in regions, f'"{name}" is not a region of the mesh',
           suggest(name, regions) if regions else "give the frames `regions`")
          for name in campaign.mesh.favour),
        ("sampler.method", (mesh or program.mesh) and sampler.needs_surrogate,
         f"{sampler.method} scores points before they run, when they have no mesh",
         'use "ogas" or "breed"'),
    ):  # fmt: skip
        fault.file = campaign.file
        raise fault
    check_physics(campaign, problem)
