"""Undo: commits a new step that restores what an earlier step replaced."""

from cbrkit.core import DataError, quote
from cbrkit.core.validation import validate_integer
from cbrkit.store.history import UNDONE_TOPIC, Event, find_undoing_revision, iter_steps_with_id
from cbrkit.store.projection import Projection
from cbrkit.store.records import LOST_ACTION, PURGE_ACTION, SNAPSHOT_ACTION, CaseKey, Change, Step
from cbrkit.store.repository import CaseRepository
from cbrkit.store.step_reader import StepReader, Transition
from cbrkit.store.transaction import Transaction

SKIPPED_ACTIONS = ("undo", "record", SNAPSHOT_ACTION, LOST_ACTION)  # when no revision is specified


def undo_step(repository: CaseRepository, revision: int | None, actor: str | None, reason: str | None) -> Event:
    """Implement `Engine.undo`."""

    def write_changes(transaction: Transaction) -> tuple[Transaction, list[Transition], Projection]:
        reader = repository.create_step_reader()
        step = _select_step(repository, reader, revision).expand_blocks()
        transitions = _revert_changes(repository, reader, transaction, step)
        restored_keys = [after.key for _, before, after in transitions if before and before.state == "forgotten"]
        transaction.notes = reader.find_case_notes(key for key in restored_keys if isinstance(key, int))
        _revert_notes(reader, transaction, step)
        transaction.set_note(UNDONE_TOPIC, str(step.revision), transaction.revision)
        transaction.reason = f"undoes revision {step.revision} ({step.action})"
        return transaction, transitions, reader.projection

    (transaction, transitions, projection), _ = repository.commit("undo", write_changes, actor, reason)
    assert transaction.step is not None
    return Event(transaction.step, transitions, projection, None)


def _select_step(repository: CaseRepository, reader: StepReader, revision: int | None) -> Step:
    if revision is None:
        steps = reader.iter_steps_backward(reader.last_revision)
        candidates = (step for step in steps if step.action not in SKIPPED_ACTIONS)
        step = next((step for step in candidates if not find_undoing_revision(repository, step.revision)), None)
    elif reader.last_revision:
        revision = validate_integer("revision", revision, 1, reader.last_revision, error_type=DataError)
        if undone_by := find_undoing_revision(repository, revision):
            raise DataError(f"revision {revision} was already undone by revision {undone_by}; undo that to restore it")
        step = reader.read_step(max(revision, reader.first_revision))
    else:
        step = None
    if step is None:
        raise DataError("there is nothing to undo")
    if step.action == SNAPSHOT_ACTION:
        raise DataError(f"revision {revision} cannot be undone: the history up to {step.revision} was compacted")
    if step.action == PURGE_ACTION:
        raise DataError(f"revision {step.revision} is a purge, which cannot be undone; specify another revision")
    return step


def _revert_changes(
    repository: CaseRepository, reader: StepReader, transaction: Transaction, step: Step
) -> list[Transition]:
    """Write the inverse of each change of `step`, and return the resulting transitions."""
    restored_ids, inverse_transitions = [], []
    (transitions,) = reader.find_transitions([step])
    for case_key, before, after in transitions:
        is_learned = isinstance(after.key, int)
        initial_state = Change(after.id, after.key, "forgotten" if is_learned else "original")
        latest_change = reader.projection.get_latest_change(case_key) or initial_state
        if latest_change.state != after.state or latest_change.values != after.values:
            raise DataError(
                f"case {quote(after.id)} has changed since revision {step.revision}; "
                f"undo revision {_find_blocking_revision(repository, reader, case_key, after.id)} first"
            )
        inverse = before or initial_state
        transaction.changes[case_key] = inverse
        transaction.previous_revisions[case_key] = reader.projection.get_change_revision(case_key) or step.revision
        inverse_transitions.append(Transition(case_key, latest_change, inverse))
        if isinstance(case_key, int) and after.state == "forgotten" and inverse.state != "forgotten":
            restored_ids.append(after.id if is_learned else transaction.cases.ids.get_id(case_key))
    for id in restored_ids:
        conflicting_case = transaction.find_sequence_number(id)
        if conflicting_case is not None and conflicting_case not in transaction.changes:
            raise DataError(f"another case has taken the id {quote(id)} since; forget that one first")
    return inverse_transitions


def _find_blocking_revision(repository: CaseRepository, reader: StepReader, case_key: CaseKey, id: str) -> int:
    """Return the latest revision that changed the case, preferring those that are still in effect."""
    latest_revision = 0
    for step in iter_steps_with_id(reader, id, reader.last_revision, {case_key}):
        if case_key in reader.resolve_case_keys(step.changes):
            if step.action != "undo" and not find_undoing_revision(repository, step.revision):
                return step.revision
            latest_revision = latest_revision or step.revision
    return latest_revision


def _revert_notes(reader: StepReader, transaction: Transaction, step: Step) -> None:
    for topic, notes in step.notes.items():
        for stored_key in notes:
            before = reader.find_note(topic, stored_key, step.revision - 1)
            current = reader.find_note(topic, stored_key, reader.last_revision)
            transaction.set_note(topic, stored_key, _revert_value(before, notes[stored_key], current))


def _revert_value(before: object, after: object, current: object) -> object:
    """Remove the change `before` -> `after` from `current`, keeping later changes. Integers in a dict are counters."""
    if current == after:
        return before
    if not (isinstance(current, dict) and isinstance(before, dict | None) and isinstance(after, dict | None)):
        return current
    items_before = before or {}
    items_after = after or {}
    reverted = {}
    for key in current | items_before:
        old_value, new_value, current_value = items_before.get(key), items_after.get(key), current.get(key)
        value: object
        if type(current_value) is int and all(item is None or type(item) is int for item in (old_value, new_value)):
            value = current_value - (new_value or 0) + (old_value or 0)
        else:
            value = _revert_value(old_value, new_value, current_value)
        if value is not None:
            reverted[key] = value
    return reverted or None
