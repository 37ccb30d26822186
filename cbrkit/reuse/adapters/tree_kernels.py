"""The compiled loop that evaluates an ensemble of decision trees."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cbrkit.core import Floats
from cbrkit.core.jit import compile_kernel

MAX_LEVELS = 256  # the bits in the mask of a categorical split


class TreeArrays(NamedTuple):
    """The nodes of all trees in breadth-first order. Node i is the root of tree i, and siblings are adjacent."""

    features: NDArray[np.uint16]
    values: NDArray[np.float32]
    """A leaf's output, or a split's threshold, which is infinite for a categorical split."""
    left_children: NDArray[np.uint32]
    """0 for a leaf."""
    mask_offsets: NDArray[np.uint32]
    """The split's first byte in `masks`. A numeric split has 0, the offset of an empty mask."""
    masks: NDArray[np.uint8]
    """A set bit sends its level to the right child."""


@compile_kernel
def accumulate_leaves(
    trees: TreeArrays,
    features: NDArray[np.float32],
    levels: NDArray[np.uint8],
    nodes: NDArray[np.uint32],
    active_trees: NDArray[np.uint32],
    totals: Floats,
) -> None:
    """Add tree i's leaf to column i modulo the width of `totals`, for each row of `features`.

    `levels`, with an element per feature, and `nodes` and `active_trees`, with one per tree, are scratch. All trees
    descend one level at a time, so that the loop has no unpredictable branch and no chain of dependent loads.
    """
    width = totals.shape[1]
    for row in range(len(features)):
        for feature in range(len(levels)):
            levels[feature] = int(min(max(features[row, feature], 0), MAX_LEVELS - 1))
        active_count = np.uint64(0)
        for tree in range(len(nodes)):
            nodes[tree] = tree
            active_trees[active_count] = tree
            active_count += np.uint64(trees.left_children[tree] != 0)
        while active_count:
            remaining_count = np.uint64(0)
            for index in range(active_count):
                active_tree = active_trees[index]
                node = nodes[active_tree]
                column = trees.features[node]
                level = levels[column]
                mask = trees.masks[np.uint64(trees.mask_offsets[node] + (level >> 3))]
                is_right = (features[row, column] > trees.values[node]) | ((mask >> (level & 7)) & 1)
                child = np.uint32(trees.left_children[node] + is_right)
                nodes[active_tree] = child
                active_trees[remaining_count] = active_tree
                remaining_count += np.uint64(trees.left_children[child] != 0)
            active_count = remaining_count
        for output in range(width):
            total = 0.0
            for tree in range(output, len(nodes), width):
                total += trees.values[nodes[tree]]
            totals[row, output] += total
