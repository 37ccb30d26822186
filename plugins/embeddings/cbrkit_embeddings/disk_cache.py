"""The SQLite cache of the cases' vectors."""

import hashlib
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import batched
from pathlib import Path

import numpy as np

from cbrkit import ConfigError
from cbrkit.core import Floats

TEXTS_PER_TRANSACTION = 256
BUSY_TIMEOUT_SECONDS = 60
KEY_PREFIX_LENGTH = 16
DIGEST_LENGTH = 32
CREATE_TABLE_SQL = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)"


def embed_with_cache(texts: Sequence[str], embed: Callable[[str], Floats], path: Path, fingerprint: str) -> Floats:
    """Return the vectors of `texts`, calling `embed` for those that `path` lacks under the encoder's `fingerprint`."""
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
            connection.execute(CREATE_TABLE_SQL)
            batches = batched(texts, TEXTS_PER_TRANSACTION, strict=False)
            return np.concatenate([_embed_batch(connection, batch, embed, fingerprint) for batch in batches])
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(f"cannot use {path}: {error}. Delete it, or set `cache: false`") from error


def delete_cached_texts(texts: Sequence[str], path: Path) -> None:
    """Erase the vectors of `texts` from the file, for every model."""
    if not texts or not path.exists():
        return
    key_ranges = [(prefix, prefix + b"\xff" * DIGEST_LENGTH) for prefix in map(_compute_key_prefix, texts)]
    try:
        with closing(sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS)) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            with connection:
                connection.execute(CREATE_TABLE_SQL)
                connection.executemany("DELETE FROM vectors WHERE key BETWEEN ? AND ?", key_ranges)
                # A key without a prefix cannot be traced to its text.
                connection.execute("DELETE FROM vectors WHERE length(key) = ?", [DIGEST_LENGTH])
            if connection.total_changes:
                connection.execute("VACUUM")
    except sqlite3.Error as error:
        raise ConfigError(f"cannot purge texts from {path}: {error}. Delete the file") from error


def _compute_key_prefix(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()[:KEY_PREFIX_LENGTH]


def _embed_batch(
    connection: sqlite3.Connection, texts: Sequence[str], embed: Callable[[str], Floats], fingerprint: str
) -> Floats:
    keys = [_compute_key_prefix(text) + hashlib.sha256((fingerprint + text).encode()).digest() for text in texts]
    placeholders = ",".join("?" * len(keys))
    blobs = dict(connection.execute(f"SELECT key, vector FROM vectors WHERE key IN ({placeholders})", keys))
    new_blobs = {key: embed(text).tobytes() for key, text in zip(keys, texts, strict=True) if key not in blobs}
    with connection:
        connection.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", new_blobs.items())
    blobs |= new_blobs
    return np.array([np.frombuffer(blobs[key], np.float32) for key in keys])
