"""The SGD step that every architecture and loss shares.

A step scores a few input rows against a few output rows (the targets). The loss replaces each
score with its gradient times -learning_rate, and both sets of rows are updated in place:

    scores = inputs @ targets.T
    inputs, targets = inputs + gradients @ targets, targets + gradients.T @ inputs

Each row's update is also multiplied by its entry in multipliers.py.

Rows are passed as addresses. Targets are processed in tiles of up to six, as many as fit in
registers. A later tile, or a word's second occurrence in a window, reads rows that are already
updated. Within a tile all inputs read the same targets: updating those after each input is
faster, but diverges at half the learning rate.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.gradient_clipping import (
    ContextWords,
    compute_mean_multiplicity,
    is_clipping_possible,
)
from fastw2v.jit.compile import inline
from fastw2v.jit.elementary import compute_log, compute_log_upper_bound
from fastw2v.jit.rows import add_scaled_row
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    VECTOR_BYTES,
    broadcast_short,
    broadcast_vector,
    fma,
    get_lane_indices,
    load_short,
    load_vector,
    multiply,
    reduce_sums,
    select_if_less,
    store_short,
    store_vector,
    sum_lanes,
    zeros_like,
)
from fastw2v.jit.simd.loops import assume, scalar_range
from fastw2v.jit.simd.memory import CACHE_LINE, Pointer, load_tuple, offset_pointer, prefetch
from fastw2v.jit.simd.products import accumulate_outer_product, apply_mutual_update, update_rows

TILE_SIZE = 6
PREFETCH_DISTANCE = 12  # in targets
# A step is tiled while each input's sum of |label - prediction| is at most this. The sum is up to
# about 2 for a trained input, and half the number of targets for an untrained one.
MAX_TILED_ERROR = 8.0


class Step(NamedTuple):
    inputs: Pointer  # row addresses
    input_count: int
    targets: Pointer  # row addresses; readable for PREFETCH_DISTANCE + TILE_SIZE past the last
    labels: Pointer  # one per target; the loss defines their meaning
    target_ids: Pointer  # word ids or NO_WORD; readable for SHORT_LANES past the last
    target_count: int
    learning_rate: np.float32
    row_bytes: int  # a multiple of VECTOR_BYTES
    scores: Pointer  # [input][target]; then the gradients
    score_stride: int  # at least target_count + SHORT_LANES - 1
    loss_sums: Pointer  # a short vector whose lanes sum to the accumulated loss
    contexts: ContextWords
    clip_threshold: float  # see gradient_clipping.py
    scratch: Pointer  # addresses of `input_count` rows
    multipliers: Any  # see multipliers.py


class StepLoss(NamedTuple):
    """The loss before the update is the sum over lanes of log(`factors`) + `terms`."""

    factors: Any
    terms: Any
    scaled_norm: float  # see `select_step` in multipliers.py
    upper_bound: float  # on both the loss and `scaled_norm`


@inline
def compute_step_gradients(step: Step, loss: Any, scales_inputs: bool) -> StepLoss:
    """Fill `step.scores` with the gradients.

    `scales_inputs` is whether the inputs are the context words' rows, whose multipliers apply.
    """
    assume((step.input_count > 0) & (step.target_count > 0) & (step.row_bytes > 0))
    for start in scalar_range(0, step.target_count, TILE_SIZE):
        _dispatch_tile(_score_tile, step, start, step.target_count - start)
    factors, terms = loss.compute_gradients(step)
    scaled_norm = step.multipliers.select_step(step, scales_inputs)
    # The exact logarithm is deferred to the end, off the critical path, unless clipping needs it.
    upper_bound = max(sum_lanes(compute_log_upper_bound(factors) + terms), scaled_norm)
    return StepLoss(factors, terms, scaled_norm, upper_bound)


@inline
def apply_gradients(step: Step, step_loss: StepLoss) -> None:
    """Clip the gradients, update the step's rows, and add `step_loss` to `step.loss_sums`."""
    assume((step.input_count > 0) & (step.target_count > 0) & (step.row_bytes > 0))
    factors, terms, scaled_norm, upper_bound = step_loss
    start = 0
    if is_clipping_possible(upper_bound, step.contexts, step.clip_threshold):
        exact_loss = max(sum_lanes(compute_log(factors) + terms), scaled_norm)
        excess = exact_loss * compute_mean_multiplicity(step.contexts) / step.clip_threshold
        if excess > 1:
            is_tiled = step.target_count <= MAX_TILED_ERROR or not _has_large_error(step)
            _scale_gradients(step, 1 / math.sqrt(excess))
            if not is_tiled:
                _update_untiled(step)
                start = step.target_count

    while start < step.target_count:
        width = min(step.target_count - start, TILE_SIZE)
        if step.input_count > 1:  # a repeated target starts a new tile, or an update would be lost
            candidates = load_tuple(offset_pointer(step.targets, start), TILE_SIZE)
            width = min(_count_leading_distinct(candidates), width)
        _dispatch_tile(_update_tile, step, start, width)
        start += width
    store_short(step.loss_sums, load_short(step.loss_sums) + compute_log(factors) + terms)


