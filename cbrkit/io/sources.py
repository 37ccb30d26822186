"""Converts any table source (files, directories, URLs, in-memory tables) to sheets."""

import glob
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from cbrkit.core import DataError, Error, Registry, blame, fold, quote
from cbrkit.io import limits
from cbrkit.io.arrays import RawColumn
from cbrkit.io.database_urls import get_scheme, is_url
from cbrkit.io.formats import database
from cbrkit.io.formats.documents import DocumentReader
from cbrkit.io.hive import add_partition_columns
from cbrkit.io.parsing.non_data_rows import remove_missing_rows
from cbrkit.io.reader import Reader, Reading, format_option
from cbrkit.io.sheet import Sheet

type TableSource = Any
"""A path, a glob, a URL, a `Sheet` or a list of these; records; a mapping of columns; a data frame; or a SQL result."""

_GLOB_CHARACTER = re.compile(r"[*?[]")
_IGNORED_FILE_NAME = re.compile(r"(?i)\.|_[^=]*$|~\$|readme\b|thumbs\.db$")
_PLAIN_TEXT_SUFFIXES = (".txt", ".md")


def read_sheets(
    source: TableSource, reading: Reading, folder: Path = Path(), registry: Registry | None = None
) -> list[Sheet]:
    """Read a table source without parsing its cells.

    Args:
        source: Files, directories, glob patterns, URLs or an in-memory table.
        reading: The read options.
        folder: The base directory of relative paths.
        registry: The registry in which readers are looked up.

    Returns:
        A sheet for each file, or one sheet for an in-memory table.

    Raises:
        DataError: The source is unreadable or is not a table.

    Example:
        >>> [sheet.rows for sheet in read_sheets({"area": [40, 55]}, Reading())]
        [2]
    """
    if isinstance(source, str | os.PathLike | Sheet):
        source = [source]
    is_list = isinstance(source, list | tuple) and source
    if not (is_list and all(isinstance(item, str | os.PathLike | Sheet) for item in source)):
        return [_convert_in_memory_table(source)]
    return [sheet for item in source for sheet in _read_item(item, reading, folder, registry or Registry())]


def list_files(source: TableSource, folder: Path = Path()) -> list[Path]:
    """List the files that `read_sheets` reads, in the same order.

    Args:
        source: A path, a glob pattern or a list of these. Directories are searched recursively; URLs are omitted.
        folder: The base directory of relative paths.

    Returns:
        The paths of the files.

    Example:
        >>> list_files("cars.csv", Path("data"))[0].as_posix()
        'data/cars.csv'
    """
    items = [source] if isinstance(source, str | os.PathLike) else source
    paths = (path for item in items if not is_url(item) for path in _match_glob(item, folder) or [folder / item])
    return _expand_directories(paths)


def _match_glob(pattern: str | os.PathLike[str], directory: Path) -> list[Path] | None:
    """Return the files that `pattern` matches, or None if it is a plain path. A file's own name takes precedence."""
    if not _GLOB_CHARACTER.search(os.fspath(pattern)) or os.path.lexists(directory / pattern):
        return None
    paths = [directory / match for match in glob.glob(os.fspath(pattern), root_dir=directory, recursive=True)]
    paths = sorted((path for path in paths if not _IGNORED_FILE_NAME.match(path.name)), key=_get_natural_sort_key)
    return list(dict.fromkeys(_expand_directories(paths)))  # `**` matches both a directory and its files


def _get_natural_sort_key(path: Path) -> list[tuple[str, str]]:
    return [(re.sub(r"\d+", lambda digits: digits[0].zfill(20), part), part) for part in path.parts]


def _expand_directories(paths: Iterable[Path]) -> list[Path]:
    return [file for path in paths for file in (_list_directory(path) if path.is_dir() else [path])]


