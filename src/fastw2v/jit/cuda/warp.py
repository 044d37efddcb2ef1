"""The primitives that GPU kernels are written in. A block is one warp of 32 lanes.

Kernels branch only on values that all lanes share; lane-dependent control flow stays in this
module, as `select` and the `_if` functions. Tests can therefore run a kernel's source on NumPy
arrays of 32 lanes, with tests/support/emulated_gpu.py in place of this module.
"""

from typing import Any

from numba_cuda_mlir import cuda, types
from numba_cuda_mlir.cuda import experimental

_ALL_LANES = 0xFFFFFFFF

float32, int32, int64 = types.float32, types.int32, types.int64
local, shared = cuda.local, cuda.shared
device_function = cuda.jit(device=True, annotations_as_signatures=False)


@device_function
def get_lane() -> int:
    return cuda.laneid


@device_function
def get_warp_index() -> int:
    return cuda.blockIdx.x


@device_function
def shuffle(value: Any, source_lane: int) -> Any:
    """Return the `value` of `source_lane`."""
    return cuda.shfl_sync(_ALL_LANES, value, source_lane)


@device_function
def shuffle_xor(value: Any, lane_mask: int) -> Any:
    """Return the `value` of the lane whose index differs from this one's by `lane_mask`."""
    return cuda.shfl_xor_sync(_ALL_LANES, value, lane_mask)


@device_function
def ballot(condition: bool) -> int:
    """Return a mask with bit i set if `condition` holds in lane i."""
    return int64(cuda.ballot_sync(_ALL_LANES, condition)) & _ALL_LANES


@device_function
def count_bits(mask: int) -> int:
    return cuda.popc(types.uint32(mask))


@device_function
def select(condition: bool, if_true: Any, if_false: Any) -> Any:
    return if_true if condition else if_false


@device_function
def store_if(condition: bool, pointer: Any, index: int, value: Any) -> None:
    if condition:
        pointer[index] = value


@device_function
def atomic_add_if(condition: bool, pointer: Any, index: int, value: Any) -> None:
    if condition:
        cuda.atomic.add(cuda.carray(pointer, index + 1), index, value)


@device_function
def fetch_increment(counter: Any) -> int:
    """Add 1 to `counter[0]` for the whole warp, and return the previous value."""
    previous = int32(0)
    if cuda.laneid == 0:
        previous = cuda.atomic.add(cuda.carray(counter, 1), 0, int32(1))
    return shuffle(previous, 0)


# One instruction each, with errors near 2**-22. The math module's take 10 to 30.
@device_function
def exp2(value: float) -> float:
    return experimental.inline_ptx("ex2.approx.ftz.f32 {$w0}, {$r0};", "=f", 0.0, "f", value)


@device_function
def log2(value: float) -> float:
    return experimental.inline_ptx("lg2.approx.ftz.f32 {$w0}, {$r0};", "=f", 0.0, "f", value)


@device_function
def reciprocal(value: float) -> float:
    return experimental.inline_ptx("rcp.approx.ftz.f32 {$w0}, {$r0};", "=f", 0.0, "f", value)


@device_function
def get_address(pointer: Any) -> int:
    return experimental.inline_ptx("mov.u64 {$w0}, {$r0};", "=l", 0, "l", pointer)


@device_function
def offset_address(address: int, index: int, stride: int) -> int:
    """Return `address + index * stride`, for unsigned 32-bit factors, in one instruction."""
    return experimental.inline_ptx(
        "mad.wide.u32 {$w0}, {$r0}, {$r1}, {$r2};", "=l", 0, "r", index, "r", stride, "l", address
    )


# Rows are loaded with `.cg`, which bypasses the L1 cache: it is not coherent between
# multiprocessors, so a frequent row would stay stale there.
@device_function
def load_scalar_if(condition: bool, address: int, values: Any, index: int) -> None:
    """Set `values[index]` to the float at `address`, or to 0 unless `condition` holds."""
    value = float32(0)
    if condition:
        value = experimental.inline_ptx("ld.global.cg.f32 {$w0}, [{$r0}];", "=f", 0.0, "l", address)
    values[index] = value


@device_function
def load_vector_if(condition: bool, address: int, values: Any, index: int) -> None:
    """`load_scalar_if` for four consecutive floats, aligned to 16 bytes."""
    x = y = z = w = float32(0)
    if condition:
        x, y, z, w = experimental.inline_ptx(
            "ld.global.cg.v4.f32 {{$w0}, {$w1}, {$w2}, {$w3}}, [{$r0}];",
            "=f", 0.0, "=f", 0.0, "=f", 0.0, "=f", 0.0, "l", address,
        )  # fmt: skip
    values[index], values[index + 1], values[index + 2], values[index + 3] = x, y, z, w


@device_function
def add_scalar_if(condition: bool, address: int, values: Any, index: int) -> None:
    """Atomically add `values[index]` to the float at `address`."""
    if condition:
        experimental.inline_ptx("red.global.add.f32 [%0], %1;", "l", address, "f", values[index])


@device_function
def add_vector_if(condition: bool, address: int, values: Any, index: int) -> None:
    """`add_scalar_if` for four consecutive floats. It needs compute capability 9.0."""
    if condition:
        experimental.inline_ptx(
            "red.global.add.v4.f32 [%0], {%1, %2, %3, %4};", "l", address,
            "f", values[index], "f", values[index + 1],
            "f", values[index + 2], "f", values[index + 3],
        )  # fmt: skip