@inline
def replace_inputs(step: Step, inputs: Pointer, count: int) -> Step:
    return Step(inputs, count, *step[2:])  # Numba has no `_replace`


@inline
def replace_labels(step: Step, labels: Pointer) -> Step:
    return Step(step.inputs, step.input_count, step.targets, labels, *step[4:])


@inline
def _dispatch_tile(operation: Any, step: Step, start: int, width: int) -> None:
    """Call the copy of `operation` that is unrolled for `width` targets."""
    targets = offset_pointer(step.targets, start)
    if width >= 6:
        operation(load_tuple(targets, 6), step, start)
    elif width == 5:
        operation(load_tuple(targets, 5), step, start)
    elif width == 4:
        operation(load_tuple(targets, 4), step, start)
    elif width == 3:
        operation(load_tuple(targets, 3), step, start)
    elif width == 2:
        operation(load_tuple(targets, 2), step, start)
    else:
        operation(load_tuple(targets, 1), step, start)


@inline
def _score_tile(tile: tuple[int, ...], step: Step, start: int) -> None:
    scores, stride = offset_pointer(step.scores, start), step.score_stride
    # Two inputs at a time give 12 independent accumulators, enough to hide the latency of FMA.
    for i in scalar_range(0, step.input_count - 1, 2):
        pair = load_tuple(offset_pointer(step.inputs, i), 2)
        dots = zeros_like(tile), zeros_like(tile)
        for column in scalar_range(0, step.row_bytes, VECTOR_BYTES):
            inputs = load_vector(pair, column)
            dots = accumulate_outer_product(inputs, load_vector(tile, column), dots)
        store_short(scores, reduce_sums(dots[0]))
        store_short(offset_pointer(scores, stride), reduce_sums(dots[1]))
        scores = offset_pointer(scores, 2 * stride)
    if step.input_count & 1:
        row, last_dots = step.inputs[step.input_count - 1], zeros_like(tile)
        for column in scalar_range(0, step.row_bytes, VECTOR_BYTES):
            last_dots = fma(load_vector(row, column), load_vector(tile, column), last_dots)
        store_short(scores, reduce_sums(last_dots))


@inline
def _scale_gradients(step: Step, factor: float) -> None:
    for start in scalar_range(0, step.input_count * step.score_stride, SHORT_LANES):
        gradients = offset_pointer(step.scores, start)
        store_short(gradients, load_short(gradients) * factor)


@inline
def _has_large_error(step: Step) -> bool:
    """Return whether any input's sum of |label - prediction| exceeds MAX_TILED_ERROR."""
    for i in scalar_range(0, step.input_count, 1):
        total = broadcast_short(0.0)
        for start in scalar_range(0, step.target_count, SHORT_LANES):
            gradients = load_short(offset_pointer(step.scores, i * step.score_stride + start))
            magnitudes = select_if_less(gradients, 0.0, gradients * -1.0, gradients)
            lane_count = step.target_count - start
            total = total + select_if_less(get_lane_indices(), lane_count, magnitudes, 0.0)
        if sum_lanes(total) > MAX_TILED_ERROR * step.learning_rate:
            return True
    return False


