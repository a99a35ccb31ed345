"""Opening a saved surrogate."""

import logging
from contextlib import suppress
from pathlib import Path

import msgspec
import torch

from ogas_hpc.config.references import is_reference
from ogas_hpc.domain import CampaignError, Problem, State
from ogas_hpc.physics import Laws
from ogas_hpc.store.checkpoints import Checkpoint, Checkpoints
from ogas_hpc.store.directory import CampaignDirectory
from ogas_hpc.store.layout import METADATA
from ogas_hpc.surrogates.architecture import Architecture
from ogas_hpc.surrogates.surrogate import Surrogate

log = logging.getLogger(__name__)


def load(
    directory: Path | str, *, device: torch.device | str = "cpu", model: str | None = None
) -> Surrogate:
    """Open the surrogate of a campaign's newest whole checkpoint, or of one checkpoint.

    A model of your own is built by running its file: the one that the campaign used or, if that
    has moved, `model`, as "file.py:build".
    """
    state = _read(Path(directory).expanduser())
    architecture = msgspec.json.decode(state["architecture"], type=Architecture)
    architecture = _moved(architecture, Path(directory).expanduser())
    if model:
        architecture = msgspec.structs.replace(architecture, model=str(Path(model).absolute()))
    problem = msgspec.json.decode(state["problem"], type=Problem)
    with torch.random.fork_rng(devices=[]):  # Loading leaves the caller's random numbers alone.
        surrogate = Surrogate(problem, architecture, torch.device(device))
    surrogate.restore(state)
    return surrogate


def _moved(architecture: Architecture, path: Path) -> Architecture:
    """Users' files are found where they are now, if they moved along with the campaign."""
    with suppress(CampaignError, ValueError):  # A checkpoint opens without its campaign.
        campaign = CampaignDirectory(path).relocated()
        model = campaign.surrogate.model if is_reference(architecture.model) else architecture.model
        return msgspec.structs.replace(architecture, model=model, laws=Laws.declared(campaign))
    return architecture


def _read(directory: Path) -> State:
    if (directory / METADATA).is_file():
        return Checkpoint(directory).read("surrogate")
    if not directory.is_dir():
        fix = "give a campaign's directory, or one of its checkpoints"
        raise CampaignError("there is no such directory", fix, file=directory)
    checkpoint, damaged = Checkpoints(directory).newest_whole(["surrogate"])
    for damage in damaged:
        log.warning("passed over %s, which is damaged: %s", damage.path, damage.cause)
    if checkpoint is None:
        raise CampaignError(
            "there is no whole checkpoint with a surrogate in it",
            "give the directory of a campaign that has trained up to its first checkpoint",
            file=directory,
        )
    return checkpoint.read("surrogate")
