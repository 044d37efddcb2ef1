"""The baseline for recommendations: counts of the items that training baskets have in common."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from fastw2v.errors import SettingError

try:
    from scipy import sparse
except ImportError:
    raise SettingError(
        '--baseline needs SciPy; in fastw2v\'s directory, run: pip install ".[sklearn]"'
    ) from None

_MAX_BATCH_SCORES = 1 << 22


def build_basket_matrix(baskets: Sequence[list[int]], item_count: int) -> sparse.csr_array:
    """Return the binary basket-by-item matrix of `baskets`, whose items are distinct."""
    items = np.fromiter(chain.from_iterable(baskets), np.int32)
    offsets = np.cumsum([0, *map(len, baskets)])
    shape = len(baskets), item_count
    return sparse.csr_array((np.ones(len(items), np.float32), items, offsets), shape)


def find_cooccurrence_hits(
    training: sparse.csr_array,
    contexts: sparse.csr_array,
    targets: np.ndarray,
    popularity_order: np.ndarray,
    top: int,
) -> np.ndarray:
    """Return whether each of `targets` is among the `top` items for its row of `contexts`.

    An item scores the sum, over the context items, of the fraction of their `training` baskets
    that contain it. `popularity_order` holds the candidates; the earlier one wins a tie.
    """
    columns = np.full(training.shape[1], -1)
    columns[popularity_order] = np.arange(len(popularity_order))
    cases = np.flatnonzero(columns[targets] >= 0)
    contexts, is_hit = contexts[cases], np.zeros(len(targets), bool)
    items = np.unique(contexts.indices)
    context_baskets = training[:, items].T.tocsr()
    counts = context_baskets @ training[:, popularity_order]
    weights = contexts[:, items] * (1 / np.maximum(context_baskets.sum(axis=1, dtype=float), 1))
    weights, counts = weights.tocsr(), counts.astype(float)
    excluded = contexts[:, popularity_order]
    batch_size = 1 + _MAX_BATCH_SCORES // max(len(popularity_order), 1)
    for start in range(0, len(cases), batch_size):
        batch = slice(start, start + batch_size)
        scores = (weights[batch] @ counts).toarray()
        scores[excluded[batch].nonzero()] = -1
        target_columns = columns[targets[cases[batch]], None]
        target_scores = np.take_along_axis(scores, target_columns, axis=1)
        is_ahead = (scores == target_scores) & (np.arange(scores.shape[1]) < target_columns)
        is_ahead |= scores > target_scores
        is_hit[cases[batch]] = np.count_nonzero(is_ahead, axis=1) < top
    return is_hit
