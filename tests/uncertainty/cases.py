"""Small surrogates, calibrated as a campaign does it."""

import numpy as np

from ogas_hpc.config.calibration import CalibrationSettings
from ogas_hpc.training.assessment.calibration import calibrate
from tests.training.cases import changed, learner_of, problem_of, trained, trajectories, waves

POINT = {"rate": 0.3}
SIZES = np.array([[1e5], [1e-6]], np.float32)


def unlike_waves(seed, size=4, frames=3):
    """Two channels of very different scale, whose amplitude varies from run to run."""
    batch = waves(seed, size, (2, 16), frames)
    amplitudes = np.random.default_rng([seed, 1]).uniform(0.5, 2, (size, 1, 1, 1))
    return changed(batch, windows=(batch.windows * amplitudes * SIZES).astype(np.float32))


def runs(seed, size, frames=6):
    return trajectories(unlike_waves(seed, size, frames))


def learner(steps=12, device="cpu", **surrogate):
    fresh = learner_of(problem_of((2, 16)), steps=steps, device=device, surrogate=surrogate)
    return trained(fresh, steps, unlike_waves)


def calibrated(learner, validation, calibration, **changes):
    """Every rank must be given its own share."""
    changes["calibration"] = CalibrationSettings(simulations=10**6)
    campaign, surrogate = learner._campaign.model_copy(update=changes), learner.surrogate
    surrogate.calibration = calibrate(
        campaign, surrogate, lambda count: validation[:count], lambda count: calibration
    )
    return surrogate


def points_of(surrogate, runs):
    return [surrogate.problem.space.point(run.unit) for run in runs]


def inside(band, truth):
    return (band.lower <= truth) & (truth <= band.upper)
