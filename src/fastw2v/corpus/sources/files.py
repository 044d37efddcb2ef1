"""Listing the files of a corpus, and sharding them across ranks."""

import logging
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.changes import FileSnapshot
from fastw2v.corpus.sources.texts import Texts
from fastw2v.corpus.sources.wikiextractor import HEAD_BYTES, detect_article_format
from fastw2v.errors import CorpusError, FileError
from fastw2v.io.inputs import open_input
from fastw2v.io.provenance import COMPANION_SUFFIX, SIDECAR_SUFFIX, is_non_corpus_output
from fastw2v.system.paths import StrPath
from fastw2v.tables.detection import is_table

log = logging.getLogger(__name__)

Source = StrPath | Iterable[StrPath] | Iterable[Iterable[str]] | Iterable[Iterable[int]]

# As in pyarrow and Spark, a name that starts with `_` is not data, unless it is a partition.
_NOT_DATA = re.compile(r"(?i)(?:^|/)(?:_[^/=]*(?:/|$)|(?:readme|licen[cs]e)(?:\.txt)?$)|\.md$")


@dataclass(frozen=True)
class CorpusFile:
    """A file, a pipe, or a shard of a file."""

    path: str
    size: int | None  # bytes to read from disk; None for a pipe
    start: int | None = None  # byte offset of a text shard; None for the whole file
    snapshot: FileSnapshot | None = None  # None for a pipe
    record_range: tuple[float, float] = (0, 1)  # a table shard; see `records._select_records`
    chunk_size: int = 1 << 19  # bytes per read of plain text
    relative_path: str = ""  # within the scanned directory; empty if the file was named

    def __fspath__(self) -> str:
        return self.path


def sum_file_sizes(sizes: Iterable[int | None]) -> int | None:
    """Return the sum of `sizes`, or None if any is None (a pipe)."""
    sizes = list(sizes)
    return None if None in sizes else sum(filter(None, sizes))


def resolve_source(source: Source) -> list[CorpusFile] | Iterable[Any]:
    """Return a list of files if `source` consists of paths, and otherwise a non-list iterable.

    The result is itself a valid source.
    """
    if isinstance(source, Texts):
        return source
    if isinstance(source, str | os.PathLike):
        return list_corpus_files(source)
    # Iterating would lose the type of a matrix, a data frame or a networkx graph.
    if len(getattr(source, "shape", ())) == 2 or hasattr(source, "is_multigraph"):
        return source
    if type(source).__name__.endswith("MultiEdgeView"):  # it would yield keys in place of weights
        return iter(source(data=True))  # type: ignore[operator]
    if isinstance(source, bytes) or not isinstance(source, Iterable):
        raise CorpusError(f"a corpus is a path, paths or token lists, not {source!r:.60}")
    items: Iterator[Any] = iter(source)
    for first_item in items:
        items = chain([first_item], items)
        if not isinstance(first_item, str | os.PathLike):
            return items
        return [file for item in items for file in _list_item_files(item)]
    return []


def _list_item_files(item: Any) -> list[CorpusFile]:
    """List the files of one item of a sequence of paths."""
    if not isinstance(item, str | os.PathLike):
        raise CorpusError(f"a corpus is either paths or token lists; {item!r:.60} follows a path")
    try:
        return list_corpus_files(item)
    except FileError as error:
        if isinstance(item, str) and (" " in item or "\n" in item) and not os.path.lexists(item):
            raise CorpusError(
                f"cannot find the file {item!r:.200}.\nFrom Python, wrap raw strings in "
                "fastw2v.texts(strings), or pass each sentence as a list of tokens"
            ) from error
        raise


def list_corpus_files(path: StrPath) -> list[CorpusFile]:
    """List the files at `path`, which is a file, a pipe, `-`, or a directory to scan."""
    if isinstance(path, CorpusFile):
        return [path]
    path = os.fspath(path)
    if path == "-":
        return [CorpusFile(path, None)]
    try:
        status = os.stat(path)  # noqa: PTH116 (Path("") would be the current directory)
        if stat.S_ISREG(status.st_mode):
            return [CorpusFile(path, status.st_size, snapshot=FileSnapshot.from_stat(status))]
        if not stat.S_ISDIR(status.st_mode):
            return [CorpusFile(path, None)]
        skipped: list[str] = []
        files = list(_scan_directory(path, {(status.st_dev, status.st_ino)}, skipped, ""))
    except OSError as error:
        raise FileError(f"cannot read {error.filename or path}: {error.strerror}") from error
    if skipped and not files:
        raise CorpusError(
            f"the directory {path} contains only files that fastw2v wrote; "
            f"to read one, give its path, such as {skipped[0]}"
        )
    if skipped:
        noun = "files" if skipped[1:] else "file"
        log.info("skipped %d %s that fastw2v wrote, such as %s", len(skipped), noun, skipped[0])
    if not files:
        raise CorpusError(f"the directory {path} contains no files, or only hidden ones")
    return files


