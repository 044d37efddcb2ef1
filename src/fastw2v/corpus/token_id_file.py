"""An int32 array stored in a file. It is never memory-mapped, so it adds no resident memory."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Self

import numpy as np

from fastw2v.errors import FileError
from fastw2v.io.outputs import StrPath
from fastw2v.system.parallel import map_in_threads


class TokenIdFile:
    """`length` entries in an open file, which this object owns."""

    def __init__(self, file: IO[bytes], directory: str, block_entries: int = 1 << 17) -> None:
        self.length, self.block_entries = 0, block_entries
        self._file, self._directory = file, directory

    @classmethod
    def create_temporary(cls, directory: StrPath | None) -> Self:
        """Create an empty, unlinked file in `directory`, so that even a kill leaves nothing."""
        directory = os.fspath(tempfile.gettempdir() if directory is None else directory)
        with _translate_write_errors(directory):
            return cls(tempfile.TemporaryFile(buffering=0, dir=directory), directory=directory)

    def read_entries(self, start: int, out: np.ndarray) -> int:
        """Fill `out` from entry `start` on, and return the number of entries read."""
        count = max(0, min(len(out), self.length - start))
        remaining, position = out[:count].data.cast("B"), 4 * start
        while remaining:
            size = os.preadv(self._file.fileno(), [remaining], position)
            if size == 0:
                raise FileError("the encoded corpus file is truncated")
            remaining, position = remaining[size:], position + size
        return count

    def fileno(self) -> int:
        return self._file.fileno()

    def iter_blocks(self) -> Iterator[np.ndarray]:
        """Yield all entries in order, in blocks that share one buffer."""
        buffer = np.empty(self.block_entries, np.int32)
        for start in range(0, self.length, self.block_entries):
            yield buffer[: self.read_entries(start, buffer)]

    def map_blocks[T](self, function: Callable[[np.ndarray], T]) -> Generator[T]:
        """Map `function` over the blocks on threads. Each block has its own buffer."""

        def process_block(start: int) -> T:
            block = np.empty(self.block_entries, np.int32)
            return function(block[: self.read_entries(start, block)])

        return map_in_threads(process_block, range(0, self.length, self.block_entries))

    def write_entries(self, start: int, entries: np.ndarray) -> None:
        remaining, position = entries.data.cast("B"), 4 * start
        with _translate_write_errors(self._directory):
            while remaining:
                size = os.pwrite(self._file.fileno(), remaining, position)
                remaining, position = remaining[size:], position + size
        self.length = max(self.length, start + len(entries))

    def truncate(self, length: int) -> None:
        self.length = length
        self._file.truncate(4 * length)

    def close(self) -> None:
        with suppress(OSError):  # a network disk may report a failed write again here
            self._file.close()


@contextmanager
def _translate_write_errors(directory: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FileError(
            f"cannot keep the encoded corpus in {directory}: {error.strerror}. "
            "It takes 4 bytes a token; give --temp-dir a directory with that much free space"
        ) from error
