"""GloVe (Pennington et al. 2014): weighted least squares on log co-occurrence counts, by AdaGrad.

    loss = Σ f(X[i, j]) (input[i] · output[j] + input_bias[i] + output_bias[j] - log X[i, j])² / 2
    f(x) = min(x / x_max, 1) ** exponent

Each vector and each bias has one sum of squared gradients, G, which for a vector is the mean over
its components. It is stored as the damping, 1 / sqrt(G).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.glove.cooccurrence import PairCodec
from fastw2v.algorithms.glove.external_sort import INT32S_PER_ENTRY
from fastw2v.corpus.token_id_reader import TokenIdReader
from fastw2v.jit.compile import inline, jit_function, jit_methods
from fastw2v.jit.elementary import compute_log, compute_negative_exp
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    VECTOR_BYTES,
    fma,
    load_short,
    load_vector,
    reduce_sums,
    select_if_less,
    store_short,
    store_vector,
    zeros_like,
)
from fastw2v.jit.simd.loops import assume, scalar_range
from fastw2v.jit.simd.memory import (
    Pointer,
    cast_float_pointer,
    get_address,
    get_pointer,
    load_tuple,
    offset_pointer,
    prefetch,
)
from fastw2v.model.schedule import READ_FAILED, Job

BIAS, BIAS_DAMPING, DAMPING, SCALAR_COUNT = range(4)  # the columns of `Embeddings.scalars`
# Gradients are clipped to this. In the first steps, a large count could otherwise make two vectors
# diverge faster than AdaGrad damps them.
MAX_GRADIENT = np.float32(2)

# A chunk is split into this many interleaved streams. One cell of each is scored, and then all are
# updated, so that consecutive cells have no data dependency.
_STREAM_COUNT = 4
_PREFETCH_DISTANCE = 3 * _STREAM_COUNT  # in cells
_ONE = np.float32(1)


class Embeddings(NamedTuple):
    """The input or the output parameters, as two MatrixViews."""

    vectors: Any
    scalars: Any  # each word's bias and dampings


class Hyperparameters(NamedTuple):
    dim: int
    row_bytes: int
    log_x_max: float
    exponent: float


class CellBuffer(NamedTuple):
    """One thread's cells of X for the current chunk, in training order."""

    rows: np.ndarray  # four addresses per cell: its two vectors, then their scalars
    log_counts: np.ndarray
    weights: np.ndarray
    products: np.ndarray  # a short vector per stream; see `_compute_dot_products`


def allocate_cell_buffer(max_cells: int) -> CellBuffer:
    size = max_cells + _PREFETCH_DISTANCE + SHORT_LANES
    log_counts, weights = np.ones((2, size), np.float32)
    products = np.zeros(_STREAM_COUNT * SHORT_LANES, np.float32)
    return CellBuffer(np.zeros(4 * size, np.int64), log_counts, weights, products)


