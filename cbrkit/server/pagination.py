"""Selects one page of cases without sorting or decoding the others."""

from typing import NamedTuple

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Ordinal
from cbrkit.core import Floats, Ints, fold


class _SortKey(NamedTuple):
    """Orders numbers numerically, also where an untyped column stores them as text, and before all other text."""

    is_text: bool
    number: float
    text: str


def select_page(
    cases: CaseBase, rows: Ints, offset: int, limit: int, sort_attribute: Attribute | None, *, is_descending: bool
) -> Ints:
    """Return a slice of `rows`, sorted by `sort_attribute`. The sort is stable, and missing values come last."""
    stop = min(offset + limit, len(rows))
    if sort_attribute is None or offset >= stop:
        return (rows[::-1] if is_descending else rows)[offset:stop]
    keys = _compute_ranks(cases, sort_attribute, rows) * (-1 if is_descending else 1)
    keys[np.isnan(keys)] = np.inf
    first_key, last_key = np.partition(keys, [offset, stop - 1])[[offset, stop - 1]]
    indices = np.flatnonzero((keys >= first_key) & (keys <= last_key))
    sorted_indices = indices[np.argsort(keys[indices], kind="stable")]
    preceding_count = np.count_nonzero(keys < first_key)
    return rows[sorted_indices[offset - preceding_count : stop - preceding_count]]


def _compute_ranks(cases: CaseBase, attribute: Attribute, rows: Ints) -> Floats:
    cells = cases.table.cells[rows, attribute.slot]
    if attribute.numeric or isinstance(attribute.type, Ordinal):
        return np.asarray(cells)
    values = list(cases.table.vocabularies[attribute.slot].values)
    keys = [_create_sort_key(attribute.type.plain(value)) for value in values]
    rank_by_code = np.full(len(values) + 1, np.nan)  # the last entry is for missing values
    rank_by_code[sorted(range(len(values)), key=keys.__getitem__)] = np.arange(len(values))
    return np.asarray(rank_by_code[np.fmin(cells, len(values)).astype(np.intp)])


def _create_sort_key(value: object) -> _SortKey:
    text = fold(str(value))
    if text.removeprefix("-").replace(".", "", 1).isdecimal():
        return _SortKey(False, float(text), "")
    return _SortKey(True, 0.0, text)
