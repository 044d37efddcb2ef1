"""Primitives for threads that run without the GIL: int64 atomics, yielding and file reads.

The atomic operations have acquire-release ordering.
"""

from typing import Any

from llvmlite import ir

from fastw2v.jit.compile import intrinsic
from fastw2v.jit.lazy import types
from fastw2v.jit.simd.memory import emit_call

_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _define_atomic_intrinsic(operation: str) -> Any:
    def modify_atomically(_: Any, pointer: Any, value: Any) -> Any:
        def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            return builder.atomic_rmw(operation, *arguments, "acq_rel")

        return types.int64(pointer, types.int64), emit_code

    return intrinsic(modify_atomically)


# Each returns the previous value at the pointer.
atomic_exchange = _define_atomic_intrinsic("xchg")
atomic_fetch_add = _define_atomic_intrinsic("add")


@intrinsic
def atomic_load(_: Any, pointer: Any) -> Any:
    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return builder.load_atomic(arguments[0], "acquire", 8)

    return types.int64(pointer), emit_code


@intrinsic
def yield_cpu(_: Any) -> Any:
    def emit_code(context: Any, builder: Any, *_: Any) -> None:
        emit_call(builder, "sched_yield", _I32)

    return types.void(), emit_code


@intrinsic
def pread(_: Any, file: Any, buffer: Any, size: Any, offset: Any) -> Any:
    """Call POSIX `pread`. `buffer` is an address."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return emit_call(builder, "pread", _I64, builder.trunc(arguments[0], _I32), *arguments[1:])

    return types.int64(*[types.int64] * 4), emit_code
