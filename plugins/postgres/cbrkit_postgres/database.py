"""The connections to the server, and the table that they share."""

import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any

import psycopg

from cbrkit.store import ConnectionPool, StoreReplaced
from cbrkit_postgres.connection_url import ConnectionUrl

DEFAULT_PARAMETERS = {
    "fallback_application_name": "cbrkit",
    "client_encoding": "utf8",
    # Without these, a call to an unreachable host blocks for many minutes.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}

CREATE_TABLE_SQL = """
CREATE TABLE IF NOT EXISTS cbrkit_steps (
    case_base text, revision bigint, format integer NOT NULL, token text NOT NULL, step text NOT NULL,
    PRIMARY KEY (case_base, revision)
)
"""
# Not to_regclass, which uses a catalog cache that can miss a table created while this transaction waited for its lock.
TABLE_EXISTS_SQL = "SELECT EXISTS (SELECT FROM pg_class WHERE relname = 'cbrkit_steps' AND pg_table_is_visible(oid))"


class Connection:
    """A connection, and whether it has seen the table."""

    def __init__(self, conninfo: str, label: str) -> None:
        self._label = label
        self._has_table = False
        # Prepared statements belong to a server session, which a pooler such as PgBouncer shares among clients.
        self._process_id = os.getpid()
        self.sql = psycopg.connect(conninfo, autocommit=True, prepare_threshold=None)

    def select_rows(self, statement: str, values: Sequence[object]) -> list[Any]:
        """Return the rows of a query on the table, or none if the table does not exist."""
        if not self._has_table:
            self._has_table = self.sql.execute(TABLE_EXISTS_SQL).fetchone() == (True,)
        if not self._has_table:
            return []
        try:
            return self.sql.execute(statement.encode(), values).fetchall()
        except psycopg.errors.UndefinedTable:
            self._has_table = False
            if self.sql.info.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                return []
            raise StoreReplaced(f"the table of {self._label} was dropped") from None

    def create_table(self) -> None:
        if not self._has_table:
            self.sql.execute("SELECT pg_advisory_xact_lock(%s)", [compute_lock_key("")])
            self.sql.execute(CREATE_TABLE_SQL)

    def vacuum_table(self) -> None:
        """Rewrite the table's files without the dead rows. The server skips this unless the role may maintain it."""
        self.sql.execute("VACUUM FULL cbrkit_steps")

    def roll_back(self) -> None:
        """End the open transaction, if any. If the rollback fails, closing the connection ends it."""
        try:
            self.sql.rollback()
        except psycopg.Error:
            self.sql.close()

    def close(self) -> None:
        self.sql.close()

    def __del__(self) -> None:
        # An interrupt may drop a connection that is not in the pool. A forked child must not close its parent's.
        if hasattr(self, "sql") and self._process_id == os.getpid():
            self.sql.close()


class Database:
    """Connects on first use, and again after a fork or a disconnect."""

    def __init__(self, url: ConnectionUrl, pool: ConnectionPool[Connection]) -> None:
        self.label = f"the store {url.redacted}"
        self.pool = pool
        self._url = url

    def take_connection(self) -> Connection:
        return self._take_idle_connection() or self._open_connection()

    def release_connection(self, connection: Connection) -> None:
        if not connection.sql.closed:
            self.pool.release_connection(connection)

    def run_operation[Result](self, operation: Callable[[Connection], Result]) -> Result:
        """Run an idempotent operation outside a transaction."""
        if connection := self._take_idle_connection():
            try:
                return self._run_and_release(connection, operation)
            except psycopg.OperationalError:  # the server may have restarted since the last call
                self.pool.close_connections()
        return self._run_and_release(self._open_connection(), operation)

    def _run_and_release[Result](self, connection: Connection, operation: Callable[[Connection], Result]) -> Result:
        try:
            result = operation(connection)
        except BaseException:
            connection.close()
            raise
        self.release_connection(connection)
        return result

    def _take_idle_connection(self) -> Connection | None:
        return self.pool.take_connection(lambda connection: not connection.sql.closed)

    def _open_connection(self) -> Connection:
        parameters = DEFAULT_PARAMETERS | self._url.parameters
        if "PGCONNECT_TIMEOUT" not in os.environ:
            parameters.setdefault("connect_timeout", "10")
        return Connection(psycopg.conninfo.make_conninfo("", **parameters), self.label)


def compute_lock_key(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(f"cbrkit {name}".encode(), digest_size=7).digest())


def format_error(error: psycopg.Error) -> str:
    return " ".join((error.diag.message_primary or str(error)).split())
