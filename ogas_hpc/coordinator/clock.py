"""A clock that stands still while this process is suspended, so that no deadline passes unseen."""

import time

_LONGEST_GAP = 5.0
"""The coordinator looks many times a second."""

_looked = time.monotonic()
_awake = 0.0


def awake() -> float:
    global _looked, _awake
    before, _looked = _looked, time.monotonic()
    _awake += min(_looked - before, _LONGEST_GAP)
    return _awake
