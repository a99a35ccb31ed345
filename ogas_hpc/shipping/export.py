"""Writing a surrogate as one file that runs without this package."""

import io
import json
import logging
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.proxy_tensor import make_fx

from ogas_hpc.domain import CampaignError
from ogas_hpc.shipping import parameters
from ogas_hpc.shipping.portable import BATCH, POINTS, Portable
from ogas_hpc.store.files import write_atomically
from ogas_hpc.surrogates import Surrogate

ABOUT = "about.json"
VERSION = 1
_EXAMPLE = {BATCH: 5, POINTS: 211}
"""Sizes that nothing else has, so that tracing takes no coincidence for a rule."""


def export(
    surrogate: Surrogate, file: Path, level: float | None = None, steps: int | None = None
) -> dict[str, Any]:
    """Write `file`, a .pt2 or an .onnx, and return the description that is in it."""
    onnx = file.suffix.lower() == ".onnx"
    if onnx and not find_spec("onnxscript"):
        cause = "ONNX files are written by onnxscript, which is not installed"
        raise CampaignError(cause, "pip install 'ogas-hpc[onnx]'")
    portable = Portable(surrogate, level, steps).eval().requires_grad_(False)
    shapes, example = portable.shapes(), _example(portable)
    about = _about(surrogate, portable, list(portable(*example)), level)
    sizes = [
        {at: Dim.DYNAMIC for at, size in enumerate(s) if size in _EXAMPLE} for s in shapes.values()
    ]
    try:
        with warnings.catch_warnings(action="ignore"):
            program = _traced(portable, example, sizes)
            data = _as_onnx(program, about) if onnx else _as_torch(program, about)
    except Exception as error:  # A user's model can fail to trace in any way.
        while error.__cause__ and isinstance(error.__cause__, Exception):
            error = error.__cause__
        cause = f"{surrogate.architecture.model} cannot be exported: {str(error).strip():.300}"
        fix = (
            "export a .pt2 file"
            if onnx
            else "make it one that torch.export can trace for any batch, with x.shape[0] for len(x)"
        )
        raise CampaignError(cause, fix, file=file) from error
    write_atomically(file, data)
    return about


def _example(portable: Portable) -> list[Tensor]:
    random = torch.Generator().manual_seed(0)
    space, example = parameters.told(portable.problem), []
    for name, shape in portable.shapes().items():
        sizes = [_EXAMPLE[size] if isinstance(size, str) else size for size in shape]
        example.append(torch.rand(sizes, generator=random))
        if name == "parameters":
            points = [space.point(np.asarray(unit)) for unit in example.pop().numpy()]
            example.append(torch.from_numpy(parameters.numbers(space, points)).float())
    return example


class _Spelled(torch.nn.Module):
    def __init__(self, portable: Portable, example: list[Tensor]) -> None:
        super().__init__()
        trace = make_fx(portable, tracing_mode="symbolic", _allow_non_fake_inputs=True)
        self.traced = trace(*example)

    def forward(self, *inputs: Tensor) -> Any:
        return self.traced(*inputs)


def _traced(portable: Portable, example: list[Tensor], sizes: list[Any]) -> ExportedProgram:
    module: torch.nn.Module = portable
    if portable.differentiates:  # torch.export takes autograd's work only once it is spelled out.
        module = _Spelled(portable, example)
    program = torch.export.export(module, tuple(example), dynamic_shapes={"inputs": tuple(sizes)})
    program.example_inputs = None  # They would be pickled.
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # It names the author's folders.
    return program


def _as_torch(program: ExportedProgram, about: dict[str, Any]) -> bytes:
    torch.export.save(program, data := io.BytesIO(), extra_files={ABOUT: json.dumps(about)})
    return data.getvalue()


def _as_onnx(program: ExportedProgram, about: dict[str, Any]) -> bytes:
    from onnx_ir.passes.common import NameFixPass

    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    names = {"input_names": list(about["inputs"]), "output_names": about["outputs"]}
    converted: Any = torch.onnx.export(program, verbose=False, **names)
    NameFixPass()(converted.model)  # An operation inside may be called "mean" too.
    converted.model.metadata_props[ABOUT] = json.dumps(about)
    return bytes(converted.model_proto.SerializeToString())


def _about(
    surrogate: Surrogate, portable: Portable, outputs: list[str], level: float | None
) -> dict[str, Any]:
    problem = surrogate.problem
    return {
        "version": VERSION,
        "problem": problem.name,
        "model": Path(surrogate.architecture.model).name,
        "step": surrogate.step,
        "inputs": portable.shapes(),
        "outputs": outputs,
        "parameters": parameters.described(parameters.told(problem)),
        "features": portable.features,
        "fields": problem.channels,
        "units": problem.units,
        "steps": portable.steps,
        "level": level if portable.band else None,
    }
