"""A differentiable vote, in which every eligible case has the weight exp(-Σ w·d), and the gradients of its loss."""

from typing import NamedTuple

import numpy as np

from cbrkit.cases.blanks import encode_blanks
from cbrkit.cases.filters import Filter, Pairs
from cbrkit.core import Bools, Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.tuning.targets import standardize_values
from cbrkit.reuse.reusers.pairwise_distances import LINEAR_KIND, DistanceInputs, compute_attribute_distances
from cbrkit.similarity import Metric

MAX_PRECOMPUTED_VALUES = 32  # of a distance table
SCALE_SAMPLE_SIZE = 32


class DistanceRows(NamedTuple):
    """The precomputed distances from each value of the small tables to all cases."""

    first_rows: Ints
    """Each attribute's first row in `distances`, or 0 if it has none."""
    distances: Floats
    """Row 0 is the scratch buffer for the attributes that are not precomputed."""


class _Target(NamedTuple):
    is_numeric: bool
    values: Floats


class SoftVote:
    """An attribute index refers to `columns`, and a case or query index to `rows`."""

    def __init__(self, metric: Metric, columns: Ints, rows: Ints, keys: HoldOutKeys, where: Filter | None) -> None:
        self._where = where
        self._keys = keys.take(rows)
        inputs = DistanceInputs.from_rows(metric, columns, rows)
        self.inputs = inputs._replace(
            coordinates=inputs.coordinates.astype(np.float32),
            tables=inputs.tables.astype(np.float32),
            missing=inputs.missing.astype(np.float32),
        )
        self.is_missing = np.isnan(self.inputs.coordinates)
        """An (attribute, case) mask."""
        self._has_missing = np.asarray(self.is_missing.any(axis=1))
        self._sample = sample = metric.cases.table.take(rows)
        self._is_categorical = [not sample.schema.problem[column].numeric for column in columns.tolist()]
        self._targets = []
        for attribute in sample.schema.solution:
            cells = sample.cells[:, attribute.slot]
            values = standardize_values(cells) if attribute.numeric else encode_blanks(cells)
            self._targets.append(_Target(attribute.numeric, values.astype(np.float32)))
        self._running_mse: dict[int, float] = {}
        self._distance_rows = _precompute_distance_rows(self.inputs, self._has_missing)

    def estimate_scales(self, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return each attribute's mean distance, and the weight that gives it the same influence as the others."""
        attribute_count = len(self.is_missing)
        mean_distances = np.ones(attribute_count)
        unit_weights = np.ones(attribute_count)
        for index, has_value in enumerate(~self.is_missing):
            if not has_value.any():
                continue
            queries = rng.permutation(np.flatnonzero(has_value))[:SCALE_SAMPLE_SIZE]
            distances = self._compute_distances(np.arange(attribute_count) == index, queries)[:, has_value]
            mean_distances[index] = distances.mean()
            if self._is_categorical[index] and self.inputs.sizes[index] != LINEAR_KIND:
                unit_weights[index] = 2 / distances[distances > 0].mean() if distances.any() else 2
            else:
                unit_weights[index] = 1.4 / max(np.sqrt(np.mean(distances**2)), 0.02) if distances.any() else 1
        return mean_distances, unit_weights

    def compute_gradients(self, weights: Floats, queries: Ints) -> tuple[Floats, Floats]:
        """Return the gradients of the loss by each weight, and by each weighted distance to a missing value."""
        # A softmax of the negated distances, computed in place.
        votes = self._compute_distances(weights, queries)
        if self._keys.groups is None and self._keys.times is None and self._where is None:
            votes[np.arange(len(queries)), queries] = np.inf
        else:
            is_eligible = self._keys.is_eligible(queries[:, None], np.arange(votes.shape[1]))
            if self._where:
                query_indices, rows = np.nonzero(is_eligible)
                pairs = Pairs(self._sample, rows, self._sample, queries[query_indices])
                is_eligible[query_indices, rows] = self._where.evaluate(pairs)
            has_voters = is_eligible.any(axis=1)
            if not has_voters.any():
                return np.zeros(len(weights)), np.zeros(len(weights))
            votes, queries = np.where(is_eligible, votes, np.inf)[has_voters], queries[has_voters]
        np.subtract(votes.min(axis=1, keepdims=True), votes, out=votes)
        np.exp(np.maximum(votes, -30, out=votes), out=votes)
        votes /= votes.sum(axis=1, keepdims=True)
        target_count = len(self._targets)
        pair_gradients = (
            sum(self._compute_pair_gradients(index, votes, queries) for index in range(target_count)) * votes
        )
        weight_terms = np.zeros(self.is_missing.shape, np.float32)
        _accumulate_weight_gradients(self.inputs, self._distance_rows, queries, pair_gradients, weight_terms)
        missing_gradient = np.zeros(len(weights))
        if self._has_missing.any():
            is_missing = self.is_missing[self._has_missing]
            missing_gradient[self._has_missing] = ((~is_missing[:, queries] @ pair_gradients) * is_missing).sum(axis=1)
        scale = votes.shape[1] / len(queries) / target_count
        return scale * weight_terms.sum(axis=1, dtype=float), scale * missing_gradient

    def _compute_distances(self, weights: Floats, queries: Ints) -> Floats:
        distances = np.zeros((len(queries), self.is_missing.shape[1]), np.float32)
        _accumulate_distances(self.inputs, self._distance_rows, weights.astype(np.float32), queries, distances)
        return distances

    def _compute_pair_gradients(self, target_index: int, votes: Floats, queries: Ints) -> Floats:
        """Return the gradient of one target's loss by each (query, case) distance, divided by that pair's vote."""
        is_numeric, values = self._targets[target_index]
        if not is_numeric:
            gradients = (values[queries, None] == values).astype(np.float32)
            true_class_shares = np.einsum("ij,ij->i", votes, gradients)[:, None]
            gradients -= true_class_shares
            gradients /= true_class_shares + 0.01
            return np.asarray(gradients)
        predictions = votes @ values
        residuals = predictions - values[queries]
        mse = float(np.mean(residuals**2))
        running_mse = self._running_mse[target_index] = 0.9 * self._running_mse.get(target_index, mse) + 0.1 * mse
        return np.asarray((predictions[:, None] - values) * (residuals / (running_mse + 5e-4))[:, None])


def _precompute_distance_rows(inputs: DistanceInputs, has_missing: Bools) -> DistanceRows:
    """Expand the small tables, because a table lookup per case does not vectorise."""
    first_rows = np.zeros_like(inputs.sizes)
    blocks = [inputs.coordinates[:1]]
    for index in np.flatnonzero((inputs.sizes > 0) & (inputs.sizes <= MAX_PRECOMPUTED_VALUES) & ~has_missing).tolist():
        first_rows[index] = sum(map(len, blocks))
        size = inputs.sizes[index]
        table = inputs.tables[inputs.offsets[index] :][: size * size].reshape(size, size)
        blocks.append(table.take(inputs.coordinates[index].astype(int), axis=1))
    return DistanceRows(first_rows, np.concatenate(blocks))


@compile_inline
def _prepare_distance_row(inputs: DistanceInputs, rows: DistanceRows, attribute: int, query: int) -> int:
    """Return the index of the row with an attribute's distances from `query`, filling row 0 if necessary."""
    if rows.first_rows[attribute]:
        return rows.first_rows[attribute] + np.int64(inputs.coordinates[attribute, query])  # type: ignore[no-any-return]
    compute_attribute_distances(inputs, attribute, query, 0, rows.distances.shape[1], rows.distances[0])
    return 0


@compile_kernel
def _accumulate_distances(
    inputs: DistanceInputs, rows: DistanceRows, weights: Floats, queries: Ints, out: Floats
) -> None:
    for query_index in range(len(queries)):
        totals = out[query_index]
        query = queries[query_index]
        for attribute in range(len(weights)):
            weight = weights[attribute]
            if weight > 0 and not np.isnan(inputs.coordinates[attribute, query]):
                distances = rows.distances[_prepare_distance_row(inputs, rows, attribute, query)]
                for case in range(len(distances)):
                    totals[case] += weight * distances[case]


@compile_kernel
def _accumulate_weight_gradients(
    inputs: DistanceInputs, rows: DistanceRows, queries: Ints, pair_gradients: Floats, out: Floats
) -> None:
    for attribute in range(len(out)):
        totals = out[attribute]
        for query_index in range(len(queries)):
            query = queries[query_index]
            gradients = pair_gradients[query_index]
            if not np.isnan(inputs.coordinates[attribute, query]):
                distances = rows.distances[_prepare_distance_row(inputs, rows, attribute, query)]
                for case in range(len(distances)):
                    totals[case] += gradients[case] * distances[case]
