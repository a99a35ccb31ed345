"""The variables that a new job starts with."""

import base64
import gzip
import os
import sys

_OF_ONE_JOB = (
    "OGAS_ENVIRONMENT", "OGAS_JOB", "OGAS_MARK", "OGAS_NODE", "OGAS_PARENT", "OGAS_POOL",
    "OGAS_STANDBY_OF", "SUBMITIT_",
)  # fmt: skip
_OF_ONE_ALLOCATION = (
    "SLURM_", "SLURMD_", "SRUN_DEBUG", "PMI_", "PMIX_", "HOSTNAME", "GPU_DEVICE_ORDINAL",
    "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
)  # fmt: skip
_OF_THE_CLUSTER = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT")


def of_user() -> dict[str, str]:
    """What the user submitted from, before any role's modules and set-up lines changed it."""
    variables = dict(os.environ)
    if saved := variables.get("OGAS_ENVIRONMENT"):
        text = os.fsdecode(gzip.decompress(base64.b64decode(saved)))
        variables = dict(item.split("=", 1) for item in text.split("\0") if item)
    kept = {name: value for name, value in variables.items() if not name.startswith(_OF_ONE_JOB)}
    return {"OGAS_PYTHON": sys.executable, **kept}


def for_slurm() -> dict[str, str]:
    """The same, less whatever describes the allocation that we may be in."""
    variables = of_user()
    if "SLURM_JOB_ID" in variables:
        variables.pop("TMPDIR", None)  # Sites make one for each job.
    return {
        name: value
        for name, value in variables.items()
        if name.startswith(_OF_THE_CLUSTER) or not name.startswith(_OF_ONE_ALLOCATION)
    }


def python() -> str:
    """The user's Python, even if this role runs another."""
    return os.environ.get("OGAS_PYTHON", sys.executable)
