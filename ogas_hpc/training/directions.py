"""Which way to move a stack of equal matrices, given their gradient and its momentum."""

import math

import torch
from torch import Tensor

SOAP_SIDE = 512
"""SOAP's cost grows with the cube of a matrix's sides, so Muon takes the larger ones."""
SOAP_BETAS = 0.97, 0.95
SOAP_MEMORY = 0.95
"""What is kept of the covariances at each step."""


class Soap:
    """Adam, along the principal axes of the gradient's rows and columns (Vyas et al., 2024).

    Nesterov's look ahead damps it, which allows a long momentum and a high rate.
    """

    def __init__(self, gradient: Tensor) -> None:
        count, rows, columns = gradient.shape
        self.state = {"variance": torch.zeros_like(gradient), "weight": gradient.new_zeros(())}
        for side, size in (("rows", rows), ("columns", columns)):
            self.state[f"{side}_covariance"] = gradient.new_zeros(count, size, size)
            self.state[f"{side}_axes"] = torch.eye(size, device=gradient.device).repeat(count, 1, 1)

    def direction(self, gradient: Tensor, momentum: Tensor) -> Tensor:
        state, (first, second), kept = self.state, SOAP_BETAS, SOAP_MEMORY
        state["rows_covariance"].baddbmm_(gradient, gradient.mT, beta=kept, alpha=1 - kept)
        state["columns_covariance"].baddbmm_(gradient.mT, gradient, beta=kept, alpha=1 - kept)
        left, right = state["rows_axes"], state["columns_axes"]
        variance = state["variance"].lerp_((left.mT @ gradient @ right).square(), 1 - second)
        weight = state["weight"].mul_(second).add_(1 - second)
        turned = left.mT @ _ahead(gradient, momentum, first) @ right
        # Axes that have just turned may meet a variance that was measured along others.
        return left @ (turned / ((variance / weight).sqrt() + 1e-8)).clamp(-2, 2) @ right.mT

    def turn(self) -> None:
        """Bring the axes nearer the covariances' eigenvectors, by one power iteration."""
        for side in ("rows", "columns"):
            covariance, axes = self.state[f"{side}_covariance"], self.state[f"{side}_axes"]
            size = covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-30
            axes.copy_(torch.linalg.qr(covariance / size @ axes + 1e-6 * axes).Q)


def muon(gradient: Tensor, momentum: Tensor, beta: float) -> Tensor:
    """Nesterov's direction, orthogonalised, at the size of Adam's so that one rate serves both."""
    size = 0.2 * math.sqrt(max(gradient.shape[1:]))
    return orthogonalised(_ahead(gradient, momentum, beta)) * size


def _ahead(gradient: Tensor, momentum: Tensor, beta: float) -> Tensor:
    """Update the momentum, and return Nesterov's direction."""
    return gradient.lerp(momentum.lerp_(gradient, 1 - beta), beta)


def orthogonalised(matrices: Tensor) -> Tensor:
    """Bring each matrix's singular values near one, by a quintic Newton-Schulz iteration."""
    tall = matrices.shape[1] > matrices.shape[2]
    x = matrices.mT if tall else matrices
    x = x / torch.linalg.matrix_norm(x, keepdim=True).clamp(min=1e-30)
    x = x.bfloat16() if x.is_cuda else x
    for _ in range(5):
        gram = x @ x.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        x = torch.baddbmm(x, polynomial, x, beta=3.4445)
    return (x.mT if tall else x).float()
