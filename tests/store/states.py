"""What the store's tests share."""

import numpy as np

from ogas_hpc.store.checkpoints import write_part


def parts_at(step):
    return {
        "surrogate": {"weights": np.full((3, 2), step, np.float32), "zeros": np.zeros(4)},
        "ledger": {"step": step, "done": np.arange(step + 1)},
    }


def save(checkpoints, step, parts=None):
    parts = parts or parts_at(step)
    staging = checkpoints.begin(step)
    for name, state in parts.items():
        write_part(staging, name, state)
    return checkpoints.commit(staging, list(parts))


def assert_same(found, expected):
    """Equal in type, order and bits."""
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray | np.generic):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert found.tobytes() == expected.tobytes()
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        assert repr(found) == repr(expected)


def assert_whole(checkpoint):
    assert_same(
        {name: checkpoint.read(name) for name in checkpoint.parts}, parts_at(checkpoint.step)
    )


def flip(path, position=None):
    data = bytearray(path.read_bytes())
    data[len(data) // 2 if position is None else position] ^= 1
    path.write_bytes(data)


def files_in(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file())
