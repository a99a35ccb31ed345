"""From a role's settings to the text of its job."""

import math
import shlex
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

from ogas_hpc.config import Campaign
from ogas_hpc.config.cluster import Resources
from ogas_hpc.domain import CampaignError
from ogas_hpc.schedulers import environment, steps
from ogas_hpc.schedulers.job import SchedulerError
from ogas_hpc.schedulers.registry import BEAT, Submission, log_stem
from ogas_hpc.schedulers.slurm import STARTED
from ogas_hpc.store.directory import CampaignDirectory

if TYPE_CHECKING:
    import jinja2

Directives = dict[str, bool | int | str]


class Scripts:
    def __init__(
        self, directory: Path, campaign: Campaign, entry: str, source: Path | None = None
    ) -> None:
        self._directory, self._entry, self._cluster = directory, entry, campaign.cluster
        self._campaign, self._source = campaign, source

    def options(
        self, submission: Submission, count: int = 1, after: str | None = None
    ) -> list[str]:
        """The arguments of `sbatch`."""
        if "\\" in str(self._directory) or not str(self._directory).isprintable():
            cause = "Slurm cannot write logs under a path with a backslash or a line break"
            raise SchedulerError(cause, "choose another --dir", file=self._directory)
        stem = str(log_stem(self._directory, submission)).replace("%", "%%")
        own: Directives = {
            "job-name": submission.name,
            "output": f"{stem}{'%A_%a' if count > 1 else '%j'}.log",
            "array": count > 1 and f"0-{count - 1}",
            "dependency": bool(after) and f"after:{after}",
        }
        if submission.standby_of:
            own["dependency"] = f"afternotok:{submission.standby_of}"
            own["kill-on-invalid-dep"] = "yes"
        return [
            f"--{name}" if value is True else f"--{name}={value}"
            for name, value in (own | self._directives(submission)).items()
            if value is not False
        ]

    def batch(self, submission: Submission, options: list[str]) -> str:
        return _render(
            "job.sh",
            options=options,
            runs=self._directory / "jobs" / submission.name,
            started=STARTED,
            beat=BEAT,
            is_allocation=submission.is_allocation,
            body=self.body(submission),
        )

    def body(self, submission: Submission) -> str:
        """The shell lines that start the job's tasks."""
        resources = self._resources(submission)
        python = resources.python or ("python3" if resources.container else environment.python())
        launcher = [*self._srun(submission, resources), *resources.container]
        modules, setup = resources.modules, resources.setup
        module = ["ogas_hpc.schedulers", self._entry, submission.role, str(self._directory)]
        if submission.kind == "local" or submission.is_allocation:
            python, launcher, modules = environment.python(), [], []
        if submission.is_allocation:
            nodes, grace = str(submission.nodes), str(self._cluster.grace)
            module = ["ogas_hpc.schedulers.keeper", str(self._directory), submission.name]
            module, setup = [*module, nodes, grace], []
        return _render(
            "task.sh",
            standby_of=submission.standby_of,
            nodes=submission.nodes,
            pool=submission.pool,
            folder=self._folder(),
            directory=self._directory,
            modules=modules,
            setup=setup,
            is_step=submission.kind == "step",
            command=[*launcher, python, "-Pum", *module],
        )

    def _resources(self, submission: Submission) -> Resources:
        return steps.Group(submission.role, submission.pool).resources(self._campaign)

    def _folder(self) -> Path:
        """The campaign file's, where the user's relative paths start."""
        try:
            return (self._source or CampaignDirectory(self._directory).source).absolute().parent
        except CampaignError:  # A dry run has no directory yet.
            return Path.cwd()

    def _directives(self, submission: Submission) -> Directives:
        resources = self._resources(submission)
        gpus, memory = submission.gpus // submission.nodes, int(resources.memory or 0)
        if submission.is_allocation:
            *_, memory = steps.allocation_size(self._campaign, submission.nodes)
        gres = resources.gpu_directive in (None, "gres")
        # Only the allocation's keeper is warned, and it tells the trainer.
        warned = "B:" if submission.is_allocation else ""
        ours: Directives = {
            "account": resources.account or False,
            "partition": resources.partition or False,
            "qos": resources.qos or False,
            "time": math.ceil(resources.time / 60) if resources.time else False,
            "nodes": submission.nodes,
            "cpus-per-task": submission.cpus // submission.nodes,
            "gres": gres and gpus > 0 and f"gpu:{gpus}",
            "gpus-per-node": (not gres and gpus) or False,
            "mem": f"{math.ceil(memory / 2**20)}M" if memory else False,
            "signal": f"{warned}USR2@{math.ceil(self._cluster.grace)}",
            "requeue": True,
            "open-mode": "append",
        }
        return ours | resources.directives

    def _srun(self, submission: Submission, resources: Resources) -> list[str]:
        nodes = submission.nodes
        srun = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--kill-on-bad-exit=1"]
        if submission.kind == "step":
            # Unless told otherwise, a step takes all the job's cores, memory and GPUs.
            gres = f"gpu:{resources.gpus}" if resources.gpus else "none"
            srun += [f"--job-name={submission.name}", "--exact", "--mem=0", f"--gres={gres}"]
            srun += [f"--cpus-per-task={resources.task_cpus}"]
        elif cpus := self._directives(submission)["cpus-per-task"]:
            srun += [f"--cpus-per-task={cpus}"]  # Slurm 22.05 does not pass it on by itself.
        return srun + resources.srun


def _directive(option: str) -> str:
    """Quote for `sbatch`, whose rules are not the shell's."""
    name, _, value = option.partition("=")
    if not value or shlex.quote(value) == value:
        return option
    return '{}="{}"'.format(name, value.replace("\\", "\\\\").replace('"', '\\"'))


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(str(files("ogas_hpc") / "templates" / "slurm")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(quote=lambda text: shlex.quote(str(text)), directive=_directive)
    return templates


def _render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)
