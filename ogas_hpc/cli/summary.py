"""A campaign's status in words, for `ogas status` and the live view."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import timedelta

from pydantic import ByteSize

from ogas_hpc.domain import Counts, Status
from ogas_hpc.schedulers import Job


def headline(status: Status) -> str:
    return f"{status.state}: {status.reason}" if status.reason else status.state


def duration(seconds: float) -> str:
    size, unit = (3600, "h") if seconds >= 3600 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{float(f'{seconds / size:.3g}'):,.10g} {unit}"


def progress(status: Status) -> Iterator[tuple[str, int, int, str]]:
    """Label, amount, total and words, for each thing that has a budget."""
    for label, counts in (("simulations", status.simulations), ("held out", status.held_out)):
        if counts.budget:
            yield label, counts.done + counts.failed, counts.budget, _counted(counts)
    yield "steps", status.step, status.steps, f"{status.step:,} of {status.steps:,}"


def details(status: Status, jobs: Sequence[Job]) -> Iterator[tuple[str, str]]:
    for name, level in status.levels.items():
        each = (
            f", {duration(level.seconds / (level.done + level.failed))} each" if level.done else ""
        )
        yield (
            f"level {name}" if name else "solver",
            f"{_counted(level)}; {duration(level.seconds)}{each}",
        )
    if fill := status.buffer if status.buffer.capacity and not status.ended else None:
        held, room = (
            ByteSize(n).human_readable(separator=" ") for n in (fill.bytes, fill.capacity)
        )
        yield "buffer", f"{held} of {room}; {fill.windows:,} samples, {fill.unseen:,} unseen"
    if status.loss is not None:
        yield "loss", f"{status.loss:.3g}"
    if error := status.evaluation:
        figures = f"mean {error.mean:.3g}, p99 {error.p99:.3g}, max {error.max:.3g}"
        yield "error", f"{figures} at step {error.step:,}; baseline {error.persistence:.3g}"
        if error.flattered:
            yield "", f"mean {error.standardised['mean']:.3g} on standardised fields"
    if status.seconds_left is not None and not status.ended:
        yield "time left", str(timedelta(seconds=round(status.seconds_left)))
    yield "spent", f"{status.cpu_hours:,.2f} CPU hours, {status.gpu_hours:,.2f} GPU hours"
    if status.transport:
        yield "transport", status.transport
    if status.workers:
        yield "workers", str(status.workers)
    for role in ("trainer", "solvers", "sampler"):
        if states := Counter(job.state for job in jobs if job.role == role):
            yield role, ", ".join(f"{count} {state}" for state, count in states.items())


def _counted(counts: Counts) -> str:
    others = (("failed", counts.failed), ("running", counts.running))
    words = [f"{count:,} {label}" for label, count in others if count]
    return ", ".join([f"{counts.done:,} of {counts.budget:,} done", *words])
