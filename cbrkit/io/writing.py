"""Writes tables and configs so that they read back equal, and so that a spreadsheet evaluates no cell."""

import csv
import datetime
import json
import math
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import yaml
from pydantic_core import to_jsonable_python

from cbrkit.cases.types.base import is_missing
from cbrkit.core import DataError, quote, unknown
from cbrkit.io.arrays import ArrowArray, ArrowTable, Cell, RawColumn, to_list

type Columns = dict[str, list[Cell]]
type Rows = Mapping[str, RawColumn] | Iterable[Mapping[str, object]]
"""A table to write: a mapping of columns, or records."""

# Text that a spreadsheet would evaluate. A lone sign and a signed number are harmless.
FORMULA_PATTERN = re.compile(r"'*\s*(?:=|[-+@](?![\d.,]*(?:[eE][-+]?\d+)?$))")
MAX_EXCEL_ROWS = 1_048_575
MAX_EXCEL_COLUMNS = 16_384
MAX_EXCEL_CELL_LENGTH = 32_767
ANSWER_SHEET_NAMES = ("answers", "adjustments")  # of the workbook that `solve` writes
MAX_FLOW_STYLE_LENGTH = 100


def write_table(table: Rows, path: str | os.PathLike[str], format: str | None = None) -> None:
    """Write a table to a file atomically.

    Args:
        table: A mapping of columns, or records.
        path: The file to create or replace.
        format: csv, tsv, parquet, arrow, json, jsonl, ndjson, yaml, yml or xlsx. By default the extension of `path`.

    Raises:
        DataError: The format is unknown, a value cannot be serialized, or the file cannot be written.

    Example:
        >>> write_table({"area": [40, 55]}, "flats.csv")
        >>> Path("flats.csv").read_text().split()
        ['area', '40', '55']
    """
    format_name = format or Path(path).suffix.lower().removeprefix(".")
    if format_name not in WRITERS:
        raise DataError(f"cannot write {path}: {unknown('format', format_name, WRITERS)}")
    columns = _to_columns(table)
    with replace_atomically(path) as temporary_path:
        WRITERS[format_name](columns, temporary_path)


def write_workbook(tables: Mapping[str, Rows], path: str | os.PathLike[str]) -> None:
    """Write an Excel file atomically, with a sheet for each of `tables` by name. It raises as `write_table` does."""
    columns_by_sheet: dict[str | None, Columns] = {name: _to_columns(table) for name, table in tables.items()}
    with replace_atomically(path) as temporary_path:
        _write_excel_sheets(columns_by_sheet, temporary_path)


def write_csv(table: Rows, stream: TextIO, delimiter: str = ",") -> None:
    """Write a table as CSV. Text that a spreadsheet would evaluate gets a leading `'`, which the CSV reader removes.

    Args:
        table: A mapping of columns, or records.
        stream: The text stream to write to.
        delimiter: The field separator.

    Raises:
        DataError: A value cannot be serialized.

    Example:
        >>> import sys
        >>> write_csv([{"note": "=1+1"}], sys.stdout)
        note
        '=1+1
    """
    columns = _to_columns(table)
    writer = csv.writer(stream, delimiter=delimiter, lineterminator="\n")
    writer.writerow(map(_format_csv_cell, columns))
    writer.writerows(zip(*map(_format_csv_column, columns.values()), strict=True))


def dump_yaml(content: object) -> str:
    """Serialize a config or a list of cases as YAML.

    Args:
        content: Mappings, collections and scalars.

    Returns:
        The text, with each short list or mapping on one line.

    Raises:
        DataError: A value cannot be serialized.

    Example:
        >>> print(dump_yaml({"info": ["street", "owner"]}), end="")
        info: [street, owner]
    """
    return yaml.dump(_to_json_value(content), Dumper=_CompactDumper, sort_keys=False, allow_unicode=True, width=120)


