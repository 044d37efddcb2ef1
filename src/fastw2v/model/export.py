"""The vectors that each value of --export computes from the trained matrices."""

from collections.abc import Callable, Sequence

import numpy as np

from fastw2v.model.blend import (
    Blend,
    RecommendationBlend,
    SubwordBlend,
    compute_popularity,
    set_popularity,
    zero_untrained_rows,
)
from fastw2v.model.ngrams import SparseNgrams
from fastw2v.model.state import InputSpace
from fastw2v.system.blas import limit_blas_threads

# Lower than in a new run, whose whitened vectors have shorter means.
# See benchmarks/extending_baskets.py.
INIT_NEIGHBOR_WEIGHT = 2.0


def compute_export(
    get_matrix: Callable[[str], np.ndarray],
    export: str,
    words: Sequence[str],
    counts: np.ndarray,
    ngrams: SparseNgrams | None,
    input_space: InputSpace,
    neighbor_means: np.ndarray | None,
) -> tuple[np.ndarray | Blend, SparseNgrams | None]:
    """Return the vectors that `export` names, and `ngrams` mapped to the same space.

    `get_matrix` returns a matrix by name. With --init, `counts` include the pretrained counts.
    """
    if export == input_space.export:  # applying it again would move the pretrained words
        return _refresh_popularity(get_matrix("input"), counts, input_space, neighbor_means), ngrams
    if ngrams and export == "blend":
        blend = SubwordBlend(get_matrix("input"), get_matrix("output"), counts)
        return blend, blend.transform_ngrams(ngrams, words)
    inputs = get_matrix("input")
    if export == "blend":
        return Blend(inputs, get_matrix("output"), counts), ngrams
    if export == "recommend":
        return RecommendationBlend(inputs, get_matrix("output"), counts, neighbor_means), ngrams
    if export == "input":
        return inputs, ngrams
    # A new array, since the training state may still be checkpointed.
    vectors = inputs + get_matrix("output") if export == "sum" else get_matrix(export).copy()
    return zero_untrained_rows(vectors, inputs), ngrams


def _refresh_popularity(
    inputs: np.ndarray, counts: np.ndarray, space: InputSpace, neighbor_means: np.ndarray | None
) -> np.ndarray:
    """Return `inputs`, or for "recommend" a copy with unit length and the current popularity."""
    if space.popularity_axis is None:
        return inputs
    vectors = inputs + (0 if neighbor_means is None else INIT_NEIGHBOR_WEIGHT * neighbor_means)
    with limit_blas_threads():
        vectors = set_popularity(vectors, space.popularity_axis, compute_popularity(counts))
    if space.is_frozen is not None:
        vectors[space.is_frozen] = inputs[space.is_frozen]
    return zero_untrained_rows(vectors, inputs)


def compute_export_order(counts: np.ndarray, pretrained_counts: np.ndarray) -> np.ndarray:
    """Return the row indices in descending order of `counts + pretrained_counts`."""
    return np.argsort(-(counts + pretrained_counts), kind="stable")
