"""When the surrogate meets the held-out sets: glances along the way, and all of them at the end."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace

from ogas_hpc.config import Campaign
from ogas_hpc.domain import Trajectory
from ogas_hpc.domain.messages import Evaluated, Pace
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.surrogates import Surrogate
from ogas_hpc.training.assessment.calibration import calibrate
from ogas_hpc.training.assessment.evaluation import evaluate
from ogas_hpc.training.ranks import rank, ranks

log = logging.getLogger(__name__)

_LATE_FILE_SECONDS = 120
_GLANCE_SIMULATIONS = 128
_GLANCE_SHARE = 0.1
"""An evaluation along the way takes this many samples for each that was trained on."""


class _Share:
    """This rank's share of a set."""

    def __init__(self, store: HeldOut, count: int) -> None:
        self._store, self.count = store, count
        self._deadline = 0.0

    def arrived(self, done: int) -> bool:
        """Whether files that other nodes wrote are here, or have been waited for long enough."""
        now = time.monotonic()
        if now < (deadline := self._deadline or now + _LATE_FILE_SECONDS):
            self._deadline = now if self._store.visible(self.count) >= done else deadline
        return now >= self._deadline

    def __call__(self, most: int) -> Iterator[Trajectory]:
        return self._store.trajectories(min(most, self.count), rank(), ranks())


class Assessor:
    """`glance` and `conclude` are collective."""

    def __init__(
        self, campaign: Campaign, surrogate: Surrogate, validation: HeldOut, calibration: HeldOut
    ) -> None:
        self._campaign, self._surrogate = campaign, surrogate
        settings, steps = campaign.validation, campaign.budget.steps
        self._validation = _Share(validation, settings.simulations)
        self._calibration = _Share(calibration, campaign.calibration_simulations)
        # Patience spans several glances, so that one unlucky one ends nothing.
        usual = min(steps // 10, (settings.patience_steps or steps) // 4)
        self._every = settings.every_steps or max(1, usual)
        self._glanced = surrogate.step
        self.concluded = False

    def may_glance(self, pace: Pace) -> bool:
        due = self._surrogate.step // self._every > self._glanced // self._every
        return due and pace.held_out > 0 and self._validation.arrived(pace.held_out)

    def may_conclude(self, pace: Pace) -> bool:
        if self.concluded or pace.calibration is None:
            return False
        sets = (self._validation, pace.held_out), (self._calibration, pace.calibration)
        return all(share.arrived(done) for share, done in sets)

    def glance(self) -> Evaluated:
        self._glanced, count = (
            self._surrogate.step,
            min(self._validation.count, _GLANCE_SIMULATIONS),
        )
        samples = _GLANCE_SHARE * self._every * self._campaign.training.batch
        return self._evaluated(count, transitions=max(1, int(samples / count)))

    def conclude(self, pace: Pace) -> Evaluated | None:
        """Calibrate, and evaluate if there is anything to evaluate on."""
        self.concluded, surrogate, validation = True, self._surrogate, self._validation
        if self._calibration.count:
            calibration = calibrate(self._campaign, surrogate, validation, self._calibration)
            surrogate.calibration = calibration
            log.info("calibrated on %d simulations", calibration.simulations)
        if not pace.held_out:
            return None
        report = self._evaluated(validation.count, transitions=None)
        uncertainty = report.evaluation.uncertainty
        if surrogate.calibration and uncertainty and uncertainty.curve:
            surrogate.calibration = replace(surrogate.calibration, scale=uncertainty.curve.scale)
        return report

    def _evaluated(self, count: int, transitions: int | None) -> Evaluated:
        scorecards: list[Scorecard] = []
        evaluation = evaluate(
            self._surrogate,
            self._validation(count),
            transitions=transitions,
            rollout=transitions is None,
            coverage=transitions is None,
            keep=scorecards.append,
        )
        return Evaluated(evaluation, *scorecards)
