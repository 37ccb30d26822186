"""The similarity model, and its distances on one revision of the cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Column, Number, Schema, Table
from cbrkit.cases.preferences import PreferenceTable
from cbrkit.core import Bools, Floats, Ints, QueryError, blame, fold, quote
from cbrkit.core.cache import BoundedCache
from cbrkit.core.logs import log_fit
from cbrkit.similarity.aggregates import Aggregate
from cbrkit.similarity.comparers import Comparer, Equality, Gap
from cbrkit.similarity.kernels.distances import compute_linear_distances
from cbrkit.similarity.measure import Measure

MAX_CACHED_PATTERNS = 1024  # a pattern is the set of attributes that a query compares
BLOCK_CELLS = 2**16  # values compared per block, which bounds the memory


@dataclass(frozen=True)
class Criterion:
    """How one attribute of the problem is compared."""

    attribute: Attribute
    measure: Measure
    missing: float = 0.0
    """The similarity of a case whose value is missing."""

    def run[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """Call code of the measure, and name the attribute and the measure in any exception.

        Args:
            work: The function to call.
            *arguments: Its positional arguments.

        Returns:
            The result of `work`.

        Raises:
            Error: If `work` raises an exception.
        """
        try:
            return work(*arguments)
        except Exception as error:
            raise blame(f"{self.attribute.name}: {self.measure.label}", error) from error


@dataclass(frozen=True, eq=False)
class Similarity:
    """A criterion for each attribute of the problem, in the schema's order, with the weights and the aggregate."""

    schema: Schema
    criteria: tuple[Criterion, ...]
    aggregate: Aggregate
    weights: Mapping[str, float] = field(default_factory=dict)
    """The weight by the name of an attribute or a nested object. The default is 1."""

    def reweighted(self, weights: Mapping[str, object]) -> Similarity:
        """Return a copy with some weights overridden.

        Args:
            weights: The new weight by the name of an attribute or a nested object.

        Raises:
            QueryError: If a name is unknown, or a weight is not a non-negative number.
        """
        if not isinstance(weights, Mapping):
            raise QueryError(f"weights: got {quote(weights)}; give a mapping from attribute to weight")
        object_names = {fold(name): name for name in self._slots_by_nested_object}
        merged_weights = dict(self.weights)
        for raw_name, weight in weights.items():
            try:
                name = object_names.get(fold(str(raw_name))) or self.schema.find(raw_name, self.schema.problem).name
                merged_weights[name] = Number().to_number(weight)
            except ValueError as error:
                raise QueryError(f"weights: {error}") from None
            if merged_weights[name] < 0:
                raise QueryError(f"weights: {name} is {quote(weight)}; a weight is 0 or more")
        return replace(self, weights=merged_weights)

    def weigh(self, problems: Floats) -> Floats:
        """Compute the effective weights of queries. The compared attributes of a nested object share its weight.

        Args:
            problems: The encoded values, one row per query, with NaN where a value is missing.

        Returns:
            A (queries, attributes) array, with 0 where an attribute is not compared.
        """
        weights = self._declared_weights * ~np.isnan(problems[:, : len(self.criteria)])
        for name, slots in self._slots_by_nested_object.items():
            total = weights[:, slots].sum(axis=1, keepdims=True)
            weights[:, slots] *= self.weights.get(name, 1.0) / np.where(total > 0, total, math.inf)
        return np.asarray(weights)

    def _weigh_single_query(self, problem: Floats) -> tuple[Floats, Bools]:
        """Return `weigh(problem)` for one row, and its positive entries. Both depend only on the missing values."""
        pattern = np.isnan(problem).tobytes()
        if (entry := self._weights_by_pattern.get(pattern)) is None:
            weights = self.weigh(problem)
            entry = self._weights_by_pattern.put(pattern, (weights, weights > 0))
        return entry

    @cached_property
    def _weights_by_pattern(self) -> BoundedCache[bytes, tuple[Floats, Bools]]:
        return BoundedCache(MAX_CACHED_PATTERNS)

    @cached_property
    def fitted(self) -> frozenset[int]:
        """The slots whose measures are fitted to the cases."""
        return frozenset(slot for slot, criterion in enumerate(self.criteria) if criterion.measure.fitted)

    @cached_property
    def full_weights(self) -> Floats:
        """The weight of each attribute in a query without missing values."""
        return np.asarray(self.weigh(np.zeros((1, len(self.criteria))))[0])

    @cached_property
    def _declared_weights(self) -> Floats:
        return np.array([self.weights.get(attribute.name, 1.0) for attribute in self.schema.problem], float)

    @cached_property
    def _slots_by_nested_object(self) -> dict[str, list[int]]:
        """The slots of each nested object. An inner object precedes the objects that contain it."""
        if not self.schema.nested_objects:
            return {}
        slots_by_name: dict[str, list[int]] = {}
        for attribute in self.schema.problem:
            for depth in range(1, len(attribute.path)):
                slots_by_name.setdefault(".".join(attribute.path[:depth]), []).append(attribute.slot)
        return dict(sorted(slots_by_name.items(), key=lambda item: -len(item[0])))


