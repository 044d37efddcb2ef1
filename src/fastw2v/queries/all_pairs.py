"""The exact nearest neighbors of every row, from one triangle of the matrix of cosines.

A tile of cosines between two blocks of rows serves the rows of both. Each row has a threshold, the
score of its worst hit so far, and only the few scores above it leave the tile.
"""

import threading
from collections.abc import Iterator, Sequence
from itertools import batched
from math import isqrt
from operator import itemgetter

import numpy as np

from fastw2v.progress import Progress, ProgressCallback
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.search import (
    MAX_ROUNDING_ERROR,
    Hits,
    find_nearest_neighbors,
    rescore_hits,
    select_top_hits,
)
from fastw2v.queries.terms import Query
from fastw2v.system.blas import block_fork, get_blas_thread_count, map_blas_jobs

type RowNeighbors = tuple[int, list[int], list[float]]  # a row, its neighbors and their cosines

_MAX_STORED_HITS = 1 << 24  # 10 bytes each, and as many pending; with more, rows are streamed
_MAX_BATCH_HITS = 1 << 18
_TILES_PER_THREAD = 256  # between progress reports; threads idle while the last tile finishes
_PHASE = "searching"


class _Block:
    """Consecutive rows of `matrix` and the best `capacity` hits of each. Threads may share it."""

    def __init__(self, matrix: NormalizedMatrix, rows: slice, capacity: int) -> None:
        self.start, self._matrix, self._rows, self._capacity = rows.start, matrix, rows, capacity
        self.is_valid = matrix.get_inverse_norms()[rows] > 0
        # A concurrent reader may see an older threshold, which is lower and so still valid.
        self.thresholds = np.where(self.is_valid, -2, np.inf).astype(np.float32)
        self._hit_lists = [Hits(np.empty(0, np.int16), np.empty(0, np.int32), self.thresholds[:0])]
        self._pending_count, self._lock = 0, threading.Lock()

    def compute_unit_vectors(self) -> np.ndarray:
        """Return float32 unit vectors, with NaN for invalid rows, so that they are never hits."""
        scales = np.where(self.is_valid, self._matrix.get_inverse_norms()[self._rows], np.nan)
        with np.errstate(invalid="ignore"):
            return self._matrix.values[self._rows] * scales[:, None]

    def add_hits(self, indices: np.ndarray, rows: np.ndarray, scores: np.ndarray) -> None:
        """Record `rows` as hits of the block's rows at `indices`, if above their thresholds."""
        mask = scores > self.thresholds[indices]
        hits = Hits(indices[mask].astype(np.int16), rows[mask].astype(np.int32), scores[mask])
        with self._lock:
            self._hit_lists.append(hits)
            self._pending_count += len(hits.rows)
            if self._pending_count >= self._capacity * len(self.thresholds):
                self.merge_hits()

    def merge_hits(self) -> Hits:
        """Discard all but the best hits, raise the thresholds, and return the remaining hits."""
        hits = select_top_hits(self._hit_lists, self._capacity, self.thresholds)
        self._hit_lists, self._pending_count = [hits], 0
        return hits


