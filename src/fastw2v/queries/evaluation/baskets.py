"""Leave-one-out evaluation on baskets: how often a held-out item is among the top results."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, chain, islice
from typing import Any

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.config.queries import BasketSettings
from fastw2v.corpus.sources.files import list_corpus_files
from fastw2v.corpus.sources.records import read_records, select_recorded_columns
from fastw2v.corpus.sources.text_files import TextFileReader
from fastw2v.errors import CorpusError
from fastw2v.escapes import quote_text
from fastw2v.io.decoding import iter_line_batches
from fastw2v.queries.arguments import Text, to_list, to_words
from fastw2v.queries.evaluation.estimates import Score, estimate_rates
from fastw2v.queries.items import Candidates
from fastw2v.queries.resolver import QueryResolver
from fastw2v.queries.search import find_nearest_neighbors
from fastw2v.queries.terms import Query
from fastw2v.queries.tokenization import QueryTokenizer

log = logging.getLogger(__name__)

_SAMPLE_SIZE = 500  # baskets from which the delimiter is inferred
_BASKET_BATCH_SIZE = 10_000
_MAX_BATCH_RESULTS = 1 << 20


type Case = tuple[int, list[int]]  # a held-out item, and the other items of its basket


@dataclass(frozen=True)
class BasketScore(Score):
    """Hit counts among the `top` results. A basket is covered if it has two or more items."""

    top: int
    hits: int
    popular_hits: int  # of the most frequent items that are not in the basket
    cooccurrence_hits: int | None = None  # of the co-occurrence counts in `baseline`

    @property
    def hit_rate(self) -> float | None:
        return self._compute_rate(self.hits)

    @property
    def popular_hit_rate(self) -> float | None:
        return self._compute_rate(self.popular_hits)

    @property
    def cooccurrence_hit_rate(self) -> float | None:
        return self._compute_rate(self.cooccurrence_hits)

    def _compute_rate(self, hits: int | None) -> float | None:
        return hits / self.covered if self.covered and hits is not None else None


class _ItemIndex:
    """Numbers items: by their rows in one model, and then the others in order of appearance."""

    def __init__(self, resolver: QueryResolver) -> None:
        self._resolver = resolver
        self._unknown_ids: dict[str, int] = {}

    def list_items(self) -> list[str]:
        return [*self._resolver.words, *self._unknown_ids]

    def encode_baskets(self, baskets: Iterable[list[str]]) -> list[list[int]]:
        """Return the sorted, distinct ids of each of `baskets`."""
        encoded, unknown_ids, row_count = [], self._unknown_ids, len(self._resolver.words)
        for batch in batched(baskets, _BASKET_BATCH_SIZE, strict=False):
            items = list(chain.from_iterable(batch))
            ids = self._resolver.word_index.find_rows(items)
            for index in np.flatnonzero(ids < 0).tolist():
                ids[index] = unknown_ids.setdefault(items[index], row_count + len(unknown_ids))
            id_iterator = iter(ids.tolist())
            encoded += [sorted(set(islice(id_iterator, len(basket)))) for basket in batch]
        return encoded


def evaluate_baskets(
    resolvers: Sequence[QueryResolver],
    baskets: Any,
    baseline: Any,
    among: Candidates,
    options: dict[str, Any],
) -> list[BasketScore]:
    """Hold out one random item of each of `baskets`, and search each model with the others' sum.

    `baseline` is training baskets, or None. `among` and the tokenizer are the first model's. Items
    that a model lacks are dropped for all, unless `keep_unknown` is set.
    """
    settings, text = BasketSettings.from_options(options), TextSettings.from_options(options)
    first, index = resolvers[0], _ItemIndex(resolvers[0])
    test_baskets = index.encode_baskets(_read_baskets(first, baskets, text))
    training = [] if baseline is None else _read_baskets(first, baseline, text)
    training_baskets, items = index.encode_baskets(training), index.list_items()
    rows_by_model = [resolver.find_valid_rows(items) for resolver in resolvers]
    is_known = np.min(rows_by_model, axis=0) >= 0
    is_kept = is_known | settings.keep_unknown
    cases = _hold_out_items(test_baskets, is_kept.tolist(), settings.seed)
    candidates = np.flatnonzero(is_kept) if among.rows is None else among.rows[is_kept[among.rows]]
    if baseline is None:
        order = _sort_by_popularity(first, candidates[candidates < len(first.words)])
        baselines = {"popular_hit_rate": _find_popular_hits(cases, order, len(items), settings.top)}
    else:
        # The counts get the models' items, since those below --min-count would only add noise.
        known_cases = [(target, [i for i in rest if is_known[i]]) for target, rest in cases]
        known = candidates[is_known[candidates]]
        baselines = _score_baselines(known_cases, training_baskets, len(items), known, settings.top)
    scores = []
    for resolver, rows in zip(resolvers, rows_by_model, strict=True):
        is_hit = _find_vector_hits(resolver, cases, rows, candidates, settings.top)
        outcomes = {"hit_rate": is_hit} | baselines
        hit_counts = (int(values.sum()) for values in outcomes.values())
        totals = len(test_baskets), len(cases), settings.top
        scores.append(BasketScore(*totals, *hit_counts, estimates=estimate_rates(**outcomes)))
    return scores


def _hold_out_items(baskets: list[list[int]], is_kept: list[bool], seed: int) -> list[Case]:
    """Return a case for each of `baskets` that has two or more items for which `is_kept`."""
    kept = ([item for item in basket if is_kept[item]] for basket in baskets)
    covered = [basket for basket in kept if len(basket) > 1]
    indices = np.random.default_rng(seed).integers(list(map(len, covered))).tolist()
    cases = [(basket.pop(index), basket) for basket, index in zip(covered, indices, strict=True)]
    return sorted(cases, key=lambda case: len(case[1]))  # equal lengths are vectorized together


def _find_vector_hits(
    resolver: QueryResolver,
    cases: list[Case],
    item_rows: np.ndarray,
    candidates: np.ndarray,
    top: int,
) -> np.ndarray:
    """Return whether the model finds the item of each case. `item_rows` is -1 if unknown."""
    is_hit, matrix, rows = np.zeros(len(cases), bool), resolver.matrix, item_rows.tolist()
    if not len(among := np.setdiff1d(item_rows[candidates], -1)):
        return is_hit
    queries = (
        (index, Query(context_rows, excluded_rows=context_rows))
        for index, (target, context) in enumerate(cases)
        if rows[target] >= 0 and (context_rows := [rows[i] for i in context if rows[i] >= 0])
    )
    batch_size = 1 + _MAX_BATCH_RESULTS // min(top, matrix.row_count)
    for batch in map(dict, batched(queries, batch_size, strict=False)):
        results = find_nearest_neighbors(matrix, list(batch.values()), top, "add", among)
        for index, (result_rows, _) in zip(batch, results, strict=True):
            is_hit[index] = rows[cases[index][0]] in result_rows
    return is_hit


def _score_baselines(
    cases: list[Case],
    training_baskets: list[list[int]],
    item_count: int,
    candidates: np.ndarray,
    top: int,
) -> dict[str, np.ndarray]:
    """Return, for the popularity and the co-occurrences in `training_baskets`, each case's hit."""
    from fastw2v.queries.evaluation.cooccurrence import build_basket_matrix, find_cooccurrence_hits

    training = build_basket_matrix(training_baskets, item_count)
    contexts = build_basket_matrix([context for _, context in cases], item_count)
    counts = np.bincount(training.indices, minlength=item_count)
    if contexts.nnz and not counts[contexts.indices].any():
        raise CorpusError("--baseline has no item of --baskets; both files need the same layout")
    items = candidates[counts[candidates] > 0]
    order = items[np.argsort(-counts[items], kind="stable")]
    targets = np.array([target for target, _ in cases], np.intp)
    return {
        "popular_hit_rate": _find_popular_hits(cases, order, item_count, top),
        "cooccurrence_hit_rate": find_cooccurrence_hits(training, contexts, targets, order, top),
    }


