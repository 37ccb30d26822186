"""Opens the journals of a store's partitions, with the steps that were stored before it had any."""

from collections.abc import Callable, Sequence
from functools import partial

from cbrkit.core import Lock
from cbrkit.store.backends.memory import MemoryJournal
from cbrkit.store.journal import ExtendedJournal, Rewrite, StoreReplaced
from cbrkit.store.records import Step
from cbrkit.store.step_splitting import StepSplitter
from cbrkit.store.store import Store, open_journal


class PartitionedStore:
    """Reading changes nothing, so `partition_by` can be tried and removed. The first write moves the earlier steps.

    Each partition receives its steps atomically, and the earlier stream is deleted last, so a kill loses nothing.

    Args:
        store: Any store that implements `open_partition`.
        create_splitter: Assigns the steps outside all partitions. It is called only if there are any.
    """

    def __init__(self, store: Store, create_splitter: Callable[[Sequence[Step]], StepSplitter]) -> None:
        self._store = store
        self._create_splitter = create_splitter
        self._root_journal = open_journal(store)
        self._lock = Lock()
        self.notices: list[str] = []
        self._splitter = self._read_root_steps()
        if self._splitter and not set(store.list_partitions()).isdisjoint(self._splitter.keys):
            self.migrate_steps()  # one was interrupted, or a process without `partition_by` has written since

    def list_keys(self) -> list[str]:
        """Return the keys of the partitions that have steps."""
        splitter = self._splitter
        return [*self._store.list_partitions(), *(splitter.keys if splitter else ())]

    def open_partition(self, key: str) -> ExtendedJournal:
        journal, splitter = open_journal(self._store, key), self._splitter
        return journal if splitter is None else _UnmigratedJournal(journal, splitter.create_steps(key), self)

    def probe_store(self) -> None:
        """Make the cheapest read that waits for a blocked store."""
        self._root_journal.read_revision_range()

    def close(self) -> None:
        self._root_journal.close()

    def migrate_steps(self) -> None:
        """Move the steps outside all partitions to their partitions."""
        if self._splitter is None:
            return
        with self._lock:
            while splitter := self._read_root_steps():
                for key in splitter.keys:
                    open_journal(self._store, key).rewrite(0, partial(_append_missing_steps, splitter, key))
                try:
                    self._root_journal.rewrite(splitter.last_revision, partial(_keep_remainder, splitter))
                except StoreReplaced:  # by another process's migration
                    continue
            self._splitter = None

    def _read_root_steps(self) -> StepSplitter | None:
        """Return None if no step outside the partitions belongs to one."""
        steps = self._root_journal.read(0)
        splitter = self._create_splitter(steps) if steps else None
        if remainder := splitter and splitter.create_remainder():
            count = len(remainder.changes) + sum(map(len, remainder.notes.values()))
            self.notices = [
                f"{count:,} changes and notes that were stored before `partition_by` belong to no partition, such as "
                "an answer from the cases of several; they are kept, but have no effect"
            ]
        return splitter if splitter and splitter.keys else None


def _append_missing_steps(splitter: StepSplitter, key: str, existing_steps: Sequence[Step]) -> Rewrite | None:
    steps = splitter.create_steps(key, existing_steps)
    return Rewrite(steps) if steps else None


def _keep_remainder(splitter: StepSplitter, unseen_steps: Sequence[Step]) -> Rewrite | None:
    if unseen_steps:
        return None
    remainder = splitter.create_remainder()
    return Rewrite([remainder] if remainder else (), first_revision=splitter.last_revision + 1, reclaims_space=True)


class _UnmigratedJournal:
    """Serves a partition's earlier steps from memory until some process has moved them to its own stream."""

    def __init__(self, journal: ExtendedJournal, steps: Sequence[Step], store: PartitionedStore) -> None:
        self._journal = journal
        self._preview: MemoryJournal | None = MemoryJournal(steps) if steps else None
        self._store = store

    def _select_journal(self) -> ExtendedJournal:
        if self._preview and self._journal.read_revision_range():
            self._preview = None
        return self._preview or self._journal

    def read(self, after: int) -> Sequence[Step]:
        return self._select_journal().read(after)

    def read_range(self, first: int, last: int, substrings: Sequence[str] = ()) -> Sequence[Step]:
        return self._select_journal().read_range(first, last, substrings)

    def read_revision_range(self) -> range:
        return self._select_journal().read_revision_range()

    def read_snapshot(self) -> Step | None:
        return self._select_journal().read_snapshot()

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        self._store.migrate_steps()
        self._journal.write(after, decide)

    def rewrite(self, after: int, decide: Callable[[Sequence[Step]], Rewrite | None]) -> None:
        self._store.migrate_steps()
        self._journal.rewrite(after, decide)

    def close(self) -> None:
        self._journal.close()
