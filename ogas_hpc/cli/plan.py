"""What a submission would run and cost, in words."""

from collections.abc import Sequence
from pathlib import Path

from ogas_hpc.cli.common import print_columns
from ogas_hpc.config import Campaign
from ogas_hpc.domain import TRAINING
from ogas_hpc.schedulers import Planned, plan
from ogas_hpc.store.lists import Listed


def print_lists(campaign: Campaign, lists: dict[str, Listed]) -> None:
    if listed := lists.get(TRAINING):
        budget, replayed = campaign.budget.simulations, len(listed.rows)
        if campaign.replay_only:
            held_out = campaign.validation.simulations
            print(
                f"The archive has {replayed:,} simulations to train on and {held_out:,} held out."
                f" The budget of {budget:,} is {budget / replayed:.3g} times that."
            )
        else:
            whole = "the" if campaign.budget.solver_time else f"{budget:,}"
            print(
                f"Of {whole} simulations, {replayed:,} come from an archive,"
                f" {len(listed.units) - replayed:,} from a design, and the rest from the sampler."
            )


def print_plan(path: Path, campaign: Campaign) -> None:
    planned = plan(path, campaign, Path(campaign.file))
    for job in planned:
        print(f"# ---- {_label(job)} ----\n{job.script.rstrip()}\n")
    rows = [("role", "jobs", "CPU hours", "GPU hours", "")]
    for per_hour, span in ((False, "up to the time limit"), (True, "for each hour of running")):
        if jobs := [job for job in planned if job.per_hour == per_hour]:
            rows += [(_label(job), *_cost([job]), "") for job in jobs]
            rows.append(("total", *_cost(jobs), span))
    print_columns(rows)
    print("Nothing was submitted.")


def _label(job: Planned) -> str:
    return f"{job.role} ({job.pool})" if job.pool else job.role


def _cost(jobs: Sequence[Planned]) -> tuple[str, str, str]:
    cpu, gpu = sum(job.cpu_hours for job in jobs), sum(job.gpu_hours for job in jobs)
    return str(sum(job.count for job in jobs)), f"{cpu:,.1f}", f"{gpu:,.1f}"