def _list_directory(directory: Path) -> list[Path]:
    """List files in natural order (2 before 10), except hidden files, temporary files and a README."""
    entries = [path for path in directory.iterdir() if not _IGNORED_FILE_NAME.match(path.name)]
    entries.sort(key=_get_natural_sort_key)
    return _expand_directories(entries)


def _read_item(
    item: str | os.PathLike[str] | Sheet, reading: Reading, base_directory: Path, registry: Registry
) -> list[Sheet]:
    if isinstance(item, Sheet):
        return [item]
    if is_url(item):
        scheme = get_scheme(item)
        if scheme != "sqlite":
            with translate_read_errors(f"the {scheme} URL"):  # the URL itself may contain a password
                return [_fetch_url(item, reading, registry)]
        item = item.partition(":///")[2] or item
        reading = reading.model_copy(update={"format": "sqlite"})
    elif (files := _match_glob(item, base_directory)) is not None:
        if not files:
            raise DataError(f"cannot read {base_directory / item}: no file matches the pattern")
        pattern = base_directory / item
        root = next(parent for parent in pattern.parents if parent.is_dir())
        return _read_files(files, root, reading, registry)
    path = base_directory / item
    with translate_read_errors(path):
        if stat.S_ISCHR(path.stat().st_mode):
            raise ValueError("it is a device, which may never end")
        if path.is_dir():
            return _read_directory(path, reading, registry)
        sheet = _read_file(path, reading, registry)
        return [add_partition_columns(sheet, path) if path.suffix.lower() == ".parquet" else sheet]


@contextmanager
def translate_read_errors(origin: object) -> Iterator[None]:
    """Convert any exception in the block to an `Error` that names `origin`."""
    try:
        yield
    except Error:
        raise
    except RecursionError:
        raise DataError(f"cannot read {origin}: {limits.NESTING_ERROR}") from None
    except (OSError, ValueError) as error:
        file = getattr(error, "filename", None) or origin
        raise DataError(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from error
    except Exception as error:
        raise blame(f"reading {origin}", error) from error


def _create_reader(name: str, registry: Registry) -> Reader:
    reader = registry.find(Reader, name)()
    assert isinstance(reader, Reader)
    return reader


def _fetch_url(url: str, reading: Reading, registry: Registry) -> Sheet:
    """Read `url` with the reader that is named after its scheme, or else as a database."""
    scheme = get_scheme(url)
    try:
        reader = _create_reader(scheme, registry)
    except ValueError:
        if scheme in ("http", "https", "ftp", "file", "s3", "gs"):
            raise
        reader = None
    return reader.fetch(url, reading) if reader else database.fetch_table(url, reading)


def _create_file_reader(path: Path, reading: Reading, registry: Registry) -> Reader:
    name = reading.format or path.suffix.lower().removeprefix(".")
    try:
        return _create_reader(name, registry)
    except ValueError as error:
        if name in ("arff", "names", "prj"):
            hint = "Convert it with `cbrkit import`"
        else:
            hint = f"Name its format: {format_option('format', 'csv')}"
        raise DataError(f"cannot read {path}: {error}. {hint}") from None


def _read_file(path: Path, reading: Reading, registry: Registry) -> Sheet:
    with translate_read_errors(path):
        sheet = _create_file_reader(path, reading, registry).read(path, reading)
        return remove_missing_rows(sheet, reading) if sheet.from_grid else sheet


def _read_directory(directory: Path, reading: Reading, registry: Registry) -> list[Sheet]:
    files = _list_directory(directory)
    if not files:
        raise DataError(f"the directory {directory} has no files")
    return _read_files(files, directory, reading, registry)


def _read_files(files: list[Path], directory: Path, reading: Reading, registry: Registry) -> list[Sheet]:
    """Read each file as a table or as one case. Such a case gets the column `file`: its path without the extension."""
    is_plain_text = reading.format is None and all(file.suffix.lower() in _PLAIN_TEXT_SUFFIXES for file in files)
    sheets = []
    records = []
    record_paths = []
    for file in files:
        content: object = []
        with translate_read_errors(file):
            if is_plain_text:
                content = {"text": reading.decode(file.read_bytes(), file)}
            else:
                reader = _create_file_reader(file, reading, registry)
                if isinstance(reader, DocumentReader) and not reading.records:
                    content = reader.load_document(file, reading)
        if isinstance(content, list):
            sheets.append(add_partition_columns(_read_file(file, reading, registry), file))
            continue
        relative_path = file.relative_to(directory)
        if isinstance(content, dict) and "file" not in map(fold, content):
            content = {"file": relative_path.with_suffix("").as_posix(), **content}
        records.append(content)
        record_paths.append(relative_path)
    if records:
        sheets.append(Sheet.of_records(str(directory), records, row_name=lambda row: f"file {record_paths[row]}"))
    return sheets


def _convert_in_memory_table(source: TableSource, origin: str = "the table") -> Sheet:
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, Mapping):
        columns = [_convert_column(column, name) for name, column in source.items()]
        lengths = set(map(len, columns))
        if len(lengths) > 1:
            length_by_name = dict(zip(source, map(len, columns), strict=True))
            raise DataError(f"{origin}: its columns differ in length: {quote(length_by_name)}")
        return Sheet.of_columns(origin, list(map(str, source)), columns, max(lengths, default=0))
    if type(source).__module__.startswith(("pandas", "geopandas")) and hasattr(source, "columns"):
        return _convert_pandas_frame(source, origin)
    if hasattr(source, "__arrow_c_stream__"):
        import pyarrow as pa

        with translate_read_errors(origin):
            is_table = isinstance(source, pa.Table | pa.RecordBatch)
            return Sheet.of_arrow(origin, source if is_table else pa.RecordBatchReader.from_stream(source).read_all())
    if database.is_result(source):
        return database.convert_result(source, "the query")
    if hasattr(source, "fetchall") and hasattr(source, "description"):
        return Sheet.of_cursor("the query", source)
    if isinstance(source, Iterable) and not isinstance(source, np.ndarray | bytes):
        records = list(source)
        may_have_rows = "sqlalchemy" in sys.modules and not set(map(type, records)) <= {dict}
        return Sheet.of_records(origin, map(database.convert_record, records) if may_have_rows else records)
    raise DataError(f"got {quote(source)}; a table is a path, a list of mappings, a mapping of columns or a data frame")


