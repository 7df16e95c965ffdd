"""Explicit SIMD vectors for Numba, whose auto-vectoriser gives up on these short loops.

A vector holds ``LANES`` floats, lives in a register, and supports ``+ - * /``, ``<`` and ``>``,
with scalars broadcast. Arrays are C-contiguous and addressed by flat offset.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from gatpos_bench.ops.random import MULTIPLIERS

_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
LANES = 16 if "+avx512f" in _FEATURES else 8 if "+avx2" in _FEATURES else 4

_INT = ir.IntType(32)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_BOOLS = ir.VectorType(ir.IntType(1), LANES)
# Two key words and a threshold.
_MASK = types.UniTuple(types.int64, 3)
_LANE_NUMBERS = ir.Constant(_INTS, list(range(LANES)))


class _VectorType(types.Type):
    def __init__(self, name: str, llvm_type: ir.Type) -> None:
        super().__init__(name)
        self.llvm_type = llvm_type


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.llvm_type)


_floats = _VectorType(f"float32x{LANES}", _FLOATS)
_bools = _VectorType(f"boolx{LANES}", _BOOLS)


def _broadcast(builder: ir.IRBuilder, scalar: ir.Value) -> ir.Value:
    empty = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(_INTS, None))


def _lower(result_kinds: tuple[Any, ...], emit: Callable[..., ir.Value]) -> Callable[..., Any]:
    """Wrap ``emit(builder, *values)`` so that each argument arrives as the kind it names."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        def convert(value: ir.Value, given: Any, kind: Any) -> ir.Value:
            if kind is types.Array:
                return context.make_array(given)(context, builder, value).data
            if kind is _floats and given is not _floats:
                return _broadcast(builder, context.cast(builder, value, given, types.float32))
            return context.cast(builder, value, given, kind)

        converted = map(convert, values, signature.args, result_kinds)
        return emit(builder, *converted) or context.get_dummy_value()

    return generate


