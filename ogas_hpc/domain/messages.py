"""What the coordinator and the other processes say to each other."""

from typing import Literal, TypeAlias

from msgspec import Struct

from ogas_hpc.domain.arrays import Array, State
from ogas_hpc.domain.peers import Address
from ogas_hpc.domain.problem import Problem, Shape
from ogas_hpc.domain.progress import Evaluation, Fill
from ogas_hpc.domain.simulation import Assignment, Attempt, Failure, Proposal, Scores

Transport: TypeAlias = Literal["mpi", "socket"]
Notice: TypeAlias = Literal["time limit", "terminated"]


class Message(Struct, frozen=True, tag=True):
    pass


# Any process


class Hello(Message):
    kind: Literal["node", "buffer", "rank", "worker", "sampler"]
    job: str
    index: int = 0


class Fault(Message):
    """The sender cannot go on. Trying again will not cure a `permanent` fault."""

    cause: str
    permanent: bool = False


class Leaving(Message):
    """The scheduler is about to end the sender's job."""

    notice: Notice


class Quit(Message):
    code: int = 0


# Workers


class Order(Message):
    assignments: list[Assignment]
    address: Address
    incarnation: int
    transport: Transport
    shape: Shape | None
    timeout: float | None


class FrameShape(Message):
    """From a worker, the shape and names that it sees. The answer has the campaign's."""

    shape: Shape
    fields: tuple[str, ...] = ()
    units: dict[str, str] = {}


class Finished(Message):
    attempt: Attempt
    frames: int
    seconds: float
    start_time: float | None = None
    end_time: float | None = None


class Failed(Message):
    attempt: Attempt
    failure: Failure
    detail: str
    log: str = ""


class Lost(Message):
    """The attempt ended through no known fault of its point."""

    attempt: Attempt
    detail: str
    cause: Literal["worker", "transport", "scheduler"] = "worker"


Outcome: TypeAlias = Finished | Failed | Lost


# Buffer services


class Restore(Message):
    checkpoint: str | None
    issued: int
    unfinished: list[int]


class Serving(Message):
    address: Address
    missing: list[int]
    """Done simulations whose frames could not be restored."""
    mpi_fault: str


class Drop(Message):
    attempt: Attempt


class Phase(Message):
    inputs_ended: bool
    steps_spent: bool


class Filled(Message):
    fill: Fill


class Flush(Message):
    """Put a held-out set on disk. The same message is the answer."""

    name: str


# Ranks


class Rendezvous(Message):
    address: Address


class Begin(Message):
    problem: Problem
    checkpoint: str | None
    rendezvous: Address | None


class Pace(Message):
    limit: int = 0
    """The step at which training waits for more simulations."""
    inputs_ended: bool = False
    held_out: int = 0
    """Validation simulations on disk, once the set is complete."""


class Progress(Message):
    step: int
    loss: float | None
    starving: bool
    """Training is within its limit, but has no data."""


class Scored(Message):
    scores: Scores


class Evaluated(Message):
    evaluation: Evaluation


# Checkpoints


class TakeSnapshot(Message):
    stop: bool


class Snapshot(Message):
    """The first rank has copied its state, and waits to be told where to save it."""

    step: int
    last: bool


class Save(Message):
    staging: str
    patience: float


class Saved(Message):
    parts: list[str]
    shards: list[str] = []


# The sampler


class Adopt(Message):
    """The state from which the sampler goes on."""

    state: State | None
    step: int


class ReportState(Message):
    pass


class SamplerState(Message):
    state: State


class JoinTunnel(Message):
    ticket: str


class Avoid(Message):
    units: Array


class Propose(Message):
    count: int


class Proposed(Message):
    generation: int
    proposals: list[Proposal]


class Generate(Message):
    count: int


class Generated(Message):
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