def find_all_neighbors(
    matrix: NormalizedMatrix,
    top: int,
    among: np.ndarray | None,
    min_score: float | None,
    progress_callback: ProgressCallback,
) -> Iterator[RowNeighbors]:
    """Yield, in order, each valid row and what `find_nearest_neighbors` would find for it."""
    rows = np.flatnonzero(matrix.get_inverse_norms()).tolist()
    top = min(top, matrix.row_count)
    if among is not None or (top + 1) * matrix.row_count > _MAX_STORED_HITS:
        batch_size = max(1, _MAX_BATCH_HITS // top)
        for start in range(0, len(rows), batch_size):
            yield from _search_rows(matrix, rows[start : start + batch_size], top, among, min_score)
            done = min(start + batch_size, len(rows))
            progress_callback(Progress(_PHASE, done, len(rows), "words"))
        return
    size = isqrt(matrix.tile_size)
    # The extra hit shows whether rounding could have changed the result.
    blocks = [
        _Block(matrix, slice(start, start + size), top + 1)
        for start in range(0, matrix.row_count, size)
    ]
    if min_score is not None:
        for block in blocks:
            block.thresholds[block.is_valid] = min_score - MAX_ROUNDING_ERROR
    _scan_triangle(blocks, top + 1, progress_callback)
    for batch in batched(blocks, max(1, _MAX_BATCH_HITS // (size * top)), strict=False):
        ranked = map_blas_jobs(lambda block: _rank_hits(matrix, block, top, min_score), batch)
        tied_rows = np.concatenate([tied for _, tied in ranked]).tolist()
        exact = {item[0]: item for item in _search_rows(matrix, tied_rows, top, None, min_score)}
        for block, (hits, _) in zip(batch, ranked, strict=True):
            for result in _split_hits(block, hits):
                yield exact.get(result[0], result)


def _scan_triangle(blocks: list[_Block], capacity: int, callback: ProgressCallback) -> None:
    """Scan each pair of `blocks` once, the closest first: similar words have similar counts."""

    def scan_diagonal_tile(block: _Block) -> None:
        vectors = block.compute_unit_vectors()
        with block_fork(), np.errstate(invalid="ignore"):
            scores = vectors @ vectors.T
        np.fill_diagonal(scores, -np.inf)
        scores[:, ~block.is_valid] = -np.inf
        kth = max(len(scores) - capacity, 0)
        columns = np.argpartition(scores, kth)[:, kth:]
        indices = np.arange(len(scores)).repeat(columns.shape[1])
        block.add_hits(indices, block.start + columns.ravel(), scores[indices, columns.ravel()])
        block.merge_hits()

    map_blas_jobs(scan_diagonal_tile, blocks)
    count, done = len(blocks), 0
    pairs = ((blocks[i], blocks[i + gap]) for gap in range(1, count) for i in range(count - gap))
    for batch in batched(pairs, _TILES_PER_THREAD * get_blas_thread_count(), strict=False):
        map_blas_jobs(_scan_tile, batch)
        done += len(batch)
        callback(Progress(_PHASE, done, count * (count - 1) // 2, "tiles"))


def _scan_tile(pair: tuple[_Block, _Block]) -> None:
    left, right = pair
    with block_fork(), np.errstate(invalid="ignore"):
        scores = left.compute_unit_vectors() @ right.compute_unit_vectors().T
    is_hit = scores > left.thresholds[:, None]
    is_hit |= scores > right.thresholds
    flat_indices = np.flatnonzero(is_hit)
    left_indices, right_indices = np.divmod(flat_indices, scores.shape[1])
    hit_scores = scores.take(flat_indices)
    left.add_hits(left_indices, right.start + right_indices, hit_scores)
    right.add_hits(right_indices, left.start + left_indices, hit_scores)


def _rank_hits(
    matrix: NormalizedMatrix, block: _Block, top: int, min_score: float | None
) -> tuple[Hits, np.ndarray]:
    """Return the hits of `block` in the order of their float64 cosines, and its tied rows.

    A row is tied if its extra hit is within the rounding error of its last result, since a
    discarded hit may be too.
    """
    rows = block.start + np.arange(len(block.is_valid))
    with np.errstate(all="ignore"):
        probes = matrix.compute_unit_vectors(rows)
    hits = rescore_hits(matrix, block.merge_hits(), probes[None], itemgetter(0))
    offsets = np.searchsorted(hits.query_indices, np.arange(len(rows) + 1))
    extra = offsets[1:][np.diff(offsets) > top] - 1
    tied = extra[hits.scores[extra - 1] - hits.scores[extra] < MAX_ROUNDING_ERROR]
    is_result = hits.scores >= (-1 if min_score is None else min_score)
    is_result[extra] = False
    return Hits(*(column[is_result] for column in hits)), rows[hits.query_indices[tied]]


def _split_hits(block: _Block, hits: Hits) -> Iterator[RowNeighbors]:
    indices = np.flatnonzero(block.is_valid)
    starts, stops = np.searchsorted(hits.query_indices, [indices, indices + 1]).tolist()
    rows, scores = hits.rows.tolist(), hits.scores.tolist()
    for index, start, stop in zip(indices.tolist(), starts, stops, strict=True):
        yield block.start + index, rows[start:stop], scores[start:stop]


def _search_rows(
    matrix: NormalizedMatrix,
    rows: Sequence[int],
    top: int,
    among: np.ndarray | None,
    min_score: float | None,
) -> Iterator[RowNeighbors]:
    queries = [Query([row], excluded_rows=[row]) for row in rows]
    results = find_nearest_neighbors(matrix, queries, top, "add", among, min_score)
    return ((row, *result) for row, result in zip(rows, results, strict=True))
