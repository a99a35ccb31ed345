"""The words of the product, as plain records."""

from ogas_hpc.domain.arrays import Array, State, decoder, encode
from ogas_hpc.domain.errors import CampaignError
from ogas_hpc.domain.mesh import Drawn, Geometry, MeshKind
from ogas_hpc.domain.peers import Address, Credentials, Endpoint
from ogas_hpc.domain.problem import Problem, Shape
from ogas_hpc.domain.progress import CampaignState, Counts, Evaluation, Fill, Role, Status
from ogas_hpc.domain.simulation import (
    TRAINING,
    Assignment,
    Attempt,
    Batch,
    Failure,
    Proposal,
    Scores,
    SimulationRecord,
    Trajectory,
)
from ogas_hpc.domain.space import Choice, Integer, Parameter, Point, Real, Space

__all__ = [
    "TRAINING", "Address", "Array", "Assignment", "Attempt", "Batch", "CampaignError",
    "CampaignState", "Choice", "Counts", "Credentials", "Drawn", "Endpoint", "Evaluation",
    "Failure", "Fill", "Geometry", "Integer", "MeshKind", "Parameter", "Point", "Problem",
    "Proposal", "Real", "Role", "Scores", "Shape", "SimulationRecord", "Space", "State", "Status",
    "Trajectory", "decoder", "encode",
]  # fmt: skip
