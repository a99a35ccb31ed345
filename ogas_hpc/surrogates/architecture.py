"""Which network a surrogate is made of. Saved with it, so that later defaults cannot change it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from msgspec import Struct, structs
from torch import nn

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import suggest
from ogas_hpc.config.physics_checks import check_physics
from ogas_hpc.config.references import import_reference, is_reference, split_reference
from ogas_hpc.config.training import SurrogateSettings
from ogas_hpc.domain import CampaignError, Problem
from ogas_hpc.physics import Laws
from ogas_hpc.surrogates import points
from ogas_hpc.surrogates.adapters import OnGrid, WholeMesh
from ogas_hpc.surrogates.fno import fno
from ogas_hpc.surrogates.layout import Layout
from ogas_hpc.surrogates.scot import scot
from ogas_hpc.surrogates.unet import unet

NETWORKS: dict[str, Callable[..., nn.Module]] = {"unet": unet, "fno": fno, "scot": scot}

SIZES: dict[tuple[str, str], dict[str, Any]] = {
    ("unet", "laptop"): {"width": 16, "growth": [1, 2, 2], "blocks": 1, "bottom": 2, "patch": 2},
    ("unet", "paper"): {
        "width": 8, "growth": [1, 2, 4, 8, 16], "blocks": 2, "bottom": 6, "patch": 1,
    },
    ("fno", "laptop"): {"width": 24, "modes": [16, 8, 4], "blocks": 3, "patch": 2},
    ("fno", "paper"): {"width": 32, "modes": [60, 60, 12], "blocks": 4, "patch": 1},
    ("scot", "laptop"): {
        "width": 32, "stages": 2, "depth": 2, "heads": 2, "skips": 1, "window": [8, 4, 4],
        "patch": 4,
    },
    ("scot", "paper"): {
        "width": 144, "stages": 4, "depth": 4, "heads": 3, "skips": 2, "window": [8, 8, 4],
        "patch": 8,
    },
    **points.SIZES,
}  # fmt: skip


class Architecture(Struct, frozen=True):
    model: str
    members: int
    sizes: dict[str, Any]
    features: tuple[str, ...] = ()
    """Those of a mesh's features that are inputs."""
    reads_mesh: bool = True
    measure: str = "volume"
    """What errors on a mesh average over."""
    dropout: float = 0.0
    scatter: bool = False
    fidelity: str = "flag"
    """How it learns from several levels."""
    laws: dict[str, Any] = {}
    """`[physics]` and `[quantities]`."""

    @classmethod
    def suiting(cls, campaign: Campaign, problem: Problem) -> "Architecture":
        check_physics(campaign, problem)
        settings, physics = campaign.surrogate, campaign.physics
        on_meshes = "equivariant" if physics.euclidean else "transolver"
        architecture = structs.replace(
            cls.of(settings, usual=on_meshes if problem.mesh else "unet"),
            laws=Laws.declared(campaign),
            fidelity=campaign.fidelity.method,
        )
        if problem.mesh is None:
            return architecture
        told_all = len(problem.conditioning) == len(problem.space.parameters)
        implied = told_all and not campaign.data.replay
        reads_mesh = not implied if settings.reads_mesh is None else settings.reads_mesh
        return structs.replace(
            architecture,
            features=_chosen(settings.features, problem.mesh.features),
            reads_mesh=reads_mesh or problem.kind != "steady" or bool(physics.symmetry),
            measure=campaign.mesh.measure,
        )

    @classmethod
    def of(cls, settings: SurrogateSettings, usual: str = "unet") -> "Architecture":
        model = usual if settings.model == "auto" else settings.model
        sizes = SIZES.get((model, settings.size), {})
        if sizes and settings.width:
            sizes = sizes | {"width": settings.width}
        return cls(
            model, settings.members, sizes, dropout=settings.dropout, scatter=settings.scatter
        )

    def build(self, layout: Layout) -> nn.Module:
        """Make one member. On meshes it is a `PointNetwork`."""
        if is_reference(self.model):
            network = _build_users(self.model, layout)
            plain = not (layout.grid or isinstance(network, points.PointNetwork))
            return WholeMesh(network) if plain else network
        if self.model in points.NETWORKS:
            make = partial(points.NETWORKS[self.model], **self.sizes)
            return OnGrid(layout, make) if layout.grid else make(layout)
        if self.model not in NETWORKS:
            raise _refusal(
                f"there is no model {self.model!r}",
                f'use one of {", ".join([*NETWORKS, *points.NETWORKS])}, or "file.py:build"',
            )
        if not 1 <= len(layout.grid) <= 3:
            raise _refusal(
                f"{self.model} needs a grid of one to three axes, not {len(layout.grid)}",
                "yield frames of shape (channels, *grid), or leave the model out",
            )
        return NETWORKS[self.model](layout, **self.sizes)


def _chosen(names: list[str] | None, features: tuple[str, ...]) -> tuple[str, ...]:
    """A vector's name stands for all its components."""
    if names is None:
        return features
    known = {name: name.rpartition("_")[0] if name[-1].isdigit() else name for name in features}
    if unknown := [name for name in names if name not in (*known, *known.values())]:
        cause = f"the frames have no feature {unknown[0]!r}"
        fix = suggest(unknown[0], features) if features else "leave the key out"
        raise CampaignError(cause, fix, key="surrogate.features")
    return tuple(name for name, whole in known.items() if name in names or whole in names)


def _build_users(reference: str, layout: Layout) -> nn.Module:
    file, _ = split_reference(reference)
    if not file.is_file():
        raise _refusal(
            f"the model is built by {file}, which is not there",
            'put it back, or say where it is: load(directory, model="file.py:build")',
        )
    try:
        network = import_reference(reference)(layout)
        if not isinstance(network, nn.Module):
            raise TypeError(f"it returned {type(network).__name__}, not a torch.nn.Module")
        if not any(weight.requires_grad for weight in network.parameters()):
            raise ValueError("it has no weights to train")
        with torch.no_grad():
            grid = layout.grid or (64,)
            inputs = [torch.zeros(2, layout.inputs, *grid), torch.zeros(2, layout.conditions)]
            inputs += [torch.ones(2, *grid)] * isinstance(network, points.PointNetwork)
            shape, wanted = network.eval()(*inputs).shape, (2, layout.outputs, *grid)
        if shape != wanted:
            raise ValueError(f"a batch of two gave shape {tuple(shape)}, not {wanted}")
    except Exception as error:
        raise _refusal(
            f"{reference} failed on {layout}: {type(error).__name__}: {error}",
            "build(layout) must return a module whose forward(x, conditions) maps "
            "(batch, inputs, *grid) and (batch, conditions) to (batch, outputs, *grid)",
        ) from error
    return network


def _refusal(cause: str, fix: str) -> CampaignError:
    return CampaignError(cause, fix, key="surrogate.model")
