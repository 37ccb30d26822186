"""The similarity model: a local measure per attribute, and their aggregate."""

from cbrkit.similarity.aggregates import Aggregate
from cbrkit.similarity.comparers import Comparer, Equality, Gap, Pairwise, Radial
from cbrkit.similarity.hierarchy import Edge, Hierarchy
from cbrkit.similarity.kernels.graph_matching import DataSimilarity, GraphMatch, Method, NetworkxGraph, match_graphs
from cbrkit.similarity.measure import Measure
from cbrkit.similarity.measures.numbers import GapMeasure
from cbrkit.similarity.measures.taxonomy import Taxonomy
from cbrkit.similarity.metric import Criterion, Metric, Similarity

__all__ = [
    "Aggregate",
    "Comparer",
    "Criterion",
    "DataSimilarity",
    "Edge",
    "Equality",
    "Gap",
    "GapMeasure",
    "GraphMatch",
    "Hierarchy",
    "Measure",
    "Method",
    "Metric",
    "NetworkxGraph",
    "Pairwise",
    "Radial",
    "Similarity",
    "Taxonomy",
    "match_graphs",
]
