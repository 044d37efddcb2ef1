"""The sparse index between words and the rows of the n-gram matrix, in both directions.

Buckets that occur in exactly the same words receive the same updates, so they share one row. A
word's whole-word row thus also represents the n-grams that no other word has.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.model.ngrams import NgramHashes, find_run_starts


class CsrMatrix(NamedTuple):
    """A matrix in compressed sparse row format."""

    starts: np.ndarray  # int64
    columns: np.ndarray  # int32
    weights: np.ndarray  # float32

    def expand_row_indices(self) -> np.ndarray:
        """Return the row index of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))


class SubwordIndex(NamedTuple):
    rows_by_word: CsrMatrix  # the weight of each row in a word's mean
    words_by_row: CsrMatrix  # the fraction of each word's delta that a row takes
    whole_word_rows: np.ndarray  # per word
    used_buckets: np.ndarray  # sorted
    bucket_rows: np.ndarray  # per used bucket

    def get_whole_word_weights(self) -> np.ndarray:
        """Return the weight of each word's whole-word row in its mean."""
        matrix = self.rows_by_word
        return matrix.weights[matrix.columns == self.whole_word_rows[matrix.expand_row_indices()]]


def build_index(hashes: NgramHashes, bucket_count: int) -> SubwordIndex:
    """Rows are numbered in the order of their first words, for cache locality."""
    word_count = len(hashes.counts)
    all_words = np.arange(word_count, dtype=np.int32)
    # Each whole word is treated as one more bucket, past the last.
    whole_word_buckets = (bucket_count + all_words).astype(np.uint32)
    buckets = np.append(hashes.values % np.uint32(bucket_count), whole_word_buckets)
    buckets, words = _sort_pairs(buckets, np.append(hashes.get_word_indices(), all_words))
    run_starts = find_run_starts(buckets)

    # A bucket's signature is the sum of a random integer per distinct word that has it.
    word_keys = np.random.default_rng(0).integers(2**64, size=word_count, dtype=np.uint64)[words]
    word_keys[1:][(buckets[1:] == buckets[:-1]) & (words[1:] == words[:-1])] = 0
    signatures = np.add.reduceat(word_keys, run_starts)
    del word_keys
    _, first_buckets, groups = np.unique(signatures, return_index=True, return_inverse=True)
    row_count = len(first_buckets)
    group_rows = np.empty(row_count, np.int32)
    group_rows[np.lexsort((first_buckets, words[run_starts[first_buckets]]))] = np.arange(row_count)
    bucket_rows = group_rows[groups]
    used_buckets = buckets[run_starts[:-word_count]].astype(np.uint32)

    words, rows = _sort_pairs(
        words, np.repeat(bucket_rows, np.diff(run_starts, append=len(buckets)))
    )
    del buckets
    run_starts = np.flatnonzero(np.append(True, np.diff(words) | np.diff(rows)))
    weights = np.diff(run_starts, append=len(words)).astype(np.float32)
    words, rows = words[run_starts], rows[run_starts]
    weights /= (hashes.counts + 1).astype(np.float32)[words]
    word_starts = words.searchsorted(np.arange(word_count + 1, dtype=np.int32))
    rows_by_word = CsrMatrix(word_starts, rows, weights)

    rows, words = _sort_pairs(rows, words)
    row_starts = rows.searchsorted(np.arange(row_count + 1, dtype=np.int32))
    words_by_row = CsrMatrix(row_starts, words, np.ones(len(words), np.float32))
    bucket_rows, whole_word_rows = np.split(bucket_rows, [-word_count])
    return SubwordIndex(rows_by_word, words_by_row, whole_word_rows, used_buckets, bucket_rows)


def _sort_pairs(major: np.ndarray, minor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort pairs of 32-bit integers by packing them in an int64, far faster than `argsort`."""
    pairs = major.astype(np.int64)
    pairs <<= 32
    pairs |= minor
    pairs.sort()
    minor = pairs.astype(np.int32)
    pairs >>= 32
    return pairs.astype(np.int32), minor
