"""The index from a word, in any equivalent spelling, to its row."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from fastw2v.formats.word_lists import to_word_list

KANA_OR_HAN = re.compile("[\u3041-\u30ff\u3400-\u9fff\uff66-\uff9f]")

_MAX_LINEAR_SCANS = 4  # building the hash index costs more than this many scans of the word list
_MIN_VECTORIZED_WORDS = 64
_CACHE_SIZE = 100_000


class WordIndex:
    """Finds rows in the list `words`. Its tables are built on first use."""

    def __init__(self, words: Sequence[str]) -> None:
        self._words = words
        self._cache: dict[str, int | None] = {}
        self._hash_index: tuple[np.ndarray, np.ndarray] | None = None

    def find_exact_row(self, word: str) -> int | None:
        try:
            return self._cache[word]
        except KeyError:
            if len(self._cache) > _CACHE_SIZE:
                self._cache.clear()
            self._cache[word] = row = self._search_row(word)
            return row

    def find_row(self, word: str) -> int | None:
        """Return the row of `word`, else that of an equivalent spelling, else None."""
        if (row := self.find_exact_row(word)) is not None:
            return row
        tried = {word}
        for spelling in self._iter_spellings(word):
            if spelling not in tried and (row := self.find_exact_row(spelling)) is not None:
                return row
            tried.add(spelling)
        if KANA_OR_HAN.search(word):
            return self._unspaced_phrases.get(unicodedata.normalize("NFC", word))
        return None

    def find_rows(self, words: Sequence[str]) -> np.ndarray:
        """Return `find_row` of each of `words`, vectorized, with -1 in place of None."""
        if len(words) < _MIN_VECTORIZED_WORDS:
            return np.array(
                [-1 if (row := self.find_row(word)) is None else row for word in words], np.intp
            )
        hashes, sorted_rows = self._get_hash_index()
        word_hashes = np.fromiter(map(hash, words), np.int64, len(words))
        offsets = hashes.searchsorted(word_hashes)
        has_hash_match = (hashes.take(offsets, mode="clip") == word_hashes).tolist()
        rows = sorted_rows.take(offsets, mode="clip")
        entries = map(self._words.__getitem__, rows.tolist())
        is_match = np.fromiter(map(str.__eq__, entries, words, strict=True), bool, len(words))
        for index in np.flatnonzero(~is_match).tolist():
            word = words[index]
            has_one_spelling = word.isascii() and word.isalnum() and word == word.lower()
            row = None if has_one_spelling and not has_hash_match[index] else self.find_row(word)
            rows[index] = -1 if row is None else row
        return rows

    def suggest_spellings(self, word: str, top: int) -> list[str]:
        """Return up to `top` entries within two edits of `word`, ignoring case.

        They are ordered by edit distance, then by row.
        """
        from rapidfuzz import distance, process

        matches = process.extract(
            "_".join(word.split()),
            self._words,
            scorer=distance.OSA.distance,
            processor=None if self._is_lowercase and word == word.lower() else str.lower,
            score_cutoff=min(2, (len(word) + 1) // 3),
            limit=top,
        )
        return [match for match, _, _ in matches]

    def match_vocabulary_case(self, word: str) -> str:
        """Return `word` in lower case if every entry is lower case, else unchanged."""
        return word.lower() if word != word.lower() and self._is_lowercase else word

    def _search_row(self, word: str) -> int | None:
        if len(self._cache) < _MAX_LINEAR_SCANS and self._hash_index is None:
            try:
                return self._words.index(word)
            except ValueError:
                return None
        (hashes, rows), word_hash = self._get_hash_index(), hash(word)
        offset = hashes.searchsorted(word_hash)
        while offset < len(hashes) and hashes[offset] == word_hash:
            if self._words[rows[offset]] == word:
                return int(rows[offset])
            offset += 1
        return None

    def _get_hash_index(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted hashes and their rows: 16 bytes per word, against 90 for a dict."""
        if self._hash_index is None:
            self._words = to_word_list(self._words)  # faster to index
            hashes = np.fromiter(map(hash, self._words), np.int64, len(self._words))
            rows = hashes.argsort()
            self._hash_index = hashes[rows], rows
        return self._hash_index

    def _iter_spellings(self, word: str) -> Iterator[str]:
        for form in (word, "_".join(word.split()) or word):
            yield from _get_unicode_forms(form)
            if form != form.lower() and self._is_lowercase:
                yield from _get_unicode_forms(form.lower())

    @cached_property
    def _unspaced_phrases(self) -> dict[str, int]:
        """The first row of each non-ASCII phrase, keyed by the phrase without its `_`."""
        phrases = ((row, word) for row, word in enumerate(self._words) if "_" in word)
        items = [(word.replace("_", ""), row) for row, word in phrases if not word.isascii()]
        return dict(reversed(items))

    @cached_property
    def _is_lowercase(self) -> bool:
        return all(word == word.lower() for word in self._words)


def _get_unicode_forms(word: str) -> tuple[str, str, str]:
    return word, unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)
