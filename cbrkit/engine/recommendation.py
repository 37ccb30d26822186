"""Queries that start from a case, and relaxations of a filter that no case passes."""

from functools import partial

import numpy as np

from cbrkit.cases import CaseBase, Filter, Query, Table, UnknownCase
from cbrkit.cases.preferences import PreferenceTable, get_preferences
from cbrkit.cycle import QueryOptions
from cbrkit.engine.candidate_case import parse_id
from cbrkit.engine.context import EngineContext
from cbrkit.engine.notices import describe_query
from cbrkit.retrieve import Form, Matches
from cbrkit.retrieve.relaxation import Relaxation, find_relaxations


def retrieve_similar(
    context: EngineContext, id: object, k: int | None, query: object, options: QueryOptions
) -> Matches:
    """Implement `Engine.retrieve_similar`."""
    cycle, request = context.prepare_request(k, options, solving=False)
    row = _find_row(cycle.cases, id)
    changes = context.parse_query({} if query is None else query, cycle.cases, request.where, is_partial=True)
    reference = _build_reference_query(cycle.cases, row, changes)
    if request.where and not get_preferences(reference):
        request.where.check_query(reference.table)
    (candidates,) = cycle.retrieve(reference.table, request, np.array([row]))
    matches: Matches = Matches(cycle.search.metric_for(request), reference, candidates.settled(Form.NEAREST))
    # The case's own values need no notices.
    confidence = context.confidence_estimators[options.get("profile")]
    describe_changes = partial(describe_query, cycle, confidence, request, changes, 0.0)
    matches.compute_notices = lambda _: describe_changes()
    return matches


def suggest_relaxations(context: EngineContext, query: object, like: object, options: QueryOptions) -> list[Relaxation]:
    """Implement `Engine.suggest_relaxations`."""
    _, full_request = context.prepare_request(None, options, solving=False)  # validates `where`
    cycle, request = context.prepare_request(None, options | {"where": None}, solving=False)
    cases, where = cycle.cases, options.get("where")
    parsed_query = context.parse_query({} if query is None else query, cases, full_request.where, is_partial=True)
    rows = cases.rows
    if like is not None:
        row = _find_row(cases, like)
        parsed_query, rows = _build_reference_query(cases, row, parsed_query), rows[rows != row]
    if full_request.where and not get_preferences(parsed_query):
        full_request.where.check_query(parsed_query.table)
    if not parsed_query and not get_preferences(parsed_query):
        request = request._replace(min_similarity=0.0)
    conditions = Filter.read([] if where is None else where, cases.table)
    return find_relaxations(cycle.search, parsed_query, request, conditions, rows)


def _find_row(cases: CaseBase, id: object) -> int:
    row = cases.row_of(parse_id(id))
    if row is None:
        raise UnknownCase(id)
    return row


def _build_reference_query(cases: CaseBase, row: int, changes: Query) -> Query:
    """Return the case in `row` with `changes`. Its solution and info are not compared, but a filter can read them."""
    changed_cells = changes.table.cells
    cells = np.where(np.isnan(changed_cells), cases.table.cells[row], changed_cells)
    table = Table(cases.schema, cells, changes.table.vocabularies, changes.table.unseen_values)
    if preferences := get_preferences(changes):
        cells[0, list(preferences)] = np.nan
        table = PreferenceTable(table, preferences)
    return Query(table, changes.ignored)
