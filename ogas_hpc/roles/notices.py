"""The scheduler's signals, turned into something that a loop can look at."""

import signal

from ogas_hpc.domain.messages import Notice


class Notices:
    def __init__(self) -> None:
        self.latest: Notice | None = None
        signal.signal(signal.SIGUSR2, self._warned)
        signal.signal(signal.SIGTERM, self._terminated)

    def given(self) -> bool:
        return self.latest is not None

    def terminated(self) -> bool:
        return self.latest == "terminated"

    def _warned(self, *_: object) -> None:
        self.latest = self.latest or "time limit"

    def _terminated(self, *_: object) -> None:
        self.latest = "terminated"
