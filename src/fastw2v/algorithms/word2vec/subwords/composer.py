"""Synchronization of the words' input vectors with the rows of the n-gram matrix.

Jobs train the input vectors as in plain word2vec. After each period of jobs, every word's delta
(its change since it was last composed) is distributed to its rows, and the words are recomposed.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from itertools import compress
from typing import Any

import numpy as np

from fastw2v.algorithms.word2vec.model import Word2Vec
from fastw2v.algorithms.word2vec.subwords import kernels
from fastw2v.algorithms.word2vec.subwords.index import SubwordIndex
from fastw2v.model.base import SubwordComposer
from fastw2v.model.embedding_table import EmbeddingTable
from fastw2v.model.ngrams import NgramHashes, Ngrams, SparseNgrams, hash_ngrams, sort_unique
from fastw2v.model.state import weigh_pretrained_counts

# The first four are tuned in benchmarks/subwords.py.
JOBS_PER_PERIOD, MIN_PERIOD_COUNT = 64, 128
DAMPING_EXPONENT, MAX_MEAN_MULTIPLE = 0.2, 0.7  # see `kernels.distribute_deltas`
_TYPICAL_INDEX_SIZE = 4 << 20  # above this, periods grow in proportion, as the scan time does
_FITTING_PASSES = 20
_BLOCK_SIZE = 4096  # rows


class NgramComposer(SubwordComposer):
    def __init__(
        self, model: Word2Vec, index: SubwordIndex, word_ids: np.ndarray, ngrams: SparseNgrams
    ) -> None:
        """`word_ids` gives the row of the input matrix for each word of `index`."""
        self._state, self._corpus, self._margin = model.state, model.corpus, model.chunk_margin
        self._index, self._ngrams, self._rows = index, ngrams, ngrams.values
        bases = EmbeddingTable(len(word_ids), model.dim).values
        delta_squares = np.zeros(len(word_ids), np.float32)
        inputs = model.state.matrices["input"]
        self._words = kernels.WordBuffers(inputs, word_ids, bases, delta_squares)
        # Masks by word id, with a last entry for line ends. Active words are used in this period.
        self._is_trainable, self._is_active = np.ones((2, len(word_ids) + 1), bool)
        self._scratches = self._allocate_scratches(1)

    def compute_period(self, min_jobs: int) -> int:
        size_factor = max(len(self._index.rows_by_word.columns) / _TYPICAL_INDEX_SIZE, 1)
        period = max(int(JOBS_PER_PERIOD * size_factor), min_jobs)
        return max(min(period, self._state.schedule.job_count // MIN_PERIOD_COUNT), 1)

    def prepare_training(self, thread_count: int, update_scale: np.ndarray | None) -> None:
        if update_scale is not None:
            self._scale_row_updates(update_scale)
        self._scratches = self._allocate_scratches(thread_count)
        empty_mask = np.zeros_like(self._is_active)
        kernels.mark_tokens(np.zeros(0, np.int32), empty_mask)  # these two calls only compile
        self._update_rows(None, empty_mask, DAMPING_EXPONENT)
        self._is_active = self._is_trainable.copy()
        self.compose_words(None, self._is_active, should_write_vectors=False)

    def propagate_updates(self, pool: Executor, jobs: range | None = None) -> None:
        self._update_rows(pool, self._is_active, DAMPING_EXPONENT)
        is_active = self._is_trainable.copy()
        if jobs is not None:
            is_active[:] = False
            job_table = self._state.schedule.create_job_table(jobs.start, jobs.stop)
            self._run_kernel(pool, self._mark_job_words, job_table, is_active)
            is_active &= self._is_trainable
        self._is_active = is_active
        self.compose_words(pool, is_active)

    def compose_remaining_words(self, pool: Executor) -> None:
        self.compose_words(pool, self._is_trainable & ~self._is_active)
        self._is_active = self._is_trainable.copy()

    def compose_words(
        self, pool: Executor | None, mask: np.ndarray, should_write_vectors: bool = True
    ) -> None:
        """Compute the mean of the rows of each word in `mask`; see `kernels.compose_vectors`."""
        matrices = self._words, self._index.rows_by_word, self._rows
        self._run_kernel(pool, kernels.compose_vectors, *matrices, mask, should_write_vectors)

    def zero_untrained_words(self, is_untrained: np.ndarray) -> None:
        """A word with no trained n-gram stays zero, even if it shares a bucket with one."""
        ngrams, words = self._ngrams, self._corpus.vocabulary.words
        words_by_row = self._index.words_by_row
        has_trained_word = np.logical_or.reduceat(
            ~is_untrained[self._words.ids][words_by_row.columns], words_by_row.starts[:-1]
        )
        self._rows[~has_trained_word] = 0
        trained, untrained = (list(compress(words, mask)) for mask in (~is_untrained, is_untrained))
        ngrams.hashes = sort_unique(hash_ngrams(trained, ngrams.lengths).values)
        has_trained_ngram = ngrams.has_trained_ngram(hash_ngrams(untrained, ngrams.lengths))
        zero_ids = np.flatnonzero(is_untrained)[~has_trained_ngram]
        self._is_trainable[zero_ids] = False
        self._words.vectors[zero_ids] = 0
        self.compose_words(None, np.append(is_untrained, False) & self._is_trainable)

    def fit_pretrained(self, pretrained: Ngrams | None) -> None:
        """Copy `pretrained` if its lengths match; otherwise fit the rows by least squares."""
        assert self._state.pretrained_counts is not None
        index, words, rows = self._index, self._words, self._rows
        is_pretrained = np.append(self._state.pretrained_counts > 0, False)
        rows[:] = 0
        if pretrained and pretrained.lengths == self._ngrams.lengths:
            self._copy_pretrained_rows(pretrained)
        else:
            for _ in range(_FITTING_PASSES):
                self.compose_words(None, is_pretrained, should_write_vectors=False)
                self._update_rows(None, is_pretrained, 1.0)
        # The whole-word row takes a pretrained word's residual, or a new word's initial vector.
        self.compose_words(None, is_pretrained, should_write_vectors=False)
        words.bases[~is_pretrained[words.ids]] = 0
        divisors = np.where(is_pretrained[words.ids], index.get_whole_word_weights(), 1)
        for start in range(0, len(words.ids), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            residuals = words.vectors[words.ids[block]] - words.bases[block]
            rows[index.whole_word_rows[block]] += residuals / divisors[block, None]
        self.compose_words(None, ~is_pretrained)

    def _allocate_scratches(self, thread_count: int) -> list[kernels.Scratch]:
        dim = self._rows.shape[1]
        return [
            kernels.allocate_scratch(thread_index, thread_count, dim, self._index)
            for thread_index in range(thread_count)
        ]

    def _run_kernel(
        self, pool: Executor | None, kernel: Callable[..., None], *arguments: Any
    ) -> None:
        """Call `kernel(*arguments, scratch)` once per thread's scratch, in `pool` if given."""
        map_calls = pool.map if pool else map
        list(map_calls(lambda scratch: kernel(*arguments, scratch), self._scratches))

    def _update_rows(self, pool: Executor | None, mask: np.ndarray, exponent: float) -> None:
        """Distribute the deltas of the words in `mask` to their rows."""
        self._run_kernel(pool, kernels.compute_deltas, self._words, mask)
        matrices = self._words, self._index.words_by_row, self._rows
        self._run_kernel(pool, kernels.distribute_deltas, *matrices, exponent, MAX_MEAN_MULTIPLE)

    def _mark_job_words(self, jobs: np.ndarray, mask: np.ndarray, scratch: kernels.Scratch) -> None:
        tokens = np.empty(self._state.schedule.chunk_size + 2 * self._margin, np.int32)
        for start in jobs["start"][scratch.thread_index :: scratch.thread_count].tolist():
            token_count = self._corpus.read_entries(max(start - self._margin, 0), tokens)
            kernels.mark_tokens(tokens[:token_count], mask)

    def _scale_row_updates(self, update_scale: np.ndarray) -> None:
        """For a warm start, scale each row's updates like those of a word with its total counts.

        The rows of a frozen word are frozen. A whole-word row takes the part of the word's delta
        that its n-gram rows do not.
        """
        index, word_ids = self._index, self._words.ids
        rows_by_word, words_by_row = index.rows_by_word, index.words_by_row
        assert self._state.pretrained_counts is not None
        counts = self._corpus.vocabulary.counts
        pretrained_counts = weigh_pretrained_counts(
            counts, self._state.pretrained_counts, self._state.settings["init_weight"]
        )[word_ids]
        counts, word_scales = counts[word_ids], update_scale[word_ids]
        is_frozen = (word_scales == 0) & (counts > 0)
        self._is_trainable[:-1] &= update_scale > 0

        def sum_by_row(values: np.ndarray) -> np.ndarray:
            return np.add.reduceat(values[words_by_row.columns], words_by_row.starts[:-1])

        row_scales = sum_by_row(counts) / np.maximum(sum_by_row(counts + pretrained_counts), 1)
        row_scales[sum_by_row(is_frozen) > 0] = 0

        def compute_fractions(words: np.ndarray, rows: np.ndarray) -> np.ndarray:
            """Return the fraction of each word's delta, which is already scaled, for its row."""
            return np.minimum(row_scales[rows] / np.maximum(word_scales[words], 1e-30), 1)

        entry_rows = words_by_row.expand_row_indices()
        words_by_row.weights[:] = compute_fractions(words_by_row.columns, entry_rows)
        entry_words = rows_by_word.expand_row_indices()
        fractions = compute_fractions(entry_words, rows_by_word.columns)
        remainders = np.bincount(entry_words, rows_by_word.weights * (1 - fractions))
        whole_word_entries = words_by_row.starts[index.whole_word_rows]
        words_by_row.weights[whole_word_entries] += remainders / index.get_whole_word_weights()

    def _copy_pretrained_rows(self, pretrained: Ngrams) -> None:
        """Set each row to the mean of those of its n-grams that `pretrained` has trained."""
        hashes = self._ngrams.hashes
        is_trained = pretrained.has_trained_ngram(
            NgramHashes(hashes, np.ones(len(hashes), np.int64))
        )
        hashes = hashes[is_trained]
        rows = self._ngrams.get_row_indices(hashes % np.uint32(self._ngrams.bucket_count))
        ngram_counts = np.bincount(rows).astype(np.float32)
        for start in range(0, len(rows), _BLOCK_SIZE):
            block = slice(start, start + _BLOCK_SIZE)
            buckets = hashes[block] % np.uint32(pretrained.bucket_count)
            vectors = pretrained.get_bucket_vectors(buckets)
            np.add.at(self._rows, rows[block], vectors / ngram_counts[rows[block], None])
