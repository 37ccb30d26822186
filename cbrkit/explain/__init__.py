"""Explanations as data and as text. Charts are in `cbrkit.explain.charts`."""

from cbrkit.explain.contrastive import Comparison, Rival, compare
from cbrkit.explain.counterfactual import Counterfactual
from cbrkit.explain.explanation import Explanation, Voter
from cbrkit.explain.ties import Tie

__all__ = ["Comparison", "Counterfactual", "Explanation", "Rival", "Tie", "Voter", "compare"]
