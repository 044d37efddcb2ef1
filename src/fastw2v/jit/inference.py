"""Type inference for a kernel and the functions that it calls, with Numba's own inferer.

Numba's pipeline would translate a function's bytecode again for each signature, and then optimize
it and generate its machine code, although it is only ever inlined. Here a function is translated
once, and each signature adds only its types.
"""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from numba.core import (
    bytecode,
    compiler,
    errors,
    interpreter,
    ir_utils,
    rewrites,
    ssa,
    typeinfer,
    types,
    typing,
)
from numba.core.target_extension import CPU
from numba.core.typed_passes import PreLowerStripPhis
from numba.cpython.builtins import do_minmax
from numba.extending import models, register_model

from fastw2v.jit.registry import FUNCTIONS, FunctionSpec, Intrinsic


class TypedFunction(NamedTuple):
    spec: FunctionSpec
    code: Any  # Numba IR in SSA form, except that each phi is replaced by assignments
    argument_types: tuple[Any, ...]
    variable_types: Any
    return_type: Any
    call_signatures: Any


class Callee(types.Callable):
    """The type of a registered function or an intrinsic, or of a method bound to a `receiver`."""

    def __init__(self, target: FunctionSpec | Intrinsic, receiver: Any = None) -> None:
        self.target, self.receiver = target, receiver
        function = target.definition if isinstance(target, Intrinsic) else target.function
        super().__init__(function.__qualname__)

    @property
    def key(self) -> Any:
        return self.target, self.receiver

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        if isinstance(self.target, Intrinsic):
            return resolve_intrinsic(self.target, tuple(arguments))[0]
        receivers = () if self.receiver is None else (self.receiver,)
        parameters = inspect.signature(self.target.function)
        parameters = parameters.replace(
            parameters=list(parameters.parameters.values())[len(receivers) :]
        )
        argument_types = typing.fold_arguments(
            parameters,
            arguments,
            dict(keywords),
            lambda index, parameter, numba_type: types.unliteral(numba_type),
            lambda index, parameter, default: context.resolve_value_type(default),
            None,
        )
        typed = infer_types(self.target, (*receivers, *argument_types))
        return typing.Signature(typed.return_type, argument_types, self.receiver, parameters)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, signature: Any) -> Any:
        return self


@register_model(Callee)
def _create_callee_model(manager: Any, callee: Callee) -> Any:
    return (
        models.OpaqueModel(manager, callee) if callee.receiver is None else manager[callee.receiver]
    )


def _define_extremum(comparison: Any) -> Intrinsic:
    def select_extremum(context: Any, *operands: Any) -> Any:
        def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return do_minmax(context, builder, signature.args, arguments, comparison)

        return (context.unify_types(*operands)(*operands), emit_code) if operands[1:] else None

    return Intrinsic(select_extremum, prefer_literal=False)


def _convert_to_int(_: Any, number: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[0], number, signature.return_type)

    return (number if isinstance(number, types.Integer) else types.int64)(number), emit_code


# Numba defines these as overloads, each signature of which would run its whole pipeline.
_BUILTINS = {
    int: Intrinsic(_convert_to_int, prefer_literal=False),
    min: _define_extremum(operator.lt),
    max: _define_extremum(operator.gt),
}


class _ConstraintNetwork(typeinfer.ConstraintNetwork):
    """Omits the capture of warnings around each constraint, which costs more than most of them."""

    def propagate(self, inferer: Any) -> list[Any]:
        failures = []
        for constraint in self.constraints:
            try:
                constraint(inferer)
            except errors.TypingError as error:
                failures.append(errors.TypingError(str(error), constraint.loc, highlighting=False))
        return failures


class _TypingContext(typing.Context):
    """Types the registered functions, and remembers the signature of each call."""

    def init(self) -> None:
        self._signatures: dict[Any, Any] = {}

    def resolve_value_type(self, value: Any) -> Any:
        if isinstance(value, Intrinsic):
            return Callee(value)
        if callable(value) and (target := FUNCTIONS.get(value) or _BUILTINS.get(value)):
            return Callee(target)
        return super().resolve_value_type(value)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if isinstance(owner, types.BaseNamedTuple):
            if name in owner.fields:
                return owner[owner.fields.index(name)]
            if spec := FUNCTIONS.get(getattr(owner.instance_class, name, None)):  # type: ignore[arg-type]
                return Callee(spec, owner)
        return super().resolve_getattr(owner, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        key = function, tuple(arguments), tuple(dict(keywords).items())
        if self._signatures.get(key) is None:
            self._signatures[key] = super().resolve_function_type(function, arguments, keywords)
        return self._signatures[key]


TYPING_CONTEXT = _TypingContext()


@functools.cache
def resolve_intrinsic(intrinsic: Intrinsic, argument_types: tuple[Any, ...]) -> Any:
    """Return the signature and the emitter of `intrinsic` for `argument_types`."""
    candidates = [tuple(map(types.unliteral, argument_types)), argument_types]
    for candidate in reversed(candidates) if intrinsic.prefer_literal else candidates:
        if result := intrinsic.definition(TYPING_CONTEXT, *candidate):
            return result
    raise errors.TypingError(f"{intrinsic.definition.__name__} rejects {argument_types}")


@functools.cache
def _translate_bytecode(function: Callable[..., Any]) -> tuple[Any, Any]:
    """Return the Numba IR of `function` in SSA form, with and without its phi nodes."""
    identity = bytecode.FunctionIdentity.from_function(function)
    code = interpreter.Interpreter(identity).interpret(bytecode.ByteCode(identity))
    state = compiler.StateDict(func_ir=code, typemap=None)
    state.update(calltypes=None, typingctx=TYPING_CONTEXT)
    rewrites.rewrite_registry.apply("before-inference", state)
    code = ssa.reconstruct_ssa(state.func_ir)
    code._definitions = ir_utils.build_definitions(code.blocks)
    return code, PreLowerStripPhis()._strip_phi_nodes(code.copy())


@functools.cache
def infer_types(spec: FunctionSpec, argument_types: tuple[Any, ...]) -> TypedFunction:
    code, stripped_code = _translate_bytecode(spec.function)
    inferer = typeinfer.TypeInferer(TYPING_CONTEXT, code, errors.WarningsFixer(errors.NumbaWarning))
    inferer.constraints = _ConstraintNetwork()
    for index, name in enumerate(code.arg_names):
        inferer.seed_argument(name, index, argument_types[index])
    with TYPING_CONTEXT.callstack.register(CPU, inferer, code.func_id, argument_types):
        inferer.build_constraint()
        inferer.propagate()
        return TypedFunction(spec, stripped_code, argument_types, *inferer.unify())
