"""Spherical k-means: each word is assigned to the center with the highest cosine."""

import logging
import math

import numpy as np
from numpy.typing import ArrayLike

from fastw2v.config.base import OptionSpec
from fastw2v.config.queries import KMeansSettings
from fastw2v.errors import SettingError
from fastw2v.progress import Progress, ProgressCallback
from fastw2v.queries.normalized_matrix import NormalizedMatrix, normalize_rows
from fastw2v.system.blas import (
    block_fork,
    get_blas_thread_count,
    iter_until_cancelled,
    limit_blas_threads,
    map_blas_jobs,
)

log = logging.getLogger(__name__)

_SHARD_ALIGNMENT = 4096  # rows; makes the block boundaries independent of the thread count
_MIN_SAMPLE_SIZE = 10_000  # rows from which the initial centers are drawn
_SEQUENTIAL_CENTER_COUNT = 128  # initial centers that are selected one at a time
_CONVERGENCE_TOLERANCE = 0.001  # the fraction of rows that may change cluster in the last iteration


def run_kmeans(
    matrix: NormalizedMatrix, k: int, settings: KMeansSettings, progress_callback: ProgressCallback
) -> np.ndarray:
    """Return each row's cluster in `range(k)`. Clusters are numbered by their first rows."""
    is_valid, row_count = matrix.get_inverse_norms() > 0, matrix.row_count
    k = OptionSpec(int, "", limits=(1, int(is_valid.sum()))).validate_value("clusters", k)
    if not is_valid.all():
        log.warning("%d all-zero or NaN vectors are assigned to cluster 0", (~is_valid).sum())
    rng = np.random.default_rng(settings.seed)
    sample_rows = rng.permutation(np.flatnonzero(is_valid))[: max(_MIN_SAMPLE_SIZE, 3 * k)]
    sample = matrix.compute_unit_vectors(np.sort(sample_rows)).astype(np.float32)
    with limit_blas_threads():  # BLAS threads would stall on each of the many small products
        centers = _initialize_centers(sample, k, rng, max_scores=4 * matrix.tile_size)
    del sample
    labels, total = np.full(row_count, -1), settings.iterations * row_count
    for iteration in range(1, settings.iterations + 1):
        previous_labels = labels
        labels, cosines, sums = _assign_clusters(matrix, centers)
        sizes = np.bincount(labels[is_valid], minlength=k)
        if not sizes.all():
            _fill_empty_clusters(matrix, labels, cosines, sums, sizes)
        centers = normalize_rows(sums).astype(np.float32)
        progress_callback(Progress("clustering", iteration * row_count, total, "words"))
        if np.mean(labels != previous_labels) <= _CONVERGENCE_TOLERANCE:
            break
    first_rows = np.unique(labels[is_valid], return_index=True)[1]
    return np.where(is_valid, np.argsort(np.argsort(first_rows))[labels], 0)


def compute_cluster_directions(
    matrix: NormalizedMatrix, assignments: ArrayLike, is_centered: bool
) -> np.ndarray:
    """Return the mean unit vector of each cluster; if `is_centered`, less that of all rows.

    The means of texts share a long component, whose nearest words would describe every cluster.
    """
    clusters = np.asarray(assignments)
    if clusters.shape != (matrix.row_count,) or clusters.dtype.kind != "i" or clusters.min() < 0:
        raise SettingError("clusters must have an integer from 0 for each word, as cluster() does")
    sums = np.zeros((clusters.max() + 1, matrix.dim))
    for block in matrix.iter_blocks(_SHARD_ALIGNMENT):
        block_clusters = clusters[block.start : block.start + len(block.values)]
        _add_to_clusters(sums, block_clusters, block.compute_unit_vectors())
    sizes = np.bincount(clusters, matrix.get_inverse_norms() > 0)
    means = sums / np.maximum(sizes, 1)[:, None]
    if is_centered and np.count_nonzero(sizes) > 1:
        means[sizes > 0] -= sums.sum(axis=0) / sizes.sum()
    return means


