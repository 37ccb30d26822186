"""Stores the steps of one case base, or of one partition of it, as rows of a table."""

import json
import logging
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import psycopg

from cbrkit import StoreError
from cbrkit.store import FORMAT, Rewrite, Step, StepRow, StepRowCodec
from cbrkit_postgres.database import Connection, Database, compute_lock_key, format_error

MAX_WRITE_ATTEMPTS = 3  # if the connection breaks
RECONNECT_INTERVAL_SECONDS = 0.1
MAX_REVISION = 2**63 - 1
PARTITION_SEPARATOR = "\x1f"  # the name of a case base is printable

# Whatever the server's defaults, a writer sees all earlier commits, flushes its own, and loses its lock on disconnect.
BEGIN_SQL = """
BEGIN ISOLATION LEVEL READ COMMITTED;
SET LOCAL lock_timeout = '120s';
SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5; SET LOCAL tcp_keepalives_count = 3;
SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
SELECT pg_advisory_xact_lock({lock_key})
"""
SELECT_ROWS_SQL = """
SELECT revision, format, token, CASE WHEN revision > %s THEN step END FROM cbrkit_steps
WHERE case_base = %s AND revision BETWEEN %s AND %s {condition} ORDER BY revision
"""
SELECT_REVISIONS_SQL = "SELECT min(revision), max(revision) FROM cbrkit_steps WHERE case_base = %s AND revision > 0"
SELECT_STREAMS_SQL = "SELECT DISTINCT case_base FROM cbrkit_steps WHERE starts_with(case_base, %s)"
SELECT_MIGRATABLE_ROWS_SQL = """
SELECT revision, step FROM cbrkit_steps
WHERE case_base = %s AND format = 1 AND has_table_privilege('cbrkit_steps', 'UPDATE')
"""
MIGRATE_ROW_SQL = "UPDATE cbrkit_steps SET format = %s, step = %s WHERE case_base = %s AND revision = %s"
INSERT_SQL = "INSERT INTO cbrkit_steps VALUES (%s, %s, %s, %s, %s)"
UPSERT_SQL = f"""{INSERT_SQL}
ON CONFLICT (case_base, revision) DO UPDATE SET format = excluded.format, token = excluded.token, step = excluded.step
"""


