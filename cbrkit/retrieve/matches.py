"""Retrieved cases as users see them. The Python objects are created on access."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np

from cbrkit.cases import Case, CaseBase, Query, Table
from cbrkit.core import Floats, Ints, Objects, QueryError
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.neighbours import Neighbours
from cbrkit.retrieve.request import Form
from cbrkit.similarity import Metric

MAX_RANKING_SIZE = 500_000_000
PAGE_SIZE = 64  # matches whose local distances are computed together
MAX_REPR_MATCHES = 10


class Match[Problem = Any, Solution = Any]:
    """A retrieved case, and how near it is to the query.

    Example:
        >>> match = engine.retrieve({"area": 60})[0]
        >>> match.case.id, match.similarity, match.parts
        ('2', 0.9375, {'area': 0.0625})
    """

    def __init__(self, matches: Matches[Problem, Solution], entry: int) -> None:
        self._matches = matches
        self._entry = entry
        self.distance = float(matches.neighbours.distances[entry])
        """The global distance, in [0, 1]."""
        self.similarity = 1 - self.distance
        """The global similarity: 1 - `distance`."""

    @cached_property
    def case(self) -> Case[Problem, Solution]:
        """The retrieved case."""
        return self._matches.neighbours.case(self._entry)

    @property
    def local(self) -> dict[str, float]:
        """Each compared attribute's similarity."""
        distances, weights = self._matches.page(self._entry)
        return self._key_by_name(1 - distances[self._entry % PAGE_SIZE], weights[0])

    @property
    def parts(self) -> dict[str, float]:
        """Each compared attribute's contribution to the distance. They add up to it."""
        distances, weights = self._matches.page(self._entry)
        rows = [self._entry % PAGE_SIZE]
        contributions = self._matches.metric.similarity.aggregate.parts(distances[rows], weights[rows])
        return self._key_by_name(contributions[0], weights[0])

    def _key_by_name(self, values: Floats, weights: Floats) -> dict[str, float]:
        attributes = self._matches.metric.cases.schema.problem
        entries = zip(attributes, values.tolist(), weights.tolist(), strict=True)
        return {attribute.name: value for attribute, value, weight in entries if weight}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Match) and (self.case, self.distance) == (other.case, other.distance)

    def __hash__(self) -> int:
        return hash((self.case.id, self.distance))

    def __repr__(self) -> str:
        return f"Match(id={self.case.id!r}, similarity={self.similarity:.6g})"

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _UnpickledMatch, (self.case, self.distance, self.local, self.parts)


class _UnpickledMatch[Problem, Solution](Match[Problem, Solution]):
    """The values of a match, without the case base."""

    def __init__(
        self, case: Case[Problem, Solution], distance: float, local: dict[str, float], parts: dict[str, float]
    ) -> None:
        self.case = case
        self.distance = distance
        self.similarity = 1 - distance
        self._local = local
        self._parts = parts

    @property
    def local(self) -> dict[str, float]:
        return dict(self._local)

    @property
    def parts(self) -> dict[str, float]:
        return dict(self._parts)


class Matches[Problem = Any, Solution = Any](Sequence[Match[Problem, Solution]]):
    """One query's matches, nearest first. It is pickled as a list.

    Args:
        metric: The metric of the distances.
        query: The query.
        neighbours: The query's neighbours.

    Example:
        >>> engine.retrieve({"area": 60}, k=2)
        [Match(id='2', similarity=0.9375), Match(id='3', similarity=0.875)]
    """

    compute_notices: Callable[[Matches], list[str]] | None = None

    def __init__(self, metric: Metric, query: Query, neighbours: Neighbours) -> None:
        self.metric = metric
        self.query = query
        self.neighbours = neighbours
        self._pages: dict[int, tuple[Floats, Floats]] = {}

    @cached_property
    def notices(self) -> list[str]:
        """From `Engine.retrieve`, the warnings about the query, such as a label that no case has."""
        return self.compute_notices(self) if self.compute_notices else []

    def __len__(self) -> int:
        return len(self.neighbours)

    @overload
    def __getitem__(self, index: int) -> Match[Problem, Solution]: ...
    @overload
    def __getitem__(self, index: slice) -> list[Match[Problem, Solution]]: ...
    def __getitem__(self, index: int | slice) -> Match[Problem, Solution] | list[Match[Problem, Solution]]:
        entries = range(len(self))[index]
        return Match(self, entries) if isinstance(entries, int) else [Match(self, entry) for entry in entries]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        omitted_count = len(self) - MAX_REPR_MATCHES
        suffix = f", and {omitted_count} more" if omitted_count > 0 else ""
        return f"[{', '.join(map(repr, self[:MAX_REPR_MATCHES]))}{suffix}]"

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return list, (list(self),)

    def page(self, entry: int) -> tuple[Floats, Floats]:
        """Compute the local distances of the page of 64 matches that contains one match. The result is cached.

        Args:
            entry: The index of the match. Its row in the result is `entry % 64`.

        Returns:
            The distances and the weights, as (matches, attributes) arrays.
        """
        start = entry - entry % PAGE_SIZE
        if start not in self._pages:
            rows = self.neighbours.rows[start : start + PAGE_SIZE]
            self._pages[start] = self.metric.local(self.query.table, np.zeros(len(rows), np.intp), rows)
        return self._pages[start]


