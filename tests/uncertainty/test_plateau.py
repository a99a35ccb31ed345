from ogas_hpc.config.campaign import ValidationSettings
from ogas_hpc.coordinator.plateau import plateau
from ogas_hpc.domain import Evaluation
from ogas_hpc.store.journal import Journal


def verdicts(errors, **patience):
    """An evaluation every 100 steps and half a GPU hour."""
    journal, figures = Journal(), dict.fromkeys(("mean", "std", "p99", "max", "persistence"), 1)
    return [
        plateau(
            ValidationSettings(**patience),
            journal,
            Evaluation(**figures, standardised={"mean": error}, step=100 * number),
            number / 2,
        )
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
