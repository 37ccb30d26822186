"""The operation table, from which both the REST routes and the MCP tools are generated.

A handler's docstring is published as the description of its route and tool.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import get_type_hints

from cbrkit.cases import Filter
from cbrkit.cases.case_base import UnknownCase
from cbrkit.core import QueryError, quote
from cbrkit.engine import Engine, feedback
from cbrkit.engine.answer import Answer, collect_evidence
from cbrkit.engine.evidence import DEFAULT_LEVEL
from cbrkit.explain import compare
from cbrkit.explain.chart_specs import find_chart_spec, list_chart_specs
from cbrkit.explain.prediction_sets import serialize_prediction_sets
from cbrkit.explain.serialization import (
    serialize_case,
    serialize_cases,
    serialize_matches,
    serialize_ranking,
)
from cbrkit.retrieve import Matches
from cbrkit.server import evaluation, requests, responses
from cbrkit.server.metadata import describe_case_base
from cbrkit.server.pagination import select_page
from cbrkit.server.service import Operation, Service
from cbrkit.server.weights import dump_tuned_yaml, dump_weights_yaml

type JsonObject = Mapping[str, object]

OPERATIONS: list[Operation] = []


def register_operation[Handler: Callable[..., object]](
    name: str,
    route: str,
    response_model: object,
    *,
    needs_solution: bool = False,
    is_write: bool = False,
    is_tool: bool = True,
) -> Callable[[Handler], Handler]:
    """Add the decorated handler to `OPERATIONS`. The annotation of its `request` parameter is the request model."""

    def register_handler(handler: Handler) -> Handler:
        method, path = route.split()
        operation = Operation(
            name=name,
            method=method,
            path=path,
            handler=handler,
            request_model=get_type_hints(handler)["request"],
            response_model=response_model,
            needs_solution=needs_solution,
            is_write=is_write,
            is_tool=is_tool,
        )
        OPERATIONS.append(operation)
        return handler

    return register_handler


@register_operation("solve", "POST /solve", responses.Answer, needs_solution=True)
def solve_query(service: Service, request: requests.ExplainableQueryRequest) -> JsonObject:
    """Propose a solution to a problem, with the most similar past cases as evidence. Nothing is stored."""
    answer = _compute_answer(service.engine, request)
    return answer.explain().to_json() if request.explain else answer.to_json()


@register_operation("retrieve", "POST /retrieve", responses.Matches)
def retrieve_matches(service: Service, request: requests.ExplainableQueryRequest) -> JsonObject:
    """List the past cases that are most similar to a problem, nearest first."""
    matches = service.engine.retrieve(request.query, request.k, **request.get_query_options())
    return _serialize_retrieval(matches, request.explain)


@register_operation("retrieve_similar", "POST /retrieve_similar", responses.Matches)
def retrieve_similar_cases(service: Service, request: requests.SimilarRequest) -> JsonObject:
    """List the cases that are most similar to a case. For "but cheaper", set where to "case.price < query.price"."""
    matches = service.engine.retrieve_similar(request.id, request.k, query=request.query, **request.get_query_options())
    return _serialize_retrieval(matches, request.explain)


@register_operation("suggest_relaxations", "POST /suggest_relaxations", responses.Relaxations)
def suggest_relaxations(service: Service, request: requests.RelaxationRequest) -> JsonObject:
    """If no case passes `where`, list the smallest sets of conditions to drop, each with its number of cases."""
    relaxations = service.engine.suggest_relaxations(request.query, like=request.like, **request.get_query_options())
    return {"relaxations": [relaxation.to_json() for relaxation in relaxations]}


@register_operation(
    "solve_many", "POST /solve_many", list[responses.BatchAnswer | responses.BatchSummary], needs_solution=True
)
def solve_batch(service: Service, request: requests.SolveBatchRequest) -> Sequence[JsonObject]:
    """Solve several problems. An invalid one gets a reason instead of a solution, and does not affect the others."""
    if request.matches:
        _validate_match_count(service.engine, request)
    answers = service.engine.solve_many(request.queries, request.k, **request.get_query_options())
    level = DEFAULT_LEVEL if request.level is None else request.level
    evidence = collect_evidence(answers, level, is_calibration_requested=request.level is not None)
    if not request.matches:
        return list(evidence.iter_summaries())
    return [answer.to_json() | keys for answer, keys in zip(answers, evidence.iter_json_objects(), strict=True)]


@register_operation("retrieve_many", "POST /retrieve_many", list[responses.Matches], is_tool=False)
def retrieve_batch(service: Service, request: requests.BatchRequest) -> Sequence[JsonObject]:
    """Retrieve for several problems. An invalid one gets a reason instead, and does not affect the others."""
    _validate_match_count(service.engine, request)
    ranking = service.engine.retrieve_many(request.queries, request.k, **request.get_query_options())
    return list(serialize_ranking(ranking))


@register_operation("plausible", "POST /plausible", responses.PlausibleValues, needs_solution=True)
def compute_plausible_values(service: Service, request: requests.PlausibleRequest) -> JsonObject:
    """For each solution attribute, compute the prediction set or the [low, high] interval with coverage `level`."""
    sets = _compute_answer(service.engine, request).plausible(request.level)
    return {"level": request.level, "plausible": serialize_prediction_sets(service.engine.schema, sets)}


@register_operation("compare", "POST /compare", responses.Comparison)
def compare_cases(service: Service, request: requests.CompareRequest) -> JsonObject:
    """Explain why one of two cases is nearer to a problem than the other."""
    matches = service.engine.retrieve(request.query, 1, **request.get_query_options())
    return compare(matches, *request.ids).to_json()


@register_operation("rival", "POST /rival", responses.Rival | None, needs_solution=True)
def find_rival(service: Service, request: requests.RivalRequest) -> JsonObject | None:
    """Find the nearest case whose solution differs from the answer's. Null if there is none."""
    rival = _compute_answer(service.engine, request).rival(request.to)
    return rival.to_json() if rival else None