class PostgreSQLJournal:
    """Implements `ExtendedJournal`. A partition's rows have its key, as JSON, appended to their `case_base`."""

    def __init__(self, database: Database, case_base: str, partition_key: str | None, reconnect_timeout: float) -> None:
        self._database = database
        self._stream = case_base
        if partition_key is not None:
            self._stream += PARTITION_SEPARATOR + json.dumps(partition_key, ensure_ascii=False)
        self._codec = StepRowCodec(database.label, partition_key)
        self._reconnect_timeout = reconnect_timeout
        self._begin_sql = BEGIN_SQL.format(lock_key=compute_lock_key(self._stream)).encode()
        self._write_connections: dict[int, Connection] = {}
        """By thread id, so that `decide` reads within its transaction."""
        self._needs_migration = False

    def read(self, after: int) -> Sequence[Step]:
        return self._codec.decode_new_rows(self._select_rows(max(after, 1), after=after), after)

    def read_range(self, first: int, last: int, substrings: Sequence[str] = ()) -> Sequence[Step]:
        return self._codec.decode_rows(self._select_rows(first, last, substrings), None if substrings else first)

    def read_revision_range(self) -> range:
        for first, last in self._run_query(SELECT_REVISIONS_SQL, [self._stream]):
            if first:
                return range(first, last + 1)
        return range(1, 1)

    def read_snapshot(self) -> Step | None:
        return self._codec.decode_snapshot(self._select_rows(0, 0))

    def list_partitions(self) -> list[str]:
        prefix = self._stream + PARTITION_SEPARATOR
        return sorted(
            json.loads(name.removeprefix(prefix)) for (name,) in self._run_query(SELECT_STREAMS_SQL, [prefix])
        )

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        self.write_many(after, lambda unseen_steps: [step] if (step := decide(unseen_steps)) else [])

    def write_many(self, after: int, decide: Callable[[Sequence[Step]], Sequence[Step]]) -> None:
        def insert_steps(connection: Connection) -> Sequence[StepRow]:
            rows = list(map(self._codec.encode_step, decide(self.read(after))))
            if rows:
                self._upgrade_table(connection)
                self._insert_rows(connection, INSERT_SQL, rows)
            return rows

        self._write_with_retries(insert_steps)

    def rewrite(self, after: int, decide: Callable[[Sequence[Step]], Rewrite | None]) -> None:
        rewrite: Rewrite | None = None

        def apply_rewrite(connection: Connection) -> Sequence[StepRow]:
            nonlocal rewrite
            if (rewrite := decide(self.read(after))) is None:
                return []
            self._upgrade_table(connection)
            delete_sql = "DELETE FROM cbrkit_steps WHERE case_base = %s AND revision < %s"  # includes the snapshot
            connection.sql.execute(delete_sql, [self._stream, rewrite.first_revision])
            rows = [self._codec.encode_snapshot(rewrite.snapshot)] if rewrite.snapshot else []
            rows += map(self._codec.encode_step, rewrite.steps)
            self._insert_rows(connection, UPSERT_SQL, rows)
            return rows

        self._write_with_retries(apply_rewrite)
        if rewrite and rewrite.reclaims_space:
            try:
                self._database.run_operation(Connection.vacuum_table)
            except psycopg.Error as error:
                logging.getLogger("cbrkit").warning("cannot vacuum %s: %s", self._codec.label, format_error(error))

    def close(self) -> None:
        self._database.pool.close_connections()

    def _select_rows(
        self, first: int, last: int = MAX_REVISION, substrings: Sequence[str] = (), after: int = -1
    ) -> list[StepRow]:
        """Select the revisions from `first` to `last`, with the text of those above `after`."""
        condition = f"AND ({' OR '.join(['strpos(step, %s) > 0'] * len(substrings))})" if substrings else ""
        parameters = [after, self._stream, first, last, *substrings]
        rows = list(map(StepRow._make, self._run_query(SELECT_ROWS_SQL.format(condition=condition), parameters)))
        if any(row.format == 1 for row in rows):
            self._needs_migration = True
        return rows

    def _run_query(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        if connection := self._write_connections.get(threading.get_ident()):
            return connection.select_rows(statement, parameters)
        try:
            return self._database.run_operation(partial(Connection.select_rows, statement=statement, values=parameters))
        except psycopg.Error as error:
            raise StoreError(f"cannot read {self._database.label}: {format_error(error)}") from None

    def _upgrade_table(self, connection: Connection) -> None:
        """Create the table, or add checksums to the rows of format 1 if the role may update them."""
        connection.create_table()
        if self._needs_migration:
            rows = connection.select_rows(SELECT_MIGRATABLE_ROWS_SQL, [self._stream])
            values = [(FORMAT, self._codec.add_checksum(text), self._stream, revision) for revision, text in rows]
            if values:
                connection.sql.cursor().executemany(MIGRATE_ROW_SQL, values)
            self._needs_migration = False

    def _insert_rows(self, connection: Connection, statement: str, rows: Sequence[StepRow]) -> None:
        if len(rows) == 1:  # `executemany` needs another round trip
            connection.sql.execute(statement.encode(), (self._stream, *rows[0]))
        else:
            connection.sql.cursor().executemany(statement.encode(), [(self._stream, *row) for row in rows])

    def _write_with_retries(self, write_rows: Callable[[Connection], Sequence[StepRow]]) -> None:
        for attempt in range(1, MAX_WRITE_ATTEMPTS + 1):
            connection = None
            try:
                connection = self._database.take_connection()
                rows = self._run_transaction(connection, write_rows)
                return self._commit_rows(connection, rows)
            except psycopg.Error as error:
                if attempt == MAX_WRITE_ATTEMPTS or connection is None or not connection.sql.closed:
                    message = f"cannot write to {self._database.label}, so nothing has changed: {format_error(error)}"
                    raise StoreError(message) from None
                self._database.pool.close_connections()  # the server may have restarted
            except KeyboardInterrupt, SystemExit:
                # psycopg cannot roll back in the middle of an exchange. Disconnecting releases the lock.
                self._write_connections = {}
                if connection:
                    connection.close()
                raise

    def _run_transaction[Result](self, connection: Connection, operation: Callable[[Connection], Result]) -> Result:
        """Run `operation` under the write lock. Unless it raises, the transaction remains open."""
        try:
            connection.sql.execute(self._begin_sql)
            self._write_connections = {threading.get_ident(): connection}
            return operation(connection)
        except Exception:
            connection.roll_back()
            self._database.release_connection(connection)
            raise
        finally:
            self._write_connections = {}

    def _commit_rows(self, connection: Connection, rows: Sequence[StepRow]) -> None:
        try:
            connection.sql.commit()
        except psycopg.Error:
            if not connection.sql.closed or (rows and not self._was_committed(rows[-1])):
                raise
        self._database.release_connection(connection)
        if rows and rows[-1].revision > self._codec.last_step[0]:
            self._codec.last_step = rows[-1].revision, rows[-1].token

    def _was_committed(self, row: StepRow) -> bool:
        """Resolve a commit that got no reply. Acquiring the write lock waits for it, if it is still in progress."""
        deadline = time.monotonic() + self._reconnect_timeout
        while True:
            try:
                connection = self._database.take_connection()
                rows = self._run_transaction(connection, lambda _: self._select_rows(row.revision, row.revision))
                connection.roll_back()
                self._database.release_connection(connection)
                # Another writer's purge may have changed the text of a new step, but not its token.
                is_new_step = row.revision > self._codec.last_step[0]
                return any(stored.token == row.token if is_new_step else stored == row for stored in rows)
            except psycopg.Error as error:
                if time.monotonic() >= deadline:
                    (step,) = self._codec.decode_rows([row], None) if row.revision else [None]
                    ids = ", ".join(repr(change.id) for change in step.changes[:3]) if step else ""
                    raise StoreError(
                        f"the connection to {self._database.label} was lost during a commit, so this "
                        f"{step.action if step else 'snapshot'} ({ids}) is stored either whole or not at all; "
                        f"to repeat it safely, give the same id: {format_error(error)}"
                    ) from None
            time.sleep(RECONNECT_INTERVAL_SECONDS)
