"""Lowering typed functions into one LLVM module, with Numba's code for each operation."""

import functools
import operator
from collections import Counter
from typing import Any

from llvmlite import ir
from numba.core import analysis, callconv, cgutils, funcdesc, lowering, types
from numba.core import ir as numba_ir

from fastw2v.jit.inference import (
    TYPING_CONTEXT,
    Callee,
    TypedFunction,
    infer_types,
    resolve_intrinsic,
)
from fastw2v.jit.registry import Intrinsic


class ModuleBuilder:
    """One kernel's module. To Numba it is the code library of every function in that."""

    def __init__(self, context: Any, name: str) -> None:
        self.context, self.module = context, context.create_module(name)
        self.linked_libraries: dict[Any, None] = {}  # of the functions that Numba compiles itself
        self._functions: dict[Any, ir.Function] = {}

    def create_ir_module(self, name: str) -> ir.Module:
        return self.module

    def add_linking_library(self, library: Any) -> None:
        self.linked_libraries[library] = None

    def emit_call(self, builder: Any, typed: TypedFunction, exception: Any, arguments: Any) -> Any:
        """Emit a call, and return its status code and result. `exception` is an output pointer."""
        key = typed.spec, typed.argument_types
        if key not in self._functions:
            self._functions[key] = _FunctionLowering(self, typed).emit_function()
        function = self._functions[key]
        result = cgutils.alloca_once(builder, function.args[0].type.pointee)
        status = builder.call(function, [result, exception, *arguments])
        value = self.context.get_returned_value(builder, typed.return_type, builder.load(result))
        return status, value


def emit_failure_test(builder: Any, status: Any) -> Any:
    return builder.icmp_signed(">=", status, callconv.RETCODE_USEREXC)


class _FunctionLowering(lowering.Lower):
    """Keeps tuples whole and variables in registers, which leaves LLVM much less to clean up."""

    def __init__(self, module_builder: ModuleBuilder, typed: TypedFunction) -> None:
        self._typed = typed
        descriptor = funcdesc.PythonFunctionDescriptor.from_specialized_function(
            typed.code,
            typed.variable_types,
            typed.return_type,
            typed.call_signatures,
            mangler=lambda name, *_, **__: module_builder.module.get_unique_name(name),
            inline=typed.spec.is_inlined,
            noalias=False,
            abi_tags=(),
        )
        super().__init__(module_builder.context, module_builder, descriptor, typed.code)

    def emit_function(self) -> ir.Function:
        """Emit `status function(result *, exception **, arguments...)`."""
        outputs = self.call_conv.get_function_type(self._typed.return_type, ())
        inputs = map(self.context.get_value_type, self._typed.argument_types)
        function_type = ir.FunctionType(outputs.return_type, [*outputs.args, *inputs])
        self.function = ir.Function(self.module, function_type, self.fndesc.mangled_name)
        self.function.linkage = "internal"
        # If LLVM chose, it would optimize a large function again in each caller that it inlines
        # it into: a quarter more compile time, for slower code.
        self.function.attributes.add("alwaysinline" if self._typed.spec.is_inlined else "noinline")
        self.fnargs = self.function.args[len(outputs.args) :]
        self.builder = ir.IRBuilder(self.function.append_basic_block("entry"))
        self.call_helper = self.call_conv.init_call_helper(self.builder)
        self.pyapi = self.genlower = None

        # In this order, each variable is assigned before it is used.
        labels = analysis.compute_cfg_from_blocks(self.func_ir.blocks).topo_order()
        self.blkmap = {label: self.function.append_basic_block(f"B{label}") for label in labels}
        self.builder.branch(self.blkmap[labels[0]])
        for name, count in self._assignment_counts.items():
            if count > 1:
                self._alloca_var(name, self.typeof(name))
        for label in labels:
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                self.lower_inst(statement)
        return self.function

    @functools.cached_property
    def _assignment_counts(self) -> Counter[str]:
        blocks = self.blocks.values()
        return Counter(
            assignment.target.name
            for block in blocks
            for assignment in block.find_insts(numba_ir.Assign)
        )

    def _find_singly_assigned_variable(self) -> None:
        counts = self._assignment_counts
        self._singly_assigned_vars = {name for name, count in counts.items() if count == 1}
        self._blk_local_varmap: dict[str, Any] = {}

    def _compute_def_location(self) -> Any:
        return self.func_ir.loc  # Numba would parse the source file, for debug information

    def alloca(self, name: str, numba_type: Any) -> Any:
        return cgutils.alloca_once(self.builder, self.context.get_value_type(numba_type))

    def lower_assign(self, numba_type: Any, statement: Any) -> Any:
        value = statement.value
        if isinstance(numba_type, Callee):
            if numba_type.receiver is None:
                return self.context.get_dummy_value()
            if isinstance(value, numba_ir.Expr) and value.op == "getattr":
                return self.loadvar(value.value.name)
        return super().lower_assign(numba_type, statement)

    def lower_binop(self, result_type: Any, expression: Any, operation: Any) -> Any:
        """Omit Numba's search for a version that takes constants; LLVM folds those anyway."""
        context, signature = self.context, self.fndesc.calltypes[expression]
        operands = list(
            map(self._cast_var, (expression.lhs, expression.rhs), signature.args, strict=True)
        )
        if operation is operator.pow and self.typeof(expression.rhs.name) == types.literal(2):
            # Numba would compile a general power function, with its whole pipeline.
            base = self._cast_var(expression.lhs, signature.return_type)
            multiply = self.builder.mul if isinstance(base.type, ir.IntType) else self.builder.fmul
            result = multiply(base, base)
        else:
            function = TYPING_CONTEXT.resolve_value_type(operation)
            resolved = TYPING_CONTEXT.resolve_function_type(function, signature.args, {})
            result = context.get_function(function, resolved)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, result_type)

    def _lower_call_normal(self, callee: Any, call: Any, signature: Any) -> Any:
        if not isinstance(callee, Callee):
            return super()._lower_call_normal(callee, call, signature)
        builder, argument_types = self.builder, signature.args
        arguments = self.fold_call_args(callee, signature, call.args, call.vararg, call.kws)
        if isinstance(callee.target, Intrinsic):
            given_types = [self.typeof(argument.name) for argument in call.args]
            given_types += self.typeof(call.vararg.name) if call.vararg else ()
            _, emit_code = resolve_intrinsic(callee.target, tuple(given_types))
            return emit_code(self.context, builder, signature, arguments)
        if callee.receiver is not None:
            argument_types = (callee.receiver, *argument_types)
            arguments = (self.loadvar(call.func.name), *arguments)
        typed = infer_types(callee.target, argument_types)
        status, result = self.library.emit_call(builder, typed, self.function.args[1], arguments)
        with cgutils.if_unlikely(builder, emit_failure_test(builder, status)):
            builder.ret(status)
        return result
