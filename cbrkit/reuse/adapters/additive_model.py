"""An additive model: each output is a sum of one curve per attribute, fitted by ridge regression."""

from collections.abc import Mapping, Sequence

import numpy as np

from cbrkit.cases import Attribute, Boolean, Category, Ordinal, Table
from cbrkit.core import Floats, Ints
from cbrkit.reuse.adapters.additive_kernels import KnotTable, accumulate_shifts, evaluate_basis

RIDGE_PENALTIES = (0.1, 1, 3, 10, 30, 100, 300, 1000)
PILOT_RIDGE_PENALTY = 30
MAX_KNOTS = 9
MAX_LEVELS = 128
MAX_FEATURES = 600
MIN_INFORMATIVE_MISSING_RATE = 0.05  # from this rate on, a value that is missing in the query has an effect


def has_curve(attribute: Attribute) -> bool:
    """Return whether the model supports the attribute's type."""
    return attribute.numeric or isinstance(attribute.type, Category | Boolean)


def is_ordered(attribute: Attribute) -> bool:
    return attribute.numeric or isinstance(attribute.type, Ordinal)


class AdditiveModel:
    """The fitted model. `effects` has a row for each entry of `knot_table`, and a column for each output.

    `target_groups` has the columns of `targets` for each solution attribute. The groups have equal weight in the fit.
    """

    def __init__(
        self, table: Table, attributes: Sequence[Attribute], targets: Floats, target_groups: Sequence[slice]
    ) -> None:
        columns: dict[Attribute, Floats] = {}
        if len(table) > 2 and targets.size:
            for attribute in attributes:
                cells = table.cells[:, attribute.slot]
                if len(columns) < MAX_FEATURES // 2 and len(np.unique(cells)) > 1:
                    columns[attribute] = cells
        self.attributes = list(columns)
        knot_limit = _compute_knot_limit(columns)
        knots = {attribute: _select_knots(attribute, cells, knot_limit) for attribute, cells in columns.items()}
        missing_rates = np.array([np.isnan(cells).mean() for cells in columns.values()])
        self.knot_table = KnotTable(
            slots=np.array([attribute.slot for attribute in columns], np.int64),
            is_ordered=np.array([is_ordered(attribute) for attribute in columns], bool),
            is_missing_informative=missing_rates >= MIN_INFORMATIVE_MISSING_RATE,
            starts=np.cumsum([0, *(len(points) + 2 for points in knots.values())]),
            knots=np.concatenate([[], *(np.append(points, [np.nan, np.nan]) for points in knots.values())]),
        )
        self.effects = np.zeros((len(self.knot_table.knots), targets.shape[1]))
        self.leverage = np.zeros((len(table), 0))
        """The hat matrix is `leverage @ leverage.T`."""
        self.residuals = np.zeros(targets.shape)
        """The leave-one-out residual of each case."""
        if columns:
            bases = [_build_basis(attribute, cells, knots[attribute]) for attribute, cells in columns.items()]
            self._fit_effects(table.cells, bases, targets, target_groups)

    def compute_shifts(self, queries: Floats, starts: Ints, cases: Floats, rows: Ints) -> Floats:
        """Return for each neighbour the outputs at its query minus the outputs at the neighbour."""
        output_count = self.effects.shape[1]
        shifts = np.zeros((len(rows), output_count))
        accumulate_shifts(self.knot_table, self.effects, queries, starts, cases, rows, np.empty(output_count), shifts)
        return shifts

    def compute_shifts_by_attribute(self, query: Floats, case: Floats) -> Floats:
        """Return one neighbour's shift, with shape (attributes, outputs)."""
        slots = self.knot_table.slots
        count = len(slots)
        variants = np.tile(case, (count, 1))  # row i is the case with attribute i taken from the query
        variants[np.arange(count), slots] = query[slots]
        return self.compute_shifts(variants, np.arange(count + 1), case[None], np.zeros(count, np.int64))

    def _fit_effects(
        self, cells: Floats, bases: Sequence[Floats], targets: Floats, target_groups: Sequence[slice]
    ) -> None:
        attribute_by_feature = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
        first_features = np.searchsorted(attribute_by_feature, np.arange(len(bases)))
        design = np.zeros((len(cells), len(attribute_by_feature)))
        for index, basis in enumerate(bases):
            evaluate_basis(self.knot_table, index, cells, basis, first_features[index], design)
        feature_means = design.mean(axis=0)
        design -= feature_means
        scaled_targets = targets - targets.mean(axis=0)
        target_scales = np.ones(targets.shape[1])
        for group in target_groups:
            target_scales[group] = np.sqrt(scaled_targets[:, group].var(axis=0).sum()) or 1
        scaled_targets /= target_scales

        gram = design.T @ design
        moments = design.T @ scaled_targets
        feature_scales = _estimate_feature_scales(gram, moments, attribute_by_feature)
        eigenvalues, eigenvectors = np.linalg.eigh(gram * feature_scales * feature_scales[:, None])
        eigenvectors *= feature_scales[:, None]
        rotated = design @ eigenvectors
        shrinkage = 1 / (eigenvalues[:, None] + RIDGE_PENALTIES)
        coefficients = (eigenvectors.T @ moments)[:, None] * shrinkage[:, :, None]  # (features, penalties, outputs)

        # Select the penalty with the smallest leave-one-out error.
        predictions = rotated @ coefficients.reshape(len(coefficients), -1)
        errors = scaled_targets[:, None] - predictions.reshape(len(cells), len(RIDGE_PENALTIES), -1)
        errors /= np.maximum(1 - 1 / len(cells) - np.square(rotated, out=design) @ shrinkage, 1e-9)[:, :, None]
        best_penalty = np.einsum("irj,irj->r", errors, errors).argmin()

        rotated *= np.sqrt(shrinkage[:, best_penalty])
        self.leverage = rotated
        self.residuals = errors[:, best_penalty] * target_scales
        slopes = eigenvectors @ coefficients[:, best_penalty] * target_scales
        starts = self.knot_table.starts
        for index, basis in enumerate(bases):
            features = attribute_by_feature == index
            self.effects[starts[index] : starts[index + 1]] = (basis - feature_means[features]) @ slopes[features]


