"""Exact nearest-neighbor search for batches of queries, by matrix products in bounded memory.

Each query is represented by probes: one unit vector for 3CosAdd, or one per operand for 3CosMul.
Scores are computed one tile of rows by queries at a time. Each query keeps a threshold, the score
of its worst hit so far, and only the few scores above it are examined individually.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby, pairwise
from typing import NamedTuple

import numpy as np

from fastw2v.errors import SettingError, WordError
from fastw2v.queries.normalized_matrix import NormalizedMatrix, RowBlock, normalize_rows
from fastw2v.queries.resolver import QueryResolver
from fastw2v.queries.terms import Query, Term
from fastw2v.system.blas import (
    block_fork,
    get_blas_thread_count,
    iter_until_cancelled,
    map_blas_jobs,
)

_MAX_BATCH_QUERIES = 2048  # query indices are sorted as int16
_MIN_QUERIES_PER_THREAD = 64
_GROUP_SIZE = 16  # rows whose maximum score is compared with the threshold first
_MAX_ROWS_PER_CANDIDATE = 4  # for sparser candidates, gathering their rows is faster
_TIE_TOLERANCE = 1e-9
MAX_ROUNDING_ERROR = 1e-5  # of a float32 cosine
_PAIR_BATCH_SIZE = 256

# Maps cosines of shape (probes per query, ...) to scores of shape (...).
type ScoreFunction = Callable[[np.ndarray], np.ndarray]


class Hits(NamedTuple):
    query_indices: np.ndarray
    rows: np.ndarray
    scores: np.ndarray


def find_nearest_neighbors(
    matrix: NormalizedMatrix,
    queries: Sequence[Query],
    top: int,
    method: str,
    among: np.ndarray | None = None,
    min_score: float | None = None,
) -> Iterator[tuple[list[int], list[float]]]:
    """Yield the best `top` rows of `matrix` and their scores for each query; lower rows win ties.

    `method` is "add" (3CosAdd) or "mul" (3CosMul). `among` holds the candidate rows in ascending
    order, or is None for all rows. Results below `min_score` are omitted.
    """
    top = min(top, matrix.row_count if among is None else len(among))
    if (
        len(queries) == 1
        and min_score is None
        and method == "add"
        and (among is None or among[-1] < _MAX_ROWS_PER_CANDIDATE * len(among))
        and matrix.has_cached_norms
        and matrix.values.dtype == np.float32
    ):
        yield _search_single_query(matrix, queries[0], top, among)
        return

    min_score = -math.inf if min_score is None else min_score
    min_threshold = min_score - MAX_ROUNDING_ERROR * (1 + abs(min_score))

    def find_hits(batch: Sequence[Query], hit_count: int, dtype: type) -> Hits:
        probes, score_function = _build_probes(matrix, batch, method)
        hits = _scan_matrix(
            matrix, batch, probes.astype(dtype), score_function, hit_count, among, min_threshold
        )
        return rescore_hits(matrix, hits, probes, score_function)

    def search_batch(batch_slice: slice) -> tuple[Hits, np.ndarray]:
        batch = queries[batch_slice]
        hits = find_hits(batch, top + 1, np.float32)
        offsets = np.searchsorted(hits.query_indices, np.arange(len(batch) + 1))
        extra = offsets[1:][offsets[1:] - offsets[:-1] > top] - 1  # the hits of rank top + 1
        # BLAS rounds the products of equal vectors differently, so a tie at rank `top` is
        # searched again in float64.
        extra = extra[hits.scores[extra - 1] >= min_score]
        if len(tied := extra[hits.scores[extra - 1] - hits.scores[extra] < _TIE_TOLERANCE]):
            exact = find_hits([batch[index] for index in hits.query_indices[tied]], top, np.float64)
            indices = (tied[:, None] + np.arange(-top, 0)).ravel()
            hits.rows[indices], hits.scores[indices] = exact.rows, exact.scores
        return hits, offsets

    for hits, offsets in map_blas_jobs(search_batch, _split_batches(matrix, queries, top, method)):
        rows, scores = hits.rows.tolist(), hits.scores.tolist()
        counts = np.bincount(hits.query_indices[hits.scores >= min_score], minlength=len(offsets))
        for start, count in zip(offsets[:-1].tolist(), counts.tolist(), strict=False):
            best = slice(start, start + min(count, top))
            yield rows[best], scores[best]


def verify_top_results(
    matrix: NormalizedMatrix,
    queries: Sequence[Query],
    expected_rows: Sequence[int],
    method: str,
    row_limit: int,
) -> list[bool]:
    """Return whether each query's best result in the first `row_limit` rows is its expected row.

    This is faster than a search, since a query leaves the scan once another row scores higher.
    """
    among = np.arange(min(row_limit, matrix.row_count))

    def compute_margins(batch_slice: slice) -> np.ndarray:
        """Return each expected score minus the best other score, in units of rounding error."""
        batch, rows = queries[batch_slice], expected_rows[batch_slice]
        probes, score_function = _build_probes(matrix, batch, method)
        expected = score_function(np.vecdot(probes, matrix.compute_unit_vectors(rows)))
        probes, active = probes.astype(np.float32), np.arange(len(batch))
        exclusions = np.hstack([_build_exclusions(batch), np.stack([rows, active])])
        margins, errors = np.full(len(batch), np.inf), MAX_ROUNDING_ERROR * (1 + expected**2)
        for block in _iter_tile_blocks(matrix, probes, among):
            best = _score_block(block, probes, score_function, exclusions).max(axis=0)
            margins[active] = np.minimum(
                margins[active], (expected[active] - best) / errors[active]
            )
            if not (mask := margins[active] >= -1).all():
                active, probes = active[mask], probes[:, mask]
                exclusions = exclusions[:, mask[exclusions[1]]]
                exclusions[1] = (np.cumsum(mask) - 1)[exclusions[1]]
            if not len(active):
                break
        return margins

    batch_slices = _split_batches(matrix, queries, 1, method)
    margins = np.concatenate([[], *map_blas_jobs(compute_margins, batch_slices)])
    is_top, undecided = (margins > 1).tolist(), np.flatnonzero(abs(margins) <= 1).tolist()
    results = find_nearest_neighbors(matrix, [queries[i] for i in undecided], 1, method, among)
    for index, (rows, _) in zip(undecided, results, strict=True):
        is_top[index] = rows == [expected_rows[index]]
    return is_top


def compute_pair_cosines(resolver: QueryResolver, pairs: list[list[str]]) -> np.ndarray:
    """Return the cosine of each pair of words; NaN if a word is unknown or its vector invalid."""
    if set(map(len, pairs)) - {2}:
        raise SettingError("each item of pairs must have two words")
    words = list(chain.from_iterable(pairs))
    terms: list[Term] = resolver.word_index.find_rows(words).tolist()
    is_known = np.ones(len(terms), bool)
    # Only an entry that is not ASCII can be replaced by its lemma.
    for index in [i for i, row in enumerate(terms) if row == -1 or not words[i].isascii()]:
        term = resolver.get_term(words[index])
        terms[index], is_known[index] = (0, False) if isinstance(term, WordError) else (term, True)
    cosines = np.full(len(pairs), np.nan)
    for start in range(0, len(pairs), _PAIR_BATCH_SIZE):
        batch = slice(2 * start, 2 * (start + _PAIR_BATCH_SIZE))
        is_valid = is_known[batch] & resolver.matrix.compute_valid_mask(terms[batch])
        with np.errstate(all="ignore"):
            vectors = resolver.matrix.compute_unit_vectors(terms[batch])
            products = np.clip(np.vecdot(vectors[::2], vectors[1::2]), -1, 1)
        products[~(is_valid[::2] & is_valid[1::2])] = np.nan
        cosines[start : start + _PAIR_BATCH_SIZE] = products
    return cosines


def compute_row_cosines(matrix: NormalizedMatrix, probe: np.ndarray, rows: slice) -> np.ndarray:
    """Return the cosine of the unit vector `probe` and each of `rows`; -inf for an invalid row."""
    inverse_norms = matrix.get_inverse_norms()[rows]
    with block_fork(), np.errstate(all="ignore"):
        scores = np.asarray(matrix.values)[rows] @ probe.astype(np.float32)
        scores *= inverse_norms
    scores[inverse_norms == 0] = -np.inf
    return scores


def select_top_candidates(scores: np.ndarray, top: int) -> np.ndarray:
    """Return ascending indices that include those of the `top` highest finite `scores`."""
    # The `top`th largest group maximum is a lower bound on the scores of the results.
    group_size = max(1, min(_GROUP_SIZE**2, len(scores) // (8 * top)))
    maxima = scores[: len(scores) // group_size * group_size].reshape(group_size, -1).max(axis=0)
    return np.flatnonzero(scores > np.partition(maxima, -top)[-top] - MAX_ROUNDING_ERROR)


def _search_single_query(
    matrix: NormalizedMatrix, query: Query, top: int, among: np.ndarray | None
) -> tuple[list[int], list[float]]:
    """Search by one matrix-vector product, which is faster than tiling for a single query."""
    probes, score_function = _build_probes(matrix, [query], "add")
    stop = None if among is None else among[-1] + 1
    scores = compute_row_cosines(matrix, probes[0, 0], slice(stop))
    scores[[row for row in query.excluded_rows if row < len(scores)]] = -np.inf
    scores = scores if among is None or len(among) == stop else scores.take(among)
    rows = select_top_candidates(scores, top)
    hits = Hits(np.zeros_like(rows), rows if among is None else among[rows], scores[rows])
    hits = rescore_hits(matrix, hits, probes, score_function)
    return hits.rows[:top].tolist(), hits.scores[:top].tolist()


def _split_batches(
    matrix: NormalizedMatrix, queries: Sequence[Query], top: int, method: str
) -> list[slice]:
    """Split `queries` into batches with one probe count each, divided evenly among the threads."""
    max_size = max(1, min(_MAX_BATCH_QUERIES, matrix.tile_size // max(4 * top, matrix.dim)))
    offsets = [0]
    for _, group in groupby(queries, lambda q: method == "mul" and (len(q.plus), len(q.minus))):
        start, size = offsets[-1], sum(1 for _ in group)
        max_threads = size // _MIN_QUERIES_PER_THREAD
        thread_count = 1 if max_threads < 2 else min(get_blas_thread_count(), max_threads)
        batch_count = min(size, math.ceil(size / max_size / thread_count) * thread_count)
        offsets += [start + size * index // batch_count for index in range(1, batch_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(offsets)]


def _build_probes(
    matrix: NormalizedMatrix, batch: Sequence[Query], method: str
) -> tuple[np.ndarray, ScoreFunction]:
    """Return unit vectors of shape (probes per query, queries, dim), and their score function."""
    if method == "mul":
        operands = zip(*([*query.plus, *query.minus] for query in batch), strict=True)
        probes = np.stack([matrix.compute_unit_vectors(terms) for terms in operands])
        return probes, partial(compute_cosmul_scores, added_count=len(batch[0].plus))
    sums = np.zeros((len(batch), matrix.dim))
    for sign, term_lists in ((1, [q.plus for q in batch]), (-1, [q.minus for q in batch])):
        for position in range(max(map(len, term_lists))):
            indices = [index for index, terms in enumerate(term_lists) if len(terms) > position]
            terms = [term_lists[index][position] for index in indices]
            sums[indices] += sign * matrix.compute_unit_vectors(terms)
    for index, query in enumerate(batch):
        if query.vector is not None:
            sums[index] = query.vector
    return normalize_rows(sums)[None], lambda cosines: cosines[0]


def compute_cosmul_scores(cosines: np.ndarray, added_count: int) -> np.ndarray:
    """Return 3CosMul scores (Levy and Goldberg 2014), with each cosine mapped to [0, 1]."""
    shifted = np.maximum((1 + cosines) / 2, 0)
    return shifted[:added_count].prod(axis=0) / (shifted[added_count:].prod(axis=0) + 1e-6)


def _build_exclusions(batch: Sequence[Query]) -> np.ndarray:
    """Return an array of shape (2, n): each excluded row, and the index of its query."""
    row_lists = [query.excluded_rows for query in batch]
    query_indices = np.repeat(np.arange(len(batch)), list(map(len, row_lists)))
    return np.stack([np.fromiter(chain.from_iterable(row_lists), np.intp), query_indices])


def _should_normalize_block(probes: np.ndarray) -> bool:
    """Return whether normalizing a block's rows is cheaper than scaling their dot products."""
    return probes.shape[0] * probes.shape[1] > probes.shape[2]


