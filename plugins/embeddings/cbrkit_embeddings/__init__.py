"""Semantic similarity of texts, by sentence embeddings."""

from cbrkit_embeddings.measure import Embedding
from cbrkit_embeddings.telemetry import disable_telemetry_by_default

__all__ = ["Embedding"]

disable_telemetry_by_default()  # no module of this package imports the libraries at the top level
