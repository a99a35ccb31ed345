"""The `[cluster]` table."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ogas_hpc.config.base import Count, Positive, Seconds, Settings, Size, Whole, refusal
from ogas_hpc.domain import Role

_RESERVED = {
    "array": "cluster.solvers.workers",
    "nodes": "cluster.trainer.nodes",
    "job-name": "the campaign directory's name",
    "output": "the campaign directory",
    "error": "the campaign directory",
    "chdir": "the campaign file's folder",
    "dependency": "the order in which the roles start",
}


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise refusal(f"{text!r} is not one line of text", "write a value without line breaks")
    return text


def _directives(given: dict[str, bool | int | str]) -> dict[str, bool | int | str]:
    named = {name.lstrip("-").replace("_", "-"): value for name, value in given.items()}
    for name, value in named.items():
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            raise refusal(
                f"{name!r} is not a long option of sbatch", 'write as in constraint = "gpu"'
            )
        if name in _RESERVED and (name, value) != ("nodes", False):
            raise refusal(f"{name!r} comes from {_RESERVED[name]}", "remove it from directives")
        _one_line(str(value))
    return named


def _enough_memory(size: Size) -> Size:
    if size < 2**20:
        fix = 'give a unit, as in "16 GiB"; for all of a node\'s, write directives = { mem = 0 }'
        raise refusal(f"no job runs in {size} bytes", fix)
    return size


Line = Annotated[str, AfterValidator(_one_line)]


class JobSettings(Settings):
    """Keys that `[cluster]` sets for all roles, and that a role's own table overrides."""

    account: Line | None = None
    """The Slurm account to charge."""
    partition: Line | None = None
    """The Slurm partition."""
    qos: Line | None = None
    """The Slurm quality of service."""
    time: Seconds | None = None
    """Time limit of one job, which is requeued when it runs out. By default, the partition's."""
    memory: Annotated[Size, AfterValidator(_enough_memory)] | None = None
    """Memory of one job on each node. By default, the site's."""
    directives: Annotated[dict[str, bool | int | str], AfterValidator(_directives)] = Field(
        default_factory=dict
    )
    """Long options of `sbatch`: a value, `true` for a flag, or `false` to remove one."""
    gpu_directive: Literal["gres", "gpus-per-node"] | None = None
    """How the site wants GPUs asked for. By default, `--gres=gpu:N`."""
    modules: list[Line] = Field(default_factory=list)
    """Environment modules to load. A role's come after the shared ones."""
    setup: list[str] = Field(default_factory=list)
    """Shell lines to run after the modules. A role's come after the shared ones."""
    container: list[Line] = Field(default_factory=list)
    """The command that Python runs under, such as `["apptainer", "exec", "image.sif"]`."""
    python: Line | None = None
    """The jobs' Python. By default the one that submits, or `python3` in a container."""
    srun: list[Line] = Field(default_factory=list)
    """More arguments for `srun`. A role's come after the shared ones."""


class Resources(JobSettings):
    cpus: Count = 1
    """Cores: for each worker of the solvers, for each node of the trainer."""
    gpus: Whole = 0
    """GPUs: for each array task of the solvers, for each node of the trainer."""

    @property
    def task_cpus(self) -> int:
        return self.cpus

    @property
    def job_nodes(self) -> int:
        return 1


class SolverResources(Resources):
    workers: Count = 2
    """Simulations, or batches of them, that run at once."""
    workers_per_task: Count = 1
    """Workers in one array task. Raise it where whole nodes are billed."""

    @property
    def tasks(self) -> int:
        return -(-self.workers // self.workers_per_task)

    @property
    def task_cpus(self) -> int:
        return self.cpus * min(self.workers_per_task, self.workers)


class TrainerResources(Resources):
    nodes: Count = 1
    """Nodes that train together. Locally, each is a process."""
    ranks_per_node: Count | None = None
    """By default one for each GPU, or one."""
    ranks_per_mesh: Count = 1
    """Ranks of one node that split each sample's points between them, to fit more in memory."""

    @property
    def local_ranks(self) -> int:
        return self.ranks_per_node or max(self.gpus, 1)

    @property
    def job_nodes(self) -> int:
        return self.nodes

    @model_validator(mode="after")
    def _groups_fill_nodes(self) -> Self:
        if self.local_ranks % self.ranks_per_mesh:
            raise refusal(
                f"groups of ranks_per_mesh = {self.ranks_per_mesh} do not fill a node, "
                f"which has {self.local_ranks}",
                f"make gpus, or ranks_per_node, a multiple of {self.ranks_per_mesh}",
            )
        return self


class ClusterSettings(JobSettings):
    site: str | None = None
    """A built-in site profile, or the path of your own. The campaign's settings override it."""
    scheduler: Literal["local", "slurm"] | None = None
    """Must be set where `sbatch` exists, so that nothing runs on a login node by accident."""
    single_allocation: bool = False
    """Run all roles as steps of one Slurm job, or of the `salloc` that submits."""
    allocation_nodes: Count | None = None
    """Nodes of the single allocation. By default the trainer's, shared with the other roles."""
    transport: Literal["auto", "mpi", "socket"] = "auto"
    """What carries frames. `auto` uses MPI where it works, and sockets elsewhere."""
    interface: str | None = None
    """The network interface between jobs. Local campaigns use loopback."""
    mpi_library: str | None = None
    """Path of the site's `libmpi`."""
    mpi_environment: dict[str, str] = Field(default_factory=dict)
    """Variables for the processes that call MPI."""
    heartbeat: Seconds = 60
    """Silence after which a process counts as dead."""
    patience: Seconds = 1200
    """How long a running job waits for the other side before it frees its nodes."""
    poll: Seconds = 60
    """Time between questions to Slurm."""
    command_timeout: Seconds = 60
    """How long `sbatch`, `squeue`, `scancel` and `scontrol` may take to answer."""
    grace: Seconds = 120
    """Warning before a time limit."""
    max_restarts: Count = 5
    """Failures of a role in a row, without progress, that stop the campaign."""
    max_cpu_hours: Positive | None = None
    """Stop when all jobs together have used this many core hours."""
    max_gpu_hours: Positive | None = None
    """Stop when all jobs together have used this many GPU hours."""
    solvers: SolverResources = SolverResources()
    trainer: TrainerResources = TrainerResources()
    sampler: Resources = Resources()

    def resources(self, role: Role) -> Resources:
        """A role's table, with the shared keys filled in."""
        own: Resources = getattr(self, role)
        merged = {
            key: getattr(self, key)
            for key in JobSettings.model_fields
            if getattr(own, key) in (None, [])
        }
        for key in ("modules", "setup", "srun"):
            merged[key] = getattr(self, key) + getattr(own, key)
        return own.model_copy(update=merged | {"directives": self.directives | own.directives})

    @model_validator(mode="after")
    def _jobs_can_run(self) -> Self:
        shortest = self.grace + 60  # Slurm may send the warning a minute early.
        for role in ("solvers", "trainer", "sampler"):
            time = self.resources(role).time
            if self.scheduler == "slurm" and time is not None and time <= shortest:
                raise refusal(
                    f"a time limit of {time:g} s leaves the {role} no time before the warning",
                    f'raise time above {shortest:g} s, as in time = "2h", or lower grace',
                )
        if (self.allocation_nodes or self.trainer.nodes) < self.trainer.nodes:
            raise refusal(
                f"the trainer's {self.trainer.nodes} nodes do not fit in allocation_nodes",
                f"raise allocation_nodes to {self.trainer.nodes}, or remove it",
            )
        return self
