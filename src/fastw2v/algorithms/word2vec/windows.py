"""Subsampling of a chunk's tokens, and the context window of each token that is kept."""

from typing import NamedTuple

import numpy as np

from fastw2v.jit.compile import inline
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import get_pointer
from fastw2v.sampling.random import UINT32_MASK, generate_random_bits, scale_to_range, split_bits
from fastw2v.sampling.subsampling import EPOCH_INCREMENT


class Chunk(NamedTuple):
    """`size` tokens. Those outside `center_start:center_stop` serve only as context."""

    size: int
    center_start: int
    center_stop: int
    position: int  # of the first token, in the corpus
    seed: int
    epoch: int
    first_learning_rate: float
    last_learning_rate: float


class WindowBuffer(NamedTuple):
    """One thread's subsampling parameters, and its current chunk before and after subsampling."""

    keep_thresholds: np.ndarray
    min_radius: int  # context words on each side of the center
    max_radius: int
    tokens: np.ndarray  # the chunk: word ids, and -1 for a line end
    words: np.ndarray  # the tokens that are kept
    radii: np.ndarray  # per entry of `words`
    line_indices: np.ndarray  # per entry of `words`
    line_starts: np.ndarray  # per line, an index into `words`


def allocate_window_buffer(
    keep_thresholds: np.ndarray, min_radius: int, max_radius: int, capacity: int
) -> WindowBuffer:
    arrays = np.zeros((5, capacity + 2), np.int32)
    return WindowBuffer(keep_thresholds, min_radius, max_radius, *arrays)


@inline
def subsample_chunk(chunk: Chunk, windows: WindowBuffer) -> tuple[int, int, int]:
    """Fill `windows` from its `tokens`. Return the centers' start and stop, and the count kept."""
    start, line = _subsample_range(chunk, windows, 0, chunk.center_start, 0, 0)
    stop, line = _subsample_range(
        chunk, windows, chunk.center_start, chunk.center_stop, start, line
    )
    kept_count, _ = _subsample_range(chunk, windows, chunk.center_stop, chunk.size, stop, line)
    return start, stop, kept_count


@inline
def _subsample_range(
    chunk: Chunk, windows: WindowBuffer, start: int, stop: int, kept_count: int, line: int
) -> tuple[int, int]:
    """Append the kept `tokens[start:stop]` to `windows`; return the new `kept_count` and `line`."""
    tokens, thresholds = get_pointer(windows.tokens, 0), get_pointer(windows.keep_thresholds, 0)
    words, radii = get_pointer(windows.words, 0), get_pointer(windows.radii, 0)
    line_indices = get_pointer(windows.line_indices, 0)
    line_starts = get_pointer(windows.line_starts, 0)
    radius_count = windows.max_radius - windows.min_radius + 1
    last_threshold = len(windows.keep_thresholds) - 1
    # Branches on random bits would be mispredicted, so every token is stored, and `kept_count`
    # advances only past those that are kept.
    for i in scalar_range(start, stop, 1):
        word = tokens[i]
        bits = generate_random_bits(chunk.seed, chunk.position + i)
        high, low = split_bits(bits + chunk.epoch * EPOCH_INCREMENT)
        words[kept_count], line_indices[kept_count] = word, line
        radii[kept_count] = windows.min_radius + scale_to_range(radius_count, high)
        kept_count += (word >= 0) & (low <= thresholds[min(word & UINT32_MASK, last_threshold)])
        line_starts[line + 1] = kept_count
        line += word < 0
    return kept_count, line


@inline
def get_window_bounds(center: int, windows: WindowBuffer) -> tuple[int, int]:
    """Return the start and stop in `windows.words` of the window at `center`, which it includes."""
    radius = get_pointer(windows.radii, 0)[center]
    line_bounds = get_pointer(windows.line_starts, get_pointer(windows.line_indices, 0)[center])
    return max(center - radius, line_bounds[0]), min(center + radius + 1, line_bounds[1])
