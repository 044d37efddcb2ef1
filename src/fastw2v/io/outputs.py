"""The interface for writing files: describe an `Output`, lock it, and call `open_output`.

`checks` decides what an output may replace, `locks` excludes other writers, and `commits`
replaces an output and its companions as a group.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from fastw2v.io.checks import FileType, Output, ProtectedType, translate_write_errors
from fastw2v.io.commits import defer_commit, open_staged_file, remove_companion
from fastw2v.io.locks import lock_outputs
from fastw2v.io.streams import escape_for_terminal, open_stdout
from fastw2v.system.paths import STDOUT_NAMES, StrPath, is_stream

__all__ = [
    "COMPRESSION_SUFFIXES",
    "FileType",
    "Output",
    "ProtectedType",
    "StrPath",
    "defer_commit",
    "is_stream",
    "lock_outputs",
    "open_output",
    "remove_companion",
    "translate_write_errors",
]

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")


@contextmanager
def open_output(output: StrPath, compress: bool = True) -> Iterator[BinaryIO]:
    """Open `output` for an atomic write. With `compress`, its suffix selects the compression."""
    if not isinstance(output, Output):
        output = Output(output, FileType("output"))
    suffix = Path(output).suffix.lower()
    with defer_commit(output), translate_write_errors(output), ExitStack() as stack:
        if os.fspath(output) in STDOUT_NAMES:
            stream = stack.enter_context(open_stdout())
        elif is_stream(output):
            stream = stack.enter_context(Path(output).open("ab"))
        else:
            stream = stack.enter_context(open_staged_file(output))
        stream = stack.enter_context(escape_for_terminal(stream))
        if compress and suffix in COMPRESSION_SUFFIXES:
            from fastw2v.io.compression import open_compressor

            stream = stack.enter_context(open_compressor(stream, suffix[1:]))
        yield stream
