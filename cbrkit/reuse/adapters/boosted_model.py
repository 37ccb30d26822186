"""A boosted model as it is saved in a config, and its evaluation on tables."""

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cbrkit.cases import Attribute, CaseBase, Schema, Table
from cbrkit.core import Floats, Ints, Options
from cbrkit.reuse.adapters.additive_model import has_curve
from cbrkit.reuse.adapters.tree_ensemble import TreeEnsemble, decode_array
from cbrkit.reuse.adapters.tree_kernels import MAX_LEVELS

type Features = NDArray[np.float32]

MAX_FEATURE_VALUE = 1e37  # within the range of float32
MAX_LAZY_ROWS = 2000  # after this many cache misses, all cases are evaluated, so that later calls have no miss
MAX_EAGER_ROWS = 250_000
HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class ModelColumn(Options):
    """The encoding of one attribute as a number."""

    name: str = Field(description="The attribute.")
    levels: tuple[str, ...] | None = Field(
        None, max_length=MAX_LEVELS - 2, description="Labels, encoded by index. Any other has the next index."
    )
    fill: float = Field(0, description="The number that replaces a missing value.")
    optional: bool = Field(False, description="Whether a value that is missing in a query has an effect.")


class BoostedModel(Options):
    """Gradient-boosted trees that predict one solution attribute."""

    inputs: tuple[ModelColumn, ...] = Field(min_length=1, description="The problem attributes.")
    target: ModelColumn = Field(description="The solution attribute. Its levels are the classes.")
    scale: float = Field(1, gt=0, description="The factor of the leaves, for a number.")
    trees: TreeEnsemble = Field(description="The trees that adapt.")
    calibration_trees: TreeEnsemble = Field(description="Trees that were trained without some of the cases.")
    fingerprints: str = Field(repr=False, description="A uint32 hash of each training case of `calibration_trees`.")

    @model_validator(mode="after")
    def _validate_sizes(self) -> Self:
        feature_count = max(self.trees.arrays.feature_count, self.calibration_trees.arrays.feature_count)
        if feature_count > len(self.inputs):
            raise ValueError(f"the trees read {feature_count} inputs, and `inputs` has {len(self.inputs)}; tune again")
        if self.target.levels is not None and len(self.target.levels) < 2:
            raise ValueError("target.levels must have at least 2 classes; tune again")
        decode_array("fingerprints", self.fingerprints, "<u4")
        return self

    @cached_property
    def _predictors(self) -> dict[tuple[Attribute, ...], Predictor]:
        return {}

    @cached_property
    def calibration_model(self) -> BoostedModel:
        """This model with `calibration_trees` in place of `trees`."""
        fields = {name: getattr(self, name) for name in BoostedModel.model_fields}
        return BoostedModel(**fields | {"trees": self.calibration_trees})

    def get_predictor(self, schema: Schema) -> Predictor:
        """Return the predictor that all revisions of the cases share."""
        key = tuple(schema.attributes)
        if key not in self._predictors:
            self._predictors[key] = Predictor(self, schema)
        return self._predictors[key]

    def select_unseen_rows(self, table: Table, rows: Ints) -> Ints:
        """Return the `rows` on which `calibration_trees` were not trained. Equal cases count by multiplicity."""
        encoder = FeatureEncoder([*self.inputs, self.target], table.schema)
        fingerprints = compute_fingerprints(encoder.encode_table(table.take(rows)))
        order = np.argsort(fingerprints, kind="stable")
        fingerprints = fingerprints[order]
        trained = np.sort(decode_array("fingerprints", self.fingerprints, "<u4"))
        trained_counts = np.searchsorted(trained, fingerprints, "right") - np.searchsorted(trained, fingerprints)
        occurrences = np.arange(len(rows)) - np.searchsorted(fingerprints, fingerprints)
        return rows[np.sort(order[occurrences >= trained_counts])]


def compute_fingerprints(features: Features) -> NDArray[np.uint32]:
    """Return a hash of each row."""
    hashes = np.zeros(len(features), np.uint64)
    for column in (features + np.float32(0)).view(np.uint32).T:  # adding 0 normalises -0.0
        hashes = (hashes ^ (hashes >> np.uint64(29)) ^ column) * HASH_MULTIPLIER
    return (hashes >> np.uint64(32)).astype(np.uint32)


