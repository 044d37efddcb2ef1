"""The vectors of --export blend and recommend, which combine the input and output matrices.

W and C are the centered input and output vectors. With A the least-squares map from C to W, the
blend is W + 0.7 C A: the two have different noise, which partly cancels. Its top principal axes,
which would dominate every cosine, are shortened, except those above an eigengap. `recommend` also
whitens the vectors, adds the mean vector of each item's basket neighbors, and stores its popularity
as its unit vector's projection on one axis.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastw2v.model.ngrams import SparseNgrams
from fastw2v.system.blas import limit_blas_threads, map_deterministic_blas_jobs

# Chosen by the hit rates of benchmarks/defaults.py.
_MEAN_POPULARITY, _POPULARITY_SLOPE, _MAX_POPULARITY = 0.55, 0.045, 0.9
# Chosen by the hit rates of benchmarks/recommender.py. The floor, a fraction of the mean variance,
# keeps whitening from amplifying the rounding errors on unused axes.
NEIGHBOR_WEIGHT, MIN_WHITENED_VARIANCE = 12.0, 0.1
_FITTED_ROW_COUNT = 20_000  # the relation is exact, so any `dim` independent rows would do

# These and the output weight are chosen by the scores of benchmarks/defaults.py.
_WEIGHT_EXPONENT, _SHORTENED_AXIS_FRACTION = 0.75, 0.08
_MIN_AXIS_SCALE = 0.5
# The multiple of the weighted mean input vector that is added to the centered rows. --init needs a
# common direction, of either sign. From -0.5 to -1 scores best; see benchmarks/blend.py.
MEAN_MULTIPLE = -0.6
# Variance ratios of consecutive principal axes, between which shortening fades out. On English the
# largest is about 1.2; k topics give one of up to 7 after axis k - 1. See benchmarks/blend.py.
_EIGENGAP_RANGE = 1.25, 1.5
_FITTED_WORD_COUNT = 20_000  # the most frequent
_RIDGE = 1e-4  # of the mean variance, for axes along which C is almost constant
_BLOCK_VALUE_COUNT, _MOMENT_SHARD_COUNT = 1 << 17, 4


def zero_untrained_rows(exported: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Zero, in place, the rows of `exported` whose row of `inputs` is zero, and so is untrained."""
    exported[~inputs.any(axis=1)] = 0
    return exported


