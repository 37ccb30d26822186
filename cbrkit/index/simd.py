"""SIMD intrinsics on vectors of 32 float32 lanes.

A comparison returns a mask: an integer with one bit per lane. LLVM selects the instructions for the host CPU.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, registry
from numba.extending import intrinsic, models, overload, register_model

from cbrkit.core import Floats
from cbrkit.similarity import formulas

LANES = 32
ALL_LANES = 2**LANES - 1

type Lanes = Any
"""A vector of LANES float32 values. The type exists only inside kernels."""
type Scalar = Any
"""A number in a kernel, whose width numba infers. A cast to a Python type would change the arithmetic."""
type IRBuilder = ir.IRBuilder
type IRValue = ir.Value

_FLOAT = ir.FloatType()
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_FLOATS, _INTS, _BOOLS = (ir.VectorType(item, LANES) for item in (_FLOAT, _INT32, ir.IntType(1)))


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: object, type: LanesType) -> None:
        super().__init__(manager, type, _FLOATS)


_LANES = LanesType()


def align_to_cache_line(buffer: Floats) -> Floats:
    """Return a float32 `buffer` from its first cache line boundary on, which drops up to 15 items."""
    return buffer[-buffer.ctypes.data % 64 // 4 :]


def _define_intrinsic(result_type: types.Type) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *operands)` callable in kernels. Arrays are passed as addresses, floats are broadcast."""

    def create_intrinsic(emit: Callable[..., IRValue]) -> Any:
        def generate_code(context: Any, builder: IRBuilder, signature: Any, values: Any) -> IRValue:
            operands = []
            for value, numba_type in zip(values, signature.args, strict=True):
                if isinstance(numba_type, types.Array):
                    value = context.make_array(numba_type)(context, builder, value).data
                elif isinstance(numba_type, types.Integer):
                    value = context.cast(builder, value, numba_type, types.int64)
                elif isinstance(numba_type, types.Float):
                    single = context.cast(builder, value, numba_type, types.float32)
                    first = builder.insert_element(_FLOATS(ir.Undefined), single, _INT32(0))
                    value = builder.shuffle_vector(first, first, _INTS([0] * LANES))
                operands.append(value)
            return emit(builder, *operands)

        typers = {
            1: lambda _, a: (result_type(a), generate_code),
            2: lambda _, a, b: (result_type(a, b), generate_code),
            3: lambda _, a, b, c: (result_type(a, b, c), generate_code),
        }
        typer = typers[emit.__code__.co_argcount - 1]
        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return create_intrinsic


def _call_llvm(builder: IRBuilder, name: str, result_type: ir.Type, *operands: IRValue, **options: object) -> IRValue:
    signature = ir.FunctionType(result_type, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), operands, **options)


def has_cpu_feature(feature: str) -> bool:
    return feature in registry.cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def _slice_vector(builder: IRBuilder, lanes: IRValue, start: int, width: int) -> IRValue:
    return builder.shuffle_vector(lanes, lanes, ir.VectorType(_INT32, width)(list(range(start, start + width))))


def _concatenate_vectors(builder: IRBuilder, parts: list[IRValue]) -> IRValue:
    while len(parts) > 1:
        indices = ir.VectorType(_INT32, 2 * parts[0].type.count)(list(range(2 * parts[0].type.count)))
        parts = [builder.shuffle_vector(*parts[index : index + 2], indices) for index in range(0, len(parts), 2)]
    return parts[0]


def _get_vector_address(builder: IRBuilder, array: IRValue, offset: IRValue) -> IRValue:
    return builder.bitcast(builder.gep(array, [offset]), _FLOATS.as_pointer())


def _broadcast_int32(builder: IRBuilder, value: IRValue) -> IRValue:
    first = builder.insert_element(_INTS(ir.Undefined), builder.trunc(value, _INT32), _INT32(0))
    return builder.shuffle_vector(first, first, _INTS([0] * LANES))


def _pack_mask(builder: IRBuilder, flags: IRValue) -> IRValue:
    return builder.zext(builder.bitcast(flags, ir.IntType(LANES)), _INT64)


