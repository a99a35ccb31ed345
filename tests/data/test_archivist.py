"""A buffer's spool and the coordinator's archivist, without the processes around them."""

import pytest

from ogas_hpc.buffer.spooling import SpoolingBuffer
from ogas_hpc.config import Campaign
from ogas_hpc.coordinator import archivist
from ogas_hpc.coordinator.archivist import Archivist
from ogas_hpc.domain import TRAINING, Assignment, Attempt, SimulationRecord
from ogas_hpc.store.archive_writer import ArchiveWriter
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.journal import Journal
from ogas_hpc.store.simulations import SimulationLog
from ogas_hpc.store.spool import SPOOL, SpoolWriter
from tests.data.samples import PROBLEM, assert_holds, frames, unit


class Incarnation:
    """Two nodes, whose buffers are much smaller than a long simulation."""

    def __init__(self, directory, checkpoint=0):
        self.log = SimulationLog(directory.simulation_log, checkpoint)
        self.archivist = Archivist(directory, PROBLEM, None)
        self.spools = [SpoolWriter(directory.path / SPOOL) for _ in range(2)]
        self.buffers = [
            SpoolingBuffer(directory.campaign, 2, 0, None, spool, None) for spool in self.spools
        ]
        for buffer in self.buffers:
            buffer.steps_spent()

    def stream(self, simulation, length, attempt=1, point=None, finish=True):
        buffer, attempt = self.buffers[attempt % 2], Attempt(TRAINING, simulation, attempt)
        point = simulation if point is None else point
        assert buffer.begin(Assignment(attempt, unit(point)), (2, 4))
        for frame in frames(point, length):
            offset = buffer.reserve(attempt, frame.nbytes, lambda: False)
            buffer.memory[offset : offset + frame.nbytes] = frame.tobytes()
            buffer.publish(attempt, offset, 1)
        buffer.finish(attempt) if finish else buffer.drop(attempt)

    def end(self, simulation, state="done", point=None):
        point = unit(simulation if point is None else point)
        record = SimulationRecord(id=simulation, unit=point, source="a", state=state, attempts=1)
        self.log.append(record)
        self.archivist.note(record, self.log.size)

    def run(self, simulation, length, **options):
        self.stream(simulation, length, **options)
        self.end(simulation, point=options.get("point"))

    def checkpoint(self, killed=False):
        self.log.sync()
        for spool in self.spools:
            spool.flush()
        if not killed:
            self.archivist.follow(self.log.size, Journal())
        self.archivist.finish()
        return self.log.size


@pytest.fixture
def directory(tmp_path):
    campaign = Campaign.model_validate({"problem": {"solver": "kdv1d"}, "buffer": {"size": 4096}})
    return CampaignDirectory.create(tmp_path, campaign, tmp_path / "campaign.toml")


@pytest.mark.slow
def test_done_simulations_are_stored_once_and_failed_ones_never(directory):
    first = Incarnation(directory)
    first.stream(0, 3)
    first.run(1, 300)
    first.stream(2, 4, finish=False)
    first.end(2, "failed")
    first.stream(3, 2)  # The buffer has all of it, but its worker is lost for good.
    first.end(3, "failed")
    first.checkpoint()
    assert_holds(directory.path / "archive.zarr", {1: 300})
    first.run(0, 3, attempt=2)
    first.run(1, 300, attempt=2)  # Run again, as the buffer had not saved it.
    first.checkpoint()
    assert_holds(directory.path / "archive.zarr", {1: 300, 0: 3})
    assert not list((directory.path / SPOOL).iterdir())


@pytest.mark.slow
def test_a_resume_catches_up_with_its_checkpoint_and_forgets_what_came_later(directory):
    first = Incarnation(directory)
    first.run(0, 3)
    older = first.checkpoint()
    first.run(1, 4)
    newer = first.checkpoint(killed=True)
    first.run(2, 9, point=7)
    first.checkpoint(killed=True)

    second = Incarnation(directory, newer)
    second.checkpoint()
    assert_holds(directory.path / "archive.zarr", {0: 3, 1: 4})
    second.run(2, 5)
    second.checkpoint()
    assert_holds(directory.path / "archive.zarr", {0: 3, 1: 4, 2: 5})

    third = Incarnation(directory, older)  # The newer checkpoints are damaged.
    third.run(2, 2)
    third.checkpoint()
    assert_holds(directory.path / "archive.zarr", {0: 3, 2: 2})


def test_a_full_disk_loses_nothing(directory, monkeypatch):
    first, add = Incarnation(directory), ArchiveWriter.add

    def refusing(writer, row, *rest):
        if row.simulation == 1:
            raise OSError("no space left")
        add(writer, row, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(ArchiveWriter, "add", refusing)
        for simulation in range(3):
            first.run(simulation, 2)
        with pytest.raises(OSError, match="no space"):
            first.checkpoint()
        with pytest.raises(OSError, match="no space"):
            first.archivist.finish()
    first.archivist = None
    Incarnation(directory, first.log.size).checkpoint()
    assert_holds(directory.path / "archive.zarr", {0: 2, 1: 2, 2: 2})


def test_frames_that_never_appear_are_named_in_the_log(directory, monkeypatch, caplog):
    monkeypatch.setattr(archivist, "_LATE_SECONDS", -1)
    first = Incarnation(directory)
    first.end(0)
    first.run(1, 2)
    first.checkpoint()
    assert "simulation 0 is not archived" in caplog.text
    assert_holds(directory.path / "archive.zarr", {1: 2})
