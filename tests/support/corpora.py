"""A reference corpus reader in plain Python, and helpers that decode encoded corpora."""

import re
from collections import Counter
from itertools import pairwise

import numpy as np

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.corpus.encoded import LINE_END
from fastw2v.corpus.reader import count_corpus, read_corpus


def split_lines(text):
    return [line.split() for line in re.split("[\r\n]", text)]


def compute_expected_corpus(lines, min_count=1, max_vocab=None):
    """Return the (word, count) vocabulary, and the non-empty `lines` filtered to its words."""
    counts = Counter(token for line in lines for token in line)
    vocabulary = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    vocabulary = [item for item in vocabulary if item[1] >= min_count][:max_vocab]
    known = dict(vocabulary)
    filtered = ([token for token in line if token in known] for line in lines)
    return vocabulary, [line for line in filtered if line]


def decode_corpus(corpus):
    """Return the vocabulary and lines of `corpus`, in the form of `compute_expected_corpus`."""
    entries = np.empty(corpus.length, np.int32)
    assert corpus.read_entries(0, entries) == corpus.length
    words, lines = corpus.vocabulary.words, [[]]
    for entry in entries.tolist():
        if entry == LINE_END:
            lines.append([])
        else:
            lines[-1].append(words[entry])
    assert lines.pop() == []
    return list(zip(words, corpus.vocabulary.counts.tolist(), strict=True)), lines


def read_decoded_corpus(source, threads=2, required_words=(), fixed_vocabulary=None, **options):
    options = {"min_count": 1} | options
    settings = TextSettings.from_options(options), VocabularySettings.from_options(options)
    with read_corpus(
        source,
        *settings,
        threads=threads,
        required_words=required_words,
        fixed_vocabulary=fixed_vocabulary,
    ) as corpus:
        return decode_corpus(corpus)


def read_unvalidated_corpus(source, threads=1, **options):
    """Like `read_decoded_corpus`, without the checks that the corpus is trainable."""
    with count_corpus(source, TextSettings.from_options(options), threads=threads) as counted:
        vocabulary = counted.select_frequent_words(
            VocabularySettings.from_options({"min_count": 1} | options)
        )
        with counted.encode(vocabulary) as corpus:
            return decode_corpus(corpus)


def generate_zipf_lines(token_count, seed=0):
    """Return lines of 1 to 30 Zipf-distributed words, each 1 to about 40 bytes long."""
    rng = np.random.default_rng(seed)
    words = ["é" * (n % 19) + str(n) for n in rng.zipf(1.2, token_count).tolist()]
    offsets = [0, *np.cumsum(rng.integers(1, 31, token_count)).tolist()]
    return [words[a:b] for a, b in pairwise(offsets) if a < token_count]


def join_lines(lines):
    return "".join(" ".join(line) + "\n" for line in lines)
