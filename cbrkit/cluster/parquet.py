"""Reads ranges of rows from Parquet files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
from pyarrow import parquet

from cbrkit.cases import Schema
from cbrkit.config import ResolvedConfig
from cbrkit.core import ConfigError, DataError, Ints, quote
from cbrkit.io import Sheet, list_files
from cbrkit.io.hive import add_partition_columns
from cbrkit.io.partitioned_source import group_sheet_rows

READ_BATCH_SIZE = 2**16


@dataclass(frozen=True)
class ParquetSlice:
    """The rows of a file from `start` to `stop`.

    Example:
        >>> count = engine.export("flats.parquet")
        >>> ParquetSlice.from_file(Path("flats.parquet")).read_sheet().rows
        6
    """

    path: Path
    start: int
    stop: int
    file_version: tuple[int, int]
    """The file's size and modification time, by which a later read detects a change."""
    selected_rows: Ints | None = field(default=None, compare=False)
    """The file's rows that have one partition key, if any. `start` and `stop` are then indices into them."""

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Return the slice with all rows of `path`, or raise DataError if it cannot be read."""
        with _open_parquet(path) as file:
            return cls(path, 0, file.metadata.num_rows, _get_file_version(path))

    def __len__(self) -> int:
        return self.stop - self.start

    def read_sheet(self) -> Sheet:
        """Return the rows, or raise DataError if the file has changed."""
        if self.selected_rows is None:
            return self._create_sheet(list(self._iter_batches(READ_BATCH_SIZE)), self.start)
        rows = self.selected_rows[self.start : self.stop]
        offset, batches = int(rows[0]), []
        for batch in replace(self, start=offset, stop=int(rows[-1]) + 1)._iter_batches(READ_BATCH_SIZE):
            first, last = rows.searchsorted([offset, offset + len(batch)])
            batches.append(batch.take(rows[first:last] - offset))
            offset += len(batch)
        return replace(self._create_sheet(batches, 0), row_name=lambda row: f"row {rows[row] + 1}")

    def read_key_column(self, schema: Schema) -> Sheet:
        """Return the whole file's column of `partition_by`, which may be the name of a directory."""
        assert schema.partitioning is not None
        attribute = schema.partitioning.attribute
        with _open_parquet(self.path) as file:
            table = file.read([name for name in file.schema_arrow.names if schema.get(name) is attribute])
            columns = dict(zip([attribute.name], table.columns, strict=False))
            return add_partition_columns(Sheet(str(self.path), columns, file.metadata.num_rows), self.path)

    def iter_sheets(self, max_rows: int) -> Iterator[Sheet]:
        """Yield the rows in sheets of at most `max_rows`."""
        start = self.start
        for batch in self._iter_batches(max_rows):
            yield self._create_sheet([batch], start)
            start += len(batch)

    def _create_sheet(self, batches: list[Any], start: int) -> Sheet:
        table = pa.Table.from_batches(batches)
        sheet = Sheet.of_arrow(str(self.path), table, row_name=lambda row: f"row {start + row + 1}")
        return add_partition_columns(sheet, self.path)

    def _iter_batches(self, max_rows: int) -> Iterator[Any]:
        with _open_parquet(self.path) as file:
            if _get_file_version(self.path) != self.file_version:
                raise DataError(f"{self.path} has changed since the engine was loaded; load it again")
            group_stop = 0
            for group in range(file.num_row_groups):
                offset = group_stop
                group_stop += file.metadata.row_group(group).num_rows
                if group_stop <= self.start:
                    continue
                for batch in file.iter_batches(max_rows, [group], use_threads=False):
                    if offset >= self.stop:
                        return
                    if offset + len(batch) > self.start:
                        yield batch[max(self.start - offset, 0) : self.stop - offset]
                    offset += len(batch)


def list_case_files(resolved_config: ResolvedConfig) -> list[ParquetSlice]:
    """List the Parquet files of a config.

    Args:
        resolved_config: The result of `cbrkit.engine.resolve_config`.

    Returns:
        One slice per file, in order. For the config of a partition, each has only its rows.

    Raises:
        ConfigError: The cases are not Parquet files, or have no rows.
    """
    paths = list_source_paths(resolved_config.config.cases, resolved_config.config_directory)
    other_names = [quote(path.name) for path in paths if not is_parquet(path)]
    if other_names or not paths:
        raise ConfigError(f"cases: a cluster reads Parquet files, not {next(iter(other_names), 'a table in memory')}")
    files = [ParquetSlice.from_file(path) for path in paths]
    if not any(files):
        raise ConfigError("cases: the files have no rows; `cbrkit.load` can start from none")
    schema = resolved_config.schema
    if schema.partition_key is not None:
        for index, file in enumerate(files):
            rows_by_key, _ = group_sheet_rows(file.read_key_column(schema), schema, resolved_config.config.read)
            rows = rows_by_key.get(schema.partition_key)
            files[index] = replace(file, stop=0 if rows is None else len(rows), selected_rows=rows)
    return files


def partition_files(files: Sequence[ParquetSlice], count: int) -> list[list[ParquetSlice]]:
    """Divide the rows of some files into contiguous partitions of equal size.

    Args:
        files: The result of `list_case_files`.
        count: The number of partitions.

    Returns:
        The slices of each partition.
    """
    row_count, partitions = sum(map(len, files)), []
    for low, high in pairwise(row_count * index // count for index in range(count + 1)):
        slices, offset = [], 0
        for file in files:
            start, stop = max(low - offset, 0), min(high - offset, len(file))
            if start < stop:
                slices.append(replace(file, start=start, stop=stop))
            offset += len(file)
        partitions.append(slices)
    return partitions


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def list_source_paths(source: Any, directory: Path) -> list[Path]:
    """Return the files that `source` names, or an empty list if it is a table in memory."""
    items = source if isinstance(source, list | tuple) else [source]
    return list_files(source, directory) if items and all(isinstance(item, str | os.PathLike) for item in items) else []


@contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    try:
        with parquet.ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"cannot read {path}: {error}") from error


def _get_file_version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
