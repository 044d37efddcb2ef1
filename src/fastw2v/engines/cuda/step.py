"""The GPU's update step and architectures: a hidden vector against targets, all in registers.

A row is spread over the warp's lanes, `vector_width` consecutive columns at a time. Lane t also
holds the word, label and learning rate of target t, where target 0 is the center word.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from fastw2v.jit.cuda.compile import WARP_SIZE

VECTOR_ATOMICS_CAPABILITY = (9, 0)
MAX_TARGET_COUNT = 8  # `reduce_scores` sums this many dot products together
# Registers for rows, of a lane's 255. Addresses, indices and multipliers take up to about 70.
_ROW_REGISTERS = 176
_WORKING_ROWS = 3  # besides the targets: the hidden vector, its change, and a prefetched row
_LOG2_E, _LN_2 = math.log2(math.e), math.log(2)


class KernelShape(NamedTuple):
    """The compile-time constants of the training kernel."""

    is_cbow: bool
    vector_width: int  # floats in one load or atomic add
    column_count: int  # of a row, in one lane
    tile_size: int  # negatives in registers at once


def choose_shape(
    dim: int, negative_count: int, is_cbow: bool, capability: tuple[int, int]
) -> KernelShape:
    vector_width = 4 if capability >= VECTOR_ATOMICS_CAPABILITY else 1
    column_count = vector_width * math.ceil(dim / (WARP_SIZE * vector_width))
    target_count = min(_ROW_REGISTERS // column_count - _WORKING_ROWS, MAX_TARGET_COUNT)
    tile_count = math.ceil(negative_count / (target_count - 1))
    return KernelShape(is_cbow, vector_width, column_count, math.ceil(negative_count / tile_count))


def build_row_access(warp: Any, shape: KernelShape) -> tuple[Callable[..., None], ...]:
    """Return `load_row` and `add_to_row`.

    Their `matrix` is a tuple: the address of this lane's first column in row 0, the bytes between
    rows, and whether this lane's last vector is within a row.
    """
    width, column_count = shape.vector_width, shape.column_count
    load_if = warp.load_vector_if if width > 1 else warp.load_scalar_if
    add_if = warp.add_vector_if if width > 1 else warp.add_scalar_if

    @warp.device_function
    def load_row(matrix: Any, word: int, row: Any) -> None:
        address, has_last_vector = warp.offset_address(matrix[0], word, matrix[1]), matrix[2]
        for column in range(0, column_count, width):
            is_in_row = has_last_vector | (column + width < column_count)
            load_if(is_in_row, address + 4 * WARP_SIZE * column, row, column)

    @warp.device_function
    def add_to_row(matrix: Any, word: int, delta: Any) -> None:
        address, has_last_vector = warp.offset_address(matrix[0], word, matrix[1]), matrix[2]
        for column in range(0, column_count, width):
            is_in_row = has_last_vector | (column + width < column_count)
            add_if(is_in_row, address + 4 * WARP_SIZE * column, delta, column)

    return load_row, add_to_row


def build_sgd_step(warp: Any, shape: KernelShape) -> Callable[..., float]:
    column_count, target_count = shape.column_count, 1 + shape.tile_size
    padded_count = target_count + 1
    float32, select, shuffle_xor = warp.float32, warp.select, warp.shuffle_xor

    def build_reduction_stage(lane_mask: int) -> Callable[[Any], None]:
        pair_count = math.ceil(target_count / (2 * lane_mask))

        @warp.device_function
        def reduce_pairs(partial_sums: Any) -> None:
            """Of each pair of values, keep one and add the other lane's to it."""
            is_odd = warp.get_lane() & lane_mask != 0
            for pair in range(pair_count):
                even, odd = partial_sums[2 * pair], partial_sums[2 * pair + 1]
                received = shuffle_xor(select(is_odd, even, odd), lane_mask)
                partial_sums[pair] = select(is_odd, odd, even) + received

        return reduce_pairs

    first_stage, second_stage, third_stage = map(build_reduction_stage, (1, 2, 4))

    @warp.device_function
    def reduce_scores(partial_sums: Any) -> float:
        """Return the warp's sum of `partial_sums[t]` in lane t.

        Each stage halves the values that a lane holds, so six sums take 8 shuffles, not 30.
        """
        first_stage(partial_sums)
        second_stage(partial_sums)
        third_stage(partial_sums)
        total = partial_sums[0] + shuffle_xor(partial_sums[0], 8)
        return total + shuffle_xor(total, 16)

    @warp.device_function
    def apply_sgd_step(
        hidden: Any,
        targets: Any,
        target_multipliers: Any,
        learning_rate: float,
        score_offset: float,
        max_margin: float,
        delta: Any,
    ) -> float:
        """Update `targets`, set `delta` to the change of `hidden`, and return this lane's loss."""
        partial_sums = warp.local.array(padded_count, float32)
        partial_sums[target_count] = float32(0)  # completes the last pair
        for target in range(target_count):
            partial_sums[target] = float32(0)
            for column in range(column_count):
                partial_sums[target] += hidden[column] * targets[target, column]
        label = select(warp.get_lane() == 0, float32(1), float32(-1))
        margin = label * (reduce_scores(partial_sums) + score_offset)
        odds = warp.exp2(abs(margin) * float32(-_LOG2_E))  # at most 1, so nothing overflows
        error = select(margin > float32(0), odds, float32(1)) * warp.reciprocal(float32(1) + odds)
        lane_gradient = select(margin > max_margin, float32(0), learning_rate * label * error)

        for column in range(column_count):
            delta[column] = float32(0)
        for target in range(target_count):
            gradient = warp.shuffle(lane_gradient, target)
            target_gradient = gradient * target_multipliers[target]
            for column in range(column_count):
                delta[column] += gradient * targets[target, column]
                targets[target, column] += target_gradient * hidden[column]
        wrong_margin = select(margin < float32(0), margin, float32(0))
        return warp.log2(float32(1) + odds) * float32(_LN_2) - wrong_margin

    return apply_sgd_step


