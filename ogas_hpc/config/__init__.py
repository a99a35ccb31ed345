"""The campaign file, as pydantic models."""

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.reader import read_campaign

__all__ = ["Campaign", "read_campaign"]
