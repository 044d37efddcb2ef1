"""Queries that one model resolves and another model, in the same vector space, answers."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from fastw2v.progress import Progress, ProgressCallback
from fastw2v.queries.arguments import check_same_dimension
from fastw2v.queries.resolver import QueryResolver
from fastw2v.queries.search import find_nearest_neighbors
from fastw2v.queries.terms import ComposedTerm, Query, Term

log = logging.getLogger(__name__)

SOURCE_SETTING = "embedded_by"  # in a model of texts, `compute_space_digest` of their word vectors

_BATCH_ROWS = 8192
# For each searched model, the last model that it was reported not to match.
_reported_digests: WeakKeyDictionary[QueryResolver, str] = WeakKeyDictionary()


def compute_space_digest(resolver: QueryResolver) -> str:
    """Return a digest of the signs of the first vector, which survives --limit and `convert`."""
    return f"{zlib.crc32((resolver.matrix.values[0] > 0).tobytes()):08x}"


def check_same_space(source: QueryResolver, target: QueryResolver) -> None:
    """Raise if the dimensions differ. Warn if another model embedded the texts of `target`."""
    check_same_dimension(source.matrix.dim, target.matrix.dim)
    recorded, digest = _get_recorded_digest(target), compute_space_digest(source)
    if recorded in (None, digest) or _reported_digests.get(target) == digest:
        return
    if recorded != _get_recorded_digest(source):  # two models of texts may share a space
        _reported_digests[target] = digest
        log.warning(
            "the texts of --in were embedded by another model, so the scores are meaningless "
            "unless both are aligned; give that model with -m, or embed the texts again"
        )


def _get_recorded_digest(resolver: QueryResolver) -> str | None:
    return resolver.info.settings.get(SOURCE_SETTING) if resolver.info else None


def find_all_neighbors_in(
    source: QueryResolver,
    target: QueryResolver,
    top: int,
    among: np.ndarray | None,
    min_score: float | None,
    progress_callback: ProgressCallback,
) -> Iterator[tuple[int, list[int], list[float]]]:
    """Yield each valid row of `source`, and its nearest rows of `target` with their scores."""
    valid_rows = np.flatnonzero(source.matrix.get_inverse_norms())
    for start in range(0, len(valid_rows), _BATCH_ROWS):
        rows = valid_rows[start : start + _BATCH_ROWS]
        queries = [Query(vector=vector) for vector in source.matrix.values[rows]]
        results = find_nearest_neighbors(target.matrix, queries, top, "add", among, min_score)
        yield from ((row, *result) for row, result in zip(rows.tolist(), results, strict=True))
        progress_callback(Progress("searching", start + len(rows), len(valid_rows), "words"))


def detach_query(source: QueryResolver, query: Query) -> Query:
    """Return `query` with vectors in place of rows of `source`, so that it excludes no result."""

    def detach_terms(terms: Sequence[Term]) -> list[Term]:
        return [
            term
            if isinstance(term, ComposedTerm)
            else ComposedTerm("", (), (), source.matrix.values[term].astype(np.float32))
            for term in terms
        ]

    return query._replace(
        plus=detach_terms(query.plus), minus=detach_terms(query.minus), excluded_rows=()
    )
