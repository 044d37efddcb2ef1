"""The Numba types that the intrinsics in simd/ return. Import it through lazy.py."""

from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"float32x{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Vector) -> None:
        super().__init__(manager, numba_type, ir.VectorType(ir.FloatType(), numba_type.lanes))


class ScalarRange(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("scalar_range", types.int64)


@register_model(ScalarRange)
class _ScalarRangeModel(models.StructModel):
    def __init__(self, manager: Any, numba_type: ScalarRange) -> None:
        members = [("next", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
        super().__init__(manager, numba_type, [*members, ("step", types.int64)])


@lower_builtin("iternext", ScalarRange)
@iternext_impl(RefType.UNTRACKED)
def _emit_iternext(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    counter, stop, step = (builder.extract_value(arguments[0], index) for index in range(3))
    current = builder.load(counter)
    is_valid = builder.icmp_signed("<", current, stop)
    result.set_valid(is_valid)
    with builder.if_then(is_valid):
        # Passing the counter through empty assembly hides the trip count from the optimizer.
        function_type = ir.FunctionType(current.type, [current.type])
        current = builder.asm(function_type, "", "=r,0", [current], side_effect=False)
        result.yield_(current)
        builder.store(builder.add(current, step), counter)
