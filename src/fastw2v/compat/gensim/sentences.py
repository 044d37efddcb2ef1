"""Re-iterable readers of whitespace-separated UTF-8 text, which may be compressed."""

import io
import os
from collections.abc import Iterable, Iterator
from itertools import batched, chain, islice
from pathlib import Path
from typing import IO, Any

from fastw2v.compat.gensim.storage import translate_errors
from fastw2v.compat.gensim.utils import to_unicode
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import StrPath

MAX_WORDS_IN_BATCH = 10_000


class LineSentence:
    """The tokens of each of the first `limit` lines of `source`, a path or a seekable file.

    Blank lines are skipped, and a line is split after every `max_sentence_length` tokens.
    """

    def __init__(
        self,
        source: StrPath | IO[Any],
        max_sentence_length: int = MAX_WORDS_IN_BATCH,
        limit: int | None = None,
    ) -> None:
        self.source, self.max_sentence_length, self.limit = source, max_sentence_length, limit

    def __iter__(self) -> Iterator[list[str]]:
        if isinstance(self.source, str | os.PathLike):
            with translate_errors(), open_input(self.source) as stream:
                yield from self._split_lines(stream)
        else:
            self.source.seek(0)
            yield from self._split_lines(self.source)

    def _split_lines(self, lines: Iterable[str | bytes]) -> Iterator[list[str]]:
        for line in islice(lines, self.limit):
            tokens = to_unicode(line).split()
            for start in range(0, len(tokens), self.max_sentence_length):
                yield tokens[start : start + self.max_sentence_length]


class PathLineSentences(LineSentence):
    """`LineSentence` over the file `source`, or over that directory's files in name order."""

    def __init__(
        self,
        source: StrPath,
        max_sentence_length: int = MAX_WORDS_IN_BATCH,
        limit: int | None = None,
    ) -> None:
        super().__init__(source, max_sentence_length, limit)
        if not (path := Path(source)).exists():
            raise ValueError(f"source must be a file or a directory, but {path} does not exist")
        self.input_files = sorted(map(str, path.iterdir() if path.is_dir() else [path]))

    def __iter__(self) -> Iterator[list[str]]:
        for path in self.input_files:
            yield from LineSentence(path, self.max_sentence_length, self.limit)


class Text8Corpus:
    """The tokens of the file `fname` in lists of `max_sentence_length`, ignoring line ends."""

    def __init__(self, fname: StrPath, max_sentence_length: int = MAX_WORDS_IN_BATCH) -> None:
        self.fname, self.max_sentence_length = fname, max_sentence_length

    def __iter__(self) -> Iterator[list[str]]:
        tokens = chain.from_iterable(self._iter_token_blocks())
        return map(list, batched(tokens, self.max_sentence_length, strict=False))

    def _iter_token_blocks(self) -> Iterator[list[str]]:
        """Read fixed-size blocks, since the file may be one long line."""
        with translate_errors(), open_input(self.fname) as stream:
            text, last_token = io.TextIOWrapper(stream, "utf-8"), ""
            while block := text.read(1 << 16):
                tokens = (last_token + block).split()
                last_token = "" if block[-1].isspace() else tokens.pop()
                yield tokens
            yield last_token.split()
