import numpy as np
import pytest

from ogas_hpc.solvers import SimulationError
from ogas_hpc.solvers.frames import checked

VALUES = np.arange(24.0).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "yielded",
    [
        np.asfortranarray(VALUES),
        np.repeat(VALUES, 2, axis=2)[:, :, ::2],
        VALUES.astype(">f8"),
        VALUES.astype(np.float16),
        VALUES.astype(int),
        list(VALUES),
    ],
)
def test_any_real_type_and_memory_order_arrives_the_same(yielded):
    assert checked(yielded, (2, 3, 4), 0).tobytes() == VALUES.astype(np.float32).tobytes()


@pytest.mark.parametrize(
    ("yielded", "failure", "words"),
    [
        (VALUES * np.nan, "diverged", "frame 7 is not finite"),
        (VALUES * 1e300, "diverged", r"1e\+300 at \[0, 1\], too large for float32"),
        (VALUES * 1j, "shape", "two channels"),
        (VALUES[:1], "shape", r"\(1, 3, 4\), and others \(2, 3, 4\)"),
        (np.zeros(5), "shape", r"field\[None\]"),
        ([[1, 2], [3]], "shape", "channel 1 of shape"),
        (None, "shape", "real arrays"),
    ],
)
def test_a_bad_frame_is_named(yielded, failure, words):
    with pytest.raises(SimulationError, match=words) as caught:
        checked(yielded, (2, 3, 4), 7)
    assert caught.value.failure == failure
