"""Encodes stored cases as rows under the current schema."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import CaseBase, Notes, Table
from cbrkit.cases.model_inputs import encode_defaults
from cbrkit.cases.storage import CellRows
from cbrkit.core import Floats, quote
from cbrkit.io.parsing.derived_columns import derive_columns
from cbrkit.store.case_blocks import CaseBlock
from cbrkit.store.records import CASE_TOPIC_PREFIX, CaseKey, Change
from cbrkit.store.source_overrides import SOURCE_VALUES_TOPIC, describe_overridden_values, find_edited_values
from cbrkit.store.spellings import SpellingTracker


def get_source_cells(source_cases: CaseBase, sequence_number: int) -> Floats:
    """Return the cells of a source row. Those of a deleted one are missing."""
    row = source_cases.find_row(sequence_number)  # first, because a cluster's table grows here
    return np.array(source_cases.schema.missing_cells) if row is None else source_cases.table.cells[row]


@dataclass(slots=True)
class RowEncoder:
    """Adds new values to the vocabularies of `cases`, and a message to `warnings` for each that it cannot use."""

    cases: CaseBase
    source_cases: CaseBase
    notes: Notes
    spellings: SpellingTracker | None
    warnings: dict[CaseKey, str]

    def encode_row(self, sequence_number: int, change: Change | None) -> list[float]:
        """Encode a case under the current schema, which may have dropped or narrowed a stored attribute."""
        table = self.cases.table
        cells = [*table.schema.missing_cells] if sequence_number < 0 else self._encode_source_row(sequence_number)
        if change is None:
            return cells
        if sequence_number >= 0 and change.values:
            change = self._drop_overridden_values(sequence_number, change)
        if table.schema.derivations:
            for stale_attribute in table.schema.derivations.list_stale_attributes(change.values):
                cells[stale_attribute.slot] = math.nan
        for name, value in table.encode_plain_values(cells, change.values, table.schema.plain_value_specs):
            if attribute := table.schema.get(name):
                try:
                    cells[attribute.slot] = table.encode(attribute, value, add=True)
                except ValueError as error:
                    cells[attribute.slot] = math.nan
                    self._warn_of_invalid_value(sequence_number, name, error)
        if table.schema.defaulted_names and sequence_number < 0:
            encode_defaults(table, cells, change.values)
        if self.spellings:
            source_table = self.source_cases.table
            is_shared = table.vocabularies is source_table.vocabularies
            for attribute in table.schema.coded_attributes:
                cell, value = cells[attribute.slot], change.values.get(attribute.name)
                is_plain = is_shared and type(value) is str and cell == cell
                if not is_plain or table.vocabularies[attribute.slot].values[int(cell)] != value:
                    self.spellings.register_spelling(table, source_table, attribute, cell, value)
        return cells

    def _encode_source_row(self, sequence_number: int) -> list[float]:
        cells: list[float] = get_source_cells(self.source_cases, sequence_number).tolist()
        table, source_table = self.cases.table, self.source_cases.table
        if table.vocabularies is not source_table.vocabularies:
            for attribute in table.schema.attributes:
                value = source_table.decode(attribute, cells[attribute.slot])
                vocabulary = table.vocabularies[attribute.slot]
                if value is not None and not attribute.numeric:
                    cells[attribute.slot] = vocabulary.add_value(value)
                elif value is not None and vocabulary.verbatim_values:
                    vocabulary.verbatim_values.add_value(cells[attribute.slot], value)
        return cells

    def _drop_overridden_values(self, source_row: int, change: Change) -> Change:
        """Return a correction without the values whose cells were edited in the source after it."""
        source_values = self.notes.get(CASE_TOPIC_PREFIX + SOURCE_VALUES_TOPIC, str(source_row), {})
        cells = get_source_cells(self.source_cases, source_row)
        names = find_edited_values(self.source_cases.table, cells, change.values, source_values)
        if not names:
            return change
        self.warnings[source_row] = describe_overridden_values(self.cases.ids.get_id(source_row), names)
        return change._replace(values={name: value for name, value in change.values.items() if name not in names})

    def encode_block(self, block: CaseBlock) -> Floats:
        table = self.cases.table
        cells = np.full((len(block), len(table.schema.attributes)), np.nan)
        for name, column in block.columns.items():
            if attribute := table.schema.get(name):
                cells[:, attribute.slot], errors = column.encode_cells(table, attribute)
                if self.spellings and column.dictionary and not attribute.numeric:
                    codes = np.full(len(column.dictionary), np.nan)
                    codes[column.cells] = cells[:, attribute.slot]
                    for code, value in zip(codes.tolist(), column.dictionary, strict=True):
                        self.spellings.register_spelling(table, self.source_cases.table, attribute, code, value)
                for row, error in errors.items():
                    self._warn_of_invalid_value(-block.serial_numbers.item(row), name, error)
        if not block.columns.keys() >= table.schema.defaulted_names:
            for row_cells in cells:
                encode_defaults(table, row_cells, block.columns)
        return cells

    def derive_attributes(self, rows: CellRows, sequence_numbers: Sequence[int]) -> Floats:
        """Return `rows` with their derived cells, which the journal omits so that they follow the current config."""
        table = Table(self.cases.schema, np.asarray(rows, np.float64), self.cases.table.vocabularies)
        for attribute, messages in derive_columns(table, add=True).items():
            for row, message in messages.items():
                self._warn_of_invalid_value(sequence_numbers[row], attribute.name, message)
        return table.cells

    def _warn_of_invalid_value(self, sequence_number: int, name: str, error: ValueError | str) -> None:
        id = self.cases.ids.get_id(sequence_number)
        self.warnings[sequence_number] = f"stored case {quote(id)}: {name}: {error}; it is kept, and counts as missing"
