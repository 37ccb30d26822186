"""The results of `solve` and `solve_many`."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn, overload

import numpy as np

from cbrkit.cases import Column, Query, Table
from cbrkit.cases.filters import Where
from cbrkit.cases.preferences import get_preferences
from cbrkit.core import Bools, Floats, Objects, QueryError
from cbrkit.cycle import BatchResult, Cycle, CycleResult
from cbrkit.cycle.batch import get_answered_mask
from cbrkit.engine.evidence import DEFAULT_LEVEL, ArrowTable, BatchEvidence
from cbrkit.engine.notices import RowNotices, describe_queries, describe_query
from cbrkit.explain import Comparison, Counterfactual, Explanation, Rival, compare
from cbrkit.explain.contrastive import find_rival
from cbrkit.explain.counterfactual import find_counterfactual
from cbrkit.explain.serialization import serialize_answer
from cbrkit.learning.confidence import ConfidenceEstimator
from cbrkit.learning.confidence.query_patterns import get_nearest_distance
from cbrkit.learning.confidence.results import QueryConfidence, TableConfidence
from cbrkit.learning.confidence.votes import has_vectorised_votes
from cbrkit.retrieve import Match, Matches
from cbrkit.reuse import ClassProbabilities, Proposal, Suggestion
from cbrkit.reuse.confidence import Probabilities

MAX_LISTED_CLASSES = 32


def generate_id() -> str:
    """Return a random id. It comes from the operating system, so forked processes do not repeat each other."""
    return os.urandom(8).hex()


class Answer[Solution = Any]:
    """A solution, or the reason for none, with the cases behind it.

    Everything that an answer computes on demand uses the revision of the cases on which it was solved.

    Example:
        >>> answer = engine.solve({"area": 60})
        >>> answer.solution
        {'band': 'low'}
        >>> [match.case.id for match in answer.matches]
        ['2', '3', '1']
    """

    def __init__(self, result: CycleResult, cycle: Cycle, confidence: ConfidenceEstimator) -> None:
        self.query: Query = result.query
        """The parsed query, as a read-only mapping."""
        self._result = result
        self._proposal = result.proposal
        self._cycle = cycle
        self._confidence = confidence

    @cached_property
    def id(self) -> str:
        """A unique id, under which `Engine.record` stores this answer."""
        return generate_id()

    @property
    def solution(self) -> Solution | None:
        """The values by attribute name, or the application's model. None if the engine abstains."""
        values = self._proposal.solution
        return None if values is None else self._cycle.cases.schema.present("solution", values)

    @property
    def reason(self) -> str | None:
        """Why the engine abstains, or None."""
        return self._proposal.reason

    @property
    def votes(self) -> Mapping[str, Mapping[Any, float]]:
        """Categorical attribute -> value -> raw share of the vote. For confidence, see `probabilities`."""
        return dict(self._proposal.votes)

    @cached_property
    def probabilities(self) -> Probabilities:
        """Categorical attribute -> value -> probability, the largest first. It is empty if no case voted.

        The probabilities are calibrated on held-out cases, at the first access.
        """
        return self._assess_vote().probabilities

    @property
    def expected_costs(self) -> Mapping[Any, float]:
        """With `costs`: class -> the expected cost of answering it, the least first."""
        return dict(self._proposal.expected_costs or {})

    def _assess_vote(self) -> QueryConfidence:
        result = self._detailed_result
        vote = result.vote or result.proposal
        return self._confidence.assess_vote(self._cycle, self.query, result.request, vote, self.matches.neighbours)

    def _list_probabilities(self) -> Probabilities:
        """Return the probabilities that JSON and explanations show."""
        return self._assess_vote().compute_probabilities(MAX_LISTED_CLASSES) if has_listed_probabilities(self) else {}

    @property
    def tied(self) -> bool:
        """Whether another value had an equal share."""
        return self._proposal.tied

    @property
    def spread(self) -> Mapping[str, float]:
        """Numeric attribute -> the weighted standard deviation of the voters' values."""
        return self.proposal.spread if self._proposal.spread else {}

    @property
    def suggestions(self) -> Sequence[Suggestion]:
        """The neighbours' distinct solutions, best first, if the reuser ranks them."""
        return self.proposal.alternatives

    @property
    def k(self) -> int:
        """The number of neighbours that was requested."""
        return self._result.request.k

    @cached_property
    def _detailed_result(self) -> CycleResult:
        return self._cycle.expand_aggregated_result(self._result)

    @cached_property
    def proposal(self) -> Proposal:
        """The outcome of reuse and revise, with each voter's support."""
        proposal = self._detailed_result.proposal
        return replace(proposal, votes=dict(proposal.votes), confidence=None)

    @cached_property
    def matches(self) -> Matches[Any, Solution]:
        """The voters, nearest first: k of them, or more if several tie for rank k."""
        return self._result.build_matches()

    @cached_property
    def notices(self) -> list[str]:
        """Warnings to read before relying on the answer."""
        result = self._result
        nearest_distance = get_nearest_distance(result) if len(result.candidates.points) else None
        return describe_query(self._cycle, self._confidence, result.request, self.query, nearest_distance)

    def plausible(self, level: float = 0.9) -> dict[str, Any]:
        """Return a conformal prediction set or interval for each solution attribute.

        Args:
            level: The share of queries for which the result must contain the true value.

        Returns:
            By attribute name, a (low, high) interval, or the set of the most probable values. Their `probabilities`
            add up to at least `level`.

        Raises:
            QueryError: `level` is not between 0 and 1, or there are too few cases to calibrate it.

        Example:
            >>> engine.solve({"area": 45}).plausible(0.75)
            {'band': {'low'}}
        """
        return self._assess_vote().predict_sets(self._proposal.solution, level)

    def explain(self) -> Explanation:
        """Explain the answer by its voters, their shares, and each attribute's part in each distance.

        Returns:
            The explanation, which prints as text and renders as HTML in a notebook.

        Example:
            >>> engine.solve({"area": 60}).explain().voters[0].match.case.id
            '2'
        """
        return Explanation.of(self.proposal, self.matches, self.k, self.notices, self._list_probabilities())

    def compare(self, first: Match | str, second: Match | str) -> Comparison:
        """Explain why one of two cases ranks above the other.

        Args:
            first: A match, or the id of any live case.
            second: The other one.

        Returns:
            The two cases in rank order, with each attribute's part in the difference.

        Raises:
            UnknownCase: No live case has one of the ids.

        Example:
            >>> engine.solve({"area": 60}).compare("4", "2").nearer.case.id
            '2'
        """
        return compare(self.matches, first, second)

    def rival(self, to: Where | None = None) -> Rival | None:
        """Find the nearest unlike neighbour: the nearest case with another solution.

        Args:
            to: Conditions on that solution, written like `where`. By default, any clearly different solution.

        Returns:
            That case, compared with the nearest one that supports the answer. None if there is no such case.

        Raises:
            QueryError: `to` is invalid, or names an attribute outside the solution.

        Example:
            >>> engine.solve({"area": 60}).rival().match.case.solution
            {'band': 'high'}
        """
        return find_rival(self._cycle, self._detailed_result, to)

    def counterfactual(
        self, to: Where | None = None, fixed: Collection[str] = ()
    ) -> Counterfactual[Answer[Solution]] | None:
        """Search for the smallest change to the query that gives another answer.

        Args:
            to: Conditions on the new solution, written like `where`. By default, any clearly different solution.
            fixed: The names of the attributes that must not change.

        Returns:
            The change and the new answer, or None if the search found none.

        Raises:
            QueryError: `to` or `fixed` is invalid, or the answer already meets `to`.

        Example:
            >>> engine.solve({"area": 60}).counterfactual().answer.solution
            {'band': 'high'}
        """

        if get_preferences(self.query):
            raise QueryError("a counterfactual changes single values, but the query has a range or several values")

        def create_answer(result: CycleResult) -> Answer[Solution]:
            return Answer(result, self._cycle, self._confidence)

        return find_counterfactual(self._cycle, self._detailed_result, create_answer, to, fixed)

    def to_json(self) -> dict[str, Any]:
        """Convert the answer to JSON values.

        Returns:
            The object that the CLI and the REST service return. It lists at most k matches, and counts the voters.

        Example:
            >>> engine.solve({"area": 60}).to_json()["solution"]
            {'band': 'low'}
        """
        proposal = self._detailed_result.proposal  # the copy in `self.proposal` would slow every request
        return serialize_answer(proposal, self.matches, self.k, self.notices, self._list_probabilities())

    def __reduce__(self) -> tuple[type[Answer], tuple[object, ...]]:
        proposal = replace(self.proposal, support=None, adaptations=(), alternatives=tuple(self.suggestions))
        state = {
            "id": self.id,
            "k": self.k,
            "query": dict(self.query),
            "solution": self.solution,
            "notices": self.notices,
            "probabilities": self.probabilities if has_listed_probabilities(self) else {},
            "matches": self.matches[: self.k],
            "proposal": proposal,
            "_proposal": proposal,
            "_explanation_text": str(self.explain()),
            "_json": self.to_json(),
        }
        return _UnpickledAnswer, (state,)

    def _repr_html_(self) -> str:
        return self.explain()._repr_html_()

    def __repr__(self) -> str:
        return f"Answer({self.solution!r})" if self.reason is None else f"Answer(None, reason={self.reason!r})"


