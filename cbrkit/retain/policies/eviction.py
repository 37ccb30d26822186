"""Selects the cases whose removal affects predictions least."""

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.cases.blanks import are_cells_equal
from cbrkit.core import Floats, Ints
from cbrkit.retain.outcomes import TRACK_RECORD_TOPIC
from cbrkit.retrieve import Request, Search
from cbrkit.retrieve.case_neighbours import search_case_neighbours


def select_least_useful_rows(search: Search, rows: Ints, count: int, k: int) -> list[int]:
    """Return `count` of the `rows`. Neighbours make each other redundant, so a round never selects two of them."""
    cases = search.cases
    selected_rows: list[int] = []
    while len(selected_rows) < count:
        remaining_rows = np.setdiff1d(rows, selected_rows)
        remaining_rows = remaining_rows[np.argsort(cases.get_sequence_numbers(remaining_rows), kind="stable")]
        subset = cases.subset(remaining_rows, cases.spans)
        neighbours, distances = _find_neighbours(search, subset, remaining_rows, k + 1)
        sequence_numbers = subset.get_sequence_numbers()
        arrival_order = np.where(sequence_numbers < 0, cases.ids.file_case_count - sequence_numbers, sequence_numbers)
        order = np.lexsort([arrival_order, distances[:, 0], _compute_usefulness(subset, neighbours).round(9)])
        is_selected, is_protected = np.zeros((2, len(remaining_rows) + 1), bool)  # the last entry is for index -1
        for index in order[: count - len(selected_rows)].tolist():
            if not is_protected[index] and not is_selected[neighbours[index]].any():
                is_selected[index] = True
                is_protected[neighbours[index]] = True
                selected_rows.append(int(remaining_rows[index]))
    return selected_rows


def _find_neighbours(search: Search, subset: CaseBase, rows: Ints, k: int) -> tuple[Ints, Floats]:
    """Return each case's neighbours as indices in `subset` (-1 for none), and their distances."""
    cases = search.cases
    indices = np.arange(len(rows))
    if len(rows) < len(cases):
        result = search_case_neighbours(search.with_cases(subset), subset, indices, Request(k), indices)
        return result.rows, result.distances
    result = search_case_neighbours(search, cases, rows, Request(k), rows)  # reuses the existing index
    index_by_row = np.full(len(cases.table) + 1, -1)
    index_by_row[rows] = indices
    return index_by_row[result.rows], result.distances


def _compute_usefulness(cases: CaseBase, neighbours: Ints) -> Floats:
    """Score each case by its gain as a voter over its replacement, its leave-one-out error, and its track record."""
    case_count = len(neighbours)
    agreement = _compute_agreement(cases, neighbours)
    voters = neighbours[:, :-1]
    gains = agreement[:, :-1] - agreement[:, -1:]  # the last neighbour would replace a removed voter
    total_gains = np.bincount(voters[voters >= 0], gains[voters >= 0], case_count)
    usefulness = total_gains + 1 - agreement[:, :-1].mean(axis=1)
    for case_key, counts in cases.notes.items(f"case:{TRACK_RECORD_TOPIC}"):
        if case_key.removeprefix("-").isdecimal() and (row := cases.find_row(int(case_key))) is not None:
            usefulness[row] += counts.get("confirmed", 0) - counts.get("rejected", 0) - counts.get("corrected", 0)
    for attribute in cases.schema.solution:
        if not attribute.numeric:
            column = cases.table.cells[:, attribute.slot]
            _, labels, class_sizes = np.unique(column, return_inverse=True, return_counts=True)
            usefulness[class_sizes[labels] == 1] += case_count  # the only case of a class is evicted last
    return np.where(cases.solved(), usefulness, -np.inf)


def _compute_agreement(cases: CaseBase, neighbours: Ints) -> Floats:
    """Return the similarity, in [0, 1], of each case's solution to those of its neighbours."""
    agreement = (neighbours >= 0).astype(float)
    for attribute in cases.schema.solution:
        column = cases.table.cells[:, attribute.slot]
        differences = np.abs(column[neighbours] - column[:, None])
        low, high = cases.spans[:, attribute.slot]
        similarities = np.nan_to_num(1 - differences / max(high - low, 1e-300)) if attribute.numeric else 0.0
        agreement *= np.where(are_cells_equal(column[neighbours], column[:, None]), 1.0, similarities)
    return agreement
