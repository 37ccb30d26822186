"""Locally weighted linear regression, expressed as an adjustment of each neighbour."""

from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, CaseBase, Column, Ordinal, Query, Schema, Table
from cbrkit.core import Examples, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapters.pipeline import AdaptedSolutions
from cbrkit.reuse.adjustment import Adjustment, difference
from cbrkit.reuse.reuser import BoundReuser, Proposal
from cbrkit.reuse.solutions import AttributeValues, encode_row
from cbrkit.reuse.voting.aggregation import VoteAggregation
from cbrkit.reuse.voting.pipeline import BoundAdaptingReuser
from cbrkit.reuse.voting.weighting import Weighing


class LocalLinear(Weighing):
    """Fits a linear model to the neighbours' numbers, and evaluates it at the query. It needs a k of 20 or more.

    The feature of a number or an ordinal is its difference from the query's value. That of any other attribute is
    whether it differs.
    """

    name: ClassVar[str] = "local_linear"
    examples: ClassVar[Examples] = ({}, {"attributes": ["miles"], "ridge": 0.01, "weights": "triangular"})

    attributes: tuple[str, ...] | None = Field(None, min_length=1, description="Those to fit; by default, all.")
    ridge: float = Field(1, ge=1e-9, description="The penalty that shrinks each slope to 0, as a number of neighbours.")

    def check(self, schema: Schema) -> None:
        super().check(schema)
        self.resolve_inputs(schema)
        for attribute in schema.solution:
            if not attribute.numeric:
                raise ValueError(f"local_linear fits numbers, and {attribute.name} is a {attribute.type.name}")

    def resolve_inputs(self, schema: Schema) -> Sequence[Attribute]:
        if not self.attributes:
            return schema.problem
        return list(dict.fromkeys(schema.find(name, schema.problem) for name in self.attributes))

    def bind(self, cases: CaseBase) -> BoundReuser:
        return BoundLocalLinear(self, cases)

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        return self.bind(neighbours.cases).reuse(query, neighbours)


class BoundLocalLinear(BoundAdaptingReuser):
    """The prediction equals the weighted mean of the neighbours' numbers, each extrapolated to the query."""

    def __init__(self, options: LocalLinear, cases: CaseBase) -> None:
        super().__init__((), cases)
        self.options = options
        self.inputs = options.resolve_inputs(cases.schema)

    def compute_support(self, neighbours: Neighbours) -> Floats:
        return self.options.support(neighbours)

    def estimate_values_per_neighbour(self, queries: Table) -> int:
        return 4 * len(self.inputs)

    def apply_adapters(self, adapted: AdaptedSolutions, support: Floats) -> None:
        adapted.apply_adapter("the fit", LocalLinearFit(self.inputs, support, self.options.ridge))

    def aggregate_votes(self, aggregation: VoteAggregation, score_shifts: Mapping[str, Floats]) -> None:
        aggregation.aggregate_attributes(score_shifts)


class LocalLinearFit:
    """A bound adapter for one call, which fits a model for each query."""

    def __init__(self, inputs: Sequence[Attribute], support: Floats, ridge: float) -> None:
        self.inputs = inputs
        self.support = support
        self.ridge = ridge
        self.slots = np.array([attribute.slot for attribute in inputs])
        is_unordered = [not (attribute.numeric or isinstance(attribute.type, Ordinal)) for attribute in inputs]
        self.unordered_indices = np.flatnonzero(is_unordered)

    def adapt_many(self, queries: Table, neighbours: Neighbours, solutions: Mapping[str, Column]) -> dict[str, Floats]:
        targets = np.column_stack([column.cells for column in solutions.values()])
        adapted_targets = np.empty_like(targets)
        neighbour_counts = np.diff(neighbours.starts)
        for count in np.unique(neighbour_counts).tolist():  # queries with equally many neighbours are fitted together
            query_rows = np.flatnonzero(neighbour_counts == count)
            entries = neighbours.starts[query_rows, None] + np.arange(count)
            case_cells = neighbours.cases.table.cells.take(neighbours.rows[entries], axis=0).take(self.slots, axis=2)
            features = self._compute_features(queries.cells[query_rows[:, None, None], self.slots], case_cells)
            shifts = self._fit_shifts(features, targets[entries], self.support[entries][:, None])
            adapted_targets[entries] = targets[entries] + shifts
        return dict(zip(solutions, adapted_targets.T, strict=True))

    def adapt(self, query: Query, case: AttributeValues, solution: AttributeValues) -> Iterator[Adjustment]:
        """Explain the model that `adapt_many` fitted for a single query."""
        case_row = encode_row(query.table, {attribute.name: case[attribute.name] for attribute in self.inputs})
        features = self._compute_features(query.table.cells[0, self.slots], case_row.cells[0, self.slots])
        amounts = np.where(np.isnan(features), self.feature_means[0, 0], features)[:, None] * self.slopes[0]
        for attribute, row in zip(self.inputs, amounts.tolist(), strict=True):
            for name, amount in zip(solution, row, strict=True):
                if amount and solution[name] is not None:
                    reason = difference(attribute, query.get(attribute.name), case[attribute.name])
                    yield Adjustment(name, reason, amount=amount, cause=attribute.name)

    def _compute_features(self, query_cells: Floats, case_cells: Floats) -> Floats:
        features: Floats = query_cells - case_cells
        features[..., self.unordered_indices] = np.minimum(np.abs(features[..., self.unordered_indices]), 1)
        return features

    def _fit_shifts(self, features: Floats, targets: Floats, weights: Floats) -> Floats:
        """Return the amount to add to each target. Each array has a matrix per query. NaN values take the mean."""
        if (is_blank := np.isnan(targets)).any():
            target_means = (weights @ np.nan_to_num(targets)) / np.maximum(weights @ ~is_blank, 1e-300)
            targets = np.where(is_blank, target_means, targets)
        is_missing = np.isnan(features)
        if is_missing.any():
            features[is_missing] = 0
            self.feature_means = (weights @ features) / np.maximum(weights @ ~is_missing, 1e-300)
            features += is_missing * self.feature_means
        else:
            self.feature_means = weights @ features
        # Scaling by the distance to the query shrinks a slope that was estimated on a narrow range far from it.
        scales = np.sqrt(weights @ features**2)
        scales[scales == 0] = 1
        centred = (features - self.feature_means) / scales
        weighted = centred.swapaxes(1, 2) * weights
        penalty = self.ridge * np.maximum(weights @ weights.swapaxes(1, 2), 1e-6) * np.eye(features.shape[2])
        coefficients = np.linalg.solve(weighted @ centred + penalty, weighted @ (targets - weights @ targets))
        self.slopes = -coefficients / scales.swapaxes(1, 2)
        return np.asarray(features @ self.slopes)
