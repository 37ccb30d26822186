"""The requests and responses of the `evaluate` and `tune` operations."""

from typing import Annotated, TypedDict

from pydantic import Field, StrictBool, StrictInt

from cbrkit.config.evaluation import MetricName
from cbrkit.server.requests import MAX_BATCH_QUERIES, BaseRequest, SearchRequest, Values

DEFAULT_SAMPLE_SIZE = 5000
MAX_SAMPLE_SIZE = 100_000
MAX_FOLD_COUNT = 20

Seed = Annotated[StrictInt, Field(ge=0, lt=2**32)]


class EvaluateRequest(SearchRequest):
    test: Annotated[list[Values], Field(min_length=1, max_length=MAX_BATCH_QUERIES)] | None = None
    """Solved problems to evaluate on. By default, the engine's own cases are held out."""
    folds: Annotated[StrictInt, Field(ge=2, le=MAX_FOLD_COUNT)] | None = None
    """Cross-validate with this number of folds."""
    group: str | None = None
    """A column whose equal values are held out together; by default the config's."""
    time: str | None = None
    """A column by which each case is answered from earlier cases alone; by default the config's."""
    metric: MetricName | None = None
    """The metric of `score`; by default the config's."""
    sample: Annotated[StrictInt, Field(ge=1, le=MAX_SAMPLE_SIZE)] = DEFAULT_SAMPLE_SIZE
    """The maximum number of cases to score."""
    refit: StrictBool = True
    """Whether to repeat fitting and tuning in each fold. False gives an optimistically biased score."""
    seed: Seed = 0


class TuneRequest(BaseRequest):
    best: Annotated[StrictInt, Field(ge=1, le=10_000)] | None = None
    """Keep only this number of attributes, by information gain."""
    seed: Seed = 0


class Miss(TypedDict):
    id: str
    truth: object
    given: object
    similarity: float | None


class CoveragePoint(TypedDict):
    answered: float
    score: float
    min_probability: float | None


class Evaluation(TypedDict):
    method: str
    cases: int
    answered: float
    metric: str
    score: float
    baseline: float
    attributes: dict[str, dict[str, object]]
    coverage: list[CoveragePoint]
    misses: list[Miss]
    notices: list[str]


class Tuning(TypedDict):
    before: Evaluation
    after: Evaluation
    notices: list[str]
    yaml: str
