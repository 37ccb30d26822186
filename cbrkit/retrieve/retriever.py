"""The retriever interface, and the default retriever."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Query, Table
from cbrkit.core import Bools, Ints, Plugin, PluginError, blame, quote
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.neighbours import Neighbours
from cbrkit.retrieve.request import MAX_NEIGHBOURS, Form, Request
from cbrkit.retrieve.search import Search
from cbrkit.similarity import Metric
from cbrkit.similarity.aggregates import Aggregate, Euclidean


class Retriever(Plugin):
    """Selects the cases for each query. Override `choose` to select among the nearest, or `retrieve` to search.

    Example:
        >>> class SkipNearest(cbrkit.Retriever):
        ...     def choose(self, query, pool, k):
        ...         return range(1, min(k + 1, len(pool)))
        >>> config = {"problem": {"area": "number"}, "retrieve": SkipNearest(k=1)}
        >>> cbrkit.load(config, cases={"area": [40, 55, 70]}).retrieve({"area": 60})[0].case.id
        '3'
    """

    kind: ClassVar[str] = "retriever"
    default: ClassVar[str | None] = "nearest"
    built_ins: ClassVar[Mapping[str, str]] = {
        "nearest": "cbrkit.retrieve.retriever:NearestCases",
        "diverse": "cbrkit.retrieve.retrievers.diverse:Diverse",
    }

    k: int = Field(5, ge=1, le=MAX_NEIGHBOURS, description="How many cases to retrieve.")
    aggregate: Aggregate = Field(default_factory=Euclidean, description="How local distances make the global one.")
    min_similarity: float = Field(0, ge=0, le=1, description="A case below this is not retrieved.")
    where: dict[str, Any] | str | list[dict[str, Any] | str] | None = Field(
        None, description="A filter for every query: a mapping, an expression over `case` and `query`, or a list."
    )

    def choose(self, query: Query, pool: Neighbours, k: int) -> Sequence[int]:
        """Select the cases for one query.

        Args:
            query: The query.
            pool: The `pool_size(k)` nearest eligible cases, nearest first.
            k: The maximum number of cases to select.

        Returns:
            The indices of the selected entries of `pool`.
        """
        raise NotImplementedError("a retriever defines `choose` or `retrieve`")

    def pool_size(self, k: int) -> int:
        """Return the number of nearest cases to pass to `choose`: by default 4 * k.

        Args:
            k: The number of cases to retrieve.
        """
        return 4 * k

    def choose_many(self, metric: Metric, queries: Table, pool: Neighbours, k: int) -> Bools:
        """Select the cases for many queries. The default calls `choose`; override it to vectorize.

        Args:
            metric: The metric of the distances, with the request's weights.
            queries: One query per row.
            pool: The nearest eligible cases of all the queries.
            k: The maximum number of cases to select per query.

        Returns:
            The mask of the selected entries of `pool`.

        Raises:
            PluginError: `choose` returned over `k` indices, or an invalid one.
        """
        is_selected = np.zeros(len(pool), bool)
        for query_index in np.flatnonzero(np.diff(pool.starts)).tolist():
            query = Query(queries.take(slice(query_index, query_index + 1)))
            query_pool = pool.of(query_index)
            entries = list(self.choose(query, query_pool, k))
            is_in_range = all(isinstance(entry, Integral) and 0 <= int(entry) < len(query_pool) for entry in entries)
            if len(entries) > k or not is_in_range:
                constraint = f"at most {k} positions from 0 to {len(query_pool) - 1}"
                raise PluginError(f"it chose {quote(entries)}; allowed: {constraint}")
            is_selected[pool.starts[query_index] + np.array(entries, np.intp)] = True
        return is_selected

    def retrieve(self, search: Search, queries: Table, request: Request, left_out: Ints | None) -> Iterator[Candidates]:
        """Find the candidates of every query. The default calls `search.nearest`, then `choose_many`.

        Args:
            search: The exact search on the current revision.
            queries: One query per row.
            request: The number of cases, the tie policy, the weights and the filter.
            left_out: For each query, the row of a case to exclude; or None.

        Yields:
            The candidates, in any number of chunks and in any order.
        """
        pool_request = request._replace(k=self.pool_size(request.k), look_ahead=False)
        for chunk in search.nearest(queries, pool_request, left_out):
            pool = chunk.settled(Form.NEAREST)
            chunk_queries = queries.take(chunk.positions)
            try:
                is_selected = self.choose_many(search.metric_for(request), chunk_queries, pool, request.k)
            except Exception as error:
                raise blame(self.label, error) from error
            starts = np.append(0, np.cumsum(is_selected))[pool.starts]
            rows = pool.rows[is_selected]
            yield Candidates.of(search.cases, request, chunk.positions, starts, rows, pool.distances[is_selected])


class NearestCases(Retriever):
    """The k nearest cases, exactly."""

    name: ClassVar[str] = "nearest"

    def retrieve(self, search: Search, queries: Table, request: Request, left_out: Ints | None) -> Iterator[Candidates]:
        return search.nearest(queries, request, left_out)
