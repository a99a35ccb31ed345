"""The coordinator's loop: it passes each report to the part that it concerns."""

import contextlib
import logging
import time
from functools import partial

from ogas_hpc import solvers
from ogas_hpc.config.frames import check_frames
from ogas_hpc.coordinator.agenda import Agenda
from ogas_hpc.coordinator.bulletin import Bulletin
from ogas_hpc.coordinator.capacity import check_capacity
from ogas_hpc.coordinator.clock import awake
from ogas_hpc.coordinator.commits import Commits, starting_point
from ogas_hpc.coordinator.crew import Broken, Crew
from ogas_hpc.coordinator.direction import Director
from ogas_hpc.coordinator.dispatch import Dispatcher
from ogas_hpc.coordinator.endings import Ending, dismiss
from ogas_hpc.coordinator.job_watch import JobWatch, RoleFailed
from ogas_hpc.coordinator.limits import Limits
from ogas_hpc.coordinator.overview import cancellation
from ogas_hpc.coordinator.sampler_link import SamplerLink
from ogas_hpc.coordinator.steering import Steering
from ogas_hpc.coordinator.streaks import SolverBroken
from ogas_hpc.domain import Address, CampaignError, Endpoint
from ogas_hpc.domain import messages as m
from ogas_hpc.schedulers import Scheduler, SchedulerError
from ogas_hpc.store.directory import GENERATED, CampaignDirectory
from ogas_hpc.store.journal import Journal
from ogas_hpc.transport import Closed, Hub, Peer, listen_hosts

log = logging.getLogger(__name__)

_TICK = 0.05
_FAREWELL_SECONDS = 2.5
_REPLACEABLE = ("worker", "sampler")


