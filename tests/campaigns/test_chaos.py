"""A fixed selection from `python -m benchmarks chaos`."""

import pytest

from benchmarks.chaos import trial

pytestmark = [pytest.mark.slow, pytest.mark.slurm]


@pytest.mark.parametrize(
    ("transport", "faults"),
    [
        ("mpi", [("freeze", "MPI child"), ("kill", "buffer service"), ("kill", "sampler")]),
        ("socket", [("freeze", "worker"), ("kill", "solver"), ("freeze", "coordinator")]),
        ("socket", [("freeze", "rank"), ("kill", "everything")]),
    ],
)
def test_a_campaign_ends_whole_whatever_dies(tmp_path, transport, faults):
    assert trial(tmp_path, 0, transport, faults) < 0.02
