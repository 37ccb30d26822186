"""Recorded answers, their outcomes, and the outcome counts of each case."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from cbrkit.cases import CaseBase, Schema
from cbrkit.cases.case_base import UnknownCase
from cbrkit.cases.notes import OUTCOME_TOPIC as OUTCOME_TOPIC
from cbrkit.cases.notes import PENDING_TOPIC as PENDING_TOPIC
from cbrkit.core import Error, quote
from cbrkit.retain.policy import case_note

TRACK_RECORD_TOPIC = "cbrkit.track"  # outcome counts, by case


class UnknownAnswer(Error, KeyError):
    """No answer was recorded under this id."""

    def __str__(self) -> str:
        return f"no answer is recorded under the id {quote(self.args[0])}"


@dataclass(frozen=True)
class Recorded:
    """A recorded answer and its outcome.

    Example:
        >>> recorded = engine.recorded(engine.record(engine.solve({"area": 50})))
        >>> recorded.status, recorded.solution
        ('pending', {'band': 'low'})
    """

    id: str
    status: Literal["pending", "confirmed", "corrected", "rejected"]
    problem: Any
    solution: Any
    """The proposed solution, or None if the engine abstained."""
    truth: Any
    """The true solution, or None while it is unknown."""
    time: datetime
    """When the answer was recorded."""
    actor: str
    """Who recorded the answer."""
    reason: str
    """The reason that was supplied with the outcome."""
    _schema: Schema = field(repr=False, compare=False)

    @classmethod
    def of(cls, id: str, note: Mapping[str, Any], schema: Schema) -> Recorded:
        """Deserialise a recorded answer.

        Args:
            id: The answer's id.
            note: The answer as the store has it.
            schema: Parses the stored values.
        """

        def parse_field(name: str, role: Literal["problem", "solution"]) -> object:
            return None if note.get(name) is None else schema.present(role, parse_stored_values(schema, note[name]))

        return cls(
            id=id,
            status=note.get("status", "pending"),
            problem=parse_field("problem", "problem"),
            solution=parse_field("solution", "solution"),
            truth=parse_field("truth", "solution"),
            time=datetime.fromtimestamp(note["time"], UTC),
            actor=note["actor"],
            reason=note.get("reason", ""),
            _schema=schema,
        )

    def to_json(self) -> dict[str, Any]:
        """Return the recorded answer as JSON-compatible data."""
        return {
            "id": self.id,
            "status": self.status,
            "problem": self._serialize_values(self.problem),
            "solution": self._serialize_values(self.solution),
            "truth": self._serialize_values(self.truth),
            "time": self.time.isoformat(timespec="seconds"),
            "actor": self.actor,
            "reason": self.reason,
        }

    def _serialize_values(self, values: object) -> object:
        return None if values is None else self._schema.nest(self._schema.plain(values))


def parse_stored_values(schema: Schema, stored_values: Mapping[str, object]) -> dict[str, Any]:
    """Parse stored JSON values, omitting those that the schema has dropped or no longer allows."""
    values = {}
    for name, value in stored_values.items():
        with suppress(ValueError):
            values.update(schema.read({name: value}))
    return values


def get_answer_note(cases: CaseBase, id: str) -> dict[str, Any] | None:
    return cases.notes.get(PENDING_TOPIC, id) or cases.notes.get(OUTCOME_TOPIC, id)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class TrackRecord:
    """The outcome counts of the recorded answers that a case supported.

    Example:
        >>> TrackRecord(confirmed=3, rejected=1).success
        0.75
    """

    confirmed: int = 0
    corrected: int = 0
    rejected: int = 0

    @property
    def success(self) -> float | None:
        """The fraction of outcomes that are confirmations, or None without any outcome."""
        total = self.confirmed + self.corrected + self.rejected
        return self.confirmed / total if total else None

    def to_json(self) -> dict[str, int | float | None]:
        """Return the counts and `success` as JSON-compatible data."""
        return asdict(self) | {"success": self.success}


def track_record(cases: CaseBase, id: str) -> TrackRecord:
    """Return the outcome counts of a case.

    Args:
        cases: The case base.
        id: The case's id.

    Raises:
        UnknownCase: If no live case has `id`.

    Example:
        >>> _ = engine.confirm(engine.solve({"area": 50}))
        >>> track_record(engine.cases, "2")
        TrackRecord(confirmed=1, corrected=0, rejected=0)
    """
    if id not in cases:
        raise UnknownCase(id)
    return TrackRecord(**case_note(cases, TRACK_RECORD_TOPIC, id, {}))