def _iter_tile_blocks(
    matrix: NormalizedMatrix, probes: np.ndarray, among: np.ndarray | None
) -> Iterator[RowBlock]:
    max_rows = matrix.tile_size // math.prod(probes.shape[:2])
    will_copy = _should_normalize_block(probes) or probes.dtype != np.float32
    if among is None:
        return iter_until_cancelled(matrix.iter_blocks(max_rows, will_copy=will_copy))
    return iter_until_cancelled(matrix.iter_selected_blocks(among, max_rows, will_copy=will_copy))


def _score_block(
    block: RowBlock, probes: np.ndarray, score_function: ScoreFunction, exclusions: np.ndarray
) -> np.ndarray:
    """Return scores of shape (block rows, queries), with -inf for invalid and excluded rows."""
    flat_probes, is_invalid = probes.reshape(-1, probes.shape[-1]), block.inverse_norms == 0
    with block_fork():
        if _should_normalize_block(probes):
            cosines = block.compute_unit_vectors() @ flat_probes.T
        else:
            with np.errstate(all="ignore"):
                cosines = (block.values @ flat_probes.T) * block.inverse_norms[:, None]
            cosines[is_invalid] = 0
    scores = score_function(cosines.reshape(-1, *probes.shape[:2]).swapaxes(0, 1))
    scores = scores.astype(np.float32, copy=False)
    scores[is_invalid] = -np.inf
    in_block = (exclusions[0] >= block.start) & (exclusions[0] < block.start + len(scores))
    rows, query_indices = exclusions[:, in_block]
    scores[rows - block.start, query_indices] = -np.inf
    return scores


