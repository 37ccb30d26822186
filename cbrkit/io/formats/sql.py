"""The reader for SQLite databases."""

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import ClassVar

from cbrkit.core import DataError, Examples
from cbrkit.io import limits
from cbrkit.io.formats.database import select_table
from cbrkit.io.reader import Reader, Reading
from cbrkit.io.sheet import Sheet

_READ_ACTIONS = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
# FTS and R-tree tables prepare statements on their shadow tables. The read-only connection refuses to run a write.
_WRITE_ACTIONS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_READ_ONLY_PRAGMAS = ("data_version", "page_size")
_MAX_FETCH_SIZE = 2**31 - 2  # `fetchmany` takes a C int


def _write_sample(path: Path) -> None:
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE cars AS SELECT 'diesel' AS fuel, 9100 AS price")


class SqliteReader(Reader):
    """An SQLite database, opened read-only: the rows of `query`, of the table `sheet`, or of its only table."""

    name: ClassVar[str] = "sqlite"
    examples: ClassVar[Examples] = ({"sample": _write_sample},)

    def read(self, path: Path, reading: Reading) -> Sheet:
        max_rows = min(max(limits.ALWAYS_ALLOWED_QUERY_ROWS, path.stat().st_size), _MAX_FETCH_SIZE)
        timeout = limits.QUERY_TIMEOUT_SECONDS
        deadline = time.monotonic() + timeout
        try:
            with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
                connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, 16 * limits.MAX_CELL_LENGTH)
                connection.set_progress_handler(lambda: time.monotonic() > deadline, 100_000)
                query = reading.query or _build_table_query(connection, reading.sheet, path)
                # A read-only connection could still attach, and so create, other files.
                connection.set_authorizer(_authorize_reads)
                return Sheet.of_cursor(str(path), connection.execute(query), max_rows)
        except sqlite3.Error as error:
            if time.monotonic() > deadline:
                raise DataError(f"{path}: the query ran past the limit of {timeout} seconds") from None
            message = f"cannot read {path}: {error}"
            if any(word in str(error) for word in ("authoriz", "statement", "readonly")):
                message += "; `query` must be a single SELECT"
            raise DataError(message) from error


def _authorize_reads(action: int, name: str | None, value: str | None, *_: str | None) -> int:
    is_read_only_pragma = action == sqlite3.SQLITE_PRAGMA and name in _READ_ONLY_PRAGMAS and value is None
    return sqlite3.SQLITE_OK if action in _READ_ACTIONS + _WRITE_ACTIONS or is_read_only_pragma else sqlite3.SQLITE_DENY


def _build_table_query(connection: sqlite3.Connection, table_name: str | None, path: Path) -> str:
    """Return a query for all rows of `table_name`, or of the only table."""
    names_query = "SELECT name FROM pragma_table_list WHERE type != 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name"
    names = [str(name) for (name,) in connection.execute(names_query)]
    escaped_name = select_table(names, table_name, path).replace('"', '""')
    return f'SELECT * FROM "{escaped_name}"'
