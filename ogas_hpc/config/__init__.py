"""The campaign file, as pydantic models."""

from ogas_hpc.config.campaign import Campaign
from ogas_hpc.config.reader import read_campaign
from ogas_hpc.config.revision import relocate, revise

__all__ = ["Campaign", "read_campaign", "relocate", "revise"]
