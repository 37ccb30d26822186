"""Case base maintenance: editing methods, the competence graph and diagnostics."""

from cbrkit.learning.maintenance.competence import build_competence_graph
from cbrkit.learning.maintenance.diagnostics import Finding, run_diagnostics
from cbrkit.learning.maintenance.plan import METHODS, MaintenancePlan, create_plan

__all__ = ["METHODS", "Finding", "MaintenancePlan", "build_competence_graph", "create_plan", "run_diagnostics"]
