"""Jobs on Slurm or on this machine: submitting, watching and ending them."""

from ogas_hpc.schedulers.job import Job, SchedulerError, Task, current_pool, current_task
from ogas_hpc.schedulers.launching import Planned, choose_scheduler, launch, plan
from ogas_hpc.schedulers.scheduler import Scheduler, open_scheduler

__all__ = [
    "Job", "Planned", "Scheduler", "SchedulerError", "Task", "choose_scheduler", "current_pool",
    "current_task", "launch", "open_scheduler", "plan",
]  # fmt: skip
