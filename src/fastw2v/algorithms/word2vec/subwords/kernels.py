"""Kernels that distribute the words' deltas to the n-gram rows, and compose words from rows.

Each is a sparse matrix times a dense one. A thread lists the terms of a block of results, and then
sums them with prefetching. Every result has one writer and a fixed order of terms, so it does not
depend on the number of threads.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.subwords.index import CsrMatrix, SubwordIndex
from fastw2v.jit.compile import inline, kernel
from fastw2v.jit.rows import add_scaled_row, compute_dot_product, prefetch_row
from fastw2v.jit.simd.floats import (
    VECTOR_BYTES,
    accumulate_vector,
    fma,
    load_vector,
    store_vector,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import Pointer, get_address, get_pointer
from fastw2v.model.embedding_table import allocate_scratch_rows

_BLOCK_SIZE = 256  # results; blocks are assigned to threads round-robin
_PREFETCH_DISTANCE = 8  # rows


class WordBuffers(NamedTuple):
    """Per-word arrays. All except `vectors` are in alphabetical order."""

    vectors: np.ndarray  # the input matrix
    ids: np.ndarray  # the word's row in `vectors`
    bases: np.ndarray  # its vector as last composed; after `compute_deltas`, its delta
    delta_squares: np.ndarray  # the squared norm of its delta


class Scratch(NamedTuple):
    """One thread's buffers for a block of results."""

    thread_index: int
    thread_count: int
    terms: np.ndarray  # row addresses
    weights: np.ndarray  # per term
    results: np.ndarray  # word indices or row addresses
    stops: np.ndarray  # per result, the end of its terms
    term_squares: np.ndarray  # per result, the sum of its terms' squared norms
    accumulator: np.ndarray  # the address of one row


def allocate_scratch(
    thread_index: int, thread_count: int, dim: int, index: SubwordIndex
) -> Scratch:
    max_terms = max(
        np.diff(matrix.starts[:-1:_BLOCK_SIZE], append=matrix.starts[-1]).max()
        for matrix in (index.rows_by_word, index.words_by_row)
    )
    return Scratch(
        thread_index,
        thread_count,
        terms=np.zeros(max_terms + _PREFETCH_DISTANCE + 1, np.int64),
        weights=np.zeros(max_terms + _PREFETCH_DISTANCE + 1, np.float32),
        results=np.zeros(_BLOCK_SIZE + 2, np.int64),
        stops=np.zeros(_BLOCK_SIZE + 2, np.int64),
        term_squares=np.zeros(_BLOCK_SIZE + 1, np.float32),
        accumulator=allocate_scratch_rows(1, dim),
    )


@kernel
def mark_tokens(tokens: np.ndarray, mask: np.ndarray) -> None:
    """Set `mask[token]` for all `tokens`. A line end, -1, sets its extra last entry."""
    for token in tokens:
        if not mask[token]:  # a redundant write would invalidate other threads' cache lines
            mask[token] = True


@kernel
def compute_deltas(words: WordBuffers, mask: np.ndarray, scratch: Scratch) -> None:
    """Replace the base of each word in `mask` with `vector - base`, and set `delta_squares`."""
    row_bytes, stride = words.bases.strides[0], scratch.thread_count * _BLOCK_SIZE
    vectors, bases = get_address(words.vectors), get_address(words.bases)
    for block in scalar_range(scratch.thread_index * _BLOCK_SIZE, len(words.ids), stride):
        count = 0
        for word in scalar_range(block, min(block + _BLOCK_SIZE, len(words.ids)), 1):
            words.delta_squares[word], scratch.results[count] = 0, word
            count += mask[words.ids[word]]
        for i in scalar_range(0, count, 1):
            upcoming, word = scratch.results[min(i + 4, count - 1)], scratch.results[i]
            prefetch_row(vectors + words.ids[upcoming] * row_bytes, row_bytes)
            prefetch_row(bases + upcoming * row_bytes, row_bytes)
            vector, base = vectors + words.ids[word] * row_bytes, bases + word * row_bytes
            for column in scalar_range(0, row_bytes, VECTOR_BYTES):
                store_vector(base, column, load_vector(vector, column) - load_vector(base, column))
            words.delta_squares[word] = compute_dot_product(base, base, row_bytes)


