"""Applies the retention policy to a new case, and writes its decision to a transaction."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Case, CaseBase, Query, Schema, UnknownCase
from cbrkit.cases.notes import NoteChanges
from cbrkit.core import DataError, PluginError, quote
from cbrkit.cycle import Cycle
from cbrkit.cycle.rejections import REJECTED_TOPIC
from cbrkit.engine.answer import Answer, get_cycle_result
from cbrkit.engine.candidate_case import CandidateCase, parse_id
from cbrkit.engine.context import EngineContext
from cbrkit.engine.notices import CaseNotices
from cbrkit.retain import Attempt, Decision
from cbrkit.retain.fingerprints import compute_fingerprint, is_same_solution, list_stored_fingerprints
from cbrkit.retain.outcomes import parse_stored_values
from cbrkit.retain.policy import call_policy
from cbrkit.store.records import CASE_TOPIC_PREFIX
from cbrkit.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class LearnResult[Problem = Any, Solution = Any]:
    """What `learn` or `confirm` did.

    Example:
        >>> result = engine.learn({"area": 75}, {"band": "high"}, id="flat-7")
        >>> result.retained, result.case.id
        (True, 'flat-7')
    """

    retained: bool
    """Whether the case is stored."""
    case: Case[Problem, Solution]
    """The case, as it is stored or as it was offered."""
    reason: str
    """The retention policy's reason, and the attributes that the case lacks."""
    lacks: tuple[str, ...]
    """The names of the problem attributes that have no value."""
    forgotten: tuple[str, ...]
    """The ids of the cases that the policy evicted."""
    _schema: Schema = field(repr=False, compare=False)
    _compute_notices: Callable[[], list[str]] = field(default=list, repr=False, compare=False)

    @property
    def notices(self) -> list[str]:
        """A warning for each label that no earlier case has and that resembles a common one."""
        return self._compute_notices()

    def to_json(self) -> dict[str, Any]:
        """Convert the result to JSON values.

        Returns:
            The object that the CLI and the REST service return.

        Example:
            >>> engine.learn({"area": 75}, {"band": "high"}).to_json()["case"]["solution"]
            {'band': 'high'}
        """
        schema, case = self._schema, self.case
        values = {role: schema.nest(schema.plain(getattr(case, role))) for role in ("problem", "solution", "info")}
        return {
            "retained": self.retained,
            "case": {"id": case.id, **values},
            "reason": self.reason,
            "lacks": list(self.lacks),
            "forgotten": list(self.forgotten),
            "notices": self.notices,
        }


def create_learn_result(
    schema: Schema,
    candidate: CandidateCase,
    retained: bool,
    reason: str,
    case: Case | None = None,
    forgotten: tuple[str, ...] = (),
    compute_notices: Callable[[], list[str]] = list,
) -> LearnResult:
    """Return the result for `candidate`. `case` is the stored form, if the policy changed it."""
    if candidate.missing_attributes:
        reason = f"{reason}; the case lacks {', '.join(candidate.missing_attributes)}"
    return LearnResult(
        retained, case or candidate.case, reason, candidate.missing_attributes, forgotten, schema, compute_notices
    )


