"""Finds target leakage: columns that are computed from the solution, or from which it is computed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.config.inference import names
from cbrkit.config.inference.samples import ColumnSample, count_pairs, select_complete_rows
from cbrkit.core import Floats, Ints

MIN_ROWS = 30
MIN_MINORITY_ROWS = 10
MIN_ROWS_PER_VALUE = 5
CERTAIN_ERROR_REDUCTION, SUSPICIOUS_ERROR_REDUCTION = 0.99, 0.9
CERTAIN_CORRELATION, SUSPICIOUS_CORRELATION, NAMESAKE_CORRELATION = 0.9995, 0.99, 0.8
MAX_THRESHOLD_GAP = 0.05  # of the range; classes that are further apart are clusters, not bins
MAX_SURVIVAL_CLASSES = 3
MAX_NUMERIC_LABELS = 20  # more numbers that determine a class are those of repeated rows
MAX_FORMULA_TERMS = 6
MAX_FORMULA_RESIDUAL = 1e-3  # of the solution's variance, which allows for rounding


class Leak(NamedTuple):
    """A column's relation to the solution."""

    relation: str
    is_certain: bool
    """Whether the relation is exact. An inexact one may be that of a legitimate, strong predictor."""


def find_leaks(columns: Sequence[ColumnSample], solution: ColumnSample) -> dict[str, Leak]:
    """Return the columns that give `solution` away, by name."""
    leaks = {column.name: leak for column in columns if (leak := _find_leak(column, solution))}
    if solution.is_numeric:
        leaks |= _find_formula([column for column in columns if column.is_numeric], solution)
    elif names.is_named(solution.name, names.SURVIVAL_STATUS) and solution.distinct_count <= MAX_SURVIVAL_CLASSES:
        for column in columns:
            if column.is_numeric and names.is_named(column.name, names.SURVIVAL_TIME):
                leaks[column.name] = Leak("a follow-up time ends with the event", is_certain=True)
    return leaks


def _find_leak(column: ColumnSample, solution: ColumnSample) -> Leak | None:
    if not solution.is_numeric and _is_present_for_one_class(column, solution):
        return Leak("whether it has a value identifies a class", is_certain=True)
    codes, solution_codes = select_complete_rows(column, solution)
    if len(codes) < MIN_ROWS or np.ptp(codes) == 0 or np.ptp(solution_codes) == 0:
        return None
    if solution.is_numeric and _are_bins(solution, column):
        return Leak("its values are ranges of the solution", is_certain=True)
    if column.is_numeric and _are_bins(column, solution):
        return Leak("the solution's values are ranges of it", is_certain=True)
    if column.is_numeric and solution.is_numeric:
        correlation = abs(np.corrcoef(codes, solution_codes)[0, 1])
        solution_words = names.normalize_column_name(solution.name)
        is_namesake = len(solution_words) > 2 and solution_words in names.normalize_column_name(column.name)
        is_part = is_namesake and not (column.values > solution.values).any()
        if is_part and NAMESAKE_CORRELATION <= correlation < CERTAIN_CORRELATION:
            return Leak("it is named like a part of the solution, and never exceeds it", is_certain=True)
        if correlation >= (NAMESAKE_CORRELATION if is_namesake else SUSPICIOUS_CORRELATION):
            return Leak(f"their rank correlation is {correlation:.3f}", bool(correlation >= CERTAIN_CORRELATION))
    elif not solution.is_numeric and (not column.is_numeric or column.distinct_count <= MAX_NUMERIC_LABELS):
        error_reduction = _compute_error_reduction(codes, solution_codes)
        if error_reduction >= SUSPICIOUS_ERROR_REDUCTION:
            is_certain = error_reduction >= CERTAIN_ERROR_REDUCTION
            return Leak(f"its value {'' if is_certain else 'nearly '}determines the solution", is_certain)
    return None


def _is_present_for_one_class(column: ColumnSample, solution: ColumnSample) -> bool:
    """Return whether the rows with a value, or those without, are exactly the rows of one class."""
    is_labelled = solution.codes >= 0
    classes, is_present = solution.codes[is_labelled], column.codes[is_labelled] >= 0
    if min(is_present.sum(), (~is_present).sum()) < MIN_MINORITY_ROWS:
        return False
    return any(np.array_equal(mask, classes == classes[mask][0]) for mask in (is_present, ~is_present))