def _instruction(result: Any, *kinds: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM instructions callable from a kernel."""

    def define(emit: Callable[..., Any]) -> Any:
        generate = _lower(kinds, emit)

        def typer(typing_context: Any, *given: Any) -> Any:
            def unpack(context: Any, builder: ir.IRBuilder, _: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                return generate(context, builder, result(*given), values)

            return result(types.StarArgTuple.from_types(given)), unpack

        typer.__name__ = emit.__name__
        return intrinsic(typer)

    return define


def _define_operator(symbol: Any, result: Any, emit: Callable[..., ir.Value]) -> None:
    type_callable(symbol)(lambda _: lambda a, b: result if _floats in (a, b) else None)
    for operands in ((_VectorType, types.Any), (types.Number, _VectorType)):
        lower_builtin(symbol, *operands)(_lower((_floats, _floats), emit))


for _symbols, _emit in (
    ((operator.add, operator.iadd), ir.IRBuilder.fadd),
    ((operator.sub, operator.isub), ir.IRBuilder.fsub),
    ((operator.mul, operator.imul), ir.IRBuilder.fmul),
    ((operator.truediv,), ir.IRBuilder.fdiv),
):
    for _symbol in _symbols:
        _define_operator(_symbol, _floats, _emit)
_define_operator(operator.lt, _bools, lambda builder, a, b: builder.fcmp_ordered("<", a, b))
_define_operator(operator.gt, _bools, lambda builder, a, b: builder.fcmp_ordered(">", a, b))


def _call(
    builder: ir.IRBuilder, name: str, result: ir.Type, *values: ir.Value, **flags: Any
) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, signature, name), values, **flags
    )


def _address(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, kind: ir.Type) -> ir.Value:
    return builder.bitcast(builder.gep(data, [offset]), kind.as_pointer())


def _first_lanes(builder: ir.IRBuilder, count: ir.Value) -> ir.Value:
    return builder.icmp_signed("<", _LANE_NUMBERS, _broadcast(builder, count))


def _load_masked(
    builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, count: ir.Value, kind: ir.Type
) -> ir.Value:
    name = f"llvm.masked.load.v{LANES}{'i32' if kind == _INTS else 'f32'}.p0"
    address, zeros = _address(builder, data, offset, kind), ir.Constant(kind, None)
    return _call(builder, name, kind, address, _INT(4), _first_lanes(builder, count), zeros)


lanes_below = _instruction(_bools, types.int32)(_first_lanes)


@_instruction(_floats, _floats)
def splat(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return value


@_instruction(_floats, types.Array, types.intp)
def load(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.load(_address(builder, data, offset, _FLOATS), align=4)


@_instruction(types.intp, types.Array, types.intp)
def index_at(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> ir.Value:
    """One integer. Numba's own indexing would first ask whether ``offset`` counts from the end."""
    return builder.sext(builder.load(builder.gep(data, [offset])), offset.type)


@_instruction(types.float32, types.Array, types.intp)
def float_at(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> ir.Value:
    return builder.load(builder.gep(data, [offset]))


@_instruction(types.void, types.Array, types.intp, types.float32)
def store_float(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, value: ir.Value) -> None:
    builder.store(value, builder.gep(data, [offset]))


@_instruction(_floats, types.Array, types.intp)
def broadcast(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> ir.Value:
    """One element in every lane."""
    return _broadcast(builder, builder.load(builder.gep(data, [offset])))


@_instruction(types.void, types.Array, types.intp, _floats)
def store(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, value: ir.Value) -> None:
    builder.store(value, _address(builder, data, offset, _FLOATS), align=4)


@_instruction(_floats, types.Array, types.intp, types.int32)
def load_masked(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, count: ir.Value) -> Any:
    return _load_masked(builder, data, offset, count, _FLOATS)


@_instruction(types.void, types.Array, types.intp, _floats, types.int32)
def store_masked(
    builder: ir.IRBuilder, data: ir.Value, offset: ir.Value, value: ir.Value, count: ir.Value
) -> None:
    address, name = _address(builder, data, offset, _FLOATS), f"llvm.masked.store.v{LANES}f32.p0"
    _call(builder, name, ir.VoidType(), value, address, _INT(4), _first_lanes(builder, count))


@_instruction(types.void, types.Array, types.intp)
def prefetch(builder: ir.IRBuilder, data: ir.Value, offset: ir.Value) -> None:
    address = _address(builder, data, offset, ir.IntType(8))
    for_reading, keep_close, is_data = _INT(0), _INT(3), _INT(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, keep_close, is_data)


@_instruction(_floats, _floats, _floats, _floats)
def fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    """``a * b + c``."""
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, a, b, c)


@_instruction(_floats, _floats)
def sqrt(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.sqrt.v{LANES}f32", _FLOATS, value)


@_instruction(_floats, _bools, _floats, _floats)
def where(builder: ir.IRBuilder, condition: ir.Value, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.select(condition, a, b)


@_instruction(types.float32, _floats)
def lane_sum(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    name, start = f"llvm.vector.reduce.fadd.v{LANES}f32", ir.FloatType()(-0.0)
    return _call(builder, name, ir.FloatType(), start, value, fastmath=("reassoc",))


@_instruction(_floats, _floats, _floats)
def pair_sums(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    """The sums of adjacent lanes: those of ``a``, then those of ``b``."""
    even, odd = (ir.Constant(_INTS, list(range(start, 2 * LANES, 2))) for start in (0, 1))
    return builder.fadd(builder.shuffle_vector(a, b, even), builder.shuffle_vector(a, b, odd))


@_instruction(_floats, _floats, types.int32)
def group_sums(builder: ir.IRBuilder, value: ir.Value, group: ir.Value) -> ir.Value:
    """In each lane, the sum of its ``group`` of adjacent lanes, which is a power of two."""
    for step in (2**power for power in range(LANES.bit_length() - 1)):
        partners = ir.Constant(_INTS, [lane ^ step for lane in range(LANES)])
        summed = builder.fadd(value, builder.shuffle_vector(value, value, partners))
        is_within = builder.icmp_signed(
            ">", _broadcast(builder, group), _broadcast(builder, _INT(step))
        )
        value = builder.select(is_within, summed, value)
    return value


@_instruction(_floats, _floats, types.Array, types.intp)
def permute(builder: ir.IRBuilder, value: ir.Value, table: ir.Value, offset: ir.Value) -> ir.Value:
    """Lane ``i`` takes lane ``table[offset + i]`` of ``value``; the table is int32."""
    lanes = builder.load(_address(builder, table, offset, _INTS), align=4)
    if LANES == 16:
        return _call(builder, "llvm.x86.avx512.permvar.sf.512", _FLOATS, value, lanes)
    if LANES == 8:
        return _call(builder, "llvm.x86.avx2.permps", _FLOATS, value, lanes)
    out = value
    for lane in map(_INT, range(LANES)):
        picked = builder.extract_element(value, builder.extract_element(lanes, lane))
        out = builder.insert_element(out, picked, lane)
    return out


@_instruction(_floats, _floats)
def shift_into_exponent(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The floats whose exponent fields are the low bits of ``value``."""
    bits = builder.shl(builder.bitcast(value, _INTS), _broadcast(builder, _INT(23)))
    return builder.bitcast(bits, _FLOATS)


def _scramble(builder: ir.IRBuilder, index: ir.Value, first: ir.Value, second: ir.Value) -> Any:
    def fold(bits: ir.Value, shift: int) -> ir.Value:
        return builder.xor(bits, builder.lshr(bits, constant(shift)))

    def constant(number: int) -> ir.Value:
        return _INT(number) if index.type == _INT else _broadcast(builder, _INT(number))

    bits = builder.mul(fold(builder.add(index, first), 16), constant(MULTIPLIERS[0]))
    bits = builder.mul(fold(builder.xor(bits, second), 15), constant(MULTIPLIERS[1]))
    return fold(bits, 16)


scramble = _instruction(types.uint32, types.uint32, types.uint32, types.uint32)(_scramble)


def _kept(builder: ir.IRBuilder, indices: ir.Value, mask: ir.Value) -> ir.Value:
    first, second, threshold = (
        _broadcast(builder, builder.trunc(word, _INT))
        for word in cgutils.unpack_tuple(builder, mask)
    )
    return builder.icmp_unsigned(">=", _scramble(builder, indices, first, second), threshold)


@_instruction(_bools, types.uint32, _MASK)
def kept(builder: ir.IRBuilder, index: ir.Value, mask: ir.Value) -> ir.Value:
    """Which elements from ``index`` on survive dropout."""
    return _kept(builder, builder.add(_broadcast(builder, index), _LANE_NUMBERS), mask)


@_instruction(_bools, types.Array, types.intp, types.int32, _MASK)
def kept_at(
    builder: ir.IRBuilder, indices: ir.Value, offset: ir.Value, count: ir.Value, mask: ir.Value
) -> ir.Value:
    """Which of the elements ``indices[offset : offset + count]`` survive dropout."""
    return _kept(builder, _load_masked(builder, indices, offset, count, _INTS), mask)
