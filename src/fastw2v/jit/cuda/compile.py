"""Compiling a kernel to a cubin, and caching it on disk.

A kernel is the return value of a builder function, which takes the module `warp.py` and any
compile-time constants. Nothing is built on a cache hit, so the run does not wait most of a second
for numba-cuda-mlir's import.
"""

import importlib.metadata
import inspect
import logging
import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastw2v.jit.cache import load_cached_code, store_cached_code

WARP_SIZE = 32
# Later GPUs get this one's PTX, assembled for them. The LLVM version that targets them directly
# leaves local arrays in memory rather than registers.
_MAX_PTX_CAPABILITY = (9, 0)

# The annotations of a kernel's parameters. A trailing * marks a pointer to device memory.
Int32 = Annotated[int, "int32"]
Int64 = Annotated[int, "int64"]
Float32 = Annotated[float, "float32"]
Int32Pointer = Annotated[Any, "int32*"]
Int64Pointer = Annotated[Any, "int64*"]
UInt32Pointer = Annotated[Any, "uint32*"]
Float32Pointer = Annotated[Any, "float32*"]

type KernelBuilder = Callable[..., Callable[..., None]]


class CompiledKernel(NamedTuple):
    entry_name: str
    parameter_types: dict[str, str]  # in the kernel's order
    cubin: bytes
    ptx: str


def get_parameter_types(kernel: Callable[..., None]) -> dict[str, str]:
    parameters = inspect.signature(kernel, eval_str=True).parameters
    return {name: parameter.annotation.__metadata__[0] for name, parameter in parameters.items()}


def compile_kernel(
    capability: tuple[int, int], builder: KernelBuilder, *constants: Any
) -> CompiledKernel:
    """Compile `builder(warp, *constants)` for a compute capability. It needs no GPU."""
    name = f"{builder.__module__}.{builder.__qualname__}"
    key = capability, constants, importlib.metadata.version("numba-cuda-mlir")
    if (compiled := load_cached_code(name, key)) is None:
        # The compiler calls `logging.info`, which adds a permanent root handler if there is none.
        logging.root.addHandler(handler := logging.NullHandler())
        try:
            compiled = _compile_uncached(capability, builder, constants)
        finally:
            logging.root.removeHandler(handler)
        store_cached_code(name, key, compiled)
    return compiled


def _compile_uncached(
    capability: tuple[int, int], builder: KernelBuilder, constants: tuple[Any, ...]
) -> CompiledKernel:
    from cuda.core import Linker, LinkerOptions, ObjectCode
    from numba_cuda_mlir import cuda, types

    from fastw2v.jit.cuda import warp

    kernel = builder(warp, *constants)
    parameter_types = get_parameter_types(kernel)
    signature = [
        types.CPointer(getattr(types, name[:-1])) if name.endswith("*") else getattr(types, name)
        for name in parameter_types.values()
    ]
    ptx, _ = cuda.compile_ptx(
        kernel,
        types.void(*signature),
        cc=min(capability, _MAX_PTX_CAPABILITY),
        launch_bounds=(WARP_SIZE, 1),  # without the 1, ptxas may spill registers to fit more blocks
    )
    options = LinkerOptions(arch="sm_{}{}".format(*capability))
    cubin = Linker(ObjectCode.from_ptx(ptx.encode()), options=options).link("cubin").code
    (entry_name,) = re.findall(r"\.entry (\w+)", ptx)
    return CompiledKernel(entry_name, parameter_types, bytes(cubin), ptx)
