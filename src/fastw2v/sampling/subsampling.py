"""Subsampling of frequent words (Mikolov et al. 2013)."""

import numpy as np

from fastw2v.sampling.random import UINT32_MASK

# Each epoch advances a token's two 32-bit random numbers by these fractions of their range, 1 - 1/φ
# and √2 - 1. This low-discrepancy sequence spreads its window radii and keep decisions evenly over
# a few epochs, which independent samples would do only on average.
EPOCH_INCREMENT = 0x61C88647_6A09E667


def compute_keep_probabilities(counts: np.ndarray, sample: float) -> np.ndarray:
    """Return sqrt(t/f) + t/f per word, as word2vec.c does, for t = `sample` and frequency f."""
    if sample == 0:
        return np.ones(len(counts))
    ratio = sample * counts.sum() / np.maximum(counts, 1)
    return np.minimum(np.sqrt(ratio) + ratio, 1)


def compute_keep_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Return uint32 thresholds: a token is kept if 32 random bits are at most its word's.

    The last threshold applies to all remaining words, which are always kept.
    """
    subsampled_ids = np.flatnonzero(probabilities < 1)
    size = subsampled_ids[-1] + 1 if len(subsampled_ids) else 0
    return (np.append(probabilities[:size], 1) * UINT32_MASK).astype(np.uint32)
