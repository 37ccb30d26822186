"""The compiled forms of the formulas, and the kernel that compares all linear attributes."""

import math
from collections.abc import Callable

from numba import types
from numba.extending import overload

from cbrkit.core import Floats
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.similarity import formulas

UNIT, UP, DOWN, MISSING = range(4)  # the rows of `parameters`; a unit of 0 means the attribute's span

type BinaryFunction = Callable[[float, float], float]


def _register_scalar_overload(function: BinaryFunction, implementation: BinaryFunction) -> None:
    def select_implementation(a, b):  # type: ignore[no-untyped-def]  # numba requires identical signatures
        return implementation if isinstance(a, types.Number) and isinstance(b, types.Number) else None

    overload(function, jit_options={"forceinline": True, "_nrt": False})(select_implementation)


# Both return `b` if `a` is NaN.
_register_scalar_overload(formulas.elementwise_min, lambda a, b: a if a < b else b)
_register_scalar_overload(formulas.elementwise_max, lambda a, b: a if a > b else b)

compute_range = compile_inline(formulas.compute_range)
compute_ramp_distance = compile_inline(formulas.compute_ramp_distance)
accumulate_distance = compile_inline(formulas.accumulate_distance)
finalize_distance = compile_inline(formulas.finalize_distance)


@compile_kernel
def compute_linear_distances(
    query_cells: Floats, case_cells: Floats, weights: Floats, parameters: Floats, spans: Floats, distances: Floats
) -> None:
    """Write the local distances of aligned rows, treating every attribute as linear. They are 0 at weight 0."""
    for pair in range(len(case_cells)):
        for slot in range(distances.shape[1]):
            query_value = query_cells[pair, slot]
            case_value = case_cells[pair, slot]
            unit = parameters[UNIT, slot] or compute_range(spans[0, slot], spans[1, slot], query_value)
            x = (case_value - query_value) / unit
            if math.isnan(case_value):
                distance = parameters[MISSING, slot]
            else:
                distance = compute_ramp_distance(x * parameters[UP, slot], -x * parameters[DOWN, slot], 1.0)
            distances[pair, slot] = distance if weights[pair, slot] > 0 else 0.0
