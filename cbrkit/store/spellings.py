"""Makes the spelling of a learned value depend on the live cases only, not on the cases that came and went."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Table
from cbrkit.cases.types.base import Value

UNKNOWN_OWNER = -(2**62)  # the sequence number of a case that is newer than any other


class SpellingTracker:
    """A value is spelled as in the source, or else as in the first live case that has it.

    Only the values that were seen in several spellings cost any work.
    """

    def __init__(self) -> None:
        self.owners: dict[Attribute, dict[int, int | None]] = {}
        """By code, the sequence number of the case whose spelling is used, or None for that of the source."""

    def register_spelling(
        self, table: Table, source_table: Table, attribute: Attribute, cell: float, value: object
    ) -> None:
        """Note that a stored case has the JSON value `value`, which is `cell` in `table`."""
        if cell != cell or not isinstance(value, str | list) or cell in self.owners.get(attribute, ()):
            return
        vocabulary, source_vocabulary = table.vocabularies[attribute.slot], source_table.vocabularies[attribute.slot]
        spelling = vocabulary.values[int(cell)]
        if isinstance(spelling, np.ndarray):  # a vector has one spelling
            return
        is_ambiguous = spelling != value and attribute.type.plain(spelling) != value
        if source_vocabulary is not vocabulary and (source_code := source_vocabulary.find_code(spelling)) is not None:
            is_ambiguous = is_ambiguous or source_vocabulary.values[source_code] != spelling
        if is_ambiguous and cell >= len(attribute.type.declared()):
            self.owners.setdefault(attribute, {})[int(cell)] = UNKNOWN_OWNER

    def update_spellings(
        self,
        cases: CaseBase,
        source_cases: CaseBase,
        changed_rows: Iterable[tuple[int, Sequence[float]]],
        read_value: Callable[[int, Attribute], Value],
    ) -> None:
        """Respell values in the vocabularies of `cases`.

        Args:
            cases: The new revision.
            source_cases: The cases of the source.
            changed_rows: The sequence number and the cells of each removed and each added row.
            read_value: Returns a stored case's value, in its own spelling.
        """
        outdated_codes: dict[Attribute, set[int]] = {}
        for number, cells in changed_rows:
            for attribute, owners in self.owners.items():
                owner = owners.get(cells[attribute.slot])  # type: ignore[call-overload]
                if owner is not None and (number >= 0 or owner <= number < 0):
                    outdated_codes.setdefault(attribute, set()).add(int(cells[attribute.slot]))
        for attribute, codes in outdated_codes.items():
            values, source_vocabulary = (
                cases.table.vocabularies[attribute.slot].values,
                source_cases.table.vocabularies[attribute.slot],
            )
            for code in list(codes):
                source_code = source_vocabulary.find_code(values[code])
                if source_code is not None and source_cases.has_value_code(attribute, source_code):
                    values[code], self.owners[attribute][code] = source_vocabulary.values[source_code], None
                    codes.remove(code)
                else:
                    self.owners[attribute][code] = UNKNOWN_OWNER
            for code, number in _find_first_cases(cases, attribute, codes).items():
                self.owners[attribute][code] = number
                if (value := read_value(number, attribute)) is not None:
                    values[code] = value

    def translate_codes(self, old_table: Table, new_table: Table) -> None:
        """Continue with the vocabularies of `new_table`."""
        for attribute, owners in self.owners.items():
            values, vocabulary = old_table.vocabularies[attribute.slot].values, new_table.vocabularies[attribute.slot]
            self.owners[attribute] = {
                new_code: owner
                for code, owner in owners.items()
                if (new_code := vocabulary.find_code(values[code])) is not None
            }


def _find_first_cases(cases: CaseBase, attribute: Attribute, codes: set[int]) -> dict[int, int]:
    if not codes:
        return {}
    column = cases.table.cells[:, attribute.slot]
    rows = np.flatnonzero(np.isin(column, list(codes)) & cases.live)
    numbers = cases.get_sequence_numbers(rows)
    order = np.lexsort([np.abs(numbers), numbers < 0])[::-1]  # the first case comes last, and so prevails
    return dict(zip(column[rows[order]].astype(np.int64).tolist(), numbers[order].tolist(), strict=True))
