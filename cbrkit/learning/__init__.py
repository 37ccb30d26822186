"""Evaluation, tuning, confidence estimation and case base maintenance."""

from cbrkit.config.expectations import Expectation
from cbrkit.learning.evaluation.coverage import CoveragePoint
from cbrkit.learning.evaluation.k_selection import ChoiceOfK
from cbrkit.learning.evaluation.metrics import ClassFigures, NumberFigures, PerClassMetrics
from cbrkit.learning.evaluation.results import Evaluation, Miss
from cbrkit.learning.evaluation.retrieval_metrics import Relevance
from cbrkit.learning.evaluation.scoring import evaluate_splits
from cbrkit.learning.evaluation.splits import EvaluationSplit, list_supervised_plugins
from cbrkit.learning.expectations import Verdict
from cbrkit.learning.maintenance import Finding, MaintenancePlan
from cbrkit.learning.tuning.report import TuningReport

__all__ = [
    "ChoiceOfK",
    "ClassFigures",
    "CoveragePoint",
    "Evaluation",
    "EvaluationSplit",
    "Expectation",
    "Finding",
    "MaintenancePlan",
    "Miss",
    "NumberFigures",
    "PerClassMetrics",
    "Relevance",
    "TuningReport",
    "Verdict",
    "evaluate_splits",
    "list_supervised_plugins",
]
