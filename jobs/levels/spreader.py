"""Three chips on a cooled heat spreader with a copper core. The result is their temperatures.

Steady conduction in three dimensions, by second-order finite volumes and conjugate gradients.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

import ogas_hpc

CHIPS = {"processor": (0.3, 0.35), "memory": (0.7, 0.3), "regulator": (0.55, 0.75)}
CHIP_SIZE = 0.07


def simulate(point):
    cells, layers = point["cells"], point["cells"] // 4
    width, height = 1 / cells, point["thickness"] / layers
    x, y = np.meshgrid(*[(np.arange(cells) + 0.5) * width] * 2, indexing="ij")
    core = np.exp(-(((y - point["core"]) / point["core_width"]) ** 2))
    k = np.repeat((1 + point["copper"] * core)[..., None], layers, axis=2)

    # Each cell's conductance to the next along x, y and z. The top layer is the first.
    links = np.zeros((3, *k.shape))
    links[0, :-1] = 2 * height / (1 / k[1:] + 1 / k[:-1])
    links[1, :, :-1] = 2 * height / (1 / k[:, 1:] + 1 / k[:, :-1])
    links[2, ..., :-1] = k[..., 1:] * width**2 / height
    diagonal = links.sum(0) + sum(np.roll(link, 1, axis) for axis, link in enumerate(links))
    diagonal[..., -1] += width**2 / (1 / point["cooling"] + height / 2 / k[..., -1])
    strides = np.array([cells * layers, layers, 1])
    below = links.reshape(3, -1)
    above = [np.roll(link, stride) for link, stride in zip(below, strides, strict=True)]
    bands = np.vstack([diagonal.ravel(), -below, -np.array(above)])
    matrix = sparse.dia_array((bands, [0, *-strides, *strides]), shape=(k.size, k.size))

    squares = [(x - at_x) ** 2 + (y - at_y) ** 2 for at_x, at_y in CHIPS.values()]
    footprints = np.exp(-np.array(squares) / CHIP_SIZE**2)
    footprints /= footprints.sum((1, 2), keepdims=True)
    heat = np.zeros(k.shape)
    heat[..., 0] = np.tensordot(point["powers"], footprints, 1)
    jacobi = sparse.dia_array((1 / diagonal.reshape(1, -1), [0]), shape=matrix.shape)
    temperature, _ = cg(matrix, heat.ravel(), rtol=1e-4, M=jacobi)
    surface = (
        temperature.reshape(k.shape)[..., 0] + heat[..., 0] * height / 2 / k[..., 0] / width**2
    )
    yield ogas_hpc.Frame(dict(zip(CHIPS, (footprints * surface).sum((1, 2))[:, None], strict=True)))