def apply_retention_policy(
    context: EngineContext, transaction: Transaction, candidate: CandidateCase, answer: Answer | None = None
) -> LearnResult:
    """Write the policy's decision on `candidate` to `transaction`. A current `answer` to its problem saves a search."""
    case, cases = candidate.case, transaction.cases
    if cases.notes.has(REJECTED_TOPIC):
        _clear_rejection(transaction, candidate)
    if transaction.find_sequence_number(case.id) is not None:
        _check_retry_is_equal(cases, candidate)
        return create_learn_result(cases.schema, candidate, True, "it was already learned", cases[case.id])
    context.case_validator.validate_values(cases, candidate.values)
    cycle = context.get_cycle(None, cases)
    policy, attempt = cycle.phases.policy, _create_attempt(context, cycle, candidate, answer)
    decision = call_policy(policy, policy.decide, case, attempt, cases)
    decision = call_policy(policy, policy.make_room, decision, attempt, cases)
    try:
        forgotten = tuple(map(str, decision.forget))
        if forgotten:
            transaction.forget_cases(forgotten)
        stored_case = _add_cases(context, transaction, candidate, decision)
        if decision.notes or decision.case_notes:
            _write_notes(transaction, decision)
    except (DataError, UnknownCase, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise PluginError(f"{policy.label} made a decision that cannot be stored: {error}") from error
    transaction.reason = decision.reason
    retained = stored_case is not None
    return create_learn_result(
        cases.schema, candidate, retained, decision.reason, stored_case, forgotten, CaseNotices(cases, candidate.values)
    )


def apply_stored_spellings(result: LearnResult, candidate: CandidateCase, cases: CaseBase) -> LearnResult:
    """Return `result` with its case as `cases` has it, if the candidate spells a label differently."""
    if not result.retained:
        return result
    for attribute in cases.schema.coded_attributes:
        value = candidate.values[attribute.name]
        if type(value) is str:
            vocabulary = cases.table.vocabularies[attribute.slot]
            code = vocabulary.spellings.get(value)
            if code is None or vocabulary.values[code] != value:
                return replace(result, case=cases.get(result.case.id, result.case))
    return result


def _create_attempt(context: EngineContext, cycle: Cycle, candidate: CandidateCase, answer: Answer | None) -> Attempt:
    def solve_query(query: Query) -> Answer:
        request = cycle.build_request(solving=True)
        result = get_cycle_result(answer) if answer else None
        if answer and result and result.metric is cycle.search.metric and result.request == request:
            return answer
        return Answer(cycle.solve_ignoring_rejections(query, request), cycle, context.confidence_estimators[None])

    return Attempt(cycle, candidate.values, solve_query)


def _add_cases(
    context: EngineContext, transaction: Transaction, candidate: CandidateCase, decision: Decision
) -> Case | None:
    """Add the decision's cases, and return the one that has the candidate's id."""
    schema, stored_case = transaction.cases.schema, None
    for case in decision.add:
        if case is candidate.case:
            transaction.add_case(case.id, schema.to_json_values(candidate.values), is_new=True)
        else:
            values = _parse_policy_case(schema, case)
            context.case_validator.validate_values(transaction.cases, values)
            transaction.add_case(parse_id(case.id), schema.to_json_values(values))
        if case.id == candidate.case.id:
            stored_case = case
    return stored_case


def _parse_policy_case(schema: Schema, case: object) -> dict[str, Any]:
    if not isinstance(case, Case):
        raise ValueError(f"{quote(case)} is not a Case")
    values = schema.read(case.problem, schema.problem) | schema.read(case.solution) | schema.read(case.info)
    if schema.partitioning:
        schema.partitioning.assign_key(values)
    return values


def _clear_rejection(transaction: Transaction, candidate: CandidateCase) -> None:
    """A solution that turns out to be true is no longer rejected."""
    schema = transaction.cases.schema
    fingerprint = compute_fingerprint(schema, candidate.problem)
    for problem_fingerprint in list_stored_fingerprints(transaction.cases, REJECTED_TOPIC, fingerprint):
        rejected = transaction.cases.notes.get(REJECTED_TOPIC, problem_fingerprint, {})
        remaining = {
            fingerprint: solution
            for fingerprint, solution in rejected.items()
            if not is_same_solution(schema, parse_stored_values(schema, solution), candidate.solution)
        }
        if len(remaining) < len(rejected):
            transaction.set_note(REJECTED_TOPIC, problem_fingerprint, remaining or None)


def _check_retry_is_equal(cases: CaseBase, candidate: CandidateCase) -> None:
    """Learning an id again is an idempotent retry only if every value is equal."""
    case_id = candidate.case.id
    for attribute in find_changed_attributes(cases, case_id, candidate.values):
        raise DataError(
            f"{describe_conflict(cases, case_id, attribute, candidate.values)}; "
            "use `correct` to change it, or choose another id"
        )


def find_changed_attributes(cases: CaseBase, id: str, values: Mapping[str, object]) -> list[Attribute]:
    """Return the attributes for which the live case `id` differs from the parsed `values`."""
    attributes = [cases.schema.by_name[name] for name in values]
    stored_values = cases.table.record(cases.row_of(id) or 0, attributes)

    def is_changed(attribute: Attribute) -> bool:
        pair = stored_values[attribute.name], values[attribute.name]
        return len({None if value is None else attribute.type.key(value) for value in pair}) > 1

    return list(filter(is_changed, attributes))


def describe_conflict(cases: CaseBase, id: str, attribute: Attribute, values: Mapping[str, object]) -> str:
    stored_value = cases.table.record(cases.row_of(id) or 0, [attribute])[attribute.name]
    return f"case {quote(id)} exists with {attribute.name} {quote(stored_value)}, not {quote(values[attribute.name])}"


def _write_notes(transaction: Transaction, decision: Decision) -> None:
    for topic, notes in _copy_notes_as_json(decision.notes).items():
        for key, value in notes.items():
            transaction.set_note(topic, key, value)
    for topic, notes in _copy_notes_as_json(decision.case_notes).items():
        notes_by_sequence_number = {
            sequence_number: value
            for id, value in notes.items()
            if (sequence_number := transaction.find_sequence_number(id)) is not None  # None if the case was declined
        }
        transaction.set_case_notes(topic, notes_by_sequence_number)


def _copy_notes_as_json(notes: NoteChanges) -> Mapping[str, Mapping[str, object]]:
    """Return the notes as a persistent store would, so that an in-memory store behaves the same."""
    for topic in notes:
        if str(topic).startswith(("cbrkit.", CASE_TOPIC_PREFIX)):
            raise ValueError(f"the topic {quote(topic)} is reserved for the engine")
    nonempty_topics = {topic: dict(values) for topic, values in notes.items() if values}
    copy: dict[str, dict[str, object]] = json.loads(
        json.dumps(nonempty_topics, allow_nan=False, default=_convert_numpy_value)
    )
    return copy


def _convert_numpy_value(value: object) -> object:
    if not isinstance(value, np.generic | np.ndarray):
        raise ValueError(f"the note {quote(value)} is not JSON")
    return value.tolist()
