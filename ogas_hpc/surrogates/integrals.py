"""A prediction's integrated quantities, and what they need of the mesh that users give."""

from collections.abc import Iterator, Mapping

import torch

from ogas_hpc.domain import Array, CampaignError
from ogas_hpc.physics import Quantities
from ogas_hpc.surrogates.ensemble import Ensemble
from ogas_hpc.surrogates.inputs import Request


class Integrals(Mapping[str, Array]):
    """Each is measured when it is first asked for, so one that fails leaves the others."""

    def __init__(
        self, quantities: Quantities, ensemble: Ensemble, request: Request, frames: Array
    ) -> None:
        """`frames` are ([batch,] [time,] *shape)."""
        self._quantities, self._ensemble, self._request = quantities, ensemble, request
        self._frames, self._known = frames, dict[str, Array]()

    def __getitem__(self, name: str) -> Array:
        if name not in self._known:
            self._known[name] = self._measure(self._quantities.only(name))
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._quantities.names)

    def __len__(self) -> int:
        return len(self._quantities.names)

    def __repr__(self) -> str:
        return repr(dict(self))

    def _measure(self, quantity: Quantities) -> Array:
        request, cloud = self._request, self._request.cloud
        if cloud is not None:  # What is left out of it would give a wrong number, and no sign.
            if not cloud.nodes.all():
                cause = "quantities are integrals over the whole mesh"
                raise CampaignError(cause, "leave out `at`")
            if not all(each.area for each in quantity.settings.values()):
                require_weights(self._ensemble, request)
            quantity.require(cloud)
        rows = torch.from_numpy(self._frames.reshape(len(request.units), -1, *request.shape))
        values = quantity.measure(rows.transpose(0, 1), request.units, cloud)[..., 0].T
        return values.numpy().reshape(self._frames.shape[: -len(request.shape)])[()]


def require_weights(ensemble: Ensemble, request: Request) -> None:
    weighted = ensemble.on_mesh and ensemble.on_mesh.placement.weighted
    if weighted and (request.clouds[0].weights == 1).all():
        cause = "an integral over the mesh needs the volume that each point stands for"
        raise CampaignError(cause, "give weights, as the solver does")
