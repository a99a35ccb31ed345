"""Ways to take the same step sooner."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ogas_hpc.surrogates.networks import Block


def compile_for_training(network: nn.Module) -> None:
    """Compile a network's blocks, of which few differ, or else all of it. Evaluation is eager."""
    torch._dynamo.config.recompile_limit = 64  # Blocks of all sizes share one function.
    blocks: list[nn.Module] = [part for part in network.modules() if isinstance(part, Block)]
    for module in blocks or [network]:
        module.forward = _compiled_in_training(module)


def _compiled_in_training(module: nn.Module) -> Callable[..., Any]:
    eager, compiled = module.forward, torch.compile(module.forward, dynamic=False)
    return lambda *inputs: (compiled if module.training else eager)(*inputs)


def record_passes(objective: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    """Make the forward pass and the backward pass one CUDA graph each."""
    torch.cuda.make_graphed_callables(objective, inputs, allow_unused_input=True)


def recorded(work: Callable[[], None]) -> Callable[[], None]:
    """`work` as a CUDA graph. It runs once first, so that libraries can set themselves up."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay
