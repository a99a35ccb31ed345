"""How a `State` lies in a Zarr group: a JSON tree, and one flat array for each data type.

Chunks are uncompressed, so they are the arrays' own bytes. They are written and read directly:
Zarr's codec pipeline would copy them, and would read a missing one as zeros.
"""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_hexdigest

from ogas_hpc.domain import Array, CampaignError, State
from ogas_hpc.store.damage import DamagedError

METADATA = "zarr.json"
_SEAL = len('0123456789abcdef"}}')


class Packed:
    """A state taken apart. It refers to the state's arrays and copies none."""

    def __init__(self, state: State) -> None:
        self._arrays: dict[str, list[Array]] = {}
        self._sizes: Counter[str] = Counter()
        self.tree = self._describe(state)
        self.dtypes = list(self._arrays)

    def files(self) -> Iterator[tuple[str, Iterator[memoryview]]]:
        """The name and the pieces of each of the flat arrays' files."""
        for dtype, arrays in self._arrays.items():
            size = self._sizes[dtype]
            yield f"{dtype}/{METADATA}", iter([memoryview(array_metadata(dtype, size, size))])
            yield chunk_name(dtype), map(raw_bytes, arrays)

    def _describe(self, value: object) -> Any:
        match value:
            case np.ndarray():
                return {"$array": self._place(value)}
            case np.number() | np.bool_():
                return {"$scalar": self._place(np.asarray(value))}
            case float() if not math.isfinite(value):
                return {"$float": str(value)}
            case None | int() | float() | str():
                return value
            case bytes():
                return {"$bytes": self._place(np.frombuffer(value, np.uint8))}
            case list():
                return [self._describe(item) for item in value]
            case tuple():
                return {"$tuple": self._describe(list(value))}
            case dict() if all(isinstance(key, str) and key[:1] != "$" for key in value):
                return {key: self._describe(item) for key, item in value.items()}
            case dict():
                return {"$items": self._describe([list(pair) for pair in value.items()])}
        raise TypeError(f"cannot store a value of type {type(value).__name__}")

    def _place(self, array: Array) -> list[Any]:
        if array.dtype.kind not in "biufc" or array.dtype.char in "gG":
            raise TypeError(f"cannot store an array of type {array.dtype}")
        dtype = array.dtype.name
        start = self._sizes[dtype]
        if array.size:
            self._arrays.setdefault(dtype, []).append(array)
            self._sizes[dtype] += array.size
        return [dtype, start, list(array.shape)]


def unpack(tree: Any, chunks: Mapping[str, Array]) -> Any:
    """Rebuild a state, whose arrays are views of `chunks`: the bytes of each data type."""
    if isinstance(tree, list):
        return [unpack(item, chunks) for item in tree]
    if not isinstance(tree, dict):
        return tree
    match next(iter(tree.items()), None):
        case "$array", place:
            return _view(chunks, *place)
        case "$scalar", place:
            return _view(chunks, *place)[()]
        case "$bytes", place:
            return _view(chunks, *place).tobytes()
        case "$float", text:
            return float(text)
        case "$tuple", items:
            return tuple(unpack(items, chunks))
        case "$items", pairs:
            return dict(unpack(pairs, chunks))
    return {key: unpack(item, chunks) for key, item in tree.items()}


def _view(chunks: Mapping[str, Array], dtype: str, start: int, shape: list[int]) -> Array:
    if not (size := math.prod(shape)):
        return np.empty(shape, dtype)
    return chunks[dtype].view(np.dtype(dtype).newbyteorder("<"))[start:][:size].reshape(shape)


def raw_bytes(array: Array) -> memoryview:
    """The array as a chunk holds it: in C order, little-endian."""
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8).data


def chunk_name(array: str, index: int = 0) -> str:
    return f"{array}/c.{index}"


def array_metadata(dtype: str, size: int, chunk: int) -> bytes:
    import zarr  # Slow to import, and only writers need it.

    files: dict[str, Any] = {}
    zarr.create_array(
        files,
        shape=(size,),
        chunks=(chunk,),
        dtype=np.dtype(dtype).newbyteorder("<"),
        compressors=None,
        chunk_key_encoding={"name": "default", "separator": "."},
        zarr_format=3,
    )
    return bytes(files[METADATA].to_bytes())


def group_metadata(
    kind: str, version: int, members: State | None = None, /, **attributes: object
) -> bytes:
    """A group's `zarr.json`, with any `members`' own. It ends with the checksum of the rest."""
    attributes = {"format": f"ogas_hpc.{kind}", "version": version, **attributes, "checksum": ""}
    inline = {"kind": "inline", "must_understand": False, "metadata": members}
    consolidated = {"consolidated_metadata": inline} if members else {}
    group = {"zarr_format": 3, "node_type": "group", **consolidated, "attributes": attributes}
    return _sealed(json.dumps(group, separators=(",", ":")).encode().removesuffix(b'"}}'))


def group_attributes(path: Path, metadata: bytes, kind: str, version: int) -> dict[str, Any]:
    # The checksum comes first, in every version: an altered digit must not pass for a newer one.
    if metadata != _sealed(metadata[:-_SEAL]):
        raise DamagedError(path, "the file is cut short or altered (its checksum differs)")
    attributes: dict[str, Any] = json.loads(metadata)["attributes"]
    if attributes["format"] != f"ogas_hpc.{kind}":
        raise DamagedError(path, f"the file belongs to an {attributes['format']}, not a {kind}")
    if attributes["version"] > version:
        raise CampaignError(
            f"this {kind} has format version {attributes['version']}; "
            f"this ogas_hpc reads up to version {version}",
            "upgrade ogas_hpc",
            file=path,
        )
    return attributes


def _sealed(start: bytes) -> bytes:
    return start + xxh3_64_hexdigest(start).encode() + b'"}}'