def _add_to_clusters(sums: np.ndarray, clusters: np.ndarray, vectors: np.ndarray) -> None:
    order = np.argsort(clusters, kind="stable")
    present, offsets = np.unique(clusters[order], return_index=True)
    sums[present] += np.add.reduceat(vectors[order], offsets)


def _initialize_centers(
    points: np.ndarray, k: int, rng: np.random.Generator, max_scores: int
) -> np.ndarray:
    """Return `k` of `points` by greedy k-means++: each is the lowest-cost one of several samples.

    With many centers, one more barely changes the distances, so several are selected per step,
    from two samples each. `max_scores` bounds the number selected per step times `len(points)`.
    """
    selected = [int(rng.integers(len(points)))]
    with block_fork():
        distances = 1 - points @ points[selected[0]]  # cosine distance to the nearest center
    while len(selected) < k:
        center_count, trial_count = 1, 2 + int(np.log(k))
        if len(selected) >= _SEQUENTIAL_CENTER_COUNT:
            center_count = min(
                len(selected) // 32, k - len(selected), 1 + max_scores // len(points)
            )
            trial_count = 2
        cumulative = np.cumsum(np.maximum(distances, 1e-12), dtype=np.float64)
        trials = np.searchsorted(
            cumulative, rng.random(center_count * trial_count) * cumulative[-1]
        )
        with block_fork():
            cosines = points[trials] @ points.T
        trial_distances = np.minimum(distances, np.subtract(1, cosines, out=cosines), out=cosines)
        costs = trial_distances.sum(axis=1).reshape(center_count, trial_count)
        best = costs.argmin(axis=1) + trial_count * np.arange(center_count)
        selected += dict.fromkeys(trials[best].tolist())
        distances = trial_distances[best].min(axis=0)
    return points[selected]


def _assign_clusters(
    matrix: NormalizedMatrix, centers: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's nearest center, its cosine to it, and each cluster's unit-vector sum."""
    row_count = matrix.row_count
    labels, best_cosines = np.empty(row_count, np.intp), np.empty(row_count, np.float32)
    shard_size = (
        math.ceil(row_count / get_blas_thread_count() / _SHARD_ALIGNMENT) * _SHARD_ALIGNMENT
    )
    max_rows = min(_SHARD_ALIGNMENT, matrix.tile_size // len(centers))

    def assign_shard(first_row: int) -> np.ndarray:
        sums = np.zeros(centers.shape)
        blocks = matrix.iter_blocks(max_rows, first_row=first_row, stop=first_row + shard_size)
        for block in iter_until_cancelled(blocks):
            rows = slice(block.start, block.start + len(block.values))
            unit_vectors = block.compute_unit_vectors()
            with block_fork():
                cosines = unit_vectors @ centers.T
            labels[rows] = nearest = cosines.argmax(axis=1)
            maxima = cosines[np.arange(len(nearest)), nearest]
            best_cosines[rows] = np.where(block.inverse_norms > 0, maxima, np.inf)
            _add_to_clusters(sums, nearest, unit_vectors)
        return sums

    shard_sums = map_blas_jobs(assign_shard, range(0, row_count, shard_size))
    return labels, best_cosines, np.sum(shard_sums, axis=0)


def _fill_empty_clusters(
    matrix: NormalizedMatrix,
    labels: np.ndarray,
    cosines: np.ndarray,
    sums: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Move into each empty cluster the row with the lowest cosine that is not alone in its own."""
    outliers = (row for row in np.argsort(cosines, kind="stable") if sizes[labels[row]] > 1)
    for cluster, row in zip(np.flatnonzero(sizes == 0), outliers, strict=False):
        sums[cluster] = matrix.compute_unit_vectors([row])[0]
        sums[labels[row]] -= sums[cluster]
        sizes[labels[row]] -= 1
        labels[row] = cluster