@inline
def _update_untiled(step: Step) -> None:
    """Compute both updates from the rows as they were before the step, as reference.py does.

    With tiles, later targets read inputs that were already moved away from the earlier targets, and
    so grow along those. With hundreds of noise words that growth compounds until training diverges.
    """
    row_bytes = step.row_bytes
    for i in scalar_range(0, step.input_count, 1):
        for column in scalar_range(0, row_bytes, VECTOR_BYTES):
            store_vector(step.scratch[i], column, zeros_like(row_bytes))
    for j in scalar_range(0, step.target_count, 1):
        for i in scalar_range(0, step.input_count, 1):
            gradient = step.scores[i * step.score_stride + j]
            add_scaled_row(step.scratch[i], step.targets[j], gradient, row_bytes)
    for j in scalar_range(0, step.target_count, 1):
        multiplier = step.multipliers.get_target_multipliers(j, (j,))[0]
        for i in scalar_range(0, step.input_count, 1):
            gradient = step.scores[i * step.score_stride + j]
            add_scaled_row(step.targets[j], step.inputs[i], gradient * multiplier, row_bytes)
    for i in scalar_range(0, step.input_count, 1):
        multiplier = step.multipliers.get_input_multiplier(i)
        add_scaled_row(step.inputs[i], step.scratch[i], multiplier, row_bytes)


@inline
def _count_leading_distinct(rows: tuple[int, ...]) -> int:
    """Return the length of the longest prefix of `rows` that has no duplicates."""
    for i in range(1, TILE_SIZE):
        for j in range(i):
            if rows[j] == rows[i]:
                return i
    return TILE_SIZE


@inline
def _update_tile(tile: tuple[int, ...], step: Step, start: int) -> None:
    next_targets = offset_pointer(step.targets, start + PREFETCH_DISTANCE)
    if step.input_count == 1:  # the gradients of one input fit in registers
        gradients = broadcast_vector(load_tuple(offset_pointer(step.scores, start), tile))
        operands = (
            step.inputs[0],
            multiply(gradients, step.multipliers.get_input_multiplier(0)),
            multiply(gradients, step.multipliers.get_target_multipliers(start, tile)),
        )
        _update_columns(_update_single_input, operands, tile, next_targets, step.row_bytes)
    else:
        _update_columns(_update_inputs, (step, start), tile, next_targets, step.row_bytes)


@inline
def _update_columns(
    update: Any, operands: Any, tile: tuple[int, ...], next_targets: Pointer, row_bytes: int
) -> None:
    """Apply `update` to each column of `tile`, while prefetching `len(tile)` of `next_targets`."""
    for cache_line in scalar_range(0, row_bytes, CACHE_LINE):
        for k in range(len(tile)):
            prefetch(next_targets[k] + cache_line)
        for offset in range(0, CACHE_LINE, VECTOR_BYTES):
            if offset == 0 or cache_line + offset < row_bytes:
                update(operands, tile, cache_line + offset)


@inline
def _update_single_input(operands: Any, tile: tuple[int, ...], column: int) -> None:
    row, gradients, target_gradients = operands
    values = load_vector(row, column)
    store_vector(row, column, update_rows(gradients, target_gradients, values, tile, column))


@inline
def _update_inputs(operands: Any, tile: tuple[int, ...], column: int) -> None:
    """Update one column of every input, while that of the targets stays in registers."""
    step, start = operands
    multipliers, gradients = step.multipliers, offset_pointer(step.scores, start)
    targets = load_vector(tile, column)
    # Without multipliers the sums start from the rows, which saves an instruction for each.
    target_sums = targets if multipliers.is_uniform() else zeros_like(tile)
    for i in scalar_range(0, step.input_count, 1):
        row = step.inputs[i]
        values = load_vector(row, column)
        total = values if multipliers.is_uniform() else broadcast_vector(-0.0)  # folds away
        weights = load_tuple(gradients, tile)
        total, target_sums = apply_mutual_update(weights, values, targets, total, target_sums)
        if not multipliers.is_uniform():
            total = fma(total, multipliers.get_input_multiplier(i), values)
        store_vector(row, column, total)
        gradients = offset_pointer(gradients, step.score_stride)
    if not multipliers.is_uniform():
        target_sums = fma(target_sums, multipliers.get_target_multipliers(start, tile), targets)
    store_vector(tile, column, target_sums)
