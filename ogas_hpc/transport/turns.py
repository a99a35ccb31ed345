"""A crowd of threads works one at a time, while the others sleep.

Otherwise they all queue for the GIL, each waking again and again to ask for it, and whatever
keeps the heartbeat or feeds a rank queues behind them at every call.
"""

import threading

_CROWD = 32
_lock = threading.Lock()


class Turn:
    """One thread's. Give it up before anything that may wait."""

    held = False

    def take(self) -> None:
        if not self.held and threading.active_count() > _CROWD:
            self.held = _lock.acquire()

    def give_up(self) -> None:
        if self.held:
            self.held = False
            _lock.release()
