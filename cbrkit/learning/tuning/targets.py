"""Solutions encoded as standardised regression targets."""

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.cases.blanks import encode_blanks, impute_mean
from cbrkit.core import Floats

MAX_CLASSES = 128


def standardize_values(values: Floats) -> Floats:
    """Scale to mean 0 and variance 1. Constant values and blanks become 0."""
    values = impute_mean(values)
    centred = values - values.mean()
    return np.asarray(centred / (centred.std() or 1) if np.ptp(values) else centred * 0)


def find_frequent_codes(cells: Floats, max_count: int) -> Floats:
    """Return at most `max_count` codes, the most frequent first."""
    codes, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return codes[np.argsort(-counts, kind="stable")[:max_count]]


def encode_targets(sample: Table) -> Floats:
    """Return the target columns of all solution attributes."""
    return np.hstack([_encode_attribute(sample, attribute) for attribute in sample.schema.solution])


def _encode_attribute(sample: Table, attribute: Attribute) -> Floats:
    """Return one column for a number, or one per frequent class, with a total variance of 1."""
    cells = sample.cells[:, attribute.slot]
    if attribute.numeric:
        return standardize_values(cells)[:, None]
    cells = encode_blanks(cells)
    indicators = (cells[:, None] == find_frequent_codes(cells, MAX_CLASSES)).astype(float)
    indicators -= indicators.mean(axis=0)
    return np.asarray(indicators / (np.sqrt(indicators.var(axis=0).sum()) or 1))
