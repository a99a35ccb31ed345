"""A rank's life: draw, agree, step; and now and then report, evaluate and save."""

import logging
import time
from pathlib import Path

import numpy as np

from ogas_hpc.buffer import BatchReader
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch
from ogas_hpc.domain.messages import Evaluated, Pace, Progress, Save, Scored, TakeSnapshot
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.training.agreement import Vote
from ogas_hpc.training.evaluation import evaluate
from ogas_hpc.training.groups import GroupReader
from ogas_hpc.training.learner import Learner
from ogas_hpc.training.ranks import rank, ranks
from ogas_hpc.training.snapshots import Snapshots
from ogas_hpc.transport import Link

log = logging.getLogger(__name__)

_WAIT = 0.02
_REPORT_SECONDS = 0.2
_LATE_FILE_SECONDS = 120
_NORMALISING_BATCHES = 8
_GLANCE_SIMULATIONS = 128
_GLANCE_SHARE = 0.1
"""An evaluation along the way takes this many samples for each that was trained on."""


class Loop:
    def __init__(
        self,
        campaign: Campaign,
        learner: Learner,
        reader: BatchReader | GroupReader,
        link: Link,
        held_out: HeldOut,
        calibration: HeldOut | None = None,
    ) -> None:
        self._campaign, self._learner, self._reader = campaign, learner, reader
        self._link, self._held_out = link, held_out
        self._steps = campaign.budget.steps
        self._glance_every = campaign.validation.every_steps or max(1, self._steps // 10)
        self._next_evaluation: int | None = None
        self._plan_evaluation()
        self._held_out_deadline = 0.0
        """Until when to wait for held-out files that other nodes wrote."""
        self._snapshots = Snapshots(learner, link)
        self._pace = Pace()
        self._stop = False
        self._batch: Batch | None = None
        self._reported = Progress(-1, None, False)
        self._reported_at = 0.0

    def run(self) -> None:
        """Train until the coordinator says stop. Then save, and wait to be ended."""
        wait = 0.0
        while True:
            self._listen(wait)
            vote = self._vote().agreed()
            if vote.stop:
                break
            stepping = vote.step and self._learner.step < self._steps
            if not vote.cannot_evaluate:
                self._evaluate()
            elif stepping:
                self._step()
            wait = 0 if stepping else _WAIT
            self._report(starving=vote.starving and not vote.at_limit, urgent=not stepping)
            self._snapshots.take()
        self._report(starving=False, urgent=True)
        log.info("rank %d ends with weights %s", rank(), self._learner.fingerprint())
        self._snapshots.wanted = rank() == 0
        while True:
            self._snapshots.take(last=True)
            self._listen(_WAIT)

    def _listen(self, wait: float) -> None:
        while command := self._link.receive(wait):
            wait = 0
            match command:
                case Pace():
                    self._pace = command
                case TakeSnapshot(stop=True):
                    self._stop = True
                case TakeSnapshot() if not self._stop:
                    self._snapshots.wanted = True
                case Save(staging):
                    self._snapshots.place(Path(staging))

    def _vote(self) -> Vote:
        learner, reader = self._learner, self._reader
        if self._batch is None and learner.step < self._steps:
            self._batch = reader.draw(learner.batch_size, learner.staging())
        else:
            reader.draw(0, learner.staging(), peek=True)
        return Vote(
            has_data=self._batch is not None,
            lacks_data=self._batch is None,
            blocked=reader.blocked,
            at_limit=learner.step >= self._pace.limit,
            expects_input=not self._pace.inputs_ended,
            cannot_evaluate=not self._may_evaluate(),
            stop=self._stop,
        )

    def _step(self) -> None:
        learner, campaign = self._learner, self._campaign
        if not learner.normalised:
            rooms = (np.empty_like(learner.staging()) for _ in range(_NORMALISING_BATCHES))
            peeks = [self._reader.draw(learner.batch_size, room, peek=True) for room in rooms]
            learner.normalise([batch for batch in (self._batch, *peeks) if batch is not None])
        learner.train(self._batch)
        self._batch = None
        intervals = [campaign.checkpoint.every_steps, self._steps]
        if campaign.sampler.needs_surrogate:
            intervals.append(campaign.sampler.interval(self._steps))
        if rank() == 0 and any(learner.step % interval == 0 for interval in intervals):
            self._snapshots.wanted = True

    def _report(self, *, starving: bool, urgent: bool) -> None:
        step, now, last = self._learner.step, time.monotonic(), self._reported
        due = urgent or self._snapshots.wanted or now - self._reported_at > _REPORT_SECONDS
        if not due or (step, starving) == (last.step, last.starving):
            return
        scores, loss = self._learner.collect()
        if scores and self._campaign.sampler.adaptive:
            self._link.send(Scored(scores))
        self._reported = Progress(step, last.loss if loss is None else loss, starving)
        self._reported_at = now
        if rank() == 0:
            self._link.send(self._reported)

    def _may_evaluate(self) -> bool:
        due = self._next_evaluation is not None and self._learner.step >= self._next_evaluation
        # An evaluation may be long, so a checkpoint is set on its way first.
        saving = self._snapshots.wanted or self._snapshots.unplaced
        if not due or not self._pace.held_out or (saving and self._learner.step >= self._steps):
            return False
        now = time.monotonic()
        if now < (deadline := self._held_out_deadline or now + _LATE_FILE_SECONDS):
            visible = self._held_out.visible(self._campaign.validation.simulations)
            self._held_out_deadline = now if visible >= self._pace.held_out else deadline
        return now >= self._held_out_deadline

    def _evaluate(self) -> None:
        final = self._learner.step >= self._steps
        count, transitions = self._campaign.validation.simulations, None
        if not final:
            count = min(count, _GLANCE_SIMULATIONS)
            samples = _GLANCE_SHARE * self._glance_every * self._campaign.training.batch
            transitions = max(1, int(samples / count))
        trajectories = self._held_out.trajectories(count, rank(), ranks())
        surrogate = self._learner.surrogate
        scorecards: list[Scorecard] = []
        evaluation = evaluate(
            surrogate, trajectories, transitions=transitions, rollout=final, keep=scorecards.append
        )
        if rank() == 0:
            self._link.send(Evaluated(evaluation, *scorecards))
        self._plan_evaluation(done=final)

    def _plan_evaluation(self, *, done: bool = False) -> None:
        following = (self._learner.step // self._glance_every + 1) * self._glance_every
        self._next_evaluation = None if done else min(following, self._steps)
