"""Exact search on one revision of the cases: the service that retrievers use."""

from collections.abc import Iterator, Mapping

import numpy as np

from cbrkit.cases import CaseBase, Filter, Table
from cbrkit.cases.filters import Pairs
from cbrkit.cases.preferences import PreferenceTable
from cbrkit.core import Bools, Ints, QueryError, reach
from cbrkit.core.errors import format_list
from cbrkit.index.manager import IndexManager
from cbrkit.index.plan_cache import ComparedAttributes
from cbrkit.index.query_plan import get_kernel_power
from cbrkit.retrieve.batch_search import BatchSearch, search_single_query
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.preference_search import compute_preference_weights, search_preferences
from cbrkit.retrieve.relative_search import RelativeIndexes, RelativeSearch
from cbrkit.retrieve.request import Form, Request
from cbrkit.retrieve.uncompared_cases import remove_uncompared_cases
from cbrkit.similarity import Metric

# Post-filtering retrieves a multiple of k, up to a fraction of the cases and up to a fixed limit.
POST_FILTER_MULTIPLES = 8, 128
MIN_CASES_PER_POST_FILTERED_CASE = 200
MAX_POST_FILTER_K = 2048


class Search:
    """Exact nearest-neighbour search on one revision of the cases. The index is built on first use.

    Args:
        metric: The similarity model, bound to the cases.
        previous: The search on an earlier revision with the same model, whose index is reused.

    Example:
        >>> search = engine.context.get_cycle().search
        >>> query = search.cases.table.query({"area": 60})
        >>> (candidates,) = search.nearest(query.table, Request(k=2))
        >>> candidates.settled(Form.NEAREST).ids.tolist()
        ['2', '3']
    """

    _last_reweighted: tuple[list[object], Metric] | None = None
    _relative_indexes: RelativeIndexes | None = None

    def __init__(self, metric: Metric, previous: Search | None = None) -> None:
        self.metric = metric
        self.cases = metric.cases
        self._index: IndexManager = IndexManager(metric, previous._index if previous else None)
        if previous and previous._relative_indexes:
            self._relative_indexes = RelativeIndexes(metric, previous._relative_indexes)

    def with_cases(self, cases: CaseBase) -> Search:
        """Create the search on another revision, reusing as much of the index as possible.

        Args:
            cases: A case base with the same schema and codes.

        Returns:
            A new search. This one remains valid.
        """
        return Search(self.metric.with_cases(cases), self)

    def metric_for(self, request: Request) -> Metric:
        """Return the metric with the weights of a request.

        Args:
            request: Its `weights`, if any, override the configured ones.

        Raises:
            QueryError: A weight is invalid or names no attribute.
        """
        weights = request.weights
        if weights is None:
            return self.metric
        # One engine call gets here several times. The key is the content, since the caller may mutate the mapping.
        if type(weights) is dict and self._last_reweighted:
            key, metric = self._last_reweighted
            if key == _create_weights_key(weights):
                return metric
        metric = self.metric.reweighted(weights)
        self._last_reweighted = _create_weights_key(weights), metric
        return metric

    def select_valid_queries(
        self, queries: Table, request: Request, errors: Mapping[int, str]
    ) -> tuple[Ints, dict[int, str]]:
        """Separate the queries that can be searched for from those that cannot.

        Args:
            queries: One query per row.
            request: Supplies the weights and the filter.
            errors: The messages of the rows that are already known to be invalid.

        Returns:
            The valid rows, and a message for each other row: it is in `errors`, has no weighted value, or lacks one
            that the filter needs.
        """
        is_missing = np.isnan(queries.cells[:, : len(queries.schema.problem)])
        is_weighted = self.metric_for(request).similarity.full_weights > 0
        empty_rows = []
        if is_missing.any() or not is_weighted.any():
            empty_rows = np.flatnonzero(is_missing[:, is_weighted].all(axis=1)).tolist()
        all_errors = {row: f"row {row + 1}: {self.create_empty_query_error()}" for row in empty_rows}
        if request.where:
            incomplete_queries = request.where.find_incomplete_queries(queries)
            all_errors |= {row: f"row {row + 1}: {message}" for row, message in incomplete_queries.items()}
        all_errors |= errors
        rows = np.arange(len(queries))
        valid_rows = np.delete(rows, list(all_errors)) if all_errors else rows
        return valid_rows, dict(sorted(all_errors.items()))

    def create_empty_query_error(self) -> QueryError:
        """Return the error for a query that has no value for any weighted attribute."""
        names = format_list(attribute.name for attribute in self.cases.schema.problem)
        return QueryError(f"the query compares nothing; give a value for an attribute with a weight above 0: {names}")

    def nearest(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        """Find the candidates of every query.

        Args:
            queries: One query per row.
            request: The number of cases, the tie policy, the weights and the filter.
            left_out: For each query, the row of a case to exclude, as in leave-one-out evaluation.

        Returns:
            The candidates, in chunks of bounded size and in any order.

        Raises:
            QueryError: No query has a value for a weighted attribute.
        """
        query_count = len(queries.cells)
        if query_count == 0:
            return iter(())
        if type(queries) is PreferenceTable:
            metric = self.metric_for(request)
            if not compute_preference_weights(metric, queries).any():
                raise self.create_empty_query_error()
            return iter([search_preferences(metric, queries, request, left_out)])
        is_single = query_count == 1
        if request.where and request.where.query_attributes:
            return self._search_with_relative_filter(queries, request, request.where, left_out)
        if request.where and is_single and (candidates := self._search_with_post_filter(queries, request, left_out)):
            return iter([candidates])
        index = self._index
        metric = self.metric if request.weights is None else self.metric_for(request)
        is_missing = np.isnan(queries.cells)
        compared = None
        if is_single and metric is self.metric:
            compared = index.plan_cache.attributes_by_mask.get(is_missing.tobytes())
        if compared is None:
            compared = self._get_compared_attributes(queries, is_missing, metric)
        if is_single and left_out is None:
            plan, view = index.get_plan(compared.slots, request.where)
            if plan.is_exact:
                candidates = search_single_query(index, plan, view, request, queries, compared.factors)
                return iter([remove_uncompared_cases(candidates, queries, metric)])
        chunks = BatchSearch(index, metric, request, compared, queries, left_out).iter_candidates()
        return (remove_uncompared_cases(chunk, queries, metric) for chunk in chunks)

    def _search_with_relative_filter(
        self, queries: Table, request: Request, where: Filter, left_out: Ints | None
    ) -> Iterator[Candidates]:
        metric = self.metric_for(request)
        compared = self._get_compared_attributes(queries, np.isnan(queries.cells), metric)
        self._relative_indexes = self._relative_indexes or RelativeIndexes(self.metric)
        search = RelativeSearch(metric, request, where, compared, queries, left_out)
        return (
            remove_uncompared_cases(chunk, queries, metric) for chunk in search.iter_candidates(self._relative_indexes)
        )

    def _search_with_post_filter(self, query: Table, request: Request, left_out: Ints | None) -> Candidates | None:
        """Filter only the nearest cases, which is cheaper than filtering all. Return None if too few of them pass."""
        where = request.where
        if type(where) is not Filter or self._index.has_filtered_view(where):
            return None
        required_count = request.k + request.look_ahead
        for multiple in POST_FILTER_MULTIPLES:
            unfiltered = request._replace(k=multiple * required_count, where=None, look_ahead=False)
            if unfiltered.k > min(len(self.cases) // MIN_CASES_PER_POST_FILTERED_CASE, MAX_POST_FILTER_K):
                break
            (candidates,) = self.nearest(query, unfiltered, left_out)
            if candidates.duplicate_groups.arrays.case_counts[candidates.points].sum() > 4 * MAX_POST_FILTER_K:
                break
            neighbours = candidates.settled(Form.VOTERS)
            is_passing = where.evaluate(Pairs(self.cases.table, neighbours.rows))
            rows = neighbours.rows[is_passing]
            distances = neighbours.distances[is_passing]
            if (
                len(rows) >= required_count
                and reach(np.sort(distances)[required_count - 1]) < neighbours.distances.max()
            ):
                starts = np.array([0, len(rows)])
                return Candidates.of(self.cases, request, candidates.positions, starts, rows, distances)
        return None

    def _get_compared_attributes(self, queries: Table, is_missing: Bools, metric: Metric) -> ComparedAttributes:
        """Return the attributes that at least one query compares."""
        if len(queries) > 1:  # reduce to the attributes that are missing in every query
            is_missing = np.einsum("ij->j", ~is_missing)[None] == 0 if is_missing[0].any() else is_missing[:1]
        has_uniform_weights = len(queries) == 1 or not queries.schema.nested_objects
        is_cacheable = has_uniform_weights and metric is self.metric
        cache = self._index.plan_cache.attributes_by_mask
        if is_cacheable and (compared := cache.get(is_missing.tobytes())):
            return compared
        weights = metric.similarity.weigh(np.where(is_missing, np.nan, 0.0) if has_uniform_weights else queries.cells)
        if not weights.any():
            raise self.create_empty_query_error()
        factors = weights / weights.max()
        if get_kernel_power(metric.similarity.aggregate.power) == 2:
            factors = np.sqrt(factors)
        compared = ComparedAttributes(tuple(np.flatnonzero(weights.any(axis=0)).tolist()), factors)
        return cache.put(is_missing.tobytes(), compared) if is_cacheable else compared


def _create_weights_key(weights: Mapping[str, float]) -> list[object]:
    """The key includes the types, because True equals 1 but is not a valid weight."""
    return [*map(type, weights.values()), *weights.items()]