class FeatureEncoder:
    """Converts cells to features. It looks labels up by value, because codes depend on how the cases arrived."""

    def __init__(self, columns: Sequence[ModelColumn], schema: Schema) -> None:
        self.attributes = [schema.find(column.name) for column in columns]
        self.slots = np.array([attribute.slot for attribute in self.attributes])
        self.fills = np.array([column.fill for column in columns])
        self.level_maps: list[tuple[int, Attribute, dict[Hashable, int]]] = []
        for index, (column, attribute) in enumerate(zip(columns, self.attributes, strict=True)):
            if not has_curve(attribute) or attribute.numeric != (column.levels is None):
                raise ValueError(f"the model was trained on another type of {attribute.name}; tune again")
            if column.levels is not None:
                keys = (attribute.type.key(attribute.type.parse(label)) for label in column.levels)
                self.level_maps.append((index, attribute, {key: level for level, key in enumerate(keys)}))

    def encode_table(self, table: Table) -> Features:
        """Return the features, with shape (rows, columns)."""
        features = table.cells.take(self.slots, axis=1)
        for index, attribute, levels in self.level_maps:
            if len(features) == 1:
                features[0, index] = _find_level(table, attribute, levels, features.item(0, index))
            else:
                cells, inverse = np.unique(features[:, index], return_inverse=True)
                distinct_levels = [_find_level(table, attribute, levels, cell) for cell in cells.tolist()]
                features[:, index] = np.array(distinct_levels)[inverse]
        np.copyto(features, self.fills, where=np.isnan(features))
        return np.maximum(np.minimum(features, MAX_FEATURE_VALUE), -MAX_FEATURE_VALUE).astype(np.float32)


def _find_level(table: Table, attribute: Attribute, levels: dict[Hashable, int], cell: float) -> float:
    return cell if cell != cell else levels.get(attribute.type.key(table.decode(attribute, cell)), len(levels))


class Predictor:
    """Evaluates a model, and caches its outputs for the cases."""

    def __init__(self, model: BoostedModel, schema: Schema) -> None:
        self.encoder = FeatureEncoder(model.inputs, schema)
        self.target = schema.find(model.target.name, schema.solution)
        FeatureEncoder([model.target], schema)  # validates the target's type and classes
        self.classes = [self.target.type.parse(label) for label in model.target.levels or ()]
        self.is_required = np.array([not column.optional for column in model.inputs])
        self._trees = model.trees
        self._scale = model.scale
        self._caches: WeakKeyDictionary[object, _OutputCache] = WeakKeyDictionary()
        """By the lineage of the cases."""

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_caches": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _caches=WeakKeyDictionary())

    def predict_features(self, features: Features) -> Floats:
        """Return a column with the number, up to a constant; or a column of probabilities for each class."""
        totals = self._trees.compute_totals(features, len(self.classes) if len(self.classes) > 2 else 1)
        if not self.classes:
            return totals * self._scale
        if len(self.classes) == 2:
            return np.asarray(0.5 + np.tanh(totals / 2) * (-0.5, 0.5))  # the logistic function
        odds = np.exp(totals - totals.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def predict_cases(self, cases: CaseBase, rows: Ints) -> Floats:
        """Return the outputs for `rows` of `cases.table`."""
        row_count = len(cases.table)
        cache = self._caches.get(cases.lineage)
        if cache is None or len(cache.outputs) < row_count:
            cache = self._caches[cases.lineage] = _OutputCache(row_count, len(self.classes) or 1, cache)
        sequence_numbers = cases.get_sequence_numbers()
        is_miss = cache.sequence_numbers.take(rows) != sequence_numbers.take(rows)
        if is_miss.any():
            missing_rows = np.unique(rows[is_miss])
            cache.miss_count += len(missing_rows)
            if cache.miss_count > MAX_LAZY_ROWS and row_count <= MAX_EAGER_ROWS:
                missing_rows = np.flatnonzero(cache.sequence_numbers[:row_count] != sequence_numbers)
                cache.miss_count = 0
            features = self.encoder.encode_table(cases.table.take(missing_rows))
            cache.outputs[missing_rows] = self.predict_features(features)
            cache.sequence_numbers[missing_rows] = sequence_numbers[missing_rows]
        return cache.outputs.take(rows, axis=0)


class _OutputCache:
    """A model's outputs by row. Threads need no lock: they write equal outputs, and mark them valid afterwards."""

    def __init__(self, row_count: int, width: int, previous: _OutputCache | None) -> None:
        capacity = row_count + row_count // 4
        self.miss_count = 0
        self.sequence_numbers = np.full(capacity, np.iinfo(np.int64).min)
        """The case that each row's outputs belong to. A cluster reuses rows for other cases."""
        self.outputs = np.empty((capacity, width))
        if previous is not None:
            self.sequence_numbers[: len(previous.outputs)] = previous.sequence_numbers
            self.outputs[: len(previous.outputs)] = previous.outputs
