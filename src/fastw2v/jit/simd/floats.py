"""Vectors of float32 that stay in registers, and that LLVM lowers for any processor.

Most operations also take tuples, and apply to each element, like NumPy broadcasting. A kernel
written over a tuple of rows is therefore unrolled for whatever length the tuple has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from fastw2v.jit.compile import extend_numba, inline, intrinsic
from fastw2v.jit.lazy import cgutils, numba_types, types
from fastw2v.jit.loader import get_cpu_features
from fastw2v.jit.simd.memory import BLOCK_LENGTH, emit_broadcast, emit_call

# Eight lanes fill an AVX register or two of NEON's 32, so both hold 16 vectors.
LANES = 16 if "+avx512f" in get_cpu_features() else 8
VECTOR_BYTES = 4 * LANES
SHORT_LANES = BLOCK_LENGTH  # of a short vector, which holds a few scores, on every processor

_F32, _I32 = ir.FloatType(), ir.IntType(32)


def _build_int32_vector(values: Any) -> Any:
    values = list(values)
    return ir.Constant(ir.VectorType(_I32, len(values)), values)


def _get_element_type(numba_type: Any) -> Any:
    return numba_type.dtype if isinstance(numba_type, types.UniTuple) else numba_type


def _match_tuple_shape(numba_type: Any, element_type: Any) -> Any:
    return (
        types.UniTuple(element_type, numba_type.count)
        if isinstance(numba_type, types.UniTuple)
        else element_type
    )


def _unpack_elements(builder: Any, numba_type: Any, value: Any, count: int = 1) -> list[Any]:
    if isinstance(numba_type, types.UniTuple):
        return cgutils.unpack_tuple(builder, value)
    return [value] * count


def _pack_elements(context: Any, builder: Any, numba_type: Any, values: list[Any]) -> Any:
    if isinstance(numba_type, types.UniTuple):
        return context.make_tuple(builder, numba_type, values)
    return values[0]


def _infer_result_type(*argument_types: Any) -> Any:
    """Return the type of a lane-wise operation's result, or None if no argument is a vector."""
    vector = next(
        (t for t in map(_get_element_type, argument_types) if isinstance(t, numba_types.Vector)),
        None,
    )
    shape = next((t for t in argument_types if isinstance(t, types.UniTuple)), None)
    return vector and _match_tuple_shape(shape, vector)


def _build_lanewise_emitter(operation: Callable[..., Any]) -> Any:
    """Return an emitter of `operation(builder, *vectors)` that broadcasts scalars and tuples."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = signature.return_type
        count, lanes = getattr(result, "count", 1), _get_element_type(result).lanes

        def convert_to_vectors(numba_type: Any, value: Any) -> list[Any]:
            values = _unpack_elements(builder, numba_type, value, count)
            if isinstance(element_type := _get_element_type(numba_type), numba_types.Vector):
                return values
            scalars = [context.cast(builder, v, element_type, types.float32) for v in values]
            return [emit_broadcast(builder, scalar, lanes) for scalar in scalars]

        columns = map(convert_to_vectors, signature.args, arguments, strict=True)
        values = [operation(builder, *row) for row in zip(*columns, strict=True)]
        return _pack_elements(context, builder, result, values)

    return emit_code


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


@extend_numba
def _register_operators() -> None:
    from numba.extending import lower_builtin, type_callable

    vector, number = numba_types.Vector, types.Number

    def infer_type(a: Any, b: Any) -> Any:
        return _infer_result_type(a, b) if vector in (type(a), type(b)) else None

    for function, emit_instruction in {
        operator.add: ir.IRBuilder.fadd,
        operator.sub: ir.IRBuilder.fsub,
        operator.mul: ir.IRBuilder.fmul,
        operator.truediv: ir.IRBuilder.fdiv,
    }.items():
        type_callable(function)(lambda _: infer_type)
        for argument_types in [(vector, vector), (vector, number), (number, vector)]:
            lower_builtin(function, *argument_types)(_build_lanewise_emitter(emit_instruction))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c: a fused multiply-add."""
    return _infer_result_type(a, b, c)(a, b, c), _build_lanewise_emitter(emit_fma)


