"""Which attempts may still begin."""

from array import array
from collections import defaultdict

from ogas_hpc.domain import Attempt

_PAGE = 1024


class Fences:
    """The lowest attempt number that each simulation accepts, in four bytes a simulation."""

    def __init__(self) -> None:
        self._pages: defaultdict[tuple[str, int], array[int]] = defaultdict(
            lambda: array("i", [0]) * _PAGE
        )

    def close(self, attempt: Attempt) -> bool:
        """Refuse this attempt and earlier ones from now on. False if it was refused already."""
        number, at = divmod(attempt.simulation, _PAGE)
        page = self._pages[attempt.purpose, number]
        if attempt.number < page[at]:
            return False
        page[at] = attempt.number + 1
        return True
