"""The default store: one SQLite file."""

import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, ValidationInfo, field_validator

from cbrkit.core import Examples, StoreError
from cbrkit.store.backends.sqlite_connection import FileSignature, StoreConnection
from cbrkit.store.connection_pool import ConnectionPool
from cbrkit.store.journal import Journal, Rewrite, StoreDamaged, StoreReplaced
from cbrkit.store.records import Step
from cbrkit.store.step_rows import SNAPSHOT_REVISION, StepRow, StepRowCodec
from cbrkit.store.store import Store

# Two writes within the file system's timestamp resolution may get the same timestamp.
FINE_RESOLUTION_NS = 50 * 10**6
COARSE_RESOLUTION_NS = 3 * 10**9
MAX_REVISION = 2**63 - 1

# As BLOBs, damaged texts reach the checksum instead of failing to decode.
SELECT_ROWS_SQL = """SELECT revision, CAST(token AS BLOB), CASE WHEN revision > ? THEN CAST(step AS BLOB) END
FROM {table} WHERE partition_key = ? AND revision BETWEEN ? AND ? {condition} ORDER BY revision"""
SELECT_REVISIONS_SQL = """SELECT (SELECT min(revision) FROM {table} WHERE partition_key = ?1 AND revision > 0),
(SELECT max(revision) FROM {table} WHERE partition_key = ?1)"""
SELECT_PARTITIONS_SQL = "SELECT DISTINCT partition_key FROM {table} WHERE partition_key > '' ORDER BY partition_key"


class SQLite(Store):
    """A file that any number of processes on one machine can share. It is created by the first write."""

    name: ClassVar[str] = "sqlite"
    examples: ClassVar[Examples] = ({"path": "learned.sqlite"},)

    path: Path = Field(description="The file, relative to the config. Its directory must exist.")

    @field_validator("path")
    @classmethod
    def _resolve_path(cls, path: Path, info: ValidationInfo) -> Path:
        return Path((info.context or {}).get("folder", ""), os.path.expanduser(path)).absolute()

    def open(self) -> Journal:
        return _SQLiteJournal(self, None)

    def open_partition(self, key: str) -> Journal:
        return _SQLiteJournal(self, key)

    def list_partitions(self) -> list[str]:
        return _SQLiteJournal(self, None).list_partitions()


