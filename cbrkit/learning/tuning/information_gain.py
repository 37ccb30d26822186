"""The information that each attribute alone has about the solution."""

import numpy as np

from cbrkit.cases import Attribute, CaseBase
from cbrkit.core import Floats, Ints
from cbrkit.learning.evaluation.splits import get_solved_rows, sample_rows

MAX_CASES = 200_000
DEFAULT_BIN_COUNT = 10


def compute_information_gain(
    cases: CaseBase, permutation_count: int = 0, seed: int = 0, rows: Ints | None = None
) -> dict[str, float]:
    """Return each attribute's gain in bits on the first solution attribute, largest first.

    The mean gain on `permutation_count` permutations of the solutions is subtracted. Without that correction, a
    column of unique ids has the maximum gain. `rows` are the cases to read; by default, all solved ones.
    """
    sample = cases.table.take(sample_rows(get_solved_rows(cases) if rows is None else rows, MAX_CASES))
    target = cases.schema.solution[0]
    classes = discretize_column(target, sample.cells[:, target.slot])
    rng = np.random.default_rng(seed)
    permutations = [rng.permutation(classes) for _ in range(permutation_count)]
    gains = {}
    for attribute in cases.schema.problem:
        codes = discretize_column(attribute, sample.cells[:, attribute.slot])
        chance_gain = sum(_compute_mutual_information(codes, permuted) / permutation_count for permuted in permutations)
        gains[attribute.name] = _compute_mutual_information(codes, classes) - chance_gain
    return dict(sorted(gains.items(), key=lambda item: -round(item[1], 12)))


def discretize_column(attribute: Attribute, cells: Floats, max_bins: int = DEFAULT_BIN_COUNT) -> Ints:
    """Return a code per cell. Numbers go into quantile bins, and missing values get a code of their own."""
    distinct_values, codes = np.unique(cells, return_inverse=True)
    if not attribute.numeric or len(distinct_values) <= max_bins:
        return codes
    bin_count = min(max_bins, int(np.sqrt(len(cells))))
    edges = np.nanquantile(cells, np.arange(1, bin_count) / bin_count)
    return np.where(np.isnan(cells), bin_count, np.searchsorted(edges, cells))


def _compute_mutual_information(codes: Ints, classes: Ints) -> float:
    joint_codes = codes * (classes.max() + 1) + classes
    return max(_compute_entropy(codes) + _compute_entropy(classes) - _compute_entropy(joint_codes), 0.0)


def _compute_entropy(codes: Ints) -> float:
    probabilities = np.unique(codes, return_counts=True)[1] / len(codes)
    return float(-probabilities @ np.log2(probabilities))