@register_operation("counterfactual", "POST /counterfactual", responses.Counterfactual | None, needs_solution=True)
def find_counterfactual(service: Service, request: requests.CounterfactualRequest) -> JsonObject | None:
    """Find a smallest change to a problem that gives another answer. Null if none is found."""
    counterfactual = _compute_answer(service.engine, request).counterfactual(request.to, request.fixed)
    return counterfactual.to_json() if counterfactual else None


@register_operation("evaluate", "POST /evaluate", evaluation.Evaluation, needs_solution=True)
def evaluate_engine(service: Service, request: evaluation.EvaluateRequest) -> JsonObject:
    """Score the answers on held-out solved cases, beside the score of a constant answer. It may take minutes."""
    settings = request.model_dump(include={"folds", "group", "time", "metric", "sample", "refit", "seed", "k"})
    with service.evaluation_lock:
        return service.engine.evaluate(request.test, **settings, **request.get_query_options()).to_json()


@register_operation("tune", "POST /tune", evaluation.Tuning, needs_solution=True)
def tune_engine(service: Service, request: evaluation.TuneRequest) -> JsonObject:
    """Learn the weights, k and the reuser. Return them as YAML config sections, with the scores. Nothing is changed."""
    with service.evaluation_lock:
        tuned_engine = service.engine.tune(seed=request.seed, best=request.best)
        return tuned_engine.tuning.to_json() | {"yaml": dump_tuned_yaml(tuned_engine)}


@register_operation("learn", "POST /learn", responses.LearnResult, is_write=True)
def learn_case(service: Service, request: requests.LearnRequest) -> JsonObject:
    """Store a problem with its true solution. The next call uses it."""
    result = service.engine.learn(
        request.problem, request.solution, id=request.id, info=request.info, actor=request.actor, reason=request.reason
    )
    return result.to_json()


@register_operation("learn_many", "POST /learn_many", responses.LearnManyResult, is_write=True)
def learn_cases(service: Service, request: requests.LearnManyRequest) -> JsonObject:
    """Store several solved cases, in one revision."""
    result = service.engine.learn_many(
        request.cases,
        on_conflict=request.on_conflict,
        skip_invalid=request.skip_invalid,
        actor=request.actor,
        reason=request.reason,
    )
    return result.to_json()


@register_operation("update_source", "POST /update_source", responses.SourceChanges, is_write=True, is_tool=False)
def update_source(service: Service, request: requests.UpdateSourceRequest) -> JsonObject:
    """Mirror changes that the application made to its own rows, in this server's memory."""
    return service.engine.update_source(request.upserts, request.deletes).to_json()


