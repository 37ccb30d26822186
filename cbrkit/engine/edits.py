"""The transactions that change cases: learn, correct and forget."""

from collections.abc import Iterable, Mapping

from cbrkit.cases import Case, CaseBase, UnknownCase
from cbrkit.cases.model_inputs import ModelInput
from cbrkit.cases.preferences import validate_storable
from cbrkit.cases.types.base import Value
from cbrkit.core import DataError
from cbrkit.engine.answer import Answer
from cbrkit.engine.candidate_case import LEARNED_ID_PREFIX, parse_candidate_case, parse_id
from cbrkit.engine.context import EngineContext
from cbrkit.engine.feedback import record_ground_truth
from cbrkit.engine.learn import LearnResult, apply_retention_policy, apply_stored_spellings
from cbrkit.retain.outcomes import PENDING_TOPIC
from cbrkit.store.conflicts import check_cases_unchanged
from cbrkit.store.transaction import Transaction


def learn_case(
    context: EngineContext,
    problem: object,
    solution: object,
    *,
    id: object,
    info: object,
    actor: str | None,
    reason: str | None,
) -> LearnResult:
    """Implement `Engine.learn`."""
    answer = problem if isinstance(problem, Answer) else None
    if answer is not None:
        problem = answer.query
        validate_storable(problem)
        if id is None:
            id = LEARNED_ID_PREFIX + answer.id
    context.validate_case_numbers(problem if answer is None else None, solution, info)
    candidate = parse_candidate_case(context.repository.cases.schema, problem, solution, id, info)

    def write_changes(transaction: Transaction) -> LearnResult:
        result = apply_retention_policy(context, transaction, candidate, answer)
        notes = transaction.cases.notes
        if answer and notes.has(PENDING_TOPIC) and (note := notes.get(PENDING_TOPIC, answer.id)):
            record_ground_truth(transaction, answer.id, note, candidate, reason)
        return result

    result, cases = context.repository.commit("learn", write_changes, actor, reason)
    return apply_stored_spellings(result, candidate, cases)


def correct_case(
    context: EngineContext,
    id: object,
    values: object,
    actor: str | None,
    reason: str | None,
    expected_revision: int | None,
) -> Case:
    """Implement `Engine.correct`."""
    schema, case_id = context.repository.cases.schema, parse_id(id)
    context.validate_case_numbers(values)
    model_input = ModelInput()
    try:
        model_input.add_record(schema, values)
        if schema.partitioning and schema.partitioning.attribute.name in model_input.values:
            schema.partitioning.assign_key(model_input.values)
    except ValueError as error:
        raise DataError(str(error)) from None
    if not model_input.values:
        raise DataError("there is nothing to correct; give a value for at least one attribute")

    def write_changes(transaction: Transaction) -> None:
        check_cases_unchanged(context.repository, transaction, [case_id], expected_revision)
        changes = _apply_models(transaction.cases, case_id, model_input) if schema.models else model_input.values
        derived_values, changes = _derive_corrected_values(transaction.cases, case_id, changes)
        context.case_validator.validate_values(transaction.cases, changes | derived_values)
        transaction.correct_case(case_id, dict.fromkeys(changes) | schema.to_json_values(changes))

    _, cases = context.repository.commit("correct", write_changes, actor, reason)
    return cases[case_id]


def _derive_corrected_values(
    cases: CaseBase, case_id: str, changes: dict[str, Value]
) -> tuple[dict[str, Value], dict[str, Value]]:
    """Return the derived values of the corrected case, and `changes` with None for those that need not be stored."""
    derivations = cases.schema.derivations
    if derivations is None or (row := cases.row_of(case_id)) is None:
        return {}, changes
    stale_values = {attribute.name: None for attribute in derivations.list_stale_attributes(changes)}
    values = cases.table.record(row, cases.schema.attributes) | stale_values | changes
    try:
        derived_values = derivations.derive_values(values)
    except ValueError as error:
        raise DataError(str(error)) from None
    stored_values = derivations.omit_computed_values(values | derived_values)
    return derived_values, {name: stored_values.get(name) for name in changes}


def _apply_models(cases: CaseBase, case_id: str, correction: ModelInput) -> dict[str, Value]:
    """Return the values of `correction` after the validators, which also check the corrected case."""
    row = cases.row_of(case_id)
    if row is None:
        raise UnknownCase(case_id)
    try:
        return correction.apply_to_case(cases.schema, cases.table.record(row, cases.schema.attributes))
    except ValueError as error:
        raise DataError(str(error)) from error.__cause__


def forget_cases(
    context: EngineContext, ids: object, actor: str | None, reason: str | None, expected_revision: int | None
) -> None:
    """Implement `Engine.forget`."""
    case_ids = parse_ids(ids)

    def write_changes(transaction: Transaction) -> None:
        check_cases_unchanged(context.repository, transaction, case_ids, expected_revision)
        transaction.forget_cases(case_ids)

    context.repository.commit("forget", write_changes, actor, reason)


def parse_ids(ids: object) -> list[str]:
    """Parse one id or an iterable of them."""
    if isinstance(ids, Iterable) and not isinstance(ids, str | bytes | Mapping):
        return [parse_id(id) for id in ids]
    return [parse_id(ids)]
