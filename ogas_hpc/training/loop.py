"""A rank's life: draw, agree, step; and now and then report, evaluate and save."""

import logging
import time
from pathlib import Path

import numpy as np
from msgspec import structs

from ogas_hpc.buffer import BatchReader
from ogas_hpc.config import Campaign
from ogas_hpc.domain import Batch
from ogas_hpc.domain.messages import Pace, Progress, Save, Scored, TakeSnapshot
from ogas_hpc.store.held_out import HeldOut
from ogas_hpc.training.agreement import Vote
from ogas_hpc.training.assessment.assessor import Assessor
from ogas_hpc.training.groups import GroupReader
from ogas_hpc.training.learner import Learner
from ogas_hpc.training.ranks import rank
from ogas_hpc.training.snapshots import Snapshots
from ogas_hpc.transport import Link

log = logging.getLogger(__name__)

_WAIT = 0.02
_REPORT_SECONDS = 0.2
_NORMALISING_BATCHES = 8


class Loop:
    def __init__(
        self,
        campaign: Campaign,
        learner: Learner,
        reader: BatchReader | GroupReader,
        link: Link,
        validation: HeldOut,
        calibration: HeldOut,
    ) -> None:
        self._campaign, self._learner, self._reader = campaign, learner, reader
        self._link, self._steps = link, campaign.budget.steps
        self._assessor = Assessor(campaign, learner.surrogate, validation, calibration)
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
            stepping = vote.step and not self._over
            if vote.enough and not self._over:
                self._steps, self._snapshots.wanted = self._learner.step, rank() == 0
            elif not vote.cannot_evaluate:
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

    @property
    def _over(self) -> bool:
        return self._learner.step >= self._steps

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
        if self._batch is None and not self._over:
            reader.passed_over = self._campaign.fidelity.passed_over(learner.step, self._steps)
            self._batch = reader.draw(learner.batch_size, learner.staging())
        else:
            reader.draw(0, learner.staging(), peek=True)
        return Vote(
            has_data=self._batch is not None,
            lacks_data=self._batch is None,
            blocked=reader.blocked,
            at_limit=learner.step >= self._pace.limit or self._over,
            expects_input=not self._pace.inputs_ended,
            cannot_evaluate=not self._may_evaluate(),
            stop=self._stop,
            enough=self._pace.enough,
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
        # The campaign may end only once the calibration is on its way into a checkpoint.
        concluded = self._assessor.concluded and not self._snapshots.wanted
        progress = Progress(step, last.loss, starving, self._over, concluded)
        if not due or progress == last:
            return
        scores, loss = self._learner.collect()
        if scores and (self._campaign.sampler.adaptive or self._campaign.fidelity.mix == "auto"):
            self._link.send(Scored(scores))
        self._reported = progress if loss is None else structs.replace(progress, loss=loss)
        self._reported_at = now
        if rank() == 0:
            self._link.send(self._reported)

    def _may_evaluate(self) -> bool:
        if not self._over:
            return self._assessor.may_glance(self._pace)
        # The last evaluation may be long, so a checkpoint is set on its way first.
        saving = self._snapshots.wanted or self._snapshots.unplaced
        return not saving and self._assessor.may_conclude(self._pace)

    def _evaluate(self) -> None:
        report = self._assessor.conclude(self._pace) if self._over else self._assessor.glance()
        if rank() == 0 and report:
            self._link.send(report)
        if rank() == 0 and self._over and self._campaign.calibration_simulations:
            self._snapshots.wanted = True
