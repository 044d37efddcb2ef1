"""Gradient clipping: scaling down a step that would overshoot.

A step computes all gradients from the rows as they were before it. A row that it lists k times is
updated k times, and the updates from a thousand noise words have one direction. The rows then
overshoot, the next gradients are larger, and training diverges.

With G the matrix of score gradients between distinct rows, a step multiplies the rows by at most
1 + |G|. For every loss a squared gradient is less than the loss, so
|G| < learning_rate * sqrt(loss * multiplicity), where `multiplicity` is how often the step lists an
input row times how often it lists a target. The step is scaled until that bound is at most
MAX_STEP_NORM. A higher loss gives a smaller scale, so there is no positive feedback.

Per-row multipliers and a noise weight void that bound on |G|, so the larger of it and the scaled
norm is used.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.jit.compile import inline
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import Pointer, get_pointer

# With 1,000 noise words, training diverges at twice this and slows at half. Scores on text are
# the same at all three. See benchmarks/gradient_clipping.py.
MAX_STEP_NORM = 0.4
# A higher rate is never a default, so the user set it, and the bound grows in proportion.
_MAX_DEFAULT_LEARNING_RATE = 0.1
_FREQUENT_REPEAT_FRACTION = 0.125  # in prose, the fraction is about 0.05


class ContextWords(NamedTuple):
    """The ids of a step's context words, and a hash table for counting their repeats."""

    words: Pointer
    size: int
    max_repeats: int  # an upper bound on the entries of `words` that equal an earlier entry
    has_frequent_repeats: bool  # in this chunk
    counters: Pointer  # all zero; indexed by `word & mask`
    mask: int


def compute_max_step_norm(target_multiplicity: float) -> float:
    return MAX_STEP_NORM / target_multiplicity**0.5


@inline
def compute_clip_threshold(max_step_norm: float, learning_rate: float) -> float:
    """Return the product of loss and input multiplicity above which a step is clipped."""
    return (max_step_norm / min(learning_rate, _MAX_DEFAULT_LEARNING_RATE)) ** 2


def allocate_repeat_counters(max_contexts: int) -> np.ndarray:
    """Return a hash table large enough that collisions, which count as repeats, are rare."""
    return np.zeros(max(1 << (8 * max_contexts).bit_length(), 2048), np.int32)


@inline
def count_repeats(
    words: Pointer, size: int, radius: int, counters: np.ndarray, prefix_counts: Pointer
) -> bool:
    """Set `prefix_counts[i]` to how many of `words[:i]` also occur in the `2 * radius` before them.

    Returns whether repeats within `radius` are frequent.
    """
    expiries, mask = get_pointer(counters, 0), len(counters) - 1
    near_count = total = 0
    for i in scalar_range(0, size, 1):
        remaining = expiries[words[i] & mask] - i
        near_count, total = near_count + (remaining > radius), total + (remaining > 0)
        expiries[words[i] & mask], prefix_counts[i + 1] = i + 2 * radius + 1, total
    for slot in range(len(counters)):
        expiries[slot] = 0
    return near_count > _FREQUENT_REPEAT_FRACTION * size


@inline
def is_clipping_possible(loss: float, contexts: ContextWords, clip_threshold: float) -> bool:
    """Test cheaply for the worst case, in which all repeats are of one word."""
    size, repeats = contexts.size, contexts.max_repeats
    return loss * (size + repeats * (repeats + 1)) > clip_threshold * size


@inline
def compute_mean_multiplicity(contexts: ContextWords) -> float:
    """Return the mean, over the entries of `contexts.words`, of how often that word occurs."""
    total = 0
    for i in scalar_range(0, contexts.size, 1):
        slot = contexts.words[i] & contexts.mask
        total += 2 * contexts.counters[slot] + 1
        contexts.counters[slot] += 1
    for i in scalar_range(0, contexts.size, 1):
        contexts.counters[contexts.words[i] & contexts.mask] = 0
    return total / contexts.size
