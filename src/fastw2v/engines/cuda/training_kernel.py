"""The kernel that trains on the windows of a launch's jobs.

Each job is cut into `slice_count` slices, which warps take from an atomic counter. Consecutive
slices belong to different jobs, so concurrent warps are far apart in the corpus.

A slice is a range of groups. A group is `reuse_count` centers, spaced evenly over the job, that
share their negatives. The negatives' rows stay in registers for the whole group. Every change
goes back to memory as an atomic add, so no update is lost.
"""

from collections.abc import Callable
from typing import Any

from fastw2v.engines.cuda.step import (
    MAX_TARGET_COUNT,
    KernelShape,
    build_architecture,
    build_row_access,
    build_warp_sum,
)
from fastw2v.engines.cuda.window_kernel import (
    CORPUS_POSITION,
    JOB_COLUMN_COUNT,
    KEPT_BEGIN,
    KEPT_END,
    PREDICTION_COUNT,
)
from fastw2v.jit.cuda.compile import (
    WARP_SIZE,
    Float32,
    Float32Pointer,
    Int32,
    Int32Pointer,
    Int64,
    Int64Pointer,
    UInt32Pointer,
)
from fastw2v.sampling import noise as alias
from fastw2v.sampling import random


def build_training_kernel(warp: Any, shape: KernelShape) -> Callable[..., None]:
    is_cbow, vector_width, column_count, tile_size = shape
    target_count = 1 + tile_size
    float32, int32, select, shuffle = warp.float32, warp.int32, warp.select, warp.shuffle
    random_bits, halves, below = map(
        warp.device_function,
        (random.generate_random_bits, random.split_bits, random.scale_to_range),
    )
    load_row, add_to_row = build_row_access(warp, shape)
    train_contexts, sum_over_warp = build_architecture(warp, shape), build_warp_sum(warp)

    @warp.device_function
    def draw_negative(alias_table: Any, alias_row_count: int, bits: int) -> int:
        high, low = halves(bits)
        row, coin = halves(high * alias_row_count)
        run = row * alias.ALIAS_COLUMN_COUNT + select(
            coin >= alias_table[row * alias.ALIAS_COLUMN_COUNT], 3, 1
        )
        return int32(warp.int64(alias_table[run]) + below(warp.int64(alias_table[run + 1]), low))

    @warp.device_function
    def load_target(outputs: Any, word: int, target: int, targets: Any, originals: Any) -> None:
        load_row(outputs, word, targets[target])
        for column in range(column_count):
            originals[target, column, warp.get_lane() & 31] = targets[target, column]

    @warp.device_function
    def flush_target(outputs: Any, word: int, target: int, targets: Any, originals: Any) -> None:
        for column in range(column_count):
            targets[target, column] -= originals[target, column, warp.get_lane() & 31]
        add_to_row(outputs, word, targets[target])

    def train_slices(
        jobs: Int64Pointer,
        job_losses: Float32Pointer,
        job_count: Int32,
        slice_count: Int32,
        slice_counter: Int32Pointer,
        first_rate: Float32,
        rate_slope: Float32,  # per slice
        job_capacity: Int32,
        words: Int32Pointer,
        radii: Int32Pointer,
        lines: Int32Pointer,
        line_starts: Int32Pointer,
        contexts_per_step: Int32,
        max_window_weight: Int32,
        alias_table: UInt32Pointer,
        alias_row_count: Int32,
        seed: Int64,
        epoch: Int64,
        negative_count: Int32,
        reuse_count: Int32,
        noise_weight: Float32,
        score_offset: Float32,
        max_margin: Float32,
        dim: Int32,
        row_bytes: Int32,
        input_matrix: Float32Pointer,
        input_scales: Float32Pointer,
        input_multipliers: Float32Pointer,
        output_matrix: Float32Pointer,
        output_multipliers: Float32Pointer,
    ) -> None:
        lane = warp.get_lane()
        lane_weight = select(lane == 0, float32(1), noise_weight)
        has_last_vector = (column_count - vector_width) * WARP_SIZE + lane * vector_width < dim
        input_address = warp.get_address(input_matrix) + 4 * vector_width * lane
        output_address = warp.get_address(output_matrix) + 4 * vector_width * lane
        inputs = (input_address, row_bytes, has_last_vector), input_scales, input_multipliers
        outputs = output_address, row_bytes, has_last_vector
        targets = warp.local.array((target_count, column_count), float32)
        multipliers = warp.local.array(target_count, float32)
        originals = warp.shared.array((target_count, column_count, WARP_SIZE), float32)

        while True:  # Numba cannot type an inlined call in a loop's condition
            slice_number = warp.fetch_increment(slice_counter)
            if slice_number >= job_count * slice_count:
                return
            slice_index, job_index = slice_number // job_count, slice_number % job_count
            job, base = job_index * JOB_COLUMN_COUNT, int32(job_index * job_capacity)
            begin, end = int32(jobs[job + KEPT_BEGIN]), int32(jobs[job + KEPT_END])
            job_key = random_bits(random_bits(~seed, epoch), jobs[job + CORPUS_POSITION] + begin)
            slice_rate = first_rate + rate_slope * float32(slice_number)
            group_count = int32((end - begin + reuse_count - 1) // reuse_count)
            first_group = int32(slice_index * group_count // slice_count)
            end_group = int32((slice_index + 1) * group_count // slice_count)
            loss, prediction_count = float32(0), int32(0)

            for group in range(first_group, end_group):
                # Lane i holds the window of the group's i-th center.
                center = begin + group + lane * group_count
                has_center = center < end
                center = int32(select(has_center, center, begin))
                radius, line = radii[base + center], base + lines[base + center]
                line_start, line_end = line_starts[line], line_starts[line + 1]
                left = int32(select(center - radius > line_start, center - radius, line_start))
                right = select(center + radius < line_end, center + radius + 1, line_end)
                context_count = int32(select(has_center, right - left - 1, 0))
                center_word = words[base + center]
                weight = float32(max_window_weight) * warp.reciprocal(float32(right - left - 1))
                rate = slice_rate * select(context_count > max_window_weight, weight, float32(1))
                new_count = select(context_count > 0, 1, 0) if is_cbow else context_count
                prediction_count = int32(prediction_count + new_count)

                # One pass for each run of `contexts_per_step` contexts and each tile of negatives.
                context_offset = negative_offset = int32(0)
                draw_index = (group << 32) + lane
                center_mask = warp.ballot(context_count > 0)
                while center_mask != 0:
                    bits = random_bits(job_key, draw_index)
                    negative = draw_negative(alias_table, alias_row_count, bits)
                    is_negative = (lane < target_count) & (negative_offset + lane <= negative_count)
                    for target in range(1, target_count):
                        word = shuffle(negative, target)
                        multipliers[target] = output_multipliers[word]
                        load_target(outputs, word, target, targets, originals)

                    remaining_mask = center_mask
                    while remaining_mask != 0:
                        member = warp.count_bits(remaining_mask ^ (remaining_mask - 1)) - 1
                        remaining_mask &= remaining_mask - 1
                        word = shuffle(center_word, member)
                        multipliers[0] = output_multipliers[word]
                        load_target(outputs, word, 0, targets, originals)
                        start = int32(base + shuffle(left, member) + context_offset)
                        remaining = shuffle(context_count, member) - context_offset
                        stop = int32(start + min(remaining, contexts_per_step))
                        window = words, int32(base + shuffle(center, member)), start, stop
                        is_scored = select(
                            lane == 0, negative_offset == 0, is_negative & (negative != word)
                        )
                        lane_rate = select(is_scored, shuffle(rate, member), float32(0))
                        lane_rate *= lane_weight
                        lane_loss = train_contexts(
                            window,
                            inputs,
                            targets,
                            multipliers,
                            lane_rate,
                            score_offset,
                            max_margin,
                        )
                        loss += select(is_scored, lane_loss, float32(0))
                        flush_target(outputs, word, 0, targets, originals)

                    for target in range(1, target_count):
                        flush_target(outputs, shuffle(negative, target), target, targets, originals)
                    draw_index += MAX_TARGET_COUNT
                    negative_offset = int32(negative_offset + tile_size)
                    if negative_offset >= negative_count:
                        negative_offset = int32(0)
                        context_offset = int32(context_offset + contexts_per_step)
                        center_mask = warp.ballot(context_count > context_offset)

            warp.atomic_add_if(lane == 0, job_losses, job_index, sum_over_warp(loss))
            warp.atomic_add_if(prediction_count > 0, jobs, job + PREDICTION_COUNT, prediction_count)

    return train_slices
