"""Kernels that align the items of one query with those of many cases.

Case i has the items `columns[offsets[i]:offsets[i + 1]]`, and `similarities[query item, column]` compares two items.
`row` is scratch space for one row of the dynamic programming matrix.
"""

import math

from cbrkit.core import Bools, Floats, Ints
from cbrkit.core.jit import compile_kernel


@compile_kernel
def compute_edit_costs(similarities: Floats, columns: Ints, offsets: Ints, row: Floats, costs: Floats) -> None:
    """Write each case's edit distance to `costs`. An insertion or deletion costs 1, a substitution 1 - s."""
    query_length = len(similarities)
    for case in range(len(offsets) - 1):
        for item in range(query_length + 1):
            row[item] = item
        for position in range(offsets[case], offsets[case + 1]):
            diagonal = row[0]
            row[0] += 1
            for item in range(query_length):
                substitution_cost = diagonal + (1 - similarities[item, columns[position]])
                diagonal = row[item + 1]
                row[item + 1] = min(substitution_cost, min(diagonal, row[item]) + 1)
        costs[case] = row[query_length]


@compile_kernel
def compute_dtw_costs(
    similarities: Floats, columns: Ints, offsets: Ints, window: int, row: Floats, costs: Floats
) -> None:
    """Write each case's minimum Σ (1 - s) over a warping path to `costs`. The length difference widens `window`."""
    query_length = len(similarities)
    for case in range(len(offsets) - 1):
        case_length = offsets[case + 1] - offsets[case]
        max_lag = window + max(case_length - query_length, 0)
        max_lead = window + max(query_length - case_length, 0)
        for item in range(query_length + 1):
            row[item] = math.inf
        for position in range(case_length):
            first_item = max(position - max_lag, 0)
            column = columns[offsets[case] + position]
            diagonal = row[first_item] if position else 0.0
            row[first_item] = math.inf
            for item in range(first_item, min(position + max_lead + 1, query_length)):
                min_cost = min(diagonal, min(row[item], row[item + 1]))
                diagonal = row[item + 1]
                row[item + 1] = min_cost + (1 - similarities[item, column])
        costs[case] = row[query_length]


@compile_kernel
def compute_alignment_scores(
    similarities: Floats, columns: Ints, offsets: Ints, gap_penalty: float, row: Floats, scores: Floats
) -> None:
    """Write each case's Smith-Waterman score to `scores`. An aligned pair scores 2s - 1."""
    query_length = len(similarities)
    for case in range(len(offsets) - 1):
        best_score = 0.0
        for item in range(query_length + 1):
            row[item] = 0
        for position in range(offsets[case], offsets[case + 1]):
            diagonal = 0.0
            for item in range(query_length):
                match_score = diagonal + (2 * similarities[item, columns[position]] - 1)
                diagonal = row[item + 1]
                row[item + 1] = max(max(match_score, 0.0), max(diagonal, row[item]) - gap_penalty)
                best_score = max(best_score, row[item + 1])
        scores[case] = best_score


@compile_kernel
def find_best_node_mapping(
    node_scores: Floats,
    edge_scores: Floats,
    small_adjacency: Ints,
    large_adjacency: Ints,
    suffix_bounds: Floats,
    best_mapping: Ints,
    best_total: float,
    mapping: Ints,
    prefix_totals: Floats,
    is_used: Bools,
) -> float:
    """Improve `best_mapping` in place by branch and bound, and return its total.

    `suffix_bounds[i]` bounds the score of the nodes from i on. The last three parameters are scratch space.
    """
    node = 0
    while node >= 0:
        target = mapping[node] + 1
        mapping[node] = target
        if target == len(large_adjacency):
            mapping[node] = -1
            node -= 1
            if node >= 0:
                is_used[mapping[node]] = False
        elif not is_used[target]:
            total = prefix_totals[node] + node_scores[node, target]
            for other in range(node):
                total += edge_scores[small_adjacency[node, other], large_adjacency[target, mapping[other]]]
                total += edge_scores[small_adjacency[other, node], large_adjacency[mapping[other], target]]
            if total + suffix_bounds[node + 1] > best_total + 1e-13:
                if node + 1 < len(small_adjacency):
                    is_used[target] = True
                    node += 1
                    prefix_totals[node] = total
                else:
                    best_total = total
                    for other in range(len(small_adjacency)):
                        best_mapping[other] = mapping[other]
    return best_total
