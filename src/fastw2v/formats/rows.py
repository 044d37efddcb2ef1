"""Shared by the vector formats: the shape header, chunked input, and rows handled in blocks."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import NamedTuple

import numpy as np

from fastw2v.io.inputs import InputStream, is_regular_file
from fastw2v.io.outputs import StrPath, open_output

type Rows = tuple[list[str], np.ndarray]  # words, and a matrix with one row for each

MAX_DIM = 1_000_000
MAX_ROW_BYTES = 64 << 20  # exceeds any valid row of MAX_DIM values
CHUNK_BYTES = 1 << 20  # small enough to stay in cache while it is parsed

_BLOCKS_PER_SLICE = 64  # enough work to use several threads if the matrix computes its rows
_HEADER = re.compile(rb"\s*(\d{1,20})[ \t]+(\d{1,20})[ \t]*(?:\r?\n|\r|\Z)")


class ShapeHeader(NamedTuple):
    """The `count dim` line that starts word2vec's formats."""

    row_count: int
    dim: int

    def to_bytes(self) -> bytes:
        return b"%d %d\n" % self


def split_header(head: bytes) -> tuple[ShapeHeader | None, bytes]:
    """Return the shape header that starts `head`, if any, and the bytes after it."""
    match = _HEADER.match(head)
    return (ShapeHeader(*map(int, match.groups())), head[match.end() :]) if match else (None, head)


def encode_utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode_utf8(data: bytes) -> str:
    """Decode invalid bytes as surrogates, so that truncated words stay distinct and round-trip."""
    return data.decode("utf-8", "surrogateescape")


def iter_chunks(head: bytes, stream: InputStream) -> Iterator[bytes]:
    """Yield `head`, the bytes already read from `stream`, and then the rest of `stream`."""
    yield head
    while chunk := stream.read(CHUNK_BYTES):
        yield chunk


def iter_row_blocks(
    words: Sequence[str], matrix: np.ndarray
) -> Iterator[tuple[Sequence[str], np.ndarray]]:
    """Yield blocks of `words` with their rows as contiguous float32, without a full copy."""
    block_rows = max(1, CHUNK_BYTES // 16 // matrix.shape[1])
    for slice_start in range(0, len(words), _BLOCKS_PER_SLICE * block_rows):
        rows = slice(slice_start, slice_start + _BLOCKS_PER_SLICE * block_rows)
        slice_words, values = words[rows], matrix[rows]
        for start in range(0, len(slice_words), block_rows):
            rows = slice(start, start + block_rows)
            yield slice_words[rows], np.ascontiguousarray(values[rows], "<f4")


def write_rows(
    path: StrPath,
    header: bytes,
    words: Sequence[str],
    matrix: np.ndarray,
    serialize_rows: Callable[[np.ndarray], Sequence[bytes | memoryview]],
) -> None:
    """Write `header`, then each word, a space, its values from `serialize_rows` and a newline."""
    from fastw2v.system.parallel import map_buffered

    def serialize_block(rows: tuple[Sequence[str], np.ndarray]) -> bytes:
        block_words, block = rows
        parts: list[bytes | memoryview] = [b"", b" ", b"", b"\n"] * len(block_words)
        parts[0::4] = encode_utf8("\n".join(block_words)).split(b"\n")
        parts[2::4] = serialize_rows(block)
        return b"".join(parts)

    # Serialization holds the GIL, so one worker does it while this thread compresses and writes.
    with (
        open_output(path) as stream,
        closing(map_buffered(serialize_block, iter_row_blocks(words, matrix), 1)) as chunks,
    ):
        stream.write(header)
        for chunk in chunks:
            stream.write(chunk)


class MatrixBuilder:
    """Collects rows. The initial capacity is bounded by the file size, whatever the header says."""

    def __init__(
        self, stream: InputStream, header: ShapeHeader | None, dim: int, limit: int | None
    ) -> None:
        self.words: list[str] = []
        self._limit = limit
        capacity = 0
        if header and is_regular_file(stream):
            # A value takes at least two bytes. Unwritten pages use no memory.
            max_rows = (stream.size or 0) // (2 * dim)
            capacity = min(header.row_count, max_rows, limit or header.row_count)
        self._matrix = np.empty((capacity, dim), np.float32)

    def __len__(self) -> int:
        return len(self.words)

    @property
    def remaining_rows(self) -> int | None:
        """The number of rows until `limit` is reached; None if there is no limit."""
        return None if self._limit is None else self._limit - len(self)

    def append_rows(self, words: list[str], values: np.ndarray) -> None:
        start = len(self)
        self.words += words
        if len(self) > len(self._matrix):
            self._resize_matrix()
        self._matrix[start : len(self)] = values

    def build_result(self) -> Rows:
        self._resize_matrix()
        return self.words, self._matrix

    def _resize_matrix(self) -> None:
        # realloc moves a large block's pages without copying them.
        self._matrix.resize((len(self), self._matrix.shape[1]), refcheck=False)
