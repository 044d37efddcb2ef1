"""The GPU through the CUDA driver API: memory, copies and kernel launches.

All operations use the default stream, so a copy waits for the kernels launched before it.
"""

import ctypes
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np

from fastw2v.errors import TrainingError
from fastw2v.jit.cuda.compile import WARP_SIZE, KernelBuilder, compile_kernel

_MIN_CAPABILITY = (7, 5)  # of CUDA 13
_MIN_DRIVER_VERSION = 13_000
_INSTALL_DRIVER = "install NVIDIA's driver, version 580 or later"
_SCALAR_TYPES = {"int32": ctypes.c_int32, "int64": ctypes.c_int64, "float32": ctypes.c_float}


class Kernel(NamedTuple):
    function: Any
    parameter_types: dict[str, str]
    max_resident_warps: int  # on the whole GPU


class Device:
    """The first GPU in CUDA_VISIBLE_DEVICES. Device memory is referred to by address.

    Any thread may use it. It leaves that thread's current CUDA context as it was.
    """

    def __init__(self) -> None:
        self._driver = driver = _initialize_driver()
        self._handle = _unwrap_result(driver.cuDeviceGet(0))
        name = _unwrap_result(driver.cuDeviceGetName(256, self._handle))
        self.name = name.partition(b"\0")[0].decode()
        major, minor, self._multiprocessor_count = (
            _unwrap_result(driver.cuDeviceGetAttribute(attribute, self._handle))
            for attribute in (
                driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
            )
        )
        self.capability = major, minor
        if self.capability < _MIN_CAPABILITY:
            raise TrainingError(
                f"--device cuda needs compute capability 7.5 or later, and {self.name} has "
                f"{major}.{minor}; use --device cpu"
            )
        self._context: Any = None
        self._releases: list[tuple[Any, Any]] = []  # a driver function and its argument

    def create_context(self) -> None:
        """Call before any other method. The context lasts for the rest of the process."""
        self._context = _unwrap_result(self._driver.cuDevicePrimaryCtxRetain(self._handle))

    def get_free_bytes(self) -> int:
        with self._activate_context():
            return _unwrap_result(self._driver.cuMemGetInfo())

    def allocate(self, byte_count: int) -> int:
        with self._activate_context():
            pointer = _unwrap_result(self._driver.cuMemAlloc(byte_count))
        self._releases.append((self._driver.cuMemFree, pointer))
        return int(pointer)

    def upload(self, address: int, array: np.ndarray) -> None:
        assert array.flags.c_contiguous
        with self._activate_context():
            _unwrap_result(self._driver.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes))

    def download(self, address: int, array: np.ndarray) -> None:
        assert array.flags.c_contiguous
        with self._activate_context():
            _unwrap_result(self._driver.cuMemcpyDtoH(array.ctypes.data, address, array.nbytes))

    def load_kernel(self, builder: KernelBuilder, *constants: Any) -> Kernel:
        driver, compiled = self._driver, compile_kernel(self.capability, builder, *constants)
        with self._activate_context():
            module = _unwrap_result(driver.cuModuleLoadData(compiled.cubin))
            self._releases.append((driver.cuModuleUnload, module))
            function = _unwrap_result(
                driver.cuModuleGetFunction(module, compiled.entry_name.encode())
            )
            warp_count = _unwrap_result(
                driver.cuOccupancyMaxActiveBlocksPerMultiprocessor(function, WARP_SIZE, 0)
            )
        return Kernel(function, compiled.parameter_types, warp_count * self._multiprocessor_count)

    def launch(self, kernel: Kernel, warp_count: int, arguments: dict[str, Any]) -> None:
        """Start `kernel` with those of `arguments` that it has parameters for, and do not wait."""
        values: list[Any] = [
            (ctypes.c_uint64 if type_name.endswith("*") else _SCALAR_TYPES[type_name])(
                arguments[name]
            )
            for name, type_name in kernel.parameter_types.items()
        ]
        addresses = np.array(list(map(ctypes.addressof, values)), np.uint64)
        grid, block = (warp_count, 1, 1), (WARP_SIZE, 1, 1)
        with self._activate_context():
            _unwrap_result(
                self._driver.cuLaunchKernel(
                    kernel.function, *grid, *block, 0, 0, addresses.ctypes.data, 0
                )
            )

    def close(self) -> None:
        """Free all memory and kernels. Errors are ignored, since they repeat an earlier one."""
        while self._releases:
            release, argument = self._releases.pop()
            with suppress(TrainingError), self._activate_context():
                release(argument)

    @contextmanager
    def _activate_context(self) -> Iterator[None]:
        _unwrap_result(self._driver.cuCtxPushCurrent(self._context))
        try:
            yield
        finally:
            self._driver.cuCtxPopCurrent()


def _initialize_driver() -> Any:
    if importlib.util.find_spec("numba_cuda_mlir") is None:
        raise TrainingError('--device cuda needs the cuda extra: pip install ".[cuda]"')
    from cuda.bindings import driver

    try:
        version = _unwrap_result(driver.cuDriverGetVersion())
    except RuntimeError as error:  # libcuda is missing
        raise TrainingError(f"--device cuda found no GPU driver; {_INSTALL_DRIVER}") from error
    if version < _MIN_DRIVER_VERSION:
        raise TrainingError(
            f"--device cuda needs CUDA 13, and the driver has {version // 1000}; {_INSTALL_DRIVER}"
        )
    if status := driver.cuInit(0)[0]:
        raise TrainingError(
            f"--device cuda found no usable NVIDIA GPU ({status.name}); "
            "install one, check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu"
        )
    return driver


def _unwrap_result(result: tuple[Any, ...]) -> Any:
    """Return the first output of a driver call, if it has any and succeeded."""
    status, *outputs = result
    if status:
        raise TrainingError(f"the GPU failed with {status.name}; check nvidia-smi")
    return outputs[0] if outputs else None
