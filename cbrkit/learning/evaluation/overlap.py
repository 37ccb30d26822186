"""Detection of the rows of a test table that are cases of the engine, and of cases that are copies."""

import math

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.core import Floats, Ints
from cbrkit.io import ParsedTable

NO_CASE = -1
SIGNIFICANCE_LEVEL = 1e-3
MIN_ID_AGREEMENT = 0.25  # Cohen's kappa of the values of rows with equal ids
MAX_CHANCE_SAMPLE_SIZE = 10_000
MIN_COPIED_COUNT = 20
MIN_COPIED_SHARE = 0.02


def find_overlap(cases: CaseBase, case_rows: Ints, test: ParsedTable, rows: Ints) -> Ints:
    """Return for each row of `test` the one of `case_rows` that it repeats, or NO_CASE. Only `rows` are examined."""
    twin_rows = np.full(len(test.table), NO_CASE)
    if not len(case_rows):
        return twin_rows
    slots = _list_compared_slots(test.table, rows)
    test_cells = test.table.cells[np.ix_(rows, slots)]
    duplicate_rows = _match_equal_rows(cases.table.cells[np.ix_(case_rows, slots)], test_cells)
    duplicate_rows = np.where(duplicate_rows == NO_CASE, NO_CASE, case_rows[duplicate_rows])
    if test.ids is not None:
        id_duplicate_rows = _match_ids(cases, test.ids.take(rows).to_pylist(), test_cells, slots)
        duplicate_rows = np.where(id_duplicate_rows == NO_CASE, duplicate_rows, id_duplicate_rows)
    twin_rows[rows] = duplicate_rows
    return twin_rows


def find_copy_groups(cases: CaseBase) -> Floats | None:
    """Return a code per row of `cases.table` that equal cases share, or None if chance explains the equal cases.

    Equal cases count as copies only if some attribute is almost unique otherwise, as a precise measurement is.
    """
    rows = cases.rows
    cells = cases.table.cells[:, : len(cases.schema.problem) + len(cases.schema.solution)]
    sample = cells[cases.sample(MAX_CHANCE_SAMPLE_SIZE)]
    sample = sample[np.unique(_hash_rows(sample), return_index=True)[1]]
    if len(sample) < MIN_COPIED_COUNT:
        return None
    # Two rows are equal no more often than any one of their columns, however the columns are correlated.
    chance_rate = len(rows) * min(map(_estimate_pair_probability, sample.T))
    if chance_rate >= 1:
        return None
    _, indices, counts = np.unique(_hash_rows(cells[rows]), return_inverse=True, return_counts=True)
    copied_count = np.count_nonzero(counts > 1)
    if copied_count < max(MIN_COPIED_COUNT, len(counts) * max(MIN_COPIED_SHARE, 2 * chance_rate)):
        return None
    groups = np.full(len(cells), np.nan)
    groups[rows] = indices
    return groups


def _exceeds_chance(count: int, total: int, chance_rate: float) -> bool:
    """Return whether `count` of `total` rows is significantly more than `chance_rate` explains."""
    if not count:
        return False
    from scipy.special import bdtrc  # slow to import

    return bool(bdtrc(count - 1, total, chance_rate) < SIGNIFICANCE_LEVEL)


def _list_compared_slots(table: Table, rows: Ints) -> list[int]:
    """Return the slots of the problem and the solution, except the columns that the test table lacks."""
    attributes = table.schema.problem + table.schema.solution
    return [attribute.slot for attribute in attributes if not np.isnan(table.cells[rows, attribute.slot]).all()]


def _match_ids(cases: CaseBase, ids: list[str], test_cells: Floats, slots: list[int]) -> Ints:
    """Match rows by id, unless their values agree no better than chance: two files may both count from 1."""
    duplicate_rows = np.array([NO_CASE if (row := cases.row_of(id)) is None else row for id in ids])
    is_matched = (duplicate_rows != NO_CASE) & cases.solved(duplicate_rows)
    if is_matched.any():
        cells = test_cells[is_matched]
        random_rows = np.random.default_rng(0).choice(cases.rows, max(len(cells), MAX_CHANCE_SAMPLE_SIZE))
        agreement = np.mean(cells == cases.table.cells[np.ix_(duplicate_rows[is_matched], slots)])
        repeated_cells = np.resize(cells, (len(random_rows), len(slots)))
        chance = np.mean(repeated_cells == cases.table.cells[np.ix_(random_rows, slots)])
        is_matched &= agreement - chance > MIN_ID_AGREEMENT * (1 - chance)
    return np.where(is_matched, duplicate_rows, NO_CASE)


def _match_equal_rows(case_cells: Floats, test_cells: Floats) -> Ints:
    """Return the index of an equal case for each test row, unless equal rows are as frequent among the cases."""
    case_hashes, test_hashes = _hash_rows(case_cells), _hash_rows(test_cells)
    distinct_hashes, first_indices, counts = np.unique(case_hashes, return_index=True, return_counts=True)
    indices = np.minimum(np.searchsorted(distinct_hashes, test_hashes), len(distinct_hashes) - 1)
    is_equal = distinct_hashes[indices] == test_hashes
    # The Good-Turing estimate of the probability that a new row equals some case.
    duplicate_rate = 1 - int(np.count_nonzero(counts == 1)) / len(case_cells)
    if is_equal.any() and not duplicate_rate:
        duplicate_rate = _estimate_collision_rate(case_cells)
    is_equal &= _exceeds_chance(int(is_equal.sum()), len(test_cells), duplicate_rate)
    return np.where(is_equal, first_indices[indices], NO_CASE)


def _estimate_collision_rate(case_cells: Floats) -> float:
    """Estimate the probability that a new row equals one of these distinct cases, if the columns are independent."""
    case_count = len(case_cells)
    pair_probability = math.prod(map(_estimate_pair_probability, case_cells.T))
    # That no two cases are equal bounds the rate too, if they were not deduplicated.
    return float(min(1 - (1 - pair_probability) ** case_count, 2 / (case_count + 2)))


def _estimate_pair_probability(column: Floats) -> float:
    """Estimate the probability that two rows have the same value. Integers can coincide even if none do so far."""
    values, counts = np.unique(column, return_counts=True)
    observed = float(counts @ (counts - 1.0) / max(len(column) * (len(column) - 1), 1))
    values = values[~np.isnan(values)]
    is_integral = len(values) and (values == values.round()).all()
    return max(observed, 1 / float(np.ptp(values) + 1)) if is_integral else observed


def _hash_rows(cells: Floats) -> Ints:
    hashes = np.zeros(len(cells), np.uint64)
    for column in cells.T:
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)  # one form of NaN and of zero
        for _ in range(2):
            hashes ^= hashes >> np.uint64(32)
            hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes
