"""Removes the values that no live case has from the vocabularies."""

from collections.abc import Sequence

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.case_base import CaseBase
from cbrkit.cases.storage import RowStorage
from cbrkit.cases.table import Table
from cbrkit.cases.vocabulary import Vocabulary
from cbrkit.core import Bools


def find_used_codes(cases: CaseBase, attribute: Attribute) -> Bools:
    """Return the mask of the attribute's codes that are declared, or that a live case has."""
    is_used = np.zeros(len(cases.table.vocabularies[attribute.slot]), bool)
    is_used[: len(attribute.type.declared())] = True
    cells = cases.table.cells[cases.live, attribute.slot]
    is_used[cells[cells >= 0].astype(np.int64)] = True
    return is_used


def prune_vocabularies(cases: CaseBase) -> CaseBase:
    """Return a copy of the live cases with new vocabularies. Codes keep their order, but may change."""
    table, rows = cases.table, cases.rows
    cells, vocabularies = table.cells[rows], []
    for attribute in cases.schema.attributes:
        vocabulary, column = table.vocabularies[attribute.slot], cells[:, attribute.slot]
        if attribute.numeric:
            vocabularies.append(vocabulary.select_values([], column))
            continue
        is_used = find_used_codes(cases, attribute)
        vocabularies.append(vocabulary.select_values(np.flatnonzero(is_used).tolist()))
        if not is_used.all():
            is_present = column >= 0
            column[is_present] = (is_used.cumsum() - 1)[column[is_present].astype(np.int64)]
    storage = RowStorage(cells, cases.get_sequence_numbers(rows))
    return CaseBase(Table(cases.schema, cells, vocabularies), cases.ids, storage, cases.notes)


def list_removed_texts(old_vocabularies: Sequence[Vocabulary], new_vocabularies: Sequence[Vocabulary]) -> list[str]:
    """Return the texts, as values or as items of values, that only `old_vocabularies` have."""
    return list(_collect_texts(old_vocabularies) - _collect_texts(new_vocabularies))


def _collect_texts(vocabularies: Sequence[Vocabulary]) -> set[str]:
    return {
        item
        for vocabulary in vocabularies
        for value in vocabulary.values
        for item in (value if isinstance(value, frozenset | tuple | list) else [value])
        if isinstance(item, str)
    }
