"""Recognizes integers that are labels, which must be neither subtracted nor averaged."""

import numpy as np

from cbrkit.config.inference import names
from cbrkit.core import Floats

MAX_CLASS_COUNT = 10
MIN_ROWS_PER_CODE = 3


def explain_codes(name: str, numbers: Floats, *, is_solution: bool) -> str | None:
    """Return the reason why the column `name` has codes, or None if `numbers`, which has no NaN, are quantities."""
    if (numbers != np.floor(numbers)).any():
        return None
    codes = np.unique(numbers)
    if names.is_named(name, names.CODE_SYSTEM):
        return "codes, as the name suggests"
    has_repeats = len(codes) < len(numbers)
    if has_repeats and not names.is_named(name, names.QUANTITY):
        # Two codes have the same similarities as labels and as numbers.
        if names.is_named(name, names.CODE) and (is_solution or len(codes) > 2):
            return "codes, as the name suggests; if they are quantities, write number"
        if is_solution and names.is_named(name, names.CLASS, names.ID) and len(numbers) >= 2 * len(codes):
            return "classes, as the name suggests; for their mean, write number"
    if is_solution and (_are_class_indices(codes, len(numbers)) or _are_sparse_codes(codes, len(numbers))):
        return "a few whole numbers, taken as classes; for their mean, write number"
    return None


def _are_class_indices(codes: Floats, row_count: int) -> bool:
    """Return whether `codes` are a few small, repeated integers, such as 0 and 1, or 1 to 7."""
    if not 2 <= len(codes) <= MAX_CLASS_COUNT or codes[0] < -1:
        return False
    if len(codes) == 2:
        return bool(codes[-1] <= 4 and row_count > 2)
    is_dense = codes[0] <= 1 and codes[-1] <= min(len(codes) + 2, MAX_CLASS_COUNT)
    return bool(is_dense and row_count >= MIN_ROWS_PER_CODE * len(codes))


def _are_sparse_codes(codes: Floats, row_count: int) -> bool:
    """Return whether `codes` are a few repeated integers of one length, such as 200, 404 and 503.

    Prices, such as 100, 250 or 199, 349, differ by multiples of 5, and counts have few gaps.
    """
    if not 2 <= len(codes) <= 2 * MAX_CLASS_COUNT or row_count < MIN_ROWS_PER_CODE * len(codes) or codes[0] < 100:
        return False
    has_one_length = len(str(int(codes[0]))) == len(str(int(codes[-1])))
    return bool(has_one_length and codes[-1] - codes[0] > 5 * len(codes) and (np.diff(codes) % 5).any())
