"""Models as users write them."""

import torch
from torch import nn


class Spectral(nn.Module):
    """Has complex weights, dropout, a batch norm, and weights that are frozen or never used."""

    def __init__(self, layout, dropout):
        super().__init__()
        self.offset = nn.Parameter(torch.zeros(1))
        self.filter = nn.Parameter(torch.randn(layout.grid[0] // 2 + 1, dtype=torch.cfloat))
        self.lift = nn.Conv1d(layout.inputs, 8, 1)
        self.noise = nn.Sequential(nn.BatchNorm1d(8), nn.Dropout(0.2)) if dropout else nn.Identity()
        self.unused = nn.Linear(8, 8)
        self.frozen = nn.Conv1d(8, 8, 1).requires_grad_(False)
        self.project = nn.Conv1d(8, layout.outputs, 1)

    def forward(self, x, conditions):
        x = torch.fft.irfft(torch.fft.rfft(x) * self.filter) * conditions[:, :, None]
        return self.project(self.frozen(self.noise(self.lift(x)))) + self.offset


def spectral(layout):
    return Spectral(layout, dropout=False)


def noisy(layout):
    return Spectral(layout, dropout=True)


def no_module(layout):
    return "model"


def wrong_shape(layout):
    model = spectral(layout)
    model.project = nn.Conv1d(8, layout.outputs + 1, 1)
    return model
