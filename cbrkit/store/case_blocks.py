"""The columnar form of many cases that one step adds."""

import base64
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from cbrkit.cases import Attribute, Column, Table
from cbrkit.cases.types.scalars import Integer, Number
from cbrkit.core import Bools, Floats, Ints, Objects, objects

MIN_BLOCK_SIZE = 64  # fewer cases are stored as ordinary changes


def _encode_array(array: Objects) -> list[str]:
    return [array.dtype.str, base64.b64encode(np.ascontiguousarray(array).data).decode()]


def _decode_array(fields: Sequence[str]) -> Objects:
    dtype, text = fields
    return np.frombuffer(base64.b64decode(text), dtype)


def _narrow_integers(integers: Ints) -> Ints:
    return integers.astype(np.min_scalar_type(int(integers.max(initial=0))))


@dataclass(frozen=True, eq=False)
class BlockColumn:
    """One attribute's values: numbers with NaN for a missing one, or indices into `dictionary`."""

    cells: Objects
    dictionary: list[Any] | None = None
    """JSON values. None is the missing value."""
    is_integer: bool = False
    has_default: bool = False
    """Whether a record must state a missing value, because a model's default would replace an omitted one."""

    @classmethod
    def from_column(cls, column: Column) -> Self:
        attribute_type = column.attribute.type
        has_default = column.attribute.name in column.table.schema.defaulted_names
        if type(attribute_type) in (Number, Integer):  # a subclass may have another JSON form
            return cls(column.cells.copy(), is_integer=type(attribute_type) is Integer, has_default=has_default)
        distinct, indices = column.distinct()
        values = [column.table.decode(column.attribute, cell) for cell in distinct.cells.tolist()]
        dictionary = [None if value is None else attribute_type.plain(value) for value in values]
        return cls(_narrow_integers(indices), dictionary, has_default=has_default)

    def select_rows(self, rows: Ints | Bools) -> Self:
        """Return the selected rows, without the dictionary entries that only other rows use."""
        if self.dictionary is None:
            return replace(self, cells=self.cells[rows])
        used_indices, indices = np.unique(self.cells[rows], return_inverse=True)
        dictionary = [self.dictionary[index] for index in used_indices.tolist()]
        return replace(self, cells=_narrow_integers(indices), dictionary=dictionary)

    def encode_cells(self, table: Table, attribute: Attribute) -> tuple[Floats, dict[int, ValueError]]:
        """Return the cells in the codes of `table`, and by row the error of each value that `attribute` refuses."""
        if self.dictionary is None:
            spec = table.schema.plain_value_specs.get(attribute.name)
            is_plain_type = spec and (spec.python_type is float or (spec.python_type is int and self.is_integer))
            if spec and is_plain_type and not ((self.cells < spec.low) | (self.cells > spec.high)).any():
                return self.cells, {}
            numbers, indices = np.unique(self.cells, return_inverse=True)
            values = replace(self, cells=numbers).list_values()
        else:
            values, indices = self.dictionary, self.cells
        codes, errors = np.full(len(values), np.nan), {}
        for index, value in enumerate(values):
            try:
                codes[index] = table.encode(attribute, value, add=True)
            except ValueError as error:
                errors[index] = error
        invalid_rows = np.flatnonzero(np.isin(indices, list(errors))).tolist() if errors else []
        return codes[indices], {row: errors[int(indices[row])] for row in invalid_rows}

    def list_values(self, rows: Ints | slice = slice(None)) -> list[Any]:
        """Return the JSON value of each row."""
        cells = self.cells[rows].tolist()
        if self.dictionary is not None:
            return [self.dictionary[index] for index in cells]
        return [None if cell != cell else int(cell) if self.is_integer else cell for cell in cells]


