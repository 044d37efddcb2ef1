"""Sampling of noise words in constant time, by Walker's alias method.

Words of equal count are adjacent in the vocabulary and equally probable, so the alias table selects
a run of them, and then a word uniformly within the run. A few thousand runs cover millions of
words, which keeps the table in cache.

Loading a noise word's row from memory costs about as much as using it, so each set of noise words
is used for REUSE_COUNT steps. Those are REUSE_INTERVAL steps apart: close enough for the rows to
stay in cache, and far enough for the windows to hold different words.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.jit.compile import inline, jit_methods
from fastw2v.jit.rows import MatrixView, prefetch_row_start
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import BLOCK_LENGTH, get_pointer
from fastw2v.sampling.random import UINT32_MASK, generate_random_bits, scale_to_range, split_bits

# A row has its run's acceptance probability times 2**32, then the start and size of the run and of
# its alias.
ALIAS_COLUMN_COUNT = 5
REUSE_INTERVAL, REUSE_COUNT = 32, 11  # coprime, so that the sets are resampled in rotation


def compute_noise_distribution(counts: np.ndarray, exponent: float) -> np.ndarray:
    """Return probabilities proportional to `counts ** exponent`, and 0 where the count is 0."""
    weights = np.where(counts > 0, np.maximum(counts, 1).astype(np.float64) ** exponent, 0)
    return weights / weights.sum()


def build_alias_table(probabilities: np.ndarray) -> np.ndarray:
    """Return a uint32 table with one row per run of equal `probabilities`."""
    starts = np.flatnonzero(np.diff(probabilities, prepend=-1.0))
    sizes = np.diff(starts, append=len(probabilities))
    masses = (probabilities[starts] * sizes * len(starts)).tolist()
    aliases = list(range(len(starts)))
    underfull = [run for run, mass in enumerate(masses) if mass < 1]
    overfull = [run for run, mass in enumerate(masses) if mass >= 1]
    while underfull and overfull:
        run, alias = underfull.pop(), overfull[-1]
        aliases[run] = alias
        masses[alias] -= 1 - masses[run]
        if masses[alias] < 1:
            underfull.append(overfull.pop())
    thresholds = np.minimum(np.array(masses) * 2**32, UINT32_MASK)
    columns = [thresholds, starts, sizes, starts[aliases], sizes[aliases]]
    return np.stack(columns, axis=1).astype(np.uint32)


@inline
def sample_noise_word(alias_table: np.ndarray, bits: int) -> int:
    """Return the word id that 64 random `bits` select."""
    high, low = split_bits(bits)
    # The integer part of `scaled` selects the row; its fraction selects the run or the alias.
    scaled = high * len(alias_table)
    row = get_pointer(alias_table, (scaled >> 32) * ALIAS_COLUMN_COUNT)
    column = 1 + 2 * ((scaled & UINT32_MASK) >= row[0])
    return row[column] + scale_to_range(row[column + 1], low)


@jit_methods
class NoiseSampler(NamedTuple):
    """One thread's REUSE_INTERVAL current sets of noise words."""

    alias_table: np.ndarray
    size: int  # words per set
    stride: int  # between sets: `size`, padded with -1 to a multiple of BLOCK_LENGTH
    words: np.ndarray
    rows: np.ndarray  # the row address of each of `words`

    def sample_noise_set(self, key: int, step_index: int, outputs: MatrixView) -> int:
        """Return the offset of the set for `step_index`, which counts from 0 for each `key`."""
        start = step_index % REUSE_INTERVAL * self.stride
        if step_index < REUSE_INTERVAL or step_index % REUSE_COUNT == 0:
            words, rows = get_pointer(self.words, start), get_pointer(self.rows, start)
            for k in scalar_range(0, self.size, 1):
                bits = generate_random_bits(key, step_index * self.size + k)
                words[k] = sample_noise_word(self.alias_table, bits)
                outputs.prefetch_index(words[k])
            for k in scalar_range(0, self.size, 1):
                rows[k] = outputs.get_row_address(words[k])
                prefetch_row_start(rows[k])
        return start


def create_noise_sampler(alias_table: np.ndarray, size: int) -> NoiseSampler:
    stride = size + -size % BLOCK_LENGTH
    words = np.full(REUSE_INTERVAL * stride, -1, np.int32)
    return NoiseSampler(alias_table, size, stride, words, np.zeros(len(words), np.int64))
