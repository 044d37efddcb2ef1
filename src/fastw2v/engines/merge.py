"""The one rule by which threads, workers and ranks merge their replicas of a row.

A replica's delta is its change since the last merge. Summing the deltas overshoots when all
replicas have corrected the same error, and averaging them discards most independent progress. So
the sum of k deltas is multiplied by

    (1 + s) / (1 + k s),  where s = DAMPING * cumulative_lr

and `cumulative_lr` is the learning rate times one replica's update count for the row. The factor is
1 for a rarely updated row, and 1 / k for one that has converged in each replica. Input rows
converge within a few updates along the top principal axes, so there the factor is always 1 / k.

A further limit prevents growing oscillations: in `apply_delta` when all replicas are merged at
once, and in `merge_replica_row` when they are merged one at a time. benchmarks/merge.py and
benchmarks/many_cores.py measure each part. In the kernels, rows are passed as addresses.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastw2v.engines.principal_axes import (
    MIN_OSCILLATING_REPLICAS,
    PrincipalAxes,
    create_principal_axes,
    get_axis_rows,
)
from fastw2v.jit.compile import inline
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    VECTOR_BYTES,
    fma,
    get_first_lane,
    load_vector,
    reduce_sums,
    store_short,
    store_vector,
    sum_lanes,
    zeros_like,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import get_pointer, load_tuple
from fastw2v.model.base import Model
from fastw2v.model.embedding_table import allocate_scratch_rows

DAMPING = 0.1
# Shared n-grams amplify updates, so subword models without principal axes need more damping.
SUBWORD_DAMPING = 0.3
# The scale is limited so that k equal deltas are applied at most this many times in total.
MAX_AMPLIFICATION = 2.0
# A replica merged alone moves the row until its displacement, including other threads' merges, is
# this multiple of the replica's delta. At 2, the loss of 16 threads still oscillates.
MAX_PROGRESS = 1.0


class MergeConfig(NamedTuple):
    """The merge constants and scratch memory for one matrix in one thread."""

    row_bytes: int
    axes: PrincipalAxes
    damping: float
    max_amplification: float
    max_progress: float
    scratch: np.ndarray  # float32
    accumulator: np.ndarray  # holds the address of a scratch row for summing deltas


def create_merge_config(
    matrix: np.ndarray, axes: PrincipalAxes, damping: float = DAMPING
) -> MergeConfig:
    scratch = np.zeros(4 * SHORT_LANES, np.float32)  # oversized, to prevent false sharing
    accumulator = allocate_scratch_rows(1, matrix.shape[1])
    return MergeConfig(
        matrix.strides[0], axes, damping, MAX_AMPLIFICATION, MAX_PROGRESS, scratch, accumulator
    )


def create_merge_configs(model: Model, input_axes: PrincipalAxes) -> dict[str, MergeConfig]:
    """Return one thread's config for each trainable matrix."""
    no_axes = create_principal_axes(model, is_enabled=False)
    damping = SUBWORD_DAMPING if model.composer and not input_axes.axis_count else DAMPING
    return {
        name: create_merge_config(matrix, input_axes if name == "input" else no_axes, damping)
        for name, matrix in model.get_trainable_matrices().items()
    }


def compute_tiers(priorities: np.ndarray, thresholds: Iterable[float]) -> np.ndarray:
    """Return the row count of each tier. Tier k is merged in every 2 ** k-th round.

    It consists of the leading rows, up to the last whose priority is at least `thresholds[k]`.
    """
    suffix_maxima = np.maximum.accumulate(priorities[::-1])
    return np.array([np.count_nonzero(suffix_maxima >= limit) for limit in thresholds], np.int64)


def count_updates_between_merges(update_counts: np.ndarray, tiers: np.ndarray) -> np.ndarray:
    """Multiply the per-round `update_counts` of the rows in `tiers` by their merge intervals."""
    levels = np.searchsorted(tiers, np.arange(tiers[-1]), side="right")
    return update_counts[: tiers[-1]] * 2.0**levels


@inline
def count_due_rows(tiers: np.ndarray, round_number: int) -> int:
    """Return how many leading rows are merged after the 1-based `round_number`."""
    level = 0
    while level + 1 < len(tiers) and round_number >> level & 1 == 0:
        level += 1
    return tiers[level]


