"""The sampler job: it learns from scores and proposes points."""

import contextlib
import logging
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from ogas_hpc import samplers, solvers, surrogates
from ogas_hpc.domain import Array, CampaignError, Credentials, Scores
from ogas_hpc.domain import messages as m
from ogas_hpc.roles.contact import requeue_if_warned, serve_coordinators
from ogas_hpc.roles.notices import Notices
from ogas_hpc.roles.reporting import fault_of
from ogas_hpc.schedulers import current_task
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.transport import Link, LinkClosed, TransportError, Tunnel

log = logging.getLogger(__name__)

_WAIT = 0.05
_UNKNOWN_LENGTH = 16
"""Frames assumed in a user's simulation."""


def run(directory: CampaignDirectory, notices: Notices) -> int:
    torch.set_num_threads(directory.campaign.cluster.sampler.cpus)
    hello = m.Hello("sampler", current_task().id)

    def serve(link: Link, credentials: Credentials) -> m.Fault | None:
        service = _Service(directory, link, credentials, hello)
        try:
            service.serve(notices)
        except LinkClosed:
            raise
        except Exception as error:
            return fault_of(error)
        finally:
            service.close_tunnel()
        return None

    status = serve_coordinators(directory, hello, notices, serve)
    requeue_if_warned(directory, notices)
    return status


class _Service:
    """One connection's sampler. It starts from the state that the coordinator holds."""

    def __init__(
        self, directory: CampaignDirectory, link: Link, credentials: Credentials, hello: m.Hello
    ) -> None:
        self._directory, self._campaign = directory, directory.campaign
        self._link, self._credentials, self._hello = link, credentials, hello
        self._device = "cuda" if self._campaign.cluster.sampler.gpus else "cpu"
        self._problem = solvers.describe(self._campaign)
        self._surrogate: tuple[Path, surrogates.Surrogate] | None = None
        self._joiner = ThreadPoolExecutor(1)
        self._joining: Future[Tunnel] | None = None
        self._tunnel: Tunnel | None = None
        self._count = 0

    def serve(self, notices: Notices) -> None:
        sampler = samplers.build(self._campaign, self._problem, self._disagreement, self._device)
        generation, busy = None, False
        while not notices.latest:
            for command in self._commands(0 if busy else _WAIT):
                if isinstance(command, m.Quit):
                    return
                self._obey(sampler, command)
            busy = sampler.learn()
            if sampler.generation != generation and self._count:
                generation = sampler.generation
                self._propose(sampler)
        self._link.send(m.SamplerState(sampler.state()))

    def close_tunnel(self) -> None:
        if self._tunnel:
            self._tunnel.close()
        self._tunnel = None

    def _obey(self, sampler: samplers.Sampler, command: m.Command) -> None:
        match command:
            case m.Adopt(state, step):
                if state is not None:
                    sampler.restore(state)
                no_units = np.empty((0, self._problem.space.dimensions))
                sampler.observe(Scores(step, np.empty(0, np.int64), no_units, np.empty(0)))
            case m.Scored(scores):
                sampler.observe(scores)
            case m.Avoid(units):
                sampler.avoid(units)
            case m.Propose(count):
                self._count = count
                self._propose(sampler)
            case m.ReportState():
                self._link.send(m.SamplerState(sampler.state()))
            case m.Generate(count):
                while sampler.learn():
                    pass
                self._link.send(m.Generated(samplers.generate(sampler, count)))
            case m.JoinTunnel(ticket):
                self.close_tunnel()
                self._joining = self._joiner.submit(
                    Tunnel.join, ticket, self._credentials, m.Command, self._campaign.cluster
                )

    def _propose(self, sampler: samplers.Sampler) -> None:
        proposals = sampler.propose(self._count)
        (self._tunnel or self._link).send(m.Proposed(sampler.generation, proposals))

    def _commands(self, wait: float) -> list[m.Command]:
        commands = []
        while command := self._link.receive(wait):
            commands.append(command)
            wait = 0
        try:
            if self._joining and self._joining.done():
                joining, self._joining = self._joining, None
                self._tunnel = joining.result()
                self._tunnel.send(self._hello)
            while self._tunnel and (command := self._tunnel.receive(0)):
                commands.append(command)
        except TransportError as error:
            log.warning("scores and points travel over the socket, as MPI failed: %s", error)
            self.close_tunnel()
        return commands

    def _disagreement(self, units: Array) -> Array | None:
        paths = self._directory.checkpoints.paths()
        if paths and (not self._surrogate or self._surrogate[0] != paths[-1]):
            with contextlib.suppress(CampaignError):
                loaded = surrogates.load(self._directory.path, device=self._device)
                self._surrogate = paths[-1], loaded
        if not self._surrogate or not self._surrogate[1].step:
            return None
        surrogate, problem = self._surrogate[1], self._problem
        if problem.kind == "steady":
            return surrogate.disagreement(units, None, 1)
        states = solvers.first_frames(self._campaign, [problem.space.point(unit) for unit in units])
        return surrogate.disagreement(units, states, (problem.frames or _UNKNOWN_LENGTH) // 2)
