"""Weights that make the history look uniform.

The history is dense wherever the generator has been. Without weights the generator would learn
that those places are likely, and not only that they were hard.
"""

import numpy as np
import torch
from torch import Tensor, nn

from ogas_hpc.domain import Array
from ogas_hpc.samplers.network import Network, read_columns

WIDTH = 64
LEARNING_RATE = 3e-3


class DensityRatio(Network):
    """A classifier D of uniform draws (1) against the history (0). Its logit is log D/(1 − D)."""

    def __init__(self, dimensions: int, device: str) -> None:
        super().__init__()
        self.entry = nn.Linear(dimensions, WIDTH)
        self.rest = nn.Sequential(
            nn.SiLU(), nn.Linear(WIDTH, WIDTH), nn.SiLU(), nn.Linear(WIDTH, 1), nn.Flatten(0)
        )
        self.prepare(device, LEARNING_RATE)

    def forward(self, units: Array, columns: Array) -> Tensor:
        inputs = self.tensor(6 * units - 3)
        logits: Tensor = self.rest(read_columns(self.entry, inputs, self.tensor(columns)))
        return logits

    def update(self, units: Array, columns: Array, rng: np.random.Generator) -> None:
        logits = self(np.concatenate([rng.random(units.shape), units]), columns)
        labels = self.tensor(np.repeat([True, False], len(units)))
        self.descend(nn.functional.binary_cross_entropy_with_logits(logits, labels))

    @torch.no_grad()
    def logits(self, units: Array, columns: Array) -> Array:
        return np.asarray(self(units, columns).numpy(force=True), dtype=float)
