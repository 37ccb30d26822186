"""Quinlan's decision tree learners, ID3 and C4.5."""

import math
from statistics import NormalDist
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit import ConfigError, Engine
from cbrkit.cases import Ordinal
from cbrkit.core import Examples, Floats
from cbrkit_inducers.inducer import Inducer, TrainingSet
from cbrkit_inducers.induction import Node, SplitLimits, grow_tree, prune_tree
from cbrkit_inducers.kernels import EPSILON, GAIN, SPLIT_INFORMATION, THRESHOLD_COUNT
from cbrkit_inducers.tree import Tree

# Each side of a threshold needs a tenth of the mean class size, but never more than 25 cases.
MIN_SIDE_FRACTION = 0.1
MAX_REQUIRED_SIDE_WEIGHT = 25.0
MAX_DISTINCT_RATIO = 0.3  # an attribute with this many values per case resembles an id, and inflates the mean gain
PRUNING_MARGIN = 0.1  # the expected errors that a subtree must save


class ID3(Inducer):
    """A decision tree by information gain, grown until its leaves are pure. A number gets a binary split.

    Example:
        >>> str(tree_of(engine, ID3()).rules[0])
        'if area <= 80 then band = low (3 of 3)'
    """

    name: ClassVar[str] = "id3"
    examples: ClassVar[Examples] = ({}, {"over": "neighbours"})

    def fit_classifier(self, training_set: TrainingSet) -> Tree:
        def select_split(statistics: Floats, node_weight: float) -> int | None:
            gains = statistics[:, GAIN]
            return _find_first_maximum(gains) if gains.max() >= 0 else None

        is_ordered = np.array([attribute.numeric for attribute in training_set.inputs])
        root = grow_tree(training_set, is_ordered, SplitLimits(float(training_set.weights.min())), select_split)
        return Tree(training_set, root, is_ordered)


class C45(Inducer):
    """A decision tree by gain ratio, with binary splits on numbers and ordinals, pruned by its expected errors.

    Example:
        >>> print(tree_of(engine, C45(min_cases=4)))
        always band = low (3 of 6)
    """

    name: ClassVar[str] = "c45"
    examples: ClassVar[Examples] = ({}, {"over": "neighbours", "min_cases": 1}, {"prune": False})

    min_cases: int = Field(2, ge=1, description="How many cases two of a split's branches must each have.")
    prune: bool = Field(True, description="Whether a subtree that does not reduce the expected errors becomes a leaf.")
    confidence: float = Field(0.25, ge=1e-6, le=0.5, description="The lower, the more is pruned.")

    def fit_classifier(self, training_set: TrainingSet) -> Tree:
        is_ordered = np.array(
            [attribute.numeric or isinstance(attribute.type, Ordinal) for attribute in training_set.inputs]
        )
        max_distinct = MAX_DISTINCT_RATIO * len(training_set.labels)
        is_regular = is_ordered.copy()
        for index in np.flatnonzero(~is_ordered):
            is_regular[index] = len(np.unique(training_set.columns[index])) < max_distinct

        def select_split(statistics: Floats, node_weight: float) -> int | None:
            """Select the best gain ratio among the splits with at least the mean gain."""
            threshold_penalties = np.log2(np.maximum(statistics[:, THRESHOLD_COUNT], 1)) / node_weight
            gains = statistics[:, GAIN] - threshold_penalties
            is_valid = np.where(is_ordered, gains > EPSILON, gains >= 0)
            is_averaged = is_valid & is_regular if is_regular.any() else is_valid
            if not is_averaged.any():
                return None
            is_eligible = is_valid & (gains >= gains[is_averaged].mean() - 1e-3)
            gain_ratios = np.where(is_eligible, gains / np.maximum(statistics[:, SPLIT_INFORMATION], EPSILON), 0)
            return _find_first_maximum(gain_ratios) if gain_ratios.max() > EPSILON else None

        limits = SplitLimits(
            float(self.min_cases), MIN_SIDE_FRACTION / training_set.class_count, MAX_REQUIRED_SIDE_WEIGHT
        )
        root = grow_tree(training_set, is_ordered, limits, select_split)
        prune_tree(root, lambda node: node.error_weight, 1e-3)
        if self.prune:
            z_score = NormalDist().inv_cdf(1 - self.confidence)

            def estimate_leaf_errors(node: Node) -> float:
                return self._estimate_errors(node.error_weight, node.class_weights.sum(), z_score)

            prune_tree(root, estimate_leaf_errors, PRUNING_MARGIN)
        return Tree(training_set, root, is_ordered)

    def _estimate_errors(self, errors: float, cases: float, z: float) -> float:
        """Return the upper confidence limit of a leaf's errors: exact for 0, and a normal approximation from 1."""
        if errors < 1:
            limit_without_errors = cases * (1 - math.pow(self.confidence, 1 / cases))
            return limit_without_errors + errors * (self._estimate_errors(1, cases, z) - limit_without_errors)
        if errors + 0.5 >= cases:
            return max(cases, errors)
        error_rate = (errors + 0.5) / cases
        half_width = z * math.sqrt(error_rate * (1 - error_rate) / cases + (z / (2 * cases)) ** 2)
        return cases * (error_rate + z * z / (2 * cases) + half_width) / (1 + z * z / cases)


def _find_first_maximum(scores: Floats) -> int:
    return int((scores >= scores.max() - EPSILON).argmax())


def tree_of(engine: Engine, learner: ID3 | C45 | None = None) -> Tree:
    """Fit a decision tree to an engine's live cases.

    Args:
        engine: The engine whose cases are the training set.
        learner: The algorithm. The default is the engine's reuser if that is ID3 or C4.5, and otherwise C4.5.

    Returns:
        The fitted tree.

    Raises:
        ConfigError: If the solution is not one non-numeric attribute, or no problem attribute has a supported type.
        DataError: If no case has a solution.

    Example:
        >>> print(tree_of(engine))
        if area <= 80 then band = low (3 of 3)
        if area > 80 then band = high (3 of 3)
    """
    if learner is None:
        learner = engine.config.reuse if isinstance(engine.config.reuse, ID3 | C45) else C45()
    cases = engine.cases
    try:
        learner.check(cases.schema)
    except ValueError as error:
        raise ConfigError(str(error)) from None
    return learner.fit_classifier(TrainingSet.from_cases(cases, learner.resolve_inputs(cases.schema)))
