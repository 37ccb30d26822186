"""Assigns the steps that were stored before a config had `partition_by` to the partitions of their cases."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cbrkit.cases import CaseBase
from cbrkit.cases.notes import OUTCOME_TOPIC, PENDING_TOPIC
from cbrkit.core import StoreError, quote
from cbrkit.core.errors import format_list
from cbrkit.store.history import UNDONE_TOPIC
from cbrkit.store.records import CASE_TOPIC_PREFIX, SNAPSHOT_ACTION, Change, JsonObject, Step, StoredKey
from cbrkit.store.row_keys import RowKeys

IMPORT_ACTION = "import"
# The layout of recorded answers and rejections is part of the store format.
ANSWER_TOPICS = (PENDING_TOPIC, OUTCOME_TOPIC)
REJECTED_TOPIC = "cbrkit.rejected"
TRACK_RECORD_TOPIC = f"{CASE_TOPIC_PREFIX}cbrkit.track"
LEARNED_ID_PREFIX = "learned-"

type PartitionKey = str | None
"""None stands for what belongs to no partition."""
type _Notes = dict[str, dict[str, Any]]


class StepSplitter:
    """A case's whole history goes to the partition of its latest key.

    Args:
        steps: The stream outside all partitions.
        source_cases: The source rows of all partitions.
        row_keys: Their keys.

    Raises:
        StoreError: A live case has no valid partition key.
    """

    def __init__(self, steps: Sequence[Step], source_cases: CaseBase, row_keys: RowKeys) -> None:
        assert source_cases.schema.partitioning is not None
        self.last_revision = steps[-1].revision
        self._source_cases = source_cases
        self._partitioning = source_cases.schema.partitioning
        self._steps = [step.expand_blocks() for step in steps]
        self._partitions: dict[str, PartitionKey] = {}
        """By the JSON of a case's stored key."""
        self._moved_rows: dict[str, tuple[str, JsonObject]] = {}
        """The new partition and the source values of each source row whose key was corrected."""
        self._assign_cases(row_keys)
        self._answer_partitions = self._assign_answers()
        self._parts: dict[PartitionKey, list[Step]] = defaultdict(list)
        self._rejections: dict[tuple[PartitionKey, str], JsonObject] = {}
        self._all_rejections: dict[str, JsonObject] = {}
        for step in self._steps:
            self._split_step(step)

    @property
    def keys(self) -> list[str]:
        """The partitions that receive steps."""
        return [key for key in self._parts if key is not None]

    def create_steps(self, key: str, existing_steps: Sequence[Step] = ()) -> list[Step]:
        """Return the steps of a partition that its stream lacks, numbered so that they follow `existing_steps`."""
        parts = self._parts.get(key, [])
        tokens = {step.token for step in parts}
        copied_count = sum(step.token in tokens for step in existing_steps)
        own_steps = [step.expand_blocks() for step in existing_steps if step.token not in tokens]
        last_serial_number = max(
            (change.key for step in own_steps for change in step.changes if isinstance(change.key, int)), default=0
        )
        first_revision = (existing_steps[-1].revision if existing_steps else 0) - copied_count + 1
        renumbering = _Renumbering(parts, first_revision, last_serial_number)
        return list(map(renumbering.renumber_step, parts))[copied_count:]

    def create_remainder(self) -> Step | None:
        """Return a snapshot of the changes and the notes that belong to no partition, or None if there are none."""
        changes: dict[str, Change] = {}
        notes: _Notes = {}
        for step in self._parts.get(None, ()):
            changes |= {json.dumps(change.key): change for change in step.changes if not isinstance(change.key, int)}
            for topic, values in step.notes.items():
                notes.setdefault(topic, {}).update(values)
        notes = {topic: {key: value for key, value in notes[topic].items() if value is not None} for topic in notes}
        notes = {topic: values for topic, values in notes.items() if values}
        if not changes and not notes:
            return None
        revision, last_step = self.last_revision + 1, self._steps[-1]
        token, revisions = os.urandom(8).hex(), [revision] * len(changes)
        return Step(revision, token, last_step.time, "", SNAPSHOT_ACTION, "", [*changes.values()], notes, revisions)

    def _find_partition(self, values: Mapping[str, object]) -> PartitionKey:
        get_attribute = self._source_cases.schema.get
        for name, value in values.items():
            if get_attribute(name) is self._partitioning.attribute:
                try:
                    return self._partitioning.parse_key(value)
                except ValueError:
                    return None
        return None

    def _assign_cases(self, row_keys: RowKeys) -> None:
        latest_changes: dict[str, Change] = {}
        stored_keys: dict[str, StoredKey] = {}
        for step in self._steps:
            for change in step.changes:
                name = json.dumps(change.key)
                latest_changes[name], stored_keys[name] = change, change.key
                if isinstance(change.key, int) and change.values:
                    self._partitions[name] = self._find_partition(change.values)
            for topic, notes in step.notes.items():
                names = notes if topic.startswith(CASE_TOPIC_PREFIX) else _list_supporting_cases(topic, notes)
                stored_keys |= {name: json.loads(name) for name in names}
        file_keys = {name: key for name, key in stored_keys.items() if not isinstance(key, int)}
        table, schema = self._source_cases.table, self._source_cases.schema
        for name, row in zip(file_keys, row_keys.find_sequence_numbers([*file_keys.values()]), strict=True):
            values = file_keys[name].get("cells", {})
            if row is not None:
                values = schema.to_json_values(table.record(row, schema.attributes))
            self._partitions[name] = self._find_partition(values)
            new_key = self._find_partition(latest_changes[name].values) if name in latest_changes else None
            if row is not None and new_key not in (None, self._partitions[name]):
                self._moved_rows[name] = str(new_key), values
        keyless_ids = [
            quote(change.id)
            for name, change in latest_changes.items()
            if change.state == "learned" and self._partitions.get(name) is None
        ]
        if keyless_ids:
            name = self._partitioning.attribute.name
            raise StoreError(
                f"partition_by: the stored cases {format_list(keyless_ids)} have no valid {name}. Load the config "
                f"without `partition_by` and with {name} under `info`, and `correct` or `forget` them"
            )

    def _get_case_partition(self, name: str) -> PartitionKey:
        return self._moved_rows[name][0] if name in self._moved_rows else self._partitions.get(name)

    def _assign_answers(self) -> dict[str, PartitionKey]:
        """An answer belongs to the case that confirmed it, else to its query's key, else to the cases behind it."""
        partitions: dict[str, PartitionKey] = {}
        for step in self._steps:
            credited_cases = step.notes.get(TRACK_RECORD_TOPIC, ())  # an outcome has no `backers`
            for topic in ANSWER_TOPICS:
                for id, note in step.notes.get(topic, {}).items():
                    if note and partitions.get(id) is None:
                        keys = set(map(self._get_case_partition, note.get("backers", credited_cases)))
                        key = self._find_partition(note.get("problem", {}))
                        partitions[id] = key or (keys.pop() if len(keys) == 1 else None)
        for step in self._steps:
            for change in step.changes:
                if (id := change.id.removeprefix(LEARNED_ID_PREFIX)) != change.id and id in partitions:
                    partitions[id] = self._get_case_partition(json.dumps(change.key)) or partitions[id]
        return partitions

    def _split_step(self, step: Step) -> None:
        changes: dict[PartitionKey, list[Change]] = defaultdict(list)
        for change in step.changes:
            name = json.dumps(change.key)
            key = self._partitions.get(name)
            if name not in self._moved_rows:
                changes[key].append(self._with_key(change, key))
                continue
            new_key, source_values = self._moved_rows[name]
            changes[key].append(Change(change.id, change.key, "forgotten"))
            # Its row key marks it until `_Renumbering` gives it a serial number.
            moved = Change(change.id, {"moved": name}, "learned", {**source_values, **change.values})
            is_forgotten = change.state == "forgotten"
            changes[new_key].append(
                moved._replace(state="forgotten", values={}) if is_forgotten else self._with_key(moved, new_key)
            )
        notes = self._split_notes(step, set(changes))
        keys = dict.fromkeys([*changes, *notes])
        action = IMPORT_ACTION if step.action == SNAPSHOT_ACTION else step.action
        reason = step.reason if len(keys) == 1 else ""  # it may name the cases of another partition
        for key in keys:
            part = Step(step.revision, step.token, step.time, step.actor, action, reason, changes[key], notes[key])
            if key is not None and UNDONE_TOPIC in step.notes:
                part.notes = {**part.notes, UNDONE_TOPIC: step.notes[UNDONE_TOPIC]}
            self._parts[key].append(part)

    def _with_key(self, change: Change, key: PartitionKey) -> Change:
        """Replace a key that a later change corrected, because it names another partition."""
        attribute, get_attribute = self._partitioning.attribute, self._source_cases.schema.get
        if key is None or not change.values or self._find_partition(change.values) == key:
            return change
        values = {name: value for name, value in change.values.items() if get_attribute(name) is not attribute}
        return change._replace(values=values | {attribute.name: attribute.read(key)})

    def _split_notes(self, step: Step, case_partitions: set[PartitionKey]) -> dict[PartitionKey, _Notes]:
        notes: dict[PartitionKey, _Notes] = defaultdict(dict)
        answer_ids = [id for topic in ANSWER_TOPICS for id in step.notes.get(topic, ())]
        step_keys = set(map(self._answer_partitions.get, answer_ids)) or case_partitions
        step_key = next(iter(step_keys)) if len(step_keys) == 1 else None
        for topic, values in step.notes.items():
            for name, value in values.items() if topic != UNDONE_TOPIC else ():
                key = step_key
                if topic.startswith(CASE_TOPIC_PREFIX):
                    key = self._partitions.get(name)
                    if key is None and name.isdecimal():
                        continue  # its case was forgotten without ever having a key
                elif topic in ANSWER_TOPICS:
                    key = self._answer_partitions.get(name)
                    if key is not None and value and "backers" in value:
                        value = value | {
                            "backers": [item for item in value["backers"] if self._partitions.get(item) == key]
                        }
                elif topic == REJECTED_TOPIC:
                    value = self._update_rejections(key, name, value or {})
                notes[key].setdefault(topic, {})[name] = value
        return notes

    def _update_rejections(self, key: PartitionKey, problem: str, rejections: JsonObject) -> JsonObject | None:
        """The stored note accumulates the rejections of all partitions, so only its difference is applied."""
        previous, partition_rejections = self._all_rejections.get(problem, {}), self._rejections.get((key, problem), {})
        self._all_rejections[problem] = rejections
        self._rejections[key, problem] = {
            name: solution
            for name, solution in rejections.items()
            if name in partition_rejections or name not in previous
        }
        return self._rejections[key, problem] or None


