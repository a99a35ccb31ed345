"""Train neural surrogates of PDE solvers while the solvers run."""

from importlib import import_module
from typing import Any

# Imported on first use, so that login nodes and solver environments never import torch.
_PUBLIC = {
    "load": ("surrogates", "load"),
    "Frame": ("domain.frame", "Frame"),
    "CampaignError": ("domain", "CampaignError"),
    "submit": ("scripting", "submit"),
    "attach": ("scripting", "Handle"),
}


def __getattr__(name: str) -> Any:
    if name == "pdes":
        return import_module("ogas_hpc.pdes")
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, attribute = _PUBLIC[name]
    return getattr(import_module(f"ogas_hpc.{module}"), attribute)