@_define_intrinsic(_LANES)
def broadcast(builder: IRBuilder, value: IRValue) -> IRValue:
    return value


@_define_intrinsic(_LANES)
def broadcast_bits(builder: IRBuilder, value: IRValue) -> IRValue:
    """Broadcast the bit pattern of an integer."""
    return builder.bitcast(_broadcast_int32(builder, value), _FLOATS)


@_define_intrinsic(_LANES)
def enumerate_lanes(builder: IRBuilder, start: IRValue) -> IRValue:
    """Return start, start + 1, ... in successive lanes."""
    return builder.fadd(start, _FLOATS([float(index) for index in range(LANES)]))


@_define_intrinsic(_LANES)
def permute_lanes(builder: IRBuilder, lanes: IRValue, indices: IRValue) -> IRValue:
    """Return lanes[indices]. `indices` holds int32 bit patterns."""
    indices = builder.bitcast(indices, _INTS)
    if has_cpu_feature("+avx512f"):
        low, high = (_slice_vector(builder, lanes, start, 16) for start in (0, 16))
        name = "llvm.x86.avx512.vpermi2var.ps.512"
        index_parts = (_slice_vector(builder, indices, start, 16) for start in (0, 16))
        return _concatenate_vectors(
            builder, [_call_llvm(builder, name, low.type, low, part, high) for part in index_parts]
        )
    if has_cpu_feature("+avx2"):
        starts = range(0, LANES, 8)
        result = _FLOATS(ir.Undefined)
        for first in starts:
            source = _slice_vector(builder, lanes, first, 8)
            index_parts = (_slice_vector(builder, indices, start, 8) for start in starts)
            part = _concatenate_vectors(
                builder,
                [
                    _call_llvm(builder, "llvm.x86.avx2.permps", source.type, source, lane_index)
                    for lane_index in index_parts
                ],
            )
            result = builder.select(builder.icmp_signed(">=", indices, _INTS([first] * LANES)), part, result)
        return result
    result = _FLOATS(ir.Undefined)
    for lane_index in map(_INT32, range(LANES)):
        result = builder.insert_element(
            result, builder.extract_element(lanes, builder.extract_element(indices, lane_index)), lane_index
        )
    return result


@_define_intrinsic(_LANES)
def load_lanes(builder: IRBuilder, array: IRValue, offset: IRValue) -> IRValue:
    """Load the lanes at a flat `offset` of a contiguous array of 4-byte items."""
    return builder.load(_get_vector_address(builder, array, offset), typ=_FLOATS, align=4)


@_define_intrinsic(types.void)
def store_lanes(builder: IRBuilder, array: IRValue, offset: IRValue, lanes: IRValue) -> None:
    builder.store(lanes, _get_vector_address(builder, array, offset), align=4)


@_define_intrinsic(types.void)
def prefetch(builder: IRBuilder, array: IRValue, offset: IRValue) -> None:
    """Prefetch the cache line of array[offset]."""
    address = builder.bitcast(builder.gep(array, [offset]), cgutils.voidptr_t)
    _call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, _INT32(0), _INT32(3), _INT32(1))


@_define_intrinsic(types.float32)
def extract_lane(builder: IRBuilder, lanes: IRValue, index: IRValue) -> IRValue:
    return builder.extract_element(lanes, index)


@_define_intrinsic(types.int64)
def compare_le(builder: IRBuilder, a: IRValue, b: IRValue) -> IRValue:
    return _pack_mask(builder, builder.fcmp_ordered("<=", a, b))


@_define_intrinsic(types.int64)
def compare_eq(builder: IRBuilder, a: IRValue, b: IRValue) -> IRValue:
    """Return the mask of a == b, which is false for NaN."""
    return _pack_mask(builder, builder.fcmp_ordered("==", a, b))


@_define_intrinsic(types.int64)
def compare_nonzero(builder: IRBuilder, lanes: IRValue) -> IRValue:
    return _pack_mask(builder, builder.icmp_signed("!=", builder.bitcast(lanes, _INTS), _INTS([0] * LANES)))


