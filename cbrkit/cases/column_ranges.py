"""The kernel for column ranges. It is separate from `storage` so that importing that does not import numba."""

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_kernel


@compile_kernel
def update_column_ranges(ranges: Floats, cells: Floats, deleted_at: Ints, deletion_count: int) -> None:
    """Extend the (2, columns) array `ranges` to the minimum and maximum of the live rows, ignoring NaN."""
    for row in range(len(cells)):
        if deleted_at[row] >= deletion_count:
            for slot in range(cells.shape[1]):
                cell = cells[row, slot]
                ranges[0, slot] = cell if cell < ranges[0, slot] else ranges[0, slot]
                ranges[1, slot] = cell if cell > ranges[1, slot] else ranges[1, slot]