class _Renumbering:
    """Gives one partition's steps consecutive revisions and serial numbers, which reveal nothing about the others."""

    def __init__(self, steps: Sequence[Step], first_revision: int, last_serial_number: int) -> None:
        self._revisions = {step.revision: revision for revision, step in enumerate(steps, first_revision)}
        learned_keys = (
            change.key
            for step in steps
            for change in step.changes
            if isinstance(change.key, int) or "moved" in change.key
        )
        names = dict.fromkeys(map(json.dumps, learned_keys))
        self._serial_numbers = {name: number for number, name in enumerate(names, last_serial_number + 1)}
        self._latest_revisions: dict[str, int] = {}

    def renumber_step(self, step: Step) -> Step:
        """Convert the next step."""
        revision, reason = self._revisions[step.revision], step.reason
        changes, previous_revisions = [], []
        for change in step.changes:
            name = json.dumps(change.key)
            changes.append(change._replace(key=self._serial_numbers.get(name, change.key)))
            previous_revisions.append(self._latest_revisions.get(name, 0))
            self._latest_revisions[name] = revision
        notes = {topic: self._renumber_notes(topic, values) for topic, values in step.notes.items()}
        if reason.startswith("undoes revision "):
            reason = "".join(f"undoes revision {undone}" for undone in [*notes.get(UNDONE_TOPIC, ())][-1:])
        return replace(
            step, revision=revision, reason=reason, changes=changes, notes=notes, previous_revisions=previous_revisions
        )

    def _renumber_notes(self, topic: str, values: Mapping[str, Any]) -> dict[str, Any]:
        if topic == UNDONE_TOPIC:
            return {
                str(self._revisions[int(undone)]): self._revisions.get(undoing)
                for undone, undoing in values.items()
                if int(undone) in self._revisions
            }
        if topic.startswith(CASE_TOPIC_PREFIX):
            return {self._rename_key(name): value for name, value in values.items()}
        renamed = dict(values)
        for id, note in values.items():
            if topic in ANSWER_TOPICS and note and "backers" in note:
                renamed[id] = note | {"backers": list(map(self._rename_key, note["backers"]))}
        return renamed

    def _rename_key(self, name: str) -> str:
        return str(self._serial_numbers.get(name, name))


def _list_supporting_cases(topic: str, notes: Mapping[str, Any]) -> list[str]:
    """Return the serialized keys of the cases that support the answers among `notes`."""
    return [name for note in notes.values() if topic in ANSWER_TOPICS and note for name in note.get("backers", ())]
