"""One thread's view of a matrix, and SIMD operations on whole rows.

A row is passed as its address. `row_bytes` is its padded size, a multiple of VECTOR_BYTES.
"""

from typing import NamedTuple

from fastw2v.jit.compile import inline, jit_methods
from fastw2v.jit.simd.floats import (
    VECTOR_BYTES,
    accumulate_vector,
    fma,
    load_vector,
    store_vector,
    sum_lanes,
    zeros_like,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import CACHE_LINE, Pointer, prefetch

# Operations on a list of rows take a block of six vectors per pass, then the remainder singly.
_BLOCK_BYTES = 6 * VECTOR_BYTES
_BLOCK_OFFSETS = tuple(range(0, _BLOCK_BYTES, VECTOR_BYTES))
_SINGLE_OFFSET = (0,)


@jit_methods
class MatrixView(NamedTuple):
    """A shared matrix whose first `private_count` rows are replaced by thread-local replicas."""

    shared: int  # address of the matrix
    stride: int  # bytes between rows
    private: int  # address of the replicas
    private_count: int

    def get_row_address(self, index: int) -> int:
        return (self.private if index < self.private_count else self.shared) + index * self.stride

    def prefetch_index(self, index: int) -> None:
        """Hint that `get_row_address(index)` will be called soon."""

    def get_copy_count(self) -> int:
        """Return the number of row copies allocated so far, in a view that copies rows lazily."""
        return 0

    def fill_copies(self, copy_count: int) -> None:
        """Fill the first `copy_count` row copies, in a view that copies rows lazily."""


@inline
def copy_row(source: int, target: int, row_bytes: int) -> None:
    for column in scalar_range(0, row_bytes, VECTOR_BYTES):
        store_vector(target, column, load_vector(source, column))


@inline
def add_scaled_row(row: int, other: int, factor: float, row_bytes: int) -> None:
    """Compute `row += factor * other`."""
    for column in scalar_range(0, row_bytes, VECTOR_BYTES):
        store_vector(row, column, fma(load_vector(other, column), factor, load_vector(row, column)))


@inline
def compute_dot_product(left: int, right: int, row_bytes: int) -> float:
    total = zeros_like(left)
    for column in scalar_range(0, row_bytes, VECTOR_BYTES):
        total = fma(load_vector(left, column), load_vector(right, column), total)
    return sum_lanes(total)


@inline
def prefetch_row_start(row: int) -> None:
    """Prefetch the first cache line of `row`, so that its TLB miss does not stall a later step."""
    prefetch(row)


@inline
def prefetch_row(row: int, row_bytes: int) -> None:
    for offset in scalar_range(0, row_bytes, CACHE_LINE):
        prefetch(row + offset)


@inline
def average_rows(rows: Pointer, count: int, row_bytes: int, result: int, copy: int) -> None:
    """Write the mean of `rows[:count]` to both `result` and `copy`."""
    blocks_end = row_bytes - row_bytes % _BLOCK_BYTES
    for column in scalar_range(0, blocks_end, _BLOCK_BYTES):
        _average_columns(_BLOCK_OFFSETS, column, rows, count, result, copy)
    for column in scalar_range(blocks_end, row_bytes, VECTOR_BYTES):
        _average_columns(_SINGLE_OFFSET, column, rows, count, result, copy)


@inline
def _average_columns(
    offsets: tuple[int, ...], column: int, rows: Pointer, count: int, result: int, copy: int
) -> None:
    mean = zeros_like(offsets)
    for i in scalar_range(0, count, 1):
        mean = fma(load_vector(offsets, rows[i] + column), 1 / count, mean)
    store_vector(offsets, result + column, mean)
    store_vector(offsets, copy + column, mean)


@inline
def add_difference_to_rows(
    rows: Pointer, count: int, row_bytes: int, before: int, after: int, scale: float
) -> None:
    """Add `scale * (after - before)` to each of `rows[:count]`."""
    blocks_end = row_bytes - row_bytes % _BLOCK_BYTES
    for column in scalar_range(0, blocks_end, _BLOCK_BYTES):
        _add_difference_to_columns(_BLOCK_OFFSETS, column, rows, count, before, after, scale)
    for column in scalar_range(blocks_end, row_bytes, VECTOR_BYTES):
        _add_difference_to_columns(_SINGLE_OFFSET, column, rows, count, before, after, scale)


@inline
def _add_difference_to_columns(
    offsets: tuple[int, ...],
    column: int,
    rows: Pointer,
    count: int,
    before: int,
    after: int,
    scale: float,
) -> None:
    delta = fma(load_vector(offsets, before + column), -1.0, load_vector(offsets, after + column))
    if scale != 1:
        delta = fma(delta, scale, zeros_like(offsets))
    for i in scalar_range(0, count, 1):
        accumulate_vector(offsets, rows[i] + column, delta)
