"""Noise-contrastive estimation, with the partition function fixed at 1 (Mnih and Teh 2012).

With the score s = input · output - log V, K noise words and the noise distribution q,

    P(data) = exp(s) / (exp(s) + K q(w)) = σ(input · output - log(V K q(w)))

which is the logistic loss after subtracting a per-target offset from each score.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.losses.logistic import compute_logistic_gradients
from fastw2v.algorithms.word2vec.losses.negative import NegativeSamplingLoss
from fastw2v.algorithms.word2vec.step import Step, replace_labels
from fastw2v.config.training import Word2VecSettings
from fastw2v.jit.compile import jit_methods
from fastw2v.jit.rows import MatrixView, prefetch_row_start
from fastw2v.jit.simd.floats import SHORT_LANES, load_short, store_short
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import Pointer, get_pointer, offset_pointer
from fastw2v.sampling.noise import NoiseSampler, create_noise_sampler


class NceLoss(NegativeSamplingLoss):
    def __init__(self, counts: np.ndarray, settings: Word2VecSettings) -> None:
        super().__init__(counts, settings)
        noise_odds = len(counts) * settings.negative * self._noise_probabilities  # when untrained
        self._offsets = np.log(np.where(noise_odds > 0, noise_odds, 1)).astype(np.float32)
        self.untrained_loss += math.log1p(noise_odds.max())

    def create_kernel(self, outputs: MatrixView) -> Any:
        signs = np.full(self._negative_count + SHORT_LANES, -1, np.float32)
        signs[0] = 1
        noise = create_noise_sampler(self._alias_table, self._negative_count)
        return NceKernel(outputs, noise, self._offsets, signs)


@jit_methods
class NceKernel(NamedTuple):
    """A target's label is its offset. The center word is first, and may also be drawn as noise."""

    outputs: MatrixView
    noise: NoiseSampler
    offsets: np.ndarray  # log(V K q) per word
    signs: np.ndarray  # 1, followed by -1 for each noise word and each padding lane

    def add_targets(
        self, word: int, key: int, step_index: int, rows: Pointer, labels: Pointer, ids: Pointer
    ) -> int:
        offsets = get_pointer(self.offsets, 0)
        start = self.noise.sample_noise_set(key, step_index, self.outputs)
        noise_words = get_pointer(self.noise.words, start)
        noise_rows = get_pointer(self.noise.rows, start)
        rows[0], labels[0], ids[0] = self.outputs.get_row_address(word), offsets[word], word
        prefetch_row_start(rows[0])
        for k in scalar_range(0, self.noise.size, 1):
            rows[k + 1], labels[k + 1] = noise_rows[k], offsets[noise_words[k]]
            ids[k + 1] = noise_words[k]
        return 1 + self.noise.size

    def compute_gradients(self, step: Step) -> Any:
        for start in scalar_range(0, step.target_count, SHORT_LANES):
            offsets = load_short(offset_pointer(step.labels, start))
            scores = offset_pointer(step.scores, start)
            for _ in scalar_range(0, step.input_count, 1):
                store_short(scores, load_short(scores) - offsets)
                scores = offset_pointer(scores, step.score_stride)
        return compute_logistic_gradients(
            replace_labels(step, get_pointer(self.signs, 0)), 1.0, 0.0
        )
