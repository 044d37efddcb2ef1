"""A model of concurrent warps on one CPU thread, for `gpu.py --simulate`.

It replaces the device and both kernels, and keeps the engine. Warps take turns, one update step
each. As on a GPU, each holds its own copy of the targets and adds its change when it is done with
them, and reads a context's row one turn before it updates it. The model gives scores, not speed.
"""

import inspect
from types import FunctionType

import numba
import numpy as np
from numba.extending import intrinsic, register_jitable

from fastw2v.engines.cuda import window_kernel as columns
from fastw2v.engines.cuda.device import Kernel
from fastw2v.engines.cuda.training_kernel import build_training_kernel
from fastw2v.sampling import noise as alias
from fastw2v.sampling.random import generate_random_bits, scale_to_range, split_bits

RESIDENT_WARPS = 2112  # an H100's at dimension 100: 16 on each of 132 multiprocessors
_FIELDS = "job group end_group offset tile member center index stop has_negatives is_retired"
WARP_STATE = np.dtype(
    [(name, int) for name in _FIELDS.split()] + [("rate", float), ("slice_rate", float)]
)
_DTYPES = {"jobs": np.int64, "alias_table": np.uint32, "keep_thresholds": np.uint32}
_DTYPES |= dict.fromkeys(["tokens", "words", "radii", "lines", "line_starts"], np.int32)

# Reference counting would take most of the time, so `launch` allocates all arrays.
jit = numba.njit(fastmath={"reassoc", "contract"}, error_model="numpy", nogil=True, _nrt=False)

# These kernels use closures, so they need Numba's own pipeline, with our functions registered.
for function in generate_random_bits, scale_to_range, split_bits:
    register_jitable(function)
_ALIAS_GLOBALS = vars(alias) | {"get_pointer": intrinsic(alias.get_pointer.definition)}
sample_noise_word = jit(FunctionType(alias.sample_noise_word.__code__, _ALIAS_GLOBALS))


@jit
def subsample_jobs(
    jobs, job_count, tokens, keep_thresholds, min_radius, max_radius, seed, epoch_drift,
    job_capacity, words, radii, lines, line_starts,
):  # fmt: skip
    for job_index, job in enumerate(jobs[:job_count]):
        kept = line = job_index * job_capacity  # indices here are absolute
        line_starts[line] = job[columns.KEPT_BEGIN] = kept
        for index in range(job[columns.ENTRY_COUNT]):
            word = tokens[job[columns.TOKEN_OFFSET] + index]
            bits = generate_random_bits(seed, job[columns.CORPUS_POSITION] + index) + epoch_drift
            high, low = split_bits(bits)
            if word < 0:
                line += 1
                line_starts[line] = kept
            elif low <= keep_thresholds[min(word, len(keep_thresholds) - 1)]:
                radii[kept] = min_radius + scale_to_range(max_radius - min_radius + 1, high)
                words[kept], lines[kept] = word, line
                kept += 1
            if index < job[columns.CENTER_BEGIN]:
                job[columns.KEPT_BEGIN] = kept
            elif index < job[columns.CENTER_END]:
                job[columns.KEPT_END] = kept
                job[columns.TOKEN_COUNT] += word >= 0
        line_starts[line + 1] = kept


@jit
def apply_sgd_step(
    hidden,
    targets,
    target_ids,
    tile,
    rate,
    noise_weight,
    score_offset,
    max_margin,
    output_multipliers,
    delta,
):
    loss, delta[:] = np.float32(0), 0
    for target, word in enumerate(target_ids):
        if word == target_ids[0] if target else tile:  # only the first tile scores the center
            continue
        row, label, score = targets[target], -1 if target else 1, np.float32(score_offset)
        for column in range(len(row)):
            score += hidden[column] * row[column]
        margin = label * score
        odds = np.exp(-abs(margin))
        loss += np.log(1 + odds) + max(-margin, 0)
        error = (odds if margin > 0 else 1) / (1 + odds)
        gradient = np.float32(0 if margin > max_margin else rate * label * error)
        gradient *= np.float32(noise_weight if target else 1)
        target_gradient = gradient * output_multipliers[word]
        for column in range(len(row)):
            delta[column] += gradient * row[column]
            row[column] += target_gradient * hidden[column]
    return loss


@jit
def add_scaled_row(row, values, factor):
    for column in range(len(row)):
        row[column] += np.float32(factor) * values[column]


