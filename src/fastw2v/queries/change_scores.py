"""How much each word moved between two aligned models, in standard deviations of the noise.

A plain cosine distance mostly measures how poorly a word is estimated. Two steps remove that: the
distance is measured along the leading principal components, and it is compared with the distance
of words with a similar count and neighborhood. benchmarks/comparison.py measures each step.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastw2v.queries.alignment import fit_rotation
from fastw2v.queries.normalized_matrix import NormalizedMatrix, normalize_rows
from fastw2v.queries.search import find_nearest_neighbors
from fastw2v.queries.terms import Query

# A component is weighted by its variance, up to that of the component with this rank, so that one
# dominant component cannot determine every distance.
_MAX_WEIGHT_RANK = 5
_DENSITY_NEIGHBOR_COUNT = 10
_MAX_DENSITY_CANDIDATES = 20_000  # keeps the time linear in the vocabulary size
# Half the distance between two seeds. It is added before a logarithm, so that rounding errors do
# not score high when most vectors are equal, as after --freeze.
_DISTANCE_OFFSET = 0.01
# The spread of log distances between halves of a corpus. Between seeds the estimate is lower, but
# the tail is as long.
_MIN_SPREAD = 0.3
_NORMAL_MAD = 0.6745  # the median absolute value of a standard normal variable


class ChangeScores(NamedTuple):
    scores: np.ndarray  # approximately standard normal for unchanged words
    distances: np.ndarray  # cosine distances along the weighted components


def average_runs(runs: Iterable[np.ndarray]) -> np.ndarray:
    """Return unit vectors: the mean of the float32 matrices `runs`, centered and aligned."""
    centered_runs = (_center_vectors(run) for run in runs)
    total = next(centered_runs)
    for run in centered_runs:
        total += run @ fit_rotation(run, total)
    return normalize_rows(total)


def _center_vectors(vectors: np.ndarray) -> np.ndarray:
    unit_vectors = normalize_rows(vectors.copy())
    unit_vectors -= unit_vectors.mean(axis=0, dtype=np.float64)
    return normalize_rows(unit_vectors)


def compute_change_scores(old: np.ndarray, new: np.ndarray, counts: np.ndarray) -> ChangeScores:
    """Score the rows of `old` and `new`, from `average_runs`. `counts` has shape (2, rows)."""
    old, new = weight_components(old, new)
    distances = compute_distances(old, new)
    log_counts = -np.log(np.mean(1 / counts, axis=0))  # the rarer side dominates the noise
    # A word with close neighbors has specific contexts, which determine its vector precisely.
    radii = np.minimum(_compute_neighborhood_radii(old), _compute_neighborhood_radii(new))
    covariates = [log_counts, log_counts**2, np.log(radii + _DISTANCE_OFFSET)]
    return ChangeScores(standardize_distances(distances, covariates), distances)


def weight_components(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return unit vectors on the shared principal components, each weighted by its variance.

    Noise is spread over all components, and differences of meaning lie in the leading ones.
    """
    new = new @ fit_rotation(new, old)
    total = old + new
    variances, components = np.linalg.eigh(total.T @ total)
    projection = components * np.minimum(variances, variances[-_MAX_WEIGHT_RANK:][0])
    return normalize_rows(old @ projection), normalize_rows(new @ projection)


def compute_distances(old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """Return the cosine distance of each pair of unit vectors, after Procrustes alignment."""
    return np.maximum(1 - np.vecdot(old, new @ fit_rotation(new, old)), 0).astype(np.float64)


def standardize_distances(distances: np.ndarray, covariates: list[np.ndarray]) -> np.ndarray:
    """Return robust z-scores of the residuals of the log `distances` on `covariates`."""
    design = np.column_stack([np.ones(len(distances)), *covariates])
    log_distances = np.log(distances + _DISTANCE_OFFSET)
    residuals = log_distances - design @ np.linalg.lstsq(design, log_distances)[0]
    residuals -= np.median(residuals)
    return residuals / max(float(np.median(np.abs(residuals))) / _NORMAL_MAD, _MIN_SPREAD)


def compute_count_deviation(counts: np.ndarray) -> float:
    """Return the typical difference of a word's two `counts`, relative to sampling error.

    It is 1 if the two corpora are random samples of the same text.
    """
    totals, fraction = counts.sum(axis=0), counts[0].sum() / counts.sum()
    z_scores = (counts[0] - totals * fraction) / np.sqrt(totals * fraction * (1 - fraction))
    return float(np.median(np.abs(z_scores))) / _NORMAL_MAD


def _compute_neighborhood_radii(vectors: np.ndarray) -> np.ndarray:
    """Return each row's mean cosine distance to its nearest neighbors; 1 for a zero row."""
    matrix, radii = NormalizedMatrix(vectors), np.ones(len(vectors))
    rows = np.flatnonzero(matrix.get_inverse_norms())
    if len(rows) > 1:
        queries = [Query([row], excluded_rows=[row]) for row in rows.tolist()]
        candidates = rows[:_MAX_DENSITY_CANDIDATES]
        hits = find_nearest_neighbors(matrix, queries, _DENSITY_NEIGHBOR_COUNT, "add", candidates)
        radii[rows] = [1 - sum(cosines) / len(cosines) for _, cosines in hits]
    return radii
