"""Scanning and hashing bytes. Values are int64 bit patterns, and addresses need no alignment."""

from typing import Any

from llvmlite import ir

from fastw2v.jit.compile import intrinsic
from fastw2v.jit.lazy import types
from fastw2v.jit.simd.memory import emit_call

SCAN_BYTES = 64

_I8, _I64, _I128 = ir.IntType(8), ir.IntType(64), ir.IntType(128)
_SCAN = ir.VectorType(_I8, SCAN_BYTES)


@intrinsic
def load_int64(_: Any, address: Any) -> Any:
    """Return the eight bytes at `address`, little-endian."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _I64.as_pointer()), align=1)

    return types.int64(types.int64), emit_code


@intrinsic
def store_int64(_: Any, address: Any, value: Any) -> Any:
    """Write `value` as eight bytes at `address`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _I64.as_pointer()), align=1)

    return types.void(types.int64, types.int64), emit_code


@intrinsic
def mask_bytes_at_least(_: Any, address: Any, minimum: Any) -> Any:
    """Return a mask of the 64 bytes at `address`, with a bit set address the byte >= `minimum`."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        values = builder.load(builder.inttoptr(arguments[0], _SCAN.as_pointer()), align=1)
        bound = ir.Constant(_SCAN, [_I8(minimum.literal_value)] * SCAN_BYTES)
        return builder.bitcast(builder.icmp_unsigned(">=", values, bound), _I64)

    if not isinstance(minimum, types.IntegerLiteral):
        return None
    return types.int64(types.int64, minimum), emit_code


@intrinsic
def pop_lowest_bit(_: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit, and `bits` without it. `bits` must not be 0."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (value,) = arguments
        index = emit_call(builder, "llvm.cttz.i64", _I64, value, ir.IntType(1)(1))
        remainder = builder.and_(value, builder.sub(value, _I64(1)))
        return context.make_tuple(builder, signature.return_type, [index, remainder])

    return types.UniTuple(types.int64, 2)(types.int64), emit_code


@intrinsic
def multiply_wide(_: Any, left: Any, right: Any) -> Any:
    """Return the high and low halves of the unsigned 128-bit product."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.mul(*(builder.zext(argument, _I128) for argument in arguments))
        halves = builder.lshr(product, _I128(64)), product
        return context.make_tuple(
            builder, signature.return_type, [builder.trunc(half, _I64) for half in halves]
        )

    return types.UniTuple(types.int64, 2)(types.int64, types.int64), emit_code


@intrinsic
def select_branchless(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Select an int64 without a branch, for a data-dependent `condition` that is unpredictable."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), emit_code
