"""A force is right whichever way a solver's normals point, or it is refused."""

import numpy as np
import pytest
import torch
from msgspec.structs import astuple

from ogas_hpc.domain import CampaignError, Geometry
from ogas_hpc.physics import Laws, Quantities
from tests.physics.cases import POINT, arguments, batch_of, campaign_of, learner_of, problem_of
from tests.physics.test_quantities import UNITS, measured
from tests.points.test_cylinder import simulate

DRAG = {"region": "wall", "area": "area", "pressure": "p"}
PROBLEM = problem_of("p", kind="steady")


def around(layers, sign=1, thickness=1.0, points=64):
    """An ellipse, and rings of points at these distances from it. With p = x, the drag is minus
    the area inside."""
    angle = 2 * np.pi * np.arange(points) / points
    wall = np.stack([np.cos(angle), thickness * np.sin(angle)])
    normal = np.stack([thickness * np.cos(angle), np.sin(angle)])
    stretch = np.hypot(*normal)
    normal /= stretch
    positions = np.hstack([wall + distance * normal for distance in (0, *layers)])
    on = np.arange(positions.shape[1]) < points
    rows = np.tile([*(sign * normal), 2 * np.pi * stretch / points], 1 + len(layers)) * on
    return Geometry(positions, rows, on[None], np.ones(len(on)))


def drag(mesh, **settings):
    return measured(PROBLEM, {"drag": DRAG | settings}, mesh.positions[None, :1], mesh)["drag"]


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("thickness", [1, 0.05])
def test_normals_are_turned_out_of_the_body(sign, thickness):
    mesh = around([0.01, 0.03, 0.1, 0.5], sign, thickness)
    assert drag(mesh) == pytest.approx(-np.pi * thickness)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_body_of_a_flow_in_a_tank_is_around_it(sign):
    assert drag(around([-0.1, -0.3], sign)) == pytest.approx(np.pi)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_coarse_finite_element_mesh_shows_its_side(sign):
    [frame] = simulate({"x": 0.2, "y": 0.2, "radius": 0.05}, resolution=10)
    rows = np.vstack([sign * frame.features["normal"].T, frame.features["length"]])
    mesh = Geometry(frame.positions.T, rows, frame.regions["cylinder"][None], frame.weights)
    assert drag(mesh) == pytest.approx(-np.pi * 0.05**2, rel=0.01)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("layers", [[], [-0.05, 0.1]], ids=["surface alone", "both sides"])
def test_a_mesh_that_cannot_tell_needs_to_be_told(layers, sign):
    mesh = around(layers, sign)
    with pytest.raises(CampaignError, match=r"quantities\.drag\.outward"):
        drag(mesh)
    assert drag(mesh, outward=sign > 0) == pytest.approx(-np.pi)


def test_normals_that_point_both_ways_are_refused():
    mesh = around([0.1])
    mesh.features[:2, :32] *= -1
    with pytest.raises(CampaignError, match="which way the normals point"):
        drag(mesh)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_whole_mesh_overrules_drawn_points_that_lie_beyond_a_thin_body(sign):
    mesh = around([0.01, 0.5], sign, thickness=0.05)
    x, y = mesh.positions
    # The upper wall, and of the fluid only what is under the body.
    drawn = np.flatnonzero(np.where(mesh.regions[0], y > 0.02, y < -0.02))
    part = Geometry(*(rows[..., drawn] for rows in astuple(mesh)))
    laws = Laws.declared(campaign_of(PROBLEM, quantities={"drag": DRAG}))
    validation = Quantities(PROBLEM, Laws.model_validate(laws))
    signal = validation.only("drag")
    frames, nodes = torch.tensor(x)[None, None], np.ones(len(drawn))
    signal.measure(frames[..., drawn], UNITS, part, nodes)
    validation.measure(frames, UNITS, mesh)
    exact = -sign * (x * mesh.features[0] * mesh.features[2])[drawn].sum()
    assert signal.measure(frames[..., drawn], UNITS, part, nodes).item() == pytest.approx(exact)
    assert exact < 0


def learner_on(mesh):
    batch = batch_of(np.tile(mesh.positions[:1], (4, 1, 1, 1)), geometry=mesh)
    force = {"drag": DRAG | {"kind": "drag"}}
    settings = {"surrogate": {"features": [], "model": "mlp"}, "sampler": {"signal": "drag"}}
    return learner_of(PROBLEM, batch, quantities=force, **settings), batch


@pytest.mark.parametrize("sign", [1, -1])
def test_a_prediction_turns_the_normals_that_it_is_given(sign):
    learner, batch = learner_on(around([0.2], -1, points=32))
    learner.train(batch)
    learner.train(batch)
    mesh = around([0.2], sign, points=32)
    prediction = learner.surrogate.predict(POINT, **arguments(mesh))
    exact = -(prediction.mean[0] * sign * mesh.features[0] * mesh.features[2]).sum()
    assert prediction.quantities["drag"] == pytest.approx(exact, rel=1e-3)
    assert exact != 0


def test_a_surface_alone_is_refused_before_the_first_step():
    with pytest.raises(CampaignError, match="none lies off the surface"):
        learner_on(around([]))
