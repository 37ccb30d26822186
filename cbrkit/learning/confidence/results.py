"""Applies a calibration to the vote of one query, or to the votes of a batch."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from numbers import Real

import numpy as np

from cbrkit.cases import Attribute, Column, Query, Table
from cbrkit.core import Floats, Ints, QueryError, quote
from cbrkit.cycle.rejections import restricts_solution
from cbrkit.learning.confidence.calibration import Calibration, PatternModels
from cbrkit.learning.confidence.class_model import predict_probabilities
from cbrkit.learning.confidence.votes import VoteTable, count_voters, get_vote_shares, is_exact_vote
from cbrkit.retrieve import Neighbours, Request
from cbrkit.reuse import AttributeValues, Proposal
from cbrkit.reuse.confidence import ClassProbabilities, Probabilities

type PredictionSet = set[Hashable] | tuple[object, object]
"""A set of categories, or a (low, high) interval."""


def validate_level(level: object) -> float:
    if isinstance(level, bool) or not isinstance(level, Real) or not 0 < float(level) < 1:
        raise QueryError(f"level must be a number between 0 and 1, such as 0.9, got {quote(level)}")
    return float(level)


class QueryConfidence:
    """The confidence in one query's `vote`, which is the reuser's proposal from the unpooled `neighbours`."""

    __slots__ = ("_calibration", "_neighbours", "_query", "_request", "_vote")

    def __init__(
        self, calibration: Calibration, query: Query, request: Request, vote: Proposal, neighbours: Neighbours
    ) -> None:
        self._calibration = calibration
        self._query = query
        self._request = request
        self._vote = vote
        self._neighbours = neighbours

    @property
    def probabilities(self) -> Probabilities:
        return self.compute_probabilities(None)

    def compute_probabilities(self, max_count: int | None) -> Probabilities:
        """Return the probabilities of at most `max_count` classes per attribute."""
        vote, neighbours, where = self._vote, self._neighbours, self._request.where
        probabilities: Probabilities = {}
        if vote.solution is None:
            return probabilities
        for attribute in neighbours.cases.schema.solution:
            if not attribute.numeric:
                probabilities[attribute.name] = (
                    self._get_models()
                    .class_models[attribute.name]
                    .predict_one(
                        get_vote_shares(vote, attribute),
                        neighbours.distances.item(0),
                        count_voters(vote, neighbours),
                        max_count,
                        is_exact=is_exact_vote(vote, neighbours),
                        voted_only=where is not None and restricts_solution(where, attribute),
                    )
                )
        return probabilities

    def compute_interval(self, attribute: Attribute, solution: AttributeValues, level: float) -> tuple[float, float]:
        centres = np.array([self._query.table.encode(attribute, solution[attribute.name])])
        spreads = np.array([self._vote.spread.get(attribute.name, 0.0)])
        model = self._get_models().interval_models[attribute.name]
        ((low, high),) = model.predict_intervals(self._neighbours.cases, attribute, centres, spreads, level).tolist()
        return low, high

    def predict_sets(self, solution: AttributeValues | None, level: float) -> dict[str, PredictionSet]:
        """Return each attribute's prediction set. An interval surrounds `solution`, or else the vote's result."""
        level = validate_level(level)
        cases, probabilities = self._neighbours.cases, self.probabilities
        solution = solution or self._vote.solution
        prediction_sets: dict[str, PredictionSet] = {}
        for attribute in cases.schema.solution:
            name = attribute.name
            if attribute.numeric:
                span = cases.spans[:, attribute.slot].tolist()
                low, high = self.compute_interval(attribute, solution, level) if solution else span
                prediction_sets[name] = cases.table.decode(attribute, low), cases.table.decode(attribute, high)
            elif solution:
                prediction_sets[name] = self._get_models().set_models[name].predict_set(probabilities[name], level)
            else:
                prediction_sets[name] = set(self._calibration.class_counts[name])
        return prediction_sets

    def _get_models(self) -> PatternModels:
        return self._calibration.get_models(self._request, self._query.table.cells[0])


class TableConfidence:
    """The confidence in the `votes` of a table of queries."""

    def __init__(
        self,
        calibration: Calibration,
        queries: Table,
        request: Request,
        votes: VoteTable,
        rows_with_rejections: Sequence[int] = (),
    ) -> None:
        self._calibration = calibration
        self._queries = queries
        self._request = request
        self._votes = votes
        self._rows_with_rejections = rows_with_rejections

    @cached_property
    def probabilities(self) -> Mapping[str, ClassProbabilities]:
        solution = self._queries.schema.solution
        return {
            attribute.name: self._predict_probabilities(attribute) for attribute in solution if not attribute.numeric
        }

    def compute_intervals(self, column: Column, level: float) -> Floats:
        level = validate_level(level)
        attribute = column.attribute
        intervals = np.full((len(column.cells), 2), np.nan)
        for models, rows in self._groups:
            intervals[rows] = models.interval_models[attribute.name].predict_intervals(
                self._calibration.cases, attribute, column.cells[rows], self._votes.spreads[attribute.name][rows], level
            )
        return intervals

    @cached_property
    def _groups(self) -> list[tuple[PatternModels, Ints]]:
        """The rows that have a vote, grouped by their models."""
        calibration, cells = self._calibration, self._queries.cells
        groups = calibration.group_queries(self._queries, self._votes.voted_rows)
        return [(calibration.get_models(self._request, cells[rows[0]]), rows) for rows in groups]

    def _predict_probabilities(self, attribute: Attribute) -> ClassProbabilities:
        name, where = attribute.name, self._request.where
        voted_only = np.full(len(self._queries), where is not None and restricts_solution(where, attribute))
        voted_only[list(self._rows_with_rejections)] = True
        votes = self._votes.get_class_votes(name)
        groups = [(models.class_models[name], rows) for models, rows in self._groups]
        return predict_probabilities(self._calibration.class_counts[name], votes, groups, voted_only)
