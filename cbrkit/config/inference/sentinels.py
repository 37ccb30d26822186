"""Finds numbers that stand for a missing value, such as -999."""

from collections.abc import Mapping

import numpy as np

from cbrkit.core import Floats

_SENTINELS = (-9, -99, -999, -9999, -99999, 99, 999, 9999, 99999, 999999, 9999999)
MIN_GAP_RATIO = 4
MIN_OTHER_VALUES = 20


def find_sentinels(numbers_by_column: Mapping[str, Floats]) -> dict[str, int]:
    """Return the sentinel of each column that has one: a repeated run of nines, far from all other values."""
    sentinels = {}
    for name, numbers in numbers_by_column.items():
        numbers = numbers[~np.isnan(numbers)]
        for extreme in {numbers.min(initial=0), numbers.max(initial=0)}.intersection(_SENTINELS):
            others = numbers[numbers != extreme]
            if len(others) < MIN_OTHER_VALUES or len(numbers) - len(others) < 2:
                continue
            is_only_negative_value = extreme < 0 <= others.min()
            if is_only_negative_value or abs(extreme) > MIN_GAP_RATIO * np.abs(others).max():
                sentinels[name] = int(extreme)
    return sentinels
