"""Unit-vector access to a matrix, block by block, since a normalized copy may not fit in memory."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastw2v.queries.terms import ComposedTerm, Term, gather_vectors

_BLOCK_VALUES = 1 << 19  # fits in the CPU cache
_MAX_UNCACHED_CHECKS = 200  # after this many validity checks, caching every norm is cheaper


class RowBlock(NamedTuple):
    start: int
    values: np.ndarray  # float32, shape (rows, dim)
    inverse_norms: np.ndarray  # 0 for an invalid row

    def compute_unit_vectors(self) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            unit_vectors = self.values * self.inverse_norms[:, None]
        unit_vectors[self.inverse_norms == 0] = 0
        return unit_vectors


class NormalizedMatrix:
    """The matrix `values` with cached row norms. A row is invalid if it is zero or not finite.

    `tile_size` is the maximum number of scores that a search or a clustering computes in one
    matrix product.
    """

    def __init__(self, values: np.ndarray, tile_size: int = 1 << 20) -> None:
        self.values, self.tile_size = values, tile_size
        self.row_count, self.dim = values.shape
        self._inverse_norms = np.empty(self.row_count, np.float32)
        self._cached_norm_count = 0  # norms are cached as rows are first read, which saves a pass
        self._check_count = 0

    @property
    def has_cached_norms(self) -> bool:
        return self._cached_norm_count == self.row_count

    def set_squared_norms(self, squared_norms: np.ndarray) -> None:
        """Fill the cache of norms from stored values, which saves the first search a pass."""
        self._inverse_norms[:] = _invert_squared_norms(squared_norms)
        self._cached_norm_count = self.row_count

    def get_inverse_norms(self) -> np.ndarray:
        """Return 1 / norm for every row, and 0 for invalid rows."""
        if not self.has_cached_norms:
            deque(self.iter_blocks(self.row_count), maxlen=0)
        return self._inverse_norms

    def compute_valid_mask(self, terms: Sequence[Term]) -> np.ndarray:
        """Return whether the vector of each of `terms` is nonzero and finite."""
        self._check_count += 1
        uses_cache = self.has_cached_norms or self._check_count > _MAX_UNCACHED_CHECKS
        if uses_cache and ComposedTerm not in map(type, terms):
            return self.get_inverse_norms()[np.asarray(terms, np.intp)] > 0
        return _compute_inverse_norms(gather_vectors(self.values, terms)) > 0

    def compute_unit_vectors(self, terms: Sequence[Term] | np.ndarray) -> np.ndarray:
        """Return the float64 unit vectors of `terms`, which must be valid."""
        if isinstance(terms, np.ndarray):
            return normalize_rows(self.values[terms].astype(np.float64))
        return normalize_rows(gather_vectors(self.values, terms).astype(np.float64))

    def iter_blocks(
        self, max_rows: int, *, first_row: int = 0, stop: int | None = None, will_copy: bool = True
    ) -> Iterator[RowBlock]:
        """Yield the rows from `first_row` to `stop` in blocks of at most `max_rows`.

        Blocks fit in the CPU cache if they need conversion or norms, or the caller `will_copy`.
        """
        stop = self.row_count if stop is None else min(stop, self.row_count)
        is_view = isinstance(self.values, np.ndarray) and self.values.dtype == np.float32
        is_read_once = is_view and not will_copy and self._cached_norm_count >= stop
        block_size = self._compute_block_size(max_rows, _BLOCK_VALUES * (64 if is_read_once else 1))
        for start in range(first_row, stop, block_size):
            end = min(start + block_size, stop)
            values = self.values[start:end].astype(np.float32, copy=False)
            if end > self._cached_norm_count:
                self._inverse_norms[start:end] = _compute_inverse_norms(values)
                if start <= self._cached_norm_count:
                    self._cached_norm_count = end
            yield RowBlock(start, values, self._inverse_norms[start:end])

    def iter_selected_blocks(
        self, rows: np.ndarray, max_rows: int, *, will_copy: bool
    ) -> Iterator[RowBlock]:
        """Like `iter_blocks`, for the ascending `rows`. A block's `start` is an index in `rows`."""
        if rows[-1] == len(rows) - 1:
            yield from self.iter_blocks(max_rows, stop=len(rows), will_copy=will_copy)
            return
        block_size = self._compute_block_size(max_rows, _BLOCK_VALUES)
        for start in range(0, len(rows), block_size):
            block_rows = rows[start : start + block_size]
            values = self.values[block_rows].astype(np.float32, copy=False)
            if self.has_cached_norms:
                yield RowBlock(start, values, self._inverse_norms[block_rows])
            else:
                yield RowBlock(start, values, _compute_inverse_norms(values))

    def _compute_block_size(self, max_rows: int, max_values: int) -> int:
        """Return a power of two, so that blocks divide evenly into groups and shards."""
        row_count = max(1, min(max_rows, max_values // self.dim))
        return 1 << (row_count.bit_length() - 1)


def normalize_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row of `vectors` to norm 1, in place, and return it. Zero rows stay zero."""
    norms = np.sqrt(np.vecdot(vectors, vectors))
    vectors /= np.where(norms > 0, norms, 1)[..., None]
    return vectors


def _compute_inverse_norms(values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return _invert_squared_norms(np.vecdot(values, values))


def _invert_squared_norms(squared_norms: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.where(squared_norms >= np.finfo(np.float32).tiny, 1 / np.sqrt(squared_norms), 0)
