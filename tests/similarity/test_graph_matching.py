"""Exact and approximate graph matching."""

import random

import networkx as nx
import pytest

import cbrkit
from cbrkit.similarity.kernels.graph_matching import match_graphs
from tests.similarity import definitions


@pytest.mark.slow
@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph])
def test_exact_matching_is_optimal_and_assignment_never_exceeds_it(graph_class):
    rng = random.Random(1)
    for _ in range(60):
        query = definitions.draw_graph(rng, graph_class, 6)
        case = definitions.draw_graph(rng, graph_class, 6)
        exact_total = match_graphs(query, case, dict.__eq__, dict.__eq__, "exact").total
        approximate_total = match_graphs(query, case, dict.__eq__, dict.__eq__, "assignment").total
        element_count = max(len(query), len(case)) + max(len(query.edges), len(case.edges))
        assert exact_total == pytest.approx(definitions.score_graphs(query, case, None) * element_count)
        assert approximate_total <= exact_total


def test_large_graphs_are_matched_by_assignment_only():
    large_graph = nx.gnm_random_graph(80, 200, seed=1)
    nx.set_node_attributes(large_graph, {node: node % 20 for node in large_graph}, "label")
    assert match_graphs(large_graph, large_graph, dict.__eq__, dict.__eq__).total == 280
    with pytest.raises(cbrkit.Error, match="too many"):
        match_graphs(large_graph, large_graph, dict.__eq__, dict.__eq__, "exact")