def _convert_pandas_frame(frame: TableSource, origin: str) -> Sheet:
    """Convert a data frame. Each named index level becomes a column."""
    names = list(map(str, frame.columns.tolist()))
    columns = [_convert_column(column, name) for name, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and str(name) not in names:
            names.append(str(name))
            columns.append(_convert_column(frame.index.get_level_values(level), name))
    return Sheet.of_columns(origin, names, columns, len(frame))


def _convert_column(column: Any, name: object) -> RawColumn:
    if isinstance(column, list) or (type(column) is np.ndarray and column.ndim):
        return column
    if type(column).__module__.startswith("pandas") and hasattr(column, "dtype"):
        if isinstance(column.dtype, np.dtype):
            return np.asarray(getattr(column, "values", column))
        column = getattr(column, "array", column)
        if hasattr(column, "categories"):
            return column
        is_period_or_interval = hasattr(column.dtype, "freq") or hasattr(column, "left")
        if hasattr(column, "__arrow_array__") and not is_period_or_interval:
            column = column.__arrow_array__()
    if hasattr(column, "__arrow_c_stream__") or hasattr(column, "__arrow_c_array__"):
        import pyarrow as pa

        return column if isinstance(column, pa.ChunkedArray | pa.Array) else pa.chunked_array(column)
    if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable) or not getattr(column, "ndim", 1):
        raise DataError(
            f"the table, column {quote(name)}: got {quote(column)}; a column is a list of values. "
            "For one row, give a list of one mapping"
        )
    return column.tolist() if isinstance(column, np.ndarray) else list(column)
