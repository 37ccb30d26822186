"""Supports the journals that implement only `read` and `write`."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property

from cbrkit.core import StoreError
from cbrkit.store.journal import ExtendedJournal, Journal, Rewrite
from cbrkit.store.records import Step

EXTENDED_METHODS = ("read_range", "read_revision_range", "read_snapshot", "rewrite", "close")


def extend_journal(journal: Journal, open_reader: Callable[[], Journal] | None = None) -> ExtendedJournal:
    """Return `journal`, wrapped if it lacks any of the extended methods."""
    return journal if isinstance(journal, ExtendedJournal) else BasicJournalAdapter(journal, open_reader)


class BasicJournalAdapter:
    """Calls `journal` from one thread at a time, and holds its steps in memory for random access.

    Args:
        journal: The journal to wrap.
        open_reader: Opens a second journal on the same steps, for reads while a write waits for the store's lock.
    """

    def __init__(self, journal: Journal, open_reader: Callable[[], Journal] | None) -> None:
        self.journal = journal
        self._open_reader = open_reader
        self._steps: list[Step] = []
        self._journal_lock = threading.RLock()
        self._cache_lock = threading.RLock()
        self._is_deciding = False

    def read(self, after: int) -> Sequence[Step]:
        if self._is_deciding:  # no other writer can commit
            return self._steps[after:]
        if not self._journal_lock.acquire(blocking=False):
            with self._cache_lock:
                return self._cache_steps(after, self._reader.read(after)) if self._reader else self._steps[after:]
        try:
            return self._cache_steps(after, self.journal.read(after))
        finally:
            self._journal_lock.release()

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        step: Step | None = None

        def decide_expanded(unseen_steps: Sequence[Step]) -> Step | None:
            nonlocal step
            self._cache_steps(after, unseen_steps)
            try:
                self._is_deciding = True
                step = decide(unseen_steps)
            finally:
                self._is_deciding = False
            step = step and step.expand_blocks()
            return step

        with self._journal_lock:
            self.journal.write(after, decide_expanded)
            if step:
                self._cache_steps(step.revision - 1, [step])

    def read_range(self, first: int, last: int, substrings: Sequence[str] = ()) -> Sequence[Step]:
        if last > len(self._steps):
            self.read(len(self._steps))
        return self._steps[max(first - 1, 0) : last]

    def read_revision_range(self) -> range:
        self.read(len(self._steps))
        return range(1, len(self._steps) + 1)

    def read_snapshot(self) -> Step | None:
        return None

    def rewrite(self, after: int, decide: Callable[[Sequence[Step]], Rewrite | None]) -> None:
        missing_methods = ", ".join(f"`{name}`" for name in EXTENDED_METHODS if not hasattr(self.journal, name))
        raise StoreError(
            f"this store cannot rewrite its steps, as `purge` and `compact` require: {type(self.journal).__name__} "
            f"lacks {missing_methods} of `cbrkit.store.ExtendedJournal`"
        )

    def close(self) -> None:
        for journal in (self.journal, vars(self).get("_reader")):
            if close := getattr(journal, "close", None):
                close()

    @cached_property
    def _reader(self) -> Journal | None:
        return self._open_reader() if self._open_reader else None

    def _cache_steps(self, after: int, steps: Sequence[Step]) -> Sequence[Step]:
        with self._cache_lock:
            if not after:  # the store may have been replaced
                self._steps = list(steps)
            elif after <= len(self._steps):
                self._steps[after : after + len(steps)] = steps
        return steps