def write_yaml(content: object, path: str | os.PathLike[str], comment: str = "") -> None:
    """Write the result of `dump_yaml` to a file atomically.

    Args:
        content: Mappings, collections and scalars.
        path: The file to create or replace.
        comment: Text for a comment at the top of the file.

    Raises:
        DataError: A value cannot be serialized, or the file cannot be written.

    Example:
        >>> write_yaml({"name": "flats"}, "config.yaml", comment="Generated")
        >>> Path("config.yaml").read_text().splitlines()
        ['# Generated', 'name: flats']
    """
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(format_yaml_comment(comment) + dump_yaml(content), encoding="utf-8")


def format_yaml_comment(text: str) -> str:
    """Format `text` as comment lines, with unprintable characters escaped."""
    return "".join(f"# {''.join(map(_escape_unprintable, line))}".rstrip() + "\n" for line in text.splitlines())


def _escape_unprintable(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]


@contextmanager
def replace_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary file, which replaces `path` if the block raises no exception."""
    target_path = Path(os.path.realpath(path))
    temporary_path = target_path.with_name(f".{os.urandom(6).hex()}{target_path.suffix}")
    try:
        if Path(path).exists() and not Path(path).is_file():  # a device or a pipe cannot be replaced
            yield Path(path)
            return
        temporary_path.touch()
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(target_path)
    except (OSError, UnicodeError) as error:
        raise DataError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def _to_columns(table: Rows) -> Columns:
    if isinstance(table, Mapping):
        return {str(name): _to_python_values(column) for name, column in table.items()}
    records = list(table)
    names = dict.fromkeys(name for record in records for name in record)
    return {str(name): _to_python_values([record.get(name) for record in records]) for name in names}


def _to_python_values(column: RawColumn) -> list[Cell]:
    """Return the cells without NumPy scalars, and with None for each missing value."""
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind == "f":
        return np.where(np.isnan(column), None, column).tolist()  # type: ignore[call-overload,no-any-return]
    values = to_list(column)
    if set(map(type, values)) <= {str, int, bool, type(None)}:
        return values
    values = [None if is_missing(value) else value for value in values]
    return [value.item() if isinstance(value, np.generic) else value for value in values]


def _to_json_value(value: object) -> object:
    if value is None or type(value) in (str, int, bool):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {_to_json_value(key): _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(_to_json_value, value), key=str)
    if isinstance(value, np.generic | np.ndarray):
        return _to_json_value(value.tolist())
    try:
        return to_jsonable_python(value)
    except ValueError:
        raise DataError(f"{quote(value)} cannot be written to a file; only plain values can") from None


def _to_text(value: object) -> str:
    json_value = _to_json_value(value)
    return json_value if isinstance(json_value, str) else json.dumps(json_value, ensure_ascii=False)


def _format_csv_column(cells: list[Cell]) -> Iterable[object]:
    cell_types = set(map(type, cells)) - {type(None)}
    if cell_types == {str}:
        escaped = {cell: f"'{cell}" for cell in set(cells) if cell and FORMULA_PATTERN.match(cell)}
        return [escaped.get(cell, cell) for cell in cells] if escaped else cells
    return cells if cell_types <= {int, float} else map(_format_csv_cell, cells)


def _format_csv_cell(value: object) -> object:
    if value is None or type(value) in (int, float):
        return value
    text = _to_text(value)
    return f"'{text}" if FORMULA_PATTERN.match(text) else text


def _iterate_records(columns: Columns) -> Iterator[dict[str, object]]:
    for row in zip(*columns.values(), strict=True):
        yield dict(zip(columns, map(_to_json_value, row), strict=True))


def _write_csv_file(columns: Columns, path: Path, delimiter: str = ",") -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        write_csv(columns, stream, delimiter)


def _write_json_file(columns: Columns, path: Path) -> None:
    lines = ",\n".join(json.dumps(record, ensure_ascii=False) for record in _iterate_records(columns))
    path.write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def _write_json_lines_file(columns: Columns, path: Path) -> None:
    with path.open("w", encoding="utf-8") as stream:
        stream.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in _iterate_records(columns))


def _write_yaml_file(columns: Columns, path: Path) -> None:
    path.write_text(dump_yaml(list(_iterate_records(columns))), encoding="utf-8")


def _write_parquet_file(columns: Columns, path: Path) -> None:
    from pyarrow import parquet

    parquet.write_table(_to_arrow_table(columns), path)


def _write_arrow_file(columns: Columns, path: Path) -> None:
    from pyarrow import feather

    feather.write_feather(_to_arrow_table(columns), path)


def _to_arrow_table(columns: Columns) -> ArrowTable:
    import pyarrow as pa

    return pa.table({name: to_arrow_array(cells) for name, cells in columns.items()})


def to_arrow_array(cells: list[Cell]) -> ArrowArray:
    """Convert cells to an array of their common type, or else to JSON text."""
    import pyarrow as pa

    # Arrow would give every mapping in a column the keys of all the others.
    if not any(isinstance(cell, Mapping) for cell in cells):
        with suppress(pa.ArrowException, OverflowError):
            return pa.array([_to_json_value(cell) if isinstance(cell, set | frozenset) else cell for cell in cells])
    return pa.array([None if cell is None else _to_text(cell) for cell in cells], pa.string())


def _write_excel_file(columns: Columns, path: Path) -> None:
    _write_excel_sheets({None: columns}, path)


def _write_excel_sheets(columns_by_sheet: Mapping[str | None, Columns], path: Path) -> None:
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        date_format = workbook.add_format({"num_format": "yyyy-mm-dd"})
        for name, columns in columns_by_sheet.items():
            _write_excel_sheet(columns, workbook.add_worksheet(name), date_format)


def _write_excel_sheet(columns: Columns, sheet: Any, date_format: object) -> None:
    row_count = max(map(len, columns.values()), default=0)
    if row_count > MAX_EXCEL_ROWS or len(columns) > MAX_EXCEL_COLUMNS:
        raise DataError(
            f"Excel holds {MAX_EXCEL_ROWS:,} rows of {MAX_EXCEL_COLUMNS:,} columns; write CSV or Parquet instead"
        )
    for row, values in enumerate([tuple(columns), *zip(*columns.values(), strict=True)]):
        for column, value in enumerate(values):
            if isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif isinstance(value, int | float) and abs(value) < 1e300 and float(f"{value:.16g}") == value:
                sheet.write_number(row, column, value)  # keeps 16 digits; a longer number is written as text
            elif type(value) is datetime.date and value.year > 1900:
                sheet.write_datetime(row, column, value, date_format)
            elif value is not None and sheet.write_string(row, column, _to_text(value)):
                raise DataError(f"{quote(value)} is longer than the {MAX_EXCEL_CELL_LENGTH:,} characters of a cell")


class _CompactDumper(yaml.SafeDumper):
    """Uses flow style for short collections, and never emits aliases."""

    def serialize(self, node: yaml.Node) -> None:
        if isinstance(node, yaml.CollectionNode):
            node.flow_style = False
        if isinstance(node, yaml.MappingNode):
            # A config's sections use block style, so that each attribute has its own line.
            for _, section in node.value:
                if isinstance(section, yaml.MappingNode):
                    section.flow_style = False
        super().serialize(node)

    def represent_data(self, data: object) -> yaml.Node:
        node = super().represent_data(data)
        if isinstance(node, yaml.CollectionNode):
            is_flat_list = isinstance(data, list) and not any(isinstance(item, list | dict) for item in data)
            node.flow_style = is_flat_list or len(repr(data)) <= MAX_FLOW_STYLE_LENGTH
        elif isinstance(node, yaml.ScalarNode) and not node.value.isprintable():
            node.style = '"'
        return node

    def ignore_aliases(self, data: object) -> bool:
        return True


WRITERS: Mapping[str, Callable[[Columns, Path], None]] = {
    "csv": _write_csv_file,
    "tsv": partial(_write_csv_file, delimiter="\t"),
    "parquet": _write_parquet_file,
    "arrow": _write_arrow_file,
    "json": _write_json_file,
    "jsonl": _write_json_lines_file,
    "ndjson": _write_json_lines_file,
    "yaml": _write_yaml_file,
    "yml": _write_yaml_file,
    "xlsx": _write_excel_file,
}
