"""How a process tells the log, and the coordinator, what went wrong."""

import contextlib
import errno
import logging
import os
from collections.abc import Iterator

from ogas_hpc.domain import CampaignError
from ogas_hpc.domain.messages import Fault
from ogas_hpc.transport import Link, LinkClosed

log = logging.getLogger(__name__)


def start_logging(name: str) -> None:
    logging.basicConfig(
        format=f"%(asctime)s {name}[{os.getpid()}] %(message)s", datefmt="%Y-%m-%d %H:%M:%S"
    )
    logging.getLogger("ogas_hpc").setLevel(logging.INFO)


def fault_of(error: BaseException) -> Fault:
    """Log an error, and judge whether starting again could cure it."""
    if isinstance(error, CampaignError):
        log.error("%s", error)
        return Fault(error.line, permanent=True)
    log.error("stopped by an error", exc_info=error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Fault(f"{error}; make room, then use ogas-submit --resume", permanent=True)
    return Fault(f"{type(error).__name__}: {error}")


@contextlib.contextmanager
def last_words(link: Link) -> Iterator[None]:
    """End a process of the trainer job, telling the coordinator why."""
    try:
        yield
    except LinkClosed as error:
        log.info("the coordinator is gone: %s", error)
    except Exception as error:
        link.send(fault_of(error))
    link.close()
    os._exit(1)  # Threads may be stuck in calls to peers that are gone.