def has_listed_probabilities(answer: Answer) -> bool:
    """Return whether output shows the probabilities of `answer` without being asked for them.

    A plugin reuser may be slow or have side effects, so only an explicit request runs it on held-out cases.
    """
    cycle, vote = answer._cycle, answer._result.vote or answer._proposal
    if answer._confidence.needs_refitting and not cycle.supports_refitting:
        return False
    return bool(vote.votes) and (cycle.phases.needs_confidence or has_vectorised_votes(cycle))


def get_cycle_result(answer: Answer) -> CycleResult | None:
    """Return the data behind `answer`, or None if it was unpickled."""
    return None if isinstance(answer, _UnpickledAnswer) else answer._result


class _UnpickledAnswer(Answer):
    """An answer's values and its k nearest matches, without the case base."""

    # Class attributes mask the base class's properties, so that the instance's own values are read.
    solution: Any = None
    k = 0
    _repr_html_: Any = None
    _explanation_text: Any
    _json: dict[str, Any]

    def __init__(self, state: Mapping[str, object]) -> None:
        vars(self).update(state)

    def __reduce__(self) -> tuple[type[Answer], tuple[object, ...]]:
        return _UnpickledAnswer, (vars(self),)

    def explain(self) -> Any:
        return self._explanation_text

    def to_json(self) -> dict[str, Any]:
        return deepcopy(self._json)

    def _raise_unavailable(self, *arguments: object, **options: object) -> NoReturn:
        raise QueryError("this method needs the case base, which a pickled answer lacks; solve `answer.query` again")

    plausible = compare = rival = counterfactual = _raise_unavailable


