"""Training of a boosted model with LightGBM, and its conversion to plain data."""

import math
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.core import Floats, Ints
from cbrkit.reuse.adapters.additive_model import MIN_INFORMATIVE_MISSING_RATE, is_ordered
from cbrkit.reuse.adapters.boosted_model import BoostedModel, FeatureEncoder, ModelColumn, compute_fingerprints
from cbrkit.reuse.adapters.tree_ensemble import LEAF, TreeEnsemble, encode_array
from cbrkit.reuse.adapters.tree_kernels import MAX_LEVELS

LEAF_COUNTS = (8, 31, 127)
MAX_SPLITS = 100_000  # these two bound the config's size and the time of an answer
MAX_TREES = 4000
MAX_ROUNDS = 1500
MIN_LEARNING_RATE = 0.05
MAX_LEARNING_RATE = 0.2
MIN_TOTAL_STEP = 30  # the learning rate times the rounds that the limits allow
EARLY_STOPPING_ROUNDS = 40
MIN_LEVEL_CASES = 5
TRAINING_PARAMETERS = {
    "bagging_fraction": 0.8,
    "bagging_freq": 1,
    "feature_fraction": 0.8,
    "lambda_l2": 1.0,
    "use_missing": False,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,  # OpenMP's thread pool does not survive a fork
    "verbosity": -1,
}


class TreeTrainer:
    """Selects the trees' size and count on `validation_rows`. Every row of `table` must have a value for `target`."""

    def __init__(
        self, table: Table, inputs: Sequence[Attribute], target: Attribute, validation_rows: Ints, seed: int
    ) -> None:
        import lightgbm  # slow to import, and loads OpenMP

        columns = [_describe_column(table, attribute, MIN_LEVEL_CASES) for attribute in inputs]
        target_column = _describe_column(table, target, 1)
        encoded = FeatureEncoder([*columns, target_column], table.schema).encode_table(table)
        self._features = encoded[:, :-1]
        self._categorical_indices = [index for index, attribute in enumerate(inputs) if not is_ordered(attribute)]
        self._labels, scale, objective = _encode_labels(table.cells[:, target.slot], encoded[:, -1], target_column)
        training_rows = np.setdiff1d(np.arange(len(table)), validation_rows)

        trees_per_round = objective.get("num_class", 1)
        training_set = self._create_dataset(training_rows)
        validation_set = self._create_dataset(validation_rows, training_set)
        best_loss = math.inf
        for leaf_count in LEAF_COUNTS:
            max_rounds = min(min(MAX_SPLITS // leaf_count, MAX_TREES) // trees_per_round, MAX_ROUNDS)
            learning_rate = max(MIN_TOTAL_STEP / max_rounds, MIN_LEARNING_RATE)
            if learning_rate > 2 * MAX_LEARNING_RATE and best_loss < math.inf:
                break
            parameters = TRAINING_PARAMETERS | objective | {"num_leaves": leaf_count, "seed": seed % 2**31}
            parameters["learning_rate"] = min(learning_rate, MAX_LEARNING_RATE)
            stopping = lightgbm.early_stopping(EARLY_STOPPING_ROUNDS, verbose=False)
            booster = lightgbm.train(parameters, training_set, max_rounds, [validation_set], callbacks=[stopping])
            (loss,) = booster.best_score["valid_0"].values()
            if loss >= best_loss:
                break
            best_loss, best_booster, self._parameters = loss, booster, parameters
        self._round_count = math.ceil(best_booster.best_iteration * len(table) / len(training_rows))
        trees = convert_booster(best_booster)
        self._fields: dict[str, Any] = {
            "inputs": columns,
            "target": target_column,
            "scale": scale,
            "calibration_trees": trees,
            "fingerprints": encode_array(np.sort(compute_fingerprints(encoded[training_rows])), "<u4"),
        }
        self.validation_model = BoostedModel(trees=trees, **self._fields)
        """A model that was not trained on `validation_rows`."""

    def train_final_model(self) -> BoostedModel:
        """Return a model that is trained on all rows, and calibrated by `validation_model`."""
        import lightgbm

        booster = lightgbm.train(
            self._parameters, self._create_dataset(np.arange(len(self._labels))), self._round_count
        )
        return BoostedModel(trees=convert_booster(booster), **self._fields)

    def _create_dataset(self, rows: Ints, reference: Any = None) -> Any:
        import lightgbm

        return lightgbm.Dataset(
            self._features[rows],
            self._labels[rows],
            reference=reference,
            categorical_feature=self._categorical_indices,
            params=dict(TRAINING_PARAMETERS),
        )


def convert_booster(booster: Any) -> TreeEnsemble:
    """Return the trees of a LightGBM booster, up to its best iteration."""
    queue = deque(tree["tree_structure"] for tree in booster.dump_model()["tree_info"])
    features, values, masks = [], [], []
    while queue:
        node = queue.popleft()
        features.append(node.get("split_feature", LEAF))
        if "split_feature" not in node:
            values.append(node["leaf_value"])
            continue
        queue += node["left_child"], node["right_child"]
        if node["decision_type"] == "==":
            is_right = np.ones(MAX_LEVELS, bool)
            is_right[list(map(int, str(node["threshold"]).split("||")))] = False
            masks.append(np.packbits(is_right, bitorder="little"))
        values.append(math.inf if node["decision_type"] == "==" else node["threshold"])
    # Features are float32, so a threshold that is rounded down keeps every comparison's result.
    rounded = np.array(values, np.float32)
    is_rounded_up = (rounded > np.array(values)) & (np.array(features) != LEAF)
    rounded[is_rounded_up] = np.nextafter(rounded[is_rounded_up], np.float32(-np.inf))
    return TreeEnsemble(
        features=encode_array(features, "<i2"), values=encode_array(rounded, "<f4"), masks=encode_array(masks, "u1")
    )


def _encode_labels(cells: Floats, levels: Any, target: ModelColumn) -> tuple[Floats, float, dict[str, Any]]:
    """Return LightGBM's labels, their scale and the objective's parameters."""
    if target.levels is None:
        scale = float(cells.std()) or 1.0
        return (cells - cells.mean()) / scale, scale, {"objective": "regression"}
    if len(target.levels) == 2:
        return levels, 1.0, {"objective": "binary"}
    return levels, 1.0, {"objective": "multiclass", "num_class": len(target.levels)}


def _describe_column(table: Table, attribute: Attribute, min_level_cases: int) -> ModelColumn:
    """Return the encoding. A value that is often missing gets a number of its own, and any other a typical one."""
    cells = table.cells[:, attribute.slot]
    values = cells[~np.isnan(cells)]
    is_optional = bool(len(values) <= (1 - MIN_INFORMATIVE_MISSING_RATE) * len(cells))
    if attribute.numeric:
        fill = values.min() - np.ptp(values) - 1 if is_optional else np.median(values)
        return ModelColumn(name=attribute.name, fill=float(fill), optional=is_optional)
    codes, first_indices, counts = np.unique(values, return_index=True, return_counts=True)
    order = np.lexsort((first_indices, -counts))[: MAX_LEVELS - 2]  # codes depend on how the cases arrived
    order = np.sort(order) if is_ordered(attribute) else order[counts[order] >= min_level_cases]
    labels = (attribute.type.plain(table.decode(attribute, code)) for code in codes[order].tolist())
    fill = len(order) + 1 if is_optional or not len(order) else counts[order].argmax()
    return ModelColumn(name=attribute.name, levels=tuple(map(str, labels)), fill=float(fill), optional=is_optional)
