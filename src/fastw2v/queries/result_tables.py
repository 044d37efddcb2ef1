"""Query results as named columns, for `pandas.DataFrame` and for the table writer."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from fastw2v.queries.resolver import QueryResolver

type Neighbors = list[tuple[str, float]]
type Columns = dict[str, list[Any]]  # of equal length; None is a missing value

_BATCH_ROWS = 1 << 16


def iter_neighbor_columns(
    results: Iterable[tuple[str, Neighbors]],
    labels: Mapping[str, str],
    query_model: QueryResolver,
    result_model: QueryResolver,
) -> Iterator[Columns]:
    """Yield one or more batches with a row for each neighbor of each (query, neighbors).

    The columns are `query`, `rank`, `word` and `score`; then `query_label` and `label` if there
    are `labels`; then `query_count` and `count` if their model has counts.
    """
    result_counts: dict[str, int] = {}  # a cache, since most words are results many times

    def build_columns(batch: list[tuple[str, Neighbors]]) -> Columns:
        def repeat_per_neighbor(values: Iterable[Any]) -> list[Any]:
            lists = ([value] * len(item[1]) for value, item in zip(values, batch, strict=True))
            return list(chain.from_iterable(lists))

        queries = [query for query, _ in batch]
        words = [word for _, neighbors in batch for word, _ in neighbors]
        scores = [score for _, neighbors in batch for _, score in neighbors]
        columns: Columns = {
            "query": repeat_per_neighbor(queries),
            "rank": [rank for _, neighbors in batch for rank in range(1, len(neighbors) + 1)],
            "word": words,
            "score": np.round(scores, 6).tolist(),
        }
        if labels and query_model is result_model:  # `labels` name the results' words
            columns["query_label"] = repeat_per_neighbor(map(labels.get, queries))
        if labels:
            columns["label"] = list(map(labels.get, words))
        if query_model.counts is not None:
            columns["query_count"] = repeat_per_neighbor(_get_counts(query_model, queries))
        if result_model.counts is not None:
            new_words = list(set(words).difference(result_counts))
            result_counts.update(zip(new_words, _get_counts(result_model, new_words), strict=True))
            columns["count"] = list(map(result_counts.__getitem__, words))
        return columns

    batch, row_count, is_first = [], 0, True
    for result in results:
        batch.append(result)
        if (row_count := row_count + len(result[1])) >= _BATCH_ROWS:
            yield build_columns(batch)
            batch, row_count, is_first = [], 0, False
    if row_count or is_first:
        yield build_columns(batch)


def concatenate_columns(batches: Iterable[Columns]) -> Columns:
    columns: Columns = {}
    for batch in batches:
        for name, values in batch.items():
            columns.setdefault(name, []).extend(values)
    return columns


def _get_counts(model: QueryResolver, words: list[str]) -> list[int]:
    """Return the training count of each of `words`; 0 for a text that is not an entry."""
    assert model.counts is not None
    rows = model.word_index.find_rows(words)
    return np.where(rows >= 0, model.counts[rows], 0).tolist()
