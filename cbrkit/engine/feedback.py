"""Records answers and their outcomes, which may arrive much later and in another process."""

import time
from collections.abc import Mapping
from typing import Any

from cbrkit.cases import CaseBase
from cbrkit.cases.model_inputs import ValidatedValues
from cbrkit.cases.preferences import validate_storable
from cbrkit.core import DataError, quote
from cbrkit.core.validation import validate_integer
from cbrkit.cycle.rejections import REJECTED_TOPIC, get_supporting_rows
from cbrkit.engine.answer import Answer, get_cycle_result
from cbrkit.engine.candidate_case import (
    LEARNED_ID_PREFIX,
    MAX_ID_LENGTH,
    CandidateCase,
    get_query_inputs,
    parse_candidate_case,
    parse_id,
    validate_same_partition,
)
from cbrkit.engine.context import EngineContext
from cbrkit.engine.learn import LearnResult, apply_retention_policy, apply_stored_spellings, create_learn_result
from cbrkit.retain import Recorded, UnknownAnswer
from cbrkit.retain.fingerprints import compute_fingerprint, is_same_solution
from cbrkit.retain.outcomes import (
    OUTCOME_TOPIC,
    PENDING_TOPIC,
    TRACK_RECORD_TOPIC,
    get_answer_note,
    parse_stored_values,
)
from cbrkit.store.repository import resolve_actor
from cbrkit.store.transaction import Transaction

MAX_SUPPORTING_CASES = 100  # credited with one outcome, however many cases tie

type AnswerNote = dict[str, Any]
"""A recorded answer as the store has it. Its keys are part of the store format."""


def record_answer(context: EngineContext, answer: object, id: object, actor: str | None) -> str:
    """Implement `Engine.record`."""
    if not isinstance(answer, Answer):
        raise DataError(f"got {quote(answer)}; `record` takes an Answer, as `solve` returns it")
    answer_id = parse_id(answer.id if id is None else id, MAX_ID_LENGTH - len(LEARNED_ID_PREFIX))

    def write_changes(transaction: Transaction) -> None:
        cases = transaction.cases
        note, earlier_note = _create_note(answer, transaction, actor), get_answer_note(cases, answer_id)
        if earlier_note and _compute_fingerprints(cases, earlier_note) == _compute_fingerprints(cases, note):
            return
        if earlier_note and earlier_note.get("status") != "rejected":
            status = Recorded.of(answer_id, earlier_note, cases.schema).status
            alternative = "" if "status" in earlier_note else ", or reject that answer first"
            raise DataError(f"another answer, {status}, has the id {quote(answer_id)}; choose another id{alternative}")
        transaction.set_note(PENDING_TOPIC, answer_id, note)
        transaction.reason = f"answer {quote(answer_id)} was given"

    context.repository.commit("record", write_changes, actor)
    return answer_id


def list_pending_answers(cases: CaseBase, limit: int | None = None, offset: int = 0) -> list[Recorded]:
    """Implement `Engine.pending`. Only the returned answers are parsed."""
    offset = validate_integer("offset", offset, 0)
    stop = None if limit is None else offset + validate_integer("limit", limit, 1)
    notes = sorted(cases.notes.iter_shared_items(PENDING_TOPIC), key=lambda item: item[1]["time"])
    return [Recorded.of(id, cases.notes.get(PENDING_TOPIC, id), cases.schema) for id, _ in notes[offset:stop]]


def count_pending_answers(cases: CaseBase) -> int:
    return sum(1 for _ in cases.notes.iter_shared_items(PENDING_TOPIC))


def get_recorded_answer(cases: CaseBase, answer_id: str) -> Recorded:
    """Implement `Engine.recorded`."""
    note = get_answer_note(cases, answer_id)
    if note is None:
        raise UnknownAnswer(answer_id)
    return Recorded.of(answer_id, note, cases.schema)


def confirm_answer(
    context: EngineContext, id: object, solution: object, *, info: object, actor: str | None, reason: str | None
) -> LearnResult:
    """Implement `Engine.confirm`."""
    context.validate_case_numbers(solution, info)

    def write_changes(transaction: Transaction) -> tuple[CandidateCase, LearnResult]:
        answer_id, note = _find_note(id, transaction, actor)
        schema, true_solution = transaction.cases.schema, solution
        if true_solution is None:
            stored_solution = note.get("truth") or note["solution"]
            if stored_solution is None or note.get("status") == "rejected":
                state = "has no solution" if stored_solution is None else "was rejected"
                raise DataError(f"answer {quote(answer_id)} {state}; give the true solution to confirm")
            true_solution = ValidatedValues(parse_stored_values(schema, stored_solution))
        problem_values = parse_stored_values(schema, note["problem"] | note.get("inputs", {}))
        if schema.derivations:  # a definition may have changed since the answer was recorded
            problem_values = schema.derivations.omit_computed_values(problem_values)
        problem = ValidatedValues(problem_values)
        candidate = parse_candidate_case(schema, problem, true_solution, LEARNED_ID_PREFIX + answer_id, info)
        if "truth" not in note:
            result = apply_retention_policy(context, transaction, candidate)
            record_ground_truth(transaction, answer_id, note, candidate, reason)
            return candidate, result
        if not is_same_solution(schema, parse_stored_values(schema, note["truth"]), candidate.solution):
            raise DataError(f"answer {quote(answer_id)} was already settled as {quote(note['truth'])}; undo that first")
        retained = candidate.case.id in transaction.cases
        return candidate, create_learn_result(schema, candidate, retained, f"it was already {note['status']}")

    (candidate, result), cases = context.repository.commit("confirm", write_changes, actor, reason)
    return apply_stored_spellings(result, candidate, cases)