@register_operation("reload", "POST /reload", responses.SourceChanges, is_write=True, is_tool=False)
def reload_source(service: Service, request: requests.BaseRequest) -> JsonObject:
    """Read the case files or the SQL source again."""
    return service.engine.reload().to_json()


@register_operation("record", "POST /record", responses.IdentifiedAnswer, needs_solution=True, is_write=True)
def record_answer(service: Service, request: requests.RecordRequest) -> JsonObject:
    """Solve a problem, and store the answer as pending until it is confirmed or rejected."""
    answer = _compute_answer(service.engine, request)
    answer_id = service.engine.record(answer, id=request.id, actor=request.actor)
    return {"id": answer_id, **answer.to_json()}


@register_operation("pending", "GET /pending", responses.PendingPage, needs_solution=True)
def list_pending_answers(service: Service, request: requests.PageRequest) -> JsonObject:
    """List the recorded answers that have no outcome yet, oldest first."""
    cases = service.engine.cases
    page = feedback.list_pending_answers(cases, request.limit, request.offset)
    return {"total": feedback.count_pending_answers(cases), "answers": [recorded.to_json() for recorded in page]}


@register_operation("recorded", "GET /answers/{id}", responses.RecordedAnswer, needs_solution=True)
def get_recorded_answer(service: Service, request: requests.IdRequest) -> JsonObject:
    """Get a recorded answer, and its outcome if it has one."""
    return service.engine.recorded(request.id).to_json()


@register_operation("confirm", "POST /confirm", responses.LearnResult, needs_solution=True, is_write=True)
def confirm_answer(service: Service, request: requests.ConfirmRequest) -> JsonObject:
    """Confirm that a recorded answer was correct, or supply the true solution. The case is learned."""
    result = service.engine.confirm(
        request.id, request.solution, info=request.info, actor=request.actor, reason=request.reason
    )
    return result.to_json()


@register_operation("reject", "POST /reject", responses.RecordedAnswer, needs_solution=True, is_write=True)
def reject_answer(service: Service, request: requests.IdChangeRequest) -> JsonObject:
    """Mark a recorded answer as wrong. It is not proposed again for that problem."""
    return service.engine.reject(request.id, actor=request.actor, reason=request.reason).to_json()


@register_operation("cases", "GET /cases", responses.CasePage)
def list_cases(service: Service, request: requests.CasePageRequest) -> JsonObject:
    """List a page of the live cases."""
    cases = service.engine.cases
    rows = cases.listed
    if request.where:
        rows = rows[Filter.read(request.where, cases.table).passes(cases.table)[rows]]
    sort_attribute = None
    if request.sort is not None:
        sort_attribute = cases.schema.get(request.sort)
        if sort_attribute is None:
            raise QueryError(f"sort: no attribute is named {quote(request.sort)}")
    page_rows = select_page(
        cases, rows, request.offset, request.limit, sort_attribute, is_descending=request.descending
    )
    return {"total": len(rows), "cases": serialize_cases(cases, page_rows)}


@register_operation("case", "GET /cases/{id}", responses.TrackedCase)
def get_case(service: Service, request: requests.IdRequest) -> JsonObject:
    """Get one case, and the outcomes of the answers that it supported."""
    revision = service.engine.revision  # first, so that the case is at least this recent
    case = _serialize_case_by_id(service.engine, request.id)
    return {**case, "revision": revision, "track_record": service.engine.track_record(request.id).to_json()}


@register_operation("correct", "PATCH /cases/{id}", responses.Case, is_write=True)
def correct_case(service: Service, request: requests.CorrectRequest) -> JsonObject:
    """Change some of a case's values."""
    case = service.engine.correct(
        request.id,
        request.values,
        actor=request.actor,
        reason=request.reason,
        expected_revision=request.expected_revision,
    )
    return _serialize_case_by_id(service.engine, case.id)


@register_operation("forget", "DELETE /cases/{id}", responses.ForgetResult, is_write=True)
def forget_case(service: Service, request: requests.CaseChangeRequest) -> JsonObject:
    """Remove a case. The case files are not modified, and `undo` restores it."""
    service.engine.forget(
        request.id, actor=request.actor, reason=request.reason, expected_revision=request.expected_revision
    )
    return {"id": request.id}


