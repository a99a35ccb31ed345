"""A prediction's integrated quantities, and what they need of the mesh that users give."""

import numpy as np
import torch

from ogas_hpc.domain import Array, CampaignError
from ogas_hpc.physics import Quantities
from ogas_hpc.surrogates.ensemble import Ensemble
from ogas_hpc.surrogates.inputs import Request


def integrals(
    quantities: Quantities, ensemble: Ensemble, request: Request, frames: Array
) -> dict[str, Array]:
    """Each quantity of `frames`, which are ([batch,] [time,] *shape)."""
    if not quantities:
        return {}
    require_mesh(quantities, ensemble, request)
    rows = frames.reshape(len(request.units), -1, *request.shape)
    cloud = request.clouds[0] if request.clouds else None
    values = quantities.measure(torch.from_numpy(rows).transpose(0, 1), request.units, cloud)
    leading = frames.shape[: -len(request.shape)]
    columns = np.transpose(values.numpy()).reshape(-1, *leading)
    return dict(zip(quantities.names, columns, strict=True))


def require_mesh(quantities: Quantities, ensemble: Ensemble, request: Request) -> None:
    """What is left out of a mesh would give a wrong number, and no sign of it."""
    if not request.clouds:
        return
    cloud = request.clouds[0]
    if not cloud.nodes.all():
        raise CampaignError("quantities are integrals over the whole mesh", "leave out `at`")
    if any(not each.area for each in quantities.settings.values()):
        require_weights(ensemble, request)
    quantities.require(cloud)


def require_weights(ensemble: Ensemble, request: Request) -> None:
    weighted = ensemble.on_mesh and ensemble.on_mesh.placement.weighted
    if weighted and (request.clouds[0].weights == 1).all():
        cause = "an integral over the mesh needs the volume that each point stands for"
        raise CampaignError(cause, "give weights, as the solver does")