class Coordinator:
    def __init__(self, directory: CampaignDirectory, scheduler: Scheduler, journal: Journal):
        self._directory, self._journal = directory, journal
        campaign = self._campaign = directory.campaign
        check_capacity(campaign)
        problem = self._problem = solvers.describe(campaign)
        journal.shape = problem.shape or journal.shape
        if problem.fields:
            journal.fields, journal.units = problem.fields, problem.units
        credentials = directory.credentials(journal.incarnation)

        checkpoint = starting_point(directory)
        path = str(checkpoint.path) if checkpoint else None
        step = checkpoint.step if checkpoint else 0
        log.info("incarnation %d starts at step %d", journal.incarnation, step)
        saved = checkpoint.read("ledger") if checkpoint else None
        sampler = checkpoint.read("sampler")["state"] if checkpoint else None

        self.crew = Crew(campaign, step)
        self._sampler = SamplerLink(campaign.cluster, credentials, sampler)
        self._steering = Steering(campaign, problem, self._sampler)
        self._agenda = Agenda(directory, problem, self._steering, saved, step)
        self._dispatcher = Dispatcher(campaign, journal, self._agenda, self.crew)
        self._commits = Commits(directory, journal, self.crew, self._agenda, self._sampler)
        self._watch = JobWatch(campaign, scheduler, journal)
        self._bulletin = Bulletin(
            directory, journal, self.crew, self._agenda, self._dispatcher, self._steering
        )
        self._limits = Limits(directory, self.crew, self._agenda, self._dispatcher, self._watch)
        self._director = Director(directory, self.crew, self._agenda, problem, path)
        ledger = self._agenda.training
        self._restore = m.Restore(path, ledger.next_id, ledger.unfinished)

        self._peers: dict[Peer, m.Hello] = {}
        self._warned: set[Peer] = set()
        self._unusable: set[str] = set()
        self._ending: Ending | None = None
        self._stopping = 0.0

        bind, hosts = listen_hosts(campaign.cluster)
        self.hub = Hub(bind, credentials, m.Report, campaign.cluster.heartbeat)
        directory.write_endpoint(Endpoint(Address(hosts, self.hub.port), journal.incarnation))

    def run(self) -> Ending:
        """Return once the last checkpoint is committed. Raise `Broken` if a restart may help."""
        try:
            while not (self._ending and (not self._ending.checkpoint or self._has_stopped())):
                for peer, report in self.hub.poll(_TICK):
                    self._hear(peer, report, awake())
                self._tick(awake())
        except Broken as error:
            if not self._ending or self._ending.kind == "finished":
                raise
            log.warning("no last checkpoint: %s", error)
        finally:
            self._bulletin.close()
        with contextlib.suppress(CampaignError):
            self._watch.background.settle(wait=True)
        assert self._ending
        if self._ending.kind == "finished":
            self._send_off()
        if self._agenda.archivist and self._ending.kind not in ("time limit", "terminated"):
            self._agenda.archivist.finish()  # Otherwise the next incarnation catches up.
        if self._ending.kind == "terminated" and (reason := cancellation(self._directory)):
            return Ending("cancelled", reason)
        return self._ending

    def _send_off(self) -> None:
        """Let the other jobs end by themselves, so that the scheduler records no cancellation."""
        leaving = {peer for peer, hello in self._peers.items() if hello.kind in _REPLACEABLE}
        for peer in leaving:
            peer.send(m.Quit())
        deadline = awake() + _FAREWELL_SECONDS
        while leaving and awake() < deadline:
            leaving -= {peer for peer, last in self.hub.poll(_TICK) if isinstance(last, Closed)}
            time.sleep(0 if leaving else _FAREWELL_SECONDS / 5)

    def _hear(self, peer: Peer, report: m.Report | Closed, now: float) -> None:
        try:
            if isinstance(report, m.Hello):
                self._welcome(peer, report)
            elif hello := self._peers.get(peer):
                self._route(peer, hello, report, now)
        except CampaignError as error:
            self._fail(error)

    def _welcome(self, peer: Peer, hello: m.Hello) -> None:
        if hello.kind == "worker":
            self._watch.fleet.joined(hello.job)
            self._dispatcher.join(peer, hello.pool)
        elif hello.kind == "sampler":
            self._watch.fleet.joined(hello.job)
            self._sampler.join(peer, self.crew.progress.step)
        elif hello.job == self._journal.job:
            self.crew.join(peer, hello)
            if hello.kind == "buffer":
                peer.send(self._restore)
        else:
            peer.send(m.Quit())  # A node of a trainer job that has been replaced.
            return
        self._peers[peer] = hello

    def _route(self, peer: Peer, hello: m.Hello, report: m.Report | Closed, now: float) -> None:
        match report:
            case m.Finished() | m.Failed() | m.Lost():
                self._dispatcher.settle(peer, report, now)
                if not isinstance(report, m.Lost):
                    self._watch.fleet.progressed("solvers", hello.pool)
            case m.FrameShape():
                agreed = self._journal.agree(report)
                check_frames(self._campaign, self._journal.seen(self._problem))
                peer.send(agreed)
            case m.Progress():
                self.crew.progress = report
            case m.Scored(scores):
                self._agenda.scored(scores)
            case m.Evaluated(evaluation, scorecard):
                self._bulletin.evaluated(evaluation, scorecard)
                self._director.judge(evaluation, self._journal, self._watch.hours(now)[1])
            case m.Rendezvous(address):
                self.crew.rendezvous = address
            case m.Serving(address, missing, mpi_fault):
                if mpi_fault:
                    self._dispatcher.transport.rule_out_mpi(mpi_fault)
                self._agenda.reopen(missing)
                self.crew.addresses[hello.index] = address
            case m.Filled(fill):
                self.crew.fills[hello.index] = fill
            case m.Flush(name):
                self._agenda.held_out[name].flushed += 1
            case m.Snapshot() | m.Saved():
                self._commits.take(report)
            case m.Proposed():
                self._steering.take(report)
            case m.SamplerState(state):
                self._sampler.state, self._sampler.state_due = state, False
                self._watch.fleet.progressed("sampler")
            case m.Generated(units):
                self._agenda.held_out[GENERATED].take_points(units)
            case m.Leaving(notice) if hello.kind == "node":
                self._heed(notice)
            case m.Leaving(notice):
                self._warned.add(peer)
                self._dispatcher.warn(peer, notice)
            case m.Fault(cause, permanent):
                self._dispatcher.warn(peer, "terminated")  # Its points are not to blame.
                self._fault(hello, cause, permanent)
            case Closed(reason):
                self._part(peer, hello, reason, now)

    def _fault(self, hello: m.Hello, cause: str, permanent: bool) -> None:
        if hello.kind == "worker" and not self._agenda.training.done:
            self._unusable.add(hello.job)  # More than a bad node or two is a bad solver.
            permanent = len(self._unusable) >= min(self._campaign.pools[hello.pool].tasks, 3)
        if permanent:
            raise RoleFailed(cause, self._watch.log_of(hello.job))
        if hello.kind not in _REPLACEABLE:
            raise Broken(f"{hello.kind} {hello.index}: {cause}")
        log.warning("%s in job %s: %s", hello.kind, hello.job, cause)

    def _part(self, peer: Peer, hello: m.Hello, reason: str, now: float) -> None:
        if hello.kind not in _REPLACEABLE:
            lost = f"{hello.kind} {hello.index} is lost: {reason}"
            raise Broken(lost, whole_job=hello.kind == "node")
        warned = peer in self._warned
        self._warned.discard(peer)
        del self._peers[peer]
        self._watch.fleet.left(hello.job, now, warned=warned)
        self._sampler.leave(peer)
        self._dispatcher.leave(peer, f"its worker is lost: {reason}", now)

    def _tick(self, now: float) -> None:
        try:
            stop = self._ending is not None and self._ending.checkpoint
            self._director.direct_crew(self._journal, stop=stop)
            self._commits.tick(now)
            if self._bulletin.tick(now, self._watch) and (ending := self._limits.reached(now)):
                self._stop(ending)
            if self._ending:
                if now - self._stopping > self._campaign.cluster.patience:
                    raise Broken("the last checkpoint takes longer than cluster.patience")
                return
            self._director.refill_if_dry(now)
            self._dispatcher.hand_out(now)
            self._steering.tick(self.crew.serving and self._dispatcher.transport.name == "mpi")
            self._director.complete_held_out(self._sampler.peer)
            for pool, simulations in self._agenda.demand.items():
                self._watch.fleet.size_for(simulations, pool)
            self._watch.tick(now)
            if self._director.is_finished():
                self._stop(Ending("finished", self._director.reason))
        except CampaignError as error:
            self._fail(error)

    def _heed(self, notice: m.Notice) -> None:
        if notice == "terminated":
            self._commits.patience = 0.5  # SIGKILL follows within seconds.
            self._watch.background.run(partial(self._mind_cancellation, self._watch.scheduler))
        self._stop(Ending(notice))

    def _mind_cancellation(self, scheduler: Scheduler) -> None:
        """Act on a person's scancel at once, in case the checkpoint outlasts this process."""
        if reason := cancellation(self._directory, scheduler, self._journal.job):
            with contextlib.suppress(OSError):  # On a full disk it stays empty, and still counts.
                self._directory.cancel_request.write_text(reason)
            with contextlib.suppress(SchedulerError):
                dismiss(scheduler, spare=self._journal.job)

    def _fail(self, error: CampaignError) -> None:
        log.error("%s", error)
        tail = error.tail if isinstance(error, RoleFailed | SolverBroken) else ""
        # Without a checkpoint, a resume tries again the points that a broken solver failed.
        self._stop(
            Ending("failed", error.line, tail, checkpoint=not isinstance(error, SolverBroken))
        )

    def _stop(self, ending: Ending) -> None:
        if not self._ending:
            self._ending, self._stopping = ending, awake()
            if ending.kind not in ("time limit", "terminated"):
                self._commits.patience = self._campaign.cluster.patience / 2

    def _has_stopped(self) -> bool:
        nothing_to_save = not self._director.begun and not self._commits.behind
        return self._commits.closed or nothing_to_save or not self._journal.shape
