"""The memory layout of a tree: leaves of 32 points, and levels of nodes with a bounding box per child."""

from typing import NamedTuple

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.index.bounds import HIGH, LOW, MISSING_BOUND, PLANE_COUNT
from cbrkit.index.simd import LANES, align_to_cache_line

BLOCK_CELLS = 2**17  # processed at a time, so that temporary arrays fit in the CPU cache
ALIGNMENT_PADDING = 16  # float32 values in a cache line


class Nodes(NamedTuple):
    """The inner nodes of a tree, numbered level by level from the root."""

    boxes: Floats
    """The (nodes, dimensions, planes, lanes) bounding boxes of each node's children."""
    first_children: Ints
    """Each node's first child: a node, or on the lowest level a leaf."""
    levels: list[Ints]
    """From the lowest level up: each node's first child, as an index into the level below."""
    missing_dimensions: frozenset[int]
    """The dimensions in which some point has no value."""


def get_leaf_starts(splits: Ints, point_count: int) -> Ints:
    """Return the first point of each range that `splits` leaves undivided."""
    return np.sort(np.append(splits[:, 1], 0))[:point_count]


def pack_leaves(buffer: Floats, points: Floats, point_rows: Ints, leaf_starts: Ints) -> tuple[Floats, Ints]:
    """Return the (leaves, dimensions, lanes) array, and each lane's row, which is -1 for padding.

    `points` is the start of `buffer`. Leaves are written from the last to the first, so they can overwrite it.
    """
    leaf_size = points.shape[1] * LANES
    leaf_count = len(leaf_starts)
    if len(buffer) < leaf_count * leaf_size + ALIGNMENT_PADDING:
        buffer = np.empty((leaf_count + 8) * leaf_size, np.float32)
    buffer = align_to_cache_line(buffer)
    leaves = buffer[: len(buffer) // leaf_size * leaf_size].reshape(-1, points.shape[1], LANES)
    first_rows = np.empty(len(leaves) * LANES, np.int32)
    leaf_stops = np.append(leaf_starts[1:], len(point_rows))
    block_size = max(BLOCK_CELLS // leaf_size, 1)
    for start in reversed(range(0, leaf_count, block_size)):
        stop = min(start + block_size, leaf_count)
        indices = leaf_starts[start:stop, None] + np.arange(LANES)
        clipped = np.minimum(indices, leaf_stops[start:stop, None] - 1)
        first_rows[start * LANES : stop * LANES] = np.where(indices == clipped, point_rows[clipped], -1).ravel()
        leaves[start:stop] = points.take(clipped, axis=0).transpose(0, 2, 1)
    return leaves, first_rows


def build_nodes(leaves: Floats, leaf_starts: Ints, splits: Ints) -> Nodes:
    """Build the levels above `leaves`. A split separates two nodes if its range has over 32 children."""
    lows = np.fmin.reduce(leaves, axis=2)
    highs = np.fmax.reduce(leaves, axis=2)
    missing_bounds = np.where(np.isnan(np.einsum("ijk->ij", leaves)), np.float32(0), np.float32(np.inf))
    missing_dimensions = frozenset(np.flatnonzero((missing_bounds == 0).any(axis=0)).tolist())
    node_shape = leaves.shape[1], PLANE_COUNT, LANES
    level_boxes = [np.empty((0, *node_shape), np.float32)]
    levels: list[Ints] = []
    starts = leaf_starts
    while len(starts) > 1 or (len(starts) and not levels):
        splits = splits[np.searchsorted(starts, splits[:, 2]) - np.searchsorted(starts, splits[:, 0]) > LANES]
        first_children = np.searchsorted(starts, np.sort(np.append(splits[:, 1], 0)))
        last_children = np.append(first_children[1:], len(starts)) - 1
        children = np.minimum(first_children[:, None] + np.arange(LANES), last_children[:, None])
        boxes = np.empty((len(first_children), *node_shape), np.float32)
        for plane, values in (LOW, np.nan_to_num(lows)), (HIGH, np.nan_to_num(highs)), (MISSING_BOUND, missing_bounds):
            boxes[:, :, plane] = values[children].transpose(0, 2, 1)
        level_boxes.insert(0, boxes)
        levels.append(first_children)
        lows = np.fmin.reduceat(lows, first_children)
        highs = np.fmax.reduceat(highs, first_children)
        missing_bounds = np.fmin.reduceat(missing_bounds, first_children)
        starts = starts[first_children]

    size = sum(boxes.size for boxes in level_boxes)
    all_boxes = align_to_cache_line(np.empty(size + ALIGNMENT_PADDING, np.float32))[:size].reshape(-1, *node_shape)
    np.concatenate(level_boxes, out=all_boxes)
    child_offsets = np.cumsum([len(level) for level in levels[::-1]])
    child_offsets[-1:] = 0  # the children of the lowest level are leaves
    numbered_levels = [level + offset for level, offset in zip(levels[::-1], child_offsets, strict=True)]
    return Nodes(all_boxes, np.concatenate([np.empty(0, np.int64), *numbered_levels]), levels, missing_dimensions)


def compute_child_masks(levels: list[Ints], case_counts: Ints) -> Ints:
    """Return a mask for each node, with a bit for each child that contains a point with a nonzero count."""
    is_occupied = np.asarray(case_counts.reshape(-1, LANES).any(axis=1))
    masks = [np.empty(0, np.int64)]
    for first_children in levels:
        child_counts = np.diff(first_children, append=len(is_occupied))
        lanes = np.arange(len(is_occupied)) - np.repeat(first_children, child_counts)
        masks.insert(0, np.add.reduceat(is_occupied.astype(np.int64) << lanes, first_children))
        is_occupied = masks[0] > 0
    return np.concatenate(masks)
