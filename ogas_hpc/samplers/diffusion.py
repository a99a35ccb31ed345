"""The generator: a DDPM of points given their score, with classifier-free guidance."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from ogas_hpc.config.sampler import SamplerSettings
from ogas_hpc.domain import Array
from ogas_hpc.samplers.forms import FORMS
from ogas_hpc.samplers.network import Network, read_columns

BLOCKS = 2
EMBEDDING = 64
UNTOLD = 0.1
"""How often the model trains without the score, as guidance needs."""


class Film(nn.Module):
    """A residual block whose features are scaled and shifted by the condition."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.modulation = nn.Linear(EMBEDDING, 2 * width)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        scale, shift = self.modulation(condition).chunk(2, dim=1)
        hidden = torch.addcmul(shift, self.first(features), 1 + scale)
        return features + self.second(nn.functional.silu(hidden))  # type: ignore[no-any-return]


class Diffusion(Network):
    """On normal quantiles, the predicted noise is √(1 − ᾱ)·x + √ᾱ·output.

    An output of zero, which is how it starts, then gives standard normal points.
    """

    def __init__(self, dimensions: int, settings: SamplerSettings, device: str) -> None:
        super().__init__()
        self.settings, self.form = settings, FORMS[settings.generator]
        self.entry = nn.Linear(dimensions, settings.width)
        self.embed = nn.Sequential(nn.Linear(5, EMBEDDING), nn.SiLU())
        self.blocks = nn.ModuleList(Film(settings.width) for _ in range(BLOCKS))
        self.exit = nn.Linear(settings.width, dimensions)
        nn.init.zeros_(self.exit.weight)
        nn.init.zeros_(self.exit.bias)
        self.prepare(device, settings.learning_rate)
        # The cosine schedule: √ᾱ is the cosine of the angle, and √(1 − ᾱ) its sine.
        self.angles = np.linspace(0, 0.98 * math.pi / 2, self.form.noise_steps + 1)

    def forward(self, noisy: Tensor, condition: Tensor, columns: Tensor) -> Tensor:
        features, condition = read_columns(self.entry, noisy, columns), self.embed(condition)
        for block in self.blocks:
            features = block(features, condition)
        return nn.functional.linear(features, self.exit.weight[columns], self.exit.bias[columns])

    def update(self, clean: Array, scores: Array, columns: Array, rng: np.random.Generator) -> None:
        angles = rng.choice(self.angles[1:], len(clean))
        signal, spread = np.cos(angles)[:, None], np.sin(angles)[:, None]
        noise = rng.standard_normal(clean.shape)
        told = rng.random(len(clean)) >= UNTOLD
        noisy = signal * clean + spread * noise
        wanted = signal * noise - spread * clean if self.form.normal else noise
        output = self(*map(self.tensor, (noisy, _condition(angles, scores, told), columns)))
        self.descend(nn.functional.mse_loss(output, self.tensor(wanted)))

    @torch.no_grad()
    def sample(
        self, scores: Array, columns: Array, bound: float, rng: np.random.Generator
    ) -> Array:
        """Draw one point for each score, with coordinates within ±`bound`."""
        count = len(scores)
        scores, told = np.tile(scores, 2), np.repeat([True, False], count)
        noisy, steered = (
            self.tensor(rng.standard_normal((count, len(columns)))),
            self.tensor(columns),
        )
        for angle, next_angle in zip(self.angles[:0:-1], self.angles[-2::-1], strict=True):
            condition = _condition(np.full(2 * count, angle), scores, told)
            given, free = self(noisy.tile(2, 1), self.tensor(condition), steered).chunk(2)
            output = free + self.settings.guidance * (given - free)

            signal, spread = math.cos(angle), math.sin(angle)
            noise = spread * noisy + signal * output if self.form.normal else output
            clean = ((noisy - spread * noise) / signal).clamp(-bound, bound)
            alpha = (signal / math.cos(next_angle)) ** 2
            noisy = (noisy - (1 - alpha) * (noisy - signal * clean) / spread**2) / math.sqrt(alpha)
            if next_angle:
                noisy += math.sqrt(1 - alpha) * self.tensor(rng.standard_normal(noisy.shape))
        return np.asarray(noisy.numpy(force=True), dtype=float)


def _condition(angles: Array, scores: Array, told: Array) -> Array:
    time = (2 * angles - math.pi / 2, np.cos(4 * angles), np.sin(4 * angles))
    return np.stack([*time, scores * told, ~told], axis=1)
