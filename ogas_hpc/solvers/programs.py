"""Solvers that run as processes of their own: programs, and Python in another interpreter."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from ogas_hpc.config import Campaign
from ogas_hpc.config.base import suggest
from ogas_hpc.domain import CampaignError, Point
from ogas_hpc.domain.frame import Frame
from ogas_hpc.solvers import guest
from ogas_hpc.solvers.case import Case, filled, folder_of, values_of, words_of
from ogas_hpc.solvers.commands import Commands
from ogas_hpc.solvers.errors import SimulationError
from ogas_hpc.solvers.mesh_parts import on_mesh
from ogas_hpc.solvers.outputs import NUMBERED, Outputs
from ogas_hpc.solvers.readers import format_of
from ogas_hpc.solvers.receiver import Receiver
from ogas_hpc.solvers.surroundings import own_mpi

CASE = "case"
"""The folder, in a worker's scratch, of the simulation that runs or ran last."""


def new_scratch(campaign: Campaign) -> tempfile.TemporaryDirectory[str]:
    root = campaign.program.scratch and os.path.expandvars(campaign.program.scratch)
    try:
        return tempfile.TemporaryDirectory(prefix="ogas-", dir=root, ignore_cleanup_errors=True)
    except OSError as error:
        cause = f"no folder can be made in {root or '$TMPDIR'}: {error.strerror}"
        fix = "name a folder that the solvers' nodes can write to"
        raise CampaignError(cause, fix, key="program.scratch") from None


class Program:
    """With `scratch`, which is a worker's, a case stays there for it to keep or remove."""

    def __init__(self, campaign: Campaign, scratch: Path | None) -> None:
        self._campaign, self._scratch, self._case = campaign, scratch, Case(campaign)

    def __call__(self, point: Point) -> Iterator[Frame]:
        campaign, settings = self._campaign, self._campaign.program
        with contextlib.ExitStack() as stack:
            scratch, environment = self._scratch, {}
            if scratch is None:
                scratch = Path(stack.enter_context(new_scratch(campaign)))
                environment = own_mpi(scratch / "mpi")
            environment |= settings.environment
            if python := campaign.problem.python:
                folder, values = folder_of(campaign), values_of(campaign, {})
                words = [filled(word, values) for word in words_of(python)]
                chain = [
                    [*words, "-u", guest.__file__, campaign.problem.solver, campaign.problem.kind]
                ]
            else:
                folder = scratch / CASE
                try:
                    chain = self._case.write(folder, point)
                except OSError as error:  # The node's fault, such as a full disk.
                    raise SimulationError("lost", f"its case cannot be written: {error}") from error
            steady = campaign.problem.kind == "steady"
            source: Outputs | Receiver
            if settings.output:
                source = Outputs(settings, folder, steady)
            else:
                source = stack.enter_context(closing(Receiver(point, steady)))
                environment |= source.environment
            commands = stack.enter_context(closing(Commands(chain, folder, environment)))
            for frame in source.frames(commands):
                yield on_mesh(frame, settings) if settings.mesh else frame


def check_program(campaign: Campaign) -> None:
    """What can be known of `[program]` without running it."""
    settings = campaign.program
    for pattern in settings.output:
        kind, first = format_of(pattern), "".join(settings.coordinates[:1]).lower()
        has_times = kind in ("npy", "npz", "hdf5") or (kind == "csv" and first in ("t", "time"))
        has_times &= not settings.mesh
        if campaign.problem.kind == "transient" and not (has_times or NUMBERED.search(pattern)):
            column = "" if settings.mesh else " list a time column first,"
            fix = f'put * or {{time}} in it,{column} or set problem.kind = "steady"'
            raise CampaignError(f"{pattern} is one frame", fix, key="program.output")
    for name in campaign.problem.units if settings.fields else ():
        if name not in settings.fields:
            cause = f'"{name}" is not in program.fields'
            raise CampaignError(cause, suggest(name, settings.fields), key="problem.units")
    try:
        Case(campaign).check()
    except OSError as error:
        cause = f"{error.filename} cannot be read: {error.strerror}"
        fix = "correct the path; in a campaign file it starts from that file's folder"
        raise CampaignError(cause, fix, key="program.case") from None


def check_commands(campaign: Campaign) -> None:
    """Look for the scratch and the commands, if the solvers will run here and with this PATH."""
    resources, python = campaign.cluster.resources("solvers"), campaign.problem.python
    if campaign.cluster.scheduler != "local" or resources.modules or resources.setup:
        return
    if resources.container or "PATH" in campaign.program.environment:
        return
    new_scratch(campaign).cleanup()
    key, values = "problem.python" if python else "program.commands", values_of(campaign, {})
    for index, command in enumerate([python] if python else campaign.program.commands):
        name = filled(words_of(command)[0], values)
        if "/" in name and not Path(name).is_absolute():
            if index:  # An earlier command may make it.
                continue
            home = folder_of(campaign) if python else campaign.program.case or os.devnull
            found = shutil.which(Path(home, name))
        else:
            found = shutil.which(name)
        if not found and "{{" not in name:
            fix = "build or install it; one beside the campaign file is {{ folder }}/NAME"
            raise CampaignError(f"there is no program {name} to run", fix, key=key)
