"""All that a report reads, apart from the fields."""

import shlex
from dataclasses import dataclass

from ogas_hpc import solvers
from ogas_hpc.config import Campaign
from ogas_hpc.coordinator.overview import overview
from ogas_hpc.domain import Evaluation, Problem, Status
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.report.runs import Runs, tally
from ogas_hpc.schedulers import Job, SchedulerError
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.history import History, Moment


@dataclass(frozen=True)
class Facts:
    directory: CampaignDirectory
    campaign: Campaign
    problem: Problem
    status: Status
    jobs: list[Job]
    moments: list[Moment]
    evaluations: list[Evaluation]
    scorecard: Scorecard | None
    runs: Runs

    @property
    def evaluation(self) -> Evaluation | None:
        return self.evaluations[-1] if self.evaluations else None

    @property
    def steady(self) -> bool:
        return self.problem.kind == "steady"

    @property
    def baseline(self) -> str:
        return "predicting the mean field" if self.steady else "predicting no change"

    @property
    def resume(self) -> str:
        return f"ogas-submit --resume {shlex.quote(str(self.directory.path))}"

    @property
    def why_unmeasured(self) -> str:
        if not self.campaign.validation.simulations:
            return "This needs held-out simulations, and validation.simulations is 0."
        if self.status.ended:
            return "No validation has recorded this."
        return "This follows the first validation, once the held-out simulations are done."


def gather(directory: CampaignDirectory) -> Facts:
    try:
        status, jobs = overview(directory)
    except SchedulerError:  # As for a copy of the campaign, away from its cluster.
        status, jobs = directory.status(), []
    history = History(directory.path)
    scorecard = history.scorecard()
    return Facts(
        directory,
        directory.campaign,
        solvers.describe(directory.campaign),
        status,
        jobs,
        history.moments(),
        [evaluation for evaluation in history.evaluations() if evaluation.simulations],
        scorecard if scorecard and len(scorecard.transitions) else None,
        tally(directory.simulation_log),
    )
