"""Faults that no single key shows, found before any job is queued."""

import re
import symtable
from collections.abc import Iterator

from ogas_hpc.config.base import suggest
from ogas_hpc.config.campaign import Campaign, needs_ensemble
from ogas_hpc.config.layers import REFERENCE_KEYS, lookup, texts
from ogas_hpc.config.levels import level_conflicts
from ogas_hpc.config.physics_conflicts import physics_conflicts
from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.domain import CampaignError

MODELS = ("auto", "unet", "fno", "scot", "transolver", "mlp", "equivariant")
LOSSES = ("relative", "mse")


def conflicts(campaign: Campaign) -> Iterator[CampaignError]:
    """Keys that are each valid, but cannot work together."""
    sampler, trainer = campaign.sampler, campaign.cluster.trainer
    if needs_ensemble(sampler) and campaign.surrogate.members < 2:
        yield CampaignError(
            key="surrogate.members",
            cause="the sampler goes by the members' disagreement, and there is one member",
            fix="raise it to 2, or leave it out",
        )
    split = trainer.ranks_per_mesh
    if campaign.mesh.points % split:
        cause = f"{campaign.mesh.points} points cannot be split evenly among {split} ranks"
        yield CampaignError(cause, "make it a multiple of ranks_per_mesh", key="mesh.points")
    if split > 1 and campaign.training.cuda_graphs:
        cause = "a step that ranks_per_mesh splits among ranks cannot be recorded"
        yield CampaignError(cause, "leave it out", key="training.cuda_graphs")
    if campaign.training.batch < (ranks := trainer.nodes * trainer.local_ranks // split):
        yield CampaignError(
            key="training.batch",
            cause=f"{campaign.training.batch} samples cannot be shared among {ranks} ranks",
            fix=f"raise it to {ranks}, or ask for fewer ranks in [cluster.trainer]",
        )
    if campaign.slack < (running := min(campaign.in_flight, campaign.budget.simulations)):
        yield CampaignError(
            key="buffer.slack",
            cause=f"the workers run {running} simulations at once; only {campaign.slack} may start",
            fix=f"raise it to {running}, or leave it out",
        )
    if campaign.validation.generated and sampler.method != "ogas":
        yield CampaignError(
            key="validation.generated",
            cause=f'the sampler "{sampler.method}" has no generator to draw the set from',
            fix='leave it out, or set sampler.method to "ogas"',
        )
    for key in ("patience_steps", "patience_gpu_hours"):
        if getattr(campaign.validation, key) and not campaign.validation.simulations:
            cause = "there are no validation simulations to measure progress on"
            yield CampaignError(cause, "leave it out, or ask for some", key=f"validation.{key}")
    if campaign.validation.patience_gpu_hours and not trainer.gpus:
        cause, fix = "the trainer has no GPU", "use validation.patience_steps"
        yield CampaignError(cause, fix, key="validation.patience_gpu_hours")
    yield from _replay_conflicts(campaign)
    yield from physics_conflicts(campaign)
    yield from level_conflicts(campaign)


def _replay_conflicts(campaign: Campaign) -> Iterator[CampaignError]:
    problem, data, validation = campaign.problem, campaign.data, campaign.validation
    if data.replay and problem.batch > 1:
        cause = "workers replay an archive one simulation at a time"
        yield CampaignError(cause, "leave it out", key="problem.batch")
    for key, given in {
        "sampler.method": campaign.sampler.adaptive,
        "data.design": data.design,
        "data.archive": data.archive,
        "problem.constraint": problem.constraint,
        "problem.grid": problem.grid,
        "problem.frames": problem.frames,
        "validation.frames": validation.frames,
    }.items():
        if given and campaign.replay_only:
            cause = "it is about new simulations, and this campaign only replays an archive"
            yield CampaignError(cause, "leave it out, or name a problem.solver", key=key)


def broken_references(campaign: Campaign) -> Iterator[CampaignError]:
    settings = campaign.model_dump()
    for key, holder, name in texts(settings, REFERENCE_KEYS):
        required = key in ("problem.constraint", "problem.check") or key.startswith("quantities.")
        if holder[name] and (fault := _inspect(holder[name], required)):
            yield CampaignError(*fault, key=key)
    for key, known in (("surrogate.model", MODELS), ("training.loss", LOSSES)):
        if (name := lookup(settings, key)) not in known and not re.search("[.:/]", name):
            cause = f'no built-in {key.partition(".")[2]} is called "{name}"'
            yield CampaignError(cause, suggest(name, known), key=key)


def _inspect(reference: str, required: bool) -> tuple[str, str] | None:
    """Read the user's file without running it: its imports may exist only on compute nodes."""
    if not is_reference(reference):
        if required or re.search("[.:/]", reference):
            return f'"{reference}" does not name a file and a function', 'write "file.py:function"'
        return None
    file, name = split_reference(reference)
    try:
        source = file.read_bytes()
        compile(source, file, "exec", dont_inherit=True)
    except OSError as error:
        fix = "correct the path; in a campaign file it starts from that file's folder"
        return f"{file} cannot be read: {error.strerror}", fix
    except (SyntaxError, ValueError) as error:
        return f"{file} is not valid Python: {error}", "correct it there"
    symbols = symtable.symtable(source, str(file), "exec").get_symbols()  # type: ignore[arg-type]
    defined = [one.get_name() for one in symbols if one.is_local() or one.is_declared_global()]
    if name in defined or re.search(rb"import\s*\*|globals\(\)|def __getattr__", source):
        return None
    functions = [one.get_name() for one in symbols if one.is_namespace()]
    return f'{file} defines no "{name}"', suggest(name, functions) if functions else "define it"
