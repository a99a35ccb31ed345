import numpy as np
import pytest

from ogas_hpc.config import Campaign
from ogas_hpc.domain import CampaignError, SimulationRecord
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.simulations import SimulationLog


@pytest.fixture
def directory(tmp_path):
    campaign = Campaign(problem={"solver": "kdv1d"})
    return CampaignDirectory.create(tmp_path / "run", campaign, tmp_path / "campaign.toml")


def record(id, state):
    return SimulationRecord(id=id, unit=np.zeros(4), source="uniform", state=state, attempts=1)


def states(directory):
    return [(each.id, each.state) for each in directory.simulations()]


def test_only_the_owner_can_read_the_secret(directory):
    assert (directory.path / "secret").stat().st_mode & 0o777 == 0o600
    credentials = directory.credentials(1)
    assert credentials.secret.decode() not in repr(credentials)


def test_a_campaign_is_never_created_over_another(directory):
    with pytest.raises(FileExistsError):
        CampaignDirectory.create(directory.path, directory.campaign, directory.source)
    assert CampaignDirectory(directory.path).identity == directory.identity


def test_a_newer_format_asks_for_an_upgrade(directory):
    manifest = directory.path / "campaign.json"
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(CampaignError, match="upgrade"):
        CampaignDirectory(directory.path)


def test_the_log_rolls_back_to_a_checkpoint_and_ignores_a_torn_line(directory):
    log = SimulationLog(directory.simulation_log, 0)
    for line in (record(0, "running"), record(1, "running"), record(0, "done")):
        log.append(line)
    checkpointed = log.size
    log.append(record(1, "failed"))
    log.sync()
    assert states(directory) == [(0, "done"), (1, "failed")]
    directory.simulation_log.write_bytes(directory.simulation_log.read_bytes()[:-3])
    assert states(directory) == [(0, "done"), (1, "running")]
    log = SimulationLog(directory.simulation_log, checkpointed)
    log.append(record(1, "done"))
    log.flush()
    assert states(directory) == [(0, "done"), (1, "done")]


def test_failures_are_counted_until_progress_or_a_resume(directory):
    journal = directory.journal()
    for _ in range(3):
        journal.begin("7")
    directory.write_journal(journal)
    assert directory.journal().failures == 2
    directory.reopen(directory.campaign)
    assert (directory.journal().failures, directory.journal().incarnation) == (0, 3)
