"""The decorators that define kernels and the functions that they call.

Numba is imported only to compile: cached machine code is loaded and called without it. Numba's own
disk cache would also miss edits to callees in other files, and fail on a read-only install.
"""

import functools
import inspect
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from typing import Any, cast

from fastw2v.jit.arguments import TupleType, flatten_argument, get_field_format
from fastw2v.jit.cache import load_cached_code, store_cached_code
from fastw2v.jit.loader import MachineCode, describe_target, load_machine_code
from fastw2v.jit.registry import FUNCTIONS, PENDING_EXTENSIONS, FunctionSpec, Intrinsic
from fastw2v.system.progress_bars import show_elapsed_time

_POLL_SECONDS = 0.1


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` on first call, cached on disk. It releases the GIL and cannot allocate.

    It takes arrays, numbers and tuples of them, and returns None, a number or a tuple of numbers.
    """
    dispatcher = _Kernel(function)
    FUNCTIONS[dispatcher] = FunctionSpec(function, is_inlined=False)
    return cast(F, dispatcher)


def inline[F: Callable[..., Any]](function: F) -> F:
    """Make `function` callable from kernels, and always inline it."""
    FUNCTIONS[function] = FunctionSpec(function, is_inlined=True)
    return function


def jit_function[F: Callable[..., Any]](function: F) -> F:
    """Make `function` callable from kernels, and never inline it."""
    FUNCTIONS[function] = FunctionSpec(function, is_inlined=False)
    return function


def jit_methods[T: type](cls: T) -> T:
    """Make a NamedTuple's methods callable from kernels, dispatched by class at compile time."""
    for name, member in vars(cls).items():
        if not name.startswith("_") and inspect.isfunction(member):
            inline(member)
    return cls


def intrinsic(definition: Any = None, *, prefer_literal: bool = False) -> Any:
    """Define an `Intrinsic`. With `prefer_literal`, constant arguments have literal types."""
    if definition is None:
        return functools.partial(intrinsic, prefer_literal=prefer_literal)
    return Intrinsic(definition, prefer_literal)


def extend_numba(register: Callable[[], None]) -> None:
    """Call `register`, which may import Numba, before the next compilation."""
    PENDING_EXTENSIONS.append(register)


def specialize_calls(
    calls: Sequence[functools.partial[None]], *examples: Any
) -> list[Callable[..., None]]:
    """Bind partial `calls` of one kernel to its code for further arguments typed like `examples`.

    This compiles the kernel now, and saves flattening the bound arguments in each call.
    """
    return [cast(_Kernel, call.func).bind_arguments(call.args, examples) for call in calls]


class _Kernel:
    """Dispatches each call to the machine code for its argument types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._name = function, f"{function.__module__}.{function.__qualname__}"
        self._entries: dict[TupleType, Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if keywords or len(arguments) != self._function.__code__.co_argcount:
            bound = inspect.signature(self._function).bind(*arguments, **keywords)
            bound.apply_defaults()
            arguments = bound.args
        fields: list[Any] = []
        return self._get_entry(flatten_argument(arguments, fields))(*fields)

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def bind_arguments(self, leading: tuple[Any, ...], examples: tuple[Any, ...]) -> Any:
        entry = self._get_entry(flatten_argument((*leading, *examples), []))
        leading_fields: list[Any] = []
        flatten_argument(leading, leading_fields)

        # The fields hold only the addresses of arrays, so `_owners` keeps the arrays alive.
        def call_kernel(*arguments: Any, _owners: Any = leading) -> Any:
            flatten_argument(arguments, fields := leading_fields.copy())
            return entry(*fields)

        return call_kernel

    def _get_entry(self, signature: TupleType) -> Callable[..., Any]:
        if entry := self._entries.get(signature):
            return entry
        with self._lock:
            if signature not in self._entries:
                key = signature, describe_target()
                code = load_cached_code(self._name, key) or _run_in_thread(
                    functools.partial(self._compile_and_store, signature, key)
                )
                self._entries[signature] = load_machine_code(code, get_field_format(signature))
            return self._entries[signature]

    def _compile_and_store(self, signature: TupleType, key: Any) -> MachineCode:
        from fastw2v.jit.compiler import compile_kernel

        code = compile_kernel(self._function, signature)
        store_cached_code(self._name, key, code)
        return code


def _run_in_thread[T](function: Callable[[], T]) -> T:
    """Return `function()`. Meanwhile the caller shows progress, and can receive Ctrl-C."""
    future: Future[T] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=resolve_future, daemon=True).start()
    with show_elapsed_time("compiling") as refresh:
        while not wait([future], _POLL_SECONDS).done:
            refresh()
    return future.result()
