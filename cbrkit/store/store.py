"""The store plugin, and the in-memory store."""

import os
import re
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler

from cbrkit.core import DataError, Plugin, StoreError, quote
from cbrkit.store.backends.memory import MemoryJournal
from cbrkit.store.basic_journal import extend_journal
from cbrkit.store.journal import ExtendedJournal, Journal

MAX_PARTITION_KEY_LENGTH = 255


class Store(Plugin):
    """Persists learned cases. A string is shorthand: `memory`, a URL (its scheme names the store) or a path."""

    kind: ClassVar[str] = "store"
    built_ins: ClassVar[Mapping[str, str]] = {
        "memory": "cbrkit.store.store:Memory",
        "sqlite": "cbrkit.store.backends.sqlite:SQLite",
    }
    packaged: ClassVar[Mapping[str, str]] = {"postgresql": "postgres", "postgres": "postgres"}
    is_persistent: ClassVar[bool] = True

    def open(self) -> Journal:
        """Return a journal for this store, without creating anything. Subclasses must implement it."""
        raise NotImplementedError("a store defines `open`")

    def open_partition(self, key: str) -> Journal:
        """Return the journal of one partition: an independent stream of steps, with its own revisions.

        Args:
            key: The partition's case-sensitive key.

        Raises:
            StoreError: If the subclass does not implement partitions.
        """
        raise StoreError(f"{self.label} has no partitions: it does not implement `open_partition`")

    def list_partitions(self) -> list[str]:
        """Return the sorted keys of the partitions that have steps."""
        return []

    @classmethod
    def _validate_input(cls, value: object, handler: ValidatorFunctionWrapHandler, info: ValidationInfo) -> Any:
        if value == ":memory:":  # SQLite's spelling must not become a file name
            value = "memory"
        if cls is Store and isinstance(value, str | os.PathLike) and value != "memory":
            scheme = re.match(r"\s*([A-Za-z][\w+.:-]+)://", str(value))
            value = {"use": scheme[1].lower(), "url": value} if scheme else {"use": "sqlite", "path": value}
        return super()._validate_input(value, handler, info)


class Memory(Store):
    """Holds learned cases in memory, for the lifetime of the engine. Every journal that it opens is new."""

    name: ClassVar[str] = "memory"
    is_persistent: ClassVar[bool] = False

    def open(self) -> Journal:
        return MemoryJournal()

    def open_partition(self, key: str) -> Journal:
        return MemoryJournal()


def open_journal(store: Store, partition_key: str | None = None) -> ExtendedJournal:
    """Open a store, or one partition of it, for a `CaseRepository`.

    Args:
        store: Any store.
        partition_key: The case-sensitive key of the partition, or None for the steps outside all partitions.

    Returns:
        The journal. One with only `read` and `write` is wrapped.

    Raises:
        DataError: If `partition_key` is empty or too long.
        StoreError: If `partition_key` is given, but the store has no partitions.

    Example:
        >>> open_journal(Memory(), "acme").read(0)
        []
    """
    if partition_key is not None and not 0 < len(partition_key) <= MAX_PARTITION_KEY_LENGTH:
        raise DataError(f"partition key {quote(partition_key)} must have 1 to {MAX_PARTITION_KEY_LENGTH} characters")
    open_stream = store.open if partition_key is None else partial(store.open_partition, partition_key)
    return extend_journal(open_stream(), open_stream if store.is_persistent else None)