@jit
def train_slices(
    warps, is_cbow, tile_size, jobs, job_losses, job_count, slice_count, first_rate, rate_slope,
    words, radii, lines, line_starts, contexts_per_step, max_window_weight, alias_table, seed,
    epoch, negative_count, reuse_count, noise_weight, score_offset, max_margin, input_matrix,
    input_multipliers, output_matrix, output_multipliers, all_targets, all_originals, all_ids,
    all_hidden, delta,
):  # fmt: skip
    inputs, outputs, width = input_matrix, output_matrix, len(delta)
    key = generate_random_bits(generate_random_bits(~seed, epoch), jobs[0, columns.CORPUS_POSITION])
    slice_number = draw_count = retired_count = 0

    def load_target(number, target, word):
        all_ids[number, target] = word
        for column in range(width):
            value = outputs[word, column]
            all_targets[number, target, column] = all_originals[number, target, column] = value

    def flush_target(number, target):
        add_scaled_row(all_targets[number, target], all_originals[number, target], -1)
        add_scaled_row(outputs[all_ids[number, target]], all_targets[number, target], 1)

    def get_context(warp, index):
        return words[index + (index >= warp.center)]

    while retired_count < len(warps):
        for number, warp in enumerate(warps):
            hidden = all_hidden[number]
            if warp.index < warp.stop:
                target_ids = all_ids[number, : 1 + negative_count - warp.tile * tile_size]
                job_losses[warp.job] += apply_sgd_step(
                    hidden, all_targets[number], target_ids, warp.tile, warp.rate, noise_weight,
                    score_offset, max_margin, output_multipliers, delta,
                )  # fmt: skip
                jobs[warp.job, columns.PREDICTION_COUNT] += warp.tile == 0
                step = range(warp.index, warp.stop if is_cbow else warp.index + 1)
                match_count = 0
                for first in step:
                    for second in step:
                        match_count += get_context(warp, first) == get_context(warp, second)
                for index in step:
                    word, factor = get_context(warp, index), len(step) / match_count
                    add_scaled_row(inputs[word], delta, factor * input_multipliers[word])
                warp.index += len(step)
                if warp.index == warp.stop:
                    flush_target(number, 0)

            while warp.index == warp.stop and not warp.is_retired:  # find the next window
                if warp.group == warp.end_group:
                    if slice_number == job_count * slice_count:
                        warp.is_retired, retired_count = 1, retired_count + 1
                        break
                    slice_index, warp.job = divmod(slice_number, job_count)
                    warp.slice_rate = first_rate + rate_slope * slice_number
                    slice_number += 1
                else:
                    slice_index = -1
                begin, end = jobs[warp.job, columns.KEPT_BEGIN], jobs[warp.job, columns.KEPT_END]
                group_count = (end - begin + reuse_count - 1) // reuse_count
                if slice_index >= 0:
                    warp.group = slice_index * group_count // slice_count
                    warp.end_group = (slice_index + 1) * group_count // slice_count
                    continue
                center = warp.center = begin + warp.group + warp.member * group_count
                if center >= end:  # the pass is over
                    for target in range(1, 1 + tile_size * warp.has_negatives):
                        flush_target(number, target)
                    warp.tile = (warp.tile + warp.has_negatives) % -(-negative_count // tile_size)
                    warp.offset += contexts_per_step * (warp.tile == 0)
                    warp.offset *= warp.has_negatives
                    warp.group += 1 - warp.has_negatives
                    warp.member = warp.has_negatives = 0
                    continue
                warp.member += 1
                left = max(center - radii[center], line_starts[lines[center]])
                context_count = min(center + radii[center] + 1, line_starts[lines[center] + 1])
                context_count -= left + 1
                if context_count > warp.offset:
                    for target in range(1, 1 + tile_size * (1 - warp.has_negatives)):
                        draw_count += 1
                        bits = generate_random_bits(key, draw_count)
                        load_target(number, target, sample_noise_word(alias_table, bits))
                    load_target(number, 0, words[center])
                    warp.has_negatives, warp.index = 1, left + warp.offset
                    warp.stop = min(warp.index + contexts_per_step, left + context_count)
                    warp.rate = warp.slice_rate * min(max_window_weight / context_count, 1)

            if not warp.is_retired:
                hidden[:], stop = 0, warp.stop if is_cbow else warp.index + 1
                for index in range(warp.index, stop):
                    add_scaled_row(
                        hidden, inputs[get_context(warp, index)], 1 / (stop - warp.index)
                    )


class SimulatedDevice:
    """Addresses are multiples of 2**40, plus an offset."""

    name, capability = "a simulated GPU", (9, 0)

    def __init__(self) -> None:
        self._allocations: list[np.ndarray] = []

    def create_context(self) -> None:
        pass

    def close(self) -> None:
        self._allocations.clear()

    def get_free_bytes(self) -> int:
        return 1 << 40

    def allocate(self, byte_count: int) -> int:
        self._allocations.append(np.zeros(byte_count, np.uint8))
        return len(self._allocations) - 1 << 40

    def _get_memory(self, address: int) -> np.ndarray:
        return self._allocations[address >> 40][address % (1 << 40) :]

    def upload(self, address: int, array: np.ndarray) -> None:
        self._get_memory(address)[: array.nbytes] = array.data.cast("B")

    def download(self, address: int, array: np.ndarray) -> None:
        array.data.cast("B")[:] = self._get_memory(address)[: array.nbytes]

    def load_kernel(self, builder, *constants) -> Kernel:
        if builder is not build_training_kernel:
            return Kernel(subsample_jobs, {}, RESIDENT_WARPS)
        (self._shape,) = constants
        return Kernel(train_slices, {}, RESIDENT_WARPS)

    def launch(self, kernel: Kernel, warp_count: int, arguments: dict) -> None:
        width, target_count = arguments["row_bytes"] // 4, 1 + self._shape.tile_size
        row_lengths = {"jobs": columns.JOB_COLUMN_COUNT, "alias_table": alias.ALIAS_COLUMN_COUNT}
        row_lengths |= {"input_matrix": width, "output_matrix": width}
        values = arguments | {
            "warps": np.zeros(warp_count, WARP_STATE),
            "is_cbow": self._shape.is_cbow,
            "tile_size": self._shape.tile_size,
            "all_targets": np.zeros((warp_count, target_count, width), np.float32),
            "all_originals": np.zeros((warp_count, target_count, width), np.float32),
            "all_ids": np.zeros((warp_count, target_count), np.int64),
            "all_hidden": np.zeros((warp_count, width), np.float32),
            "delta": np.zeros(width, np.float32),
        }
        for name in arguments:
            if name in _DTYPES or name.endswith(("_matrix", "_multipliers", "_losses")):
                array = self._get_memory(arguments[name]).view(_DTYPES.get(name, np.float32))
                values[name] = (
                    array.reshape(-1, row_lengths[name]) if name in row_lengths else array
                )
        kernel.function(*map(values.get, inspect.signature(kernel.function.py_func).parameters))
