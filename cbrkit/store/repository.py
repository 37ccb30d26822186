"""Keeps the live cases synchronised with a journal, and commits transactions to it."""

import getpass
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import ClassVar, Literal, NoReturn, cast

from cbrkit.cases import CaseBase, Notes, Table
from cbrkit.cases.pruning import prune_vocabularies
from cbrkit.core import Ints, PluginError, StoreError
from cbrkit.store.backends.memory import MemoryJournal
from cbrkit.store.basic_journal import BasicJournalAdapter, extend_journal
from cbrkit.store.deferred_notes import DeferredTopic
from cbrkit.store.fork_safety import register_fork_participant
from cbrkit.store.journal import ExtendedJournal, Journal, Rewrite, StoreReplaced
from cbrkit.store.projection import Projection
from cbrkit.store.records import PURGE_ACTION, SNAPSHOT_ACTION, CaseKey, Step
from cbrkit.store.row_keys import RowKeys
from cbrkit.store.snapshots import DEFERRED_TOPICS, SnapshotBuilder
from cbrkit.store.step_reader import StepReader
from cbrkit.store.transaction import Transaction

_logger = logging.getLogger("cbrkit.store")


def resolve_actor(actor: str | None) -> str:
    """Return `actor`, by default the login name."""
    return str(actor or _get_login_name())


@cache
def _get_login_name() -> str:
    with suppress(OSError):
        return getpass.getuser()
    return "unknown"


class _ClosedJournal:
    def __getattr__(self, name: str) -> NoReturn:
        raise StoreError("the engine is closed; load a new one")