def _sort_by_popularity(resolver: QueryResolver, rows: np.ndarray) -> np.ndarray:
    """Return `rows` in descending order of their training counts."""
    if resolver.counts is None:
        log.info("the model has no counts, so the popularity baseline ranks items by row order")
        return rows
    return rows[np.argsort(-resolver.counts[rows].astype(np.int64), kind="stable")]


def _find_popular_hits(
    cases: list[Case], order: np.ndarray, item_count: int, top: int
) -> np.ndarray:
    """Return whether each case's item is in the first `top` of `order`, less its context."""
    rank_array = np.full(item_count, np.inf)
    rank_array[order] = np.arange(len(order))
    ranks = rank_array.tolist()
    is_hit = (
        ranks[target] - sum(ranks[item] < ranks[target] for item in context) < top
        for target, context in cases
    )
    return np.fromiter(is_hit, bool)


def _read_baskets(
    resolver: QueryResolver, baskets: Any, settings: TextSettings
) -> Iterator[list[str]]:
    """Return the items of each non-empty basket in a path or a list of baskets."""
    texts: Iterator[Text]
    if isinstance(baskets, str | os.PathLike):
        files = list_corpus_files(baskets)
        if settings.field is None and resolver.info:
            columns = select_recorded_columns(files, resolver.info.settings, settings)
            settings = replace(settings, **columns)
        settings.check_row_options()
        if settings.field is None:
            texts = chain.from_iterable(iter_line_batches(TextFileReader(files, settings)))
        else:
            texts = chain.from_iterable(read_records(files, settings))
    else:
        texts = (
            basket if isinstance(basket, str) else to_words(basket, skip_missing=True)
            for basket in to_list(baskets)
        )
    sample = list(islice(texts, _SAMPLE_SIZE))
    tokenizer = _select_tokenizer(resolver, settings, sample)
    return filter(None, map(tokenizer, chain(sample, texts)))


def _select_tokenizer(
    resolver: QueryResolver, settings: TextSettings, sample: list[Text]
) -> QueryTokenizer:
    """Return the model's tokenizer, or one for the delimiter in `settings` or found in `sample`."""
    info, default = resolver.info, resolver.get_tokenizer()
    base = TextSettings(
        lowercase=default.settings.lowercase, normalize=default.settings.unicode_form
    )

    def build_tokenizer(delimiter: str | None) -> QueryTokenizer:
        return QueryTokenizer(replace(base, delimiter=delimiter), default.phrases)

    def count_covered(tokenizer: QueryTokenizer) -> int:
        baskets = _ItemIndex(resolver).encode_baskets(map(tokenizer, sample))
        return sum(len(ids) > 1 and ids[1] < len(resolver.words) for ids in baskets)

    if settings.group_by is not None or settings.delimiter is not None:
        return build_tokenizer(settings.delimiter)
    if info and info.from_text and not info.settings.get("group_by"):
        return default
    # The model was not trained on lines, or its tokenizer is not recorded.
    best = max([default, *map(build_tokenizer, ",\t;|")], key=count_covered)
    if best is not default:
        log.info("splitting the baskets at %s", quote_text(str(best.settings.delimiter)))
    return best
