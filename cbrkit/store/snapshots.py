"""Combines steps into a snapshot. It uses stored keys and JSON values only, so it is valid for any files and config."""

import json
from collections.abc import Iterable
from typing import Any

from cbrkit.cases.notes import OUTCOME_TOPIC, PENDING_TOPIC
from cbrkit.store.case_blocks import MIN_BLOCK_SIZE, BlockIndex
from cbrkit.store.records import CASE_TOPIC_PREFIX, SNAPSHOT_ACTION, Change, Step

DEFERRED_TOPICS = (OUTCOME_TOPIC,)
"""Topics that grow with the history. The stored snapshot omits them, and they are read from the steps on demand."""


class SnapshotBuilder:
    """The latest change of each case and the latest value of each note."""

    def __init__(self, steps: Iterable[Step] = ()) -> None:
        self._changes: dict[int | str, tuple[Change, int]] = {}
        """By serial number or serialised row key, with its revision, oldest first."""
        self._blocks = BlockIndex()
        self._notes: dict[str, dict[str, Any]] = {}
        self._last_step: Step
        for step in steps:
            self.add_step(step)

    def add_step(self, step: Step) -> None:
        for block in step.blocks:
            self._blocks.append_block(block)
        for index, change in enumerate(step.changes):
            key = change.key if isinstance(change.key, int) else json.dumps(change.key)
            if self._changes.pop(key, None) is None and isinstance(key, int):
                self._blocks.supersede_row(key)
            revision = step.previous_revisions[index] if step.action == SNAPSHOT_ACTION else step.revision
            self._changes[key] = change, revision
        for topic, notes in step.notes.items():
            current_notes = self._notes.setdefault(topic, {})
            for note_key, value in notes.items():
                current_notes.pop(note_key, None)  # of two keys that come to match one row, the later must win
                if value is not None:
                    current_notes[note_key] = value
        self._last_step = step

    def build_snapshot(self, *, includes_deferred_topics: bool = False) -> Step:
        """Return the step that has the effect of all added steps, without the forgotten learned cases."""
        blocks = [block.select_rows(is_current) for block, is_current in self._blocks if is_current.any()]
        serial_numbers = [key for key in self._changes if isinstance(key, int)]
        last_serial_number = max(serial_numbers, default=0)  # it is kept, so that no serial number is reused
        entries = [
            entry
            for key, entry in self._changes.items()
            if entry[0].state != "forgotten" or isinstance(key, str) or key == last_serial_number
        ]
        last_step = self._last_step
        small_blocks = [block for block in blocks if len(block) < MIN_BLOCK_SIZE]
        snapshot = Step(
            last_step.revision,
            last_step.token,
            last_step.time,
            "",
            SNAPSHOT_ACTION,
            "",
            [change for change, _ in entries],
            {topic: self._select_notes(topic, includes_deferred_topics) for topic in self._notes},
            [revision for _, revision in entries] or (),
            small_blocks or (),
        ).expand_blocks()
        snapshot.blocks = [block for block in blocks if len(block) >= MIN_BLOCK_SIZE] or ()
        return snapshot

    def _select_notes(self, topic: str, includes_deferred_topics: bool) -> dict[str, Any]:
        notes = self._notes[topic]
        if topic in DEFERRED_TOPICS and not includes_deferred_topics:
            return {}
        if not topic.startswith(CASE_TOPIC_PREFIX):
            return dict(notes)
        # An outcome credits forgotten cases too. `undo` finds the notes of other forgotten cases in the steps.
        supporting_keys = {key for note in self._notes.get(PENDING_TOPIC, {}).values() for key in note["backers"]}
        return {key: note for key, note in notes.items() if key in supporting_keys or not self._is_forgotten(key)}

    def _is_forgotten(self, serialized_key: str) -> bool:
        if not serialized_key.isdecimal():
            return False
        if entry := self._changes.get(int(serialized_key)):
            return entry[0].state == "forgotten"
        return self._blocks.find_row(int(serialized_key)) is None
