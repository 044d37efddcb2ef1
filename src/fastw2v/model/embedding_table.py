"""Matrices laid out for the kernels: float32 rows, zero-padded to whole SIMD vectors."""

import math

import numpy as np

from fastw2v.jit.simd.floats import VECTOR_BYTES
from fastw2v.jit.simd.memory import CACHE_LINE
from fastw2v.system.parallel import map_in_threads
from fastw2v.system.resources import check_memory

_ZERO_BLOCK_BYTES = 1 << 22
_RANDOM_BLOCK_VALUE_COUNT = 1 << 17


class EmbeddingTable:
    """A zero-initialized matrix, aligned to a cache line.

    `padded` is the contiguous array, and `values` is the view of its first `dim` columns.
    """

    def __init__(self, row_count: int, dim: int, block_bytes: int = _ZERO_BLOCK_BYTES) -> None:
        row_bytes = compute_row_bytes(dim)
        size = row_count * row_bytes
        # NumPy requests huge pages for a large `empty`, which avoids TLB misses on random rows.
        memory = np.empty(size + CACHE_LINE, np.uint8)

        def zero_block(start: int) -> None:
            memory[start : start + block_bytes].fill(0)

        # This touches every page, so that later checks of free memory include the table.
        list(map_in_threads(zero_block, range(0, len(memory), block_bytes)))
        aligned = memory[-memory.ctypes.data % CACHE_LINE :][:size]
        self.padded = aligned.view(np.float32).reshape(row_count, row_bytes // 4)
        self.values = self.padded[:, :dim]


def get_padded_matrix(values: np.ndarray) -> np.ndarray:
    """Return the `padded` array of the `EmbeddingTable` that has these `values`."""
    shape = len(values), values.strides[0] // values.itemsize
    return np.lib.stride_tricks.as_strided(values, shape, (values.strides[0], values.itemsize))


def compute_row_bytes(dim: int) -> int:
    return -(-4 * dim // VECTOR_BYTES) * VECTOR_BYTES


def check_model_memory(row_count: int, dim: int) -> None:
    advice = "lower --dim, raise --min-count or set --max-vocab"
    check_memory(row_count * compute_row_bytes(dim), "the model", advice)


def compute_init_bound(dim: int) -> float:
    """Return the bound that gives norms near 0.3. word2vec.c's smaller one slows early training."""
    return 0.5 / math.sqrt(dim)


def fill_uniform(
    vectors: np.ndarray, bound: float, seed: int, block_value_count: int = _RANDOM_BLOCK_VALUE_COUNT
) -> None:
    """Fill `vectors` with values uniform in ±`bound`, independently of the thread count."""
    dim = vectors.shape[1]
    block_size = 2 * (block_value_count // dim // 2 + 1)

    def fill_block(start: int) -> None:
        bit_generator = np.random.PCG64(seed).advance(start * dim // 2)  # two values per step
        block = vectors[start : start + block_size]
        values = np.random.Generator(bit_generator).random(block.shape, np.float32)
        values -= 0.5
        np.multiply(values, 2 * bound, out=block)

    list(map_in_threads(fill_block, range(0, len(vectors), block_size)))


def allocate_scratch_rows(row_count: int, dim: int) -> np.ndarray:
    """Return the addresses of `row_count` zeroed rows, in an array that owns their memory."""
    row_bytes = compute_row_bytes(dim)
    memory = np.zeros(row_count + (row_count * row_bytes + 2 * CACHE_LINE) // 8, np.int64)
    first_address = -(-memory[row_count:].ctypes.data // CACHE_LINE) * CACHE_LINE
    memory[:row_count] = first_address + row_bytes * np.arange(row_count)
    return memory[:row_count]
