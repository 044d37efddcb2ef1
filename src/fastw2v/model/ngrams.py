"""fastText's character n-grams: their hashes, their vectors, and words composed from them.

Queries import this module, so it uses NumPy only.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastw2v.config.corpus import MAX_TOKEN_BYTES
from fastw2v.tokenizers.characters import SENTENCE_MARKER

_FNV_BASIS, _FNV_PRIME = 2166136261, np.uint32(16777619)
_BATCH_WORD_COUNT = 4096
_GATHER_BLOCK_VALUE_COUNT = 1 << 17  # small enough to stay in the CPU cache


class NgramHashes(NamedTuple):
    values: np.ndarray  # uint32, concatenated in word order, including repeated n-grams
    counts: np.ndarray  # for each word

    def get_word_indices(self) -> np.ndarray:
        """Return the index of the word that each value belongs to."""
        return np.repeat(np.arange(len(self.counts), dtype=np.int32), self.counts)


def hash_ngrams(words: Sequence[str], lengths: range) -> NgramHashes:
    """Return the FNV-1a hash of each substring of `<word>` whose length is in `lengths`.

    A lone `<` or `>` is not an n-gram, and the sentence marker has no n-grams.
    """
    empty = NgramHashes(np.empty(0, np.uint32), np.empty(0, np.int64))
    return NgramHashes(
        *map(np.concatenate, zip(empty, *iter_hash_batches(words, lengths), strict=True))
    )


def iter_hash_batches(words: Sequence[str], lengths: range) -> Iterator[NgramHashes]:
    for start in range(0, len(words), _BATCH_WORD_COUNT):
        yield _hash_batch(words[start : start + _BATCH_WORD_COUNT], lengths)


def _hash_batch(words: Sequence[str], lengths: range) -> NgramHashes:
    encoded = [b"<>" if word == SENTENCE_MARKER else b"<%b>" % _encode_word(word) for word in words]
    data = np.frombuffer(b"".join(encoded), np.int8)
    starts = np.flatnonzero(data >= -64)  # of characters: any byte but 10xxxxxx
    sizes = np.diff(starts, append=len(data))
    extended = data.astype(np.uint32)  # fastText sign-extends each byte
    word_ends = starts.searchsorted(np.cumsum(list(map(len, encoded))))
    word_starts = np.append(0, word_ends[:-1])
    # For each character, the number of characters from it to the end of its word.
    remaining = np.repeat(word_ends, word_ends - word_starts) - np.arange(len(starts))
    remaining[word_starts[[word == SENTENCE_MARKER for word in words]]] = 0

    lengths = range(lengths.start, min(lengths.stop, int(remaining.max()) + 1))
    table = np.empty((len(starts), len(lengths)), np.uint32)
    hashes = np.full(len(starts), _FNV_BASIS, np.uint32)
    for offset in range(lengths.stop - 1):
        active, indices = hashes[: len(starts) - offset], starts[offset:]
        active[:] = (active ^ extended[indices]) * _FNV_PRIME
        multibyte, byte_index = np.flatnonzero(sizes[offset:] > 1), 1
        while len(multibyte):
            active[multibyte] = (
                active[multibyte] ^ extended[indices[multibyte] + byte_index]
            ) * _FNV_PRIME
            byte_index += 1
            multibyte = multibyte[sizes[offset + multibyte] > byte_index]
        if offset + 1 in lengths:
            table[:, offset + 1 - lengths.start] = hashes

    is_valid = remaining[:, None] >= np.array(lengths)
    if 1 in lengths:
        is_valid[word_starts, 0] = is_valid[word_ends - 1, 0] = False
    return NgramHashes(
        table[is_valid], np.add.reduceat(np.count_nonzero(is_valid, axis=1), word_starts)
    )


def _encode_word(word: str) -> bytes:
    try:
        return word.encode("utf-8", "surrogateescape")  # as in vector files
    except UnicodeEncodeError:
        return word.encode("utf-8", "surrogatepass")


@dataclass(eq=False)
class Ngrams(ABC):
    """An n-gram's vector is that of its bucket: its hash modulo `bucket_count`."""

    lengths: range
    bucket_count: int
    values: np.ndarray = field(repr=False)  # float32, often mapped from a file

    @abstractmethod
    def get_row_indices(self, buckets: np.ndarray) -> np.ndarray:
        """Return each bucket's row index in `values`, or -1 for a zero vector."""

    @abstractmethod
    def has_trained_ngram(self, hashes: NgramHashes) -> np.ndarray:
        """Return a mask of the words with at least one n-gram that occurred in training."""

    @abstractmethod
    def to_sparse(self) -> SparseNgrams:
        """Return only the buckets that the vocabulary uses."""

    def verify_checksums(self) -> None:  # noqa: B027 (optional)
        """Raise `FormatError` if the file that `values` is mapped from is damaged."""

    def get_bucket_vectors(self, buckets: np.ndarray) -> np.ndarray:
        rows = self.get_row_indices(buckets)
        if not len(self.values):
            return np.zeros((*rows.shape, self.values.shape[1]), np.float32)
        vectors = take_rows(self.values, rows)
        vectors[rows < 0] = 0
        return vectors

    def sum_vectors(self, hashes: NgramHashes) -> np.ndarray:
        """Return each word's sum of n-gram vectors, bit-identical in any batch of words."""
        counts, dim = hashes.counts, self.values.shape[1]
        sums, word_starts = np.zeros((len(counts), dim), np.float32), np.cumsum(counts) - counts
        buckets = hashes.values % np.uint32(self.bucket_count)
        max_rows = max(_GATHER_BLOCK_VALUE_COUNT // dim, 1)
        for count in set(counts.tolist()) - {0}:
            word_indices, batch_size = np.flatnonzero(counts == count), max(max_rows // count, 1)
            for start in range(0, len(word_indices), batch_size):
                words = word_indices[start : start + batch_size]
                for offset in range(0, count, max_rows):
                    indices = word_starts[words, None] + np.arange(
                        offset, min(offset + max_rows, count)
                    )
                    with np.errstate(all="ignore"):
                        sums[words] += self.get_bucket_vectors(buckets[indices]).sum(axis=1)
        return sums

    def compose_vectors(self, words: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return each word's mean n-gram vector, and a mask of the words for which it is valid."""
        words = [word if len(word) <= MAX_TOKEN_BYTES else "" for word in words]
        hashes = hash_ngrams(words, self.lengths)
        means = self.sum_vectors(hashes) / np.maximum(hashes.counts, 1).astype(np.float32)[:, None]
        is_valid = self.has_trained_ngram(hashes) & np.fromiter(map(bool, words), bool, len(words))
        is_valid &= np.isfinite(means).all(axis=1) & means.any(axis=1)
        means[~is_valid] = 0
        return means, is_valid


@dataclass(eq=False)
class SparseNgrams(Ngrams):
    """Stores only the used buckets. Buckets that receive identical updates share a row."""

    used_buckets: np.ndarray = field(repr=False)  # sorted
    row_indices: np.ndarray = field(repr=False)  # for each used bucket
    # Sorted. Full hashes distinguish a trained n-gram from a bucket collision.
    hashes: np.ndarray = field(repr=False)

    def get_row_indices(self, buckets: np.ndarray) -> np.ndarray:
        indices, is_match = _search_sorted(self.used_buckets, buckets)
        rows = np.full(buckets.shape, -1)
        rows[is_match] = self.row_indices[indices[is_match]]
        return rows

    def has_trained_ngram(self, hashes: NgramHashes) -> np.ndarray:
        return _reduce_any_by_word(hashes, _search_sorted(self.hashes, hashes.values)[1])

    def to_sparse(self) -> SparseNgrams:
        return self


@dataclass(eq=False)
class DenseNgrams(Ngrams):
    """Stores a row for every bucket, as fastText does. The trained ones derive from `words`."""

    words: Sequence[str] = field(repr=False)

    def __post_init__(self) -> None:
        self._is_trained, self._scanned_word_count = np.zeros(self.bucket_count, bool), 0

    def get_row_indices(self, buckets: np.ndarray) -> np.ndarray:
        return buckets

    def has_trained_ngram(self, hashes: NgramHashes) -> np.ndarray:
        """Hash the vocabulary lazily, since its most frequent words usually suffice."""
        buckets = hashes.values % np.uint32(self.bucket_count)
        while True:
            start = self._scanned_word_count
            is_match = _reduce_any_by_word(hashes, self._is_trained[buckets])
            if start >= len(self.words) or is_match[hashes.counts > 0].all():
                return is_match
            for batch in iter_hash_batches(self.words[start : 2 * start + 1000], self.lengths):
                self._is_trained[batch.values % np.uint32(self.bucket_count)] = True
            self._scanned_word_count = 2 * start + 1000

    def to_sparse(self, hashes: np.ndarray | None = None) -> SparseNgrams:
        """Return the used buckets; `hashes` are the trained n-grams' hashes, if already known."""
        if hashes is None:
            hashes = sort_unique(hash_ngrams(self.words, self.lengths).values)
        used = sort_unique(hashes % np.uint32(self.bucket_count))
        return SparseNgrams(self.lengths, self.bucket_count, self.values, used, used, hashes)


def take_rows(matrix: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return `matrix[rows]`, without NumPy's slow path for an unaligned memory map."""
    return matrix.view(np.uint8)[rows].view(matrix.dtype)


def sort_unique(values: np.ndarray) -> np.ndarray:
    """Return `np.unique(values)`, many times faster."""
    values = np.sort(values)
    return values[find_run_starts(values)]


def find_run_starts(values: np.ndarray) -> np.ndarray:
    """Return the index at which each run of equal values begins."""
    return np.flatnonzero(np.append(len(values) > 0, values[1:] != values[:-1]))


def _search_sorted(sorted_values: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index of each of `keys` in `sorted_values`, and a mask of those present."""
    indices = sorted_values.searchsorted(keys.astype(sorted_values.dtype, copy=False))
    if not len(sorted_values):
        return indices, np.zeros(keys.shape, bool)
    return indices, sorted_values.take(indices, mode="clip") == keys


def _reduce_any_by_word(hashes: NgramHashes, flags: np.ndarray) -> np.ndarray:
    return np.bincount(hashes.get_word_indices()[flags], minlength=len(hashes.counts)) > 0
