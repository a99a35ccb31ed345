from collections import Counter

import numpy as np
import pytest

from ogas_hpc.domain import Assignment
from tests.buffer.helpers import FRAME, SHAPE, Node, attempt
from tests.fidelity.levels import LEVELS


def filled(frames, accurate, cheap):
    node = Node(frames * FRAME, window=1, tables={"fidelity": {"levels": LEVELS}})
    node.buffer.steps_spent()  # So that nothing waits to be seen.
    for number in range(accurate + cheap):
        unit = np.array([0.5, 0.75 if number < accurate else 0.25])
        assert node.buffer.begin(Assignment(attempt(number), unit), SHAPE)
        assert node.send(attempt(number)) and node.buffer.finish(attempt(number))
    return node


def drawn(node, passed_over=0):
    node.reader.passed_over = passed_over
    return Counter(node.reader.draw(1000, np.empty((1000, 1, *SHAPE), np.float32)).simulations)


def test_a_few_accurate_runs_are_not_drowned():
    counts = drawn(filled(512, accurate=4, cheap=400))
    assert sum(counts[number] for number in range(4)) == pytest.approx(1000 / 11, rel=0.3)


def test_cheap_runs_never_push_accurate_ones_out():
    assert set(drawn(filled(16, accurate=4, cheap=200), passed_over=0b01)) == {0, 1, 2, 3}


def test_a_level_is_passed_over_unless_nothing_else_is_held():
    assert min(drawn(filled(16, accurate=4, cheap=4), passed_over=0b10)) == 4
    assert len(drawn(filled(16, accurate=0, cheap=4), passed_over=0b01)) == 4
