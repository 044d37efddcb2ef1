"""Detecting that a file was truncated, rewritten or replaced during a read. Appends are allowed."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple, Self

from fastw2v.errors import CorpusError, Error

_SAMPLE_BYTES = 1 << 12


class FileSnapshot(NamedTuple):
    """A file's metadata at the time it was listed or opened."""

    size: int
    mtime_ns: int
    inode: int
    ctime_ns: int
    # Distinguishes a file that was appended to from one that was rewritten at a greater length.
    head_and_tail: tuple[bytes, ...] = ()

    @classmethod
    def from_stat(cls, status: os.stat_result) -> Self:
        return cls(status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns)

    @classmethod
    def from_descriptor(cls, descriptor: int) -> Self:
        snapshot = cls.from_stat(os.fstat(descriptor))
        return snapshot._replace(head_and_tail=_read_head_and_tail(descriptor, snapshot.size))

    def is_consistent_with(self, status: os.stat_result) -> bool:
        """Return whether `status` describes the same file, either unmodified or longer."""
        # Some network mounts change the inode number of an unmodified file.
        is_replaced = status.st_ino != self.inode and status.st_ctime_ns != self.ctime_ns
        is_unmodified = status.st_size == self.size and status.st_mtime_ns == self.mtime_ns
        return not is_replaced and (is_unmodified or status.st_size > self.size)


def build_changed_error(path: str) -> CorpusError:
    return CorpusError(
        f"{'standard input' if path == '-' else path} was cut short, rewritten or replaced while "
        "it was read; run the command again when nothing is writing to it"
    )


def check_unchanged(path: str, snapshot: FileSnapshot | None) -> None:
    """Raise CorpusError if the file at `path` is inconsistent with `snapshot`."""
    with suppress(OSError):  # an open file stays readable after it is unlinked
        if snapshot and not snapshot.is_consistent_with(os.stat(path)):  # noqa: PTH116 (a Path is slow)
            raise build_changed_error(path)


@contextmanager
def detect_changes(path: str, snapshot: FileSnapshot | None) -> Iterator[None]:
    """Raise CorpusError if the file at `path` changes before or during the `with` block.

    That error replaces any `Error` that the block raises, since the change probably caused it.
    """
    check_unchanged(path, snapshot)
    with ExitStack() as stack:
        descriptor = _open_regular_file(path, stack) if snapshot or path == "-" else None
        if descriptor is None:
            yield
            return
        initial = (
            snapshot
            if snapshot and snapshot.head_and_tail
            else FileSnapshot.from_descriptor(descriptor)
        )

        def check_file() -> None:
            check_unchanged(path, snapshot)
            if (
                not initial.is_consistent_with(os.fstat(descriptor))
                or _read_head_and_tail(descriptor, initial.size) != initial.head_and_tail
            ):
                raise build_changed_error(path)

        try:
            yield
        except Error:
            check_file()
            raise
        check_file()


def _open_regular_file(path: str, stack: ExitStack) -> int | None:
    """Return a descriptor for `path`, or None for a pipe or an error, which the reader reports."""
    with suppress(OSError, ValueError):
        file = sys.stdin if path == "-" else stack.enter_context(io.FileIO(path))
        if file is not None and stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.fileno()
    return None


def _read_head_and_tail(descriptor: int, size: int) -> tuple[bytes, ...]:
    length = min(size, _SAMPLE_BYTES)
    return os.pread(descriptor, length, 0), os.pread(descriptor, length, size - length)