@kernel
def distribute_deltas(
    words: WordBuffers,
    words_by_row: CsrMatrix,
    rows: np.ndarray,
    exponent: float,
    max_mean_multiple: float,
    scratch: Scratch,
) -> None:
    """Add to each of `rows` the deltas of its words.

    Words that share a row correct the same error, so the sum of k deltas is scaled by
    `k ** -exponent`. If they are parallel, it is limited to `max_mean_multiple` times their mean.
    """
    row_bytes, stride = rows.strides[0], scratch.thread_count * _BLOCK_SIZE
    terms, weights = get_pointer(scratch.terms, 0), get_pointer(scratch.weights, 0)
    columns, fractions = get_pointer(words_by_row.columns, 0), get_pointer(words_by_row.weights, 0)
    delta_squares, deltas = get_pointer(words.delta_squares, 0), get_address(words.bases)
    total = scratch.accumulator[0]
    for block in scalar_range(scratch.thread_index * _BLOCK_SIZE, len(rows), stride):
        count, term_count = 0, 0
        for row in scalar_range(block, min(block + _BLOCK_SIZE, len(rows)), 1):
            first_term, term_squares = term_count, np.float32(0)
            for entry in scalar_range(words_by_row.starts[row], words_by_row.starts[row + 1], 1):
                word, fraction = columns[entry], fractions[entry]
                terms[term_count], weights[term_count] = deltas + word * row_bytes, fraction
                term_count += delta_squares[word] != 0
                term_squares += fraction * fraction * delta_squares[word]
            scratch.results[count] = get_address(rows) + row * row_bytes
            scratch.stops[count], scratch.term_squares[count] = term_count, term_squares
            count += term_count > first_term
        start = 0
        for i in scalar_range(0, count, 1):
            prefetch_row(scratch.results[min(i + 3, count - 1)], row_bytes)
            _sum_weighted_rows(terms, weights, start, scratch.stops[i], row_bytes, total)
            total_square = compute_dot_product(total, total, row_bytes) + 1e-30
            damping = np.float32(scratch.stops[i] - start) ** np.float32(-exponent)
            scale = min(damping, max_mean_multiple * scratch.term_squares[i] / total_square)
            for column in scalar_range(0, row_bytes, VECTOR_BYTES):
                accumulate_vector(scratch.results[i], column, load_vector(total, column) * scale)
            start = scratch.stops[i]


@kernel
def compose_vectors(
    words: WordBuffers,
    rows_by_word: CsrMatrix,
    rows: np.ndarray,
    mask: np.ndarray,
    should_write_vectors: bool,
    scratch: Scratch,
) -> None:
    """Set the base of each word in `mask`, and optionally its vector, to the mean of its rows."""
    row_bytes, stride = rows.strides[0], scratch.thread_count * _BLOCK_SIZE
    terms, weights = get_pointer(scratch.terms, 0), get_pointer(scratch.weights, 0)
    columns, fractions = get_pointer(rows_by_word.columns, 0), get_pointer(rows_by_word.weights, 0)
    starts, total = rows_by_word.starts, scratch.accumulator[0]
    for block in scalar_range(scratch.thread_index * _BLOCK_SIZE, len(words.ids), stride):
        count, term_count = 0, 0
        for word in scalar_range(block, min(block + _BLOCK_SIZE, len(words.ids)), 1):
            if mask[words.ids[word]]:
                for entry in scalar_range(starts[word], starts[word + 1], 1):
                    terms[term_count] = get_address(rows) + columns[entry] * row_bytes
                    weights[term_count] = fractions[entry]
                    term_count += 1
                scratch.results[count], scratch.stops[count] = word, term_count
                count += 1
        start = 0
        for i in scalar_range(0, count, 1):
            base = get_address(words.bases) + scratch.results[i] * row_bytes
            vector = get_address(words.vectors) + words.ids[scratch.results[i]] * row_bytes
            prefetch_row(base, row_bytes)
            prefetch_row(vector, row_bytes)
            _sum_weighted_rows(terms, weights, start, scratch.stops[i], row_bytes, total)
            for column in scalar_range(0, row_bytes, VECTOR_BYTES):
                mean = load_vector(total, column)
                store_vector((base, vector if should_write_vectors else base), column, (mean, mean))
            start = scratch.stops[i]


@inline
def _sum_weighted_rows(
    terms: Pointer, weights: Pointer, start: int, stop: int, row_bytes: int, total: int
) -> None:
    """Set the row `total` to the sum of `weights[i] * terms[i]` over `start:stop`."""
    prefetch_row(terms[start + _PREFETCH_DISTANCE], row_bytes)
    for column in scalar_range(0, row_bytes, VECTOR_BYTES):
        store_vector(total, column, load_vector(terms[start], column) * weights[start])
    for i in scalar_range(start + 1, stop - 1, 2):
        prefetch_row(terms[i + _PREFETCH_DISTANCE], row_bytes)
        prefetch_row(terms[i + _PREFETCH_DISTANCE + 1], row_bytes)
        row, next_row, weight, next_weight = terms[i], terms[i + 1], weights[i], weights[i + 1]
        for column in scalar_range(0, row_bytes, VECTOR_BYTES):
            partial = fma(load_vector(row, column), weight, load_vector(total, column))
            store_vector(total, column, fma(load_vector(next_row, column), next_weight, partial))
    if (stop - start) % 2 == 0:
        prefetch_row(terms[stop - 1 + _PREFETCH_DISTANCE], row_bytes)
        add_scaled_row(total, terms[stop - 1], weights[stop - 1], row_bytes)
