"""Request models. They validate the envelope and its limits; the engine validates the attribute values."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, StrictInt, model_validator
from pydantic_core import from_json

from cbrkit.engine import QueryOptions

MAX_BODY_BYTES = 2**22
MAX_BATCH_QUERIES = 1000
MAX_BATCH_MATCHES = 50_000
MAX_K = 1000
MAX_PAGE_SIZE = 1000

# In the published documents, `schemas.py` replaces each of these with a type derived from the case schema.
# All are mappings, because the engine would read a string as a file path where it expects a table.
type Problem = dict[str, object]
type Query = dict[str, object]
type Solution = dict[str, object]
type Info = dict[str, object]
type CaseRecord = dict[str, object]
type Values = dict[str, object]
type Weights = dict[str, Any]
type Where = dict[str, object] | str | list[dict[str, object] | str]


def _parse_json_text(value: object) -> object:
    """Text that is not a JSON object, array or string is an expression."""
    return from_json(value) if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')) else value


# Not `type` aliases, which would become named components of the JSON Schema.
Id = Annotated[str, Field(min_length=1, max_length=1000)]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE_SIZE)]
Offset = Annotated[int, Field(ge=0, le=2**40)]


class BaseRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, use_attribute_docstrings=True)


class LabelledRequest(BaseRequest):
    new_labels: list[str] | None = None
    """If set, a label that no case has and that resembles a common one is an error, unless it is listed here."""


class SearchRequest(LabelledRequest):
    k: Annotated[StrictInt, Field(ge=1, le=MAX_K)] | None = None
    """The number of cases; by default the config's."""
    weights: Weights | None = None
    """Weights by attribute, which override the config's."""
    where: Where | None = None
    """Conditions that a case must meet, such as {"fuel": "diesel", "price": {"le": 9000}}; an expression, such as
    "case.sold < query.sold and abs(case.area / query.area - 1) <= 0.2"; or a list of these."""
    profile: str | None = None
    """One of the config's `profiles`."""

    def get_query_options(self) -> QueryOptions:
        options: QueryOptions = {}
        if self.weights:
            options["weights"] = self.weights
        if self.where:
            options["where"] = self.where
        if self.profile is not None:
            options["profile"] = self.profile
        return options


class QueryRequest(SearchRequest):
    query: Query
    """The new problem. Unknown attributes may be omitted. A value may be a preference: a range or several values."""


class ExplainableQueryRequest(QueryRequest):
    explain: StrictBool = False
    """Add each attribute's contribution to each distance and, to an answer, the explanation as text."""


class SimilarRequest(SearchRequest):
    id: Id
    """The reference case. In `where`, query.NAME is any of its attributes."""
    query: Query | None = None
    """Values or preferences that replace those of the reference case."""
    explain: StrictBool = False
    """Add each attribute's contribution to each distance."""


class RelaxationRequest(SearchRequest):
    query: Query | None = None
    like: Id | None = None
    """The id of a reference case, as for `retrieve_similar`."""


class BatchRequest(SearchRequest):
    queries: Annotated[list[Problem], Field(max_length=MAX_BATCH_QUERIES)]


class SolveBatchRequest(BatchRequest):
    matches: StrictBool = True
    """If false, the cases are listed only by id and the votes are omitted, which is much faster."""
    level: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The coverage of `interval`; by default 0.9. A plugin reuser is calibrated only if this is set."""


class PlausibleRequest(QueryRequest):
    level: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """The target probability that the true solution is among the plausible values."""


class CompareRequest(QueryRequest):
    ids: Annotated[list[Id], Field(min_length=2, max_length=2)]


class RivalRequest(QueryRequest):
    to: Where | None = None
    """Conditions on the other solution, written as in `where`. By default, any that is clearly different."""


class CounterfactualRequest(RivalRequest):
    fixed: list[str] = []
    """Attributes that must not change."""


class WeightsRequest(BaseRequest):
    weights: Weights
    profile: str | None = None


class WriteRequest(BaseRequest):
    actor: Annotated[str, Field(max_length=200)] = "service"
    """The actor to record in the history."""


class ChangeRequest(WriteRequest):
    reason: Annotated[str, Field(max_length=2000)] = ""
    """The reason to record in the history."""


class LearnRequest(ChangeRequest, LabelledRequest):
    problem: Problem
    solution: Solution | None = None
    id: Id | None = None
    """With an id, the request is idempotent."""
    info: Info | None = None


class LearnManyRequest(ChangeRequest):
    cases: list[CaseRecord]
    """Solved cases, each with its values and optionally its id."""
    on_conflict: Literal["error", "update", "skip"] = "error"
    """What to do with a row that differs from the case with its id."""
    skip_invalid: StrictBool = False
    """Report an invalid row in `errors` and go on, instead of failing."""


class UpdateSourceRequest(BaseRequest):
    upserts: list[CaseRecord] = []
    """Whole rows, each with its id."""
    deletes: list[Id] = []


class RecordRequest(QueryRequest, WriteRequest):
    id: Id | None = None
    """By default, an id is generated."""


class IdRequest(BaseRequest):
    id: Id


class IdChangeRequest(ChangeRequest, IdRequest):
    pass


class ConfirmRequest(IdChangeRequest, LabelledRequest):
    solution: Solution | None = None
    """The true solution, if it is not the recorded one."""
    info: Info | None = None


class CaseChangeRequest(IdChangeRequest):
    expected_revision: Annotated[int, Field(ge=0, le=2**53)] | None = None
    """The `revision` at which the case was read. The request fails if the case has changed since."""


class CorrectRequest(CaseChangeRequest, LabelledRequest):
    values: Values
    """New values by attribute; null removes one."""


class PurgeRequest(ChangeRequest):
    ids: Annotated[list[Id], Field(min_length=1)] | None = None
    """The ids of live or forgotten cases."""
    where: Where | None = None
    """Instead of `ids`, conditions that the cases to erase meet."""


class CompactRequest(BaseRequest):
    keep_revisions: Annotated[StrictInt, Field(ge=0, le=2**53)] = 1000
    """The number of latest revisions to keep."""


class UndoRequest(ChangeRequest):
    revision: Annotated[StrictInt, Field(ge=1, le=2**53)] | None = None
    """By default, the latest revision that has not been undone."""


class PageRequest(BaseRequest):
    offset: Offset = 0
    limit: Limit = 50


class CasePageRequest(PageRequest):
    new_labels: list[str] | None = None
    """As in a query. Repeat the parameter for each label."""
    where: Annotated[Where | None, BeforeValidator(_parse_json_text)] = None
    """Conditions that a case must meet."""
    sort: str | None = None
    """The attribute to sort by. By default, insertion order."""
    descending: bool = False


class HistoryRequest(BaseRequest):
    id: Id | None = None
    """Only the revisions that changed this case."""
    limit: Limit = 50
    """The number of latest revisions."""
    before: Annotated[int, Field(ge=1, le=2**53)] | None = None
    """Only lower revisions. For the preceding page, pass the first revision of a page."""


class ChartRequest(BaseRequest):
    name: str
    x: str | None = None
    """For `regions`, the attribute on the horizontal axis."""
    y: str | None = None
    """For `regions`, the attribute on the vertical axis."""
    k: Annotated[int, Field(ge=1, le=100)] | None = None

    @model_validator(mode="after")
    def _validate_options(self) -> Self:
        if self.name != "regions" and any(option is not None for option in (self.x, self.y, self.k)):
            raise ValueError("x, y and k apply only to the chart `regions`")
        return self
