"""Writing to standard output, pipes and terminals."""

import codecs
import io
import sys
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from typing import BinaryIO, TextIO, cast

from fastw2v.escapes import escape_controls


def is_unbuffered(stream: TextIO) -> bool:
    """Whether `stream` writes to a raw file, as under PYTHONUNBUFFERED, and ignores short writes.

    A buffered writer retries the remainder instead, and raises if that fails.
    """
    return type(getattr(stream, "buffer", None)) is io.FileIO


@contextmanager
def open_stdout() -> Iterator[BinaryIO]:
    sys.stdout.flush()
    if is_unbuffered(sys.stdout):
        with open(sys.stdout.fileno(), "wb", closefd=False) as stream:
            yield stream
        return
    try:
        yield sys.stdout.buffer
    finally:
        sys.stdout.buffer.flush()


@contextmanager
def escape_for_terminal(stream: BinaryIO) -> Iterator[BinaryIO]:
    """Yield `stream`, or for a terminal a wrapper that escapes control characters."""
    if not stream.isatty():
        yield stream
        return
    with _EscapingWriter(stream) as writer:
        yield cast(BinaryIO, writer)


class _EscapingWriter(io.BufferedIOBase):
    def __init__(self, terminal: BinaryIO) -> None:
        self._terminal = terminal
        self._decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")

    def writable(self) -> bool:
        return True

    def write(self, data: Buffer) -> int:
        self._write_text(self._decoder.decode(content := bytes(data)))
        return len(content)

    def flush(self) -> None:
        self._terminal.flush()

    def close(self) -> None:
        self._write_text(self._decoder.decode(b"", final=True))
        super().close()

    def _write_text(self, text: str) -> None:
        self._terminal.write(escape_controls(text).encode())
