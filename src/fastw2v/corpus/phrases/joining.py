"""Detecting and joining phrases (Mikolov et al. 2013; Bouma 2009) in a counted corpus."""

import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastw2v.config.phrases import Phrases, PhraseSettings
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.phrases.pair_counts import add_rows, count_pairs, find_row, pack_pair_key
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.jit.compile import kernel
from fastw2v.progress import Progress, ProgressCallback
from fastw2v.tokenizers.registry import is_within_token_limit


class ScoredPair(NamedTuple):
    pair: tuple[str, str]
    occurrences: int
    score: float


def join_phrases(
    counted: CountedCorpus,
    known: Phrases,
    settings: PhraseSettings | None,
    threads: int,
    progress: ProgressCallback,
    excluded_words: Sequence[str] = (),
) -> tuple[Phrases, list[ScoredPair]]:
    """Join the `known` phrases in `counted` and, with `settings`, those detected in each pass.

    No detected phrase has punctuation or one of `excluded_words`, which count as absent.
    Returns all the phrases, and the new ones with their scores.
    """
    passes, detected = [], []
    excluded_ids = np.array(list({LINE_ID, *counted.table.intern_words(excluded_words)}))
    for pass_index in range(max(len(known), settings.passes if settings else 0)):
        pairs = set(known[pass_index] if pass_index < len(known) else ())
        if settings and pass_index < settings.passes:
            detected += (new := _detect_phrases(counted, settings, excluded_ids, threads, progress))
            pairs.update(scored.pair for scored in new)
        if not pairs:
            break
        passes.append(sorted(pairs))
        counted.rewrite_ids(PhraseJoiner(counted.table, passes[-1]).join_block, "joining", progress)
    return passes, detected


def _compute_scores(
    first_counts: np.ndarray,
    second_counts: np.ndarray,
    pair_counts: np.ndarray,
    token_count: int,
    settings: PhraseSettings,
) -> np.ndarray:
    """Return the scores of pairs, from the counts of their words and the corpus's token count."""
    product = first_counts.astype(np.float64) * second_counts
    if settings.scoring == "count":
        return (pair_counts - settings.min_count) * float(token_count) / product
    return np.clip(
        np.log(pair_counts * float(token_count) / product) / np.log(token_count / pair_counts),
        -1,
        1,
    )


def _iter_accepted_pairs(
    counted: CountedCorpus,
    settings: PhraseSettings,
    excluded_ids: np.ndarray,
    threads: int,
    progress: ProgressCallback,
) -> Iterator[tuple[np.ndarray, ...]]:
    """Yield arrays of (first id, second id, count, score) for pairs that exceed the threshold."""
    counts, length = counted.table.counts, counted.id_file.length
    token_count = length - int(counts[excluded_ids].sum())
    joinable = counts >= settings.min_count
    joinable[excluded_ids] = False
    if settings.scoring == "count":
        # A pair's count is at most either word's, so its score is below token_count / counts[word].
        joinable &= counts * settings.effective_threshold < token_count

    def report_progress(done: int) -> None:
        progress(Progress("counting pairs", done, length, "words", words=done))

    for first, second, pair_counts in count_pairs(
        counted.id_file, joinable, settings.min_count, threads, report_progress
    ):
        scores = _compute_scores(counts[first], counts[second], pair_counts, token_count, settings)
        is_accepted = scores > settings.effective_threshold
        yield first[is_accepted], second[is_accepted], pair_counts[is_accepted], scores[is_accepted]


def _detect_phrases(
    counted: CountedCorpus,
    settings: PhraseSettings,
    excluded_ids: np.ndarray,
    threads: int,
    progress: ProgressCallback,
) -> list[ScoredPair]:
    batches = _iter_accepted_pairs(counted, settings, excluded_ids, threads, progress)
    first, second, counts, scores = map(np.concatenate, zip(*batches, strict=True))
    mask = np.zeros(len(counted.table), np.bool_)
    mask[first] = mask[second] = True
    word_by_id = dict(
        zip(np.flatnonzero(mask).tolist(), counted.table.iter_words(mask), strict=True)
    )
    pairs = [
        (word_by_id[a], word_by_id[b]) for a, b in zip(first.tolist(), second.tolist(), strict=True)
    ]
    detected = map(ScoredPair, pairs, counts.tolist(), scores.tolist(), strict=True)
    return [
        scored
        for scored in detected
        if is_within_token_limit("_".join(scored.pair)) and all(map(_is_bare_word, scored.pair))
    ]


def _is_bare_word(token: str) -> bool:
    """Return whether `token` has a letter or a digit, and no punctuation but `_` at either end."""
    edges = (token[0] + token[-1]).replace("_", "")
    has_punctuation = any(unicodedata.category(char)[0] == "P" for char in edges)
    return not has_punctuation and any(map(str.isalnum, token))


class PhraseJoiner:
    """Joins `pairs` in a stream of ids. A phrase gets the id of the token `first_second`."""

    def __init__(self, tokens: TokenTable, pairs: Sequence[tuple[str, str]]) -> None:
        first, second = (tokens.intern_words([pair[side] for pair in pairs]) for side in (0, 1))
        phrase_ids = tokens.intern_words(list(map("_".join, pairs)))
        self._table = np.zeros((4 * len(phrase_ids) + 1, 2), np.int64)
        add_rows(
            self._table, np.column_stack([first.astype(np.int64) << 32 | second, phrase_ids]), 0, 0
        )
        self._starts_phrase = np.zeros(first.max(initial=0) + 1, np.bool_)
        self._starts_phrase[first] = True
        self._pending = LINE_ID

    def join_block(self, block: np.ndarray) -> np.ndarray:
        """Return `block` with its pairs joined. The last block must end with a line end."""
        out = np.empty(len(block) + 1, np.int32)
        count, self._pending = _join_pairs(
            block, self._starts_phrase, self._table, self._pending, out
        )
        return out[:count]


@kernel
def _join_pairs(
    entries: np.ndarray, starts_phrase: np.ndarray, table: np.ndarray, pending: int, out: np.ndarray
) -> tuple[int, int]:
    """Join pairs greedily from the left; return the number of entries in `out`, and `pending`.

    `pending` is the unwritten first word of a possible phrase, or LINE_ID if there is none.
    """
    count = 0
    for i in range(len(entries)):
        word = entries[i]
        if pending != LINE_ID:
            phrase = table[find_row(table, pack_pair_key(pending, word)), 1]
            out[np.uint64(count)] = phrase if phrase else pending
            count, pending = count + 1, LINE_ID
            if phrase:
                continue
        if word < len(starts_phrase) and starts_phrase[np.uint32(word)]:
            pending = word
        else:
            out[np.uint64(count)] = word
            count += 1
    return count, pending
