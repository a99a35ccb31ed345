"""The error that users see."""

from pathlib import Path


class CampaignError(Exception):
    """Something that the user can put right. Commands print it without a traceback."""

    def __init__(self, cause: str, fix: str, *, file: Path | str = "", key: str = "") -> None:
        super().__init__(cause, fix)
        self.cause, self.fix, self.file, self.key = cause, fix, file, key

    @property
    def line(self) -> str:
        """The same on one line, for a status."""
        return "; ".join((": ".join(filter(None, (self.key, self.cause))), self.fix))

    def __str__(self) -> str:
        place = ": ".join(str(part) for part in (self.file, self.key) if part)
        heading = f"{place}\n  cause: " if place else ""
        return f"{heading}{self.cause}\n  fix: {self.fix}"
