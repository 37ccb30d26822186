"""Rows and filters in a form that can pass between processes, each of which has its own value codes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Column, Filter, Table
from cbrkit.core import Floats, Ints
from cbrkit.cycle.rejections import ExclusionFilter


class SerializedColumn(NamedTuple):
    """One attribute's values. For a coded attribute, each cell is an index into `values`."""

    cells: Floats
    values: list[Any]


def serialize_column(column: Column) -> SerializedColumn:
    if column.attribute.numeric:
        return SerializedColumn(column.cells.copy(), [])
    cells, codes = _renumber_codes(column.cells)
    return SerializedColumn(cells, [column.table.decode(column.attribute, code) for code in codes])


def deserialize_column(column: SerializedColumn, table: Table, slot: int, *, add: bool) -> Floats:
    """Return the cells in the codes of `table`. With `add`, new values join its vocabulary."""
    attribute = table.schema.attributes[slot]
    if attribute.numeric:
        return column.cells
    codes = np.array([*(table.encode(attribute, value, add=add) for value in column.values), np.nan])
    return codes[np.fmin(column.cells, len(column.values)).astype(np.intp)]


def _renumber_codes(cells: Floats) -> tuple[Floats, list[float]]:
    """Return the cells with consecutive codes from 0, and the original of each code."""
    is_present, renumbered = ~np.isnan(cells), cells.copy()
    original_codes, renumbered[is_present] = np.unique(cells[is_present], return_inverse=True)
    return renumbered, original_codes.tolist()


@dataclass(frozen=True)
class SerializedTable:
    """Some adjacent columns of a table. The others are deserialised as missing."""

    slots: range
    cells: Floats
    values_by_slot: dict[int, list[object]]

    @classmethod
    def from_rows(cls, table: Table, rows: Ints, attributes: Sequence[Attribute] | None = None) -> Self:
        """Serialise the columns of `attributes`, by default all. A column between them is missing."""
        used_slots = {attribute.slot for attribute in attributes or table.schema.attributes}
        slots = range(min(used_slots), max(used_slots) + 1)
        cells, values_by_slot = table.cells[rows, slots.start : slots.stop], {}
        for column, attribute in zip(cells.T, table.schema.attributes[slots.start : slots.stop], strict=True):
            if attribute.slot not in used_slots:
                column[:] = np.nan
            elif not attribute.numeric:
                column[:], values_by_slot[attribute.slot] = serialize_column(Column(table, attribute, column))
        return cls(slots, cells, values_by_slot)

    def take_rows(self, rows: Ints) -> SerializedTable:
        cells, values_by_slot = self.cells[rows], {}
        for slot, values in self.values_by_slot.items():
            column = cells[:, slot - self.slots.start]
            column[:], used_codes = _renumber_codes(column)
            values_by_slot[slot] = [values[int(code)] for code in used_codes]
        return SerializedTable(self.slots, cells, values_by_slot)

    def encode_cells(self, table: Table, extended_slots: Collection[int] = ()) -> Floats:
        """Return the cells in the codes of `table`. New values join the vocabularies of `extended_slots`."""
        cells = np.full((len(self.cells), len(table.schema.attributes)), np.nan)
        cells[:, self.slots.start : self.slots.stop] = self.cells
        for slot, values in self.values_by_slot.items():
            column = SerializedColumn(cells[:, slot], values)
            cells[:, slot] = deserialize_column(column, table, slot, add=slot in extended_slots)
        return cells


@dataclass(frozen=True)
class SerializedCases:
    """Some cases of one shard. A back end passes it on without reading it."""

    sequence_numbers: Ints
    table: SerializedTable
    ids: Any
    """An Arrow array, if the files have an id column."""


def serialize_cases(
    cases: CaseBase, rows: Ints, first_sequence_number: int | None, *, solutions_only: bool = False
) -> SerializedCases:
    """`first_sequence_number` is that of a shard's first case, or None for the cases that the client holds."""
    local_numbers = cases.get_sequence_numbers(rows)
    has_ids = first_sequence_number is not None and not solutions_only and cases.ids.source_ids is not None
    return SerializedCases(
        local_numbers + (first_sequence_number or 0),
        SerializedTable.from_rows(cases.table, rows, cases.schema.solution if solutions_only else None),
        cases.ids.source_ids.take(local_numbers) if has_ids else None,
    )


def take_cases(cases: SerializedCases, rows: Ints) -> SerializedCases:
    ids = None if cases.ids is None else cases.ids.take(rows)
    return SerializedCases(cases.sequence_numbers[rows], cases.table.take_rows(rows), ids)


@dataclass(frozen=True)
class SerializedFilter:
    """A filter, with the solutions and the cases that rejections exclude."""

    where: Filter
    excluded_solutions: SerializedTable
    excluded_sequence_numbers: Ints

    @classmethod
    def from_filter(cls, where: Filter, cases: CaseBase) -> Self:
        solutions: list[tuple[float, ...]] = []
        rows: list[int] = []
        while isinstance(where, ExclusionFilter):
            solutions += [solution for solution in where.solutions if not _has_unseen_label(solution, cases)]
            rows += where.rows
            where = where.inner or Filter(())
        table = cases.table.blank(len(solutions))
        for cells, solution in zip(table.cells, solutions, strict=True):
            cells[_list_solution_slots(cases)] = solution
        sequence_numbers = cases.get_sequence_numbers(np.array(rows, np.int64))
        return cls(where, SerializedTable.from_rows(table, np.arange(len(table))), sequence_numbers)

    def bind_to_shard(self, cases: CaseBase, first_sequence_number: int) -> Filter:
        """Return the filter in the codes and rows of `cases`."""
        where = self.where
        if not (len(self.excluded_solutions.cells) or len(self.excluded_sequence_numbers)):
            return where
        solutions = self.excluded_solutions.encode_cells(cases.table.blank(0))[:, _list_solution_slots(cases)]
        local_numbers = (self.excluded_sequence_numbers - first_sequence_number).tolist()
        rows = frozenset(row for number in local_numbers if (row := cases.find_row(number)) is not None)
        return ExclusionFilter(where.conditions, tuple(map(tuple, solutions.tolist())), rows, where)


def _list_solution_slots(cases: CaseBase) -> list[int]:
    return [attribute.slot for attribute in cases.schema.solution]


def _has_unseen_label(solution: tuple[float, ...], cases: CaseBase) -> bool:
    cells_by_attribute = zip(cases.schema.solution, solution, strict=True)
    return any(not attribute.numeric and cell < 0 for attribute, cell in cells_by_attribute)
