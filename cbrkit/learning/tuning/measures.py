"""Learning of an attribute's measure: a quantile scale for a number, or a similarity table for a category."""

import math
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Category, Ordinal, Table
from cbrkit.core import Floats
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.tuning.targets import find_frequent_codes

QUANTILE_COUNT = 17
MAX_TABLE_SIZE = 24
MAX_VOCABULARY_SIZE = 512
PRIOR_CASE_COUNT = 10  # shrinks a rare value's mean solution towards the overall mean


def learn_measure(sample: Table, attribute: Attribute, targets: Floats, keys: HoldOutKeys) -> dict[str, object] | None:
    """Return the learned measure as config keys, or None to keep the type's default."""
    if attribute.numeric and attribute.type.default_measure == "linear":
        return _learn_quantile_scale(attribute, sample.cells[:, attribute.slot])
    if isinstance(attribute.type, Category) and not isinstance(attribute.type, Ordinal):
        if _is_nested_in_groups(sample.cells[:, attribute.slot], keys):
            return None
        return _learn_similarity_table(sample, attribute, targets)
    return None


def _is_nested_in_groups(cells: Floats, keys: HoldOutKeys) -> bool:
    """Return whether a typical value occurs in so few groups that a table would memorise their solutions."""
    if keys.groups is None:
        return False
    group_counts = [
        keys.count_groups(np.flatnonzero(cells == code)) for code in find_frequent_codes(cells, MAX_TABLE_SIZE)
    ]
    min_count = min(PRIOR_CASE_COUNT, keys.count_groups(np.arange(len(cells))) / 2)
    return bool(group_counts and np.median(group_counts) < min_count)


def _learn_quantile_scale(attribute: Attribute, cells: Floats) -> dict[str, object] | None:
    """On this scale, the distance between two values is the share of the cases between them."""
    values = np.sort(cells[~np.isnan(cells)])
    if len(np.unique(values)) < 3:
        return None
    quantiles = values[np.linspace(0, len(values) - 1, min(QUANTILE_COUNT, len(values))).round().astype(int)]
    numeric_type: Any = attribute.type
    if numeric_type.python_type is float:
        decimals = 2 - math.floor(math.log10(np.diff(np.unique(quantiles)).min()))
        scale = [_to_int_if_integral(round(quantile, decimals)) for quantile in quantiles.tolist()]
    else:
        scale = [numeric_type.plain(numeric_type.from_number(quantile)) for quantile in quantiles.tolist()]
    return {"use": "linear", "scale": scale}


def _to_int_if_integral(number: float) -> float:
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def _learn_similarity_table(sample: Table, attribute: Attribute, targets: Floats) -> dict[str, object] | None:
    """Two values are nearer the more alike their cases' solutions are, but never as near as equal values."""
    cells = sample.cells[:, attribute.slot]
    codes = find_frequent_codes(cells, MAX_TABLE_SIZE)
    indicators = (cells[:, None] == codes).astype(float)
    counts = indicators.sum(axis=0)
    has_long_tail = counts.sum() < np.count_nonzero(~np.isnan(cells)) / 2
    if len(codes) < 3 or has_long_tail or len(sample.vocabularies[attribute.slot]) > MAX_VOCABULARY_SIZE:
        return None
    mean_targets = indicators.T @ targets / (counts + PRIOR_CASE_COUNT)[:, None]
    differences = np.abs(mean_targets[:, None] - mean_targets).sum(axis=2)
    pair_counts = np.outer(counts, counts) * (1 - np.eye(len(codes)))
    mean_difference = (differences * pair_counts).sum() / pair_counts.sum()
    distances = 1 + differences / max(mean_difference, 1e-3)
    max_distance = max(distances.max(), 2)
    similarities = (1 - distances / max_distance).round(2).tolist()
    labels = [sample.decode(attribute, code) for code in codes.tolist()]
    pairs = {
        label: dict(zip(labels[index + 1 :], similarities[index][index + 1 :], strict=True))
        for index, label in enumerate(labels[:-1])
    }
    return {"use": "table", "pairs": pairs, "otherwise": round(float(1 - 2 / max_distance), 2)}
