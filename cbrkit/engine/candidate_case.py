"""Parses the arguments of `learn` into a case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any

from pydantic import BaseModel

from cbrkit.cases import Attribute, Case, Query, Schema
from cbrkit.cases.model_inputs import ModelInput
from cbrkit.cases.types.base import is_missing, to_text
from cbrkit.core import DataError, fold, quote
from cbrkit.engine.answer import generate_id
from cbrkit.io.parsing.derived_columns import add_inputs

MAX_ID_LENGTH = 1000
EMPTY_PROBLEM_MESSAGE = "the problem has no value, so the case could never be retrieved"
LEARNED_ID_PREFIX = "learned-"  # followed by an answer's id, or by a random one


def parse_id(id: object, max_length: int = MAX_ID_LENGTH) -> str:
    """Return `id` as text, or raise DataError."""
    try:
        text = "" if is_missing(id) else to_text(id)
    except ValueError as error:
        raise DataError(f"id: {error}") from None
    if not 0 < len(text) <= max_length:
        raise DataError(f"id must be text of 1 to {max_length:,} characters, got {quote(id)}")
    return text


@dataclass(slots=True)
class CandidateCase:
    """A validated case that the retention policy has not decided on yet. Values are parsed, and keyed by name."""

    case: Case
    problem: dict[str, Any]
    solution: dict[str, Any]
    values: dict[str, Any]
    """Those of the problem, the solution and the info."""
    missing_attributes: tuple[str, ...]


def parse_candidate_case(schema: Schema, record: object, solution: object, id: object, info: object) -> CandidateCase:
    """Parse a case. `record` is its problem, and may also contain its id, its info and its solution."""
    record_values: dict[str, Any] = {}
    try:
        if schema.partitioning and type(record) is Query:
            validate_same_partition(schema, record)
        if schema.models:
            id, record_values = _parse_with_models(schema, record, solution, id, info)
            problem, solution, info = _select_values(record_values, schema.problem), None, None
        elif type(record) is Query and record.table.schema is schema:  # an answer's query is parsed already
            problem = record.table.record(0, schema.problem)
        else:
            id, record_values = _parse_record(schema, record, id, has_solution=solution is None)
            problem = _select_values(record_values, schema.problem)
        if type(record) is Query and (schema.info or schema.derivations):
            inputs = get_query_inputs(record)
            record_values |= {name: value for name, value in inputs.items() if record_values.get(name) is None}
        if info is not None:
            record_values |= schema.read(info, schema.info)
        if schema.partitioning:
            problem = _assign_partition_key(schema, problem, record_values)
        if schema.derivations:
            given_solution = {} if solution is None else schema.read(solution, add_inputs(schema, schema.solution))
            record_values |= problem | given_solution
            record_values |= schema.derivations.derive_values(record_values)
            problem, solution = _select_values(record_values, schema.problem), None
        if solution is None:
            solution = _select_values(record_values, schema.solution)
        solution_values = schema.whole_solution(solution)
    except ValueError as error:
        raise DataError(str(error)) from error.__cause__
    info_values = _select_values(record_values, schema.info) if schema.info else {}
    missing_attributes: tuple[str, ...] = ()
    if NoneType in map(type, problem.values()):
        missing_attributes = tuple(name for name, value in problem.items() if value is None)
    if len(missing_attributes) == len(problem):
        raise DataError(EMPTY_PROBLEM_MESSAGE)
    case = Case(
        LEARNED_ID_PREFIX + generate_id() if id is None or is_missing(id) else parse_id(id),
        schema.present("problem", problem),
        schema.present("solution", solution_values),
        schema.nest(info_values) if schema.nested_objects else info_values,
    )
    return CandidateCase(case, problem, solution_values, problem | solution_values | info_values, missing_attributes)


def validate_same_partition(schema: Schema, query: Query) -> None:
    """Raise DataError if `query` is that of an answer from another partition."""
    query_key = query.table.schema.partition_key if isinstance(query, Query) else None  # a pickled one is a dict
    if query_key not in (None, schema.partition_key) and schema.partition_key is not None:
        raise DataError(f"the answer is from another partition than {quote(schema.partition_key)}")


def _assign_partition_key(schema: Schema, problem: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Add the partition's key to `values`, and return `problem` with it."""
    assert schema.partitioning is not None
    if all(value is None for value in problem.values()) and not schema.derivations:
        raise DataError(EMPTY_PROBLEM_MESSAGE)
    values |= problem
    schema.partitioning.assign_key(values)
    return _select_values(values, schema.problem)


def get_query_inputs(query: Query) -> dict[str, Any]:
    """Return the values outside the problem that `query` keeps for derived attributes and for its filter."""
    schema = query.table.schema
    attributes = (*schema.info, *(schema.derivations.query_inputs if schema.derivations else ()))
    return {name: value for name, value in query.table.record(0, attributes).items() if value is not None}


def _parse_record(schema: Schema, record: object, id: object, *, has_solution: bool) -> tuple[object, dict[str, Any]]:
    """Return the id, taken from the record if `id` is None, and the record's parsed values."""
    id, raw_values = _separate_id(schema, record, id)
    return id, schema.read(raw_values, None if has_solution else schema.problem + schema.info)


def _parse_with_models(
    schema: Schema, record: object, solution: object, id: object, info: object
) -> tuple[object, dict[str, Any]]:
    """Return the id, and the values of every role after the validators and the defaults of its model."""
    id, raw_values = _separate_id(schema, record, id)
    model_input = ModelInput()
    model_input.add_record(schema, record, None if solution is None else schema.problem + schema.info, raw_values)
    for role_record, attributes in ((solution, schema.solution), (info, schema.info)):
        if role_record is not None:
            model_input.add_record(schema, role_record, attributes)
    if not model_input.has_value(add_inputs(schema, schema.problem)) and not isinstance(record, BaseModel):
        raise DataError(EMPTY_PROBLEM_MESSAGE)
    if not model_input.has_value(add_inputs(schema, schema.solution)) and solution is None:
        schema.whole_solution({})  # raises, because defaults alone are no solution
    if schema.partitioning:  # before the models, which may require it
        schema.partitioning.assign_key(model_input.values)
    values = dict(model_input.values)
    for model in schema.bound_models.values():
        values |= model_input.apply_model(schema, model, with_defaults=True)
    if solution_model := schema.bound_models.get("solution"):
        solution_model.check_completeness(values)
    return id, values


def _separate_id(schema: Schema, record: object, id: object) -> tuple[object, dict[str, Any]]:
    raw_values = dict(record if type(record) is dict and schema.is_flat else schema.flatten(record))
    if schema.id:
        for name in [name for name in raw_values if fold(str(name)) == fold(schema.id)]:
            if id is None:
                id = raw_values[name]
            if not schema.get(name):
                del raw_values[name]
    return id, raw_values


def _select_values(values: Mapping[str, Any], attributes: Iterable[Attribute]) -> dict[str, Any]:
    return {attribute.name: values.get(attribute.name) for attribute in attributes}
