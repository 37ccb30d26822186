"""Grows and prunes the nodes of a decision tree."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit_inducers import kernels
from cbrkit_inducers.inducer import TrainingSet

type SplitSelector = Callable[[Floats, float], int | None]
"""Takes each input's split statistics and the node's weight. Returns the input to split on, or None for a leaf."""


class SplitLimits(NamedTuple):
    """The parameters of `kernels.evaluate_splits` with these names."""

    min_branch_weight: float
    min_side_fraction: float = 0.0
    max_required_side_weight: float = 0.0


@dataclass(eq=False, slots=True)
class Node:
    class_weights: Floats
    """The weight of each class among the cases that reach the node."""
    parent: Node | None = None
    branch_value: float = np.nan
    """The value that leads to the node, or the parent's threshold."""
    attribute: int = -1
    """The index of the input that the node tests."""
    children: list[Node] = field(default_factory=list, repr=False)

    @property
    def error_weight(self) -> float:
        """The weight of the cases that the node would misclassify as a leaf."""
        return float(self.class_weights.sum() - self.class_weights.max())

    def list_subtree(self) -> list[Node]:
        """Return this node and its descendants in breadth-first order."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes


def grow_tree(training_set: TrainingSet, is_ordered: Bools, limits: SplitLimits, select_split: SplitSelector) -> Node:
    """Split nodes until `select_split` returns None. A case with a missing value is divided among all branches."""
    class_count = training_set.class_count
    statistics = np.zeros((len(is_ordered), kernels.STATISTIC_COUNT))
    scratch = np.empty((2, class_count))
    root = Node(np.bincount(training_set.labels, training_set.weights, class_count))
    stack = [(root, np.arange(len(training_set.labels)), training_set.weights)]
    while stack:
        node, rows, weights = stack.pop()
        node_weight = node.class_weights.sum()
        if np.count_nonzero(node.class_weights) < 2 or reach(node_weight) < 2 * limits.min_branch_weight:
            continue
        values = training_set.columns.take(rows, axis=1)
        labels = training_set.labels[rows]
        kernels.evaluate_splits(
            values, values.argsort(axis=1), labels, weights, is_ordered, *limits, scratch, statistics
        )
        statistics[:, kernels.GAIN : kernels.SPLIT_INFORMATION + 1] /= node_weight
        attribute = select_split(statistics, node_weight)
        if attribute is None:
            continue
        node.attribute = attribute
        column = values[attribute]
        missing_rows = np.flatnonzero(np.isnan(column))
        present_weight = node_weight - weights[missing_rows].sum()
        branches = (
            _split_at_threshold(column, statistics[attribute]) if is_ordered[attribute] else _split_by_value(column)
        )
        for branch_value, members in branches:
            member_weights = weights[members]
            if len(missing_rows):
                fraction = member_weights.sum() / present_weight
                members = np.append(members, missing_rows)
                member_weights = np.append(member_weights, weights[missing_rows] * fraction)
            child = Node(np.bincount(labels[members], member_weights, class_count), node, branch_value)
            node.children.append(child)
            stack.append((child, rows[members], member_weights))
    return root


def prune_tree(root: Node, compute_leaf_cost: Callable[[Node], float], margin: float) -> None:
    """Replace each subtree that saves at most `margin` with a leaf, from the bottom up."""
    costs: dict[Node, float] = {}
    for node in reversed(root.list_subtree()):
        leaf_cost = compute_leaf_cost(node)
        subtree_cost = sum(costs[child] for child in node.children)
        if leaf_cost <= subtree_cost + margin:
            node.children = []
        costs[node] = subtree_cost if node.children else leaf_cost


def _split_at_threshold(column: Floats, statistics: Floats) -> list[tuple[float, Ints]]:
    """Return the threshold with the rows at or below it, and with the rows above it."""
    below, above = statistics[kernels.VALUE_BELOW], statistics[kernels.VALUE_ABOVE]
    midpoint = below + (above - below) / 2
    threshold = midpoint if midpoint < above else below  # the midpoint of adjacent floats can round up
    return [(threshold, np.flatnonzero(column <= threshold)), (threshold, np.flatnonzero(column > threshold))]


def _split_by_value(column: Floats) -> list[tuple[float, Ints]]:
    """Return each value with its rows, in order of first appearance."""
    order = column.argsort(kind="stable")[: np.count_nonzero(~np.isnan(column))]
    groups = np.split(order, np.flatnonzero(np.diff(column[order])) + 1)
    return [(column[members[0]], members) for members in sorted(groups, key=lambda members: members[0])]
