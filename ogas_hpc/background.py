"""Slow calls, kept off a thread that must stay responsive."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")


class Background:
    """Runs calls in order on one lasting thread. Results and errors surface in `settle`."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._pending: deque[tuple[Future[Any], Callable[[Any], object]]] = deque()

    def run(
        self, call: Callable[[], Result], then: Callable[[Result], object] = lambda _: None
    ) -> None:
        self._pending.append((self._thread.submit(call), then))

    def settle(self, wait: bool = False) -> bool:
        """Take in the calls that have ended, and say whether that was all of them."""
        while self._pending and (wait or self._pending[0][0].done()):
            future, then = self._pending.popleft()
            then(future.result())
        return not self._pending
