"""The compiled loops of the editing methods that remove one case at a time and update the affected votes."""

import math
from typing import NamedTuple

from cbrkit.core import Bools, Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.reuse.voting.kernels import TRIANGULAR, add_tolerance, compute_weight

NO_CASE = -1
CANDIDATES_EXHAUSTED = -2


class NeighbourGraph(NamedTuple):
    """Each case's k nearest live cases, and the candidates that replace a removed neighbour.

    The edge from `case` to its neighbour in `column` has the index `case * k + column`. With triangular weights
    there is one more column: the farthest neighbour sets the bandwidth, and has no vote.
    """

    neighbours: Ints
    """Shape (cases, k), padded with NO_CASE. A row is not sorted after a replacement."""
    distances: Floats
    candidates: Ints
    """Each case's nearest cases, sorted by distance and padded with NO_CASE."""
    candidate_distances: Floats
    cursors: Ints
    """For each case, the index of its first candidate that may still be unused."""
    is_live: Bools
    first_edges: Ints
    """For each case, the head of the linked list of the edges that point to it; -1 if there is none."""
    next_edges: Ints


class VoteRule(NamedTuple):
    labels: Ints
    weighting: int
    power: float


@compile_inline
def find_next_candidate(graph: NeighbourGraph, case: int) -> int:
    """Advance the cursor of `case` to its first live candidate that is not yet a neighbour, and return that."""
    while graph.cursors[case] < graph.candidates.shape[1]:
        candidate: int = graph.candidates[case, graph.cursors[case]]
        if candidate == NO_CASE:
            return candidate
        is_unused = graph.is_live[candidate] and candidate != case
        for column in range(graph.neighbours.shape[1]):
            is_unused &= graph.neighbours[case, column] != candidate
        if is_unused:
            return candidate
        graph.cursors[case] += 1
    return CANDIDATES_EXHAUSTED


@compile_inline
def assign_neighbour(graph: NeighbourGraph, case: int, column: int) -> None:
    """Make the next candidate of `case` its neighbour in `column`."""
    neighbour = find_next_candidate(graph, case)
    graph.neighbours[case, column] = neighbour
    graph.distances[case, column] = graph.candidate_distances[case, graph.cursors[case]]
    if neighbour >= 0:
        edge = case * graph.neighbours.shape[1] + column
        graph.next_edges[edge] = graph.first_edges[neighbour]
        graph.first_edges[neighbour] = edge


@compile_inline
def find_farthest_column(graph: NeighbourGraph, case: int) -> int:
    """Return the column of the last neighbour of `case`, in order of distance and then of index."""
    farthest = 0
    for column in range(1, graph.neighbours.shape[1]):
        distance, max_distance = graph.distances[case, column], graph.distances[case, farthest]
        is_later = graph.neighbours[case, column] > graph.neighbours[case, farthest]
        if distance > add_tolerance(max_distance) or (is_later and add_tolerance(distance) >= max_distance):
            farthest = column
    return farthest


@compile_inline
def is_vote_correct(graph: NeighbourGraph, rule: VoteRule, case: int) -> bool:
    """Return whether the neighbours of `case` vote for its label. The nearest neighbour breaks a tie."""
    neighbours, distances = graph.neighbours, graph.distances
    labels = rule.labels
    k = neighbours.shape[1]
    nearest_distance = math.inf
    for column in range(k):
        nearest_distance = min(nearest_distance, distances[case, column])
    if add_tolerance(nearest_distance) >= 1:  # the engine abstains
        return False
    bandwidth_column = find_farthest_column(graph, case) if rule.weighting == TRIANGULAR else -1
    bandwidth = distances[case, bandwidth_column] if bandwidth_column >= 0 else math.inf
    best_score = 0.0
    best_column = -1
    for column in range(k):
        neighbour = neighbours[case, column]
        if neighbour < 0 or column == bandwidth_column:
            continue
        score = 0.0
        for other in range(k):
            is_voter = neighbours[case, other] >= 0 and other != bandwidth_column
            if is_voter and labels[neighbours[case, other]] == labels[neighbour]:
                score += compute_weight(distances[case, other], nearest_distance, bandwidth, rule.weighting, rule.power)
        is_better = score > add_tolerance(best_score)
        if not is_better and score > 0 and best_column >= 0 and add_tolerance(score) >= best_score:
            distance, best_distance = distances[case, column], distances[case, best_column]
            is_better = add_tolerance(distance) < best_distance or (
                distance <= add_tolerance(best_distance) and neighbour < neighbours[case, best_column]
            )
        if is_better:
            best_score = score
            best_column = column
    return best_column >= 0 and labels[neighbours[case, best_column]] == labels[case]


@compile_kernel
def initialize_graph(graph: NeighbourGraph, rule: VoteRule, is_correct: Ints) -> None:
    """Assign every case's neighbours, and write the result of its vote to `is_correct`."""
    for case in range(len(rule.labels)):
        for column in range(graph.neighbours.shape[1]):
            assign_neighbour(graph, case, column)
        is_correct[case] = is_vote_correct(graph, rule, case)


@compile_kernel
def remove_redundant_cases(
    graph: NeighbourGraph, rule: VoteRule, is_correct: Ints, order: Ints, protected_edges: Ints
) -> int:
    """Remove each case in `order` whose removal is harmless, and return how many cases were processed.

    With `protected_edges` (BBNR), a removal is harmful if the source of a protected edge is then misclassified. If
    that array is empty (DROP), it is harmful if fewer cases are then correct. The loop stops early when an affected
    case has no candidates left.
    """
    neighbours, distances = graph.neighbours, graph.distances
    k = neighbours.shape[1]
    for index in range(len(order)):
        removed_case = order[index]
        gain = 0
        edge = graph.first_edges[removed_case]
        while edge >= 0:  # try each replacement, and undo it
            case, column = edge // k, edge % k
            replacement = find_next_candidate(graph, case)
            if replacement == CANDIDATES_EXHAUSTED:
                return index
            original_distance = distances[case, column]
            neighbours[case, column] = replacement
            distances[case, column] = graph.candidate_distances[case, graph.cursors[case]]
            is_correct_after = is_vote_correct(graph, rule, case)
            if not len(protected_edges):
                gain += is_correct_after - is_correct[case]
            elif protected_edges[edge] and not is_correct_after:
                gain -= 1
            neighbours[case, column] = removed_case
            distances[case, column] = original_distance
            edge = graph.next_edges[edge]
        if gain >= 0:
            graph.is_live[removed_case] = False
            edge = graph.first_edges[removed_case]
            while edge >= 0:
                next_edge = graph.next_edges[edge]  # `assign_neighbour` relinks the edge
                assign_neighbour(graph, edge // k, edge % k)
                is_correct[edge // k] = is_vote_correct(graph, rule, edge // k)
                if len(protected_edges):
                    protected_edges[edge] = 0
                edge = next_edge
    return len(order)


@compile_kernel
def mark_depleted_cases(graph: NeighbourGraph, min_candidates: int, is_depleted: Bools) -> None:
    """Mark the cases with fewer than `min_candidates` live candidates, unless no further candidates exist."""
    for case in range(len(graph.candidates)):
        index = graph.cursors[case]
        count = 0
        while index < graph.candidates.shape[1] and count < min_candidates:
            candidate = graph.candidates[case, index]
            if candidate == NO_CASE:
                count = min_candidates
            elif graph.is_live[candidate] and candidate != case:
                count += 1
            index += 1
        is_depleted[case] = count < min_candidates
