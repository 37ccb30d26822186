"""Reads past steps on demand, page by page."""

import json
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from cbrkit.store.journal import ExtendedJournal, StoreDamaged
from cbrkit.store.projection import Projection
from cbrkit.store.records import CASE_TOPIC_PREFIX, SNAPSHOT_ACTION, CaseKey, Change, Step

FIRST_PAGE_SIZE = 16
MAX_PAGE_SIZE = 2048
MAX_SUBSTRINGS = 8


class Transition(NamedTuple):
    """One change of a case, and the change that it replaced."""

    case_key: CaseKey
    before: Change | None
    after: Change


class StepReader:
    """Reads the steps up to the revision that `projection` has when the reader is created.

    Args:
        journal: The open store.
        projection: Resolves the stored keys.
        lock: Held while a page is read.
    """

    def __init__(self, journal: ExtendedJournal, projection: Projection, lock: threading.RLock) -> None:
        self.projection = projection
        self._journal = journal
        self._lock = lock
        with lock:
            self.last_revision = projection.revision
            self.first_revision = journal.read_revision_range().start
            """After a compaction, this is the revision of a snapshot."""

    def read_step(self, revision: int) -> Step:
        (step,) = self._read_page(revision, revision, ())
        return step

    def iter_steps(self, first: int, last: int) -> Iterator[Step]:
        """Yield the steps from `first` to `last`."""
        for start in range(max(first, self.first_revision), last + 1, MAX_PAGE_SIZE):
            steps = self._read_page(start, min(start + MAX_PAGE_SIZE - 1, last), ())
            if first < start == self.first_revision and steps[0].action != SNAPSHOT_ACTION:
                raise StoreDamaged(f"the store is damaged: revisions {first} to {start - 1} are missing")
            yield from steps

    def iter_steps_backward(self, last: int, substrings: Sequence[str] = ()) -> Iterator[Step]:
        """Yield the steps from `last` down to the first. Those without any of `substrings` may be omitted."""
        page_size = FIRST_PAGE_SIZE
        while last >= self.first_revision:
            first = max(last - page_size + 1, self.first_revision)
            yield from reversed(self._read_page(first, last, substrings))
            last, page_size = first - 1, min(2 * page_size, MAX_PAGE_SIZE)

    def resolve_case_keys(self, changes: Sequence[Change]) -> list[CaseKey]:
        with self._lock:
            return self.projection.resolve_stored_keys([change.key for change in changes])

    def find_transitions(self, steps: Sequence[Step], id_keys: set[CaseKey] | None = None) -> list[list[Transition]]:
        """Return the transitions of each step, or only those of `id_keys`.

        Args:
            steps: In ascending order, without blocks. No step between them may change a case that is reported.
            id_keys: The cases to report. By default, all.
        """
        case_keys = iter(self.resolve_case_keys([change for step in steps for change in step.changes]))
        latest_changes: dict[CaseKey, Change] = {}
        previous_revisions: dict[CaseKey, int | None] = {}
        transitions_by_step = []
        for step in steps:
            transitions = []
            for index, change in enumerate(step.changes):
                key = next(case_keys)
                if id_keys is None or key in id_keys:
                    if key not in latest_changes:
                        previous_revisions[key] = step.previous_revisions[index] if step.previous_revisions else None
                    transitions.append(Transition(key, latest_changes.get(key), change))
                    latest_changes[key] = change
            transitions_by_step.append(transitions)
        earlier_changes = self._find_earlier_changes(previous_revisions, steps[0].revision) if steps else {}
        return [
            [Transition(key, before or earlier_changes.get(key), after) for key, before, after in transitions]
            for transitions in transitions_by_step
        ]

    def find_note(self, topic: str, stored_key: str, revision: int) -> object:
        """Return the value that a note had at `revision`, or None."""
        (key,) = self.projection.resolve_note_keys(topic, [stored_key])
        if revision >= self.projection.first_revision:
            note = self.projection.get_notes(revision).get(topic, key)
            may_be_omitted = self.projection.first_revision and topic.startswith(
                CASE_TOPIC_PREFIX
            )  # see `find_case_notes`
            if note is not None or not may_be_omitted:
                return note
        for step in self.iter_steps_backward(revision, [f"{json.dumps(stored_key)}: "]):
            if stored_key in step.notes.get(topic, ()):
                return step.notes[topic][stored_key]
        return None

    def find_case_notes(self, serial_numbers: Iterable[int]) -> dict[str, dict[str, object]]:
        """Return the latest notes of forgotten learned cases, which snapshots omit, by topic and stored key."""
        notes: dict[str, dict[str, object]] = {}
        stored_keys = set(map(str, serial_numbers))
        if stored_keys and any(
            topic.startswith(CASE_TOPIC_PREFIX) for topic in self.projection.cases.notes.history.versions
        ):
            substrings = (
                [f'"{key}": ' for key in stored_keys]
                if len(stored_keys) <= MAX_SUBSTRINGS
                else [f'"{CASE_TOPIC_PREFIX}']
            )
            for step in self.iter_steps_backward(self.last_revision, substrings):
                for topic in filter(lambda topic: topic.startswith(CASE_TOPIC_PREFIX), step.notes):
                    for key in stored_keys.intersection(step.notes[topic]):
                        notes.setdefault(topic, {}).setdefault(key, step.notes[topic][key])
        return notes

    def _find_earlier_changes(self, revisions: dict[CaseKey, int | None], before: int) -> dict[CaseKey, Change]:
        """Find each case's last change before the revision `before`. A case with a known revision needs no scan."""
        changes: dict[CaseKey, Change] = {}
        known_revisions = {max(revision, self.first_revision) for revision in revisions.values() if revision}
        for revision in sorted(known_revisions):
            changes |= self._index_changes(self.read_step(revision), revisions)
        if remaining := {key for key, revision in revisions.items() if revision is None}:
            for step in self.iter_steps_backward(before - 1):
                for key, change in self._index_changes(step, remaining).items():
                    changes[key] = change
                    remaining.remove(key)
                if not remaining:
                    break
        return changes

    def _index_changes(self, step: Step, case_keys: Collection[CaseKey]) -> dict[CaseKey, Change]:
        if step.blocks:
            step = step.select_block_rows([-key for key in case_keys if isinstance(key, int)]).expand_blocks()
        pairs = zip(self.resolve_case_keys(step.changes), step.changes, strict=True)
        return {key: change for key, change in pairs if key in case_keys}

    def _read_page(self, first: int, last: int, substrings: Sequence[str]) -> Sequence[Step]:
        with self._lock:
            steps = self._journal.read_range(first, last, substrings)
        is_complete = steps and steps[-1].revision == last
        if not substrings and not is_complete:
            revision = steps[-1].revision + 1 if steps else first
            raise StoreDamaged(f"the store has no revision {revision}: it is damaged, or was compacted during the call")
        return steps
