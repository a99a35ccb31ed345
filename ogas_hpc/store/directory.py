"""The campaign directory: where everything lies, and its small files."""

import os
import secrets
import time
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
from pydantic import ValidationError

from ogas_hpc.config import Campaign, relocate
from ogas_hpc.domain import CampaignError, Credentials, Endpoint, SimulationRecord, Status
from ogas_hpc.store.checkpoints import Checkpoints
from ogas_hpc.store.files import read_replaced, write_atomically
from ogas_hpc.store.journal import Journal
from ogas_hpc.store.simulations import read_log

FORMAT = 1
VALIDATION = "validation"
GENERATED = "generated"
CALIBRATION = "calibration"
_SPARE_BYTES = 2**17

Record = TypeVar("Record")


class _Manifest(msgspec.Struct):
    format: int
    identity: str
    source: str
    origin: str
    settings: msgspec.Raw


class CampaignDirectory:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).absolute()
        self.buffer = self.path / "buffer"
        self.simulation_log = self.path / "simulations.log"
        self.cancel_request = self.path / "cancel"
        self.pulse = self.path / "pulse"
        """Touched by the trainer job for as long as it can act."""
        self.watch = self.path / "watch"
        """Touched by the waiting job whose turn it is to ask the scheduler about the trainer."""
        self.spare = self.path / "spare"
        """Room held back, so that a full disk can still be reported."""
        manifest = self._read("campaign.json", _Manifest)
        if manifest is None:
            raise CampaignError(
                "this is not a campaign directory: it has no campaign.json",
                "give the directory that ogas-submit printed",
                file=path,
            )
        if manifest.format > FORMAT:
            raise CampaignError(
                f"it has format {manifest.format}; this version reads up to {FORMAT}",
                "upgrade ogas-hpc",
                file=path,
            )
        self._manifest = manifest
        self.identity = manifest.identity
        self.source = Path(manifest.source)
        """The campaign file, as it was submitted."""
        self.origin = Path(manifest.origin)
        """Where this directory was when it was last submitted."""

    @classmethod
    def create(cls, path: Path, campaign: Campaign, source: Path) -> Self:
        """Start a campaign in `path`. Raise FileExistsError if it holds one."""
        path.mkdir(parents=True, exist_ok=True)
        with open(path / "secret", "xb", opener=_owner_only) as file:
            file.write(secrets.token_hex(32).encode())
        _write_manifest(path, secrets.token_hex(8), source, campaign)
        directory = cls(path)
        directory._await_start(Status(), campaign)
        return directory

    def reopen(self, campaign: Campaign) -> None:
        """Prepare a resume, with new settings and a clean record of failures."""
        _write_manifest(self.path, self.identity, self.source, campaign)
        self.campaign = campaign
        self.cancel_request.unlink(missing_ok=True)
        self._forget_leads()
        (self.path / "endpoint.json").unlink(missing_ok=True)
        journal = self.journal()
        journal.note_progress()
        journal.open, journal.mpi_fault = False, ""
        self.write_journal(journal)
        self._await_start(self.status(), campaign)

    @cached_property
    def campaign(self) -> Campaign:
        try:
            return Campaign.model_validate_json(bytes(self._manifest.settings))
        except ValidationError as error:
            key = ".".join(map(str, error.errors()[0]["loc"]))
            cause = "this version of ogas-hpc does not understand that stored setting"
            fix = "upgrade to the version that made the campaign"
            raise CampaignError(cause, fix, file=self.path, key=key) from None

    def relocated(self) -> Campaign:
        """The settings, with users' files where they are now, if they moved along with it."""
        return relocate(self.campaign, self.origin, self.path)

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path, keep=self.campaign.checkpoint.keep)

    def held_out(self, name: str) -> Path:
        shared = self.campaign.validation.directory
        return Path(shared) if shared and name == VALIDATION else self.path / "held-out" / name

    def credentials(self, incarnation: int) -> Credentials:
        return Credentials(self.identity, (self.path / "secret").read_bytes(), incarnation)

    def claim_lead(self, run: str) -> bool:
        """Say whether this process is the first to lead that run of a trainer job."""
        self._forget_leads(but=f"lead-{run}")
        try:
            (self.path / f"lead-{run}").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def last_pulse(self) -> float:
        return self.pulse.stat().st_mtime if self.pulse.exists() else 0.0

    def status(self) -> Status:
        return self._read("status.json", Status) or Status()

    def write_status(self, status: Status) -> None:
        status.updated = time.time()
        self._write("status.json", status)

    def journal(self) -> Journal:
        return self._read("journal.json", Journal) or Journal()

    def superseded(self, journal: Journal) -> bool:
        """Whether a newer trainer has taken over from the one that keeps `journal`."""
        return self.journal().incarnation != journal.incarnation

    def write_journal(self, journal: Journal) -> None:
        self._write("journal.json", journal)

    def endpoint(self) -> Endpoint | None:
        return self._read("endpoint.json", Endpoint)

    def write_endpoint(self, endpoint: Endpoint) -> None:
        self._write("endpoint.json", endpoint)

    def simulations(self) -> list[SimulationRecord]:
        """The training simulations, in the order handed out."""
        return list({record.id: record for record in read_log(self.simulation_log)}.values())

    def append_metrics(self, **values: Any) -> None:
        with (self.path / "metrics.jsonl").open("ab") as file:
            file.write(msgspec.json.encode({"time": time.time(), **values}) + b"\n")

    def _forget_leads(self, but: str = "") -> None:
        for claim in self.path.glob("lead-*"):
            if claim.name != but:
                claim.unlink(missing_ok=True)

    def _await_start(self, status: Status, campaign: Campaign) -> None:
        status.state, status.reason, status.log = "pending", "", ""
        status.steps = campaign.budget.steps
        status.simulations.budget = campaign.budget.simulations
        self.write_status(status)
        self.spare.write_bytes(secrets.token_bytes(_SPARE_BYTES))

    def _read(self, name: str, kind: type[Record]) -> Record | None:
        try:
            return msgspec.json.decode(read_replaced(self.path / name), type=kind)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except msgspec.DecodeError as error:
            raise CampaignError(
                f"it is damaged: {error}",
                "restore the file from a copy of the campaign",
                file=self.path / name,
            ) from error

    def _write(self, name: str, record: object) -> None:
        write_atomically(self.path / name, msgspec.json.encode(record))


def _write_manifest(path: Path, identity: str, source: Path, campaign: Campaign) -> None:
    settings = msgspec.Raw(campaign.model_dump_json())
    manifest = _Manifest(FORMAT, identity, str(source.absolute()), str(path.absolute()), settings)
    write_atomically(path / "campaign.json", msgspec.json.format(msgspec.json.encode(manifest)))


def _owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