def reject_answer(context: EngineContext, id: object, reason: str | None, actor: str | None) -> Recorded:
    """Implement `Engine.reject`."""

    def write_changes(transaction: Transaction) -> str:
        answer_id, note = _find_note(id, transaction, actor)
        if "truth" in note:
            raise DataError(f"answer {quote(answer_id)} was already {note['status']}; undo that first")
        if "status" in note:
            return answer_id
        _record_outcome(transaction, answer_id, note | {"status": "rejected", "reason": str(reason or "")})
        if note["solution"] is not None:
            problem_fingerprint, solution_fingerprint = _compute_fingerprints(transaction.cases, note)
            rejected = transaction.cases.notes.get(REJECTED_TOPIC, problem_fingerprint, {})
            rejected = rejected | {solution_fingerprint: note["solution"]}
            transaction.set_note(REJECTED_TOPIC, problem_fingerprint, rejected)
        return answer_id

    answer_id, cases = context.repository.commit("reject", write_changes, actor, reason)
    return get_recorded_answer(cases, answer_id)


def record_ground_truth(
    transaction: Transaction, answer_id: str, note: AnswerNote, candidate: CandidateCase, reason: str | None
) -> None:
    """Make the solution of `candidate` the outcome of a recorded answer."""
    schema = transaction.cases.schema
    is_correct = is_same_solution(schema, parse_stored_values(schema, note["solution"] or {}), candidate.solution)
    outcome = {
        "status": "confirmed" if is_correct else "corrected",
        "truth": schema.to_json_values(candidate.solution),
        "reason": str(reason or ""),
    }
    _record_outcome(transaction, answer_id, note | outcome)


def _record_outcome(transaction: Transaction, answer_id: str, note: AnswerNote) -> None:
    """The supporting cases are credited once, with the answer's first outcome, so the note drops them."""
    status = note["status"]
    for key in note.pop("backers", []):
        transaction.increment_case_counter(TRACK_RECORD_TOPIC, key, status)
    transaction.set_note(PENDING_TOPIC, answer_id, None)
    transaction.set_note(OUTCOME_TOPIC, answer_id, note)
    summary = f"answer {quote(answer_id)} was {status}"
    transaction.reason = f"{summary}; {transaction.reason}" if transaction.reason else summary


def _create_note(answer: Answer, transaction: Transaction, actor: str | None) -> AnswerNote:
    validate_storable(answer.query)
    proposal, cases, result = answer.proposal, transaction.cases, get_cycle_result(answer)
    validate_same_partition(cases.schema, answer.query)
    sequence_numbers = []
    if proposal.solution is not None and result and result.cases.ids.lineage is cases.ids.lineage:  # the same source
        supporting_rows = get_supporting_rows(proposal, answer.matches.neighbours)[:MAX_SUPPORTING_CASES]
        sequence_numbers = result.cases.get_sequence_numbers(supporting_rows).tolist()
    note: AnswerNote = {
        "problem": _serialize_values(cases, answer.query),
        "solution": None if proposal.solution is None else _serialize_values(cases, proposal.solution),
        "backers": transaction.serialize_keys(sequence_numbers),
        "time": time.time(),
        "actor": resolve_actor(actor),
    }
    if result and (inputs := get_query_inputs(result.query)):
        note["inputs"] = _serialize_values(cases, inputs)
    return note


def _serialize_values(cases: CaseBase, values: Mapping[str, object]) -> dict[str, Any]:
    try:
        return cases.schema.to_json_values(cases.schema.read(values))
    except ValueError as error:
        raise DataError(f"the answer is from an engine with other attributes: {error}") from None


def _find_note(answer_or_id: object, transaction: Transaction, actor: str | None) -> tuple[str, AnswerNote]:
    """Return an answer's id and note. The note of an `Answer` that was never recorded is created."""
    answer_id = parse_id(answer_or_id.id if isinstance(answer_or_id, Answer) else answer_or_id)
    if note := get_answer_note(transaction.cases, answer_id):
        return answer_id, note
    if not isinstance(answer_or_id, Answer):
        raise UnknownAnswer(answer_id)
    return answer_id, _create_note(answer_or_id, transaction, actor)


def _compute_fingerprints(cases: CaseBase, note: AnswerNote) -> tuple[str, str]:
    """Return the fingerprints of a note's problem and solution."""
    problem, solution = (parse_stored_values(cases.schema, note[role] or {}) for role in ("problem", "solution"))
    return compute_fingerprint(cases.schema, problem), compute_fingerprint(cases.schema, solution)
