"""Steady flow past a cylinder in a channel, by Taylor-Hood elements and Newton's method.

At x = y = 0.2 and radius = 0.05 this is the benchmark DFG 2D-1 (Schäfer and Turek, 1996).
"""

from dataclasses import replace

import numpy as np
import skfem
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay
from skfem.models import laplace

from ogas_hpc import Frame

LENGTH, HEIGHT, VISCOSITY, PEAK_INFLOW = 2.2, 0.41, 1e-3, 0.3


def simulate(point, resolution=24):
    """`resolution` is the number of elements around the cylinder; all others scale with it."""
    centre, radius = np.array([[point["x"]], [point["y"]]]), point["radius"]
    basis = skfem.Basis(mesh_around(centre, radius, resolution), skfem.ElementTriP2(), intorder=4)
    outwards = basis.doflocs - centre
    distance = np.hypot(*outwards)
    normal, wall = outwards / distance, distance < radius * (1 + 1e-9)
    (u, v), p, force = solve(basis, wall)

    # Simpson's rule: the middle of an edge stands for twice as much of the wall as its ends.
    middle = np.arange(basis.N) >= basis.mesh.nvertices
    length = wall * (1 + middle) * 2 * np.pi * radius / resolution / 3
    # The wall's pressure and shear come from its reactions, which converge faster than gradients.
    p[wall] = -(force * normal).sum(0)[wall] / length[wall]
    # The shear on the wall is continued into the flow, where it fades, to make it a smooth field.
    angle, tangent = np.arctan2(*normal[::-1]), np.array([-normal[1], normal[0]])
    shear = (force * tangent).sum(0)[wall] / length[wall]
    shear = np.interp(angle, angle[wall], shear, period=2 * np.pi) * radius / distance
    yield Frame(
        {"u": u, "v": v, "p": p, "tau_x": shear * tangent[0], "tau_y": shear * tangent[1]},
        positions=basis.doflocs.T,
        weights=np.bincount(basis.element_dofs.ravel(), np.tile(basis.dx.sum(1) / 6, 6)),
        features={"normal": normal.T, "length": length},
        regions={"cylinder": wall},
    )


def mesh_around(centre, radius, resolution):
    """Curved triangles, on rings that widen away from the cylinder."""
    turn = 2 * np.pi / resolution
    near = centre[0, 0] + 0.2  # The wake is meshed up to `end`, then stretched from here on.
    end = near + 0.5

    def spacing(distance):
        return turn * np.minimum(distance, 0.06 + distance / 4)

    def walk(start, stop):
        """Nodes along a side of the channel, each about one spacing from the last."""
        fine = np.linspace(start, stop, 200).T
        steps = np.cumsum(np.hypot(*np.diff(fine)) / spacing(np.hypot(*(fine - centre)))[1:])
        marks = np.linspace(0, steps[-1], max(2, round(1.2 * steps[-1])), endpoint=False)
        return np.array([np.interp(marks, [0, *steps], axis) for axis in fine])

    rings, distance = [], radius
    while distance < end:
        count = round(2 * np.pi * distance / spacing(distance)) if rings else resolution
        angles = 2 * np.pi * (np.arange(count) + len(rings) / 2) / count
        x, y = ring = centre + distance * np.array([np.cos(angles), np.sin(angles)])
        clearance = np.min([x, end - x, y, HEIGHT - y], axis=0)
        rings.append(ring[:, clearance > 0.4 * spacing(distance)] if rings else ring)
        distance += spacing(distance) * min(0.9, 0.5 + 0.2 * (distance / radius - 1))
    corners = [(0, 0), (end, 0), (end, HEIGHT), (0, HEIGHT), (0, 0)]
    nodes = np.hstack([*rings, *map(walk, corners, corners[1:])])
    triangles = Delaunay(nodes.T).simplices
    triangles = triangles[(triangles >= resolution).any(axis=1)]  # Not those in the cylinder.
    nodes[0] += (LENGTH - end) * (np.maximum(nodes[0] - near, 0) / (end - near)) ** 2

    mesh = skfem.MeshTri2.from_mesh(skfem.MeshTri(nodes, triangles.T.copy()))
    places = mesh.doflocs.copy()
    middles = mesh.nvertices + np.flatnonzero((mesh.facets < resolution).all(axis=0))
    outwards = places[:, middles] - centre
    places[:, middles] = centre + radius * outwards / np.hypot(*outwards)
    return replace(mesh, doflocs=places)