def _are_bins(quantity: ColumnSample, bins: ColumnSample) -> bool:
    """Return whether each value of `bins` corresponds to one interval of `quantity`, and the intervals adjoin."""
    ranks, bin_codes, counts = count_pairs(*select_complete_rows(quantity, bins))
    bin_sizes = np.bincount(bin_codes, counts)
    bin_count = np.count_nonzero(bin_sizes)
    if (np.diff(ranks) == 0).any() or len(ranks) < 2 * bin_count or counts.sum() - bin_sizes.max() < MIN_MINORITY_ROWS:
        return False
    boundaries = np.flatnonzero(np.diff(bin_codes))
    if len(boundaries) != bin_count - 1 or counts.sum() < MIN_ROWS_PER_VALUE * bin_count:
        return False
    gaps = np.diff(np.unique(quantity.values)[ranks])
    return bool(gaps[boundaries].min() <= max(MAX_THRESHOLD_GAP * gaps.sum(), np.median(gaps)))


def _compute_error_reduction(codes: Ints, classes: Ints) -> float:
    """Return the share of the majority class's errors that predicting from `codes` avoids (Goodman-Kruskal lambda)."""
    pair_codes, _, counts = count_pairs(codes, classes)
    starts = np.flatnonzero(np.diff(pair_codes, prepend=-1))
    baseline_errors = len(classes) - np.bincount(classes).max()
    if baseline_errors < MIN_MINORITY_ROWS or len(codes) < MIN_ROWS_PER_VALUE * len(starts):
        return 0
    return float(1 - (len(classes) - np.maximum.reduceat(counts, starts).sum()) / baseline_errors)


def _find_formula(columns: Sequence[ColumnSample], solution: ColumnSample) -> dict[str, Leak]:
    """Return the columns whose sum, difference, mean, product or ratio is the solution."""
    for operation, transform in (("sum, difference or mean", np.asarray), ("product or ratio", np.log)):
        with np.errstate(all="ignore"):
            target = transform(solution.values)
            terms = {column.name: transform(column.values) for column in columns}
        is_usable = np.isfinite(target)
        min_row_count = 0.9 * is_usable.sum()
        terms = {name: term for name, term in terms.items() if np.isfinite(term[is_usable]).sum() > min_row_count}
        for term in terms.values():
            is_usable &= np.isfinite(term)
        if len(terms) < 2 or is_usable.sum() < MIN_ROWS:
            continue
        indices = _select_terms(np.column_stack([term[is_usable] for term in terms.values()]), target[is_usable])
        if len(indices) > 1:
            term_names = [list(terms)[index] for index in sorted(indices)]
            relation = f"the solution is a {operation} of {', '.join(term_names)}"
            return dict.fromkeys(term_names, Leak(relation, is_certain=True))
    return {}


def _select_terms(terms: Floats, target: Floats) -> list[int]:
    """Return the columns of `terms` that add up to `target` with coefficients of one magnitude, or an empty list."""
    terms, target = terms - terms.mean(axis=0), target - target.mean()
    total_squares = target @ target
    remainders, residual, indices = terms.copy(), target.copy(), []
    min_norms = 1e-10 * (terms**2).sum(axis=0)
    for _ in range(MAX_FORMULA_TERMS):  # forward selection, with Gram-Schmidt orthogonalization
        norms = (remainders**2).sum(axis=0)
        gains = np.divide((residual @ remainders) ** 2, norms, out=np.zeros_like(norms), where=norms > min_norms)
        index = int(gains.argmax())
        if gains[index] <= 1e-12 * total_squares:
            break
        indices.append(index)
        direction = remainders[:, index] / np.sqrt(norms[index])
        residual -= direction * (direction @ residual)
        remainders -= np.outer(direction, direction @ remainders)
    if not indices or residual @ residual > MAX_FORMULA_RESIDUAL * total_squares:
        return []
    coefficients = np.linalg.lstsq(terms[:, indices], target)[0]
    contributions = np.abs(coefficients) * np.linalg.norm(terms[:, indices], axis=0)
    is_needed = contributions**2 > MAX_FORMULA_RESIDUAL * total_squares
    magnitudes = np.abs(coefficients[is_needed])
    if not len(magnitudes) or np.ptp(magnitudes) > 0.05 * magnitudes.max():
        return []
    return [index for index, needed in zip(indices, is_needed, strict=True) if needed]
