"""A transaction whose uncommitted changes are visible, so that a policy sees the earlier rows of a batch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cbrkit.cases import CaseBase, IdRegistry, Table, UnknownCase
from cbrkit.core import DataError, Ints, Objects, objects, quote
from cbrkit.io.parsing.derived_columns import derive_columns
from cbrkit.store.records import CASE_TOPIC_PREFIX, JsonObject
from cbrkit.store.transaction import Transaction


class _StagedIds(IdRegistry):
    """The ids of the staged cases, on top of a registry that is not modified."""

    def __init__(self, committed_ids: IdRegistry) -> None:
        self._committed_ids = committed_ids
        self._staged_ids: dict[int, str] = {}
        self._staged_numbers: dict[str, int] = {}

    def assign_id(self, sequence_number: int, id: str) -> None:
        self._staged_ids[sequence_number] = id
        self._staged_numbers[id] = sequence_number

    def get_id(self, sequence_number: int) -> str:
        return self._staged_ids.get(sequence_number) or self._committed_ids.get_id(sequence_number)

    def get_ids(self, sequence_numbers: Ints) -> Objects:
        ids = objects([self._staged_ids.get(number) for number in sequence_numbers.tolist()])
        is_committed = ~ids.astype(bool)
        ids[is_committed] = self._committed_ids.get_ids(sequence_numbers[is_committed])
        return ids

    def get_sequence_numbers(self, id: str) -> tuple[int, ...]:
        numbers = self._committed_ids.get_sequence_numbers(id)
        return (self._staged_numbers[id], *numbers) if id in self._staged_numbers else numbers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._committed_ids, name)


class StagedTransaction(Transaction):
    """Applies changes to a private copy of the cases, and passes their net effect to `target` in `flush_changes`.

    Args:
        target: The transaction that will be committed.
        last_serial_number: That of the newest learned case.
    """

    def __init__(self, target: Transaction, last_serial_number: int) -> None:
        self.cases = target.cases
        self.reason = ""
        self.added_cells: dict[str, list[float]] = {}
        """The staged cases that are still live, by id."""
        self.forgotten_ids: list[str] = []
        """The ids of the committed cases that were forgotten."""
        self._target = target
        self._last_serial_number = last_serial_number
        self._case_notes: dict[str, dict[int, object]] = {}
        self._removed_rows: list[int] = []
        self._new_cells: dict[int, list[float]] = {}
        self._new_notes: dict[str, dict[str, object]] = {}

    def add_case(self, id: str, values: JsonObject, *, is_new: bool = False) -> None:
        if self.find_sequence_number(id) is not None:
            raise DataError(f"there is already a case with the id {quote(id)}; correct it, or choose another id")
        cases = self._copy_cases_once()
        self._last_serial_number += 1
        cases.ids.assign_id(-self._last_serial_number, id)
        cells = self._encode_values([*cases.schema.missing_cells], values)
        self.added_cells[id] = self._new_cells[-self._last_serial_number] = cells

    def correct_case(self, id: str, values: JsonObject) -> None:
        row = self._remove_row(id)
        table = self.cases.table.take(np.array([row]))
        if derivations := table.schema.derivations:
            table.cells[0, [attribute.slot for attribute in derivations.list_stale_attributes(values)]] = np.nan
        table.cells[0] = self._encode_values(table.cells[0].tolist(), values)
        derive_columns(table, add=True)
        cells = table.cells[0].tolist()
        self._new_cells[self.cases.get_sequence_number(row)] = cells
        if id in self.added_cells:
            self.added_cells[id] = cells
        else:
            self._target.correct_case(id, values)

    def forget_cases(self, ids: Sequence[str]) -> None:
        for id in dict.fromkeys(ids):
            self._remove_row(id)
            if self.added_cells.pop(id, None) is None:
                self.forgotten_ids.append(id)

    def set_note(self, topic: str, key: str, value: object) -> None:
        self._new_notes.setdefault(topic, {})[key] = value
        self._target.set_note(topic, key, value)

    def set_case_notes(self, topic: str, values: Mapping[int, object]) -> None:
        self._case_notes.setdefault(topic, {}).update(values)
        notes = self._new_notes.setdefault(CASE_TOPIC_PREFIX + topic, {})
        notes.update((str(sequence_number), value) for sequence_number, value in values.items())

    def find_sequence_number(self, id: str) -> int | None:
        if id in self.added_cells:
            return self.cases.ids.get_sequence_numbers(id)[0]
        row = self.cases.row_of(id)
        return None if row is None or row in self._removed_rows else self.cases.get_sequence_number(row)

    def apply_staged_changes(self) -> None:
        """Advance `cases` by the changes since the last call."""
        if self._removed_rows or self._new_cells or self._new_notes:
            cases, new_cells = self._copy_cases_once(), self._new_cells
            notes = cases.notes.apply_changes(cases.notes.revision + 1, self._new_notes)
            self.cases = cases.apply_changes(self._removed_rows, [*new_cells.values()], [*new_cells], notes)
            self._removed_rows, self._new_cells, self._new_notes = [], {}, {}

    def flush_changes(self) -> None:
        """Write the net effect to the target. A case that was added and then evicted is never stored."""
        target, cases = self._target, self.cases
        target.forget_cases(self.forgotten_ids)
        if self.added_cells:
            cells = np.array([*self.added_cells.values()])
            target.add_cases([*self.added_cells], Table(cases.schema, cells, cases.table.vocabularies))
        for topic, notes in self._case_notes.items():
            notes_by_id = {
                cases.ids.get_id(number): value for number, value in notes.items() if cases.find_row(number) is not None
            }
            numbers = (number for id in notes_by_id if (number := target.find_sequence_number(id)) is not None)
            target.set_case_notes(topic, dict(zip(numbers, notes_by_id.values(), strict=True)))

    def _copy_cases_once(self) -> CaseBase:
        if self.cases is self._target.cases:
            self.cases = self.cases.copy(_StagedIds(self.cases.ids), self.cases.notes.copy())
        return self.cases

    def _remove_row(self, id: str) -> int:
        row = self._copy_cases_once().row_of(id)
        if row is None:
            raise UnknownCase(id)
        self._removed_rows.append(row)
        return row

    def _encode_values(self, cells: list[float], values: JsonObject) -> list[float]:
        table = self.cases.table
        for name, value in table.encode_plain_values(cells, values, table.schema.plain_value_specs):
            attribute = table.schema.by_name[name]
            cells[attribute.slot] = table.encode(attribute, value, add=True)
        return cells
