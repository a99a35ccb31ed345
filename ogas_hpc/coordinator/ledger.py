"""Which simulation has which point, attempt and outcome. No I/O and no clock.

Ended simulations leave through `SimulationRecord` actions, so an event costs the same at any age.
"""

from collections import deque
from collections.abc import Iterator, Set
from typing import Any, Literal, TypeAlias

from msgspec import Struct, structs

from ogas_hpc.domain import Array, Assignment, Attempt, Proposal, SimulationRecord, State
from ogas_hpc.domain.messages import Drop, Failed, Finished, Lost


class Start(Struct, frozen=True):
    """Hand out the next new simulation."""

    proposal: Proposal
    step: int


class Retry(Struct, frozen=True):
    """Hand out a simulation that waits for another attempt: by default, the longest."""

    simulation: int | None = None


class Reopen(Struct, frozen=True):
    """A done simulation's frames are gone."""

    record: SimulationRecord


Event: TypeAlias = Start | Retry | Reopen | Finished | Failed | Lost
Action: TypeAlias = Assignment | Drop | SimulationRecord


class _Open(Struct):
    unit: Array
    source: str
    step: int
    attempts: int = 0
    losses: int = 0


class Ledger:
    def __init__(
        self,
        purpose: str,
        budget: int,
        max_attempts: int,
        done: Set[int] = frozenset(),
        failed: Set[int] = frozenset(),
    ) -> None:
        """`done` and `failed` are simulations that ended elsewhere, and are passed over."""
        self.purpose, self.budget, self._max_attempts = purpose, budget, max_attempts
        self._elsewhere = {simulation for simulation in done | failed if simulation < budget}
        self.done = len(self._elsewhere & done)
        self.failed = len(self._elsewhere) - self.done
        self.next_id = 0
        self._open: dict[int, _Open] = {}
        self._running: set[int] = set()
        self._waiting: deque[int] = deque()
        self._pass_over_ended()

    @property
    def running(self) -> int:
        return len(self._running)

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def unfinished(self) -> list[int]:
        return list(self._open)

    @property
    def ended(self) -> int:
        return self.done + self.failed

    @property
    def outstanding(self) -> int:
        """Simulations that have not ended."""
        return max(0, self.budget - self.ended)

    @property
    def complete(self) -> bool:
        return self.ended >= self.budget

    def retries(self) -> Iterator[tuple[int, Array]]:
        """The simulations that wait for another attempt, and their points."""
        return ((simulation, self._open[simulation].unit) for simulation in self._waiting)

    def apply(self, event: Event) -> list[Action]:
        match event:
            case Start(proposal, step) if self.next_id < self.budget:
                simulation = self.next_id
                self._open[simulation] = _Open(proposal.unit, proposal.source, step)
                self.next_id += 1
                self._pass_over_ended()
                return self._assign(simulation)
            case Retry(None) if self._waiting:
                return self._assign(self._waiting.popleft())
            case Retry(int(simulation)) if simulation in self._waiting:
                self._waiting.remove(simulation)
                return self._assign(simulation)
            case Reopen(record) if record.id not in self._open:
                self.done -= 1
                self._open[record.id] = _Open(
                    record.unit, record.source, record.step, record.attempts
                )
                self._waiting.append(record.id)
                return [self._record(record.id, "running")]
            case Finished() | Failed() | Lost() if self._is_running(event.attempt):
                return self._end(event)
        return []  # Reports can arrive late or twice.

    def state(self) -> State:
        entries = [{"id": key, **structs.asdict(entry)} for key, entry in self._open.items()]
        return {"next_id": self.next_id, "done": self.done, "failed": self.failed, "open": entries}

    def restore(self, state: State) -> None:
        """Take up a saved state. Its open attempts are gone, and wait to be tried again."""
        self.next_id, self.done, self.failed = state["next_id"], state["done"], state["failed"]
        entries = [dict(entry) for entry in state["open"]]
        self._open = {entry.pop("id"): _Open(**entry) for entry in entries}
        self._running, self._waiting = set(), deque(self._open)

    def _is_running(self, attempt: Attempt) -> bool:
        return (
            attempt.purpose == self.purpose
            and attempt.simulation in self._running
            and self._open[attempt.simulation].attempts == attempt.number
        )

    def _assign(self, simulation: int) -> list[Action]:
        entry = self._open[simulation]
        entry.attempts += 1
        self._running.add(simulation)
        attempt = Attempt(self.purpose, simulation, entry.attempts)
        return [Assignment(attempt, entry.unit), self._record(simulation, "running")]

    def _end(self, event: Finished | Failed | Lost) -> list[Action]:
        simulation = event.attempt.simulation
        self._running.remove(simulation)
        if isinstance(event, Finished):
            self.done += 1
            record = self._record(simulation, "done", **_findings(event))
            del self._open[simulation]
            return [record]
        if isinstance(event, Lost):
            entry = self._open[simulation]
            # A point can kill its worker, by taking all memory, but not a network or a scheduler.
            entry.losses += event.cause == "worker"
            if entry.losses < self._max_attempts:
                self._waiting.append(simulation)
                return [Drop(event.attempt)]
        self.failed += 1
        failed = event if isinstance(event, Failed) else Failed(event.attempt, "lost", event.detail)
        record = self._record(simulation, "failed", **_findings(failed))
        del self._open[simulation]
        return [Drop(event.attempt), record]

    def _record(
        self, simulation: int, state: Literal["running", "done", "failed"], **outcome: Any
    ) -> SimulationRecord:
        entry = self._open[simulation]
        return SimulationRecord(
            id=simulation,
            unit=entry.unit,
            source=entry.source,
            state=state,
            attempts=entry.attempts,
            step=entry.step,
            **outcome,
        )

    def _pass_over_ended(self) -> None:
        while self.next_id in self._elsewhere:
            self.next_id += 1


def _findings(outcome: Finished | Failed) -> dict[str, Any]:
    return {key: value for key, value in structs.asdict(outcome).items() if key != "attempt"}
