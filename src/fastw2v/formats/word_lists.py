"""A word list stored as one byte string, and decoded on demand.

Creating a `str` for each of a million words takes longer than searching their vectors.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fastw2v.corpus.vocabulary import iter_word_batches

_NEWLINE = b"\n"
_INVALID_BYTE = b"\xff"  # never occurs in UTF-8
_MAX_DECODED_FRACTION = 0.1  # of the words; decoding one separately is about ten times slower


def select_terminator(words: Sequence[str]) -> bytes:
    """Return a byte that occurs in none of `words`; a newline if possible."""
    has_newline = any("\n" in "".join(batch) for batch in iter_word_batches(words))
    return _INVALID_BYTE if has_newline else _NEWLINE


def encode_words(words: Sequence[str], terminator: bytes) -> bytes:
    if terminator == _NEWLINE:
        return _encode_text("\n".join([*words, ""]))
    return terminator.join([*map(_encode_text, words), b""])


class EncodedWords(Sequence[str]):
    """The first `limit` words in `content`, which is from `encode_words`."""

    def __init__(self, content: bytes, limit: int | None = None) -> None:
        self._terminator = content[-1:] or _NEWLINE
        is_terminator = np.frombuffer(content, np.uint8) == self._terminator[0]
        self._ends = np.flatnonzero(is_terminator)[:limit]
        self._content = content[: self._ends[-1] + 1] if content else content
        self._remaining_decodes = _MAX_DECODED_FRACTION * len(self._ends)

    @cached_property
    def decoded(self) -> list[str]:
        self._remaining_decodes = 0
        if self._terminator == _NEWLINE:
            words = _decode_text(self._content).split("\n")
        else:
            words = list(map(_decode_text, self._content.split(self._terminator)))
        words.pop()
        return words

    def __len__(self) -> int:
        return len(self._ends)

    def __iter__(self) -> Iterator[str]:
        return iter(self.decoded)

    def __getitem__(self, index: Any) -> Any:
        if self._remaining_decodes <= 0 or isinstance(index, slice):
            return self.decoded[index]
        self._remaining_decodes -= 1
        row = range(len(self))[index]
        return _decode_text(self._content[row and self._ends[row - 1] + 1 : self._ends[row]])

    def index(self, word: str) -> int:  # type: ignore[override]
        terminator, encoded = self._terminator, _encode_text(word)
        if terminator in encoded:
            raise ValueError(word)
        if self._content.startswith(encoded + terminator):
            return 0
        offset = self._content.index(terminator + encoded + terminator)
        return int(self._ends.searchsorted(offset)) + 1


def to_word_list(words: Sequence[str]) -> list[str]:
    """Return `words` as a list, which is shared with `words` if it has or is one."""
    if isinstance(words, EncodedWords):
        return words.decoded
    return words if isinstance(words, list) else list(words)


def _encode_text(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decode_text(content: bytes) -> str:
    return content.decode(errors="surrogatepass")