class Ranking:
    """The k nearest cases of many queries, as (queries, k) arrays.

    If a query has fewer than k cases, its remaining ids are None and its remaining distances are infinite.

    Args:
        cases: The revision that was searched.
        k: The number of columns.
        valid_rows: The rows of the queries that `chunks` covers.
        chunks: The candidates, whose positions are indices into `valid_rows`.
        errors: A message for each other row.

    Raises:
        QueryError: The arrays would have over 500 million entries.

    Example:
        >>> engine.retrieve_many({"area": [60, 115]}, k=2).ids.tolist()
        [['2', '3'], ['6', '5']]
    """

    metric: Metric
    """The metric that `retrieve_many` used."""
    queries: Table
    """The queries that `retrieve_many` compared."""
    compute_row_notices: Callable[[Ranking], dict[int, list[str]]] | None = None

    def __init__(
        self, cases: CaseBase, k: int, valid_rows: Ints, chunks: Iterable[Candidates], errors: Mapping[int, str]
    ) -> None:
        query_count = len(valid_rows) + len(errors)
        if query_count * k > MAX_RANKING_SIZE:
            raise QueryError(
                f"{query_count:,} queries with k = {k:,} ask for over {MAX_RANKING_SIZE:,} matches; split the table"
            )
        self.cases = cases
        self.notices: Sequence[str] = ()
        """The warnings from reading the queries."""
        self.errors = errors
        """Why a query got no matches, by its position from 0."""
        self.rows: Ints = np.full((query_count, k), -1)
        """Each match's row in `cases.table`, or -1."""
        self.distances: Floats = np.full((query_count, k), np.inf)
        """Each match's distance."""
        for chunk in chunks:
            neighbours = chunk.settled(Form.NEAREST)
            query_rows = valid_rows[chunk.positions]
            if len(neighbours) == len(chunk) * k:
                self.rows[query_rows] = neighbours.rows.reshape(-1, k)
                self.distances[query_rows] = neighbours.distances.reshape(-1, k)
            else:
                entry_rows = query_rows[neighbours.owners]
                ranks = np.arange(len(neighbours)) - neighbours.starts[neighbours.owners]
                self.rows[entry_rows, ranks] = neighbours.rows
                self.distances[entry_rows, ranks] = neighbours.distances

    def __len__(self) -> int:
        return len(self.rows)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"row_notices": self.row_notices, "compute_row_notices": None}

    @cached_property
    def row_notices(self) -> dict[int, list[str]]:
        """The `Matches.notices` of each query that has any, by its position from 0."""
        return self.compute_row_notices(self) if self.compute_row_notices else {}

    @cached_property
    def ids(self) -> Objects:
        """Each match's case id."""
        is_filled = self.rows >= 0
        if is_filled.all():
            return self.cases.ids_of(self.rows.ravel()).reshape(self.rows.shape)
        ids = np.empty(self.rows.shape, object)
        ids[is_filled] = self.cases.ids_of(self.rows[is_filled])
        return ids

    @property
    def similarities(self) -> Floats:
        """Each match's similarity: 1 - `distances`."""
        return 1 - self.distances
