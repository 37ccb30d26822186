"""Reads the notes that a snapshot omits from the steps, when they are first needed."""

import json
import threading
from collections.abc import Mapping
from typing import Any

from cbrkit.store.journal import ExtendedJournal

MAX_SCAN_COUNT = 3  # a CLI command looks up one or two notes; a server reads the topic once
PAGE_SIZE = 8192


class DeferredTopic:
    """The notes of one topic as of a snapshot's revision."""

    def __init__(self, journal: ExtendedJournal, lock: threading.RLock, topic: str, revision: int) -> None:
        self._journal = journal
        self._lock = lock
        self._topic = topic
        self._revision = revision
        self._notes: dict[str, Any] | None = None
        self._scanned_notes: dict[str, Any] = {}

    def find_note(self, key: str) -> object:
        if self._notes is not None or (key not in self._scanned_notes and len(self._scanned_notes) >= MAX_SCAN_COUNT):
            return self.read_notes().get(key)
        if key not in self._scanned_notes:
            self._scanned_notes[key] = self._scan_steps(key).get(key)
        return self._scanned_notes[key]

    def read_notes(self) -> Mapping[str, Any]:
        if self._notes is None:
            self._notes = self._scan_steps(self._topic)
        return self._notes

    def _scan_steps(self, json_key: str) -> dict[str, Any]:
        """Combine the topic's notes in the steps whose JSON has `json_key`."""
        while True:
            with self._lock:
                first = self._journal.read_revision_range().start
            last, notes = max(first, self._revision), dict[str, Any]()
            for start in range(first, last + 1, PAGE_SIZE):
                with self._lock:
                    steps = self._journal.read_range(
                        start, min(start + PAGE_SIZE - 1, last), [f"{json.dumps(json_key)}: "]
                    )
                for step in steps:
                    notes.update(step.notes.get(self._topic, {}))
            with self._lock:
                if self._journal.read_revision_range().start == first:  # else a compaction moved notes meanwhile
                    return notes
