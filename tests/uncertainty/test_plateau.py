from types import SimpleNamespace

from ogas_hpc.config.campaign import Campaign, ValidationSettings
from ogas_hpc.coordinator.direction import Director
from ogas_hpc.coordinator.plateau import plateau
from ogas_hpc.domain import Evaluation
from ogas_hpc.domain.messages import Progress
from ogas_hpc.store.journal import Journal


def evaluation(error, step):
    figures = dict.fromkeys(("mean", "std", "p99", "max", "persistence"), 1)
    return Evaluation(**figures, standardised={"mean": error}, step=step)


def verdicts(errors, **patience):
    """An evaluation every 100 steps and half a GPU hour."""
    settings, journal = ValidationSettings(**patience), Journal()
    return [
        plateau(settings, journal, evaluation(error, 100 * number), number / 2)
        for number, error in enumerate(errors)
    ]


def test_patience_counts_from_the_last_real_gain():
    *going, last = verdicts([1, 1.2, 0.5, 0.6, 0.499], patience_steps=200)
    assert not any(going)
    assert "not improved for 200 steps" in last


def test_patience_may_be_in_gpu_hours():
    *going, last = verdicts([1, 1, 1, 1], patience_gpu_hours=1.2)
    assert not any(going)
    assert "1.5 GPU hours" in last


def test_without_patience_training_goes_on():
    assert not any(verdicts([1] * 50))


def directing(**settings):
    """A director with no one to direct, at step 100 of 1,000."""
    given = {"problem": {"solver": "kdv1d"}, "budget": {"steps": 1000}}
    campaign = Campaign.model_validate(given | {"validation": {"patience_steps": 100}} | settings)
    crew = SimpleNamespace(progress=Progress(100, None, False))
    return Director(SimpleNamespace(campaign=campaign), crew, None, None, None), crew


def test_a_restart_after_an_early_stop_has_no_fresh_patience():
    (director, crew), journal = directing(), Journal()
    for step in (0, 100):
        director.judge(evaluation(1, step), journal, 0)
    crew.progress = Progress(100, None, False, over=True)
    director.judge(evaluation(0.5, 100), journal, 0)  # The last one, of other transitions.
    restarted, _ = directing()
    restarted.judge(evaluation(1, 125), journal, 0)
    assert "125 steps" in restarted.reason


def test_patience_starts_with_fine_tuning():
    levels = {"coarse": {"grid": 32}, "fine": {}}
    director, _ = directing(fidelity={"method": "pretrain", "finetune": 0.3, "levels": levels})
    journal = Journal()
    for step in range(50, 850, 100):
        director.judge(evaluation(1, step), journal, 0)
    assert not director.reason
    director.judge(evaluation(1, 850), journal, 0)
    assert director.reason