def build_warp_sum(warp: Any) -> Callable[[float], float]:
    @warp.device_function
    def sum_over_warp(value: float) -> float:
        for stage in range(5):
            value += warp.shuffle_xor(value, 1 << stage)
        return value

    return sum_over_warp


def build_architecture(warp: Any, shape: KernelShape) -> Callable[..., float]:
    """Return skip-gram or CBOW: a function that trains context words against the loaded targets.

    The context is `words[start:stop]` with the center skipped, so indices from `center` on are
    shifted by 1. The function returns this lane's loss.
    """
    column_count, float32, int32 = shape.column_count, warp.float32, warp.int32
    load_row, add_to_row = build_row_access(warp, shape)
    apply_sgd_step, sum_over_warp = build_sgd_step(warp, shape), build_warp_sum(warp)

    @warp.device_function
    def get_context_word(words: Any, center: int, index: int) -> int:
        return words[int32(index + int32(index >= center))]

    @warp.device_function
    def add_scaled_row(matrix: Any, word: int, delta: Any, factor: float) -> None:
        scaled = warp.local.array(column_count, float32)
        for column in range(column_count):
            scaled[column] = factor * delta[column]
        add_to_row(matrix, word, scaled)

    # The loops count in int32. `range` counts in 64 bits, which take two instructions to add.
    @warp.device_function
    def train_skip_gram(
        window: Any,
        inputs: Any,
        targets: Any,
        multipliers: Any,
        learning_rate: float,
        score_offset: float,
        max_margin: float,
    ) -> float:
        (words, center, index, stop), (matrix, scales, input_multipliers) = window, inputs
        hidden = warp.local.array(column_count, float32)
        delta = warp.local.array(column_count, float32)
        next_row = warp.local.array(column_count, float32)
        loss, next_word = float32(0), get_context_word(words, center, index)
        next_scale = scales[next_word]
        load_row(matrix, next_word, next_row)
        while index < stop:
            word, multiplier, index = next_word, input_multipliers[next_word], int32(index + 1)
            for column in range(column_count):
                hidden[column] = next_scale * next_row[column]
            if index < stop:  # these loads complete during the step
                next_word = get_context_word(words, center, index)
                next_scale = scales[next_word]
                load_row(matrix, next_word, next_row)
            loss += apply_sgd_step(
                hidden, targets, multipliers, learning_rate, score_offset, max_margin, delta
            )
            add_scaled_row(matrix, word, delta, multiplier)
        return loss

    @warp.device_function
    def train_cbow(
        window: Any,
        inputs: Any,
        targets: Any,
        multipliers: Any,
        learning_rate: float,
        score_offset: float,
        max_margin: float,
    ) -> float:
        (words, center, start, stop), (matrix, scales, input_multipliers) = window, inputs
        hidden = warp.local.array(column_count, float32)
        delta = warp.local.array(column_count, float32)
        # A word that is listed k times moves k times, so the change is divided by the mean k.
        # Each lane counts one word: all words in a window of up to 32, else an even sample.
        lane, context_count = warp.get_lane(), stop - start
        has_sample = lane < context_count
        sample_offset = warp.select(has_sample, lane * max(context_count, WARP_SIZE) >> 5, 0)
        sample_word = get_context_word(words, center, int32(start + sample_offset))
        repeat_count, weight = float32(0), warp.reciprocal(float32(context_count))
        for column in range(column_count):
            hidden[column] = float32(0)
        index = start
        while index < stop:
            word, index = get_context_word(words, center, index), int32(index + 1)
            load_row(matrix, word, delta)
            repeat_count += warp.select(has_sample & (word == sample_word), float32(1), float32(0))
            for column in range(column_count):
                hidden[column] += weight * scales[word] * delta[column]
        loss = apply_sgd_step(
            hidden, targets, multipliers, learning_rate, score_offset, max_margin, delta
        )
        sample_count = float32(min(context_count, WARP_SIZE))
        factor = sample_count * warp.reciprocal(sum_over_warp(repeat_count))
        index = start
        while index < stop:
            word, index = get_context_word(words, center, index), int32(index + 1)
            add_scaled_row(matrix, word, delta, factor * input_multipliers[word])
        return loss

    return train_cbow if shape.is_cbow else train_skip_gram