def _scan_directory(
    directory: str, ancestors: set[tuple[int, int]], skipped: list[str], prefix: str
) -> Iterator[CorpusFile]:
    """Yield the regular files under `directory`, recursively and sorted by name.

    Symbolic links are followed, except to `ancestors`, a set of (device, inode) pairs. The paths
    of fastw2v's outputs are appended to `skipped` instead of being yielded.
    """
    with os.scandir(directory) as listing:
        paths = {entry.name: entry.path for entry in listing}
    has_sidecars = any(name.endswith(SIDECAR_SUFFIX) for name in paths)
    for name, path in sorted(paths.items()):
        if name.startswith("."):
            continue
        status = os.stat(path)  # noqa: PTH116 (constructing a Path per file is slow)
        file_id = status.st_dev, status.st_ino
        if stat.S_ISREG(status.st_mode):
            if is_non_corpus_output(path, has_sidecars, name + COMPANION_SUFFIX in paths):
                skipped.append(path)
            else:
                snapshot = FileSnapshot.from_stat(status)
                yield CorpusFile(path, status.st_size, None, snapshot, relative_path=prefix + name)
        elif stat.S_ISDIR(status.st_mode) and file_id not in ancestors:
            yield from _scan_directory(path, ancestors | {file_id}, skipped, f"{prefix}{name}/")


def select_table_files(files: list[CorpusFile], log_level: int = logging.INFO) -> list[CorpusFile]:
    """Return `files` without a data set directory's metadata, temporary files and documents."""
    has_binary_tables = any(file.path.endswith((".parquet", ".arrow")) for file in files)
    tables: list[CorpusFile] = []
    skipped: list[CorpusFile] = []
    for file in files:
        is_description = has_binary_tables and file.relative_path.endswith(".json")
        is_skipped = is_description or _NOT_DATA.search(file.relative_path)
        (skipped if is_skipped else tables).append(file)
    if skipped:
        noun = "files that hold" if skipped[1:] else "file that holds"
        log.log(
            log_level, "skipped %d %s no records, such as %s", len(skipped), noun, skipped[0].path
        )
    return tables


def is_in_source_directory(output: StrPath, source: list[CorpusFile] | Iterable[Any]) -> bool:
    """Return whether the directory of `output` contains a file of `source`, at any depth."""
    files = source if isinstance(source, list) else []
    directories = {file.path.rpartition("/")[0] for file in files if file.size is not None}
    output_directory = Path(output).parent.resolve()
    return any(Path(path).resolve().is_relative_to(output_directory) for path in directories)


def select_shard(
    files: Sequence[CorpusFile], rank: int, rank_count: int, settings: TextSettings
) -> list[CorpusFile]:
    """Return the files, byte ranges or record ranges that `rank` reads.

    The `rank_count` shards partition `files` and have about equal sizes. Rank 0 reads all pipes.
    """
    if settings.group_by is not None:  # the rows of a group may be in any file
        record_range = rank / rank_count, (rank + 1) / rank_count
        return [replace(file, record_range=record_range) for file in files]
    total_bytes = sum(file.size or 0 for file in files)
    bounds = total_bytes * rank // rank_count, total_bytes * (rank + 1) // rank_count
    shard, offset = [], 0
    for file in files:
        if file.size is None:
            shard += [file] if rank == 0 else []
            continue
        start, stop = (_find_shard_boundary(file, bound - offset, settings) for bound in bounds)
        if start < stop and settings.field is not None:
            shard.append(replace(file, record_range=(start / file.size, stop / file.size)))
        elif start < stop:
            is_whole_file = stop - start == file.size
            shard.append(file if is_whole_file else replace(file, start=start, size=stop - start))
        offset += file.size
    return shard


def _find_shard_boundary(file: CorpusFile, offset: int, settings: TextSettings) -> int:
    """Return a valid split point in `file` near `offset`; the result is monotonic in `offset`.

    Plain text is split after a line feed or, if there is none within two chunks, after a space.
    A table is sharded by record, so any offset is valid. Other files are not split.
    """
    size = file.size or 0
    if not 0 < offset < size or settings.field is not None:
        return min(max(offset, 0), size)
    with open_input(file.path) as stream:
        is_plain = not stream.compression and settings.has_plain_newlines
        head = stream.read(HEAD_BYTES)
        if not is_plain or is_table(head, settings) or detect_article_format(head, settings):
            return 0 if 2 * offset < size else size
    with Path(file.path).open("rb") as raw:
        raw.seek(offset)
        while window := raw.read(2 * file.chunk_size):
            if (index := window.find(b"\n")) >= 0:
                return offset + index + 1
            # No common encoding uses 0x20 as a trailing byte, but some use a delimiter's byte.
            if settings.delimiter is None and (index := window.rfind(b" ")) >= 0:
                return offset + index + 1
            offset += len(window)
    return size
