"""The compiled loops of the decision trees. Entropies are in bits, multiplied by the total weight of the cases."""

import math
from collections.abc import Callable
from typing import NamedTuple, cast

import numba
import numpy as np

from cbrkit.core import Bools, Floats, Ints

EPSILON = 1e-9
# The columns of a split's statistics. GAIN is -1 if there is no valid split.
GAIN, SPLIT_INFORMATION, VALUE_BELOW, VALUE_ABOVE, THRESHOLD_COUNT = range(5)
STATISTIC_COUNT = 5


class TreeArrays(NamedTuple):
    """A tree's nodes in breadth-first order, so that siblings are adjacent."""

    attributes: Ints
    """The index of the input that the node tests."""
    first_children: Ints
    child_counts: Ints
    branch_values: Floats
    """The threshold or the value of the branch that leads to the node."""
    weights: Floats
    class_weights: Floats
    """Shape (nodes, classes)."""


def compile_kernel[Function: Callable[..., object]](function: Function) -> Function:
    try:
        return cast(Function, numba.njit(function, cache=True, nogil=True))
    except RuntimeError:  # no writable cache directory
        return cast(Function, numba.njit(function, nogil=True))


@compile_kernel
def compute_xlog2x(weight: float) -> float:
    return weight * math.log2(weight) if weight > EPSILON else 0.0


@compile_kernel
def evaluate_splits(
    values: Floats,
    sort_order: Ints,
    labels: Ints,
    weights: Floats,
    is_ordered: Bools,
    min_branch_weight: float,
    min_side_fraction: float,
    max_required_side_weight: float,
    scratch: Floats,
    statistics: Floats,
) -> None:
    """Write a row of `statistics` for each attribute's best split.

    `values` has a row for each attribute, which the same row of `sort_order` sorts with NaN last. A split needs two
    branches of `min_branch_weight`. A threshold also needs on each side `min_side_fraction` of the non-missing weight,
    up to `max_required_side_weight`. `scratch` has shape (2, classes).
    """
    total_weight = weights.sum()
    class_weights, branch_class_weights = scratch[0], scratch[1]
    class_count = len(class_weights)
    for attribute in range(len(values)):
        column = values[attribute]
        rows = sort_order[attribute]
        result = statistics[attribute]
        for label in range(class_count):
            class_weights[label] = branch_class_weights[label] = 0.0
        present_count = 0
        present_weight = class_terms = 0.0
        while present_count < len(rows) and not math.isnan(column[rows[present_count]]):
            class_weights[labels[rows[present_count]]] += weights[rows[present_count]]
            present_weight += weights[rows[present_count]]
            present_count += 1
        for weight in class_weights:
            class_terms += compute_xlog2x(weight)
        entropy_before = compute_xlog2x(present_weight) - class_terms
        max_split_information = compute_xlog2x(total_weight) - compute_xlog2x(total_weight - present_weight)
        min_side_weight = min(min_side_fraction * present_weight, max_required_side_weight)
        min_side_weight = max(min_branch_weight, min_side_weight) - EPSILON
        result[GAIN] = -1.0
        result[THRESHOLD_COUNT] = 0.0
        branch_weight = entropy_after = branch_terms = 0.0
        valid_branch_count = 0
        for index in range(present_count):
            row = rows[index]
            branch_class_weights[labels[row]] += weights[row]
            branch_weight += weights[row]
            has_next = index + 1 < present_count
            if has_next and column[rows[index + 1]] == column[row]:
                continue
            if not is_ordered[attribute]:  # each value is a branch
                entropy_after += compute_xlog2x(branch_weight)
                branch_terms += compute_xlog2x(branch_weight)
                valid_branch_count += branch_weight >= min_branch_weight - EPSILON
                for label in range(class_count):
                    entropy_after -= compute_xlog2x(branch_class_weights[label])
                    branch_class_weights[label] = 0.0
                branch_weight = 0.0
            elif has_next and branch_weight >= min_side_weight and present_weight - branch_weight >= min_side_weight:
                branch_terms = compute_xlog2x(branch_weight) + compute_xlog2x(present_weight - branch_weight)
                entropy_after = branch_terms
                for label in range(class_count):
                    weight_below = branch_class_weights[label]
                    entropy_after -= compute_xlog2x(weight_below) + compute_xlog2x(class_weights[label] - weight_below)
                result[THRESHOLD_COUNT] += 1
                if entropy_before - entropy_after > result[GAIN] + EPSILON * total_weight:
                    result[GAIN] = max(entropy_before - entropy_after, 0.0)
                    result[SPLIT_INFORMATION] = max_split_information - branch_terms
                    result[VALUE_BELOW] = column[row]
                    result[VALUE_ABOVE] = column[rows[index + 1]]
        if valid_branch_count >= 2:
            result[GAIN] = max(entropy_before - entropy_after, 0.0)
            result[SPLIT_INFORMATION] = max_split_information - branch_terms


@compile_kernel
def traverse_tree(cells: Floats, tree: TreeArrays, is_ordered: Bools, probabilities: Floats, end_nodes: Ints) -> None:
    """Accumulate each row's class probabilities, and write the node that contributed most to `end_nodes`.

    A missing value follows every branch. A value without a branch ends at the node that tests it.
    """
    node_stack = np.empty(len(tree.weights), np.int64)
    fraction_stack = np.empty(len(tree.weights))
    for row in range(len(cells)):
        node_stack[0] = 0
        fraction_stack[0] = 1.0
        stack_size = 1
        max_fraction = 0.0
        while stack_size:
            stack_size -= 1
            node, fraction = node_stack[stack_size], fraction_stack[stack_size]
            size_before_children = stack_size
            attribute = tree.attributes[node]
            first_child = tree.first_children[node]
            for child in range(first_child, first_child + tree.child_counts[node]):
                value = cells[row, attribute]
                child_fraction = fraction
                if math.isnan(value):
                    is_followed = True
                    child_fraction = fraction * tree.weights[child] / tree.weights[node]
                elif is_ordered[attribute]:
                    is_followed = (value <= tree.branch_values[child]) == (child == first_child)
                else:
                    is_followed = value == tree.branch_values[child]
                if is_followed:
                    node_stack[stack_size] = child
                    fraction_stack[stack_size] = child_fraction
                    stack_size += 1
            if stack_size == size_before_children:
                for label in range(tree.class_weights.shape[1]):
                    probabilities[row, label] += fraction * tree.class_weights[node, label] / tree.weights[node]
                if fraction >= max_fraction:
                    end_nodes[row] = node
                    max_fraction = fraction