class Metric:
    """A similarity model bound to cases. Each measure is bound on first use.

    Args:
        similarity: The similarity model.
        cases: The revision of the cases to compare with.
        share_with: A metric whose bound measures are valid for these cases too, and are shared with it.
    """

    def __init__(self, similarity: Similarity, cases: CaseBase, *, share_with: Metric | None = None) -> None:
        self.similarity = similarity
        self.cases = cases
        self.comparers: dict[int, Comparer] = {} if share_with is None else share_with.comparers
        """The bound measures by slot."""
        self._terms_by_pattern: BoundedCache[bytes, _LinearTerms] = (
            BoundedCache(MAX_CACHED_PATTERNS) if share_with is None else share_with._terms_by_pattern
        )

    def comparer(self, slot: int) -> Comparer:
        """Return the bound measure of the attribute at `slot`, binding it if necessary."""
        if slot not in self.comparers:
            criterion = self.similarity.criteria[slot]
            with log_fit(criterion.measure, criterion.measure.fitted, self.cases):
                self.comparers.setdefault(slot, criterion.run(criterion.measure.bind, criterion.attribute, self.cases))
        return self.comparers[slot]

    def reweighted(self, weights: Mapping[str, object]) -> Metric:
        """Return a metric with `weights` overridden, as by `Similarity.reweighted`."""
        return Metric(self.similarity.reweighted(weights), self.cases, share_with=self)

    def with_cases(self, cases: CaseBase) -> Metric:
        """Return the same model bound to `cases`, another revision with the same value codes."""
        fitted_slots = self.similarity.fitted
        if not fitted_slots:
            return Metric(self.similarity, cases, share_with=self)
        metric = Metric(self.similarity, cases)
        comparers = list(self.comparers.items())  # a copy, because other threads may bind measures
        metric.comparers = {slot: comparer for slot, comparer in comparers if slot not in fitted_slots}
        return metric

    def local(self, queries: Table, owners: Ints, rows: Ints) -> tuple[Floats, Floats]:
        """Compute the local distances and the weights of query-case pairs.

        Args:
            queries: The queries.
            owners: The query index of each pair.
            rows: The case row of each pair.

        Returns:
            The distances and the weights, both of shape (pairs, attributes).
        """
        if type(queries) is PreferenceTable:
            return self._compare_preferences(queries, rows)
        query_cells = queries.cells.take(owners, axis=0)
        case_cells = self.cases.table.cells.take(rows, axis=0)
        if len(queries.cells) == 1 and len(rows):
            query_weights, is_compared = self.similarity._weigh_single_query(queries.cells)
            weights = query_weights.repeat(len(rows), 0)
        else:
            weights = self.similarity.weigh(query_cells)
            is_compared = np.asarray(weights.any(axis=0))
        terms = self._get_linear_terms(is_compared)
        distances = np.empty(weights.shape)
        compute_linear_distances(query_cells, case_cells, weights, terms.parameters, self.cases.spans, distances)
        for slot in terms.nonlinear_slots:
            pair_selector, slot_distances = self.compute_measure_distances(
                slot, queries, query_cells[:, slot], case_cells[:, slot], weights[:, slot]
            )
            distances[pair_selector, slot] = slot_distances
        return distances, weights

    def compute_measure_distances(
        self, slot: int, queries: Table, query_cells: Floats, case_cells: Floats, weights: Floats
    ) -> tuple[slice | Bools, Floats]:
        """Call one attribute's comparer on the pairs that have a positive weight and a case value.

        Args:
            slot: The attribute's slot.
            queries: The table that decodes `query_cells`.
            query_cells: The encoded query value of each pair.
            case_cells: The encoded case value of each pair.
            weights: The attribute's weight in each pair.

        Returns:
            A slice or mask that selects those pairs, and their distances.
        """
        is_compared = (weights > 0) & ~np.isnan(case_cells)
        pair_selector = slice(None) if is_compared.all() else is_compared
        if not is_compared.any():
            return pair_selector, np.empty(0)
        criterion = self.similarity.criteria[slot]
        query_column = Column(queries, criterion.attribute, query_cells[pair_selector])
        case_column = Column(self.cases.table, criterion.attribute, case_cells[pair_selector])
        span = self.cases.spans[:, slot]
        return pair_selector, criterion.run(self.comparer(slot).distances, query_column, case_column, span)

    def distances(self, queries: Table, owners: Ints, rows: Ints) -> Floats:
        """Compute the global distances of query-case pairs.

        Args:
            queries: The queries.
            owners: The query index of each pair.
            rows: The case row of each pair.

        Returns:
            One distance per pair.
        """
        distances = np.empty(len(rows))
        block_size = max(BLOCK_CELLS // len(self.similarity.criteria), 1)
        for start in range(0, len(rows), block_size):
            block = slice(start, start + block_size)
            distances[block] = self.similarity.aggregate.total(*self.local(queries, owners[block], rows[block]))
        return distances

    def _compare_preferences(self, query: PreferenceTable, rows: Ints) -> tuple[Floats, Floats]:
        """Implement `local`. A preference's distance is the smallest of its values' distances."""
        alternatives = query.iter_alternatives(self.cases.table.cells.take(rows, axis=0))
        owners, slots = np.arange(len(rows)), list(query.preferences)
        distances, weights = self.local(next(alternatives), owners, rows)
        for alternative in alternatives:
            distances[:, slots] = np.minimum(distances[:, slots], self.local(alternative, owners, rows)[0][:, slots])
        return distances, weights

    def _get_linear_terms(self, is_compared: Bools) -> _LinearTerms:
        pattern = is_compared.tobytes()
        terms = self._terms_by_pattern.get(pattern)
        if terms is None:
            comparers = [
                self.comparer(slot) if is_slot_compared else Equality()
                for slot, is_slot_compared in enumerate(is_compared.ravel())
            ]
            terms = self._terms_by_pattern.put(pattern, _build_linear_terms(comparers, self.similarity.criteria))
        return terms


class _LinearTerms(NamedTuple):
    """The parameters with which one kernel call compares all linear attributes."""

    parameters: Floats
    """One column per attribute, with the rows that `compute_linear_distances` expects."""
    nonlinear_slots: list[int]
    """The attributes whose comparers must be called instead."""


def _build_linear_terms(comparers: Sequence[Comparer], criteria: Sequence[Criterion]) -> _LinearTerms:
    parameters = []
    nonlinear_slots = []
    for slot, (comparer, criterion) in enumerate(zip(comparers, criteria, strict=True)):
        if isinstance(comparer, Gap) and comparer.scale is None and comparer.shape is None:
            gap = comparer
        else:
            gap = Gap(1.0)  # codes are integers, so this is equality
            if not isinstance(comparer, Equality):
                nonlinear_slots.append(slot)
        parameters.append((gap.unit or 0, gap.up, gap.down, 1 - criterion.missing))
    return _LinearTerms(np.array(parameters, float).T.copy(), nonlinear_slots)
