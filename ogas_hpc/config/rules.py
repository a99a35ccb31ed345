"""Checks written as a table."""

from collections.abc import Iterator

from ogas_hpc.domain import CampaignError

LEAVE = "leave it out"


def faults(*rules: tuple[str, object, str, str]) -> Iterator[CampaignError]:
    """A rule is the key to blame, whether it is at fault, the cause and the fix."""
    return (CampaignError(cause, fix, key=key) for key, broken, cause, fix in rules if broken)