@dataclass(frozen=True, eq=False)
class CaseBlock:
    """Newly learned cases, column by column. `Transaction.add_cases` creates one."""

    revision: int
    """The revision that added them."""
    serial_numbers: Ints
    """In ascending order."""
    ids: list[str]
    columns: Mapping[str, BlockColumn]

    @classmethod
    def from_table(cls, revision: int, first_serial_number: int, ids: Sequence[str], table: Table) -> Self:
        """Copy the rows of `table`, giving them consecutive serial numbers."""
        attributes = table.schema.attributes
        columns = {attribute.name: BlockColumn.from_column(table.column(attribute)) for attribute in attributes}
        return cls(revision, np.arange(len(ids)) + first_serial_number, list(ids), columns)

    def __len__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CaseBlock) and self.to_fields() == other.to_fields()

    def select_rows(self, mask: Bools) -> Self:
        """Return a block that has no trace of the rows outside `mask`."""
        if mask.all():
            return self
        columns = {name: column.select_rows(mask) for name, column in self.columns.items()}
        ids = objects(self.ids)[mask].tolist()
        return replace(self, serial_numbers=self.serial_numbers[mask], ids=ids, columns=columns)

    def list_records(self, rows: Ints | slice = slice(None)) -> list[dict[str, Any]]:
        """Return the JSON values of each row by attribute name, without the missing ones."""
        value_rows = zip(*(column.list_values(rows) for column in self.columns.values()), strict=True)
        kept_names = {name for name, column in self.columns.items() if column.has_default}
        return [
            {
                name: value
                for name, value in zip(self.columns, values, strict=True)
                if value is not None or name in kept_names
            }
            for values in value_rows
        ]

    def to_fields(self) -> dict[str, Any]:
        """Return the block as JSON values. An array is its NumPy type string and its bytes in Base64."""
        columns = {
            name: [_encode_array(column.cells), column.dictionary, column.is_integer, column.has_default]
            for name, column in self.columns.items()
        }
        serial_numbers = _encode_array(_narrow_integers(self.serial_numbers))
        return {"revision": self.revision, "serial_numbers": serial_numbers, "ids": self.ids, "columns": columns}

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> Self:
        """Create a block from the result of `to_fields`."""
        columns = {
            name: BlockColumn(_decode_array(cells), *options) for name, (cells, *options) in fields["columns"].items()
        }
        return cls(fields["revision"], _decode_array(fields["serial_numbers"]).astype(np.int64), fields["ids"], columns)


class BlockIndex:
    """Blocks in the order of their serial numbers, and the rows of each that no later change has superseded."""

    def __init__(self) -> None:
        self._blocks: list[tuple[CaseBlock, Bools]] = []
        self._first_serial_numbers: list[int] = []
        self.row_count = 0
        """The number of current rows."""

    def __iter__(self) -> Iterator[tuple[CaseBlock, Bools]]:
        return iter(self._blocks)

    def append_block(self, block: CaseBlock) -> Bools:
        """Add a block, and return the mask of its current rows, which `supersede_row` updates."""
        is_current = np.ones(len(block), bool)
        self._blocks.append((block, is_current))
        self._first_serial_numbers.append(int(block.serial_numbers[0]))
        self.row_count += len(block)
        return is_current

    def find_row(self, serial_number: int) -> tuple[CaseBlock, Bools, int] | None:
        """Return the block that has the current values of a case, its mask, and the case's row in it."""
        block_count = bisect_right(self._first_serial_numbers, serial_number)
        if not block_count:
            return None
        block, is_current = self._blocks[block_count - 1]
        row = int(block.serial_numbers.searchsorted(serial_number))
        is_found = row < len(block) and block.serial_numbers.item(row) == serial_number and is_current.item(row)
        return (block, is_current, row) if is_found else None

    def supersede_row(self, serial_number: int) -> bool:
        """Mark a case's row as outdated, and return whether it had a current one."""
        if not self.row_count or (location := self.find_row(serial_number)) is None:
            return False
        _, is_current, row = location
        is_current[row] = False
        self.row_count -= 1
        return True