def solve(basis, wall):
    """The velocity and pressure at each node, and the force that the flow puts on it."""
    size, linear = basis.N, basis.with_element(skfem.ElementTriP1())
    viscous = VISCOSITY * laplace.assemble(basis)
    bx = skfem.BilinearForm(lambda u, q, _: -u.grad[0] * q).assemble(basis, linear)
    by = skfem.BilinearForm(lambda u, q, _: -u.grad[1] * q).assemble(basis, linear)
    stokes = sparse.bmat([[viscous, None, bx.T], [None, viscous, by.T], [bx, by, None]], "csr")

    x, y = basis.doflocs
    held = wall | (np.min([x, y, HEIGHT - y], axis=0) < 1e-9)
    free = np.flatnonzero(np.concatenate([~held, ~held, np.ones(linear.N, bool)]))
    state = np.zeros(stokes.shape[0])
    state[:size] = ~wall * 4 * PEAK_INFLOW * y * (HEIGHT - y) / HEIGHT**2
    # With no zero on its diagonal the matrix needs no pivoting. The residual stays exact.
    nudged = stokes - 1e-10 * sparse.eye(len(state))

    convection, change = Convection(basis, len(state)), np.inf
    for _ in range(40):
        residual = stokes @ state + convection.residual(state)
        if change < 1e-6:
            p = state[2 * size :]
            p = np.concatenate([p, p[basis.mesh.facets].mean(axis=0)])
            return state[: 2 * size].reshape(2, -1), p, -residual[: 2 * size].reshape(2, -1)
        if change > 0.03:  # Close to the solution, the last factors are good enough.
            jacobian = (nudged + convection.jacobian(state))[free][:, free].tocsc()
            factors = splu(jacobian, "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
        step = factors.solve(residual[free])
        state[free] -= step
        change = np.abs(step).max()
    raise FloatingPointError("Newton's method did not converge")


class Convection:
    """The term (u . grad) u, for all elements at once: a form would loop over pairs of nodes."""

    def __init__(self, basis, unknowns):
        self.values = np.stack([np.asarray(each[0]) for each in basis.basis], axis=-1)
        self.slopes = np.stack([each[0].grad for each in basis.basis], axis=-1)
        self.tests = (self.values * basis.dx[..., None]).swapaxes(1, 2)
        self.dofs = np.array([basis.element_dofs.T, basis.element_dofs.T + basis.N])
        self.unknowns = unknowns

    def _flow(self, state):
        """The velocity, [i], and its slopes, [i, j], at each element's quadrature points."""
        local = state[self.dofs][..., None]
        return self.values @ local, self.slopes @ local[:, None]

    def residual(self, state):
        velocity, slopes = self._flow(state)
        local = self.tests @ (slopes * velocity).sum(axis=1)
        return np.bincount(self.dofs.ravel(), local.ravel(), self.unknowns)

    def jacobian(self, state):
        velocity, slopes = self._flow(state)
        local = self.tests @ (slopes * self.values)
        local[[0, 1], [0, 1]] += self.tests @ (velocity * self.slopes).sum(axis=0)
        rows, columns = np.broadcast_arrays(self.dofs[:, None, ..., None], self.dofs[:, :, None])
        entries = local.ravel(), (rows.ravel(), columns.ravel())
        return sparse.csr_matrix(entries, shape=(self.unknowns, self.unknowns))
