"""The vocabulary, its compact in-memory form, and its `word count` file format."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from fastw2v.errors import CorpusError, FormatError
from fastw2v.io.decoding import decode_chunks, iter_line_batches
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import FileType, StrPath, open_output
from fastw2v.tokenizers.characters import SENTENCE_MARKER

VOCABULARY_FILE_TYPE = FileType("vocabulary")

_WORDS_PER_BLOCK = 256
_MAX_LINE_LENGTH = 10_000  # characters
_MAX_BLANK_LINES = 100_000  # consecutive


def iter_word_batches(words: Sequence[str]) -> Iterator[Sequence[str]]:
    """Yield consecutive slices of `words`, so that `PackedWords` are not all unpacked at once."""
    return (
        words[start : start + _WORDS_PER_BLOCK] for start in range(0, len(words), _WORDS_PER_BLOCK)
    )


class PackedWords(Sequence[str]):
    """A word list that takes a few bytes per word, where a `str` object takes over 60.

    Iteration and slicing are fast; indexing one word unpacks its whole block.
    """

    def __init__(self, words: Sequence[str]) -> None:
        self._size = len(words)
        self._blocks = [marshal.dumps(list(batch)) for batch in iter_word_batches(words)]

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(marshal.loads, self._blocks))

    def __getitem__(self, index: Any) -> Any:
        rows = range(self._size)[index]
        if isinstance(rows, int):
            return marshal.loads(self._blocks[rows // _WORDS_PER_BLOCK])[rows % _WORDS_PER_BLOCK]
        if rows.step != 1:
            return [self[row] for row in rows]
        first, offset = divmod(rows.start, _WORDS_PER_BLOCK)
        words = []
        for block in self._blocks[first : -(-rows.stop // _WORDS_PER_BLOCK)]:
            words += marshal.loads(block)
        return words[offset : offset + len(rows)]


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words that have vectors, with their counts. A word's id is its index in `words`."""

    words: Sequence[str]
    counts: np.ndarray  # int64
    dropped: Vocabulary | None = None  # the other tokens, unordered, for a checkpoint

    def __len__(self) -> int:
        return len(self.words)

    @classmethod
    def from_unsorted(cls, words: list[str], counts: np.ndarray) -> Self:
        """Sort by descending count, then by code point, so that input order has no effect."""
        order = np.argsort(-counts)
        words, counts = [words[i] for i in order.tolist()], counts[order].astype(np.int64)
        boundaries = (np.flatnonzero(np.diff(counts)) + 1).tolist()
        for start, stop in pairwise([0, *boundaries, len(words)]):
            words[start:stop] = sorted(words[start:stop])
        return cls(words, counts)


def is_saved_vocabulary(vocabulary: Vocabulary, path: StrPath) -> bool:
    """Whether `path` lists exactly the entries of `vocabulary`, apart from the sentence marker."""
    expected = dict(zip(vocabulary.words, vocabulary.counts.tolist(), strict=True))
    marker = {SENTENCE_MARKER: 0}
    return list((marker | read_vocabulary(path) | marker).items()) == list(
        (marker | expected | marker).items()
    )


def write_vocabulary(
    vocabulary: Vocabulary, path: StrPath, *, marker_count: int | None = None
) -> None:
    """Write `word count` lines.

    word2vec.c treats the first line as its sentence marker. To write that line, pass the corpus's
    line count as `marker_count`.
    """
    entries: Iterable[tuple[str, int]] = zip(
        vocabulary.words, vocabulary.counts.tolist(), strict=True
    )
    if marker_count is not None:
        others = dict(entries)
        entries = [
            (SENTENCE_MARKER, marker_count + others.pop(SENTENCE_MARKER, 0)),
            *others.items(),
        ]
    with open_output(path) as stream:
        for word, count in entries:
            if "\n" in word or "\r" in word or word.strip(" \t") != word:
                raise FormatError(
                    f"{path}: a `word count` line cannot hold the word {word!r}; "
                    "replace its white space, or leave out --save-vocab"
                )
            stream.write(f"{word} {count}\n".encode(errors="surrogateescape"))


def read_vocabulary(path: StrPath) -> dict[str, int]:
    """Return the counts in a UTF-8 file of `word count` lines, in the file's order."""
    counts: dict[str, int] = {}
    for line_number, text in _iter_nonblank_lines(path):
        separator_index = max(text.rfind(" "), text.rfind("\t"), 0)
        word, count = text[:separator_index].rstrip(" \t"), text[separator_index + 1 :]
        if not (word and count.isdecimal() and len(count) <= 18):
            raise CorpusError(
                f"{path}, line {line_number}: --read-vocab needs UTF-8 lines of a word and its "
                f"count, not {text[:60]!r}"
            )
        if word in counts:
            raise CorpusError(
                f"{path}, line {line_number}: {word!r} is listed twice; keep one line"
            )
        counts[word] = int(count)
    if not counts:
        raise CorpusError(f"{path} is empty; --read-vocab needs lines of a word and its count")
    return counts


def _iter_nonblank_lines(path: StrPath) -> Iterator[tuple[int, str]]:
    """Yield each nonblank line with its number. The limits reject unbounded input."""
    with open_input(path) as stream:
        chunks = iter(lambda: stream.read(1 << 16), b"")
        # word2vec.c truncates long words in the middle of a character, hence surrogateescape.
        texts, last_nonblank = (
            decode_chunks(chunks, stream.source_name, errors="surrogateescape"),
            0,
        )
        for line_number, line in enumerate(
            chain.from_iterable(iter_line_batches(texts, _MAX_LINE_LENGTH)), 1
        ):
            is_too_long = len(line) > _MAX_LINE_LENGTH
            if is_too_long or line_number - last_nonblank > _MAX_BLANK_LINES:
                problem = (
                    f"a line of over {_MAX_LINE_LENGTH:,} characters"
                    if is_too_long
                    else f"over {_MAX_BLANK_LINES:,} consecutive blank lines"
                )
                raise CorpusError(
                    f"{path}, line {line_number}: --read-vocab needs lines of a word and its "
                    f"count, not {problem}"
                )
            if text := line.removeprefix("\ufeff").strip(" \t"):
                last_nonblank = line_number
                yield line_number, text
