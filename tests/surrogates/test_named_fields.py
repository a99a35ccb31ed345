import numpy as np
import pytest

from ogas_hpc import Frame
from ogas_hpc.domain import CampaignError
from tests.training.cases import learner_of, problem_of, trained, waves


def test_a_state_with_named_fields_is_matched_by_name():
    learner = learner_of(problem_of((2, 16), fields=("T", "p")))
    predict = trained(learner, 3, lambda seed: waves(seed, shape=(2, 16))).surrogate.predict
    point, (temperature, pressure) = {"rate": 0.3}, np.random.default_rng(0).random((2, 16))
    expected = predict(point, state=[temperature, pressure]).mean
    named = {"p": pressure, "T": temperature}
    for state in (named, Frame(named), [named, named]):
        assert np.allclose(predict(point, state=state).mean, expected, atol=1e-6)
    with pytest.raises(CampaignError, match="give the fields"):
        predict(point, state={"a": temperature, "b": pressure})
