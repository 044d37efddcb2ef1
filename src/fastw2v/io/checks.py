"""The description of an output file, and the checks on what it may replace."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fastw2v.errors import Error, FileError, describe_error
from fastw2v.io import provenance
from fastw2v.system.paths import StrPath, is_same_file, is_stream, resolve_real_path


class ProtectedType(NamedTuple):
    """A type of file that an output never replaces, even with `force`."""

    description: str
    matches: Callable[[Path], bool]


class FileType(NamedTuple):
    """A type of output, and how to prove that fastw2v wrote a file of that type."""

    name: str  # stored in the provenance record, and shown in messages
    first_member: str | None = None  # identifies a fastw2v zip format, which needs no record
    # Fallback without a valid record: compares the file with a copy or digest stored elsewhere.
    verify: Callable[[Path], bool] | None = None
    protected: ProtectedType | None = None


@dataclass(eq=False)
class Output:
    """A path to write. Without `force`, it replaces only an unmodified output of `file_type`."""

    path: StrPath
    file_type: FileType
    force: bool = False
    private: bool = False  # create the file with mode 0600
    companions: tuple[Output, ...] = ()  # files that are written with it, under its lock
    backup: Output | None = None  # receives the replaced file
    creates_directory: bool = False
    # Delete the old file before the commit: for a companion whose readers cannot detect a mismatch.
    unlinks_first: bool = False
    is_corpus: bool = False  # see `provenance.ProvenanceRecord`
    permissions_from: StrPath | None = None  # the file to copy the mode and group from
    archives_unverified: bool = False  # archive a file that needs `force` instead of raising
    is_locked: bool = field(default=False, init=False)
    _verified_version: tuple[int, ...] = field(default=(), init=False, repr=False)

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__

    def check_writable(self, inputs: Iterable[StrPath] = ()) -> None:
        """Raise FileError if the path is one of `inputs`, is read-only, or needs `force`."""
        inputs, target = list(inputs), Path(self)
        with translate_write_errors(self):
            if not is_stream(self) and target.is_dir():
                raise FileError(f"cannot write {self}: it is a directory; specify a file name")
            if not is_stream(self) and target.exists():
                status = target.stat()
                if any(is_same_file(source, status) for source in inputs):
                    raise FileError(f"{self} is also an input; choose another name for the output")
                if not os.access(target, os.W_OK):
                    raise FileError(f"cannot write {self}: it is read-only")
                if (protected := self.file_type.protected) and protected.matches(target):
                    raise FileError(
                        f"{self} is {protected.description}, and would be replaced by a "
                        f"{self.file_type.name} file; move it, or choose another output name"
                    )
                if not self.archives_unverified and self.needs_force():
                    raise FileError(
                        f"{self} exists and is not an unmodified {self.file_type.name} file "
                        "written by fastw2v; choose another name, or replace it with --force"
                    )
                if self.backup:
                    self.backup.check_writable(inputs)
        for companion in self.companions:
            companion.check_writable(inputs)

    def get_companion(self, file_type: FileType) -> Output | None:
        return next(
            (other for other in self.companions if other.file_type.name == file_type.name), None
        )

    def iter_files(self) -> Iterator[Output]:
        """Yield this output, its backup and its companions, recursively."""
        yield self
        for other in filter(None, (self.backup, *self.companions)):
            yield from other.iter_files()

    def needs_force(self) -> bool:
        """Whether the path has content that only `force`, which is unset, may replace."""
        has_content = Path(self).is_file() and Path(self).stat().st_size > 0
        return has_content and not (self.force or self.is_verified())

    def is_verified(self) -> bool:
        """Whether the path provably contains an unmodified output of `file_type`."""
        path = resolve_real_path(self)
        with suppress(Error, OSError):
            if not stat.S_ISREG((status := path.stat()).st_mode):
                return False
            if self.file_type.first_member:
                return provenance.read_first_member(path) == self.file_type.first_member
            version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            if version == self._verified_version or self._verify_content(path):
                self._verified_version = version  # hash once, though a write checks repeatedly
                return True
        return False

    def _verify_content(self, path: Path) -> bool:
        records = provenance.read_records(path)
        if any(
            record.kind == self.file_type.name and record.matches_file(path) for record in records
        ):
            return True
        # A record may be stale: `cp` overwrites a file's content and leaves its attributes.
        return self.file_type.verify is not None and self.file_type.verify(path)


@contextmanager
def translate_write_errors(path: StrPath) -> Iterator[None]:
    """Convert an OSError, other than a broken pipe, to a FileError that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FileError(f"cannot write {path}: {describe_error(error)}") from error
