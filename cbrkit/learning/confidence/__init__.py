"""Confidence in an answer: conformal prediction and novelty detection."""

from cbrkit.learning.confidence.estimator import ConfidenceEstimator

__all__ = ["ConfidenceEstimator"]