def _scan_matrix(
    matrix: NormalizedMatrix,
    batch: Sequence[Query],
    probes: np.ndarray,
    score_function: ScoreFunction,
    top: int,
    among: np.ndarray | None,
    min_threshold: float,
) -> Hits:
    """Return the best `top` hits above `min_threshold` of each query, with float32 scores."""
    exclusions, query_count = _build_exclusions(batch), len(batch)
    if among is not None:  # the scan identifies a row by its index in `among`
        indices = among.searchsorted(exclusions[0])
        is_candidate = among.take(indices, mode="clip") == exclusions[0]
        exclusions = np.stack([indices, exclusions[1]])[:, is_candidate]
    thresholds = np.full(query_count, min_threshold, np.float32)
    hit_lists = [Hits(np.empty(0, np.intp), np.empty(0, np.intp), thresholds[:0])]
    new_hit_count = 0
    for block in _iter_tile_blocks(matrix, probes, among):
        scores = _score_block(block, probes, score_function, exclusions)
        if padding := -len(scores) % _GROUP_SIZE:
            scores = np.concatenate([scores, np.full((padding, query_count), -np.inf, np.float32)])
        # Only the few groups whose maximum exceeds the threshold are examined row by row.
        groups = scores.reshape(_GROUP_SIZE, -1, query_count)
        maxima = groups.max(axis=0)
        if block.start == 0 and len(maxima) >= top:
            bounds = np.nextafter(np.partition(maxima, -top, axis=0)[-top], np.float32(-np.inf))
            thresholds = np.maximum(thresholds, bounds)
        flat_indices = np.flatnonzero(maxima > thresholds)
        group_indices, query_indices = np.divmod(flat_indices, query_count)
        group_scores = groups.reshape(_GROUP_SIZE, -1).take(flat_indices, axis=1)
        members, columns = np.nonzero(group_scores > thresholds[query_indices])
        rows = block.start + members * len(maxima) + group_indices[columns]
        hit_lists.append(Hits(query_indices[columns], rows, group_scores[members, columns]))
        new_hit_count += len(rows)
        if 2 * new_hit_count >= top * query_count:
            hit_lists, new_hit_count = [select_top_hits(hit_lists, top, thresholds)], 0
    hits = select_top_hits(hit_lists, top, thresholds)
    return hits if among is None else hits._replace(rows=among[hits.rows])


