"""word2vec in which an input vector is the mean of a whole-word row and the n-grams' rows."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastw2v.algorithms.word2vec.model import Word2Vec
from fastw2v.algorithms.word2vec.subwords.composer import NgramComposer
from fastw2v.algorithms.word2vec.subwords.index import build_index
from fastw2v.config.training import SubwordSettings, parse_ngram_lengths
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.model.embedding_table import EmbeddingTable, check_model_memory, fill_uniform
from fastw2v.model.ngrams import SparseNgrams, hash_ngrams, sort_unique
from fastw2v.system.resources import check_memory, release_freed_memory
from fastw2v.tokenizers.diagnostics import KANA_OR_HAN_PATTERN

INIT_BOUND_FACTOR = 2.0  # relative to a model without subwords; see benchmarks/subwords.py
# A syllabic character carries as much as two or three letters, and may be a whole stem.
_DEFAULT_LENGTHS, _DEFAULT_SYLLABIC_LENGTHS = "3-6", "1-3"
_SYLLABLE_PATTERN = KANA_OR_HAN_PATTERN.pattern + "|[\uac00-\ud7a3]"
_BUCKETS_PER_NGRAM, _MAX_BUCKETS = 20, 2_000_000
_INDEX_BYTES_PER_NGRAM = 40  # peak, per n-gram of each word
_SCRIPT_SAMPLE_SIZE = 1000  # words


class SubwordWord2Vec(Word2Vec):
    composer: NgramComposer

    def __init__(self, corpus: EncodedCorpus, settings: SubwordSettings, **resources: Any) -> None:
        super().__init__(corpus, settings, **resources)
        words = list(corpus.vocabulary.words)
        length_range = settings.ngrams or choose_ngram_lengths(words)
        lengths = parse_ngram_lengths(length_range)
        index_bytes = _INDEX_BYTES_PER_NGRAM * len(lengths) * (sum(map(len, words)) + len(words))
        check_memory(index_bytes, "the index of n-grams", "narrow --ngrams or raise --min-count")

        # In alphabetical order, consecutive words share n-grams, whose rows then stay in cache.
        word_ids = sorted(range(len(words)), key=words.__getitem__)
        hashes = hash_ngrams([words[word_id] for word_id in word_ids], lengths)
        del words
        unique_hashes = sort_unique(hashes.values)
        default_bucket_count = min(_BUCKETS_PER_NGRAM * len(unique_hashes) + 1, _MAX_BUCKETS)
        bucket_count = settings.buckets or default_bucket_count
        index = build_index(hashes, bucket_count)
        del hashes
        release_freed_memory()

        row_count = len(index.words_by_row.starts) - 1
        check_model_memory(row_count + len(word_ids), self.dim)
        rows = EmbeddingTable(row_count, self.dim).values
        self.state.matrices["ngrams"] = rows
        self.state.resolved_settings |= {"ngrams": length_range, "buckets": bucket_count}
        self.state.ngrams = SparseNgrams(
            lengths, bucket_count, rows, index.used_buckets, index.bucket_rows, unique_hashes
        )
        self.composer = NgramComposer(self, index, np.array(word_ids), self.state.ngrams)

    def _choose_lr_exponent(self, token_count: int) -> float:
        return 0.0  # a rare word's updates also reach frequent n-grams

    def initialize_weights(self) -> None:
        bound = INIT_BOUND_FACTOR * self._get_init_bound()
        fill_uniform(self.state.matrices["ngrams"], bound, self.settings.seed)
        self.composer.compose_words(None, np.ones(len(self.corpus.vocabulary) + 1, bool))


def create_word2vec_model(
    corpus: EncodedCorpus, settings: SubwordSettings, **resources: Any
) -> Word2Vec:
    return (SubwordWord2Vec if settings.subwords else Word2Vec)(corpus, settings, **resources)


def choose_ngram_lengths(words: Sequence[str]) -> str:
    """Return the default --ngrams. It is shorter if most words have kana, Han or Hangul."""
    sample = words[:_SCRIPT_SAMPLE_SIZE]
    syllabic_count = sum(bool(re.search(_SYLLABLE_PATTERN, word)) for word in sample)
    return _DEFAULT_SYLLABIC_LENGTHS if 2 * syllabic_count > len(sample) else _DEFAULT_LENGTHS
