"""Running every variant with every seed, on one held-out set."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from ogas_hpc import solvers
from ogas_hpc.compare.ratios import ensemble_note
from ogas_hpc.compare.runs import Run, differences, read_runs
from ogas_hpc.compare.trial import Trial
from ogas_hpc.config import Campaign, read_campaign
from ogas_hpc.coordinator.admission import admit
from ogas_hpc.coordinator.held_out import fingerprint
from ogas_hpc.coordinator.listing import with_lists
from ogas_hpc.domain import CampaignError, State
from ogas_hpc.schedulers import SchedulerError
from ogas_hpc.store.directory import VALIDATION
from ogas_hpc.store.held_out import HeldOut

log = logging.getLogger(__name__)

MAX_CAMPAIGNS = 10_000
_LOOK = 0.5
_SHARED = ("seed", "budget.", "validation.simulations", "cluster.scheduler")


class Study:
    """Checks everything, and writes nothing until `run`. Variants are lists of `KEY=VALUE`.

    With `budgets`, in seconds of solver time, each variant runs at each of them.
    """

    def __init__(
        self,
        file: Path,
        variants: Mapping[str, Sequence[str]],
        seeds: int | Iterable[int],
        directory: Path,
        overrides: Sequence[str] = (),
        budgets: Sequence[float] = (),
    ) -> None:
        self.directory = directory = directory.absolute()
        timed = [f"budget.solver_time={budget!r}" for budget in budgets[:1]]
        campaigns = {
            name: _sharing(
                with_lists(read_campaign(file, [*overrides, *timed, *own]))[0], directory
            )
            for name, own in variants.items()
        }
        _check_even(campaigns)
        first = next(iter(campaigns.values()))
        chosen = range(first.seed, first.seed + seeds) if isinstance(seeds, int) else [*{*seeds}]
        if not 0 < len(chosen) * len(campaigns) * (len(budgets) or 1) <= MAX_CAMPAIGNS:
            cause = f"a study takes 1 to {MAX_CAMPAIGNS:,} campaigns"
            raise CampaignError(cause, "change the number of seeds", key="--seeds")
        if (directory / "campaign.json").exists():
            raise CampaignError("it holds a campaign", "choose another --dir", file=directory)
        folders = _folders(variants)
        # Seed by seed, so that a study cut short still has whole pairs.
        self._trials = [
            Trial(
                directory / f"{folders[name]}{f'-{budget:.12g}s' if budget else ''}-seed{seed}",
                _at(campaign, seed, budget),
                name,
                position,
            )
            for seed in sorted(chosen)
            for budget in sorted({*budgets}) or [0]
            for position, (name, campaign) in enumerate(campaigns.items())
        ]
        self._local = first.cluster.scheduler == "local"
        self._held_out = HeldOut(Path(first.validation.directory or ""))
        self._held_out_size = first.validation.simulations
        self._note = ensemble_note({n: each.surrogate.members for n, each in campaigns.items()})

    def run(
        self, at_once: int | None = None, stop: Callable[[], bool] = lambda: False
    ) -> list[Run]:
        """Run what has not finished, by default one at a time locally and all at once on Slurm.

        After `stop()` or Ctrl-C, local campaigns checkpoint and end, and those on Slurm go on.
        """
        for trial in self._trials:
            trial.take_up()
        running = [trial for trial in self._trials if trial.alive]
        waiting = [t for t in self._trials if not t.alive and t.status.state != "finished"]
        if self._note and waiting:
            log.warning("%s", self._note)
        try:
            self._work(waiting, running, at_once or (1 if self._local else MAX_CAMPAIGNS), stop)
        finally:
            for trial in running if self._local else ():
                trial.stop()
            if running:
                fate = "were checkpointed and stopped" if self._local else "go on under Slurm"
                log.warning("Running campaigns %s. The same command continues the study.", fate)
        return read_runs(trial.path for trial in self._trials if trial.status.state == "finished")

    def _work(
        self, waiting: list[Trial], running: list[Trial], room: int, stop: Callable[[], bool]
    ) -> None:
        failed: list[Trial] = []
        shared = False
        while (waiting or running) and not stop():
            # One campaign runs alone until the held-out set is whole, so it is simulated once.
            shared = shared or self._held_out_is_whole()
            if waiting and len(running) < (room if shared else 1):
                try:
                    waiting[0].start(makes_held_out=not shared)
                except SchedulerError as refusal:
                    if not running:
                        raise
                    room = len(running)
                    log.warning("No more than %d run at once: %s", room, refusal.cause)
                else:
                    running.append(waiting.pop(0))
                    log.info("%s: started", running[-1].path.name)
            time.sleep(_LOOK)
            for trial in [*running]:
                trial.follow(len(running))
                if trial.alive:
                    continue
                running.remove(trial)
                log.info(
                    "%s: %s; %d to go", trial.path.name, trial.status.state, len(waiting + running)
                )
                if trial.status.state != "finished":
                    failed.append(trial)
                    # Its other seeds would fail too. So would all, if it could not make the set.
                    others = shared or self._held_out_is_whole()
                    waiting[:] = [t for t in waiting if others and t.variant != trial.variant]
        if failed and not stop():
            cause = "".join(f"\n    {t.path}: {t.status.state}: {t.status.reason}" for t in failed)
            fix = "see ogas status on each, put that right, and run the same command again"
            raise CampaignError(f"these campaigns did not finish:{cause}", fix, file=self.directory)

    def _held_out_is_whole(self) -> bool:
        done, failed = self._held_out.ended()
        return (done | failed).issuperset(range(self._held_out_size))


def _at(campaign: Campaign, seed: int, solver_time: float) -> Campaign:
    budget = campaign.budget.model_copy(update={"solver_time": solver_time} if solver_time else {})
    return campaign.model_copy(update={"seed": seed, "budget": budget})


def _sharing(campaign: Campaign, directory: Path) -> Campaign:
    if not campaign.validation.simulations:
        cause = "there is no held-out set to compare on"
        raise CampaignError(cause, "raise it", file=campaign.file, key="validation.simulations")
    folder = campaign.validation.directory or str(directory / "held-out")
    validation = campaign.validation.model_copy(update={"directory": folder})
    unasked = {"simulations": 0} if campaign.calibration.simulations is None else {}
    changes = {
        "validation": validation,
        "calibration": campaign.calibration.model_copy(update=unasked),  # No band is compared.
    }
    return admit(campaign.model_copy(update=changes), Path(campaign.file))


def _check_even(campaigns: Mapping[str, Campaign]) -> None:
    if not campaigns:
        raise CampaignError("there is no variant", "name some, as in -v uniform -v ogas")
    (first, base), *others = campaigns.items()
    for name, own in others:
        keys = [key for key in differences([base, own]) if key.startswith(_SHARED)]
        theirs, ours = _set_marks(base), _set_marks(own)
        keys += [f"the held-out set's {k}" for k in theirs | ours if theirs.get(k) != ours.get(k)]
        if keys:
            raise CampaignError(
                f'"{name}" and "{first}" differ in {", ".join(keys)}',
                "variants share seeds, budgets and the held-out set: change these with --set",
                key="--variant",
            )


def _set_marks(campaign: Campaign) -> State:
    marks = fingerprint(campaign, solvers.describe(campaign), VALIDATION)
    archive = campaign.replay_only and campaign.data.replay
    return {**marks, "folder": campaign.validation.directory, "archive": archive}


def _folders(names: Iterable[str]) -> dict[str, str]:
    folders = {name: re.sub(r"[^\w.=+]+", "-", name).strip("-.").lower()[-60:] for name in names}
    for folder, count in Counter(folders.values()).items():
        if count > 1 or not folder:
            alike = " and ".join(f'"{name}"' for name in folders if folders[name] == folder)
            fix = 'give each a name of its own, as in "slow: training.learning_rate=1e-4"'
            raise CampaignError(f"no folder of its own can be named after {alike}", fix)
    return folders
