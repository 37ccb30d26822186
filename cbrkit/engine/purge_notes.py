"""Removes the values of purged cases from recorded answers, rejections and policies' notes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from cbrkit.cases import Schema
from cbrkit.cases.notes import OUTCOME_TOPIC, PENDING_TOPIC, NoteChanges
from cbrkit.cycle.rejections import REJECTED_TOPIC
from cbrkit.engine.candidate_case import LEARNED_ID_PREFIX
from cbrkit.engine.feedback import AnswerNote
from cbrkit.engine.redaction import Redactor, iter_scalars
from cbrkit.retain.fingerprints import canonicalize_value, compute_fingerprint, refold_fingerprint
from cbrkit.retain.outcomes import parse_stored_values
from cbrkit.store.history import UNDONE_TOPIC
from cbrkit.store.records import CASE_TOPIC_PREFIX, JsonObject

ANSWER_TOPICS = (PENDING_TOPIC, OUTCOME_TOPIC)
MIN_PHRASE_LENGTH = 8  # in another case's problem, a shorter phrase is likely to be an ordinary word

type _CanonicalItem = tuple[str, float | str]


class NoteScrubber:
    """Deletes the answers to the purged cases' problems, and removes the cases' values from all other notes.

    Args:
        schema: Parses the stored values.
        redactor: Has the values that only the purged cases have.
        ids: The ids of the purged cases.
        versions: All values that each purged case has had.
        is_purged_key: Whether a serialised stored key is that of a purged case.
        has_other_case: Whether a case that is not purged has exactly this parsed problem.
    """

    def __init__(
        self,
        schema: Schema,
        redactor: Redactor,
        ids: Collection[str],
        versions: Sequence[JsonObject],
        is_purged_key: Callable[[str], bool],
        has_other_case: Callable[[Mapping[str, Any]], bool],
    ) -> None:
        self._schema = schema
        self._redactor = redactor
        self._is_purged_key = is_purged_key
        self._has_other_case = has_other_case
        self._ids = ids
        self.deleted_answer_ids: set[str] = set()
        self._deleted_fingerprints: set[str] = set()
        self._problems_by_item: dict[_CanonicalItem, list[frozenset[_CanonicalItem]]] = {}
        self._unique_solution_scalars = set()
        for values in versions:
            problem = self._canonicalize_problem(parse_stored_values(schema, values))
            for item in problem:
                self._problems_by_item.setdefault(item, []).append(problem)
            for attribute in schema.solution:
                self._unique_solution_scalars |= redactor.scalars.intersection(iter_scalars(values.get(attribute.name)))

    def register_answers(self, notes: NoteChanges) -> None:
        """Decide which answers and rejections to delete. Call it for every step before `scrub_notes`."""
        for topic in ANSWER_TOPICS:
            for id, note in notes.get(topic, {}).items():
                if note is None:
                    continue
                problem = parse_stored_values(self._schema, note["problem"])
                remaining_problem = self._remove_attributes(note["problem"])
                is_own = LEARNED_ID_PREFIX + id in self._ids or self._is_purged_problem(problem, note["problem"])
                if (
                    is_own
                    or (note["problem"] and not remaining_problem)
                    or self._redactor.has_value(id, MIN_PHRASE_LENGTH)
                ):
                    self.deleted_answer_ids.add(id)
                if id in self.deleted_answer_ids or len(remaining_problem) < len(note["problem"]):
                    self._deleted_fingerprints.add(compute_fingerprint(self._schema, problem))

    def scrub_notes(self, notes: NoteChanges) -> NoteChanges:
        """Return the notes of one step without the purged values."""
        return {topic: self._scrub_topic(topic, topic_notes) for topic, topic_notes in notes.items()}

    def _scrub_topic(self, topic: str, notes: Mapping[str, Any]) -> Mapping[str, Any]:
        redactor = self._redactor
        if topic == UNDONE_TOPIC:
            return notes
        if topic in ANSWER_TOPICS:
            return {
                id: note and self._scrub_answer(note) for id, note in notes.items() if id not in self.deleted_answer_ids
            }
        if topic == REJECTED_TOPIC:
            return {
                fingerprint: solutions and self._scrub_rejected_solutions(solutions)
                for fingerprint, solutions in notes.items()
                if refold_fingerprint(self._schema, fingerprint) not in self._deleted_fingerprints
                and not redactor.has_value(fingerprint, MIN_PHRASE_LENGTH)
            }
        if topic.startswith(CASE_TOPIC_PREFIX):
            notes = {key: note for key, note in notes.items() if not self._is_purged_key(key)}
            is_built_in = topic.startswith(f"{CASE_TOPIC_PREFIX}cbrkit.")  # it has only its own case's values
            return notes if is_built_in else {key: redactor.remove_values(note) for key, note in notes.items()}
        scrubbed_notes: dict[str, Any] = redactor.remove_values(dict(notes))
        return scrubbed_notes

    def _scrub_answer(self, note: AnswerNote) -> AnswerNote:
        note = note | {"problem": self._remove_attributes(note["problem"])}
        if self._is_purged_solution(note["solution"]):
            note["solution"] = None
        if "truth" in note:
            note["truth"] = self._remove_attributes(note["truth"])
        if "backers" in note:
            note["backers"] = [key for key in note["backers"] if not self._is_purged_key(key)]
        if self._redactor.has_value(note.get("reason")):
            note["reason"] = ""
        return note

    def _scrub_rejected_solutions(self, solutions: JsonObject) -> JsonObject | None:
        return {key: solution for key, solution in solutions.items() if not self._is_purged_solution(solution)} or None

    def _is_purged_solution(self, solution: JsonObject | None) -> bool:
        has_same_value = not self._unique_solution_scalars.isdisjoint(iter_scalars(solution))
        return has_same_value or self._redactor.has_value(solution, MIN_PHRASE_LENGTH)

    def _remove_attributes(self, values: JsonObject) -> JsonObject:
        return {name: value for name, value in values.items() if not self._redactor.has_value(value, MIN_PHRASE_LENGTH)}

    def _is_purged_problem(self, problem: Mapping[str, Any], stored_problem: JsonObject) -> bool:
        """Return whether a query is the problem of a purged case and of no other, or a part with a value of its own."""
        items = self._canonicalize_problem(problem)
        candidates = min((self._problems_by_item.get(item, []) for item in items), key=len, default=[])
        if not any(items <= candidate for candidate in candidates):
            return False
        has_unique_value = not self._redactor.scalars.isdisjoint(iter_scalars(stored_problem))
        return has_unique_value or (items in candidates and not self._has_other_case(problem))

    def _canonicalize_problem(self, values: Mapping[str, Any]) -> frozenset[_CanonicalItem]:
        return frozenset(
            (attribute.name, canonicalize_value(attribute, value))
            for attribute in self._schema.problem
            if (value := values.get(attribute.name)) is not None
        )
