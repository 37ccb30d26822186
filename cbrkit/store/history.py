"""The audit log: who changed which case, when and why."""

import json
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import islice
from typing import Any, Literal

from cbrkit.cases.case_base import UnknownCase
from cbrkit.store.projection import Projection
from cbrkit.store.records import (
    PURGE_ACTION,
    ROW_KEY_JSON_PREFIX,
    SNAPSHOT_ACTION,
    CaseKey,
    Change,
    JsonObject,
    OrphanKey,
    Step,
)
from cbrkit.store.repository import CaseRepository
from cbrkit.store.step_reader import StepReader, Transition

UNDONE_TOPIC = "cbrkit.undone"  # maps a revision to the revision that undid it


def find_undoing_revision(repository: CaseRepository, revision: int) -> int | None:
    undoing_revision: int | None = repository.cases.notes.get(UNDONE_TOPIC, str(revision))
    return undoing_revision


@dataclass(frozen=True)
class CaseChange:
    """The effect of a step on one case. Values are JSON, by attribute name, or None if the case was not live."""

    id: str
    change: Literal["added", "corrected", "forgotten", "restored", "purged"]
    before: JsonObject | None
    after: JsonObject | None


class Event:
    """One committed step, as `Engine.history` and `Engine.undo` return it.

    Example:
        >>> _ = engine.correct("1", {"area": 42}, actor="ann", reason="typo")
        >>> (event,) = engine.history()
        >>> event.action, event.actor, event.ids, event.changes[0].after["area"]
        ('correct', 'ann', ['1'], 42.0)
    """

    def __init__(
        self, step: Step, transitions: Sequence[Transition], projection: Projection, undone_by: int | None
    ) -> None:
        self.revision = step.revision
        self.actor = step.actor
        self.action = step.action
        self.reason = step.reason
        self.time = datetime.fromtimestamp(step.time, UTC)
        self.undone_by = undone_by
        """The revision that undid this one, if any."""
        self._projection = projection
        self._transitions = transitions

    @cached_property
    def ids(self) -> list[str]:
        """The current ids of the changed cases."""
        ids = self._projection.cases.ids
        return [
            ids.get_id(key) if isinstance(key, int) and key >= 0 else after.id for key, _, after in self._transitions
        ]

    @cached_property
    def changes(self) -> list[CaseChange]:
        """The values of each changed case before and after the step."""
        return list(map(self._describe_transition, self.ids, self._transitions, strict=True))

    def to_json(self) -> dict[str, Any]:
        """Return the event as JSON-compatible data."""
        return {
            "revision": self.revision,
            "time": self.time.isoformat(timespec="seconds"),
            "actor": self.actor,
            "action": self.action,
            "reason": self.reason,
            "undone_by": self.undone_by,
            "changes": [asdict(change) for change in self.changes],
        }

    def _describe_transition(self, id: str, transition: Transition) -> CaseChange:
        if self.action == PURGE_ACTION:
            return CaseChange(id, "purged", None, None)
        is_new = transition.before is None and isinstance(transition.after.key, int)
        before = None if is_new else self._compute_values(transition.case_key, transition.before)
        after = self._compute_values(transition.case_key, transition.after)
        if before is None and after is not None:
            return CaseChange(id, "added" if is_new else "restored", before, after)
        return CaseChange(id, "forgotten" if after is None else "corrected", before, after)

    def _compute_values(self, case_key: CaseKey, change: Change | None) -> JsonObject | None:
        if change and change.state == "forgotten":
            return None
        values = {}
        if isinstance(case_key, int) and case_key >= 0:
            schema = self._projection.cases.schema
            source_values = self._projection.get_source_values(case_key)
            derivations = schema.derivations or ()  # a change omits them too
            values = {name: value for name, value in source_values.items() if schema.by_name[name] not in derivations}
        if change:
            values |= deepcopy(dict(change.values))
        return {name: value for name, value in values.items() if value is not None}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"ids": self.ids, "changes": self.changes, "_projection": None}

    def __repr__(self) -> str:
        return f"Event(revision={self.revision}, action={self.action!r}, cases={len(self._transitions)})"


def create_events(
    repository: CaseRepository, reader: StepReader, steps: Sequence[Step], case_keys: set[CaseKey] | None = None
) -> list[Event]:
    """Return the events of `steps`, with the changes of `case_keys`, by default with all."""
    steps = [step.expand_blocks() for step in steps]
    transitions_by_step = reader.find_transitions(steps, case_keys)
    return [
        Event(step, transitions, reader.projection, find_undoing_revision(repository, step.revision))
        for step, transitions in zip(steps, transitions_by_step, strict=True)
    ]


def iter_steps_with_id(reader: StepReader, id: str, last: int, case_keys: set[CaseKey]) -> Iterator[Step]:
    """Yield the steps that changed a case with `id`, from `last` downwards, and add those cases to `case_keys`."""
    has_source_row = any(isinstance(key, int) and key >= 0 for key in case_keys)  # it may have had another id
    substrings = [json.dumps(id), *[ROW_KEY_JSON_PREFIX] * has_source_row]
    for step in reader.iter_steps_backward(last, substrings):
        if step.blocks:
            numbers = [block.serial_numbers.item(block.ids.index(id)) for block in step.blocks if id in block.ids]
            step = step.select_block_rows(numbers).expand_blocks()
        keys = reader.resolve_case_keys(step.changes)
        for key, change in zip(keys, step.changes, strict=True):
            if change.id == id and (isinstance(key, OrphanKey) or key < 0):
                case_keys.add(key)
        if not case_keys.isdisjoint(keys):
            yield step


def read_history(
    repository: CaseRepository, id: str | None, limit: int | None, before: int | None = None
) -> list[Event]:
    """Return the latest `limit` events below the revision `before`, oldest first: all, or those of a case."""
    cases = repository.sync()
    reader = repository.create_step_reader()
    last = reader.last_revision if before is None else min(before - 1, reader.last_revision)
    case_keys: set[CaseKey] | None = None
    if id is None:
        steps = reader.iter_steps_backward(last)
    else:
        case_keys = set(cases.ids.get_sequence_numbers(id))
        steps = iter_steps_with_id(reader, id, last, case_keys)
    page = list(islice((step for step in steps if step.action != SNAPSHOT_ACTION), limit))
    if id is not None and not case_keys and before is None:
        raise UnknownCase(id)
    return create_events(repository, reader, page[::-1], case_keys)
