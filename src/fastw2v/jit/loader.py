"""The target processor, and loading machine code into this process with LLVM alone."""

import ctypes
import functools
import importlib
import os
import pickle
import struct
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from llvmlite import binding as llvm

# The suffixes of the NUMBA_ environment variables that change generated code.
_CODEGEN_SETTINGS = (
    "BOUNDSCHECK",
    "CPU_FEATURES",
    "CPU_NAME",
    "DISABLE_INTEL_SVML",
    "ENABLE_AVX",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
)
_ENTRY_TYPE = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p)
_ENGINE_LOCK = threading.Lock()


class MachineCode(NamedTuple):
    """An object file that exports `exception *entry_name(char *fields, char *results)`."""

    entry_name: str
    object_file: bytes
    result_format: str  # for `struct`
    returns_tuple: bool
    needs_numba: bool  # whether it calls a C function that importing Numba registers with LLVM


class _StaticException(ctypes.Structure):
    """The leading fields of Numba's `excinfo_t`."""

    _fields_ = [("pickle", ctypes.c_void_p), ("size", ctypes.c_int32)]


@functools.cache
def get_cpu_features() -> str:
    """Return the features that kernels are compiled for, such as "+avx2,-avx512f"."""
    if (features := os.environ.get("NUMBA_CPU_FEATURES")) is not None:
        return features
    if os.environ.get("NUMBA_CPU_NAME") != "generic" and os.environ.get("NUMBA_ENABLE_AVX") != "0":
        with suppress(RuntimeError):  # LLVM cannot detect them on every platform
            return llvm.get_host_cpu_features().flatten()
    return ""


@functools.cache
def describe_target() -> tuple[str | None, ...]:
    """Return everything outside the source code that determines the generated code."""
    settings = (os.environ.get(f"NUMBA_{name}") for name in _CODEGEN_SETTINGS)
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), get_cpu_features(), *settings


@functools.cache
def _get_engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine._owned = True  # never freed, since a thread may still run a kernel at exit
    return engine


def load_machine_code(code: MachineCode, field_format: str) -> Callable[..., Any]:
    """Return a function of a kernel's fields, which runs `code` without holding the GIL."""
    if code.needs_numba:
        importlib.import_module("fastw2v.jit.compiler")
    with _ENGINE_LOCK:
        engine = _get_engine()
        engine.add_object_file(llvm.ObjectFileRef.from_data(code.object_file))
        engine.finalize_object()
        entry = _ENTRY_TYPE(engine.get_function_address(code.entry_name))
    pack_fields, results = struct.Struct(field_format).pack, struct.Struct(code.result_format)
    buffer_type = ctypes.c_char * results.size

    def call_entry(*fields: Any) -> Any:
        buffer = buffer_type()
        if exception_address := entry(pack_fields(*fields), buffer):
            raise _read_exception(exception_address)
        values = results.unpack(buffer)
        return values if code.returns_tuple else values[0] if values else None

    return call_entry


def _read_exception(address: int) -> BaseException:
    stored = _StaticException.from_address(address)
    exception_class, arguments, _ = pickle.loads(ctypes.string_at(stored.pickle, stored.size))
    return exception_class(*arguments or ())