@_define_intrinsic(types.int64)
def compare_int_ge(builder: IRBuilder, lanes: IRValue, minimum: IRValue) -> IRValue:
    """Return the mask of the lanes that are at least `minimum` when read as int32."""
    return _pack_mask(
        builder, builder.icmp_signed(">=", builder.bitcast(lanes, _INTS), _broadcast_int32(builder, minimum))
    )


@_define_intrinsic(_LANES)
def select_lanes(builder: IRBuilder, mask: IRValue, a: IRValue, b: IRValue) -> IRValue:
    """Return `a` where `mask` is set, else `b`."""
    return builder.select(builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _BOOLS), a, b)


@_define_intrinsic(types.int64)
def count_trailing_zeros(builder: IRBuilder, mask: IRValue) -> IRValue:
    return builder.cttz(mask, ir.IntType(1)(1))


@_define_intrinsic(types.int64)
def count_set_bits(builder: IRBuilder, mask: IRValue) -> IRValue:
    return builder.ctpop(mask)


@_define_intrinsic(types.int64)
def argmin_lane(builder: IRBuilder, mask: IRValue, lanes: IRValue) -> IRValue:
    """Return the index of the minimum masked lane, ignoring the five lowest bits. No lane may be negative."""
    truncated = builder.and_(builder.bitcast(lanes, _INTS), _INTS([0x7FFFFFFF - LANES + 1] * LANES))
    flags = builder.bitcast(builder.trunc(mask, ir.IntType(LANES)), _BOOLS)
    keys = builder.select(flags, builder.or_(truncated, _INTS(list(range(LANES)))), _INTS([0x7FFFFFFF] * LANES))
    key = _call_llvm(builder, f"llvm.vector.reduce.smin.v{LANES}i32", _INT32, keys)
    return builder.zext(builder.and_(key, _INT32(LANES - 1)), _INT64)


@_define_intrinsic(_LANES)
def shift_lanes(builder: IRBuilder, previous: IRValue, lanes: IRValue) -> IRValue:
    """Shift the lanes up by one, filling lane 0 with the last lane of `previous`."""
    return builder.shuffle_vector(previous, lanes, _INTS(list(range(LANES - 1, 2 * LANES - 1))))


def _compare_exchange(builder: IRBuilder, lanes: IRValue, xor_masks: Iterable[int]) -> IRValue:
    """Emit stages of a sorting network. Each orders lanes i and i ^ xor_mask. No lane may be NaN."""
    for xor_mask in xor_masks:
        partners = builder.shuffle_vector(lanes, lanes, _INTS([index ^ xor_mask for index in range(LANES)]))
        lower, upper = (  # with compare and select, LLVM would shuffle the masks, which is slow on AVX2
            _call_llvm(builder, f"llvm.{operation}num.v{LANES}f32", _FLOATS, lanes, partners, fastmath=["nnan", "nsz"])
            for operation in ("min", "max")
        )
        indices = [index + LANES * (index ^ xor_mask < index) for index in range(LANES)]
        lanes = builder.shuffle_vector(lower, upper, _INTS(indices))
    return lanes


@_define_intrinsic(_LANES)
def bitonic_sort(builder: IRBuilder, lanes: IRValue) -> IRValue:
    """Sort the lanes in ascending order."""
    return _compare_exchange(builder, lanes, (1, 3, 1, 7, 2, 1, 15, 4, 2, 1, 31, 8, 4, 2, 1))


@_define_intrinsic(_LANES)
def bitonic_merge(builder: IRBuilder, lanes: IRValue) -> IRValue:
    """Sort lanes that form a bitonic sequence."""
    return _compare_exchange(builder, lanes, (16, 8, 4, 2, 1))


@_define_intrinsic(_LANES)
def reverse_lanes(builder: IRBuilder, lanes: IRValue) -> IRValue:
    return builder.shuffle_vector(lanes, lanes, _INTS(list(range(LANES))[::-1]))


@_define_intrinsic(_LANES)
def sqrt_lanes(builder: IRBuilder, lanes: IRValue) -> IRValue:
    return _call_llvm(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, lanes)