class Blend:
    """A lazily computed matrix, so that writing it needs no third matrix in memory.

    Rows are always computed in the same blocks, on one BLAS thread, and so are bit-identical.
    """

    _adds_mean, _output_weight = True, 0.7

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray, counts: np.ndarray) -> None:
        self._inputs, self._outputs, self.shape = inputs, outputs, inputs.shape
        self._block_size = max(_BLOCK_VALUE_COUNT // inputs.shape[1], 256)
        self._cached_block = -1, inputs[:0]
        words = np.argsort(-counts, kind="stable")[:_FITTED_WORD_COUNT]
        weights = counts[words] ** _WEIGHT_EXPONENT
        self._fit_sample = words, np.sqrt(weights / weights.sum()).astype(np.float32)
        mean, covariance = self._compute_moments(*self._fit_sample)
        with limit_blas_threads():
            blend_map = _fit_blend_map(covariance, self._output_weight)
            variances, axes = np.linalg.eigh(blend_map.T @ covariance @ blend_map)
            scales, separations = _analyze_spectrum(
                np.maximum(variances, _compute_ridge(covariance))
            )
            topic_axes = np.flatnonzero(separations)
            origin = np.zeros(len(axes))
            if len(topic_axes):
                origin[topic_axes] = self._fit_sphere_center(mean, blend_map @ axes[:, topic_axes])
            blend_map = blend_map @ (axes * scales) @ axes.T
            shift = self._adds_mean * MEAN_MULTIPLE * mean[: self.shape[1]] - mean @ blend_map
            self._shift = (shift - axes @ (origin * separations * scales)).astype(np.float32)
        self._shortest_axis = axes[:, 0].astype(np.float32)
        self._maps = np.split(blend_map.astype(np.float32), 2)

    def __len__(self) -> int:
        return len(self._inputs)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        ids = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        result = np.empty((len(ids), self.shape[1]), np.float32)
        if not len(ids):
            return result
        order = np.argsort(ids, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(ids[order] // self._block_size)) + 1)
        cached_start, cached_block = self._cached_block

        def fill_block(positions: np.ndarray) -> None:
            start = ids[positions[0]] // self._block_size * self._block_size
            block = cached_block if cached_start == start else self._export_block(start)
            result[positions] = block[ids[positions] - start]
            if positions is groups[-1]:
                self._cached_block = start, block

        map_deterministic_blas_jobs(fill_block, groups)
        return result

    def overwrite_inputs(self) -> np.ndarray:
        """Compute the whole matrix in place of the input vectors, and return it."""

        def overwrite_block(start: int) -> None:
            self._inputs[start : start + self._block_size] = self._export_block(start)

        map_deterministic_blas_jobs(overwrite_block, range(0, len(self), self._block_size))
        return self._inputs

    def _export_block(self, start: int) -> np.ndarray:
        rows = slice(start, start + self._block_size)
        return zero_untrained_rows(self._compute_block(rows), self._inputs[rows])

    def _compute_block(self, rows: slice | np.ndarray) -> np.ndarray:
        block = self._inputs[rows] @ self._maps[0]
        block += self._outputs[rows] @ self._maps[1]
        block += self._shift
        return block

    def _compute_moments(
        self, words: np.ndarray, sqrt_weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted mean and covariance of the rows [input, output]."""
        size, starts = 2 * self.shape[1], range(0, len(words), self._block_size)

        def sum_shard(shard: int) -> np.ndarray:
            total = np.zeros((size + 1, size))
            for start in starts[shard::_MOMENT_SHARD_COUNT]:
                block = slice(start, start + self._block_size)
                ids, scales = words[block], sqrt_weights[block]
                rows = np.hstack([self._inputs[ids], self._outputs[ids]])
                rows *= scales[:, None]
                total[0] += scales @ rows
                total[1:] += rows.T @ rows
            return total

        total = np.sum(map_deterministic_blas_jobs(sum_shard, range(_MOMENT_SHARD_COUNT)), axis=0)
        mean, products = total[0], total[1:]
        return mean, products - np.outer(mean, mean)

    def _fit_sphere_center(self, mean: np.ndarray, projection: np.ndarray) -> np.ndarray:
        """Return the least-squares sphere center of ([input, output] - `mean`) @ `projection`.

        It is equidistant from all topics. The mean lies inside a dominant topic, whose words
        would share no direction if that were the origin.
        """
        words, sqrt_weights = self._fit_sample
        blocks = np.split(words, range(self._block_size, len(words), self._block_size))
        rows = (np.hstack([self._inputs[ids], self._outputs[ids]]) for ids in blocks)
        points = np.vstack([block @ projection for block in rows]) - mean @ projection
        design = np.column_stack([2 * points, np.ones(len(points))]) * sqrt_weights[:, None]
        return np.linalg.lstsq(design, sqrt_weights * (points**2).sum(axis=1))[0][:-1]


class SubwordBlend(Blend):
    """A blend that also predicts the vectors of unseen words, which have no output row.

    The prediction is an affine map, so it can be applied to the n-grams before they are averaged.
    """

    # N-grams make the inputs less noisy than the outputs. See benchmarks/subwords.py.
    _output_weight = 0.2

    def transform_ngrams(self, ngrams: SparseNgrams, words: Sequence[str]) -> SparseNgrams:
        """Return `ngrams` under an affine map, fitted to `words` composed as if unseen."""
        ids, sqrt_weights = self._fit_sample
        words = list(words[: int(ids.max()) + 1])  # a packed list is slow to index
        means, is_valid = ngrams.compose_vectors([words[row] for row in ids.tolist()])
        scales, rows = (sqrt_weights * is_valid)[:, None], ngrams.values
        design = scales * np.column_stack([means, np.ones(len(ids), np.float32)])
        blended = scales * self[ids]
        with limit_blas_threads():
            products = (design.T @ design).astype(np.float64)
            ridge = _compute_ridge(products) * np.eye(len(products))
            affine_map = np.linalg.solve(products + ridge, design.T @ blended).astype(np.float32)
        del means, design, blended
        result = np.empty(rows.shape, np.float32)

        def fill_block(start: int) -> None:
            block = slice(start, start + self._block_size)
            result[block] = rows[block] @ affine_map[:-1] + affine_map[-1]

        map_deterministic_blas_jobs(fill_block, range(0, len(rows), self._block_size))
        return replace(ngrams, values=result)


class WhitenedBlend(Blend):
    """The blend as whitened unit vectors, in which unrelated items are nearly orthogonal.

    The items of a basket then interfere less in its sum. Whitening also erases broad topics, which
    only the neighbor means restore.
    """

    _adds_mean = False

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray, counts: np.ndarray) -> None:
        super().__init__(inputs, outputs, counts)
        words, sqrt_weights = self._fit_sample
        with limit_blas_threads():
            rows = _normalize_rows(Blend._compute_block(self, words))
            self._origin = sqrt_weights**2 @ rows
            rows -= self._origin
            rows *= sqrt_weights[:, None]
            variances, axes = np.linalg.eigh((rows.T @ rows).astype(np.float64))
            variances = np.maximum(variances / (variances.mean() + 1e-30), MIN_WHITENED_VARIANCE)
            self._whitening = ((axes / np.sqrt(variances)) @ axes.T).astype(np.float32)

    def _compute_block(self, rows: slice | np.ndarray) -> np.ndarray:
        unit_vectors = _normalize_rows(super()._compute_block(rows))
        return _normalize_rows((unit_vectors - self._origin) @ self._whitening)


class RecommendationBlend(WhitenedBlend):
    """Unit vectors, with each item's log count in place of the blend's shortest axis.

    Training leaves popularity out of the vectors, and a recommendation needs it. The mean of a
    basket is closer to that axis the less its items have in common. Without `neighbor_means`, as
    in an unfinished run, the blend is not whitened.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        outputs: np.ndarray,
        counts: np.ndarray,
        neighbor_means: np.ndarray | None = None,
    ) -> None:
        super().__init__(inputs, outputs, counts)
        self._popularity, self._neighbor_means = compute_popularity(counts), neighbor_means

    def _compute_block(self, rows: slice | np.ndarray) -> np.ndarray:
        if self._neighbor_means is None:
            block = Blend._compute_block(self, rows)
        else:
            block = super()._compute_block(rows) + NEIGHBOR_WEIGHT * self._neighbor_means[rows]
        return set_popularity(block, self._shortest_axis, self._popularity[rows])


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-30)
    return rows


def _compute_ridge(covariance: np.ndarray) -> float:
    return _RIDGE * covariance.diagonal().mean() + 1e-30


def _fit_blend_map(covariance: np.ndarray, output_weight: float) -> np.ndarray:
    """Return the matrix that maps a centered row [input, output] to W + `output_weight` C A."""
    dim = len(covariance) // 2
    regularized = covariance[dim:, dim:] + _compute_ridge(covariance) * np.eye(dim)
    to_inputs = np.linalg.solve(regularized, covariance[dim:, :dim])
    return np.vstack([np.eye(dim), output_weight * to_inputs])


def _analyze_spectrum(variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each axis's length multiplier and separation; `variances` are positive and ascending.

    The separation is 1 for a leading axis above an eigengap, and 0 in a smooth spectrum. Separated
    axes distinguish the corpus's topics or languages from noise, so they keep their length. The
    other leading axes are shortened to the shortest leading axis.
    """
    first = len(variances) - max(round(_SHORTENED_AXIS_FRACTION * len(variances)), 1)
    gaps = np.ones(len(variances))
    gaps[first + 1 :] = variances[first + 1 :] / variances[first:-1]
    separations = np.interp(np.maximum.accumulate(gaps), _EIGENGAP_RANGE, (0, 1))
    scales = np.clip(np.sqrt(variances[first] / variances), _MIN_AXIS_SCALE, 1)
    return scales ** (1 - separations), separations


def compute_popularity(counts: np.ndarray) -> np.ndarray:
    """Return each item's projection on the popularity axis, linear in its log count."""
    log_counts = np.log(np.maximum(counts, 1), dtype=np.float32)
    offsets = _POPULARITY_SLOPE * (log_counts - np.average(log_counts, weights=counts))
    return np.clip(_MEAN_POPULARITY + offsets, 0, _MAX_POPULARITY, dtype=np.float32)


def set_popularity(rows: np.ndarray, axis: np.ndarray, popularity: np.ndarray) -> np.ndarray:
    """Make `rows` unit vectors, in place, whose projections on `axis` are `popularity`."""
    rows -= np.outer(rows @ axis, axis)
    norms = np.maximum(np.linalg.norm(rows, axis=1), 1e-30)
    rows *= (np.sqrt(1 - popularity**2) / norms)[:, None]
    rows += np.outer(popularity, axis)
    return rows


def fit_popularity_axis(vectors: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Recover, by least squares, the axis of vectors that were exported with these `counts`."""
    popularity = compute_popularity(counts)[:_FITTED_ROW_COUNT]
    with limit_blas_threads():
        axis = np.linalg.lstsq(vectors[:_FITTED_ROW_COUNT], popularity)[0]
        return (axis / max(np.linalg.norm(axis), 1e-30)).astype(np.float32)
