"""A connection to the SQLite file, and the file's schema."""

import os
import sqlite3

from cbrkit.core import StoreError
from cbrkit.store.records import FORMAT
from cbrkit.store.step_rows import StepRowCodec

APPLICATION_ID = 0x43425231  # "CBR1"
BUSY_TIMEOUT_SECONDS = 120

CREATE_TABLE_SQL = """CREATE TABLE {} (
    partition_key TEXT NOT NULL, revision INTEGER NOT NULL, token TEXT NOT NULL, step TEXT NOT NULL,
    PRIMARY KEY (partition_key, revision)
)"""
FORMAT_1_TABLE_SQL = """(
    SELECT '' AS partition_key, revision, CASE WHEN json_valid(step) THEN json_extract(step, '$.token') END AS token,
    step FROM steps
)"""
SELECT_SCHEMA_SQL = """SELECT *, (SELECT count(*) FROM sqlite_master),
(SELECT count(*) FROM sqlite_master WHERE name = 'pending_vacuum') FROM pragma_application_id, pragma_user_version"""

type FileSignature = tuple[int, int, int, int]
"""Inode, size, mtime and ctime. A plain tuple, because one is created for every query."""


class StoreConnection:
    """A connection for one state of the file, since another file may be copied or moved over it."""

    def __init__(self, path: str, signature: FileSignature | None) -> None:
        self.signature = signature
        self.format = 0
        """The file's format as of `read_schema`, or 0 if it is empty."""
        self.needs_vacuum = False
        self._path = path
        self._process_id = os.getpid()
        self.sql = sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            self.sql.execute("PRAGMA synchronous = EXTRA")  # FULL does not sync the deletion of the rollback journal
            self.sql.execute("PRAGMA fullfsync = ON")
            self.sql.execute("PRAGMA secure_delete = ON")
            self.commits_change_signature = self._read_signature_support()
        except BaseException:
            self.sql.close()
            raise

    def _read_signature_support(self) -> bool:
        """Another tool may have enabled write-ahead logging, whose commits do not modify the main file."""
        (journal_mode,) = self.sql.execute("PRAGMA journal_mode").fetchone()
        return os.name == "posix" and journal_mode != "wal"

    @property
    def table_sql(self) -> str:
        """The steps in the columns of format 2."""
        return FORMAT_1_TABLE_SQL if self.format == 1 else "steps"

    def read_schema(self) -> None:
        """Update `format` and `needs_vacuum`. Raise StoreError for a foreign database or an unknown format."""
        application_id, version, table_count, needs_vacuum = self.sql.execute(SELECT_SCHEMA_SQL).fetchone()
        if table_count and application_id != APPLICATION_ID:
            raise StoreError(f"{self._path} is another program's database; set `store:` to a separate file")
        if table_count and version not in (1, FORMAT):
            raise StoreError(
                f"the store {self._path} has format {version}; this cbrkit reads up to {FORMAT}. Upgrade cbrkit"
            )
        self.format = version if table_count else 0
        self.needs_vacuum = bool(needs_vacuum)

    def upgrade_schema(self) -> None:
        """Create the table, or migrate it from format 1, in the open transaction."""
        if self.format == FORMAT:
            return
        self.sql.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        self.sql.execute(f"PRAGMA user_version = {FORMAT}")
        if not self.format:
            self.sql.execute(CREATE_TABLE_SQL.format("steps"))
            return
        self.sql.create_function("add_checksum", 1, StepRowCodec(self._path, None).add_checksum)
        self.sql.execute(CREATE_TABLE_SQL.format("new_steps"))
        self.sql.execute(
            f"INSERT INTO new_steps SELECT '', revision, coalesce(token, ''), add_checksum(step) FROM {self.table_sql}"
        )
        self.sql.execute("DROP TABLE steps")
        self.sql.execute("ALTER TABLE new_steps RENAME TO steps")

    def adopt_signature(self, signature: FileSignature | None) -> None:
        """Stay usable after this connection's own commit, which changed the file's signature to `signature`."""
        if signature and self.signature and signature[0] == self.signature[0]:  # the same inode
            self.sql.execute("PRAGMA shrink_memory")  # drops cached pages, in case a copy has just overwritten the file
            self.commits_change_signature = self._read_signature_support()
            self.signature = signature

    def schedule_vacuum(self) -> None:
        """Record in the open transaction that `vacuum_file` is due, so that the next writer runs it after a kill."""
        self.sql.execute("CREATE TABLE IF NOT EXISTS pending_vacuum (unused)")
        self.needs_vacuum = True

    def vacuum_file(self) -> None:
        """Rebuild the file, because even `secure_delete` leaves copies of rows that moved between pages."""
        self.sql.execute("VACUUM")
        is_busy, _, _ = self.sql.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        if is_busy:
            raise sqlite3.OperationalError("another connection is reading the write-ahead log")
        self.sql.execute("DROP TABLE IF EXISTS pending_vacuum")

    def close(self) -> None:
        self.sql.close()

    def __del__(self) -> None:
        # An interrupt may drop a connection that is not in the pool. A forked child must not close its parent's.
        if hasattr(self, "sql") and self._process_id == os.getpid():
            self.sql.close()
