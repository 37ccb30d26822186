"""Process graphs as cases: a plugin for each phase of the cycle."""

from cbrkit_workflows.adapter import Rework
from cbrkit_workflows.measure import WorkflowMeasure
from cbrkit_workflows.policy import NewWorkflow
from cbrkit_workflows.reviser import WorkflowRules
from cbrkit_workflows.type import Concepts, WorkflowType
from cbrkit_workflows.workflow import Workflow

__all__ = ["Concepts", "NewWorkflow", "Rework", "Workflow", "WorkflowMeasure", "WorkflowRules", "WorkflowType"]
