"""Any torch module will do. It maps standardised fields and conditions to the fields' change."""

import torch
from torch import nn


class Stencil(nn.Module):
    def __init__(self, layout, width=32):
        super().__init__()
        inputs = layout.inputs + layout.conditions
        self.layers = nn.Sequential(
            nn.Conv1d(inputs, width, 9, padding=4, padding_mode="circular"),
            nn.GELU(),
            nn.Conv1d(width, width, 1),
            nn.GELU(),
            nn.Conv1d(width, layout.outputs, 1),
        )

    def forward(self, fields, conditions):
        everywhere = conditions[:, :, None].expand(-1, -1, fields.shape[-1])
        return self.layers(torch.cat([fields, everywhere], dim=1))


def build(layout):
    return Stencil(layout)
