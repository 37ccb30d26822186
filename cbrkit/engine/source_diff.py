"""Compares the source cases with a newly read version of them."""

from typing import NamedTuple

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.core import Floats, Ints
from cbrkit.io.arrays import to_arrow_strings, to_numpy_numbers

# Beyond this many changed rows, building a new index is faster than updating the old one.
MAX_CHANGED_FRACTION = 0.1
ALWAYS_ALLOWED_CHANGES = 64

_UNKNOWN_CODE = -1.0


class SourceDiff(NamedTuple):
    changed_rows: Ints
    """The rows of the new source that are new or changed."""
    sequence_numbers: Ints
    """Their sequence numbers. Those of new rows continue after the highest one."""
    deleted_numbers: Ints


def compare_sources(old: CaseBase, new: CaseBase) -> SourceDiff | None:
    """Return the changes that turn `old` into `new`, or None if they are many, or reorder rows or respell a value."""
    numbers = _match_rows(old, new)
    cells = _translate_cells(new.table, old.table)
    if (np.diff(numbers) <= 0).any() or _has_respelled_value(new.table, cells, old.table):
        return None
    for attribute in old.schema.coded_attributes:  # such as vectors that now have another length
        values, old_values = (cases.table.vocabularies[attribute.slot].values for cases in (new, old))
        try:
            if values and old_values:
                attribute.type.check_beside(values[0], old_values[0])
        except ValueError:
            return None
    old_numbers = old.get_sequence_numbers(old.rows)
    is_changed = ~np.isin(numbers, old_numbers)
    old_cells = old.table.cells[old.rows[old_numbers.searchsorted(numbers[~is_changed])]]
    new_cells = cells[~is_changed]
    is_changed[~is_changed] = ((old_cells != new_cells) & ~(np.isnan(old_cells) & np.isnan(new_cells))).any(axis=1)
    changed_rows = np.flatnonzero(is_changed)
    deleted_numbers = old_numbers[~np.isin(old_numbers, numbers)]
    is_renumbered = new.ids.source_ids is None and len(deleted_numbers) > 0
    max_change_count = ALWAYS_ALLOWED_CHANGES + MAX_CHANGED_FRACTION * len(old)
    if is_renumbered or len(changed_rows) + len(deleted_numbers) > max_change_count:
        return None
    return SourceDiff(changed_rows, numbers[changed_rows], deleted_numbers)


def find_rows_by_values(old: CaseBase, new: CaseBase, sequence_numbers: list[int]) -> list[int | None]:
    """Return the row of `new` that has the values of each of these cases. Equal rows are matched in order."""
    old_rows, new_rows = (
        _view_rows(cells) for cells in (old.table.cells[old.rows], _translate_cells(new.table, old.table))
    )
    old_order, new_order = np.argsort(old_rows, kind="stable"), np.argsort(new_rows, kind="stable")
    contents = old_rows[sequence_numbers]
    occurrences = np.argsort(old_order)[sequence_numbers] - old_rows[old_order].searchsorted(contents)
    starts, stops = (new_rows[new_order].searchsorted(contents, side) for side in ("left", "right"))
    return [
        int(new_order[index]) if index < stop else None for index, stop in zip(starts + occurrences, stops, strict=True)
    ]


def _view_rows(cells: Floats) -> Floats:
    """Return one sortable item per row."""
    canonical_cells = np.ascontiguousarray(np.where(np.isnan(cells), np.inf, cells + 0.0))
    return canonical_cells.view(f"V{8 * cells.shape[1]}").ravel()


def _match_rows(old: CaseBase, new: CaseBase) -> Ints:
    """Return the sequence number that each row of `new` has in `old`, or the next unused one."""
    if new.ids.source_ids is None:
        return np.arange(len(new))
    import pyarrow.compute as pc

    appended_ids = old.ids.appended_source_ids
    matches, appended_matches = (
        np.nan_to_num(to_numpy_numbers(pc.index_in(new.ids.source_ids, ids), np.int32), nan=-1).astype(np.int64)
        for ids in (old.ids.source_ids, to_arrow_strings([*appended_ids]))
    )
    numbers = np.where(appended_matches < 0, matches, np.array([*appended_ids.values(), -1])[appended_matches])
    is_new = ~np.isin(numbers, old.get_sequence_numbers(old.rows))
    numbers[is_new] = old.ids.file_case_count + np.arange(is_new.sum())
    return numbers


def _translate_cells(table: Table, target: Table) -> Floats:
    """Return the cells of `table` in the codes of `target`, whose vocabularies are not changed."""
    cells = table.cells.copy()
    for attribute in table.schema.coded_attributes:
        find_code = target.vocabularies[attribute.slot].find_code
        codes = (find_code(value) for value in table.vocabularies[attribute.slot].values)
        translation = np.array([*(_UNKNOWN_CODE if code is None else code for code in codes), np.nan])
        cells[:, attribute.slot] = translation[np.nan_to_num(cells[:, attribute.slot], nan=-1).astype(np.intp)]
    return cells


def _has_respelled_value(table: Table, translated_cells: Floats, target: Table) -> bool:
    """Return whether `table` spells a value differently from `target`, such as `Diesel` for `diesel`."""
    for attribute in table.schema.coded_attributes:
        plain = attribute.type.plain
        values, target_values = (item.vocabularies[attribute.slot].values for item in (table, target))
        known_rows = np.flatnonzero(translated_cells[:, attribute.slot] >= 0)
        codes, indices = np.unique(table.cells[known_rows, attribute.slot].astype(np.intp), return_index=True)
        target_codes = translated_cells[known_rows[indices], attribute.slot].astype(np.intp)
        pairs = zip(codes.tolist(), target_codes.tolist(), strict=True)
        if any(plain(values[code]) != plain(target_values[target_code]) for code, target_code in pairs):
            return True
    return False
