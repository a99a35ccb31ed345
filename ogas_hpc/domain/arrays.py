"""Array types, and the one encoding of records that hold arrays. It never unpickles."""

from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
State: TypeAlias = dict[str, Any]
"""What a part saves in a checkpoint: nested dicts and lists of arrays and plain values."""

_ARRAY = 1


def encode(record: object) -> bytes:
    return _encoder.encode(record)


def decoder(kind: Any) -> msgspec.msgpack.Decoder[Any]:
    """Return a decoder of `kind`. On bad input, `decode` raises `msgspec.DecodeError`."""
    return msgspec.msgpack.Decoder(kind, ext_hook=_unpack_array, dec_hook=_require_array)


def _pack_array(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
        raise TypeError(f"cannot encode {value!r}")
    parts = (value.dtype.str, value.shape, value.tobytes())
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode(parts))


def _unpack_array(code: int, data: memoryview) -> Array:
    dtype, shape, values = _array_parts.decode(data)
    try:
        if code != _ARRAY or dtype[1:2] not in tuple("biufc") or not dtype[2:].isdecimal():
            raise TypeError(f"type {dtype!r} is not a number")
        return np.frombuffer(values, dtype).reshape(shape)
    except (TypeError, ValueError, OverflowError) as error:
        raise msgspec.DecodeError(f"bad array: {error}") from error


def _require_array(_kind: type, value: object) -> Array:
    if not isinstance(value, np.ndarray):
        raise TypeError("expected an array")
    return value


_encoder = msgspec.msgpack.Encoder(enc_hook=_pack_array)
_array_parts = msgspec.msgpack.Decoder(tuple[str, tuple[int, ...], bytearray])
