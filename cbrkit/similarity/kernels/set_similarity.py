"""The compiled formulas of the set measures, for explanations and for the index's bounds and scores.

A rule is the tuple (method, query_weight, case_weight). Under TVERSKY, the weights apply to the items that the other
set lacks. Under the other methods, they are 1 or 0 and select the sets whose items must be matched.
"""

from typing import Any

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.similarity.formulas import Numeric, elementwise_max, elementwise_min
from cbrkit.similarity.kernels import distances  # noqa: F401  # registers the overloads of the elementwise functions

TVERSKY, BEST_PARTNER, ONE_TO_ONE, BEST_PAIR, WORST_PAIR = range(5)
SCRATCH_ROW_COUNT = 6  # of `scratch`, which has more columns than any set has items

type RuleTuple = tuple[Any, ...]
"""A `SetScoringRule` as a plain tuple, which numba dispatches faster."""


@compile_inline
def score_empty_sets(rule: RuleTuple, query_size: float, case_size: float) -> float:
    """Return the similarity if either set is empty: 1 if no item must be matched, else 0."""
    method, query_weight, case_weight = rule
    weighted_size = query_weight * query_size + case_weight * case_size
    return 1.0 if weighted_size == 0 and (method != TVERSKY or query_size == 0) else 0.0


@compile_inline
def combine_item_scores(
    rule: RuleTuple, query_size: float, case_size: Numeric, query_sum: Numeric, case_sum: Numeric
) -> Numeric:
    """Return the similarity of two sets from the summed match scores of the query's items and of the case's.

    It does not apply to BEST_PAIR and WORST_PAIR.
    """
    method, query_weight, case_weight = rule
    if method == TVERSKY:
        lacking_penalty = (query_size - query_sum) * query_weight
        extra_penalty = elementwise_max(case_size - query_sum, 0.0) * case_weight
        return query_sum / elementwise_max(query_sum + lacking_penalty + extra_penalty, 1e-30)
    if method == BEST_PARTNER:
        weighted_sum = query_sum * (query_weight / query_size) + case_sum * case_weight / case_size
        return weighted_sum * (1 / (query_weight + case_weight))
    return elementwise_min(query_sum, case_sum) / elementwise_max(case_size * case_weight, query_size * query_weight)


@compile_inline
def score_with_equality(rule: RuleTuple, query_items: Ints, case_items: Ints) -> Numeric:
    """Return the similarity of two sets of item codes. `case_items` is sorted."""
    if not len(query_items) or not len(case_items):
        return score_empty_sets(rule, len(query_items), len(case_items))
    intersection_size = 0.0
    for item in query_items:
        low = 0
        count = len(case_items)
        while count > 1:  # branchless binary search
            half = count >> 1
            low += half * (case_items[np.uint64(low + half)] <= item)
            count -= half
        intersection_size += case_items[np.uint64(low)] == item
    return _score_intersection(rule, len(query_items), len(case_items), intersection_size)


@compile_inline
def _score_intersection(rule: RuleTuple, query_size: float, case_size: float, intersection_size: float) -> Numeric:
    if rule[0] == BEST_PAIR:
        return elementwise_min(intersection_size, 1.0)
    return combine_item_scores(rule, query_size, case_size, intersection_size, intersection_size)


@compile_inline
def score_with_table(
    rule: RuleTuple, table: Floats, query_items: Ints, case_items: Ints, scratch: Floats, threshold: float
) -> Numeric:
    """Return the similarity of two sets, where `table[query_items[i] + case_items[j]]` is that of two items.

    A result below `threshold` may be only an upper bound.
    """
    query_size = len(query_items)
    case_size = len(case_items)
    if not query_size or not case_size:
        return score_empty_sets(rule, query_size, case_size)
    method, _, case_weight = rule
    if method >= BEST_PAIR:
        best_score = 0.0
        worst_score = 1.0
        for row_offset in query_items:
            for item in case_items:
                best_score = elementwise_max(best_score, table[np.uint64(row_offset + item)])
                worst_score = elementwise_min(worst_score, table[np.uint64(row_offset + item)])
        return best_score if method == BEST_PAIR else worst_score
    if method == ONE_TO_ONE:
        # The two arrays may differ in dtype, so numba cannot swap them.
        is_query_smaller = query_size <= case_size
        if is_query_smaller:
            upper, lower = _compute_assignment_bounds(table, query_items, case_items)
        else:
            upper, lower = _compute_assignment_bounds(table, case_items, query_items)
        if lower < upper and combine_item_scores(rule, query_size, case_size, upper, upper) >= threshold:
            if is_query_smaller:
                upper = elementwise_min(upper, _sum_best_matches(table, case_items, query_items))
            else:
                upper = elementwise_min(upper, _sum_best_matches(table, query_items, case_items))
            if lower < upper and combine_item_scores(rule, query_size, case_size, upper, upper) >= threshold:
                if is_query_smaller:
                    upper = _solve_assignment(table, query_items, case_items, scratch)
                else:
                    upper = _solve_assignment(table, case_items, query_items, scratch)
        return combine_item_scores(rule, query_size, case_size, upper, upper)
    case_sum = _sum_best_matches(table, case_items, query_items) if case_weight else 0.0
    return combine_item_scores(rule, query_size, case_size, _sum_best_matches(table, query_items, case_items), case_sum)


