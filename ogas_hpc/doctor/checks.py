"""What the doctor's jobs run, in place of the roles."""

import contextlib
import os
import socket
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Literal, NoReturn

import msgspec
import numpy as np

from ogas_hpc import solvers
from ogas_hpc.buffer import Buffer
from ogas_hpc.client.workplace import Workplace
from ogas_hpc.config.references import import_reference, is_reference
from ogas_hpc.doctor.findings import Finding, Sheet, Skipped, sheets
from ogas_hpc.domain import Address, Assignment, Attempt, Role
from ogas_hpc.processes import Child, describe_exit
from ogas_hpc.roles.notices import Notices
from ogas_hpc.roles.solvers import worker_share
from ogas_hpc.schedulers import SchedulerError, current_task, open_scheduler, slurm
from ogas_hpc.solvers.campaigns import is_users
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.files import write_atomically
from ogas_hpc.transport import FrameSender, FrameServer, listen_hosts

STARTED = "the doctor's checks begin"
_MODULES = {"trainer": "rank", "sampler": "sampler", "solvers": "solvers"}
_FRAME = (1, 256, 256)


class _Checks:
    def __init__(self, role: Role, directory: CampaignDirectory) -> None:
        self._role, self._directory, self._task = role, directory, current_task()
        self._campaign, self._cluster = directory.campaign, directory.campaign.cluster
        self._sheet = Sheet(directory.path, role, self._task.node)
        self._sheets = sheets(directory.path, self._campaign)
        self._deadline = time.monotonic() + self._cluster.patience

    def run(self) -> None:
        role, cluster = self._role, self._cluster
        leads = role == "trainer" and not self._task.node
        checks: list[tuple[str, Callable[[], str | Finding], object]] = [
            ("directory", self._share_files, True),
            ("listen", self._listen, role == "trainer"),
            ("network", self._reach, not leads),
            ("mpi", self._connect_mpi, role != "trainer" and cluster.transport != "socket"),
            ("imports", self._import, True),
            ("gpus", self._use_gpus, cluster.resources(role).gpus),
            ("slurm", self._call_slurm, leads and cluster.scheduler == "slurm"),
            ("simulation", self._simulate, role == "solvers" and not self._campaign.replay_only),
        ]
        chosen = {name: check for name, check, applies in checks if applies}
        self._sheet.write(*(self._sheet.finding(name, "waiting") for name in chosen))
        for name, check in chosen.items():
            optional = name == "slurm" or (name == "mpi" and cluster.transport == "auto")
            self._sheet.judge(name, check, vital=not optional)
        if role == "trainer":
            # A single allocation ends with its trainer. Otherwise its GPUs are freed early.
            needed = () if cluster.single_allocation else ("network", "mpi")
            self._until(lambda: not any(sheet.awaits(*needed) for sheet in self._sheets))

    def _share_files(self) -> str:
        self._directory.credentials(0)  # The list of checks has been written already.
        return f"{socket.gethostname()} reads and writes it"

    def _listen(self) -> str:
        bind, hosts = listen_hosts(self._cluster)
        buffer = Buffer(self._campaign, self._task.nodes, 0, lambda *_: None)
        server = FrameServer(buffer, bind, self._directory.credentials(0), self._cluster)
        address = msgspec.json.encode(Address(hosts, server.port))
        write_atomically(self._address_file(self._task.node), address)
        return f"on {', '.join(hosts)}"

    def _reach(self) -> str:
        nodes = 1 if self._role == "trainer" else self._cluster.trainer.nodes
        for node in range(nodes):
            self._send_frame(node, "socket")
        return "a frame reached " + (f"all {nodes} trainer nodes" if nodes > 1 else "the trainer")

    def _connect_mpi(self) -> str:
        self._require("network")
        self._send_frame(0, "mpi")
        return "a frame reached the trainer over MPI"

    def _import(self) -> str:
        campaign = self._campaign
        import_module(f"ogas_hpc.roles.{_MODULES[self._role]}")
        own = {
            "trainer": [
                campaign.surrogate.model,
                campaign.training.loss,
                campaign.problem.constraint or "",
            ],
            "sampler": [campaign.sampler.method, campaign.problem.constraint or ""],
            "solvers": [],  # The simulation's process imports the solver, as a worker's does.
        }
        if self._role == "sampler" and campaign.sampler.needs_surrogate:
            own["sampler"].append(campaign.surrogate.model)
            solvers.load_solver(campaign)  # For its candidates' first frames.
        for reference in filter(is_reference, own[self._role]):
            import_reference(reference)
        return f"with {sys.executable}"

    def _use_gpus(self) -> str:
        self._require("imports")
        if self._role == "solvers" and is_users(self._campaign):
            raise Skipped("your solver opens its own, in the simulation")
        import torch

        asked, found = self._cluster.resources(self._role).gpus, torch.cuda.device_count()
        if found < asked:
            raise RuntimeError(f"torch {torch.__version__} finds {found} of {asked} GPUs")
        for index in range(asked):
            ones = torch.ones(8, 8, device=f"cuda:{index}")
            (ones @ ones).cpu()
        return f"{asked} x {torch.cuda.get_device_name(0)}"

    def _call_slurm(self) -> str:
        scheduler = open_scheduler(self._directory.path, self._campaign, __name__)
        try:
            job = os.environ["SLURM_JOB_ID"]
            slurm.call(["scontrol", "show", "job", job], self._cluster.command_timeout)
            slurm.call(["squeue", f"--jobs={job}"], self._cluster.command_timeout)
            # Some sites have sbatch on compute nodes, and refuse what it submits.
            scheduler.cancel([scheduler.submit_standby(self._task.id) or ""])
        except SchedulerError as error:  # Its fix is for a login node.
            raise OSError(f"the trainer can replace or requeue no job: {error.cause}") from error
        return "the trainer can replace and requeue jobs"

    def _simulate(self) -> Finding:
        self._require("imports")
        cores, environment = worker_share(self._directory, 0)
        os.sched_setaffinity(0, cores)
        notices = Notices()  # From here on, there is a scratch folder to clear before ending.
        with contextlib.closing(Workplace(self._directory)) as place:
            arguments = "ogas_hpc.doctor.simulation", self._directory.path, place.path
            child = Child(*arguments, environment=environment | place.environment)
            self._until(lambda: child.exit_code is not None or notices.given())
            code = child.wait(0)
            place.sweep()
        self._require("imports")
        if self._sheet.awaits("simulation"):
            raise ChildProcessError(f"the solver {describe_exit(code)}")
        return self._sheet.read()[-1]

    def _send_frame(self, node: int, transport: Literal["mpi", "socket"]) -> None:
        file, trainer = self._address_file(node), self._sheets[node]
        given_up = self._directory.cancel_request.exists
        self._until(lambda: file.exists() or given_up() or trainer.lacks("listen"))
        if not file.exists():
            raise Skipped("the trainer does not listen")
        address = msgspec.json.decode(file.read_bytes(), type=Address)
        sender = FrameSender(address, self._directory.credentials(0), transport, self._cluster)
        with contextlib.closing(sender):
            # As a held-out set of its own, which the buffer passes on and forgets.
            attempt = Attempt(f"{self._role} {self._task.node} {transport}", 0, 1)
            stream = sender.open(Assignment(attempt, np.zeros(1)), _FRAME)
            stream.send(np.zeros(_FRAME, np.float32))
            stream.finish()

    def _address_file(self, node: int) -> Path:
        return self._directory.path / f"address-{node}.json"

    def _require(self, check: str) -> None:
        if self._sheet.lacks(check):
            raise Skipped(f"the {check} check did not pass")

    def _until(self, condition: Callable[[], bool]) -> None:
        while not condition() and time.monotonic() < self._deadline:
            time.sleep(0.2)


def run(role: Role, directory: Path) -> NoReturn:
    if not current_task().standby_of:
        print(STARTED)
        _Checks(role, CampaignDirectory(directory)).run()
    os._exit(0)  # Threads may be stuck in calls to peers that are gone.