class _SQLiteJournal:
    """Uses the rollback journal, because write-ahead logging can lose commits in widely installed SQLite versions.

    Every commit therefore modifies the file itself, and one `stat` shows whether there are new steps.
    """

    def __init__(self, store: SQLite, partition_key: str | None) -> None:
        self._path = str(store.path)
        self._partition_key = partition_key or ""
        self._codec = StepRowCodec(f"the store {self._path}", partition_key)
        self._pool: ConnectionPool[StoreConnection] = ConnectionPool.get_shared(store)
        self._write_connections: dict[int, StoreConnection] = {}
        """By thread id, so that `decide` reads within its transaction."""
        self._is_file_missing = False
        self._unchanged_state: tuple[FileSignature, int] | None = None
        """The signature and the revision of a read so long after the last write that another changes the signature."""

    def read(self, after: int) -> Sequence[Step]:
        if self._is_file_missing and not after and not os.access(self._path, os.F_OK):  # avoids an exception per query
            return ()
        signature = self._read_signature(after)
        if signature is None or (signature, after) == self._unchanged_state:
            return ()
        *_, change_time_ns = signature
        resolution_ns = FINE_RESOLUTION_NS if change_time_ns % 10**7 else COARSE_RESOLUTION_NS
        has_resolution_elapsed = time.time_ns() - change_time_ns > resolution_ns

        def read_steps(connection: StoreConnection) -> list[Step]:
            steps = self._read_new_steps(connection, after)
            if has_resolution_elapsed and connection.commits_change_signature:
                self._unchanged_state = signature, steps[-1].revision if steps else after
            return steps

        return self._run_query(read_steps, signature)

    def read_range(self, first: int, last: int, substrings: Sequence[str] = ()) -> Sequence[Step]:
        rows = self._read_file(partial(self._select_rows, first=first, last=last, substrings=substrings))
        return self._codec.decode_rows(rows, None if substrings else first)

    def read_revision_range(self) -> range:
        for first, last in self._read_file(partial(_execute_query, SELECT_REVISIONS_SQL, [self._partition_key])):
            if first:
                return range(first, last + 1)
        return range(1, 1)

    def read_snapshot(self) -> Step | None:
        rows = self._read_file(partial(self._select_rows, first=SNAPSHOT_REVISION, last=SNAPSHOT_REVISION))
        return self._codec.decode_snapshot(rows)

    def list_partitions(self) -> list[str]:
        return [key for (key,) in self._read_file(partial(_execute_query, SELECT_PARTITIONS_SQL, []))]

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        self.write_many(after, lambda unseen_steps: [step] if (step := decide(unseen_steps)) else [])

    def write_many(self, after: int, decide: Callable[[Sequence[Step]], Sequence[Step]]) -> None:
        self._run_transaction(after, decide, self._insert_steps)

    def rewrite(self, after: int, decide: Callable[[Sequence[Step]], Rewrite | None]) -> None:
        self._run_transaction(after, decide, self._apply_rewrite)

    def close(self) -> None:
        self._pool.close_connections()

    def _read_signature(self, after: int) -> FileSignature | None:
        try:
            status = os.stat(self._path)
        except FileNotFoundError:
            self._is_file_missing = True
            if after:
                raise StoreReplaced(f"the store {self._path} was deleted") from None
            return None
        except OSError as error:
            raise StoreError(f"cannot open the store {self._path}: {error.strerror}") from error
        self._is_file_missing = False
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _take_connection(self, signature: FileSignature | None) -> StoreConnection:
        connection = self._pool.take_connection(lambda idle: signature is not None and idle.signature == signature)
        return connection or StoreConnection(self._path, signature)

    def _read_file[Row](self, select_rows: Callable[[StoreConnection], list[Row]]) -> list[Row]:
        signature = self._read_signature(0)
        return [] if signature is None else self._run_query(select_rows, signature)

    def _run_query[Result](self, query: Callable[[StoreConnection], Result], signature: FileSignature) -> Result:
        try:
            if connection := self._write_connections.get(threading.get_ident()):
                return query(connection)
            connection = self._take_connection(signature)
            try:
                connection.sql.execute("BEGIN")  # a migration must not commit between the schema and the rows
                connection.read_schema()
                result = query(connection)
                connection.sql.rollback()
            except BaseException:
                connection.close()
                raise
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_CORRUPT:
                hint = "`cbrkit salvage` lists the damaged revisions, and copies the intact steps to a new store"
                raise StoreDamaged(f"{self._codec.label} is damaged: {error}. {hint}") from error
            raise StoreError(f"cannot read the store {self._path}: {error}") from error
        self._pool.release_connection(connection)
        return result

    def _run_transaction[Changes](
        self,
        after: int,
        decide: Callable[[Sequence[Step]], Changes | None],
        write_changes: Callable[[StoreConnection, Changes], Sequence[Step]],
    ) -> None:
        signature = self._read_signature(after)
        changes = None
        if signature is None and not (changes := decide(())):
            return  # a call that fails or changes nothing must not create the file
        try:
            connection = self._take_connection(signature)
            try:
                connection.sql.execute("BEGIN IMMEDIATE")  # a signal during the wait is raised once it has the lock
                self._write_connections = {threading.get_ident(): connection}
                connection.read_schema()
                unseen_steps = self._read_new_steps(connection, after)
                if unseen_steps or not changes:
                    changes = decide(unseen_steps)
                if changes:
                    connection.upgrade_schema()
                steps = write_changes(connection, changes) if changes else ()
                connection.sql.execute("COMMIT")
                self._write_connections = {}
            except BaseException:
                self._write_connections = {}
                connection.close()  # rolls back
                raise
        except sqlite3.Error as error:
            hint = "" if os.path.isdir(os.path.dirname(self._path)) else "; its directory does not exist"
            raise StoreError(f"cannot write to the store {self._path}: {error}{hint}") from error
        if steps and steps[-1].revision > after:
            self._codec.last_step = steps[-1].revision, steps[-1].token
        if connection.needs_vacuum:
            self._vacuum_file(connection, is_required=isinstance(changes, Rewrite) and changes.reclaims_space)
        elif changes:
            with suppress(StoreError, sqlite3.Error):  # the change is committed; the next call opens a new connection
                connection.adopt_signature(self._read_signature(0))
        self._pool.release_connection(connection)

    def _vacuum_file(self, connection: StoreConnection, *, is_required: bool) -> None:
        try:
            connection.vacuum_file()
        except sqlite3.Error as error:
            message = (
                f"the change is committed, but {self._path} may still contain deleted data, because VACUUM failed: "
                f"{error}. The next write retries it"
            )
            if is_required:
                raise StoreError(message) from error
            logging.getLogger("cbrkit").warning("%s", message)

    def _read_new_steps(self, connection: StoreConnection, after: int) -> list[Step]:
        return self._codec.decode_new_rows(self._select_rows(connection, max(after, 1), after=after), after)

    def _select_rows(
        self,
        connection: StoreConnection,
        first: int,
        last: int = MAX_REVISION,
        substrings: Sequence[str] = (),
        after: int = -1,
    ) -> list[StepRow]:
        """Select the revisions from `first` to `last`, with the text of those above `after`."""
        condition = f"AND ({' OR '.join(['instr(step, ?)'] * len(substrings))})" if substrings else ""
        parameters = [after, self._partition_key, first, last, *substrings]
        rows = _execute_query(SELECT_ROWS_SQL.replace("{condition}", condition), parameters, connection)
        return [
            StepRow(revision, connection.format, (token or b"").decode(errors="replace"), text)
            for revision, token, text in rows
        ]

    def _insert_steps(self, connection: StoreConnection, steps: Sequence[Step]) -> Sequence[Step]:
        self._insert_rows(connection, "INSERT", list(map(self._codec.encode_step, steps)))
        return steps

    def _apply_rewrite(self, connection: StoreConnection, rewrite: Rewrite) -> Sequence[Step]:
        delete_sql = "DELETE FROM steps WHERE partition_key = ? AND revision < ?"  # includes the snapshot
        connection.sql.execute(delete_sql, (self._partition_key, rewrite.first_revision))
        rows = list(map(self._codec.encode_step, rewrite.steps))
        if rewrite.snapshot:
            rows.append(self._codec.encode_snapshot(rewrite.snapshot))
        self._insert_rows(connection, "INSERT OR REPLACE", rows)
        if rewrite.reclaims_space:
            connection.schedule_vacuum()
        return rewrite.steps

    def _insert_rows(self, connection: StoreConnection, command: str, rows: Sequence[StepRow]) -> None:
        values = [(self._partition_key, row.revision, row.token, row.text) for row in rows]
        connection.sql.executemany(f"{command} INTO steps VALUES (?, ?, ?, ?)", values)


def _execute_query(statement: str, parameters: Sequence[object], connection: StoreConnection) -> list[Any]:
    if not connection.format:
        return []
    return connection.sql.execute(statement.format(table=connection.table_sql), parameters).fetchall()
