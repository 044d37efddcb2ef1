"""Replacing one file, or a group of files, so that a crash leaves the old content or the new.

A group has one primary file. Its members are first staged under hidden `.pending` names, the
primary first. Renaming the primary commits the group: from then on, the pending name of any other
member holds that member's current content, and an empty one means that it was deleted.
"""

import errno
import fcntl
import glob
import os
import shutil
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

# Makes a file's new content appear, synced, at the path that it is given.
Stager = Callable[[Path], object]

_DESCRIPTOR_DIRECTORY = Path("/proc/self/fd")
_UNSUPPORTED_ERRNOS = (errno.ENOTSUP, errno.EINVAL, errno.ENOTTY)


class Draft(NamedTuple):
    """A file that is being written. On Linux it is unnamed, so a kill leaves nothing."""

    stream: BinaryIO  # its descriptor is readable too
    temporary_path: Path

    def sync(self) -> None:
        self.stream.flush()
        sync_descriptor(self.stream.fileno())

    def link_to(self, path: Path) -> None:
        if not self.temporary_path.exists():
            # Python follows the link in /proc only if it is given some src_dir_fd.
            descriptor = self.stream.fileno()
            os.link(
                _DESCRIPTOR_DIRECTORY / str(descriptor), self.temporary_path, src_dir_fd=descriptor
            )
        self.temporary_path.replace(path)


@contextmanager
def open_draft(target: Path, mode: int = 0o666) -> Iterator[Draft]:
    """Create a draft in the directory of `target`. It is discarded unless `link_to` is called."""
    temporary_path, descriptor = _make_temporary_path(target), None
    if hasattr(os, "O_TMPFILE") and _DESCRIPTOR_DIRECTORY.is_dir():
        with suppress(OSError):
            descriptor = os.open(target.parent, os.O_RDWR | os.O_TMPFILE, mode)
    try:
        if descriptor is None:
            descriptor = os.open(temporary_path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)
        stream = os.fdopen(descriptor, "wb")
        try:
            yield Draft(stream, temporary_path)
        finally:
            with suppress(OSError):  # only a discarded draft has data left to flush
                stream.close()
    finally:
        temporary_path.unlink(missing_ok=True)


def remove_stale_drafts(target: Path) -> None:
    """Delete the drafts that a killed writer left. The caller must hold the lock on `target`."""
    prefix = get_hidden_path(target, "")
    for draft in prefix.parent.glob(f"{glob.escape(prefix.name)}{'[0-9a-f]' * 8}.tmp"):
        draft.unlink(missing_ok=True)


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Replace `path` unconditionally, once the new content is complete and synced."""
    with open_draft(path) as draft:
        yield draft.stream
        draft.sync()
        draft.link_to(path)
    sync_directories([path])


def commit_group(primary: Path, stage: Stager, members: Mapping[Path, Stager | None]) -> None:
    """Replace `primary` and `members` together. A member whose stager is None is deleted."""
    try:
        stage(get_pending_path(primary))
        for path, stage_member in members.items():
            (stage_member or Path.touch)(get_pending_path(path))
        if members:
            sync_directories([primary, *members])
        get_pending_path(primary).replace(primary)
    finally:
        recover_group(primary, members)
    sync_directories([primary, *members])


def recover_group(primary: Path, members: Iterable[Path]) -> None:
    """Complete a committed group's renames, or roll back an uncommitted one."""
    is_committed = not get_pending_path(primary).exists()
    for path in members:
        if not (pending := get_pending_path(path)).exists():
            continue
        if is_committed and pending.stat().st_size:
            pending.replace(path)
            continue
        if is_committed:
            path.unlink(missing_ok=True)
        pending.unlink()
    get_pending_path(primary).unlink(missing_ok=True)


def open_member(primary: Path, member: Path) -> int | None:
    """Return a descriptor for the committed content of `member`, or None if it has none."""
    with suppress(FileNotFoundError):
        pending = get_pending_path(Path(os.path.realpath(member)))
        if pending.is_file() and not get_pending_path(primary).exists():
            return os.open(pending, os.O_RDONLY) if pending.stat().st_size else None
    return os.open(member, os.O_RDONLY) if member.is_file() else None


def link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:
        shutil.copy2(source, target)
        with target.open("rb") as copy:
            sync_descriptor(copy.fileno())


def sync_descriptor(descriptor: int) -> None:
    """Flush a file to stable storage. On macOS `fsync` leaves it in the drive's cache."""
    if (full_sync := getattr(fcntl, "F_FULLFSYNC", None)) is not None:
        try:
            fcntl.fcntl(descriptor, full_sync)
            return
        except OSError as error:
            if error.errno not in _UNSUPPORTED_ERRNOS:
                raise
    os.fsync(descriptor)


def sync_directories(paths: Iterable[Path]) -> None:
    """Flush the parent directory of each of `paths`."""
    for directory in {path.parent for path in paths}:
        with suppress(OSError):  # not every file system can sync a directory
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                sync_descriptor(descriptor)
            finally:
                os.close(descriptor)


def get_pending_path(path: Path) -> Path:
    return get_hidden_path(path, "pending")


def _make_temporary_path(path: Path) -> Path:
    return get_hidden_path(path, f"{os.urandom(4).hex()}.tmp")


def get_hidden_path(path: Path, suffix: str) -> Path:
    """Return a dotfile's path that is unique to `path` and within the limit on a name's length."""
    name = path.name
    if len(name) > 48:
        name = f"{name[:48]}{zlib.crc32(os.fsencode(name)):08x}"
    return path.with_name(f".{name}.{suffix}")
