"""Negative sampling (Mikolov et al. 2013)."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.losses.base import Loss
from fastw2v.algorithms.word2vec.losses.logistic import compute_logistic_gradients
from fastw2v.algorithms.word2vec.step import Step
from fastw2v.config.training import Word2VecSettings
from fastw2v.jit.compile import jit_methods
from fastw2v.jit.rows import MatrixView, prefetch_row_start
from fastw2v.jit.simd.floats import broadcast_short, store_short
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import (
    BLOCK_LENGTH,
    Pointer,
    copy_block,
    get_pointer,
    is_in_block,
    offset_pointer,
)
from fastw2v.sampling.noise import (
    NoiseSampler,
    build_alias_table,
    compute_noise_distribution,
    create_noise_sampler,
)


class NegativeSamplingLoss(Loss):
    def __init__(self, counts: np.ndarray, settings: Word2VecSettings) -> None:
        probabilities = compute_noise_distribution(counts, settings.noise_exponent)
        self._noise_probabilities, self._negative_count = probabilities, settings.negative
        self._noise_weight = float(settings.noise_weight or 1)
        self._score_offset = float(settings.score_offset or 0)
        self._alias_table = build_alias_table(probabilities)
        self.row_count, self.max_targets = len(counts), 1 + settings.negative
        self.target_multiplicity = 1 + (settings.negative - 1) * float(probabilities.max())
        self.untrained_loss = self.max_targets * math.log(2) - self._score_offset

    def estimate_target_counts(self, center_counts: np.ndarray) -> np.ndarray:
        noise_count = center_counts.sum() * self._negative_count
        return center_counts + noise_count * self._noise_probabilities

    def create_kernel(self, outputs: MatrixView) -> Any:
        noise = create_noise_sampler(self._alias_table, self._negative_count)
        return NegativeSamplingKernel(outputs, noise, self._noise_weight, self._score_offset)


@jit_methods
class NegativeSamplingKernel(NamedTuple):
    """Classifies the center word against noise words, skipping any that equal it."""

    outputs: MatrixView
    noise: NoiseSampler
    noise_weight: float
    score_offset: float

    def add_targets(
        self, word: int, key: int, step_index: int, rows: Pointer, labels: Pointer, ids: Pointer
    ) -> int:
        center_row = self.outputs.get_row_address(word)
        prefetch_row_start(center_row)
        rows[0], labels[0], ids[0] = center_row, 1, word
        start = self.noise.sample_noise_set(key, step_index, self.outputs)
        has_center = False
        for k in scalar_range(0, self.noise.size, BLOCK_LENGTH):
            noise_words = get_pointer(self.noise.words, start + k)
            has_center |= is_in_block(word, noise_words)
            copy_block(noise_words, offset_pointer(ids, 1 + k))
            copy_block(get_pointer(self.noise.rows, start + k), offset_pointer(rows, 1 + k))
            store_short(offset_pointer(labels, 1 + k), broadcast_short(-1.0))
        if not has_center:
            return 1 + self.noise.size
        count = 1
        for k in scalar_range(1, 1 + self.noise.size, 1):
            rows[count], ids[count] = rows[k], ids[k]
            count += ids[count] != word
        return count

    def compute_gradients(self, step: Step) -> Any:
        return compute_logistic_gradients(step, self.noise_weight, self.score_offset)
