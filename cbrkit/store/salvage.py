"""Copies the intact part of a damaged store."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial

from cbrkit.core import StoreError
from cbrkit.store.copying import StoreSource, copy_steps, resolve_persistent_store
from cbrkit.store.journal import ExtendedJournal, StoreDamaged
from cbrkit.store.records import LOST_ACTION, SNAPSHOT_ACTION, Change, Step
from cbrkit.store.snapshots import DEFERRED_TOPICS, SnapshotBuilder
from cbrkit.store.store import open_journal

MAX_UNREADABLE_REVISIONS = 1000  # consecutive ones, after which a stream without a known end is taken to end


@dataclass(frozen=True)
class SalvageReport:
    """What `salvage_store` recovered from the steps outside all partitions, or from one partition."""

    partition_key: str | None
    intact_count: int
    """The number of steps that were copied."""
    lost_revisions: list[int]
    """The revisions that are damaged or missing."""
    recovered_revision: int
    """The effects of the lost revisions up to this one were recovered from the snapshot, except for outcomes."""
    is_end_known: bool
    """False if the damage hides the last revision, so that later steps may be lost too."""


def salvage_store(source: StoreSource, target: StoreSource) -> list[SalvageReport]:
    """Copy every intact step to a new store. Each damaged one becomes a step with the action `lost`.

    Args:
        source: A store, a path or a URL. It is not modified.
        target: The same. It must be empty.

    Returns:
        A report for each stream that has steps.

    Raises:
        ConfigError: If either store is invalid or in memory.
        StoreError: If the target is not empty, or the source has no intact step.

    Example:
        >>> _ = cbrkit.load({"problem": {"x": "number"}}, store="damaged.sqlite").learn({"x": 1})
        >>> [(report.intact_count, report.lost_revisions) for report in salvage_store("damaged.sqlite", "new.sqlite")]
        [(1, [])]
    """
    source_store, target_store = resolve_persistent_store(source), resolve_persistent_store(target)
    with closing(open_journal(target_store)) as journal:
        if journal.read_revision_range() or target_store.list_partitions():
            raise StoreError("the target store is not empty; salvage to a new store")
    reports = []
    for key in (None, *source_store.list_partitions()):
        with closing(open_journal(source_store, key)) as journal:
            steps, report = _salvage_stream(journal, key)
        if steps:
            with closing(open_journal(target_store, key)) as journal:
                copy_steps(steps, journal)
            reports.append(report)
    if not reports:
        raise StoreError("the store to salvage does not exist, or has no intact step")
    return reports


def _salvage_stream(journal: ExtendedJournal, partition_key: str | None) -> tuple[list[Step], SalvageReport]:
    snapshot = revisions = None
    with suppress(StoreDamaged):
        snapshot = journal.read_snapshot()
    with suppress(StoreDamaged):
        revisions = journal.read_revision_range()
    steps = _iter_steps_to_unknown_end(journal) if revisions is None else _iter_intact_steps(journal, revisions)
    intact_steps = {step.revision: step for step in steps}
    first = min(intact_steps, default=1)
    if not intact_steps or intact_steps[first].action != SNAPSHOT_ACTION:
        first = 1
    last = max([*intact_steps, snapshot.revision if snapshot else 0, revisions[-1] if revisions else 0])
    create_lost_step = partial(Step, time=0.0, actor="", action=LOST_ACTION, reason="the step was damaged")
    # The stored hints may refer to lost steps.
    salvaged_steps = [
        (step if step.action == SNAPSHOT_ACTION else replace(step, previous_revisions=()))
        if (step := intact_steps.get(revision))
        else create_lost_step(revision, os.urandom(12).hex())
        for revision in range(first, last + 1)
    ]
    lost_revisions = [revision for revision in range(first, last + 1) if revision not in intact_steps]
    recovered_revision = 0
    if snapshot and (covered_revisions := [revision for revision in lost_revisions if revision <= snapshot.revision]):
        recovered_revision = covered_revisions[-1]
        _recover_from_snapshot(
            salvaged_steps[recovered_revision - first], salvaged_steps[: snapshot.revision + 1 - first], snapshot
        )
    report = SalvageReport(partition_key, len(intact_steps), lost_revisions, recovered_revision, revisions is not None)
    return salvaged_steps if intact_steps or snapshot else [], report


def _iter_intact_steps(journal: ExtendedJournal, revisions: range) -> Iterator[Step]:
    """Read as many steps at once as possible, and bisect around damage."""
    if not revisions:
        return
    try:
        yield from journal.read_range(revisions[0], revisions[-1])
    except StoreDamaged:
        if middle := len(revisions) // 2:
            yield from _iter_intact_steps(journal, revisions[:middle])
            yield from _iter_intact_steps(journal, revisions[middle:])


def _iter_steps_to_unknown_end(journal: ExtendedJournal) -> Iterator[Step]:
    start = 1
    while steps := list(_iter_intact_steps(journal, range(start, start + MAX_UNREADABLE_REVISIONS))):
        yield from steps
        start = steps[-1].revision + 1


def _recover_from_snapshot(lost_step: Step, steps: Sequence[Step], snapshot: Step) -> None:
    """Give `lost_step`, the last lost one of `steps`, the changes with which `steps` add up to `snapshot`."""
    actual = SnapshotBuilder(steps).build_snapshot().expand_blocks()
    actual_changes = {json.dumps(change.key): change for change in actual.changes}
    expected_changes = {json.dumps(change.key): change for change in snapshot.expand_blocks().changes}
    forgotten_cases = {key: Change(change.id, change.key, "forgotten") for key, change in actual_changes.items()}
    lost_step.changes = [
        change for key, change in (forgotten_cases | expected_changes).items() if change != actual_changes.get(key)
    ]
    notes = {}
    for topic in (snapshot.notes.keys() | actual.notes.keys()).difference(DEFERRED_TOPICS):
        actual_notes = actual.notes.get(topic, {})
        expected_notes = dict.fromkeys(actual_notes) | dict(snapshot.notes.get(topic, {}))
        notes[topic] = {key: note for key, note in expected_notes.items() if note != actual_notes.get(key)}
    lost_step.notes = notes
