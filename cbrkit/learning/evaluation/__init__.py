"""Evaluation of an engine on held-out cases."""

from cbrkit.learning.evaluation.results import Evaluation

__all__ = ["Evaluation"]