class Answers[Solution = Any](Sequence[Answer[Solution]]):
    """The answers to a table of queries. The solution columns are computed at once, and each `Answer` on demand.

    Example:
        >>> answers = engine.solve_many({"area": [45, 115]})
        >>> answers.solutions["band"].tolist()
        ['low', 'high']
        >>> answers[1].matches[0].case.id
        '6'
    """

    def __init__(
        self,
        table: Table,
        create_answer: Callable[[int], Answer[Solution]],
        errors: Mapping[int, str],
        notices: Sequence[str] = (),
        compute_row_notices: Callable[[], RowNotices] = dict,
        assess_votes: Callable[[], TableConfidence] | None = None,
        batch: BatchResult | None = None,
    ) -> None:
        self.table = table
        """The queries with their solutions."""
        self.errors = errors
        """The error message of each invalid query, by row index from 0."""
        self.notices = notices
        """Warnings about the table as a whole."""
        self._create_answer = create_answer
        self._compute_row_notices = compute_row_notices
        self._assess_votes = assess_votes
        self._batch = batch

    @cached_property
    def _confidence(self) -> TableConfidence:
        if self._assess_votes is None:
            raise QueryError("calibration needs the case base, which pickled answers lack; solve the queries again")
        return self._assess_votes()

    @cached_property
    def probabilities(self) -> Mapping[str, ClassProbabilities]:
        """Categorical attribute -> value -> the column of its `Answer.probabilities`. They are computed in bulk."""
        return self._confidence.probabilities

    @cached_property
    def solution_probabilities(self) -> dict[str, Floats]:
        """Categorical attribute -> the probability of each row's solution, or NaN for a row without one."""
        return {
            name: np.where(self.answered, probabilities.select_values(self.table.column(name)), np.nan)
            for name, probabilities in self.probabilities.items()
        }

    def compute_intervals(self, level: float = 0.9) -> dict[str, tuple[Column, Column]]:
        """Compute the intervals of `Answer.plausible` for all rows at once.

        Args:
            level: The share of queries for which the interval must contain the true value.

        Returns:
            For each numeric solution attribute, the low and the high bounds. They are missing without a solution.

        Raises:
            QueryError: `level` is not between 0 and 1, or there are too few cases to calibrate it.

        Example:
            >>> config = {"problem": {"area": "number"}, "solution": {"rent": "number"}}
            >>> rents = cbrkit.load(config, cases={"area": range(20), "rent": [500] * 20})
            >>> low, high = rents.solve_many({"area": [4.5]}).compute_intervals(0.9)["rent"]
            >>> low.values().tolist(), high.values().tolist()
            ([500.0], [500.0])
        """
        intervals = {}
        for attribute in self.table.schema.solution:
            if attribute.numeric:
                lows, highs = self._confidence.compute_intervals(self.table.column(attribute), level).T
                intervals[attribute.name] = Column(self.table, attribute, lows), Column(self.table, attribute, highs)
        return intervals

    def to_table(self, level: float = DEFAULT_LEVEL) -> ArrowTable:
        """Tabulate the answers with their evidence.

        Args:
            level: The share of queries for which an interval must contain the true value.

        Returns:
            An Arrow table with a row per query: the solution attributes; `NAME_probability` for each categorical
            one, and `NAME_low` and `NAME_high` for each numeric one; the nearest voter's `similarity`; the
            `case_ids` of the k nearest voters; the `reason` for no solution; and the `notices`. With too few cases
            to calibrate `level`, the intervals are null and a warning is logged.

        Raises:
            QueryError: `level` is not between 0 and 1, or the answers were pickled.

        Example:
            >>> engine.solve_many({"area": [45, 115]}).to_table().select(["band", "case_ids"]).to_pylist()[0]
            {'band': 'low', 'case_ids': ['1', '2', '3']}
        """
        return collect_evidence(self, level, is_calibration_requested=True).build_arrow_table()

    @cached_property
    def row_notices(self) -> dict[int, list[str]]:
        """The `Answer.notices` of each row that has any, by row index from 0. They are computed in bulk."""
        return self._compute_row_notices()

    @cached_property
    def _id(self) -> str:
        return generate_id()

    @cached_property
    def solutions(self) -> dict[str, Objects]:
        """The column of each solution attribute. Without an answer, a number is NaN and any other value None."""
        return {attribute.name: self.table.column(attribute).array() for attribute in self.table.schema.solution}

    @property
    def answered(self) -> Bools:
        """The mask of the rows that have a solution."""
        return get_answered_mask(self.table)

    def __len__(self) -> int:
        return len(self.table)

    @overload
    def __getitem__(self, index: int) -> Answer[Solution]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Answer[Solution]]: ...
    def __getitem__(self, index: int | slice) -> Answer[Solution] | list[Answer[Solution]]:
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        row = range(len(self))[index]
        answer = self._create_answer(row)
        answer.id = f"{self._id}-{row}"
        return answer

    def __iter__(self) -> Iterator[Answer[Solution]]:
        return (self[row] for row in range(len(self)))

    def __reduce__(self) -> tuple[object, ...]:
        return (
            Answers,
            (self.table, list(self).__getitem__, self.errors, self.notices),
            {"_id": self._id, "row_notices": self.row_notices} | self._get_computed_probabilities(),
        )

    def _get_computed_probabilities(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name == "probabilities"}

    def __repr__(self) -> str:
        return f"<{len(self):,} answers>"


def collect_evidence(answers: Answers, level: float, *, is_calibration_requested: bool) -> BatchEvidence:
    """Return the evidence that the outputs of `answers` show."""
    if answers._batch is None:
        raise QueryError("the evidence needs the case base, which pickled answers lack; solve the queries again")
    return BatchEvidence(answers, answers._batch, level, is_calibration_requested=is_calibration_requested)


def create_answers(batch: BatchResult, confidence: ConfidenceEstimator, notices: Sequence[str]) -> Answers:
    """Wrap the result of a batch."""
    compute_row_notices = partial(
        describe_queries, batch.cycle, confidence, batch.request, batch.table, batch.nearest_distances, batch.errors
    )
    return Answers(
        batch.table,
        lambda row: Answer(batch.get_result(row), batch.cycle, confidence),
        batch.errors,
        notices,
        compute_row_notices,
        lambda: confidence.assess_batch(batch),
        batch,
    )
