"""What the coordinator and the other processes say to each other."""

from typing import Literal, TypeAlias

from msgspec import Struct

from ogas_hpc.domain.arrays import Array, State
from ogas_hpc.domain.mesh import MeshKind
from ogas_hpc.domain.peers import Address
from ogas_hpc.domain.problem import Problem, Shape
from ogas_hpc.domain.progress import Evaluation, Fill
from ogas_hpc.domain.scorecard import Scorecard
from ogas_hpc.domain.simulation import Assignment, Attempt, Failure, Proposal, Scores

Transport: TypeAlias = Literal["mpi", "socket"]
Notice: TypeAlias = Literal["time limit", "terminated"]


class Message(Struct, frozen=True, tag=True):
    pass


# Any process


class Hello(Message, frozen=True):
    kind: Literal["node", "buffer", "rank", "worker", "sampler"]
    job: str
    index: int = 0
    pool: str = ""
    """A worker's: the level whose own resources it runs on, if any."""


class Fault(Message, frozen=True):
    """The sender cannot go on. Trying again will not cure a `permanent` fault."""

    cause: str
    permanent: bool = False


class Leaving(Message, frozen=True):
    """The scheduler is about to end the sender's job."""

    notice: Notice


class Quit(Message, frozen=True):
    code: int = 0


# Workers


class Order(Message, frozen=True):
    assignments: list[Assignment]
    address: Address
    incarnation: int
    transport: Transport
    shape: Shape | None
    timeout: float | None


class FrameShape(Message, frozen=True):
    """From a worker, the shape and names that it sees. The answer has the campaign's."""

    shape: Shape
    fields: tuple[str, ...] = ()
    units: dict[str, str] = {}
    mesh: MeshKind | None = None


class Finished(Message, frozen=True):
    attempt: Attempt
    frames: int
    seconds: float
    start_time: float | None = None
    end_time: float | None = None


class Failed(Message, frozen=True):
    attempt: Attempt
    failure: Failure
    detail: str
    log: str = ""


class Lost(Message, frozen=True):
    """The attempt ended through no known fault of its point."""

    attempt: Attempt
    detail: str
    cause: Literal["worker", "transport", "scheduler"] = "worker"


Outcome: TypeAlias = Finished | Failed | Lost


# Buffer services


class Restore(Message, frozen=True):
    checkpoint: str | None
    issued: int
    unfinished: list[int]


class Serving(Message, frozen=True):
    address: Address
    missing: list[int]
    """Done simulations whose frames could not be restored."""
    mpi_fault: str


class Drop(Message, frozen=True):
    attempt: Attempt


class Phase(Message, frozen=True):
    inputs_ended: bool
    steps_spent: bool


class Filled(Message, frozen=True):
    fill: Fill


class Flush(Message, frozen=True):
    """Put a held-out set on disk. The same message is the answer."""

    name: str


# Ranks


class Rendezvous(Message, frozen=True):
    address: Address


class Begin(Message, frozen=True):
    problem: Problem
    checkpoint: str | None
    rendezvous: Address | None


class Pace(Message, frozen=True):
    limit: int = 0
    """The step at which training waits for more simulations."""
    inputs_ended: bool = False
    held_out: int = 0
    """Validation simulations on disk, once the set is complete."""
    calibration: int | None = None
    """Calibration simulations on disk, once both sets are complete."""
    enough: bool = False
    """Training ends where it is, short of its budget."""


class Progress(Message, frozen=True):
    step: int
    loss: float | None
    starving: bool
    """Training is within its limit, but has no data."""
    over: bool = False
    """No more steps will be taken."""
    calibrated: bool = False


class Scored(Message, frozen=True):
    scores: Scores


class Evaluated(Message, frozen=True):
    evaluation: Evaluation
    scorecard: Scorecard | None = None


# Checkpoints


class TakeSnapshot(Message, frozen=True):
    stop: bool


class Snapshot(Message, frozen=True):
    """The first rank has copied its state, and waits to be told where to save it."""

    step: int
    last: bool


class Save(Message, frozen=True):
    staging: str
    patience: float


class Saved(Message, frozen=True):
    parts: list[str]
    shards: list[str] = []


# The sampler


class Adopt(Message, frozen=True):
    """The state from which the sampler goes on."""

    state: State | None
    step: int


class ReportState(Message, frozen=True):
    pass


class SamplerState(Message, frozen=True):
    state: State


class JoinTunnel(Message, frozen=True):
    ticket: str


class Avoid(Message, frozen=True):
    units: Array


class Propose(Message, frozen=True):
    count: int


class Proposed(Message, frozen=True):
    generation: int
    proposals: list[Proposal]


class Generate(Message, frozen=True):
    count: int


class Generated(Message, frozen=True):
    units: Array


Report: TypeAlias = (
    Hello | Fault | Leaving | FrameShape | Finished | Failed | Lost | Serving | Filled | Flush
    | Rendezvous | Progress | Scored | Evaluated | Snapshot | Saved | SamplerState | Proposed
    | Generated
)  # fmt: skip
"""All that the coordinator hears."""

Command: TypeAlias = (
    Quit | Order | FrameShape | Restore | Drop | Phase | Flush | Begin | Pace | TakeSnapshot | Save
    | Adopt | ReportState | JoinTunnel | Scored | Avoid | Propose | Generate
)  # fmt: skip
"""All that it says."""
