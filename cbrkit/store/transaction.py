"""Uncommitted changes."""

import json
import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from cbrkit.cases import Table
from cbrkit.cases.case_base import UnknownCase
from cbrkit.core import DataError, quote
from cbrkit.store.case_blocks import MIN_BLOCK_SIZE, CaseBlock
from cbrkit.store.projection import Projection
from cbrkit.store.records import CASE_TOPIC_PREFIX, CaseKey, Change, JsonObject, State, Step
from cbrkit.store.source_overrides import SOURCE_VALUES_TOPIC


class Transaction:
    """Collects the changes of one commit. `CaseRepository.commit` creates it. Values are JSON, by attribute name."""

    def __init__(self, projection: Projection) -> None:
        self.cases = projection.cases
        """The cases before this transaction."""
        self.revision = projection.revision + 1
        self.changes: dict[CaseKey, Change] = {}
        self.notes: dict[str, dict[str, object]] = {}
        self.blocks: list[CaseBlock] = []
        self.previous_revisions: dict[CaseKey, int] = {}
        """Overrides `Step.previous_revisions`, for forgotten cases that the projection no longer has."""
        self.reason = ""
        self.step: Step | None = None
        """The result of `create_step`."""
        self._projection = projection
        self._added_sequence_numbers: dict[str, int] = {}

    def add_case(self, id: str, values: JsonObject, *, is_new: bool = False) -> None:
        """Add a learned case, or raise DataError if `id` is in use. `is_new` asserts that no live case has `id`."""
        if not is_new or id in self._added_sequence_numbers:
            self._check_id_is_unused(id)
        if derivations := self.cases.schema.derivations:
            values = derivations.omit_computed_values(values)
        serial_number = self._projection.last_serial_number + len(self._added_sequence_numbers) + 1
        self._added_sequence_numbers[id] = -serial_number
        self.changes[-serial_number] = Change(id, serial_number, "learned", values)

    def add_cases(self, ids: Sequence[str], table: Table, *, is_new: bool = False) -> None:
        """Add many learned cases in columnar form.

        Args:
            ids: The id of each case.
            table: One row per id, with the schema of the cases and with any vocabularies.
            is_new: Asserts that no live case has any of `ids`.

        Raises:
            DataError: If an id is repeated or in use. No case is added.
        """
        if len(ids) != len(table):
            raise ValueError(f"`ids` has {len(ids)} items, but `table` has {len(table)} rows")
        first_serial_number = self._projection.last_serial_number + len(self._added_sequence_numbers) + 1
        sequence_numbers = dict(zip(ids, range(-first_serial_number, -first_serial_number - len(ids), -1), strict=True))
        if len(sequence_numbers) < len(ids):
            ((repeated_id, count),) = Counter(ids).most_common(1)
            raise DataError(f"{count} of the new cases have the id {quote(repeated_id)}; ids must be unique")
        for id in self._added_sequence_numbers.keys() & sequence_numbers.keys() if is_new else ids:
            self._check_id_is_unused(id)
        if derivations := table.schema.derivations:
            table = Table(table.schema, table.cells.copy(), table.vocabularies, list(table.unseen_values))
            derivations.clear_computed_cells(table)
        block = CaseBlock.from_table(self.revision, first_serial_number, ids, table)
        if len(block) < MIN_BLOCK_SIZE:
            for id, values in zip(ids, block.list_records(), strict=True):
                self.add_case(id, values, is_new=True)
        else:
            self.blocks.append(block)
            self._added_sequence_numbers |= sequence_numbers

    def correct_case(self, id: str, values: JsonObject) -> None:
        """Overwrite some values of a case, or raise UnknownCase."""
        sequence_number = self._get_committed_sequence_number(id)
        if sequence_number >= 0:
            self._record_source_values(sequence_number, values)
        if previous_change := self.changes.get(sequence_number) or self._projection.get_latest_change(sequence_number):
            derivations = self.cases.schema.derivations
            stale_names = (
                {attribute.name for attribute in derivations.list_stale_attributes(values)} if derivations else ()
            )
            values = {name: value for name, value in previous_change.values.items() if name not in stale_names} | dict(
                values
            )
        (stored_key,) = self._projection.compute_stored_keys([sequence_number])
        state: State = "learned" if sequence_number < 0 else "corrected"
        self.changes[sequence_number] = Change(id, stored_key, state, dict(values))

    def forget_cases(self, ids: Sequence[str]) -> None:
        """Delete cases and the source rows that they shadow, or raise UnknownCase."""
        ids_by_sequence_number = {}
        for id in ids:
            sequence_number = self._get_committed_sequence_number(id)
            ids_by_sequence_number[sequence_number] = id
            if (shadowed_row := self._projection.find_shadowed_row(sequence_number)) is not None:
                ids_by_sequence_number[shadowed_row] = id
        stored_keys = self._projection.compute_stored_keys([*ids_by_sequence_number])
        for (sequence_number, id), stored_key in zip(ids_by_sequence_number.items(), stored_keys, strict=True):
            self.changes[sequence_number] = Change(id, stored_key, "forgotten")

    def set_note(self, topic: str, key: str, value: object) -> None:
        """Set a note to a JSON value. None deletes it."""
        self.notes.setdefault(topic, {})[key] = value

    def set_case_notes(self, topic: str, values: Mapping[int, object]) -> None:
        """Set notes by sequence number. They stay attached to their cases when the files are edited."""
        for serialized_key, value in zip(self.serialize_keys(list(values)), values.values(), strict=True):
            self.set_note(CASE_TOPIC_PREFIX + topic, serialized_key, value)

    def increment_case_counter(self, topic: str, serialized_key: str, counter: str) -> None:
        """Add 1 to `counter` in the note of a case. `serialized_key` is from `serialize_keys`."""
        (case_key,) = self._projection.resolve_serialized_keys([serialized_key])
        counts = self.cases.notes.get(CASE_TOPIC_PREFIX + topic, str(case_key), {})
        self.set_note(CASE_TOPIC_PREFIX + topic, serialized_key, counts | {counter: counts.get(counter, 0) + 1})

    def serialize_keys(self, sequence_numbers: Sequence[int]) -> list[str]:
        """Return the stored keys of these cases as JSON text."""
        stored_keys = self._projection.compute_stored_keys(sequence_numbers)
        return [str(key) if type(key) is int else json.dumps(key) for key in stored_keys]

    def find_sequence_number(self, id: str) -> int | None:
        """Return the sequence number of a case that was live before this transaction, or that it adds."""
        if id in self._added_sequence_numbers:
            return self._added_sequence_numbers[id]
        for sequence_number in self.cases.ids.get_sequence_numbers(id):
            if self._projection.is_live(sequence_number):
                return sequence_number
        return None

    def create_step(self, action: str, actor: str, reason: str | None) -> Step | None:
        """Return the step that has this transaction's changes, or None if there are none."""
        if self.changes or self.notes or self.blocks:
            get_revision, overrides = self._projection.get_change_revision, self.previous_revisions
            self.step = Step(
                self.revision,
                os.urandom(12).hex(),
                time.time(),
                actor,
                action,
                str(reason or self.reason),
                [*self.changes.values()],
                self.notes,
                [overrides.get(key) or get_revision(key) for key in self.changes] or (),
                self.blocks or (),
            )
        return self.step

    def _record_source_values(self, source_row: int, names: Iterable[str]) -> None:
        """Store what the source has in the corrected cells, so that a later edit of them can be detected."""
        topic, (stored_key,) = CASE_TOPIC_PREFIX + SOURCE_VALUES_TOPIC, self.serialize_keys([source_row])
        earlier_values: Any = self.notes.get(topic, {}).get(stored_key) or self.cases.notes.get(
            topic, str(source_row), {}
        )
        source_values = self._projection.get_source_values(source_row)
        self.set_note(topic, stored_key, earlier_values | {name: source_values.get(name) for name in names})

    def _check_id_is_unused(self, id: str) -> None:
        existing = self.find_sequence_number(id)
        if existing is not None and not self._is_forgotten(existing):
            raise DataError(f"there is already a case with the id {quote(id)}; correct it, or choose another id")

    def _get_committed_sequence_number(self, id: str) -> int:
        sequence_number = None if id in self._added_sequence_numbers else self.find_sequence_number(id)
        if sequence_number is None:
            raise UnknownCase(id)
        return sequence_number

    def _is_forgotten(self, sequence_number: int) -> bool:
        return sequence_number in self.changes and self.changes[sequence_number].state == "forgotten"