@inline
def _compute_merge_scale(config: MergeConfig, replica_count: int, cumulative_lr: float) -> float:
    damping = config.damping * cumulative_lr
    return (1 + damping) / (1 + replica_count * damping)


@inline
def merge_replica_row(
    config: MergeConfig, row: int, replica: int, base: int, replica_count: int, cumulative_lr: float
) -> None:
    """Merge the delta `replica` - `base` into `row`, and copy the result to both."""
    max_scale = 1.0
    if replica_count >= MIN_OSCILLATING_REPLICAS:  # with two, the limit costs CBOW 0.3 points
        max_scale = _compute_max_scale(config, row, replica, base)
    scale = min(_compute_merge_scale(config, replica_count, cumulative_lr), max_scale)
    if config.axes.axis_count:
        squared_norm = accumulate_delta(config, replica, replica, base, True)
        apply_delta(config, row, replica, squared_norm, replica_count, cumulative_lr, max_scale)
        scale = 0.0
    for offset in scalar_range(0, config.row_bytes, VECTOR_BYTES):
        delta = load_vector(replica, offset) - load_vector(base, offset)
        merged = fma(delta, scale, load_vector(row, offset))
        store_vector((row, replica, base), offset, (merged, merged, merged))


@inline
def _compute_max_scale(config: MergeConfig, row: int, replica: int, base: int) -> float:
    """Return the largest multiplier of `replica` - `base` that does not move `row` past `replica`.

    Other threads have moved `row` from `base` in the meantime. The component of that along this
    delta is a correction that is already applied. Repeating it is delayed feedback, which
    oscillates with a growing amplitude when 16 threads run at once.
    """
    squares, products = zeros_like(row), zeros_like(row)
    for offset in scalar_range(0, config.row_bytes, VECTOR_BYTES):
        delta = load_vector(replica, offset) - load_vector(base, offset)
        squares = fma(delta, delta, squares)
        products = fma(delta, load_vector(row, offset) - load_vector(base, offset), products)
    progress = sum_lanes(products) / max(sum_lanes(squares), 1e-30)
    return max(config.max_progress - progress, 0.0)


@inline
def accumulate_delta(
    config: MergeConfig, total: int, replica: int, base: int, is_first: bool
) -> float:
    """Add `replica` - `base` to `total` (or assign it, if `is_first`); return its squared norm."""
    squares = zeros_like(total)
    for offset in scalar_range(0, config.row_bytes, VECTOR_BYTES):
        delta = load_vector(replica, offset) - load_vector(base, offset)
        store_vector(total, offset, delta if is_first else load_vector(total, offset) + delta)
        squares = fma(delta, delta, squares)
    return sum_lanes(squares)


@inline
def apply_delta(
    config: MergeConfig,
    row: int,
    total: int,
    squared_norms: float,
    replica_count: int,
    cumulative_lr: float,
    max_scale: float = 1.0,
) -> None:
    """Scale `total`, a sum of deltas whose squared norms sum to `squared_norms`, into `row`."""
    row_bytes, axes = config.row_bytes, get_axis_rows(config.axes)
    squares, products = zeros_like(total), zeros_like(axes)
    for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
        squares = fma(load_vector(total, offset), load_vector(total, offset), squares)
    scale = min(_compute_merge_scale(config, replica_count, cumulative_lr), max_scale)
    if not config.axes.axis_count:
        limit = config.max_amplification * squared_norms / max(sum_lanes(squares), 1e-30)
        scale = min(scale, limit)
        for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
            merged = fma(load_vector(total, offset), scale, load_vector(row, offset))
            store_vector(row, offset, merged)
        return
    for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
        products = fma(load_vector(total, offset), load_vector(axes, offset), products)
    projections = reduce_sums(products)
    residual = get_first_lane(reduce_sums(squares) - reduce_sums(projections * projections))
    scale = min(scale, config.max_amplification * squared_norms / max(residual, 1e-30))
    store_short(get_pointer(config.scratch, 0), projections * (1 / replica_count - scale))
    factors = load_tuple(get_pointer(config.scratch, 0), axes)
    for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
        merged = fma(load_vector(total, offset), scale, load_vector(row, offset))
        for axis in range(SHORT_LANES):
            merged = fma(load_vector(axes[axis], offset), factors[axis], merged)
        store_vector(row, offset, merged)
