"""Revise: check a proposal, and repair or reject it."""

from cbrkit.revise.pipeline import apply_revisers, apply_revisers_batch
from cbrkit.revise.reviser import Reviser, repaired

__all__ = ["Reviser", "apply_revisers", "apply_revisers_batch", "repaired"]
