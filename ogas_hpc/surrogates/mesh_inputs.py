"""Checks on the mesh that users pass to a surrogate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypedDict

import numpy as np
import torch
from msgspec import structs
from numpy.typing import ArrayLike

from ogas_hpc.domain import CampaignError, MeshKind, Problem
from ogas_hpc.domain.frame import Frame
from ogas_hpc.domain.mesh import geometry_of, kind_of
from ogas_hpc.surrogates.cloud import Cloud
from ogas_hpc.surrogates.meshes import OnMesh


class MeshArguments(TypedDict, total=False):
    """The first four are those of a `Frame`."""

    positions: ArrayLike
    weights: ArrayLike | None
    features: Mapping[str, ArrayLike]
    regions: Mapping[str, ArrayLike]
    at: ArrayLike | Mapping[str, Any]
    """Other positions to predict at, or a dict with their `positions` and `features`."""


def checked_mesh(
    problem: Problem, on_mesh: OnMesh | None, state: object, given: MeshArguments
) -> tuple[Cloud | None, int]:
    """The points to run the network on, and how many of the last of them are asked for."""
    if unknown := sorted(given.keys() - MeshArguments.__annotations__.keys()):
        raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
    mesh: dict[str, Any] = {key: value for key, value in given.items() if value is not None}
    if on_mesh is None or problem.mesh is None:
        if mesh:
            cause = "this surrogate was trained on a grid, and predicts all of it"
            raise CampaignError(cause, f"leave out {', '.join(mesh)}")
        return None, 0
    if isinstance(state, Frame) and state.positions is not None:
        own = ("positions", "weights", "features", "regions")
        mesh = {key: getattr(state, key) for key in own} | mesh
    at = mesh.pop("at", None)
    cloud = _cloud(problem.mesh, on_mesh, mesh)
    size, fewest = cloud.nodes.shape[1], int(on_mesh.placement.fewest)
    if on_mesh.reads_mesh and size < fewest / 4:
        raise CampaignError(
            f"this surrogate reads the whole mesh, of some {fewest:,} points, and got {size:,}",
            "give the whole mesh as positions, and the points that you want as `at`",
        )
    if at is None:
        return cloud, size
    if problem.kind != "steady":
        cause = "a transient surrogate steps from a state, which is known only on the mesh"
        raise CampaignError(cause, "leave out `at`, and interpolate the prediction")
    extra = _cloud(problem.mesh, on_mesh, at if isinstance(at, Mapping) else {"positions": at})
    extra = extra._replace(nodes=torch.zeros_like(extra.nodes))  # They are no part of the mesh.
    joined = Cloud._make(torch.cat(parts, -1) for parts in zip(cloud, extra, strict=True))
    return joined, extra.nodes.shape[1]


def _cloud(kind: MeshKind, on_mesh: OnMesh, mesh: Mapping[str, Any]) -> Cloud:
    """Features that the network is not given may be left out, and are then NaN."""
    try:
        frame = Frame(None, **mesh)
        named = kind_of(frame).features
        inputs = [kind.features[row] for row in on_mesh.placement.used.tolist()]
        if missing := [name for name in inputs if name not in named]:
            raise ValueError(f"the surrogate needs the features {missing}; give them as features")
        blank = {
            name: np.zeros(len(frame.positions)) for name in kind.features if name not in named
        }
        geometry = geometry_of(replace(frame, features={**frame.features, **blank}), kind)
    except (TypeError, ValueError) as error:
        cause, _, fix = str(error).partition("; ")
        raise CampaignError(cause, fix or "give the mesh as the solver does") from error
    known = np.array([name in named for name in kind.features], bool)[:, None]
    geometry = structs.replace(geometry, features=np.where(known, geometry.features, np.nan))
    return Cloud.of(geometry, on_mesh.placement.mean.device)
