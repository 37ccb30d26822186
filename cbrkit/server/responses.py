"""Response models, from which pydantic generates the OpenAPI and MCP schemas.

They are TypedDicts because an optional key is absent, not null. Responses are not validated at run time; the tests
validate each one against the OpenAPI document.
"""

from typing import Literal, NotRequired, TypedDict

from cbrkit.server.requests import Info, Problem, Query, Solution


class ErrorResponse(TypedDict):
    detail: str
    new_label: NotRequired[str]


class Case(TypedDict):
    id: str
    problem: Problem
    solution: Solution
    info: Info


class Adjustment(TypedDict):
    attribute: str
    cause: str | None
    amount: float | None
    text: str


class Match(Case):
    similarity: float
    distance: float
    local: dict[str, float]
    share: NotRequired[float | None]
    parts: NotRequired[dict[str, float]]
    adapted: NotRequired[Solution]
    adjustments: NotRequired[list[Adjustment]]


class Matches(TypedDict):
    matches: list[Match]
    reason: NotRequired[str | None]
    notices: list[str]


class Relaxation(TypedDict):
    conditions: list[str]
    case_count: int


class Relaxations(TypedDict):
    relaxations: list[Relaxation]


class Suggestion(TypedDict):
    solution: Solution
    share: float
    cases: list[str]


class TieGroup(TypedDict):
    solution: Solution
    count: int


class Tie(TypedDict):
    count: int
    similarity: float
    groups: list[TieGroup]
    text: str


class AnswerSummary(TypedDict):
    solution: Solution | None
    reason: str | None
    notices: list[str]


class Answer(AnswerSummary):
    probabilities: dict[str, dict[str, float]]
    votes: dict[str, dict[str, float]]
    expected_costs: NotRequired[dict[str, float]]
    spread: dict[str, float]
    tied: bool
    remarks: list[str]
    voters: int
    tie: Tie | None
    matches: list[Match]
    suggestions: NotRequired[list[Suggestion]]
    explanation: NotRequired[str]


class BatchSummary(AnswerSummary):
    probability: dict[str, float]
    interval: dict[str, list[object]]
    similarity: float | None
    case_ids: list[str]


class BatchAnswer(Answer, BatchSummary):
    pass


class IdentifiedAnswer(Answer):
    id: str


class PlausibleValues(TypedDict):
    level: float
    plausible: dict[str, list[object]]


class Comparison(TypedDict):
    nearer: Match
    farther: Match
    lead: dict[str, float]
    explanation: str


class Rival(Comparison):
    match: Match


class Counterfactual(TypedDict):
    changes: dict[str, dict[Literal["from", "to"], object]]
    query: Problem
    distance: float
    answer: Answer
    explanation: str


class LearnResult(TypedDict):
    retained: bool
    case: Case
    reason: str
    lacks: list[str]
    notices: NotRequired[list[str]]


class RowError(TypedDict):
    row: int
    message: str


class LearnManyResult(TypedDict):
    retained_count: int
    updated_count: int
    declined_count: int
    skipped_count: int
    ids: list[str | None]
    forgotten: list[str]
    errors: list[RowError]
    notices: list[str]
    revision: int | None


class SourceChanges(TypedDict):
    source_count: int
    case_count: int


class RecordedAnswer(TypedDict):
    id: str
    status: Literal["pending", "confirmed", "corrected", "rejected"]
    problem: Problem
    solution: Solution | None
    truth: Solution | None
    time: str
    actor: str
    reason: str | None


class PendingPage(TypedDict):
    total: int
    answers: list[RecordedAnswer]


class CasePage(TypedDict):
    total: int
    cases: list[Case]


class TrackedCase(Case):
    track_record: dict[str, float | None]
    revision: int


class ForgetResult(TypedDict):
    id: str


class PurgeResult(TypedDict):
    ids: list[str]
    source_ids: list[str]
    answer_ids: list[str]
    notices: list[str]


class CompactResult(TypedDict):
    dropped_revisions: int


class CaseChange(TypedDict):
    id: str
    change: str
    before: dict[str, object] | None
    after: dict[str, object] | None


class Event(TypedDict):
    revision: int
    time: str
    actor: str
    action: str
    reason: str
    undone_by: int | None
    changes: list[CaseChange]


class Health(TypedDict):
    status: Literal["ready"]
    cases: int
    revision: int
    read_only: bool


class Attribute(TypedDict):
    name: str
    path: list[str]
    role: Literal["problem", "solution", "info"]
    inputs: list[str]
    type: str
    json_type: str | None
    ordered: bool
    values: list[object]
    closed: bool
    span: list[object] | None


class CaseBaseDescription(TypedDict):
    name: str
    attributes: list[Attribute]
    weights: dict[str, float]
    k: int
    profiles: dict[str, dict[str, object]]
    filter_inputs: list[str]
    example: Query | None
    notices: list[str]


class WeightsYaml(TypedDict):
    yaml: str


class Chart(TypedDict):
    name: str
    title: str
    caption: str
    svg: NotRequired[str]
