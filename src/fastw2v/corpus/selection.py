"""Selecting the vocabulary of a counted corpus.

Words are selected by their corpus counts, or by the counts that --read-vocab lists. A checkpoint
also stores the counts of dropped words, which a later run with --init adds to its own.
"""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.token_table import LINE_ID
from fastw2v.corpus.vocabulary import SENTENCE_MARKER, PackedWords, Vocabulary, read_vocabulary
from fastw2v.errors import CorpusError
from fastw2v.tokenizers.registry import build_line_tokenizer, normalize_token
from fastw2v.tokenizers.stop_words import list_removed_tokens

log = logging.getLogger(__name__)

_MAX_COUNT = 10**18  # counts are int64
MAX_DROPPED_WORDS = 1_000_000  # about 20 MB of a checkpoint
NO_DROPPED_WORDS = Vocabulary([], np.zeros(0, np.int64))


def read_listed_counts(settings: VocabularySettings) -> dict[str, int] | None:
    """Return the counts in the --read-vocab file, or None if there is none."""
    return None if settings.read_vocab is None else read_vocabulary(settings.read_vocab)


def build_vocabulary(
    counted: CountedCorpus,
    text: TextSettings,
    settings: VocabularySettings,
    listed: dict[str, int] | None,
    required_words: Collection[str],
    dropped: Vocabulary | None = None,
) -> Vocabulary:
    """Select the words to train from `listed` or, if that is None, from the corpus.

    `required_words` are included whatever their counts. `dropped` has the counts of the words that
    previous runs excluded; if it is given, the result's `dropped` has the updated counts.
    """
    if dropped is not None:
        new_counts = counted.table.counts.copy()
        _add_dropped_counts(counted, dropped, settings.min_count)
    if listed is None:
        selected = counted.select_frequent_words(settings)
    else:
        selected = _select_listed_words(listed, counted, text, settings)
        _warn_missing_words(selected, counted, settings.read_vocab, required_words)
    selected = _add_required_words(selected, required_words, counted)
    _check_vocabulary_size(selected, counted, settings)
    if dropped is None:
        return selected
    return replace(
        selected, dropped=_collect_dropped_counts(counted, new_counts, dropped, selected)
    )


def _add_required_words(
    selected: Vocabulary, required_words: Iterable[str], counted: CountedCorpus
) -> Vocabulary:
    if not (missing := set(required_words)):
        return selected
    added = list(missing.difference(selected.words))
    counts = np.concatenate([selected.counts, counted.get_counts(added)])
    return Vocabulary.from_unsorted([*selected.words, *added], counts)


def _check_vocabulary_size(
    selected: Vocabulary, counted: CountedCorpus, settings: VocabularySettings
) -> None:
    if len(selected) >= 2:
        return
    counts = counted.table.counts[LINE_ID + 1 :]
    if settings.read_vocab is None and np.count_nonzero(counts) == 1:
        raise CorpusError("the corpus has only one distinct word, and training needs two")
    subject = f"only the word {selected.words[0]!r}" if selected.words else "no word"
    origin = "" if settings.read_vocab is None else f" of {settings.read_vocab}"
    is_unsplit = counted.corpus_tokens <= counted.table.counts[LINE_ID]
    raise CorpusError(
        f"{subject}{origin} reaches --min-count {settings.min_count}, and training needs two; "
        "lower --min-count, or give more text"
        + ".\nLines average at most one word, so check --delimiter too"
        * bool(is_unsplit)
    )


def _select_listed_words(
    listed: dict[str, int], counted: CountedCorpus, text: TextSettings, settings: VocabularySettings
) -> Vocabulary:
    """Apply `min_count` and `max_vocab` to the counts in `listed`."""
    counts = _normalize_listed_words(listed, counted, text)
    frequent = {
        word: min(count, _MAX_COUNT)
        for word, count in counts.items()
        if count >= settings.min_count
    }
    frequent_words = Vocabulary.from_unsorted(
        list(frequent), np.array(list(frequent.values()), np.int64)
    )
    return Vocabulary(
        frequent_words.words[: settings.max_vocab], frequent_words.counts[: settings.max_vocab]
    )


def _normalize_listed_words(
    listed: dict[str, int], counted: CountedCorpus, text: TextSettings
) -> Counter[str]:
    """Normalize `listed` like the corpus's tokens, summing the counts of words that become equal.

    A word that occurs in the corpus is not normalized, since tokenizing is not idempotent.
    """
    tokenize, counts = build_line_tokenizer(text), Counter(listed)
    missing = _find_missing_words(list(listed), counted)
    if missing[:1] == [SENTENCE_MARKER] == [next(iter(listed))]:
        del counts[missing.pop(0)]  # word2vec.c's line end, not a word
    for word in missing:
        del counts[word]
    for word in missing:
        if len(tokens := tokenize(word)) != 1:
            tokens = [normalize_token(word, text)]
        counts[tokens[0]] += listed[word]
    for token in list_removed_tokens(text):
        del counts[token]
    return counts


def _warn_missing_words(
    selected: Vocabulary, counted: CountedCorpus, path: str | None, pretrained_words: Iterable[str]
) -> None:
    """Warn about `selected` words that occur neither in the corpus nor in `pretrained_words`."""
    pretrained = set(pretrained_words)
    missing = _find_missing_words(list(selected.words), counted)
    if missing := [word for word in missing if word not in pretrained]:
        log.warning(
            "the corpus lacks %s of the %s words taken from %s (%s), whose vectors stay untrained",
            f"{len(missing):,}",
            f"{len(selected):,}",
            path,
            ", ".join(f"{word!r:.40}" for word in missing[:3]) + ", ..." * (len(missing) > 3),
        )


def _find_missing_words(words: list[str], counted: CountedCorpus) -> list[str]:
    return [words[i] for i in np.flatnonzero(counted.get_counts(words) == 0).tolist()]


def _add_dropped_counts(counted: CountedCorpus, previous: Vocabulary, min_count: int) -> None:
    """Add the `previous` counts of the words that can now enter the vocabulary to the table.

    Such a word occurs in the new text, since it could not be trained otherwise. It also reaches
    `min_count` in that text alone, or exceeds every previously dropped word in total: the previous
    run may have had a higher --min-count, or a --max-vocab.
    """
    ids = counted.table.intern_words(previous.words)
    counts = counted.table.counts[ids]
    min_total = max(min_count, previous.counts.max(initial=0) + 1)
    is_admitted = (counts >= min_count) | (counts + previous.counts >= min_total)
    counted.table.counts[ids[is_admitted]] += previous.counts[is_admitted]


def _collect_dropped_counts(
    counted: CountedCorpus, new_counts: np.ndarray, previous: Vocabulary, selected: Vocabulary
) -> Vocabulary:
    """Return the tokens outside `selected`, with `new_counts` (by table id) plus `previous`.

    The lowest counts are left out until at most MAX_DROPPED_WORDS remain.
    """
    table = counted.table
    previous_ids, selected_ids = (
        table.intern_words(previous.words),
        table.intern_words(selected.words),
    )
    totals = np.pad(new_counts, (0, len(table) - len(new_counts)))
    totals[previous_ids] += previous.counts
    totals[selected_ids] = totals[LINE_ID] = 0
    cutoff = 0
    if len(totals) > MAX_DROPPED_WORDS:
        cutoff = np.partition(totals, -MAX_DROPPED_WORDS - 1)[-MAX_DROPPED_WORDS - 1]
    is_kept = totals > cutoff
    return Vocabulary(PackedWords(list(table.iter_words(is_kept))), totals[is_kept])
