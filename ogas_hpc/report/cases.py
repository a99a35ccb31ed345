"""Truth, prediction and error, for a typical held-out case and the worst."""

import math
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from ogas_hpc.domain import Array, CampaignError, Geometry, Trajectory
from ogas_hpc.report import charts, pictures
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Chart, Section
from ogas_hpc.report.words import counted, percent, point_text
from ogas_hpc.store.directory import VALIDATION
from ogas_hpc.store.held_out import HeldOut

if TYPE_CHECKING:
    from ogas_hpc.surrogates import Surrogate

_MOST_POINTS = 40_000
_MOST_CELLS = 2**22
"""A grid cannot be thinned before it is predicted, and this may be a login node."""
_MOST_FIELDS = 6


def cases(facts: Facts) -> Section:
    section, directory = Section("cases", "A typical case, and the worst"), facts.directory
    if not (scorecard := facts.scorecard):
        section.text = facts.why_unmeasured
    elif not directory.checkpoints.paths():
        section.text = "These pictures follow the first checkpoint."
    elif math.prod((directory.journal().shape or ())[1:]) > _MOST_CELLS:
        section.text = f"Grids of over {_MOST_CELLS:,} cells are not drawn. Use ogas predict."
    else:
        ranked = scorecard.transitions[np.argsort(scorecard.transitions[:, 2])]
        try:
            surrogate = _load(facts)
            for title, row in (("Typical", ranked[len(ranked) // 2]), ("Worst", ranked[-1])):
                section.blocks.append(_case(facts, surrogate, title, row))
        except (CampaignError, ImportError, OSError) as error:  # A user's model may have moved.
            cause = error.line if isinstance(error, CampaignError) else error
            section.text = f"The fields cannot be drawn: {cause}."
        else:
            if surrogate.step != scorecard.step:
                section.text = (
                    f"They were picked, and their errors measured, at step {scorecard.step:,}."
                    f" The pictures are from the newest checkpoint, at step {surrogate.step:,}."
                )
    return section


def _load(facts: Facts) -> "Surrogate":
    from ogas_hpc.surrogates import load  # Only now, since torch takes seconds to import.

    return load(facts.directory.path)


def _case(facts: Facts, surrogate: "Surrogate", title: str, row: Array) -> Chart:
    from ogas_hpc.training.assessment.held_out import transitions_of

    number, frame = int(row[0]), int(row[1])
    run, stride = _excerpt(facts, number, frame)
    [step] = transitions_of(surrogate, run)
    truth, prediction = step.target[0].numpy(), step.members.mean(0)[0].numpy()
    problem = surrogate.problem
    names = problem.channels
    labels = [
        f"{name} ({problem.units[name]})" if name in problem.units else name for name in names
    ]
    scales = surrogate.ensemble.normalisation.scale.flatten().numpy()
    misses = (
        np.square((prediction - truth).reshape(len(truth), -1), dtype=float).mean(1) / scales**2
    )
    shown = np.sort(np.argsort(-np.nan_to_num(misses, nan=np.inf))[:_MOST_FIELDS])
    positions = run.meshes[-1].positions if run.meshes else None
    chart, view = pictures.draw(
        truth[shown], prediction[shown], [labels[index] for index in shown], positions
    )
    when = "" if facts.steady else f", frame {frame} from the one before"
    sentences = [
        f"Held-out simulation {number}{when}: {point_text(problem.space.point(run.unit))}."
    ]
    sentences += [view, f"One point in {stride} is predicted and shown." * (stride > 1)]
    if len(shown) < len(truth):
        sentences.append(f"These are the worst {len(shown)} of {counted(len(truth), 'field')}.")
    caption = " ".join(filter(None, sentences))
    return Chart(charts.svg(chart), f"{title}: {percent(row[2])} off", caption, wide=True)


def _excerpt(facts: Facts, number: int, frame: int) -> tuple[Trajectory, int]:
    """The frames of one prediction, on every so many points of a large mesh."""
    held_out = HeldOut(facts.directory.held_out(VALIDATION))
    run = next(held_out.trajectories(number + 1, rank=number, ranks=number + 1), None)
    if run is None:
        raise CampaignError(f"held-out simulation {number} is missing", "restore the held-out set")
    times = [len(run.frames) - 1] if facts.steady else [frame - 1, frame]
    stride = math.ceil(run.frames.shape[-1] / _MOST_POINTS) if run.meshes else 1
    while stride > 1 and math.gcd(stride, 30) > 1:  # Or it might fall in step with a mesh's rows.
        stride += 1
    frames = np.stack([run.frames[time][..., ::stride] for time in times])
    meshes = [run.meshes[time] for time in times] if len(run.meshes) > 1 else run.meshes
    thinned = tuple(
        Geometry(*(np.array(part[..., ::stride]) for part in structs.astuple(mesh)))
        for mesh in meshes
    )
    return Trajectory(number, run.unit, frames, thinned), stride