@intrinsic
def select_if_less(_: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where a < b, and `if_false` in the rest, including NaN."""
    emit_code = _build_lanewise_emitter(
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y)
    )
    return _infer_result_type(a, b, if_true, if_false)(a, b, if_true, if_false), emit_code


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """Return a * b. Unlike the operator, it takes tuples."""
    return _infer_result_type(a, b)(a, b), _build_lanewise_emitter(ir.IRBuilder.fmul)


@intrinsic
def broadcast_vector(_: Any, values: Any) -> Any:
    """Return a vector with the value in every lane, for each of `values`."""
    result = _match_tuple_shape(values, numba_types.Vector(LANES))
    return result(values), _build_lanewise_emitter(lambda _, vector: vector)


@intrinsic
def ones_like(_: Any, rows: Any) -> Any:
    """Return a float32 1 for each of the tuple `rows`."""
    result = types.UniTuple(types.float32, len(rows))
    return result(rows), lambda *_: ir.Constant(ir.ArrayType(_F32, len(rows)), [1.0] * len(rows))


@intrinsic
def zeros_like(_: Any, rows: Any) -> Any:
    """Return a zero vector for each of `rows`."""
    result = _match_tuple_shape(rows, numba_types.Vector(LANES))
    return result(rows), lambda context, *_: context.get_constant_null(result)


def emit_vector_pointers(builder: Any, numba_type: Any, rows: Any, offset: Any) -> list[Any]:
    target = ir.VectorType(_F32, LANES).as_pointer()
    return [
        builder.inttoptr(builder.add(row, offset), target)
        for row in _unpack_elements(builder, numba_type, rows)
    ]


@intrinsic
def load_vector(_: Any, rows: Any, offset: Any) -> Any:
    """Return the vector at the address `row + offset`, for each of `rows`."""
    result = _match_tuple_shape(rows, numba_types.Vector(LANES))

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointers = emit_vector_pointers(builder, rows, *arguments)
        values = [builder.load(pointer, align=4) for pointer in pointers]
        return _pack_elements(context, builder, result, values)

    return result(rows, types.int64), emit_code


def _define_store_intrinsic(should_add: bool) -> Any:
    def store_vectors(_: Any, rows: Any, offset: Any, vectors: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            pointers = emit_vector_pointers(builder, rows, *arguments[:2])
            values = _unpack_elements(builder, vectors, arguments[2])
            for pointer, value in zip(pointers, values, strict=True):
                if should_add:
                    value = builder.fadd(builder.load(pointer, align=4), value)
                builder.store(value, pointer, align=4)

        return types.void(rows, types.int64, vectors), emit_code

    return intrinsic(store_vectors)


store_vector = _define_store_intrinsic(should_add=False)
accumulate_vector = _define_store_intrinsic(should_add=True)


def _emit_short_pointer(builder: Any, start: Any) -> Any:
    return builder.bitcast(start, ir.VectorType(_F32, SHORT_LANES).as_pointer())


@intrinsic
def load_short(_: Any, start: Any) -> Any:
    """Return the SHORT_LANES values at the float32 pointer `start`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(_emit_short_pointer(builder, arguments[0]), align=4)

    return numba_types.Vector(SHORT_LANES)(start), emit_code


@intrinsic
def gather_short(_: Any, table: Any, indices: Any, stride: Any) -> Any:
    """Return `table[indices[lane] * stride]` in each of SHORT_LANES lanes. Both are pointers."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        vector = ir.Constant(ir.VectorType(_F32, SHORT_LANES), ir.Undefined)
        for lane in map(_I32, range(SHORT_LANES)):
            index = builder.sext(builder.load(builder.gep(arguments[1], [lane])), arguments[2].type)
            value = builder.load(builder.gep(arguments[0], [builder.mul(index, arguments[2])]))
            vector = builder.insert_element(vector, value, lane)
        return vector

    return numba_types.Vector(SHORT_LANES)(table, indices, types.int64), emit_code


@intrinsic
def store_short(_: Any, start: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[1], _emit_short_pointer(builder, arguments[0]), align=4)

    return types.void(start, numba_types.Vector(SHORT_LANES)), emit_code


@intrinsic
def get_lane_indices(_: Any) -> Any:
    """Return the short vector 0, 1, 2, ..."""
    indices = ir.Constant(ir.VectorType(_F32, SHORT_LANES), list(map(float, range(SHORT_LANES))))
    return numba_types.Vector(SHORT_LANES)(), lambda *_: indices


# Each round adds two shuffles of a pair of vectors, which halves the number of vectors.
_REDUCTION_SHUFFLES = [
    ([0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    ([0, 1, 10, 11, 4, 5, 14, 15], [2, 3, 8, 9, 6, 7, 12, 13]),
    ([0, 1, 2, 3, 12, 13, 14, 15], [4, 5, 6, 7, 8, 9, 10, 11]),
]


@intrinsic
def reduce_sums(_: Any, vectors: Any) -> Any:
    """Return a short vector whose lane j is the sum of vectors[j]. Other lanes hold duplicates."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def add_shuffles(a: Any, b: Any, left: Any, right: Any) -> Any:
            masks = map(_build_int32_vector, (left, right))
            return builder.fadd(*(builder.shuffle_vector(a, b, mask) for mask in masks))

        level = _unpack_elements(builder, vectors, arguments[0])
        if _get_element_type(vectors).lanes == 16:
            level = [add_shuffles(v, v, range(8), range(8, 16)) for v in level]
        for shuffles in _REDUCTION_SHUFFLES:
            level += level[-1:] * (len(level) % 2)
            level = [
                add_shuffles(level[i], level[i + 1], *shuffles) for i in range(0, len(level), 2)
            ]
        return level[0]

    return numba_types.Vector(SHORT_LANES)(vectors), emit_code


@intrinsic
def get_first_lane(_: Any, vector: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.extract_element(arguments[0], _I32(0))

    return types.float32(vector), emit_code


def _define_bitwise_intrinsic(operation: Callable[..., Any]) -> Any:
    """Return an intrinsic for `operation(builder, bits, constant)` on a vector's int32 bits."""

    def emit_operation(builder: Any, vector: Any) -> Any:
        lanes = vector.type.count
        bits = builder.bitcast(vector, ir.VectorType(_I32, lanes))
        result = operation(builder, bits, lambda value: _build_int32_vector([value] * lanes))
        return builder.bitcast(result, vector.type)

    return intrinsic(lambda _, vector: (vector(vector), _build_lanewise_emitter(emit_operation)))


# The low 9 bits of each lane become its sign and exponent.
shift_into_exponent = _define_bitwise_intrinsic(
    lambda builder, bits, constant: builder.shl(bits, constant(23))
)
# x = extract_mantissa(x) * 2 ** (extract_biased_exponent(x) - 2 ** 23 - 127), for x > 0
extract_mantissa = _define_bitwise_intrinsic(
    lambda builder, bits, constant: builder.or_(
        builder.and_(bits, constant(0x007FFFFF)), constant(0x3F800000)
    )
)
extract_biased_exponent = _define_bitwise_intrinsic(
    lambda builder, bits, constant: builder.or_(
        builder.lshr(bits, constant(23)), constant(0x4B000000)
    )
)


@intrinsic
def reduce_max(_: Any, vector: Any) -> Any:
    """Return the maximum over the lanes of `vector`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        name = f"llvm.vector.reduce.fmax.v{vector.lanes}f32"
        return emit_call(builder, name, ir.FloatType(), *arguments)

    return types.float32(vector), emit_code


@inline
def sum_lanes(vector: Any) -> Any:
    """Return the sum of all lanes of `vector`, as a float32."""
    return get_first_lane(reduce_sums(vector))


@inline
def broadcast_short(value: float) -> Any:
    """Return a short vector with `value` in every lane."""
    return get_lane_indices() * 0.0 + value
