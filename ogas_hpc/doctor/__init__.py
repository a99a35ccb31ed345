"""Tiny jobs that find out whether a campaign could run, and what it would cost."""

from ogas_hpc.doctor.examination import examine
from ogas_hpc.doctor.findings import Cost, Finding

__all__ = ["Cost", "Finding", "examine"]
