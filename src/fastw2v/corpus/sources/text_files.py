"""Reading plain-text corpus files as blocks of decoded text."""

import codecs
import io
import os
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.changes import build_changed_error, detect_changes
from fastw2v.corpus.sources.files import CorpusFile, sum_file_sizes
from fastw2v.corpus.sources.wikiextractor import detect_article_format, extract_articles
from fastw2v.io.decoding import decode_corpus
from fastw2v.io.inputs import open_input
from fastw2v.tables.detection import is_table
from fastw2v.tokenizers.characters import BYTE_ORDER_MARK
from fastw2v.tokenizers.registry import get_tokenizer


class TextFileReader:
    """An iterable over the text of `files`, in blocks that may end in the middle of a line.

    Every line ends in a line feed. `bytes_read` and `total_bytes` count bytes on disk.
    """

    def __init__(self, files: list[CorpusFile], settings: TextSettings) -> None:
        self._files, self._settings = files, settings
        self._is_utf8 = codecs.lookup(settings.encoding).name == "utf-8"
        tokenizer = get_tokenizer(settings)
        self._drop_cr = tokenizer.is_word2vec_c
        self._decode_chunks = partial(
            decode_corpus,
            encoding=settings.encoding,
            errors=settings.encoding_errors,
            drop_cr=self._drop_cr,
            keep_bytes=tokenizer.split is not None and not settings.lowercase,
        )
        self.total_bytes = sum_file_sizes(file.size for file in files)
        self.bytes_read = 0

    def __iter__(self) -> Iterator[str]:
        # Small files are concatenated, to amortize the per-block overhead of later stages.
        texts, length = [], 0
        for file in self._files:
            for text in self._read_small_file(file) or self._read_file(file):
                texts.append(text)
                length += len(text)
                if length >= file.chunk_size // 4:
                    yield "".join(texts) if texts[1:] else text  # a join would drop `Utf8Text.utf8`
                    texts, length = [], 0
        yield "".join(texts)

    def _read_small_file(self, file: CorpusFile) -> list[str] | None:
        """Read a small, valid UTF-8 file in one call, which avoids the cost of opening a stream.

        Return None for any other file. `_read_file` then reports the error, or decompresses the
        file (compressed data is never valid UTF-8).
        """
        if file.start is not None or not self._is_utf8:
            return None
        if not file.size or file.size >= file.chunk_size // 8:
            return None
        try:
            with io.FileIO(file.path) as raw:
                data = raw.read(file.size + 1)
                if file.snapshot and not file.snapshot.is_consistent_with(os.fstat(raw.fileno())):
                    return None
            text = data.decode()
        except OSError, UnicodeError:
            return None
        if len(data) != file.size or "\0" in text or is_table(data, self._settings):
            return None
        if detect_article_format(data, self._settings):
            return None
        self.bytes_read += file.size
        if self._settings.tokenizer_version != 1:
            text = text.removeprefix(BYTE_ORDER_MARK)
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "" if self._drop_cr else "\n")
        return [text if text.endswith("\n") else text + "\n"]

    def _decode(
        self, chunks: Iterable[bytes], source_name: str, head: bytes = b""
    ) -> Iterator[str]:
        """Return the text of `chunks`. `head` is the start of the file, if they are all of it."""
        texts = self._decode_chunks(chunks, source_name)
        article_format = detect_article_format(head, self._settings)
        return extract_articles(texts, article_format, source_name) if article_format else texts

    def _read_file(self, file: CorpusFile) -> Iterator[str]:
        base = self.bytes_read
        with detect_changes(file.path, file.snapshot):
            if file.start is None:
                with open_input(file.path) as stream:
                    chunks = _iter_chunks(stream, file.chunk_size)
                    head = next(chunks, b"")
                    if is_table(head, self._settings) and not detect_article_format(
                        head, self._settings
                    ):
                        from fastw2v.tables.reader import reject_table

                        reject_table(stream, head, self._settings)
                    for text in self._decode(chain([head], chunks), stream.source_name, head):
                        self.bytes_read = base + stream.bytes_read
                        yield text
                    # A compressed stream has its own end marker, which padding may follow.
                    is_truncated = not stream.compression and stream.bytes_read < (file.size or 0)
            else:
                with Path(file.path).open("rb") as raw:
                    raw.seek(file.start)
                    name = f"{file.path} from byte {file.start}" if file.start else file.path
                    for text in self._decode(_iter_chunks(raw, file.chunk_size, file.size), name):
                        self.bytes_read = base + raw.tell() - file.start
                        yield text
                    is_truncated = raw.tell() - file.start != file.size
        if is_truncated:
            raise build_changed_error(file.path)


def _iter_chunks(stream: BinaryIO, chunk_size: int, limit: int | None = None) -> Iterator[bytes]:
    """Yield the bytes of `stream`, at most `limit` in total."""
    while chunk := stream.read(chunk_size if limit is None else min(limit, chunk_size)):
        yield chunk
        if limit is not None:
            limit -= len(chunk)
