"""The `[surrogate]` and `[training]` tables."""

from typing import Annotated, Literal

from pydantic import Field

from ogas_hpc.config.base import Count, Positive, Reference, Settings, Share


class SurrogateSettings(Settings):
    model: Reference = "auto"
    """`unet`, `fno` or `scot` for grids; `transolver`, `mlp` or `equivariant` for any points; or
    "file.py:build". `auto` is `unet` on a grid and `transolver` on meshes."""
    size: Literal["laptop", "paper"] = "laptop"
    """Built-in models: small enough for one core, or as large as in the paper."""
    width: Count | None = None
    """Built-in models: features at the finest level. By default, as `size` says."""
    members: Count = 1
    """Networks in the ensemble. Two or more give a spread. Samplers that need one default to 2."""
    dropout: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The share of features dropped. Above 0, even one member gives a spread."""
    scatter: bool = False
    """For a noisy solver: also predict the deviation of the data itself."""
    increment: Positive | None = None
    """What a network's output is multiplied by. By default, the typical change in one frame."""
    features: list[str] | None = None
    """Meshes: the features that the network is given. By default, all."""
    reads_mesh: bool | None = None
    """Meshes: whether a prediction at one point depends on the rest of the mesh. By default it
    does, unless the problem is steady and the network is told all that the solver is."""


class TrainingSettings(Settings):
    batch: Count = 32
    """Samples in a step, over all ranks."""
    unroll: Count = 2
    """Predicted steps in the loss."""
    loss: Reference = "relative"
    """`relative`, each sample's RMSE over its target's RMS; `mse`; or "file.py:loss"."""
    optimiser: Literal["soap", "muon", "adam"] = "soap"
    """For the hidden matrices; Adam takes the rest. `soap` leaves those over 512 wide to Muon."""
    learning_rate: Positive | None = None
    """The peak. By default, one that suits the model, its size and the optimiser."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """Decoupled, as in AdamW."""
    warmup: Share = 0.05
    """The share of the steps in which the learning rate rises, before its cosine decay."""
    clip: Annotated[float, Field(gt=1)] = 5.0
    """Gradients are clipped at this multiple of their moving norm."""
    accumulate: Count = 1
    """Pieces in which a rank works through its share of a batch, to save memory."""
    recompute: bool = False
    """Activation checkpointing: save memory by running each predicted step twice."""
    bf16: bool = False
    """Compute in bfloat16. Weights, loss and evaluation stay in float32."""
    compile: bool = False
    """Fuse the model's operations with `torch.compile`, at the cost of a slower start."""
    cuda_graphs: bool | None = None
    """On a GPU, replay each step as recorded. By default, for laptop-size models on one rank."""
