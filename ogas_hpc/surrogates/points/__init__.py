"""Networks for meshes. Their features are laid out as (batch, points, width)."""

from collections.abc import Callable
from typing import Any

from ogas_hpc.surrogates.points.equivariant import Equivariant
from ogas_hpc.surrogates.points.mlp import CoordinateMLP
from ogas_hpc.surrogates.points.network import PointNetwork
from ogas_hpc.surrogates.points.transolver import Transolver

__all__ = ["NETWORKS", "SIZES", "PointNetwork"]

NETWORKS: dict[str, Callable[..., PointNetwork]] = {
    "transolver": Transolver,
    "mlp": CoordinateMLP,
    "equivariant": Equivariant,
}

SIZES: dict[tuple[str, str], dict[str, Any]] = {
    ("transolver", "laptop"): {"width": 48, "blocks": 3, "heads": 1, "slices": 16},
    ("transolver", "paper"): {"width": 256, "blocks": 8, "heads": 8, "slices": 32},
    ("mlp", "laptop"): {"width": 48, "blocks": 3},
    ("mlp", "paper"): {"width": 256, "blocks": 8},
    ("equivariant", "laptop"): {"width": 48, "blocks": 3, "vectors": 8, "slices": 16},
    ("equivariant", "paper"): {"width": 256, "blocks": 8, "vectors": 32, "slices": 64},
}
