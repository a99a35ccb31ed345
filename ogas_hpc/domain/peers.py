"""How the processes of a campaign find and recognise each other."""

from msgspec import Struct


class Address(Struct, frozen=True):
    hosts: tuple[str, ...]
    """Tried in order."""
    port: int


class Credentials(Struct, frozen=True):
    campaign: str
    secret: bytes
    incarnation: int
    """Counts the trainer's starts, so that peers of an earlier one are refused."""

    def __repr__(self) -> str:
        return f"Credentials(campaign={self.campaign!r}, incarnation={self.incarnation})"


class Endpoint(Struct, frozen=True):
    """Where the coordinator listens."""

    address: Address
    incarnation: int