def select_top_hits(hit_lists: list[Hits], top: int, thresholds: np.ndarray) -> Hits:
    """Return each query's best `top` hits, and update `thresholds` where there are that many."""
    query_indices, rows, scores = map(np.concatenate, zip(*hit_lists, strict=True))
    # One integer key for (descending score, row) sorts far faster than two keys.
    bits = (np.float32(0) - scores).view(np.int32).astype(np.int64)
    order = np.argsort((np.where(bits < 0, bits ^ 0x7FFFFFFF, bits) << 32) | rows)
    order = order[np.argsort(query_indices[order].astype(np.int16), kind="stable")]
    sorted_queries = query_indices[order]
    query_offsets = np.searchsorted(sorted_queries, np.arange(len(thresholds)))
    ranks = np.arange(len(order)) - query_offsets[sorted_queries]
    last, selected = order[ranks == top - 1], order[ranks < top]
    thresholds[query_indices[last]] = scores[last]
    return Hits(query_indices[selected], rows[selected], scores[selected])


def rescore_hits(
    matrix: NormalizedMatrix, hits: Hits, probes: np.ndarray, score_function: ScoreFunction
) -> Hits:
    """Return `hits` sorted, with float64 scores, which do not depend on the rest of the batch."""
    scores = np.empty(len(hits.rows))
    batch_size = max(1, matrix.tile_size // 16 // matrix.dim)
    for start in range(0, len(scores), batch_size):
        batch = slice(start, start + batch_size)
        unit_vectors = matrix.compute_unit_vectors(hits.rows[batch])
        cosines = np.vecdot(probes[:, hits.query_indices[batch]], unit_vectors)
        scores[batch] = score_function(np.clip(cosines, -1, 1))
    order = np.lexsort((hits.rows, -scores, hits.query_indices))
    return Hits(hits.query_indices[order], hits.rows[order], scores[order])
