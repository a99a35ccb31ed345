"""What a rollback to an older checkpoint must not undo."""

from msgspec import Struct
from msgspec.structs import replace

from ogas_hpc.domain import MeshKind, Problem, Shape
from ogas_hpc.domain.messages import FrameShape


class Journal(Struct, kw_only=True):
    incarnation: int = 0
    job: str = ""
    """The trainer job that leads the campaign."""
    open: bool = False
    """The incarnation has not ended in good order."""
    failures: int = 0
    """Incarnations that broke since the last progress."""
    starts: int = 0
    """Incarnations of any kind since the last progress."""
    cause: str = ""
    """Why the last incarnation broke."""
    shape: Shape | None = None
    mesh: MeshKind | None = None
    fields: tuple[str, ...] = ()
    units: dict[str, str] = {}
    best: tuple[float, int, float] | None = None
    """The lowest held-out error, with its step and the GPU hours spent by then."""
    mpi_fault: str = ""
    """Why `auto` gave up MPI."""

    def begin(self, job: str) -> None:
        self.failures += self.open
        self.incarnation += 1
        self.starts += 1
        self.job, self.open = job, True

    def agree(self, seen: FrameShape) -> FrameShape:
        """The first frame that any worker sees settles what all frames are like."""
        if not self.shape:
            self.shape, self.mesh = seen.shape, seen.mesh
        if seen.shape == self.shape and not self.fields:
            self.fields, self.units = seen.fields, seen.units
        return FrameShape(self.shape, self.fields, mesh=self.mesh)

    def seen(self, problem: Problem) -> Problem:
        """With what its frames have shown, if any has come."""
        if not self.shape:
            return problem
        return replace(
            problem, shape=self.shape, mesh=self.mesh, fields=self.fields, units=self.units
        )

    def note_progress(self) -> None:
        self.failures = self.starts = 0
        self.cause = ""
