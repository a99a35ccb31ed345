"""The optional end of a campaign whose held-out error has stopped falling."""

from ogas_hpc.config.campaign import ValidationSettings
from ogas_hpc.domain import Evaluation
from ogas_hpc.store.journal import Journal

_PROGRESS = 0.99
"""A smaller gain is no reason to go on."""


def plateau(
    settings: ValidationSettings, journal: Journal, evaluation: Evaluation, gpu_hours: float
) -> str:
    """Why training should end, if it should. The best so far outlives restarts in the journal."""
    error = evaluation.standardised["mean"]
    if not journal.best or error < _PROGRESS * journal.best[0]:
        journal.best = error, evaluation.step, gpu_hours
        return ""
    steps, hours = evaluation.step - journal.best[1], gpu_hours - journal.best[2]
    if settings.patience_steps and steps >= settings.patience_steps:
        span = f"{steps:,} steps"
    elif settings.patience_gpu_hours and hours >= settings.patience_gpu_hours:
        span = f"{hours:.3g} GPU hours"
    else:
        return ""
    return (
        f"the held-out error has not improved for {span}, so training ended early; "
        "more or better data is a likelier cure than more steps"
    )