@_define_intrinsic(_LANES)
def abs_lanes(builder: IRBuilder, lanes: IRValue) -> IRValue:
    return _call_llvm(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, lanes)


@_define_intrinsic(_LANES)
def extract_leading_bits(builder: IRBuilder, lanes: IRValue, dropped_bit_count: IRValue) -> IRValue:
    """Return the high bits of each positive float as a number: a quantized logarithm."""
    return builder.sitofp(
        builder.lshr(builder.bitcast(lanes, _INTS), _broadcast_int32(builder, dropped_bit_count)), _FLOATS
    )


@_define_intrinsic(_LANES)
def pack_int16_pairs(builder: IRBuilder, low: IRValue, high: IRValue) -> IRValue:
    """Round two values per lane to int16, which they must fit, and pack them."""
    low, high = (
        builder.fptosi(_call_llvm(builder, f"llvm.rint.v{LANES}f32", _FLOATS, vector), _INTS) for vector in (low, high)
    )
    packed = builder.or_(builder.and_(low, _INTS([0xFFFF] * LANES)), builder.shl(high, _INTS([16] * LANES)))
    return builder.bitcast(packed, _FLOATS)


@_define_intrinsic(_LANES)
def multiply_add_int16(builder: IRBuilder, sums: IRValue, a: IRValue, b: IRValue) -> IRValue:
    """Add both products of packed int16 pairs to the int32 `sums`: one instruction on x86."""
    widths = {"+avx512bw": ("avx512.pmaddw.d.512", 16), "+avx2": ("avx2.pmadd.wd", 8)}
    name, width = next(
        (instruction for feature, instruction in widths.items() if has_cpu_feature(feature)), ("", LANES)
    )
    int16_vector = ir.VectorType(ir.IntType(16), 2 * width)
    parts = []
    for start in range(0, LANES, width):
        x, y = (builder.bitcast(_slice_vector(builder, vector, start, width), int16_vector) for vector in (a, b))
        if name:
            parts.append(_call_llvm(builder, f"llvm.x86.{name}", ir.VectorType(_INT32, width), x, y))
        else:
            products = builder.mul(*(builder.sext(vector, ir.VectorType(_INT32, 2 * LANES)) for vector in (x, y)))
            even, odd = (
                builder.shuffle_vector(products, products, _INTS(list(range(index, 2 * LANES, 2)))) for index in (0, 1)
            )
            parts.append(builder.add(even, odd))
    return builder.bitcast(builder.add(builder.bitcast(sums, _INTS), _concatenate_vectors(builder, parts)), _FLOATS)


@_define_intrinsic(_LANES)
def convert_int_to_float(builder: IRBuilder, sums: IRValue) -> IRValue:
    return builder.sitofp(builder.bitcast(sums, _INTS), _FLOATS)


def _register_overload(function: Callable[..., object], emit: Callable[[IRBuilder, IRValue, IRValue], IRValue]) -> None:
    instruction = _define_intrinsic(_LANES)(emit)

    def select_implementation(a, b):  # type: ignore[no-untyped-def]  # must match the lambda
        return (lambda a, b: instruction(a, b)) if _LANES in (a, b) else None

    overload(function, jit_options={"forceinline": True, "_nrt": False})(select_implementation)


def _create_bitwise_emitter(name: str) -> Callable[[IRBuilder, IRValue, IRValue], IRValue]:
    return lambda builder, a, b: builder.bitcast(
        getattr(builder, name)(builder.bitcast(a, _INTS), builder.bitcast(b, _INTS)), _FLOATS
    )


# "contract" allows fused multiply-add, which never increases the rounding error.
_register_overload(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_register_overload(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=["contract"]))
_register_overload(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_register_overload(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_register_overload(operator.and_, _create_bitwise_emitter("and_"))
_register_overload(operator.or_, _create_bitwise_emitter("or_"))
_register_overload(operator.xor, _create_bitwise_emitter("xor"))
# Both return `b` where `a` is NaN, as the scalar versions do.
_register_overload(
    formulas.elementwise_min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b)
)
_register_overload(
    formulas.elementwise_max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)
