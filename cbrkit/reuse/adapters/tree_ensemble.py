"""An ensemble of decision trees as plain data for a config, with its validation and evaluation."""

import base64
import zlib
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from cbrkit.core import Floats, Options
from cbrkit.reuse.adapters.tree_kernels import MAX_LEVELS, TreeArrays, accumulate_leaves

LEAF = -1
MASK_BYTES = MAX_LEVELS // 8
MAX_ARRAY_BYTES = 2**25


def encode_array(values: object, dtype: str) -> str:
    """Return `values` as an array of `dtype`, compressed with zlib and encoded in base64."""
    return base64.b64encode(zlib.compress(np.asarray(values, dtype).tobytes())).decode()


def decode_array(name: str, text: str, dtype: str) -> NDArray[Any]:
    """Invert `encode_array`, or raise a ValueError that names the key `name`."""
    decompressor = zlib.decompressobj()
    try:
        array = np.frombuffer(decompressor.decompress(base64.b64decode(text), MAX_ARRAY_BYTES), dtype)
    except (ValueError, zlib.error) as error:
        raise ValueError(f"{name} is not an array as `tune` writes it ({error}); tune again") from None
    if not decompressor.eof:
        raise ValueError(f"{name} is truncated, or has more than {MAX_ARRAY_BYTES:,} bytes; tune again")
    return array.copy()


class TreeEnsemble(Options):
    """The nodes of all trees in breadth-first order, from which the child indices follow."""

    features: str = Field(repr=False, description="int16 per node: the index of the split's input, or -1 for a leaf.")
    values: str = Field(repr=False, description="float32 per node: the threshold, inf for a mask, or the leaf's value.")
    masks: str = Field(repr=False, description="256 bits per categorical split: the levels that go to the right.")

    @model_validator(mode="after")
    def _validate_arrays(self) -> Self:
        self.arrays  # noqa: B018  # the kernel checks no index, so invalid arrays must raise here
        return self

    @cached_property
    def arrays(self) -> _DecodedTrees:
        return _DecodedTrees(self)

    def compute_totals(self, features: NDArray[np.float32], width: int) -> Floats:
        """Return the sums of the leaves, with shape (rows, width). Tree i counts for column i modulo `width`."""
        arrays = self.arrays
        totals = np.zeros((len(features), width))
        levels = np.empty(features.shape[1], np.uint8)
        nodes, active_trees = np.empty(arrays.tree_count, np.uint32), np.empty(arrays.tree_count, np.uint32)
        accumulate_leaves(arrays.trees, features, levels, nodes, active_trees, totals)
        return totals


class _DecodedTrees:
    def __init__(self, ensemble: TreeEnsemble) -> None:
        features = decode_array("features", ensemble.features, "<i2")
        values = decode_array("values", ensemble.values, "<f4")
        masks = decode_array("masks", ensemble.masks, "u1")
        is_split = features >= 0
        split_nodes = np.flatnonzero(is_split)
        self.tree_count = len(features) - 2 * len(split_nodes)
        self.feature_count = int(features.max(initial=LEAF)) + 1
        left_children = (self.tree_count + 2 * (np.cumsum(is_split) - 1)) * is_split
        if len(values) != len(features) or self.tree_count < 1 or (left_children[split_nodes] <= split_nodes).any():
            raise ValueError("features and values do not describe complete trees; tune again")
        has_mask = is_split & (values == np.inf)
        if len(masks) != MASK_BYTES * has_mask.sum() or not np.isfinite(values[~has_mask]).all():
            raise ValueError("values must be finite, except for one inf per mask; tune again")
        self.trees = TreeArrays(
            np.maximum(features, 0).astype(np.uint16),
            values,
            left_children.astype(np.uint32),
            (MASK_BYTES * np.cumsum(has_mask) * has_mask).astype(np.uint32),
            np.append(np.zeros(MASK_BYTES, np.uint8), masks),
        )
