"""Faults that no single key shows, found before any job is queued."""

import re
import symtable
from collections.abc import Iterator

from ogas_hpc.config.base import suggest
from ogas_hpc.config.campaign import Campaign, needs_ensemble
from ogas_hpc.config.layers import REFERENCE_KEYS, lookup, texts
from ogas_hpc.config.level_conflicts import level_conflicts
from ogas_hpc.config.physics_conflicts import physics_conflicts
from ogas_hpc.config.references import is_reference, split_reference
from ogas_hpc.config.rules import LEAVE, faults
from ogas_hpc.domain import CampaignError

MODELS = ("auto", "unet", "fno", "scot", "transolver", "mlp", "equivariant")
LOSSES = ("relative", "mse")


def conflicts(campaign: Campaign) -> Iterator[CampaignError]:
    """Keys that are each valid, but cannot work together."""
    sampler, trainer, validation = campaign.sampler, campaign.cluster.trainer, campaign.validation
    split, points, batch = trainer.ranks_per_mesh, campaign.mesh.points, campaign.training.batch
    ranks = trainer.nodes * trainer.local_ranks // split
    running = min(campaign.in_flight, campaign.budget.simulations)
    yield from faults(
        ("surrogate.members", needs_ensemble(sampler) and campaign.surrogate.members < 2,
         "the sampler goes by the members' disagreement, and there is one member",
         "raise it to 2, or leave it out"),
        ("mesh.points", points % split,
         f"{points} points cannot be split evenly among {split} ranks",
         "make it a multiple of ranks_per_mesh"),
        ("training.cuda_graphs", split > 1 and campaign.training.cuda_graphs,
         "a step that ranks_per_mesh splits among ranks cannot be recorded", LEAVE),
        ("training.batch", batch < ranks, f"{batch} samples cannot be shared among {ranks} ranks",
         f"raise it to {ranks}, or ask for fewer ranks in [cluster.trainer]"),
        ("buffer.slack", campaign.slack < running,
         f"the workers run {running} simulations at once; only {campaign.slack} may start",
         f"raise it to {running}, or leave it out"),
        ("validation.generated", validation.generated and sampler.method != "ogas",
         f'the sampler "{sampler.method}" has no generator to draw the set from',
         'leave it out, or set sampler.method to "ogas"'),
        *((f"validation.{key}", getattr(validation, key) and not validation.simulations,
           "there are no validation simulations to measure progress on",
           "leave it out, or ask for some") for key in ("patience_steps", "patience_gpu_hours")),
        ("validation.patience_gpu_hours", validation.patience_gpu_hours and not trainer.gpus,
         "the trainer has no GPU", "use validation.patience_steps"),
        ("problem.batch", campaign.data.replay and campaign.problem.batch > 1,
         "workers replay an archive one simulation at a time", LEAVE),
    )  # fmt: skip
    if campaign.replay_only:
        yield from _without_a_solver(campaign)
    yield from physics_conflicts(campaign)
    yield from level_conflicts(campaign)


def _without_a_solver(campaign: Campaign) -> Iterator[CampaignError]:
    settings = {
        "sampler.method": campaign.sampler.adaptive,
        "data.design": campaign.data.design,
        "data.archive": campaign.data.archive,
        "problem.constraint": campaign.problem.constraint,
        "problem.grid": campaign.problem.grid,
        "problem.frames": campaign.problem.frames,
        "validation.frames": campaign.validation.frames,
    }
    cause = "it is about new simulations, and this campaign only replays an archive"
    fix = "leave it out, or name a problem.solver"
    return faults(*((key, given, cause, fix) for key, given in settings.items()))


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
