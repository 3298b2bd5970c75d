"""Inspection of a run's units, samples, updates and health. None of it affects training."""

from .distributions import (
    DistributionComparison,
    compare_distributions,
    project_principal_components,
)
from .dream import Dream
from .health import Finding, diagnose_modes, diagnose_run
from .run_snapshot import RunSnapshot, UnitReport
from .script import write_commands, write_preamble

__all__ = [
    "DistributionComparison",
    "Dream",
    "Finding",
    "RunSnapshot",
    "UnitReport",
    "compare_distributions",
    "diagnose_modes",
    "diagnose_run",
    "project_principal_components",
    "write_commands",
    "write_preamble",
]
