"""The compiled loops that evaluate the additive model's piecewise linear curves."""

from typing import NamedTuple

from cbrkit.core import Bools, Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel


class KnotTable(NamedTuple):
    """The knots of all attributes: numbers to interpolate between, or codes.

    Attribute i has the entries from `starts[i]` to `starts[i + 1]`. Its last two are not knots: they stand for any
    other code, and for a missing value.
    """

    slots: Ints
    is_ordered: Bools
    is_missing_informative: Bools
    starts: Ints
    knots: Floats


@compile_inline
def _locate_knot(table: KnotTable, attribute: int, cell: float) -> tuple[int, float]:
    """Return the index of the knot at or below `cell`, and the fraction of the way to the next knot."""
    start, stop = table.starts[attribute], table.starts[attribute + 1] - 2
    knots = table.knots
    if cell != cell or stop == start:
        return stop + (cell != cell), 0.0
    index = start
    width = stop - start
    while width > 1:  # a branchless binary search
        half = width // 2
        index += half * (knots[index + half] <= cell)
        width -= half
    if not table.is_ordered[attribute]:
        return (index if knots[index] == cell else stop), 0.0
    if cell > knots[index] and index + 1 < stop:
        return index, (cell - knots[index]) / (knots[index + 1] - knots[index])
    return index, 0.0


@compile_inline
def _interpolate_rows(values: Floats, index: int, fraction: float, column: int) -> float:
    result: float = values[index, column] * (1 - fraction) + values[index + (fraction > 0), column] * fraction
    return result


@compile_kernel
def evaluate_basis(
    table: KnotTable, attribute: int, cells: Floats, basis: Floats, first_feature: int, design: Floats
) -> None:
    """Write one attribute's features to the columns of `design` from `first_feature`."""
    for row in range(len(cells)):
        index, fraction = _locate_knot(table, attribute, cells[row, table.slots[attribute]])
        basis_row = index - table.starts[attribute]
        for feature in range(basis.shape[1]):
            design[row, first_feature + feature] = _interpolate_rows(basis, basis_row, fraction, feature)


@compile_kernel
def accumulate_shifts(
    table: KnotTable,
    effects: Floats,
    queries: Floats,
    starts: Ints,
    cases: Floats,
    rows: Ints,
    query_effects: Floats,
    shifts: Floats,
) -> None:
    """Add to each neighbour's row of `shifts` the query's effects minus the neighbour's. `query_effects` is scratch."""
    for query in range(len(starts) - 1):
        for attribute in range(len(table.slots)):
            slot = table.slots[attribute]
            if queries[query, slot] != queries[query, slot] and not table.is_missing_informative[attribute]:
                continue
            index, fraction = _locate_knot(table, attribute, queries[query, slot])
            for output in range(len(query_effects)):
                query_effects[output] = _interpolate_rows(effects, index, fraction, output)
            for entry in range(starts[query], starts[query + 1]):
                index, fraction = _locate_knot(table, attribute, cases[rows[entry], slot])
                for output in range(len(query_effects)):
                    shifts[entry, output] += query_effects[output] - _interpolate_rows(effects, index, fraction, output)
