"""Evaluation of retrieval against relevance judgements."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, ValidationError, field_validator

from cbrkit.cases import CaseBase
from cbrkit.cases.filters import list_filter_inputs
from cbrkit.cases.model_inputs import parse_query
from cbrkit.core import DataError, Error, Options, quote
from cbrkit.core.plugin import extract_config_issues
from cbrkit.cycle import Cycle
from cbrkit.io.yaml_text import read_yaml
from cbrkit.retrieve import Request


class Judgement(Options):
    """A query, and the cases that are relevant to it."""

    query: dict[str, object]
    relevant: dict[str, Annotated[float, Field(ge=0)]] = Field(description="Ids, or id -> grade; 0 is irrelevant.")

    @field_validator("relevant", mode="before")
    @classmethod
    def _convert_id_list(cls, value: object) -> object:
        return dict.fromkeys(map(str, value), 1) if isinstance(value, list | tuple | set) else value


@dataclass(frozen=True)
class Relevance:
    """Retrieval metrics on the first k matches, averaged over the queries.

    Example:
        >>> relevance = engine.evaluate_retrieval([{"query": {"area": 60}, "relevant": ["3"]}], k=2)
        >>> relevance.recall, relevance.reciprocal_rank
        (1.0, 0.5)
    """

    k: int
    queries: int
    precision: float
    recall: float
    ndcg: float
    """Normalised discounted cumulative gain, with the grades as gains."""
    reciprocal_rank: float

    def to_json(self) -> dict[str, Any]:
        """Return the metrics as JSON values."""
        return asdict(self)


def evaluate_relevance(judgements: object, cycle: Cycle, request: Request) -> Relevance:
    """Score `cycle` on a list of judgements, or on the YAML or JSON file that has one."""
    if isinstance(judgements, str | os.PathLike):
        judgements = read_yaml(Path(judgements)).content
    if isinstance(judgements, str) or not isinstance(judgements, Sequence) or not judgements:
        raise DataError(f"judgements must be a list of mappings with `query` and `relevant`, got {quote(judgements)}")
    query_metrics = []
    for number, raw_judgement in enumerate(judgements, 1):
        try:
            query_metrics.append(_evaluate_judgement(Judgement.model_validate(raw_judgement), cycle, request))
        except ValidationError as error:
            issues = (": ".join([*map(str, key_path), message]) for key_path, message in extract_config_issues(error))
            raise DataError(f"judgement {number}: {'; '.join(issues)}") from None
        except Error as error:
            raise DataError(f"judgement {number}: {error}") from None
    means = {
        name: float(np.mean([getattr(metrics, name) for metrics in query_metrics]))
        for name in ("precision", "recall", "ndcg", "reciprocal_rank")
    }
    return Relevance(request.k, len(query_metrics), **means)


def _evaluate_judgement(judgement: Judgement, cycle: Cycle, request: Request) -> Relevance:
    k = request.k
    grades = _get_positive_grades(judgement, cycle.cases)
    query = parse_query(cycle.cases.table, judgement.query, list_filter_inputs(request.where))
    if request.where:
        request.where.check_query(query.table)
    matches = cycle.retrieve_matches(query, request)
    gains = np.array([grades.get(case_id, 0.0) for case_id in matches.neighbours.ids])
    ideal_gains = np.array(sorted(grades.values(), reverse=True)[:k])
    discounts = 1 / np.log2(np.arange(k) + 2)
    relevant_ranks = np.flatnonzero(gains) + 1
    return Relevance(
        k,
        queries=1,
        precision=len(relevant_ranks) / k,
        recall=len(relevant_ranks) / len(grades),
        ndcg=gains @ discounts[: len(gains)] / (ideal_gains @ discounts[: len(ideal_gains)]),
        reciprocal_rank=1 / relevant_ranks[0] if len(relevant_ranks) else 0,
    )


def _get_positive_grades(judgement: Judgement, cases: CaseBase) -> dict[str, float]:
    for case_id in judgement.relevant:
        if case_id not in cases:
            raise DataError(f"no case has the id {quote(case_id)}")
    if not any(judgement.relevant.values()):
        raise DataError("no case is relevant, so recall is undefined")
    return {case_id: grade for case_id, grade in judgement.relevant.items() if grade}