@register_operation("purge", "POST /purge", responses.PurgeResult, is_write=True, is_tool=False)
def purge_cases(service: Service, request: requests.PurgeRequest) -> JsonObject:
    """Erase cases from the store, its history, the recorded answers and all caches. This cannot be undone."""
    result = service.engine.purge(request.ids, where=request.where, actor=request.actor, reason=request.reason)
    service.chart_cache.clear()
    return result.to_json()


@register_operation("compact", "POST /compact", responses.CompactResult, is_write=True, is_tool=False)
def compact_history(service: Service, request: requests.CompactRequest) -> JsonObject:
    """Drop older history. The live cases, their ids and the outcomes stay."""
    return {"dropped_revisions": service.engine.compact(request.keep_revisions)}


@register_operation("history", "GET /history", list[responses.Event])
def list_history(service: Service, request: requests.HistoryRequest) -> Sequence[JsonObject]:
    """List the latest changes, oldest first, each with its actor, time and reason."""
    return [event.to_json() for event in service.engine.history(request.id, limit=request.limit, before=request.before)]


@register_operation("undo", "POST /undo", responses.Event, is_write=True)
def undo_revision(service: Service, request: requests.UndoRequest) -> JsonObject:
    """Revert one revision."""
    return service.engine.undo(request.revision, actor=request.actor, reason=request.reason).to_json()


@register_operation("schema", "GET /schema", responses.CaseBaseDescription)
def get_schema(service: Service, request: requests.BaseRequest) -> JsonObject:
    """Describe the case base: its attributes, their common values and weights, and an example problem."""
    return describe_case_base(service.engine)


@register_operation("health", "GET /health", responses.Health, is_tool=False)
def check_health(service: Service, request: requests.BaseRequest) -> JsonObject:
    """Check that the store can be read."""
    revision, cases = service.engine.revision, service.engine.context.repository.cases
    return {"status": "ready", "cases": len(cases), "revision": revision, "read_only": service.is_read_only}


@register_operation("weights", "POST /weights", responses.WeightsYaml, is_tool=False)
def format_weights(service: Service, request: requests.WeightsRequest) -> JsonObject:
    """Return the section of the YAML config that sets these weights. Nothing is changed."""
    return {"yaml": dump_weights_yaml(service.engine, request.weights, request.profile)}


@register_operation("charts", "GET /charts", list[responses.Chart], is_tool=False)
def list_charts(service: Service, request: requests.BaseRequest) -> Sequence[JsonObject]:
    """List the report's charts that apply to this case base."""
    return [asdict(spec) for spec in list_chart_specs(service.engine.schema)]


@register_operation("chart", "GET /charts/{name}", responses.Chart, is_tool=False)
def render_chart(service: Service, request: requests.ChartRequest) -> JsonObject:
    """Render one of the report's charts as SVG."""
    engine = service.engine
    spec = find_chart_spec(engine.schema, request.name)
    options = request.model_dump(exclude={"name"}, exclude_none=True)
    with service.chart_locks[spec.name]:  # concurrent requests wait for one rendering
        key = (engine.cases.notes.revision, engine.context.repository.source_version, spec.name, *options.items())
        svg = service.chart_cache.get_or_compute(key, lambda: spec.draw_chart(engine, **options).svg())
    return asdict(spec) | {"svg": svg}


def _serialize_retrieval(matches: Matches, explain: bool) -> JsonObject:
    records = serialize_matches(matches, len(matches))
    if explain:
        for record, match in zip(records, matches, strict=True):
            record["parts"] = match.parts
    return {"matches": records, "notices": matches.notices}


def _compute_answer(engine: Engine, request: requests.QueryRequest) -> Answer:
    return engine.solve(request.query, request.k, **request.get_query_options())


def _validate_match_count(engine: Engine, request: requests.BatchRequest) -> None:
    k = request.k or engine.context.get_cycle(request.profile).phases.retriever.k
    if k * len(request.queries) > requests.MAX_BATCH_MATCHES:
        raise QueryError(
            f"{len(request.queries):,} queries with k = {k:,} is too many matches; "
            f"allowed: {requests.MAX_BATCH_MATCHES:,} in one batch"
        )


def _serialize_case_by_id(engine: Engine, case_id: str) -> JsonObject:
    cases = engine.cases
    row = cases.row_of(case_id)
    if row is None:
        raise UnknownCase(case_id)
    return serialize_case(cases, row)
