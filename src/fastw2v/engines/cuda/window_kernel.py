"""The kernel that subsamples each job's tokens and draws their window radii, one warp per job.

It makes the same random choices as `subsample_chunk` in algorithms/word2vec/windows.py, and fills
the same four arrays, in which each job has `job_capacity` entries.
"""

from collections.abc import Callable
from typing import Any

from fastw2v.jit.cuda.compile import (
    WARP_SIZE,
    Int32,
    Int32Pointer,
    Int64,
    Int64Pointer,
    UInt32Pointer,
)
from fastw2v.sampling import random

# The columns of a launch's job table. The host fills these, of which the last three are relative
# to the first token that is read:
TOKEN_OFFSET, CORPUS_POSITION, ENTRY_COUNT, CENTER_BEGIN, CENTER_END = range(5)
# The kernels fill these. The first two are indices among the kept tokens.
KEPT_BEGIN, KEPT_END, TOKEN_COUNT, PREDICTION_COUNT = range(5, 9)
JOB_COLUMN_COUNT = 9


def build_window_kernel(warp: Any) -> Callable[..., None]:
    random_bits, halves, below = map(
        warp.device_function,
        (random.generate_random_bits, random.split_bits, random.scale_to_range),
    )
    select, ballot, count_bits, store_if = warp.select, warp.ballot, warp.count_bits, warp.store_if

    def subsample_jobs(
        jobs: Int64Pointer,
        tokens: Int32Pointer,
        keep_thresholds: UInt32Pointer,
        last_threshold_index: Int32,
        min_radius: Int32,
        max_radius: Int32,
        seed: Int64,
        epoch_drift: Int64,
        job_capacity: Int32,
        words: Int32Pointer,
        radii: Int32Pointer,
        lines: Int32Pointer,
        line_starts: Int32Pointer,
    ) -> None:
        lane = warp.get_lane()
        job, base = warp.get_warp_index() * JOB_COLUMN_COUNT, warp.get_warp_index() * job_capacity
        token_offset, position = jobs[job + TOKEN_OFFSET], jobs[job + CORPUS_POSITION]
        entry_count = jobs[job + ENTRY_COUNT]
        center_begin, center_end = jobs[job + CENTER_BEGIN], jobs[job + CENTER_END]
        lower_lanes = (1 << lane) - 1
        kept_count = line_count = kept_begin = kept_end = token_count = 0
        for first_index in range(0, entry_count, WARP_SIZE):
            index = first_index + lane
            is_entry = index < entry_count
            word = tokens[token_offset + select(is_entry, index, 0)]
            is_word, is_line_end = is_entry & (word >= 0), is_entry & (word < 0)
            high, low = halves(random_bits(seed, position + index) + epoch_drift)
            has_threshold = is_word & (word < last_threshold_index)
            threshold = keep_thresholds[select(has_threshold, word, last_threshold_index)]
            is_kept = is_word & (low <= threshold)

            kept_mask, line_end_mask = ballot(is_kept), ballot(is_line_end)
            kept_index = kept_count + count_bits(kept_mask & lower_lanes)
            line = line_count + count_bits(line_end_mask & lower_lanes)
            radius = min_radius + below(max_radius - min_radius + 1, high)
            store_if(is_kept, words, base + kept_index, word)
            store_if(is_kept, radii, base + kept_index, radius)
            store_if(is_kept, lines, base + kept_index, line)
            store_if(is_line_end, line_starts, base + line + 1, kept_index)

            kept_count += count_bits(kept_mask)
            line_count += count_bits(line_end_mask)
            kept_begin += count_bits(ballot(is_kept & (index < center_begin)))
            kept_end += count_bits(ballot(is_kept & (index < center_end)))
            is_center = (index >= center_begin) & (index < center_end)
            token_count += count_bits(ballot(is_word & is_center))
        store_if(lane == 0, line_starts, base, 0)
        store_if(lane == 0, line_starts, base + line_count + 1, kept_count)
        store_if(lane == 0, jobs, job + KEPT_BEGIN, kept_begin)
        store_if(lane == 0, jobs, job + KEPT_END, kept_end)
        store_if(lane == 0, jobs, job + TOKEN_COUNT, token_count)

    return subsample_jobs
