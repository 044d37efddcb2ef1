"""A `range` for loops of few iterations, which LLVM neither unrolls nor vectorizes.

Unrolling or vectorizing such a loop only adds branches to mispredict, and seconds of compile time.
"""

from typing import Any

from fastw2v.jit.compile import intrinsic
from fastw2v.jit.lazy import cgutils, numba_types, types


@intrinsic
def scalar_range(_: Any, start: Any, stop: Any, step: Any) -> Any:
    """Iterate like `range(start, stop, step)`, for a positive `step`."""

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        state = context.make_helper(builder, signature.return_type)
        state.next = cgutils.alloca_once_value(builder, arguments[0])
        state.stop, state.step = arguments[1:]
        return state._getvalue()

    return numba_types.ScalarRange()(types.int64, types.int64, types.int64), emit_code


@intrinsic
def assume(_: Any, condition: Any) -> Any:
    """Tell LLVM that `condition` holds, so that loops can omit the test for zero iterations."""

    def emit_code(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        builder.assume(arguments[0])

    return types.void(types.boolean), emit_code
