"""Finds the node mapping between two graphs that maximises the total similarity of nodes and edges."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from cbrkit.core import DataError, Floats, Ints

Method = Literal["auto", "exact", "assignment"]  # not a `type` alias, so that JSON schemas inline it

type NetworkxGraph = Any
"""A `networkx.Graph` or `DiGraph`. networkx is imported lazily and has no type information."""
type DataSimilarity = Callable[[Mapping[str, Any], Mapping[str, Any]], float]
"""Compares the data of a query's node or edge with that of a case's."""

MAX_EXACT_NODES = 10  # in the smaller graph
MAX_EXACT_MAPPINGS = math.factorial(MAX_EXACT_NODES)
MAX_ASSIGNMENT_ITERATIONS = 4


class GraphMatch(NamedTuple):
    """The result of `match_graphs`."""

    total: float
    """The sum of the similarities of the mapped nodes, and of the edges that the mapping preserves."""
    mapping: dict[Any, Any]
    """The case's node for each mapped node of the query."""


class _MatchingProblem(NamedTuple):
    """The scores for mapping the nodes of the smaller graph into the larger. Adjacency matrices hold edge indices."""

    node_scores: Floats
    edge_scores: Floats
    small_adjacency: Ints
    large_adjacency: Ints


def match_graphs(
    query: NetworkxGraph,
    case: NetworkxGraph,
    nodes: DataSimilarity | Floats,
    edges: DataSimilarity | Floats,
    method: Method = "auto",
) -> GraphMatch:
    """Match two networkx graphs. Edge direction counts only if both are directed.

    Args:
        query: The query's graph.
        case: The case's graph.
        nodes: A function of two nodes' data mappings, or a (query nodes, case nodes) array of similarities.
        edges: The same for the edges.
        method: `exact` accepts up to 10! mappings: 10 nodes against 10, 5 against 22, 3 against 154.
            `assignment` is approximate, and never exceeds the exact total. `auto` is exact within that limit.

    Returns:
        The best mapping and its total similarity.

    Raises:
        DataError: If `method` is `exact` and the graphs exceed the limit.

    Example:
        >>> import networkx as nx
        >>> match_graphs(nx.path_graph(3), nx.star_graph(3), lambda q, c: 1, lambda q, c: 1).total
        5.0
    """
    min_size, max_size = sorted((len(query), len(case)))
    is_tractable = min_size <= MAX_EXACT_NODES and math.perm(max_size, min_size) <= MAX_EXACT_MAPPINGS
    if method == "exact" and not is_tractable:
        raise DataError(f"{len(query)} nodes against {len(case)} are too many to match exactly; use `method: auto`")
    if not min_size:
        return GraphMatch(0.0, {})
    node_similarities = _to_similarity_matrix(nodes, query.nodes, case.nodes)
    edge_similarities = _to_similarity_matrix(edges, query.edges, case.edges)
    is_swapped = len(query) > len(case)
    if is_swapped:
        problem = _build_problem(case, query, node_similarities.T, edge_similarities.T)
    else:
        problem = _build_problem(query, case, node_similarities, edge_similarities)
    mapping, total = _solve_by_assignment(problem)
    if is_tractable and method != "assignment":
        total = _solve_exactly(problem, mapping, total)
    index_pairs = [(large, small) if is_swapped else (small, large) for small, large in enumerate(mapping.tolist())]
    query_nodes = list(query)
    case_nodes = list(case)
    return GraphMatch(
        total, {query_nodes[query_index]: case_nodes[case_index] for query_index, case_index in index_pairs}
    )


def _to_similarity_matrix(
    similarity: DataSimilarity | Floats,
    query_elements: Mapping[object, Mapping[str, object]],
    case_elements: Mapping[object, Mapping[str, object]],
) -> Floats:
    if callable(similarity):
        similarity = np.array(
            [[similarity(query, case) for case in case_elements.values()] for query in query_elements.values()]
        )
    return np.asarray(similarity, float).reshape(len(query_elements), len(case_elements))


