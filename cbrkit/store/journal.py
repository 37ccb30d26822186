"""The interfaces of an open store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from cbrkit.core import StoreError
from cbrkit.store.records import Step


class StoreDamaged(StoreError):
    """A step is missing, or fails its checksum. The message names its revision."""


class StoreReplaced(StoreError):
    """A journal may raise this if steps that it returned no longer exist. It is then read again from revision 0."""


class Journal(Protocol):
    """An open store. One thread at a time calls it, but other processes may have the same store open.

    An optional `write_many`, whose `decide` returns a list of steps, makes `copy_store` faster. Snapshots, `compact`
    and `purge` need the methods of `ExtendedJournal`.

    Example:
        >>> journal = cbrkit.store.Memory().open()
        >>> journal.write(0, lambda unseen_steps: Step(1, "a1", 0.0, "ann", "learn", ""))
        >>> [step.revision for step in journal.read(0)]
        [1]
    """

    def read(self, after: int) -> Sequence[Step]:
        """Read new steps. It is called before every query, and must create nothing.

        Args:
            after: The caller's revision.

        Returns:
            The steps with a higher revision, in order.
        """

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        """Append at most one step, under a lock that excludes all other writers.

        The step is durable when this returns. If this or `decide` raises an error, nothing was appended.

        Args:
            after: The caller's revision.
            decide: Receives the steps with a higher revision, and returns the step to append, or None.
        """


@dataclass(frozen=True)
class Rewrite:
    """The changes that `ExtendedJournal.rewrite` makes in one transaction."""

    steps: Sequence[Step] = ()
    """Each replaces the step with its revision, or is appended."""
    snapshot: Step | None = None
    """Replaces the stored snapshot. None deletes it."""
    first_revision: int = 1
    """The steps with a lower revision are deleted."""
    reclaims_space: bool = False
    """Whether the replaced and deleted data must be removed from the store's files."""


@runtime_checkable
class ExtendedJournal(Journal, Protocol):
    """A journal with random access, a snapshot and rewriting.

    One thread at a time writes, while others may read. A read must not wait for a `decide`, which may read too.
    After a compaction, the first step is a snapshot, and `read(0)` starts with it.
    """

    def read_range(self, first: int, last: int, substrings: Sequence[str] = ()) -> Sequence[Step]:
        """Read past steps.

        Args:
            first: The lowest revision.
            last: The highest revision.
            substrings: If there are any, a step whose JSON contains none of them may be omitted.

        Returns:
            The steps in order.
        """

    def read_revision_range(self) -> range:
        """Return the revisions from that of the first stored step to that of the last."""

    def read_snapshot(self) -> Step | None:
        """Return the snapshot of the latest `rewrite`, or None if there is none or it is damaged."""

    def rewrite(self, after: int, decide: Callable[[Sequence[Step]], Rewrite | None]) -> None:
        """Change stored steps and the snapshot, with the locking, atomicity and durability of `write`.

        Args:
            after: The caller's revision.
            decide: Receives the steps with a higher revision, and returns the changes to make, or None.
        """

    def close(self) -> None:
        """Release the journal's connections."""
