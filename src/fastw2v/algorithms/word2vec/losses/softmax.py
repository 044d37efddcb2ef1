"""The full softmax: the exact cross-entropy over the whole vocabulary."""

import logging
import math
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.losses.base import Loss
from fastw2v.algorithms.word2vec.step import Step
from fastw2v.config.training import Word2VecSettings
from fastw2v.jit.compile import inline, jit_methods
from fastw2v.jit.elementary import compute_log, compute_negative_exp
from fastw2v.jit.rows import MatrixView
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    broadcast_short,
    load_short,
    reduce_max,
    select_if_less,
    store_short,
    sum_lanes,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import Pointer, offset_pointer

log = logging.getLogger(__name__)

_PADDING_SCORE = -1e30  # for the lanes past the last word
_LARGE_VOCABULARY = 1000
# Seconds per value of an output row on a core with AVX2: to compute with it for one input, and to
# load it from cache or from memory.
_COMPUTE_SECONDS, _CACHE_LOAD_SECONDS, _MEMORY_LOAD_SECONDS = 6e-11, 1e-10, 6e-10
_MAX_CACHED_VALUES = 10**6
_SECONDS_PER_UNIT = {"days": 86400, "hours": 3600, "minutes": 60}


class SoftmaxLoss(Loss):
    def __init__(self, counts: np.ndarray, settings: Word2VecSettings) -> None:
        self.row_count = self.max_targets = len(counts)
        self.untrained_loss = math.log(len(counts))

    def estimate_target_counts(self, center_counts: np.ndarray) -> np.ndarray:
        return np.full(self.row_count, center_counts.sum())

    def create_kernel(self, outputs: MatrixView) -> Any:
        return SoftmaxKernel(outputs, self.row_count)


@jit_methods
class SoftmaxKernel(NamedTuple):
    """Every word is a target. The center word is first, so labels are unused."""

    outputs: MatrixView
    word_count: int

    def add_targets(
        self, word: int, key: int, step_index: int, rows: Pointer, labels: Pointer, ids: Pointer
    ) -> int:
        for target in range(self.word_count):
            rows[target], ids[target] = self.outputs.get_row_address(target), target
        rows[0], rows[word] = rows[word], rows[0]
        ids[0], ids[word] = word, 0
        return self.word_count

    def compute_gradients(self, step: Step) -> Any:
        loss = broadcast_short(0.0)
        for i in scalar_range(0, step.input_count, 1):
            scores = offset_pointer(step.scores, i * step.score_stride)
            loss = loss + _compute_softmax_gradients(scores, step.target_count, step.learning_rate)
        return broadcast_short(1.0), loss * (1 / SHORT_LANES)


@inline
def _compute_softmax_gradients(scores: Pointer, count: int, learning_rate: Any) -> Any:
    """Replace one input's `scores` with gradients, and return its loss in every lane."""
    center_score = scores[0]
    store_short(offset_pointer(scores, count), broadcast_short(_PADDING_SCORE))
    maxima = load_short(scores)
    for start in scalar_range(SHORT_LANES, count, SHORT_LANES):
        values = load_short(offset_pointer(scores, start))
        maxima = select_if_less(maxima, values, values, maxima)
    max_score, total = reduce_max(maxima), broadcast_short(0.0)
    for start in scalar_range(0, count, SHORT_LANES):
        exponentials = compute_negative_exp(max_score - load_short(offset_pointer(scores, start)))
        store_short(offset_pointer(scores, start), exponentials)
        total = total + exponentials
    partition = sum_lanes(total)
    for start in scalar_range(0, count, SHORT_LANES):
        gradients = offset_pointer(scores, start)
        store_short(gradients, load_short(gradients) * (-learning_rate / partition))
    scores[0] += learning_rate
    return compute_log(broadcast_short(partition)) + (max_score - center_score)


def warn_about_softmax_cost(
    word_count: int, step_count: float, input_count: float, dim: int
) -> None:
    """Log the estimated processor time of `step_count` steps, if the vocabulary is large."""
    if word_count <= _LARGE_VOCABULARY:
        return
    value_count = word_count * dim
    load_seconds = (
        _CACHE_LOAD_SECONDS if value_count <= _MAX_CACHED_VALUES else _MEMORY_LOAD_SECONDS
    )
    log.warning(
        "--loss softmax scores all %s words for each prediction, which will take roughly %s "
        "of processor time.\n--loss negative, nce and hierarchical score only a few; "
        "--max-vocab makes the vocabulary smaller",
        f"{word_count:,}",
        _format_duration(
            step_count * value_count * (load_seconds + input_count * _COMPUTE_SECONDS)
        ),
    )


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in _SECONDS_PER_UNIT.items():
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
