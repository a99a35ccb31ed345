"""The campaign file, as pydantic models."""

from ogas_hpc.config.campaign import Campaign

__all__ = ["Campaign"]
