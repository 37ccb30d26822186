"""Reuse: derive a solution from the neighbours' solutions."""

from cbrkit.reuse.adapter import Adapter, AdapterResult
from cbrkit.reuse.adjustment import Adaptation, Adjustment, difference
from cbrkit.reuse.confidence import BatchConfidence, ClassProbabilities, Confidence
from cbrkit.reuse.costs import CostSensitive
from cbrkit.reuse.reuser import BoundReuser, Proposal, Reuser, Suggestion
from cbrkit.reuse.reusers.vote import Vote
from cbrkit.reuse.solutions import AttributeValues
from cbrkit.reuse.suggestions import runners_up
from cbrkit.reuse.voting.weighting import Weighing

__all__ = [
    "Adaptation",
    "Adapter",
    "AdapterResult",
    "Adjustment",
    "AttributeValues",
    "BatchConfidence",
    "BoundReuser",
    "ClassProbabilities",
    "Confidence",
    "CostSensitive",
    "Proposal",
    "Reuser",
    "Suggestion",
    "Vote",
    "Weighing",
    "difference",
    "runners_up",
]
