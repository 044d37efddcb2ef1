"""Compiling a kernel to an object file: its entry point, and one run of LLVM's optimizer."""

import ctypes
import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding as llvm
from llvmlite import ir
from numba.core import callconv, cgutils, compiler, config, targetconfig, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype, from_dtype

from fastw2v.jit.arguments import ArrayType, TupleType
from fastw2v.jit.inference import TYPING_CONTEXT, TypedFunction, infer_types
from fastw2v.jit.loader import MachineCode
from fastw2v.jit.lowering import ModuleBuilder, emit_failure_test
from fastw2v.jit.registry import PENDING_EXTENSIONS, FunctionSpec

_BYTE, _WORD = ir.IntType(8), cgutils.intp_t
# Indices of the pointers in NumPy's `PyArrayObject`, which are part of its stable ABI.
_DATA_INDEX, _SHAPE_INDEX, _STRIDES_INDEX = (object.__basicsize__ // 8 + i for i in (0, 2, 3))
_TARGET_CONTEXT = cpu_target.target_context
_get_size = functools.cache(_TARGET_CONTEXT.get_abi_sizeof)


def compile_kernel(function: Callable[..., Any], signature: TupleType) -> MachineCode:
    name = f"{function.__module__}.{function.__qualname__}"
    with _configure_numba() as context:
        argument_types = tuple(map(_convert_type, signature.members))
        typed = infer_types(FunctionSpec(function, is_inlined=False), argument_types)
        result_types = _list_result_types(name, typed.return_type)
        module_builder = ModuleBuilder(context, name)
        with context.push_code_library(module_builder):
            entry = _emit_entry(module_builder, typed)
        source = str(module_builder.module)
        module = llvm.parse_assembly(source)
        module.verify()
        for library in module_builder.linked_libraries:
            module.link_in(library._get_module_for_linking(), preserve=True)
        # All kernels share one symbol table, which must not confuse different code.
        entry_name = f"{name}.{hashlib.sha256(source.encode()).hexdigest()[:16]}"
        module.get_function(entry.name).name = entry_name
        _optimize_module(module, context.codegen())
        if any(value.name.startswith("numba.dynamic") for value in module.global_variables):
            raise TypeError(f"{name} holds an address, so it cannot be cached")
        return MachineCode(
            entry_name,
            object_file=context.codegen()._tm.emit_object(module),
            result_format="".join(as_dtype(result).char for result in result_types),
            returns_tuple=isinstance(typed.return_type, types.BaseTuple),
            needs_numba=_has_numba_symbols(module),
        )


@contextmanager
def _configure_numba() -> Iterator[Any]:
    """Yield the target context. NUMBA_DISABLE_JIT is overridden: kernels cannot run as Python."""
    # Without the runtime there is no reference counting, and no allocation either. Fast-math stays
    # off, because it lets LLVM delete checks for NaN.
    flags = compiler.Flags()
    flags.nrt, flags.error_model = False, "numpy"
    with global_compiler_lock, targetconfig.ConfigStack().enter(flags):
        config.reload_config()  # otherwise the compiler reloads it, undoing the override
        was_disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
        try:
            while PENDING_EXTENSIONS:
                PENDING_EXTENSIONS.pop()()
            context = _TARGET_CONTEXT.subtarget(
                typing_context=TYPING_CONTEXT,
                error_model=callconv.create_error_model("numpy", _TARGET_CONTEXT),
            )
            context.refresh()
            yield context
        finally:
            config.DISABLE_JIT = was_disabled


def _convert_type(argument_type: Any) -> Any:
    """Return the Numba type for a type of arguments.py."""
    match argument_type:
        case None:
            return types.none
        case ArrayType(dtype, ndim, layout, is_writable):
            return types.Array(from_dtype(dtype), ndim, layout, readonly=not is_writable)
        case TupleType(tuple_class, members):
            return types.BaseTuple.from_types(list(map(_convert_type, members)), tuple_class)
    return from_dtype(argument_type)


def _list_result_types(name: str, return_type: Any) -> list[Any]:
    if return_type == types.none:
        return []
    members = return_type if isinstance(return_type, types.BaseTuple) else [return_type]
    result_types = list(map(types.unliteral, members))
    if not all(isinstance(result, types.Number | types.Boolean) for result in result_types):
        raise TypeError(f"{name} returns {return_type}, but a kernel can only return numbers")
    return result_types


class _FieldCursor:
    """Iterates over the fields of a C struct at `address`."""

    def __init__(self, builder: Any, address: Any) -> None:
        self._builder, self._address, self._offset = builder, address, 0

    def emit_next_pointer(self, field_type: Any) -> Any:
        size = _get_size(field_type)
        start = self._offset + -self._offset % size
        self._offset = start + size
        pointer = self._builder.gep(self._address, [_WORD(start)])
        return self._builder.bitcast(pointer, field_type.as_pointer())


def _emit_entry(module_builder: ModuleBuilder, typed: TypedFunction) -> ir.Function:
    """Emit the function that `MachineCode` describes."""
    context, exception_type = module_builder.context, callconv.excinfo_ptr_t
    function_type = ir.FunctionType(exception_type, [_BYTE.as_pointer()] * 2)
    entry = ir.Function(module_builder.module, function_type, "entry")
    builder = ir.IRBuilder(entry.append_basic_block())
    fields, results = (_FieldCursor(builder, address) for address in entry.args)
    arguments = [_emit_argument(context, builder, fields, t) for t in typed.argument_types]
    exception = cgutils.alloca_once(builder, exception_type)
    status, result = module_builder.emit_call(builder, typed, exception, arguments)
    with builder.if_then(emit_failure_test(builder, status)):
        builder.ret(builder.load(exception))
    is_tuple = isinstance(typed.return_type, types.BaseTuple)
    for index, result_type in enumerate(_list_result_types("", typed.return_type)):
        pointer = results.emit_next_pointer(context.get_data_type(result_type))
        value = builder.extract_value(result, index) if is_tuple else result
        context.pack_value(builder, result_type, value, pointer, align=1)
    builder.ret(exception_type(None))
    return entry


def _emit_argument(context: Any, builder: Any, fields: _FieldCursor, numba_type: Any) -> Any:
    if numba_type == types.none:
        return context.get_dummy_value()
    if isinstance(numba_type, types.BaseTuple):
        members = [_emit_argument(context, builder, fields, member) for member in numba_type]
        return context.make_tuple(builder, numba_type, members)
    if not isinstance(numba_type, types.Array):
        pointer = fields.emit_next_pointer(context.get_data_type(numba_type))
        return context.unpack_value(builder, numba_type, pointer)

    def load_word(address: Any, index: int) -> Any:
        words = builder.inttoptr(address, _WORD.as_pointer())
        return builder.load(builder.gep(words, [_WORD(index)]))

    array_object = builder.load(fields.emit_next_pointer(_WORD))
    shape, strides = (
        [load_word(load_word(array_object, index), axis) for axis in range(numba_type.ndim)]
        for index in (_SHAPE_INDEX, _STRIDES_INDEX)
    )
    array = context.make_array(numba_type)(context, builder)
    data = builder.inttoptr(load_word(array_object, _DATA_INDEX), array.data.type)
    itemsize = _get_size(context.get_data_type(numba_type.dtype))
    populate_array(array, data, shape, strides, itemsize, meminfo=None)
    return array._getvalue()


def _optimize_module(module: Any, codegen: Any) -> None:
    builder = codegen._pass_builder()
    builder.getModulePassManager().run(module, builder)


def _has_numba_symbols(module: Any) -> bool:
    """Return whether `module` refers to a symbol that the process itself does not export."""
    process = ctypes.CDLL(None)
    return any(
        value.is_declaration
        and not (value.name.startswith("llvm.") or hasattr(process, value.name))
        for value in (*module.functions, *module.global_variables)
    )
