import msgspec
import numpy as np
import pytest

from ogas_hpc.domain import Counts
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.domain.uncertainty import Coverage, Uncertainty
from ogas_hpc.report import accuracy, charts, costs, parameters, settings, trust, verdict
from ogas_hpc.report.facts import gather
from ogas_hpc.report.runs import tally
from ogas_hpc.store.history import History, Moment
from tests.report.staged import Page, add_evaluation, add_simulations, finish, set_status, staged

MANY = {"speed": [1, 5], "modes": {"range": [0, 1], "size": 308}}


@pytest.fixture
def directory(tmp_path):
    return staged(tmp_path)


@pytest.fixture
def finding(monkeypatch):
    """A section's tone and fact. Its charts are not rendered, which saves the time."""
    monkeypatch.setattr(charts, "svg", lambda chart: "")

    def finding(section, directory):
        found = section(gather(directory)).finding
        return found and (found.tone, found.fact.replace("\xa0", " "))

    return finding


def keep_errors(directory, units, errors):
    numbers = np.arange(len(units))
    scorecard = Scorecard(100, np.c_[numbers, np.ones(len(units)), errors], np.c_[numbers, units])
    History(directory.path).keep(scorecard)


def test_a_campaign_that_has_not_begun_has_a_page_that_says_so(directory):
    page = Page(directory)
    assert page.headline == "Training has not begun"
    assert next(iter(page)) == "verdict"
    assert "follows the first validation" in page["cases"]


def test_a_failed_campaign_gives_its_cause_and_how_to_go_on(directory):
    set_status(directory, state="failed", step=7, reason="no licence", log="<b>last words")
    page = Page(directory)
    assert page.headline == "The campaign failed at step 7"
    assert all(words in page["verdict"] for words in ("no licence", "--resume", "<b>last words"))


def test_without_a_held_out_set_nothing_is_claimed(tmp_path):
    finish(directory := staged(tmp_path, validation={"simulations": 0}))
    page = Page(directory)
    assert page.headline == "The surrogate has not been checked against the solver"
    assert "validation.simulations is 0" in page["errors"]


@pytest.mark.parametrize(
    ("state", "measured", "tone", "words"),
    [
        ("finished", {}, "good", "is 1 % per frame on average, and 5 % at worst"),
        ("running", {}, "note", "So far, the surrogate's error is 1 %"),
        ("finished", {"persistence": 0.009}, "bad", "no better than predicting no change"),
        ("finished", {"standardised": {"mean": 0.4}}, "warn", "the mean error is 40 %"),
        ("finished", {"simulations": 5}, "warn", "rest on only 5 simulations"),
    ],
)
def test_the_verdict_follows_the_evidence(directory, state, measured, tone, words):
    add_evaluation(directory, **measured)
    finish(directory, state=state)
    judged = verdict.judge(gather(directory))
    said = " ".join([judged.headline, *(each.fact for each in judged.findings)])
    assert judged.tone == tone
    assert words in said.replace("\xa0", " ")


def test_what_a_rollback_undid_and_a_torn_line_are_left_out(directory):
    for step, mean in ((10, 0.5), (20, 0.4), (30, 0.3), (20, 0.45)):
        add_evaluation(directory, step=step, mean=mean)
    with (directory.path / "metrics.jsonl").open("a") as file:
        file.write('{"time":1,"mean":0.')
    assert [(e.step, e.mean) for e in gather(directory).evaluations] == [(10, 0.5), (20, 0.45)]


def test_the_one_hard_parameter_of_309_is_found_and_none_is_made_up(tmp_path, finding):
    directory, rng = staged(tmp_path, space=MANY), np.random.default_rng(0)
    units, noise = rng.random((100, 309)), rng.lognormal(-5, 0.3, 100)
    keep_errors(directory, units, noise * np.exp(3 * units[:, 201]))
    assert "hardest where modes[200] is 0.75 to 1:" in finding(parameters.hardness, directory)[1]
    keep_errors(directory, units, noise)
    assert finding(parameters.hardness, directory) is None


def test_a_long_tail_and_a_drifting_rollout_get_warnings(directory, finding):
    keep_errors(directory, np.full((9, 2), 0.5), [0.01] * 8 + [0.3])
    add_evaluation(directory, rollout=[0.01, 0.05, 0.2, 0.5])
    tail = "Half of the errors are under 1 %; the worst is 30 %, 30 times that."
    assert finding(accuracy.distribution, directory) == ("warn", tail)
    assert "passes 10 % at frame 3" in finding(accuracy.rollout, directory)[1]


def test_failures_are_traced_to_their_part_of_the_space(directory, finding):
    units = np.random.default_rng(0).random((100, 2))
    add_simulations(directory, units, fails=lambda unit: unit[0] >= 0.75)
    failed = int((units[:, 0] >= 0.75).sum())
    finish(directory, simulations=Counts(done=100 - failed, failed=failed, budget=100))
    fact = f"{failed} of 100 simulations failed, and 100 % of those where speed is 4 to 5."
    assert finding(costs.failures, directory) == ("warn", fact)


@pytest.mark.parametrize(
    ("held", "width", "tone"), [(0.86, 1.0, "good"), (0.7, 1.0, "warn"), (1.0, None, "warn")]
)
def test_a_band_is_doubted_only_when_chance_does_not_explain_it(
    directory, finding, held, width, tone
):
    band = Coverage(held=[0.5, 0.8, held, 0.95], width=[0.5, 0.8, width, width])
    add_evaluation(directory, uncertainty=Uncertainty(bands={"constant": band}, simulations=100))
    assert finding(trust.calibration, directory)[0] == tone
    set_status(directory, step=101)  # Further training makes it stale.
    assert finding(trust.calibration, directory) is None


def test_the_side_that_waited_is_named_counting_undone_steps_too(directory, finding):
    moment = Moment(time=0, step=50, simulations=5, solvers={"working": 9, "waiting": 1})
    for trainer in ({"waiting": 60}, {"working": 40, "waiting": 0}):
        History(directory.path).append(msgspec.structs.replace(moment, trainer=trainer))
    set_status(directory, step=50)
    fact = "The trainer waited for simulations 60 % of its time."
    assert finding(costs.hours, directory) == ("note", fact)


def test_a_long_log_is_counted_whole_and_sampled_evenly(directory):
    add_simulations(directory, np.zeros((10_000, 2)))
    runs = tally(directory.simulation_log)
    assert runs.sources == {"uniform": 10_000}
    assert list(runs.sample) == list(range(0, 10_000, 9))


def test_settings_that_may_hold_keys_stay_out_of_the_page(tmp_path):
    cluster = {"scheduler": "local", "mpi_environment": {"KEY": "hush"}}
    cluster["solvers"] = {"setup": ["export TOKEN=hush"], "workers": 17}
    tables = settings.settings(gather(staged(tmp_path, cluster=cluster))).blocks
    assert ("cluster.solvers.workers", "17") in tables[0].rows
    assert "hush" not in str(tables)
