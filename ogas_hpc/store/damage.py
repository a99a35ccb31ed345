"""Telling a damaged file from one that cannot be read just now."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ogas_hpc.domain import CampaignError

# These say nothing about the file, so they must never get a good one set aside.
_OUR_TROUBLE = (
    errno.EACCES, errno.EPERM, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOTCONN,
    errno.ESHUTDOWN, errno.ETIMEDOUT,
)  # fmt: skip


class DamagedError(CampaignError):
    """A stored file is missing, cut short or altered."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(cause, "restore it from a copy, or use an earlier checkpoint", file=path)
        self.path = path


@contextmanager
def reading(path: Path, *symptoms: type[Exception]) -> Iterator[None]:
    """Report a failure to read `path`, or any of `symptoms`, as damage."""
    try:
        yield
    except FileNotFoundError as error:
        raise DamagedError(path, "the file is missing") from error
    except OSError as error:
        if error.errno in _OUR_TROUBLE:
            raise
        raise DamagedError(path, f"the file cannot be read ({error})") from error
    except symptoms as error:
        raise DamagedError(path, f"the file is cut short or altered ({error})") from error
