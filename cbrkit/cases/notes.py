"""Versioned key-value metadata that is stored with the cases, such as outcomes and track records."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any, Protocol

type NoteChanges = Mapping[str, Mapping[str, Any]]
"""JSON values by topic and key. None removes a note."""

PENDING_TOPIC = "cbrkit.pending"  # recorded answers without an outcome, by answer id
OUTCOME_TOPIC = "cbrkit.settled"  # recorded answers with an outcome, by answer id

_get_revision = itemgetter(0)


def _copy_json(value: object) -> object:
    if type(value) is dict:
        return {key: _copy_json(item) for key, item in value.items()}
    if type(value) is list:
        return list(map(_copy_json, value))
    return value


class DeferredNotes(Protocol):
    """The notes that one topic had before the first revision in memory."""

    def find_note(self, key: str) -> object: ...
    def read_notes(self) -> Mapping[str, Any]: ...


class NoteHistory:
    """The versions of all notes, which the revisions of `Notes` share."""

    def __init__(self) -> None:
        self.versions: dict[str, dict[str, list[tuple[int, object]]]] = {}
        """By topic and key, the (revision, value) pairs, oldest first."""
        self.ordered_keys: dict[str, list[str]] = {}
        self.latest_keys: dict[str, dict[str, None]] = {}
        """By topic, the keys that have a note at `latest_revisions[topic]`."""
        self.latest_revisions: dict[str, int] = {}
        self.deferred_topics: dict[str, DeferredNotes] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"deferred_topics": {}}  # they need the open store


class Notes:
    """JSON values by topic and key, at one revision of the store.

    Args:
        revision: The revision to read.
        history: The versions of the notes. Revisions share it.

    Example:
        >>> notes = Notes().apply_changes(1, {"visits": {"case-1": 3}})
        >>> notes.get("visits", "case-1"), notes.with_revision(0).get("visits", "case-1")
        (3, None)
    """

    def __init__(self, revision: int = 0, history: NoteHistory | None = None) -> None:
        self.revision = revision
        self.history = history or NoteHistory()

    def get(self, topic: str, key: str, default: object = None) -> Any:
        """Read one note.

        Args:
            topic: The namespace of the note.
            key: Its key within the topic.
            default: The result if the note does not exist at this revision.

        Returns:
            A copy of the note's value, or `default`.
        """
        value = self._find_value(topic, key)
        return default if value is None else _copy_json(value)

    def items(self, topic: str) -> Iterator[tuple[str, Any]]:
        """Yield the key and a copy of the value of each note in `topic`, oldest first."""
        return ((key, _copy_json(value)) for key, value in self.iter_shared_items(topic))

    def iter_shared_items(self, topic: str) -> Iterator[tuple[str, Any]]:
        """Yield what `items` does, but without copying the values, which must not be modified."""
        history = self.history
        keys = list(history.latest_keys.get(topic, ()))  # a copy, because another thread may commit
        if history.latest_revisions.get(topic, 0) > self.revision:
            keys = self.list_keys(topic)
        if deferred_notes := history.deferred_topics.get(topic):
            keys = list(dict.fromkeys([*deferred_notes.read_notes(), *keys]))
        for key in keys:
            if (value := self._find_value(topic, key)) is not None:
                yield key, value

    def list_keys(self, topic: str, start: int = 0) -> list[str]:
        """Return the keys that have a note in `topic` in any revision, from index `start`. New keys are appended."""
        return self.history.ordered_keys.get(topic, [])[start:]

    def has(self, topic: str) -> bool:
        """Return False if `topic` has no note in any revision. It may be empty even if the result is True."""
        return topic in self.history.versions

    def copy(self) -> Notes:
        """Return the notes of this revision with a history of their own."""
        history, source = NoteHistory(), self.history
        for topic, versions in source.versions.items():
            history.versions[topic] = {key: list(pairs) for key, pairs in versions.items()}
        history.ordered_keys = {topic: list(keys) for topic, keys in source.ordered_keys.items()}
        history.latest_keys = {topic: dict(keys) for topic, keys in source.latest_keys.items()}
        history.latest_revisions = dict(source.latest_revisions)
        history.deferred_topics = dict(source.deferred_topics)
        return Notes(self.revision, history)

    def with_revision(self, revision: int) -> Notes:
        """Return a view of the same history at `revision`."""
        return Notes(revision, self.history)

    def apply_changes(self, revision: int, changes: NoteChanges) -> Notes:
        """Append `changes` to the shared history, and return the notes at `revision`. Only the store calls this."""
        history = self.history
        for topic, notes in changes.items():
            history.latest_revisions[topic] = revision  # first, so that a reader of `latest_keys` notices the change
            versions, latest_keys = history.versions.setdefault(topic, {}), history.latest_keys.setdefault(topic, {})
            for key, value in notes.items():
                if key in versions:
                    versions[key].append((revision, value))
                else:
                    versions[key] = [(revision, value)]
                    history.ordered_keys.setdefault(topic, []).append(key)
                if value is None:
                    latest_keys.pop(key, None)
                else:
                    latest_keys[key] = None
        return self.with_revision(revision)

    def _find_value(self, topic: str, key: str) -> object:
        versions = self.history.versions.get(topic, {}).get(key, [])
        if version_count := bisect_right(versions, self.revision, key=_get_revision):
            return versions[version_count - 1][1]
        deferred_notes = self.history.deferred_topics.get(topic)
        return deferred_notes.find_note(key) if deferred_notes else None
