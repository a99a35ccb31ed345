"""Whether `[physics]` and `[quantities]` fit the problem and its frames."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from ogas_hpc.config.base import suggest
from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.faults import Faults
from ogas_hpc.config.physics import PhysicsSettings
from ogas_hpc.config.quantities import QuantitySettings
from ogas_hpc.config.rules import LEAVE, faults
from ogas_hpc.domain import CampaignError, Problem, Real


def check_physics(campaign: Campaign, problem: Problem) -> None:
    """Check names against as much of the problem as is known."""
    physics = campaign.physics
    found = list(_parameter_faults(physics, problem))
    if problem.shape is not None:
        found += _physics_faults(physics, problem)
        found += _quantity_faults(campaign.quantities, problem)
    if problem.mesh and (physics.equation or physics.divergence_free):
        found += faults(
            ("training.compile", campaign.training.compile,
             "torch cannot train a compiled model through its derivatives in space", LEAVE),
            ("fidelity.method", problem.levels and campaign.fidelity.method == "delta",
             "a correction hides the cheap model from derivatives in space", 'use "flag"'),
            ("surrogate.model", problem.kind != "steady" and campaign.surrogate.model == "mlp",
             "its divergence-free change could not depend on the state", 'use "transolver"'),
        )  # fmt: skip
    for fault in found:
        fault.file = campaign.file
    if found:
        raise Faults(found)


def _parameter_faults(physics: PhysicsSettings, problem: Problem) -> Iterator[CampaignError]:
    told, what = problem.conditioning, "parameter that the surrogate is told"
    yield from _unknown("physics.vary", physics.vary or (), told, what)
    named = [length for length in physics.lengths or () if isinstance(length, str)]
    yield from _unknown("physics.lengths", named, told, what)
    for name in set(named) & set(told):
        kind = problem.space.parameters[name]
        if not (isinstance(kind, Real) and kind.low > 0 and not kind.size):
            fix = "name a parameter that is one positive number"
            yield CampaignError(f"{name} is not a length", fix, key="physics.lengths")
    if named and physics.divergence_free and len(set(physics.lengths or ())) > 1:
        cause = "a divergence-free velocity needs a grid whose proportions are fixed"
        fix = "give numbers, or one parameter for all axes"
        yield CampaignError(cause, fix, key="physics.lengths")


def _physics_faults(physics: PhysicsSettings, problem: Problem) -> Iterator[CampaignError]:
    mesh, fields = problem.mesh, problem.channels
    yield from _unknown("physics.conserved", physics.conserved, fields, "field")
    if physics.divergence_free:
        yield from _vector("physics.divergence_free", physics.divergence_free, problem)
    if physics.lengths:
        yield from _one_an_axis("physics.lengths", physics.lengths, problem)
    for vector in physics.vectors if mesh else ():
        if vector in fields:
            fix = 'give each vector\'s fields in a list of their own, as in [["u", "v"]]'
            yield CampaignError(f'"{vector}" is one field', fix, key="physics.vectors")
        elif isinstance(vector, str):
            yield from _vector_feature("physics.vectors", vector, problem)
        else:
            yield from _vector("physics.vectors", vector, problem)
    turning = [name for vector in physics.vectors if isinstance(vector, list) for name in vector]
    velocity, cells = physics.divergence_free, (problem.shape or ())[1:]
    yield from faults(
        ("physics.lengths", mesh and physics.lengths, "a mesh has positions", LEAVE),
        ("physics.differences", mesh and physics.differences, "it is for grids", LEAVE),
        ("physics.differences", physics.differences == "spectral" and not problem.periodic,
         "the grid is not periodic", 'set problem.periodic = true, or use "central"'),
        ("problem.centred", physics.differences == "staggered" and not (mesh or problem.periodic
         or problem.centred), "a staggered grid is one of cells", "set it to true"),
        ("physics.symmetry", physics.symmetry and not mesh, "it is for meshes", LEAVE),
        ("physics.divergence_free", velocity and _dimensions(problem) not in (2, 3),
         "it is for two or three dimensions", LEAVE),
        ("physics", (velocity or physics.equation) and min(cells, default=3) < 3,
         f"a grid of {cells} has an axis too short for derivatives", "drop that axis from frames"),
        ("physics.conserved", set(physics.conserved) & set(velocity) and not problem.periodic
         and physics.differences == "staggered", "between walls, correcting a velocity's total "
         "would give it a divergence", "leave the velocity out"),
        ("physics.vectors", len(set(turning)) < len(turning), "a field is in two vectors",
         "name each once"),
        ("physics.vectors", physics.euclidean and velocity and velocity not in physics.vectors,
         "the divergence-free velocity is not among them", f"add {velocity}"),
        ("physics.conserved", any(len({name in physics.conserved for name in vector}) > 1
         for vector in physics.vectors if isinstance(vector, list)),
         "conserving only part of a vector breaks the symmetry", "name all of it, or none"),
        ("physics.equation", physics.equation and mesh and problem.kind != "steady",
         "a state on a mesh has no derivatives, so only steady equations work there", LEAVE),
    )  # fmt: skip


def _quantity_faults(
    quantities: Mapping[str, QuantitySettings], problem: Problem
) -> Iterator[CampaignError]:
    mesh, dimensions = problem.mesh, _dimensions(problem)
    for name, quantity in quantities.items():
        table, force = f"quantities.{name}", quantity.kind in ("drag", "lift", "moment")
        for key, known, what in (
            ("field", problem.channels, "field"),
            ("pressure", problem.channels, "field"),
            ("region", mesh.regions if mesh else (), "region"),
            ("area", mesh.features if mesh else (), "feature"),
        ):
            given = getattr(quantity, key)
            yield from _unknown(f"{table}.{key}", [given] if given else [], known, what)
        for key in ("shear", "velocity"):
            if given := getattr(quantity, key):
                yield from _vector(f"{table}.{key}", given, problem)
        for key in ("direction", "about"):
            if isinstance(given := getattr(quantity, key), list):
                yield from _one_an_axis(f"{table}.{key}", given, problem)
        if mesh and (quantity.pressure or quantity.velocity):
            yield from _vector_feature(f"{table}.normal", quantity.normal, problem)
        surface = force or quantity.kind == "flux"
        yield from faults(
            (table, force and not (mesh and dimensions in (2, 3)), "forces are taken over a "
             "surface of a mesh, in two or three dimensions", 'use function = "file.py:density"'),
            (f"{table}.area", mesh and surface and quantity.region and not quantity.area,
             "a region's weights are volumes, and a surface needs its own measure",
             "name the feature with the length or area that each point stands for"),
            (f"{table}.direction", quantity.kind == "moment" and quantity.direction
             and dimensions == 2, "a moment in a plane has no axis to choose", LEAVE),
            (f"{table}.axis", not mesh and quantity.axis >= dimensions,
             f"the grid has {dimensions} axes", "count them from 0"),
            (table, mesh and (quantity.axis or quantity.at != 0.5), "axis and at are for grids",
             "name a region of the mesh"),
        )  # fmt: skip


def _dimensions(problem: Problem) -> int:
    return problem.mesh.dimensions if problem.mesh else len(problem.shape or ()) - 1


def _unknown(
    key: str, names: Iterable[str], known: Collection[str], what: str
) -> Iterator[CampaignError]:
    for name in names:
        if name not in known:
            fix = suggest(name, known) if known else f"{LEAVE}: there are none"
            yield CampaignError(f'there is no {what} called "{name}"', fix, key=key)


def _one_an_axis(key: str, given: Sequence[object], problem: Problem) -> Iterator[CampaignError]:
    if len(given) != (axes := _dimensions(problem)):
        cause = f"it has {len(given)} entries, and the frames have {axes} dimensions"
        yield CampaignError(cause, "give one for each axis, in the axes' order", key=key)


def _vector(key: str, names: Sequence[str], problem: Problem) -> Iterator[CampaignError]:
    yield from _unknown(key, names, problem.channels, "field")
    yield from _one_an_axis(key, names, problem)
    if len(set(names)) < len(names):
        yield CampaignError("a field is named twice", "give one for each axis", key=key)


def _vector_feature(key: str, name: str, problem: Problem) -> Iterator[CampaignError]:
    assert problem.mesh
    features, axes = problem.mesh.features, problem.mesh.dimensions
    if f"{name}_{axes - 1}" not in features or f"{name}_{axes}" in features:
        fix = f'give the frames features={{"{name}": an array of shape (points, {axes})}}'
        yield CampaignError(f'the mesh has no vector feature "{name}"', fix, key=key)
