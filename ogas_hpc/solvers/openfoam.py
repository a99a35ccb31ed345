"""OpenFOAM's cell fields and hexahedral meshes: as text or binary, compressed or not."""

import gzip
import re
from pathlib import Path

import numpy as np

from ogas_hpc.domain import Array

_WIDTHS = {b"scalar": 1, b"vector": 3, b"symmTensor": 6, b"tensor": 9}
_LIST = re.compile(rb"(\d+)\s*\(")
_FIELD = re.compile(rb"\binternalField\s+(?:uniform\s+([^;]+);|nonuniform\s+List<(\w+)>)")
_BRACKETS = bytes.maketrans(b"()", b"  ")


def field(path: Path, cells: int) -> Array:
    """(cells, components)"""
    file = _File(path)
    if not (match := _FIELD.search(file.data)):
        raise ValueError("it is not an OpenFOAM field")
    if match[1]:
        return np.tile(_numbers(match[1]), (cells, 1))
    file.at = match.end()
    values = file.next_list("scalar", _WIDTHS[match[2]])
    if len(values) != cells:
        raise ValueError(f"it has {len(values)} values, for {cells} cells")
    return values


def cell_count(mesh: Path) -> int:
    """Of a mesh of any polyhedra."""
    labels = (_File(mesh / each).next_list("label") for each in ("owner", "neighbour"))
    return 1 + max(int(each.max(initial=0)) for each in labels)


def cell_centres(mesh: Path) -> Array:
    """The mean of each cell's six faces."""
    points = _File(mesh / "points").next_list("scalar", 3)
    owner, neighbour = (_File(mesh / each).next_list("label") for each in ("owner", "neighbour"))
    faces = _File(mesh / "faces")
    if b"faceCompactList" in faces.header:
        faces.next_list("label")
        corners = faces.next_list("label")
    else:
        corners = faces.next_list("label", 5)[:, 1:]
    cells = np.concatenate([owner, neighbour])[:, 0]
    if corners.size != 4 * len(owner) or (np.bincount(cells) != 6).any():
        raise ValueError("the mesh has cells that are not hexahedra")
    middles = points[corners.reshape(-1, 4)].mean(axis=1)
    both = np.concatenate([middles, middles[: len(neighbour)]])
    return np.stack([np.bincount(cells, axis) / 6 for axis in both.T], axis=1)


class _File:
    def __init__(self, path: Path) -> None:
        path = path if path.exists() else path.with_name(f"{path.name}.gz")
        data = path.read_bytes()
        self.data = gzip.decompress(data) if path.suffix == ".gz" else data
        if not (header := re.search(rb"FoamFile\s*\{[^}]*\}", self.data)):
            raise ValueError("it has no FoamFile header; other formats are known by their suffix")
        self.header, self.at = header[0], header.end()

    def next_list(self, kind: str, width: int = 1) -> Array:
        if not (match := _LIST.search(self.data, self.at)):
            raise ValueError("a list is missing")
        count, self.at = int(match[1]) * width, match.end()
        if re.search(rb"format\s+binary", self.header):
            stated = re.search(rf"{kind}=(\d+)".encode(), self.header)
            bits = int(stated[1]) if stated else 32 if kind == "label" else 64
            values = np.frombuffer(self.data, f"{'fi'[kind == 'label']}{bits // 8}", count, self.at)
            self.at += values.nbytes
        else:
            end = re.compile(rb"\)\s*;|^\)|\)\s*//", re.MULTILINE).search(self.data, self.at)
            values = _numbers(self.data[self.at : end.start() if end else self.at])
            if len(values) != count:
                raise ValueError("a list is cut short, or the mesh is not of hexahedra")
            self.at = end.end() if end else self.at
        return values.astype(int if kind == "label" else float).reshape(-1, width)


def _numbers(text: bytes) -> Array:
    return np.array(text.translate(_BRACKETS).split(), float)
