"""Frames on a mesh from another process: named fields that hold it, or each rank's share."""

from dataclasses import replace

import numpy as np
from msgspec.structs import astuple

from ogas_hpc.config.base import suggest
from ogas_hpc.config.program import VOLUME, ProgramSettings
from ogas_hpc.domain import Geometry
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers.errors import malformed
from ogas_hpc.solvers.meshes import MeshFollower, require_alike


def on_mesh(frame: Frame, settings: ProgramSettings) -> Frame:
    """Take the mesh out of a program's fields. A frame with none of them lies on the last."""
    fields = dict(zip(frame.fields, frame.values, strict=False))
    if not fields.keys() & set(settings.coordinates):
        return frame
    for name in settings.mesh_fields:
        if name not in fields:
            raise malformed(f'the frame has no field "{name}"', suggest(name, fields))
    weights = settings.weights or VOLUME
    values = {
        name: fields[name]
        for name in settings.fields or fields
        if settings.fields or name not in (*settings.mesh_fields, weights)
    }
    if len({np.shape(each) for each in fields.values()}) > 1:
        shapes = {name: np.shape(each) for name, each in fields.items()}
        raise malformed(f"the fields have the shapes {shapes}", "give each a value for each point")
    return Frame(
        values,
        frame.time,
        units={name: unit for name, unit in frame.units.items() if name in values},
        positions=np.stack([fields[name] for name in settings.coordinates], axis=-1),
        weights=fields.get(weights),
        features={name: fields[name] for name in settings.features},
        regions={name: fields[name] != 0 for name in settings.regions},
    )


class MeshJoiner:
    """Puts the ranks' points one after another. A rank may have none."""

    def __init__(self, steady: bool) -> None:
        self._steady = steady
        self._ranks: dict[int, MeshFollower] = {}

    def joined(self, shares: dict[int, Frame], number: int) -> Frame:
        shares = {rank: share for rank, share in sorted(shares.items()) if np.size(share.values)}
        first = next(iter(shares.values()), Frame(()))
        if len(shares) < 2:
            return first
        meshes, kind = [], None
        for rank, share in shares.items():
            own = self._ranks.setdefault(rank, MeshFollower(self._steady))
            own.follow(share, np.shape(share.values), number if own.kind else 0)
            kind = kind or own.kind
            require_alike(own.kind, kind, number)
            marks = {
                (len(e.values), *e.fields, e.positions is None, e.weights is None)
                for e in (first, share)
            }
            if len(marks) > 1 or not own.geometry:
                cause = f"rank {rank} gives frame {number} other fields or arrays than the first"
                raise malformed(cause, "give the same ones, in one order, on every rank")
            meshes.append(astuple(own.geometry))
        values = np.concatenate([share.values for share in shares.values()], axis=1)
        if first.positions is None or not kind:
            return replace(first, values=values)
        mesh = Geometry(*(np.concatenate(each, axis=-1) for each in zip(*meshes, strict=True)))
        return replace(
            first,
            values=values,
            positions=mesh.positions.T,
            weights=None if first.weights is None else mesh.weights,
            features=dict(zip(kind.features, mesh.features, strict=True)),
            regions=dict(zip(kind.regions, mesh.regions, strict=True)),
        )