def _build_problem(
    small_graph: NetworkxGraph, large_graph: NetworkxGraph, node_similarities: Floats, edge_similarities: Floats
) -> _MatchingProblem:
    is_directed = small_graph.is_directed() and large_graph.is_directed()
    small_adjacency = _build_adjacency(small_graph, is_directed)
    large_adjacency = _build_adjacency(large_graph, is_directed)
    # Index -1, which means no edge, selects the extra row and column of zeros.
    edge_scores = np.zeros((edge_similarities.shape[0] + 1, edge_similarities.shape[1] + 1))
    edge_scores[:-1, :-1] = edge_similarities
    # Self-loops count towards their nodes.
    node_scores = node_similarities + edge_scores[small_adjacency.diagonal()[:, None], large_adjacency.diagonal()]
    np.fill_diagonal(small_adjacency, -1)
    np.fill_diagonal(large_adjacency, -1)
    if not is_directed:
        edge_scores /= 2  # each edge is counted from both ends
    return _MatchingProblem(node_scores, edge_scores, small_adjacency, large_adjacency)


def _build_adjacency(graph: NetworkxGraph, is_directed: bool) -> Ints:
    """Return the edge index at each (source, target), or -1."""
    index_by_node = {node: index for index, node in enumerate(graph)}
    adjacency = np.full((len(graph), len(graph)), -1)
    for edge_index, (source, target) in enumerate(graph.edges):
        adjacency[index_by_node[source], index_by_node[target]] = edge_index
    return adjacency if is_directed else np.maximum(adjacency, adjacency.T)


def _solve_by_assignment(problem: _MatchingProblem) -> tuple[Ints, float]:
    """Assign the nodes by their data and degrees, then refine by the edges that the previous mapping preserves."""
    from scipy.optimize import linear_sum_assignment

    node_scores, edge_scores, small_adjacency, large_adjacency = problem

    def compare_degrees(axis: int) -> Floats:
        small_degrees = (small_adjacency >= 0).sum(axis)[:, None]
        large_degrees = (large_adjacency >= 0).sum(axis)
        penalty = np.abs(small_degrees - large_degrees) / len(large_adjacency) / 4
        return np.asarray(np.minimum(small_degrees, large_degrees) - penalty)

    edge_estimates = (compare_degrees(0) + compare_degrees(1)) * edge_scores.max() / 2
    best_mapping: Ints = np.empty(0)
    best_total = -1.0
    for _ in range(MAX_ASSIGNMENT_ITERATIONS):
        mapping = linear_sum_assignment(node_scores + edge_estimates, maximize=True)[1]
        total = node_scores[np.arange(len(small_adjacency)), mapping].sum()
        total += edge_scores[small_adjacency, large_adjacency[mapping][:, mapping]].sum()
        if total <= best_total:
            break
        best_mapping = mapping
        best_total = float(total)
        edge_estimates = edge_estimates / 2
        for small, large in ((small_adjacency, large_adjacency), (small_adjacency.T, large_adjacency.T)):
            sources, targets = np.nonzero(small >= 0)
            preserved_scores = edge_scores[small[sources, targets][:, None], large.T[mapping[targets]]]
            np.add.at(edge_estimates, sources, preserved_scores / 2)
    return best_mapping, best_total


def _solve_exactly(problem: _MatchingProblem, mapping: Ints, total: float) -> float:
    """Improve `mapping` in place to the optimum, and return its total."""
    from cbrkit.similarity.kernels.alignment import find_best_node_mapping

    node_scores, edge_scores, small_adjacency, large_adjacency = problem
    edge_bounds = edge_scores.max(axis=1)[small_adjacency]
    node_bounds = node_scores.max(axis=1) + np.tril(edge_bounds + edge_bounds.T).sum(axis=1)
    suffix_bounds = np.append(node_bounds[::-1].cumsum()[::-1], 0)
    return find_best_node_mapping(
        np.ascontiguousarray(node_scores),
        edge_scores,
        small_adjacency,
        large_adjacency,
        suffix_bounds,
        mapping,
        total,
        np.full(len(small_adjacency), -1),
        np.zeros(len(small_adjacency) + 1),
        np.zeros(len(large_adjacency), bool),
    )
