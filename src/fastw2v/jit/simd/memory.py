"""Raw addresses and prefetching."""

from typing import Any

from llvmlite import ir

from fastw2v.jit.compile import intrinsic
from fastw2v.jit.lazy import cgutils, types

CACHE_LINE = 64  # bytes
BLOCK_LENGTH = 8  # elements
Pointer = Any  # indexed like an array, but only inside kernels

_I32 = ir.IntType(32)
_BYTE_POINTER = ir.IntType(8).as_pointer()


def emit_call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call to the LLVM intrinsic or C function `name`."""
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(
        cgutils.get_or_insert_function(builder.module, function_type, name), arguments
    )


def emit_broadcast(builder: Any, value: Any, lanes: int) -> Any:
    """Emit a vector with `value` in each of its `lanes`."""
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, _I32(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(_I32, lanes), [0] * lanes)
    )


@intrinsic
def get_address(_: Any, array: Any) -> Any:
    """Return the address of the first element of `array`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.ptrtoint(data, ir.IntType(64))

    return types.int64(array), emit_code


def _define_prefetch_intrinsic(is_write: bool) -> Any:
    def prefetch_line(_: Any, address: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
            pointer, flags = builder.inttoptr(arguments[0], _BYTE_POINTER), (int(is_write), 3, 1)
            emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *map(_I32, flags))

        return types.void(types.int64), emit_code

    return intrinsic(prefetch_line)


# Both load the cache line at an address; an invalid one is harmless. `prefetch` prepares a write,
# and so evicts the line from the caches of other cores.
prefetch = _define_prefetch_intrinsic(is_write=True)
prefetch_for_reading = _define_prefetch_intrinsic(is_write=False)


@intrinsic
def get_pointer(_: Any, array: Any, index: Any) -> Any:
    """Return a pointer to `array[index]`. It takes one register, and has no index checks."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        return builder.gep(data, [arguments[1]])

    return types.CPointer(array.dtype)(array, types.int64), emit_code


@intrinsic
def cast_float_pointer(_: Any, address: Any) -> Any:
    """Return `address` as a float32 pointer."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.int64), emit_code


@intrinsic
def offset_pointer(_: Any, start: Any, count: Any) -> Any:
    """Return the pointer `count` elements after `start`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return start(start, types.int64), emit_code


@intrinsic(prefer_literal=True)
def load_tuple(_: Any, start: Any, count: Any) -> Any:
    """Load `count` elements at `start`. `count` is a constant, or a tuple of that length."""
    size = len(count) if isinstance(count, types.UniTuple) else count.literal_value
    result = types.UniTuple(start.dtype, size)

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointers = [builder.gep(arguments[0], [_I32(i)]) for i in range(result.count)]
        return context.make_tuple(builder, result, [builder.load(pointer) for pointer in pointers])

    return result(start, count), emit_code


def _emit_block_pointer(builder: Any, start: Any, element_type: Any) -> Any:
    return builder.bitcast(start, ir.VectorType(element_type, BLOCK_LENGTH).as_pointer())


@intrinsic
def copy_block(_: Any, source: Any, destination: Any) -> Any:
    """Copy BLOCK_LENGTH elements between two pointers of one type."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        element_type = context.get_data_type(source.dtype)
        pointers = [_emit_block_pointer(builder, start, element_type) for start in arguments]
        builder.store(builder.load(pointers[0], align=1), pointers[1], align=1)

    return types.void(source, source), emit_code


@intrinsic
def is_in_block(_: Any, value: Any, start: Any) -> Any:
    """Return whether `value` equals one of the BLOCK_LENGTH integers at the pointer `start`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        block = builder.load(_emit_block_pointer(builder, arguments[1], arguments[0].type), align=1)
        values = emit_broadcast(builder, arguments[0], BLOCK_LENGTH)
        mask = builder.bitcast(builder.icmp_signed("==", block, values), ir.IntType(BLOCK_LENGTH))
        return builder.icmp_unsigned("!=", mask, mask.type(0))

    return types.boolean(start.dtype, start), emit_code
