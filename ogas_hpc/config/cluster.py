"""The `[cluster]` table."""

from typing import Literal

from ogas_hpc.config.base import Count, Positive, Seconds, Settings, Whole


class Resources(Settings):
    cpus: Count = 1
    gpus: Whole = 0


class SolverResources(Resources):
    workers: Count = 2
    workers_per_task: Count = 1

    @property
    def tasks(self) -> int:
        return -(-self.workers // self.workers_per_task)


class TrainerResources(Resources):
    nodes: Count = 1
    ranks_per_node: Count | None = None

    @property
    def local_ranks(self) -> int:
        return self.ranks_per_node or max(self.gpus, 1)


class ClusterSettings(Settings):
    scheduler: Literal["local", "slurm"] | None = None
    transport: Literal["auto", "mpi", "socket"] = "auto"
    interface: str | None = None
    """The network interface between jobs. Local campaigns use loopback."""
    mpi_library: str | None = None
    """Path of the site's `libmpi`."""
    mpi_environment: dict[str, str] = {}
    """Variables for the processes that call MPI."""
    heartbeat: Seconds = 60
    """Silence after which a process counts as dead."""
    patience: Seconds = 1200
    """How long a running job waits for the other side before it frees its nodes."""
    poll: Seconds = 60
    """Time between questions to Slurm."""
    grace: Seconds = 120
    """Warning before a time limit."""
    max_restarts: Count = 3
    """Failures of a role in a row, without progress, that stop the campaign."""
    max_cpu_hours: Positive | None = None
    max_gpu_hours: Positive | None = None
    solvers: SolverResources = SolverResources()
    trainer: TrainerResources = TrainerResources()
    sampler: Resources = Resources()
