"""The top of the page: can this surrogate be used?"""

import math
from dataclasses import dataclass

from ogas_hpc.domain import Evaluation
from ogas_hpc.report.facts import Facts
from ogas_hpc.report.parts import Finding, Tone
from ogas_hpc.report.words import counted, duration, figure, percent

_CLEARLY_BETTER = 2
_FEW = 20
_LARGE = 0.05


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    text: str
    state: str
    subject: str
    figures: list[tuple[str, str]]
    findings: list[Finding]
    log: str


def judge(facts: Facts) -> Verdict:
    status, evaluation = facts.status, facts.evaluation
    tone, headline, text = _measured(facts, evaluation) if evaluation else _unmeasured(facts)
    if status.state == "failed":
        tone, headline = "bad", f"The campaign failed at step {status.step:,}"
    elif evaluation and status.state != "finished":
        tone = "note" if tone == "good" or not status.ended else tone
        headline = f"So far, {headline[0].lower()}{headline[1:]}"
    findings = _state(facts) + (_caveats(evaluation) if evaluation else [])
    return Verdict(
        tone, headline, text, status.state, _subject(facts), _figures(facts), findings, status.log
    )


def _measured(facts: Facts, error: Evaluation) -> tuple[Tone, str, str]:
    gain = _gain(error)
    what = "the predicted field" if facts.steady else "a frame predicted from the one before"
    text = (
        f"The error is the RMS difference between {what} and the solver's, as a share of the"
        f" solver's RMS. It was measured at step {error.step:,}, on"
        f" {counted(error.simulations, 'simulation')} that the surrogate never trained on."
    )
    if gain <= 1:
        return "bad", f"The surrogate is no better than {facts.baseline}", text
    mean = percent(error.mean) + " per frame" * (not facts.steady)
    headline = f"The surrogate's error is {mean} on average, and {percent(error.max)} at worst"
    doubtful = gain < _CLEARLY_BETTER or any(each.tone == "warn" for each in _caveats(error))
    return "warn" if doubtful else "good", headline, text


def _unmeasured(facts: Facts) -> tuple[Tone, str, str]:
    status = facts.status
    if not status.step:
        return "note", "Training has not begun", "There is no surrogate to judge."
    if not facts.campaign.validation.simulations:
        fix = "Run the campaign with validation.simulations above 0 before you rely on it."
        return "warn", "The surrogate has not been checked against the solver", fix
    if status.state == "finished":
        cause = "No held-out simulation succeeded. See why with ogas logs."
        return "warn", "The surrogate has not been checked against the solver", cause
    return "note", "It is too early to judge", "No validation has run yet."


def _state(facts: Facts) -> list[Finding]:
    status = facts.status
    reason = f": {status.reason}" if status.reason else ""
    if status.state == "failed":
        return [Finding("bad", f"It failed{reason}.", f"To continue: {facts.resume}")]
    if status.state == "finished":
        return [Finding("note", f"It finished{reason}.")] if reason else []
    if status.ended:
        return [Finding("warn", f"It was {status.state}{reason}.", f"To continue: {facts.resume}")]
    left = f"About {duration(status.seconds_left)} are left. " if status.seconds_left else ""
    advice = f"{left}Run ogas report again for newer figures."
    return [Finding("note", f"The campaign is {status.state}{reason}.", advice)]


def _caveats(error: Evaluation) -> list[Finding]:
    caveats = []
    if error.flattered:
        standardised = error.standardised["mean"]
        fact = f"On fields standardised per channel, the mean error is {percent(standardised)}."
        advice = "An offset or one large field flatters the headline."
        caveats.append(Finding("warn" if standardised > _LARGE else "note", fact, advice))
    if error.simulations < _FEW:
        fact = f"These figures rest on only {counted(error.simulations, 'simulation')}."
        caveats.append(Finding("warn", fact, "Expect worse cases; raise validation.simulations."))
    if error.failed:
        fact = f"The errors leave out {counted(error.failed, 'held-out simulation')} that failed."
        caveats.append(Finding("warn", fact, "The error at such points is unknown."))
    return caveats


def _gain(error: Evaluation) -> float:
    return error.persistence / error.mean if error.mean else math.inf


def _figures(facts: Facts) -> list[tuple[str, str]]:
    status, counts = facts.status, facts.status.simulations
    figures = []
    if error := facts.evaluation:
        gain = f"{figure(_gain(error))}×"
        figures += [
            (percent(error.mean), "mean error"),
            (percent(error.p99), "99th percentile"),
            (gain, f"as accurate as {facts.baseline}"),
        ]
    figures += [
        (f"{counts.done:,}", f"of {counted(counts.budget, 'simulation')}"),
        (f"{status.step:,}", f"of {counted(status.steps, 'step')}"),
    ]
    gpus = f", and {figure(status.gpu_hours)} on GPUs" if status.gpu_hours else ""
    return [*figures, (figure(status.cpu_hours), f"CPU hours{gpus}")]


def _subject(facts: Facts) -> str:
    problem, campaign, journal = facts.problem, facts.campaign, facts.directory.journal()
    words = [problem.name.rpartition("/")[2], problem.kind]
    if journal.mesh:
        words.append(f"{journal.mesh.dimensions}D mesh")
    elif (shape := problem.shape or journal.shape) and shape[1:]:
        words.append(f"grid of {' × '.join(map(str, shape[1:]))}")
    sampler = campaign.sampler.method.rpartition("/")[2]
    words += [counted(problem.space.dimensions, "parameter"), f"{sampler} sampler"]
    return " · ".join(words)