def _estimate_feature_scales(gram: Floats, moments: Floats, attribute_by_feature: Ints) -> Floats:
    """Scale each feature by its attribute's effect size in a pilot fit, so that weak attributes are penalised more."""
    coefficients = np.linalg.solve(gram + PILOT_RIDGE_PENALTY * np.eye(len(gram)), moments)
    block_diagonal = gram * (attribute_by_feature[:, None] == attribute_by_feature)
    variances = np.bincount(attribute_by_feature, (coefficients * (block_diagonal @ coefficients)).sum(axis=1))
    effect_sizes = np.sqrt(np.maximum(variances, 0)) + 1e-12
    return np.asarray((effect_sizes / effect_sizes.mean())[attribute_by_feature])


def _compute_knot_limit(columns: Mapping[Attribute, Floats]) -> int:
    """Return the largest number of knots per attribute that stays within MAX_FEATURES."""
    feature_counts = np.array(
        [MAX_KNOTS + 1 if attribute.numeric else len(np.unique(cells)) for attribute, cells in columns.items()]
    )
    return next(limit for limit in range(MAX_LEVELS, 1, -1) if np.minimum(feature_counts, limit).sum() <= MAX_FEATURES)


def _select_knots(attribute: Attribute, cells: Floats, knot_limit: int) -> Floats:
    """Return the most common codes, or quantiles of an ordered attribute."""
    values = np.sort(cells[~np.isnan(cells)])
    distinct, counts = np.unique(values, return_counts=True)
    if not is_ordered(attribute):
        # A count threshold keeps or drops equally common values together, independently of their codes.
        count_threshold = np.sort(counts)[-knot_limit - 1] if len(distinct) > knot_limit else 0
        return distinct[counts > count_threshold]
    knot_limit = min(knot_limit, MAX_KNOTS)
    if len(distinct) <= knot_limit:
        return distinct
    return np.unique(values[np.linspace(0, len(values) - 1, knot_limit).round().astype(int)])


def _build_basis(attribute: Attribute, cells: Floats, knots: Floats) -> Floats:
    """Return the feature values at each knot, then for any other code, then for a missing value."""
    count = len(knots)
    if is_ordered(attribute):
        values = cells[~np.isnan(cells)]
        # A ramp between each pair of knots, and a linear term that is scaled to be penalised less.
        knot_range = np.ptp(knots) or 1
        linear_term = (knots - knots[0]) / knot_range
        deviation = ((values - knots[0]) / knot_range).std() or 1
        basis = np.column_stack([np.tri(count, count - 1, -1), 0.5 * linear_term / deviation])
        median_position = np.interp(np.median(values), knots, np.arange(count))
        median_features = np.maximum(1 - np.abs(np.arange(count) - median_position), 0) @ basis
        basis = np.vstack([basis, median_features, median_features])
    else:
        basis = np.eye(count + 2, count)
    if np.isnan(cells).any() or not count:
        missing_indicator = np.arange(count + 2) == count + 1
        return np.column_stack([basis, missing_indicator])
    return basis
