"""Path types and predicates for inputs and outputs, which may be streams or symbolic links."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]

STDOUT_NAMES = ("-", "/dev/stdout")


def resolve_real_path(path: StrPath) -> Path:
    return Path(os.path.realpath(path))


def is_stream(path: StrPath) -> bool:
    """Whether `path` is `-`, a device or a pipe, and so has no content to replace."""
    name = os.fspath(path)
    if name in (*STDOUT_NAMES, "/dev/stderr") or name.startswith("/dev/fd/"):
        return True
    return Path(name).exists() and not (Path(name).is_file() or Path(name).is_dir())


def is_same_file(path: StrPath, status: os.stat_result) -> bool:
    """Whether the input `path`, which may be `-`, is the file that `status` describes."""
    try:
        other = os.fstat(0) if os.fspath(path) == "-" else Path(path).stat()
    except OSError:
        return False
    return os.path.samestat(status, other)