@compile_inline
def _sum_best_matches(table: Floats, items: Ints, candidates: Ints) -> float:
    total = 0.0
    for item in items:
        best_score = 0.0
        for candidate in candidates:
            best_score = elementwise_max(best_score, table[np.uint64(item + candidate)])
        total += best_score
    return total


@compile_inline
def _compute_assignment_bounds(table: Floats, small_set: Ints, large_set: Ints) -> tuple[float, float]:
    """Return an upper bound (each item's best match) and a lower bound (a greedy assignment), which usually agree.

    Beyond 64 candidates, several share a bit of `used_mask`, which can only reduce the lower bound.
    """
    upper_bound = 0.0
    lower_bound = 0.0
    used_mask = np.int64(0)
    for item in small_set:
        best_score = 0.0
        best_unused_score = -1.0
        best_unused_index = np.int64(0)
        for j in range(np.uint64(len(large_set))):
            score = table[np.uint64(item + large_set[j])]
            best_score = elementwise_max(best_score, score)
            unused_score = -1.0 if used_mask >> (np.int64(j) & 63) & 1 else score
            best_unused_index = np.int64(j) if unused_score > best_unused_score else best_unused_index
            best_unused_score = elementwise_max(best_unused_score, unused_score)
        upper_bound += best_score
        lower_bound += best_unused_score
        used_mask |= 1 << (best_unused_index & 63)
    return upper_bound, lower_bound


@compile_inline
def _solve_assignment(table: Floats, small_set: Ints, large_set: Ints, scratch: Floats) -> float:
    """Return the maximum sum of an assignment, by the Hungarian method with one shortest augmenting path per row.

    Rows are the items of `small_set` and columns those of `large_set`. Each path starts at an extra, last column.
    """
    row_potentials = scratch[0]
    column_potentials = scratch[1]
    min_slacks = scratch[2]
    assigned_rows = scratch[3]
    predecessors = scratch[4]
    is_visited = scratch[5]
    start_column = len(large_set)
    for j in range(start_column + 1):
        row_potentials[j] = 0
        column_potentials[j] = 0
        assigned_rows[j] = -1
    for new_row in range(len(small_set)):
        assigned_rows[start_column] = new_row
        column = start_column
        for j in range(start_column):
            min_slacks[j] = np.inf
            is_visited[j] = 0
        while assigned_rows[column] >= 0:
            row = int(assigned_rows[column])
            is_visited[column] = 1
            delta = np.inf
            next_column = start_column
            for j in range(start_column):
                if not is_visited[j]:
                    slack = row_potentials[row] + column_potentials[j] - table[np.uint64(small_set[row] + large_set[j])]
                    if slack < min_slacks[j]:
                        min_slacks[j] = slack
                        predecessors[j] = column
                    if min_slacks[j] < delta:
                        delta = min_slacks[j]
                        next_column = j
            for j in range(start_column + 1):
                if is_visited[j]:
                    row_potentials[int(assigned_rows[j])] -= delta
                    column_potentials[j] += delta
                else:
                    min_slacks[j] -= delta
            column = next_column
        while column != start_column:
            previous_column = int(predecessors[column])
            assigned_rows[column] = assigned_rows[previous_column]
            column = previous_column
    total = 0.0
    for j in range(start_column):
        if assigned_rows[j] >= 0:
            total += table[np.uint64(small_set[int(assigned_rows[j])] + large_set[j])]
    return total


@compile_kernel
def score_intersections(
    rule: RuleTuple, query_sizes: Ints, case_sizes: Ints, intersection_sizes: Ints, scores: Floats
) -> None:
    """Write the similarities of pairs of sets to `scores`."""
    for pair in range(len(scores)):
        if query_sizes[pair] and case_sizes[pair]:
            scores[pair] = _score_intersection(
                rule, query_sizes[pair], case_sizes[pair], intersection_sizes[pair] + 0.0
            )
        else:
            scores[pair] = score_empty_sets(rule, query_sizes[pair], case_sizes[pair])


@compile_kernel
def score_cases_with_table(
    rule: RuleTuple,
    table: Floats,
    query_items: Ints,
    columns: Ints,
    offsets: Ints,
    scratch: Floats,
    threshold: float,
    scores: Floats,
) -> None:
    """Apply `score_with_table` to each case i, which has the items `columns[offsets[i]:offsets[i + 1]]`."""
    for case in range(len(scores)):
        case_items = columns[offsets[case] : offsets[case + 1]]
        scores[case] = score_with_table(rule, table, query_items, case_items, scratch, threshold)


@compile_kernel
def add_best_matches(table: Floats, query_items: Ints, columns: Ints, offsets: Ints, totals: Floats) -> None:
    """Add to each case's total the best similarity of each query item to the items of that case."""
    for case in range(len(offsets) - 1):
        totals[case] += _sum_best_matches(table, query_items, columns[offsets[case] : offsets[case + 1]])
