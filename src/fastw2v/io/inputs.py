"""Opening inputs: files, pipes and `-`, decompressed by their content."""

import io
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from fastw2v.errors import Error, FileError, describe_error
from fastw2v.system.paths import StrPath

# The bz2 pattern includes the block header, so that text starting with "BZh" does not match.
_MAGIC_PATTERN = re.compile(
    rb"(?P<gz>\x1f\x8b\x08)|(?P<bz2>BZh[1-9](?:1AY&SY|\x17rE8P\x90))"
    rb"|(?P<xz>\xfd7zXZ\x00)|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)"
)
_MAGIC_BYTES = 10


class _CountingReader(io.RawIOBase):
    """Counts the bytes read, and converts read errors to a FileError with `error_prefix`."""

    def __init__(self, readinto: Callable[[Any], int], error_prefix: str) -> None:
        self._readinto = readinto
        self._error_prefix = error_prefix
        self._peeked = b""
        self.bytes_read = 0

    def readable(self) -> bool:
        return True

    def peek_head(self, size: int) -> bytes:
        """Return the first `size` bytes without consuming them, retrying short reads of a pipe."""
        head = b""
        while len(head) < size and (chunk := self.read(size - len(head))):
            head += chunk
        self._peeked, self.bytes_read = head, 0
        return head

    def readinto(self, buffer: Any) -> int:
        if self._peeked:
            size = min(len(buffer), len(self._peeked))
            buffer[:size], self._peeked = self._peeked[:size], self._peeked[size:]
        else:
            try:
                size = self._readinto(buffer)
            except Error, MemoryError:
                raise
            except Exception as error:  # each decompressor has exception classes of its own
                raise FileError(f"{self._error_prefix}: {describe_error(error)}") from error
        self.bytes_read += size
        return size


class InputStream(io.BufferedReader):
    """The decompressed content of an input."""

    source_name: str  # the name to use in messages
    size: int | None  # bytes on disk; None for a pipe
    compression: str | None  # "gz", "bz2", "xz" or "zst"
    _source: _CountingReader

    @property
    def bytes_read(self) -> int:
        """The number of bytes read from the source, before decompression."""
        return self._source.bytes_read


def detect_compression(head: bytes) -> str | None:
    """Return the compression format whose magic number starts `head`, or None."""
    return magic.lastgroup if (magic := _MAGIC_PATTERN.match(head)) else None


@contextmanager
def open_input(path: StrPath) -> Iterator[InputStream]:
    """Read a file, a pipe or `-`, decompressing it if its content is gz, bz2, xz or zst."""
    source_name = "standard input" if os.fspath(path) == "-" else os.fspath(path)
    with ExitStack() as stack:
        size = None
        if os.fspath(path) == "-":
            if sys.stdin is None:
                raise FileError("standard input is closed")
            readinto = sys.stdin.buffer.readinto1  # type: ignore[union-attr]
        else:
            try:
                file = stack.enter_context(io.FileIO(path))
            except OSError as error:
                raise FileError(f"cannot read {source_name}: {describe_error(error)}") from error
            readinto, status = file.readinto, os.fstat(file.fileno())
            size = status.st_size if stat.S_ISREG(status.st_mode) else None
        content = source = _CountingReader(readinto, f"cannot read {source_name}")
        compression = detect_compression(source.peek_head(_MAGIC_BYTES))
        if compression:
            from fastw2v.io.compression import open_decompressor

            archive = stack.enter_context(open_decompressor(io.BufferedReader(source), compression))
            content = _CountingReader(archive.readinto, f"{source_name} is cut off or corrupt")
        stream = stack.enter_context(InputStream(content))
        stream.source_name, stream.size, stream.compression = source_name, size, compression
        stream._source = source
        yield stream


def transcode_to_utf8(stream: InputStream, encoding: str) -> InputStream:
    """Return a stream that converts `stream` from `encoding` to UTF-8."""
    text, pending = io.TextIOWrapper(stream, encoding, newline=""), bytearray()

    def readinto(buffer: Any) -> int:
        if not pending:
            pending.extend(text.read(len(buffer)).encode())
        size = min(len(buffer), len(pending))
        buffer[:size] = pending[:size]
        del pending[:size]
        return size

    transcoded = InputStream(
        _CountingReader(readinto, f"{stream.source_name} is not {encoding} text")
    )
    transcoded.source_name, transcoded.size, transcoded.compression = stream.source_name, None, None
    transcoded._source = stream._source
    return transcoded


def is_regular_file(stream: InputStream) -> bool:
    """Return whether opening `stream.source_name` gives the same bytes as `stream`."""
    return bool(stream.size) and not stream.compression


@contextmanager
def open_seekable(
    stream: InputStream, head: bytes, temp_dir: StrPath | None = None
) -> Iterator[IO[bytes]]:
    """Yield `stream`, from which `head` was read, as a seekable file.

    Piped or compressed input is copied to `temp_dir`, which defaults to the work directory.
    """
    if is_regular_file(stream):
        with Path(stream.source_name).open("rb") as file:
            yield file
        return
    import shutil
    import tempfile

    from fastw2v.system.resources import get_work_directory

    temp_dir = temp_dir or get_work_directory(None)
    with ExitStack() as stack:
        try:
            # Closing a buffered file would repeat a failed write and hide the error below.
            copy = stack.enter_context(tempfile.TemporaryFile(buffering=0, dir=temp_dir))
            with open(copy.fileno(), "wb", closefd=False) as writer:
                writer.write(head)
                shutil.copyfileobj(stream, writer)
        except FileError:
            raise
        except OSError as error:
            raise FileError(
                f"cannot unpack {stream.source_name} in {temp_dir}: {describe_error(error)}"
            ) from error
        yield copy
