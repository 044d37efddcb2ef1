"""The two-dimensional layout of a model, by t-SNE on its exact nearest neighbors."""

from itertools import count

import numpy as np
from openTSNE import TSNE
from openTSNE.affinity import PerplexityBasedNN
from openTSNE.nearest_neighbors import PrecomputedNeighbors

from fastw2v.progress import Progress, ProgressCallback
from fastw2v.queries.all_pairs import find_all_neighbors
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.plotting import project_pca
from fastw2v.system.blas import get_blas_thread_count

# The usual settings of t-SNE (van der Maaten 2014), with three neighbors per unit of perplexity.
_MAX_NEIGHBOR_COUNT = 90
_MIN_POINTS_PER_THREAD = 5000  # with fewer, OpenMP's barriers dominate on a busy machine
_INITIAL_SCALE = 1e-4
_ITERATIONS_PER_REPORT = 25  # each report also evaluates the loss


def compute_layout(
    matrix: NormalizedMatrix, rows: np.ndarray, seed: int, progress_callback: ProgressCallback
) -> np.ndarray:
    """Return coordinates of shape (len(rows), 2). `rows` are all the valid rows of `matrix`."""
    neighbor_count = min(_MAX_NEIGHBOR_COUNT, len(rows) - 1)
    neighbors = np.empty((len(rows), neighbor_count), np.int64)
    cosines = np.empty(neighbors.shape)
    results = find_all_neighbors(matrix, neighbor_count, None, None, progress_callback)
    for index, (_, neighbor_rows, scores) in enumerate(results):
        neighbors[index], cosines[index] = neighbor_rows, scores
    graph = PrecomputedNeighbors(rows.searchsorted(neighbors), np.sqrt(2 - 2 * cosines))
    thread_count = min(get_blas_thread_count(), 1 + len(rows) // _MIN_POINTS_PER_THREAD)
    affinities = PerplexityBasedNN(
        knn_index=graph, perplexity=neighbor_count / 3, n_jobs=thread_count
    )

    # Starting from principal components preserves the global structure. Jitter separates ties.
    initial_points, _ = project_pca(matrix.compute_unit_vectors(rows).astype(np.float32))
    initial_points /= max(initial_points[:, 0].std(), 1e-6)
    jitter = np.random.default_rng(seed).normal(0, 0.01, initial_points.shape)

    iterations = count(0, _ITERATIONS_PER_REPORT)

    def report_progress(*_: object) -> None:
        total = tsne.early_exaggeration_iter + tsne.n_iter
        progress_callback(Progress("layout", next(iterations), total, "iterations"))

    tsne = TSNE(
        n_jobs=thread_count, callbacks=report_progress, callbacks_every_iters=_ITERATIONS_PER_REPORT
    )
    report_progress()
    initialization = _INITIAL_SCALE * (initial_points + jitter)
    return np.array(tsne.fit(affinities=affinities, initialization=initialization))
