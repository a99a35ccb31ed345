"""The coordinator's process, on the trainer's first node."""

import contextlib
import logging
import os
import sys

from ogas_hpc.coordinator.crew import Broken
from ogas_hpc.coordinator.driver import Coordinator
from ogas_hpc.coordinator.endings import Ending, carry_out, ensure_successor
from ogas_hpc.domain.messages import Quit
from ogas_hpc.processes import follow_parent
from ogas_hpc.roles.reporting import fault_of, start_logging
from ogas_hpc.schedulers import SchedulerError, open_scheduler
from ogas_hpc.store.directory import CampaignDirectory

log = logging.getLogger("ogas_hpc.roles.coordinator")


def main(directory: CampaignDirectory) -> None:
    scheduler = open_scheduler(directory.path, directory.campaign)
    journal = directory.journal()
    coordinator, ending, whole_job = None, None, False
    try:
        coordinator = Coordinator(directory, scheduler, journal)
        ending = coordinator.run()
    except Broken as error:
        log.warning("this incarnation is broken: %s", error)
        journal.cause, whole_job = str(error), error.whole_job
    except Exception as error:
        fault = fault_of(error)
        journal.cause = fault.cause
        ending = Ending("failed", fault.cause) if fault.permanent else None
    if directory.superseded(journal):
        return
    journal.open = ending is None
    with contextlib.suppress(OSError):  # The ending matters more, and has room set aside.
        directory.write_journal(journal)
    status = carry_out(ending, directory, scheduler, journal.job) if ending else None
    if whole_job:
        ensure_successor(scheduler, journal.job)
        with contextlib.suppress(SchedulerError):
            scheduler.cancel([journal.job])  # A frozen node ends no other way.
        status = 1
    if coordinator:
        if status is not None:
            coordinator.crew.tell("node", Quit(status))
        coordinator.hub.close()


if __name__ == "__main__":
    follow_parent()
    start_logging("coordinator")
    main(CampaignDirectory(sys.argv[1]))
    os._exit(0)  # Threads may be stuck in calls to peers that are gone.
