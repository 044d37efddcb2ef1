"""File locks that give each output and temporary directory a single owner.

A process that acquires a lock also cleans up after a previous owner that was killed.
"""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fastw2v.errors import BusyError, FileError
from fastw2v.io import atomic
from fastw2v.io.checks import Output, translate_write_errors
from fastw2v.io.provenance import get_sidecar_path
from fastw2v.system.paths import STDOUT_NAMES, StrPath, is_stream, resolve_real_path

_TEMPORARY_PREFIX = ".fastw2v-"
_TEMPORARY_ID_BYTES = 8


@contextmanager
def lock_outputs(*outputs: Output) -> Iterator[None]:
    """Lock `outputs`. Raise at once if another writer holds one, or it cannot be created."""
    real_paths = set()
    for output in outputs:
        for file in output.iter_files():
            if (name := os.path.realpath(file)) in real_paths and name != os.devnull:
                raise FileError(f"{file} is given for two outputs; give each its own file")
            real_paths.add(name)
    with ExitStack() as stack:
        for output in outputs:
            if os.fspath(output) in STDOUT_NAMES and sys.stdout is None:
                raise FileError("cannot write to standard output: it is closed")
            if not (output.is_locked or is_stream(output)):
                with translate_write_errors(output):
                    _lock_output(output, stack)
        yield


def _lock_output(output: Output, stack: ExitStack) -> None:
    target = resolve_real_path(output)
    if target.is_dir() or os.fspath(output).endswith(os.sep):
        raise FileError(f"cannot write {output}: it is a directory; specify a file name")
    if output.creates_directory and not target.parent.exists():
        target.parent.mkdir()
        stack.callback(_remove_if_empty, target.parent)
    with atomic.open_draft(target, 0o600):  # filelock would create a missing directory
        pass
    stack.enter_context(_lock_path(output))
    output.is_locked = True
    stack.callback(setattr, output, "is_locked", False)
    for primary in filter(None, (output, output.backup)):
        _recover_interrupted_write(primary)


@contextmanager
def _lock_path(path: StrPath) -> Iterator[bool]:
    """Lock `path` or raise `BusyError`. Yield False if the file system cannot lock."""
    from filelock import FileLock, Timeout

    lock = FileLock(atomic.get_hidden_path(resolve_real_path(path), "lock"), blocking=False)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock)
        except Timeout:
            # Without flock the lock is a marker file, which outlives a run killed on another host.
            raise BusyError(
                f"another run is writing {path}; wait for it, or choose another name\n"
                f"If that run has ended, delete its lock file {lock.lock_file}"
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOTSUP):
                raise
        stack.callback(Path(lock.lock_file).unlink, missing_ok=True)  # while it is still held
        yield lock.is_locked


def _recover_interrupted_write(output: Output) -> None:
    """Complete or roll back a killed writer's commit of `output`, and delete its drafts."""
    for companion in output.companions:
        pending = atomic.get_pending_path(resolve_real_path(companion))
        if pending.exists() and Path(companion).exists() and not companion.is_verified():
            pending.unlink()  # another program has written that path since
    primary, *members = map(resolve_real_path, (output, *output.companions))
    members += map(get_sidecar_path, (primary, *members))
    atomic.recover_group(primary, members)
    for path in (primary, *members):
        atomic.remove_stale_drafts(path)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def create_temporary_directory(parent: StrPath | None) -> Iterator[Path]:
    """Yield a private directory in `parent`. It exists only while its lock file is held."""
    import tempfile

    parent = Path(parent or tempfile.gettempdir())
    for abandoned in parent.glob(f"{_TEMPORARY_PREFIX}{'[0-9a-f]' * 2 * _TEMPORARY_ID_BYTES}.tmp"):
        with suppress(BusyError, OSError), _lock_path(abandoned) as is_locked:
            if is_locked:
                shutil.rmtree(abandoned)
    directory = parent / f"{_TEMPORARY_PREFIX}{os.urandom(_TEMPORARY_ID_BYTES).hex()}.tmp"
    parent.stat()  # filelock would create a missing directory
    with _lock_path(directory):
        try:
            directory.mkdir(0o700)
            yield directory
        finally:
            shutil.rmtree(directory, ignore_errors=True)
