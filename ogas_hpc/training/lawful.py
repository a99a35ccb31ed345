"""Fitting a surrogate to its hard constraints, and checking that the solver keeps them."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ogas_hpc.domain import Array, Batch, CampaignError
from ogas_hpc.domain.levels import is_finest
from ogas_hpc.physics.constraints import Constraints
from ogas_hpc.physics.laws import channels
from ogas_hpc.physics.samples import sent
from ogas_hpc.physics.symmetry import feature_vectors, field_vectors, make_isotropic
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.training.ranks import total

log = logging.getLogger(__name__)

_DIVERGENT = 0.05
"""The share of a velocity's variation that the constraint may take from the solver's frames."""
_DRIFT = 0.01
"""How far a conserved field's mean may move in a frame, as a share of the field's change."""


def fit_laws(surrogate: Surrogate, batches: Sequence[Batch]) -> None:
    """Follows the fit of the normalisation. Collective."""
    ensemble = surrogate.ensemble
    if ensemble.on_mesh:
        _standardise_vectors(surrogate)
    if constraints := ensemble.constraints:
        if constraints.velocity:
            _check_divergence(surrogate, constraints, batches)
        if constraints.conserved:
            _check_totals(surrogate, constraints, batches)
    if surrogate.quantities and batches:  # A user's function fails now, and not hours later.
        first = batches[0]
        mesh = (first.drawn.geometry, first.drawn.nodes) if first.drawn else ()
        if mesh:
            surrogate.quantities.check_normals(mesh[0])
        surrogate.quantities.measure(torch.tensor(first.windows[:, 0]), first.units, *mesh)


def finest(surrogate: Surrogate, batch: Batch) -> Array:
    """The rows to judge physics by: a cheaper fidelity may well break it."""
    problem = surrogate.problem
    return np.flatnonzero(is_finest(problem, batch.units))


def _standardise_vectors(surrogate: Surrogate) -> None:
    """A scale for each component would bend a curl, and an offset would not turn."""
    problem, physics, ensemble = surrogate.problem, surrogate.laws.physics, surrogate.ensemble
    assert ensemble.on_mesh
    fields, placement = ensemble.normalisation, ensemble.on_mesh.placement
    velocity = [channels(problem, physics.divergence_free)] if physics.divergence_free else []
    vectors = field_vectors(problem, physics) or velocity
    make_isotropic(vectors, fields.mean, fields.scale, fields.increment, turning=physics.euclidean)
    features = feature_vectors(problem, physics, surrogate.architecture.features)
    make_isotropic(features, placement.mean, placement.scale, turning=True)
    if physics.symmetry:
        placement.mean[: placement.dimensions] = 0


def _check_divergence(
    surrogate: Surrogate, constraints: Constraints, batches: Sequence[Batch]
) -> None:
    normalisation, sums = surrogate.ensemble.normalisation, torch.zeros(2, dtype=torch.float64)
    mean, scale = normalisation.mean, normalisation.scale
    for batch in batches:
        frames = normalisation(sent(batch.windows[finest(surrogate, batch), -1], mean))
        removed = frames - constraints.without_divergence(frames, mean, scale)
        parts = ((each * scale)[:, constraints.velocity].double() for each in (removed, frames))
        sums += torch.stack([part.square().sum() for part in parts]).cpu()
    share = float(_root_of_ratio(*total(sums)))
    found = f"{share:.2%} of the solver's velocity is divergent, which the surrogate cannot follow"
    if share > _DIVERGENT:
        fix = (
            "name the fields in the order of the grid's axes, and set physics.lengths, "
            "physics.differences, problem.periodic and problem.centred as the solver has them; "
            "or leave it out"
        )
        raise CampaignError(found, fix, key="physics.divergence_free")
    log.info(found)


def _check_totals(surrogate: Surrogate, constraints: Constraints, batches: Sequence[Batch]) -> None:
    sums = torch.zeros(3, surrogate.shape[0], dtype=torch.float64)
    for batch in batches:
        before, after = torch.tensor(batch.windows[:, :2]).double().flatten(3).unbind(1)
        change, shares = after - before, torch.ones_like(before[:, :1])
        shares *= constraints.shares.flatten().cpu()
        if batch.drawn:
            shares *= torch.tensor(batch.drawn.nodes * batch.drawn.geometry.weights)[:, None]
        shares /= shares.sum(2, keepdim=True)
        drift = (shares * change).sum(2)
        # What rounding alone would give, and on a mesh the luck of the draw.
        noise = (1e-7 * before).square().mean(2)
        if batch.drawn:
            noise += (shares * (change - drift[..., None])).square().sum(2)
        parts = torch.stack([drift.square(), noise, (shares * change.square()).sum(2)])
        sums += parts[:, finest(surrogate, batch)].sum(1)
    drifts, noises, changes = total(sums)
    for c in constraints.conserved:
        if (share := _root_of_ratio(drifts[c], changes[c])) > _DRIFT and drifts[c] > 12 * noises[c]:
            name = surrogate.problem.channels[c]
            raise CampaignError(
                f"the solver does not conserve the total of {name}: from frame to frame, its "
                f"mean moves by {share:.0%} of the field's change",
                "check problem.centred, or that a mesh's weights are its volumes; or leave it out",
                key="physics.conserved",
            )


def _root_of_ratio(part: Tensor, whole: Tensor) -> Tensor:
    return (part / whole.clamp(min=1e-300)).sqrt()