class CaseRepository:
    """The live cases: the source cases with the steps of a journal applied. Threads may share it.

    A reader waits only while steps are committed and applied, never for a queued write or a transaction's `prepare`.

    Args:
        source_cases: The cases of the config's files.
        keys: Translates between source rows and their keys in the journal.
        journal: The open store, preferably from `open_journal`.

    Raises:
        StoreError: If the journal cannot be read.
    """

    holds_all_rows: ClassVar[bool] = True
    """False in a subclass whose cases are fetched on demand."""

    def __init__(self, source_cases: CaseBase, keys: RowKeys, journal: Journal) -> None:
        self.source_cases = source_cases
        self.keys = keys
        self.source_version = 0
        """The number of times that the source cases have changed."""
        self.journal = extend_journal(journal)
        self.write_lock = threading.RLock()
        """Held for the whole of a write. Acquire it before `lock`."""
        self.lock = threading.RLock()
        """Held while the projection is synchronised with the journal."""
        self.projection = self._create_projection(source_cases)
        self._writes_snapshots = not isinstance(self.journal, MemoryJournal | BasicJournalAdapter)
        self.purge_count = 0
        """Increases when a purge may have been applied, so that caches can follow."""
        self._is_writing = False
        self._needs_reload = False
        """Set while steps are applied, so that the next call recovers from an interrupt."""
        register_fork_participant(self)
        with self.lock:
            self._apply_stored_steps(self.projection, self._read_stored_steps())

    @property
    def cases(self) -> CaseBase:
        """The live cases as of the last `sync` or `commit`."""
        return self.projection.cases

    @property
    def revision(self) -> int:
        """The revision of `cases`."""
        return self.projection.revision

    @property
    def notices(self) -> list[str]:
        """Warnings about changes that could not be applied as stored."""
        with self.lock:
            return self.projection.get_warnings()

    def sync(self) -> CaseBase:
        """Apply the steps that other writers have committed.

        Returns:
            The live cases.

        Raises:
            StoreError: If the journal cannot be read.
        """
        lock_depth = self.lock._recursion_count()  # type: ignore[attr-defined]
        try:
            with self.lock:
                try:
                    if self._needs_reload:
                        self.reload_projection()
                    if steps := self.journal.read(self.projection.revision):
                        self._apply_unseen_steps(steps)
                except StoreReplaced as error:
                    self.reload_projection(error)
                return self.projection.cases
        except BaseException:
            _restore_lock_depth(self.lock, lock_depth)
            raise

    def commit[Result](
        self, action: str, prepare: Callable[[Transaction], Result], actor: str | None = None, reason: str | None = None
    ) -> tuple[Result, CaseBase]:
        """Run a transaction under the store's write lock, and append its changes as one step.

        Args:
            action: The operation's name in the history.
            prepare: Writes the changes to the transaction. It may be called more than once.
            actor: Who makes the change; by default the login name.
            reason: Overrides the transaction's reason.

        Returns:
            The last result of `prepare`, and the live cases after the commit.

        Raises:
            StoreError: If the journal cannot be written.
            PluginError: If it is called from another commit's `prepare`.
        """
        transaction: Transaction
        result: Result

        def create_step() -> Step | None:
            nonlocal transaction, result
            transaction = Transaction(self.projection)
            result = prepare(transaction)
            step = transaction.create_step(action, resolve_actor(actor), reason)
            if step is not None:
                self.prefetch_cases([step])  # before the commit, so that a failure leaves the store unchanged
            return step

        def apply_step() -> CaseBase:
            if transaction.step is None:
                return transaction.cases
            if transaction.cases is not self.projection.cases:  # a reader found that the store was replaced
                return self.sync()
            self._apply_steps([transaction.step], [*transaction.changes])
            return self.projection.cases

        cases = self._run_write("write", create_step, apply_step)
        if (step := transaction.step) and _logger.isEnabledFor(logging.INFO):
            change_count = len(step.changes) + sum(map(len, step.blocks))
            _logger.info("Committed %s as revision %d, with %d changes", action, step.revision, change_count)
        if self._writes_snapshots and self.projection.garbage.should_snapshot():
            try:
                self.write_snapshot()
            except StoreError as error:  # the step is committed, so the call must not fail
                logging.getLogger("cbrkit").warning("no snapshot was written: %s", error)
                self.projection.garbage.count_snapshot(None)
        return result, cases

    def write_snapshot(self) -> None:
        """Store the combined effect of all steps, so that the next engine need not read them. `commit` calls this."""
        snapshot: Step | None = None

        def create_rewrite() -> Rewrite | None:
            nonlocal snapshot
            if not (steps := self._read_stored_steps()):
                return None
            snapshot = SnapshotBuilder(steps).build_snapshot()
            return Rewrite(snapshot=snapshot)

        def release_garbage() -> None:
            self.projection.garbage.count_snapshot(snapshot)
            self._release_garbage()

        self._run_write("rewrite", create_rewrite, release_garbage)

    def rewrite_steps[Result](self, prepare: Callable[[], tuple[Rewrite | None, Result]]) -> Result:
        """Change past steps under the store's write lock, and reload the cases.

        Args:
            prepare: Returns the changes, if any, and the result. It may be called more than once.

        Raises:
            StoreError: If the journal cannot be written, or has only `read` and `write`.
        """
        rewrite: Rewrite | None
        result: Result

        def create_rewrite() -> Rewrite | None:
            nonlocal rewrite, result
            rewrite, result = prepare()
            return rewrite

        def apply_rewrite() -> None:
            if rewrite:
                self.purge_count += any(step.action == PURGE_ACTION for step in rewrite.steps[-1:])
                self._refresh_projection()

        self._run_write("rewrite", create_rewrite, apply_rewrite)
        return result

    def iter_live_tables(self) -> Iterator[tuple[Table, Ints]]:
        """Yield all live cases in one or more tables, each with the sequence numbers of its rows."""
        cases = self.cases
        yield cases.table.take(cases.rows), cases.get_sequence_numbers(cases.rows)

    def create_step_reader(self) -> StepReader:
        """Return a reader of the history up to `revision`."""
        return StepReader(self.journal, self.projection, self.lock)

    def close(self) -> None:
        """Wait for the current write, and release the store's connections. Later calls raise StoreError."""
        with self.write_lock, self.lock:
            journal, self.journal = self.journal, cast("ExtendedJournal", _ClosedJournal())
            if not isinstance(journal, _ClosedJournal):
                journal.close()

    def reload_projection(self, cause: StoreReplaced | None = None) -> None:
        """Apply the store to the source cases, as a new engine would. The caller must hold `lock`."""
        self._needs_reload = True
        if cause:
            self.purge_count += 1  # a compaction may have dropped the step of a purge
            logging.getLogger("cbrkit").warning("%s; reloading its current contents", cause)
        steps = self._read_stored_steps()
        notes = Notes(self.cases.notes.revision + 1)  # caches rely on increasing note revisions
        self.source_cases = self.copy_source_cases()
        projection = self._create_projection(self.create_initial_state(notes))
        self._apply_stored_steps(projection, steps)
        self.projection = projection
        self._needs_reload = False

    def copy_source_cases(self) -> CaseBase:
        """Return the source cases without the ids, values and notes that steps have added to their shared state."""
        return prune_vocabularies(self.create_initial_state(Notes()))

    def create_initial_state(self, notes: Notes) -> CaseBase:
        """Return a new copy of the source cases, with `notes` and with no step applied."""
        source = self.source_cases
        return source.copy(source.ids.copy_source_ids(), notes)

    @contextmanager
    def lock_source(self) -> Iterator[None]:
        """Hold both locks, on the latest revision, so that the source cases can be changed."""
        depths = [(lock, lock._recursion_count()) for lock in (self.lock, self.write_lock)]  # type: ignore[attr-defined]
        try:
            with self.write_lock, self.lock:
                if self._is_writing:
                    raise PluginError("the source cannot be changed during another change")
                self.sync()
                yield
        except BaseException:
            for lock, depth in depths:
                _restore_lock_depth(lock, depth)
            raise

    @contextmanager
    def recover_from_interrupt(self) -> Iterator[None]:
        """If the block does not complete, the next call rebuilds the projection."""
        self._needs_reload = True
        yield
        self._needs_reload = False

    def prefetch_rows(self, sequence_numbers: Sequence[int]) -> None:
        """Prepare to read these source rows. A subclass with remote source cases fetches them here, in bulk."""

    def prefetch_cases(self, steps: Sequence[Step]) -> None:
        """Prepare to apply `steps`. A subclass with remote source cases fetches them here, in bulk."""

    def reset_locks(self) -> None:
        """Release the locks in a forked child, where their owner thread no longer exists."""
        for lock in (self.write_lock, self.lock):
            lock._at_fork_reinit()  # type: ignore[attr-defined]
        self._is_writing = False

    def _run_write[Result](
        self, method: Literal["write", "rewrite"], decide: Callable[[], object], finish: Callable[[], Result]
    ) -> Result:
        """Call `decide` under the store's write lock. `lock` is held from then until `finish` has returned."""
        was_called = False

        def decide_on_latest_state(unseen_steps: Sequence[Step]) -> object:
            nonlocal was_called
            if was_called:  # the journal retries
                _restore_lock_depth(self.lock, lock_depth)
            was_called = True
            if unseen_steps or self._needs_reload:
                with self.lock:
                    self._apply_unseen_steps(unseen_steps)
            changes = decide()
            self.lock.acquire()
            return changes

        lock_depth = self.lock._recursion_count()  # type: ignore[attr-defined]
        write_lock_depth = self.write_lock._recursion_count()  # type: ignore[attr-defined]
        try:
            with self.write_lock:
                if self._is_writing:
                    raise PluginError("the cases cannot be changed during another change; return a Decision instead")
                try:
                    self._is_writing = True
                    try:
                        getattr(self.journal, method)(self.projection.revision, decide_on_latest_state)
                    except StoreReplaced as error:
                        with self.lock:
                            self.reload_projection(error)
                        getattr(self.journal, method)(self.projection.revision, decide_on_latest_state)
                    self._is_writing = False
                except BaseException:  # not `finally`, whose body an interrupt could skip
                    self._is_writing = False
                    raise
                result = finish()
                _restore_lock_depth(self.lock, lock_depth)
                return result
        except BaseException:
            _restore_lock_depth(self.lock, lock_depth)
            _restore_lock_depth(self.write_lock, write_lock_depth)
            raise

    def _create_projection(self, initial_cases: CaseBase) -> Projection:
        projection = Projection(self.source_cases, initial_cases, self.keys)
        if not self.holds_all_rows:
            projection.spellings = None
        return projection

    def _refresh_projection(self) -> None:
        """Reload the same store and source, whose sequence numbers keep their meaning."""
        lineage = self.cases.ids.lineage
        self.reload_projection()
        self.cases.ids.lineage = lineage

    def _release_garbage(self) -> None:
        """Restart from the snapshot, once the ids and notes of past cases outweigh the live ones."""
        if self._writes_snapshots and self.projection.garbage.should_reload(self.cases):
            self._refresh_projection()
            self.projection.garbage.count_reload()

    def _read_stored_steps(self) -> Sequence[Step]:
        """Return the snapshot and the steps after it, or else all steps."""
        with suppress(StoreReplaced):
            if snapshot := self.journal.read_snapshot():
                steps = self.journal.read(snapshot.revision)
                if not any(step.action == PURGE_ACTION for step in steps):  # else the snapshot has purged values
                    return [snapshot, *steps]
        return self.journal.read(0)

    def _apply_stored_steps(self, projection: Projection, steps: Sequence[Step]) -> None:
        if steps:
            projection.apply_steps(steps, self._resolve_case_keys(projection, steps))
            if projection.garbage.has_purged_rows:
                projection.prune_vocabularies()
            snapshot = steps[0]
            for topic in DEFERRED_TOPICS:
                if snapshot.action == SNAPSHOT_ACTION and snapshot.notes.get(topic) == {}:
                    deferred_topic = DeferredTopic(self.journal, self.lock, topic, snapshot.revision)
                    projection.cases.notes.history.deferred_topics[topic] = deferred_topic

    def _apply_unseen_steps(self, steps: Sequence[Step]) -> None:
        steps = [step for step in steps if step.revision > self.projection.revision]  # a reader may have applied some
        has_gap = steps and steps[0].revision != self.projection.revision + 1
        if self._needs_reload or has_gap:
            self.reload_projection()
        elif any(step.action in (PURGE_ACTION, SNAPSHOT_ACTION) for step in steps):
            self.purge_count += any(step.action == PURGE_ACTION for step in steps)
            self._refresh_projection()
        elif steps:
            self._apply_steps(steps, self._resolve_case_keys(self.projection, steps))
            self._release_garbage()

    def _resolve_case_keys(self, projection: Projection, steps: Sequence[Step]) -> list[CaseKey]:
        self.prefetch_cases(steps)
        return projection.resolve_stored_keys([change.key for step in steps for change in step.changes])

    def _apply_steps(self, steps: Sequence[Step], case_keys: Sequence[CaseKey]) -> None:
        self._needs_reload = True
        self.projection.apply_steps(steps, case_keys)
        self._needs_reload = False


def _restore_lock_depth(lock: threading.RLock, depth: int) -> None:
    """Release this thread's holds beyond `depth`. In CPython 3.14, a signal can make `with` skip `__exit__`."""
    while lock._recursion_count() > depth:  # type: ignore[attr-defined]
        lock.release()