@jit_methods
class GloveWorker(NamedTuple):
    """One thread's state. An epoch makes two passes over the entries, one per triangle of X."""

    counts: TokenIdReader
    second_pass_start: int  # in entries
    tokens_per_entry: float  # converts progress in entries to tokens of the corpus
    codec: PairCodec
    sides: tuple[Embeddings, Embeddings]
    hyperparameters: Hyperparameters
    entries: np.ndarray
    cells: CellBuffer

    def train_job(self, job: Job) -> tuple[float, int, int]:
        """Return the total loss, the number of cells and the number of tokens."""
        pass_index, start = divmod(job.start, self.second_pass_start)
        size = max(min(job.stop - job.start, self.counts.stop // INT32S_PER_ENTRY - start), 0)
        bounds = INT32S_PER_ENTRY * start, INT32S_PER_ENTRY * (start + size)
        if not self.counts.read_entries(bounds[0], bounds[1], get_address(self.entries)):
            return 0.0, 0, READ_FAILED
        sides = self.sides[pass_index], self.sides[1 - pass_index]
        cell_count = _fill_cell_buffer(
            self.entries[:size],
            self.codec,
            not pass_index,
            *sides,
            self.hyperparameters,
            self.cells,
        )
        loss = _train_cells(self.cells, cell_count, self.hyperparameters, job.first_rate)
        ratio = self.tokens_per_entry
        return loss, cell_count, round(job.stop * ratio) - round(job.start * ratio)


@jit_function
def _fill_cell_buffer(
    entries: np.ndarray,
    codec: PairCodec,
    has_diagonal: bool,
    rare: Embeddings,
    frequent: Embeddings,
    hyperparameters: Hyperparameters,
    cells: CellBuffer,
) -> int:
    """Decode `entries` into `cells`, and return their count.

    The rarer word of a pair takes its rows from `rare`, and the other word from `frequent`. The
    cells X[i, i] are skipped unless `has_diagonal`.
    """
    log_counts, weights = get_pointer(cells.log_counts, 0), get_pointer(cells.weights, 0)
    count, stream_length = 0, -(-len(entries) // _STREAM_COUNT)
    for start in scalar_range(0, stream_length, 1):
        for index in scalar_range(start, len(entries), stream_length):
            entry, rows = entries[np.uint64(index)], get_pointer(cells.rows, 4 * count)
            i, j = codec.decode_pair(entry["key"])
            rows[0], rows[1] = rare.vectors.get_row_address(i), frequent.vectors.get_row_address(j)
            rows[2], rows[3] = rare.scalars.get_row_address(i), frequent.scalars.get_row_address(j)
            log_counts[count] = entry["count"]
            count += has_diagonal | (i != j)
    for matrix in (rare.vectors, frequent.vectors, rare.scalars, frequent.scalars):
        matrix.fill_copies(matrix.get_copy_count())
    log_x_max, exponent = hyperparameters.log_x_max, hyperparameters.exponent
    for index in scalar_range(0, count, SHORT_LANES):
        values = compute_log(load_short(offset_pointer(log_counts, index)))
        log_ratios = select_if_less(values, log_x_max, log_x_max - values, 0.0)
        store_short(offset_pointer(log_counts, index), values)
        store_short(offset_pointer(weights, index), compute_negative_exp(log_ratios * exponent))
    return count


@jit_function
def _train_cells(
    cells: CellBuffer, count: int, hyperparameters: Hyperparameters, learning_rate: float
) -> float:
    """Apply one AdaGrad step for each of the first `count` cells, and return their total loss."""
    row_bytes, inverse_dim = hyperparameters.row_bytes, np.float32(1 / hyperparameters.dim)
    assume(row_bytes > 0)
    log_counts, weights = get_pointer(cells.log_counts, 0), get_pointer(cells.weights, 0)
    total, eta = 0.0, np.float32(learning_rate)
    for start in scalar_range(0, count, _STREAM_COUNT):
        stop = min(start + _STREAM_COUNT, count)
        for k in scalar_range(start, stop, 1):
            vectors = load_tuple(get_pointer(cells.rows, 4 * k), 2)
            products = get_pointer(cells.products, (k - start) * SHORT_LANES)
            _compute_dot_products(vectors, row_bytes, products)
        for k in scalar_range(start, stop, 1):
            rows = get_pointer(cells.rows, 4 * k)
            upcoming = get_pointer(cells.rows, 4 * (k + _PREFETCH_DISTANCE))
            products = get_pointer(cells.products, (k - start) * SHORT_LANES)
            scalars_i, scalars_j = cast_float_pointer(rows[2]), cast_float_pointer(rows[3])
            error = log_counts[k] - scalars_i[BIAS] - scalars_j[BIAS] - products[0]
            total += weights[k] * error * error
            gradient = min(max(weights[k] * error, -MAX_GRADIENT), MAX_GRADIENT)
            step_i = _apply_adagrad(scalars_i, gradient, eta, products[2] * inverse_dim)
            step_j = _apply_adagrad(scalars_j, gradient, eta, products[1] * inverse_dim)
            prefetch(upcoming[2])
            prefetch(upcoming[3])
            steps = step_i, step_j
            _update_vectors(load_tuple(rows, 2), steps, load_tuple(upcoming, 2), row_bytes)
    return total / 2


@inline
def _compute_dot_products(rows: tuple[int, int], row_bytes: int, products: Pointer) -> None:
    """Write the dot product of the two `rows`, then the squared norm of each, to `products`."""
    dot, squares = zeros_like(row_bytes), zeros_like(rows)
    for column in scalar_range(0, row_bytes, VECTOR_BYTES):
        values = load_vector(rows, column)
        dot, squares = fma(values[0], values[1], dot), fma(values, values, squares)
    store_short(products, reduce_sums((dot, squares[0], squares[1])))


@inline
def _apply_adagrad(
    scalars: Pointer, gradient: np.float32, learning_rate: np.float32, mean_square: np.float32
) -> float:
    """Update a word's `scalars`, and return the multiple of the other vector to add to its own.

    `mean_square` is that of the other vector's components. As in Stanford's implementation,
    `learning_rate` scales the gradient of the vector, also in G, but not that of the bias.
    """
    bias_step, step = gradient * scalars[BIAS_DAMPING], learning_rate * gradient * scalars[DAMPING]
    scalars[BIAS] += bias_step
    scalars[BIAS_DAMPING] /= math.sqrt(_ONE + bias_step * bias_step)
    scalars[DAMPING] /= math.sqrt(_ONE + step * step * mean_square)
    return step


@inline
def _update_vectors(
    rows: tuple[int, int], steps: tuple[float, float], upcoming: tuple[int, int], row_bytes: int
) -> None:
    """Add to each of `rows` its step times the other row, while prefetching `upcoming`."""
    for column in scalar_range(0, row_bytes, VECTOR_BYTES):
        prefetch(upcoming[0] + column)
        prefetch(upcoming[1] + column)
        values = load_vector(rows, column)
        store_vector(rows, column, fma((values[1], values[0]), steps, values))
