"""A raw table, before the schema parses its cells."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter
from typing import Any

from pydantic import BaseModel

from cbrkit.core import DataError, fold, quote
from cbrkit.io.arrays import ArrowTable, RawColumn, to_list

type Cursor = Any
"""A DB-API cursor of any database driver."""

# Records are rejected if their columns would have many more cells than the records have values.
ALWAYS_ALLOWED_CELLS = 10**7
MAX_CELLS_PER_VALUE = 1000


def _format_row_name(row: int) -> str:
    return f"row {row + 1}"


@dataclass(frozen=True)
class Sheet:
    """A raw table, as a reader returns it.

    Example:
        >>> sheet = Sheet("cars.csv", {"fuel": ["diesel", "gas"]}, rows=2)
        >>> sheet.where(1), sheet.row(1)
        ('cars.csv, row 2', {'fuel': 'gas'})
    """

    origin: str
    """The table's name in messages, usually the file name."""
    columns: Mapping[str, RawColumn]
    """The columns by name: lists, or NumPy, Arrow or pandas categorical arrays."""
    rows: int
    """The number of rows."""
    row_name: Callable[[int], str] = _format_row_name
    """Maps a row index to the row's name in messages."""
    faults: Mapping[int, str] = field(default_factory=dict)
    """The error message of each unreadable row, by row index."""
    from_records: bool = False
    """Whether each row named its own columns, and so could omit or misspell them."""
    from_grid: bool = False
    """Whether the source is CSV or a spreadsheet, which may have non-data rows such as totals."""
    delimiter: str | None = None
    """The field separator, if the source is CSV."""
    records: Sequence[object] = ()
    """The object of each row, if `from_records` is true."""

    def where(self, row: int) -> str:
        """Format a row's location for a message.

        Args:
            row: The row index, from 0.
        """
        return f"{self.origin}, {self.row_name(row)}"

    def values(self, name: str) -> list[Any]:
        """Return a column's cells as Python objects.

        Args:
            name: A key of `columns`.
        """
        return to_list(self.columns[name])

    def row(self, row: int) -> dict[str, Any]:
        """Return a row's cells by column name.

        Args:
            row: The row index, from 0.
        """
        return {name: to_list(column[row : row + 1])[0] for name, column in self.columns.items()}

    @classmethod
    def of_records(
        cls, origin: str, records: Iterable[object], faults: Mapping[int, str] | None = None, **fields: Any
    ) -> Sheet:
        """Create a sheet from records.

        Args:
            origin: The table's name in messages.
            records: Mappings or pydantic objects. A key's letter case may differ between records.
            faults: The error message of each unreadable row, by row index.
            **fields: Other fields of `Sheet`.

        Raises:
            DataError: The records share too few keys to form a table.

        Example:
            >>> Sheet.of_records("cars", [{"fuel": "gas"}, {"FUEL": "diesel"}]).columns
            {'fuel': ['gas', 'diesel']}
        """
        records = list(records)
        rows: list[Any] = records
        errors = dict(faults or {})
        if not set(map(type, rows)) <= {dict}:
            rows = [_to_mapping(record, row, errors) for row, record in enumerate(rows)]
        keys = dict.fromkeys(rows[0] if rows else ())
        if len(set().union(*rows)) > len(keys):  # a set is faster, but unordered
            keys = dict.fromkeys(chain.from_iterable(rows))
        value_count = sum(map(len, rows))
        if len(keys) * len(rows) > ALWAYS_ALLOWED_CELLS + MAX_CELLS_PER_VALUE * value_count:
            raise DataError(f"{origin}: its {len(rows):,} rows have {len(keys):,} different keys, so it is no table")
        columns: dict[str, list[object]] = {}
        name_by_folded_key: dict[str, str] = {}
        for key in keys:
            is_complete = value_count == len(keys) * len(rows)
            cells = list(map(itemgetter(key), rows)) if is_complete else [record.get(key) for record in rows]
            name = name_by_folded_key.setdefault(fold(str(key)), str(key))
            column = columns.setdefault(name, cells)
            if column is cells:
                continue
            for row, cell in enumerate(cells):
                if cell is not None and column[row] is not None:
                    errors.setdefault(row, f"{quote(key)} is given twice")
                elif cell is not None:
                    column[row] = cell
        return cls(origin, columns, len(rows), faults=errors, from_records=True, records=records, **fields)

    @classmethod
    def of_columns(
        cls, origin: str, names: Sequence[str], columns: Iterable[RawColumn], rows: int, **fields: Any
    ) -> Sheet:
        """Create a sheet from columns.

        Args:
            origin: The table's name in messages.
            names: The column names.
            columns: One column for each name.
            rows: The number of rows.
            **fields: Other fields of `Sheet`.

        Raises:
            DataError: A name occurs twice.

        Example:
            >>> Sheet.of_columns("cars", ["fuel"], [["gas"]], 1).values("fuel")
            ['gas']
        """
        columns_by_name = dict(zip(names, columns, strict=True))
        if len(columns_by_name) < len(names):
            duplicate = Counter(names).most_common(1)[0][0]
            first, second, *_ = (number for number, name in enumerate(names, 1) if name == duplicate)
            raise DataError(f"{origin}: the header has {quote(duplicate)} twice, as columns {first} and {second}")
        return cls(origin, columns_by_name, rows, **fields)

    @classmethod
    def of_arrow(cls, origin: str, table: ArrowTable, **fields: Any) -> Sheet:
        """Create a sheet from an Arrow table, without copying it.

        Args:
            origin: The table's name in messages.
            table: A `pyarrow.Table` or `pyarrow.RecordBatch`.
            **fields: Other fields of `Sheet`.

        Raises:
            DataError: A column name occurs twice.
        """
        return cls.of_columns(origin, table.schema.names, table.columns, table.num_rows, **fields)

    @classmethod
    def of_cursor(cls, origin: str, cursor: Cursor, most: int | None = None) -> Sheet:
        """Create a sheet from the result of a database query.

        Args:
            origin: The table's name in messages.
            cursor: A DB-API cursor that has executed the query.
            most: The maximum number of rows, or None for no limit.

        Raises:
            DataError: The result has more than `most` rows, or a column name occurs twice.
        """
        rows = cursor.fetchall() if most is None else cursor.fetchmany(most + 1)
        if most is not None and len(rows) > most:
            raise DataError(f"{origin}: the query gives more than {most:,} rows, the limit for a database of this size")
        names = [str(column[0]) for column in cursor.description or ()]
        if rows and isinstance(rows[0], Mapping):
            rows = [record.values() for record in rows]
        columns = map(list, zip(*rows, strict=True)) if rows else ([] for _ in names)
        return cls.of_columns(origin, names, columns, len(rows))


def _to_mapping(record: object, row: int, errors: dict[int, str]) -> Mapping[str, object]:
    if isinstance(record, Mapping):
        return record
    if isinstance(record, BaseModel):
        return dict(record)
    errors.setdefault(row, f"got {quote(record)}; a row is a mapping from column to value")
    return {}
