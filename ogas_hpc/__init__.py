"""Train neural surrogates of PDE solvers while the solvers run."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # Lazy, so that login nodes and solver environments never import torch.
    if name == "load":
        return import_module("ogas_hpc.surrogates").load
    if name == "Frame":
        return import_module("ogas_hpc.domain.frame").Frame
    if name == "pdes":
        return import_module("ogas_hpc.pdes")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
