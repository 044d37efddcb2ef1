"""The companion, `NAME.fastw2v`: an archive of the metadata that a vector format cannot store.

Digests bind it to the words and values rather than to a file, so it stays valid when the vectors
are copied, and when only their first rows are loaded. The archive and n-gram modules are imported
on demand, since most queries never read a companion.
"""

import logging
import os
import weakref
import zlib
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from fastw2v.config.phrases import prune_phrases
from fastw2v.errors import FileError, FormatError, describe_error
from fastw2v.io.atomic import open_member
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import COMPRESSION_SUFFIXES, FileType, ProtectedType, StrPath
from fastw2v.io.provenance import (
    COMPANION_MEMBER,
    COMPANION_SUFFIX,
    MODEL_MEMBER,
    ZIP_HEAD_BYTES,
    parse_first_member,
)
from fastw2v.model.info import ModelInfo

if TYPE_CHECKING:
    from fastw2v.formats.archive import ArchiveWriter, MappedArchive
    from fastw2v.model.ngrams import Ngrams

log = logging.getLogger(__name__)

COMPANION_VERSION = 1  # incremented when an older reader would give wrong answers

# The fields of `ModelInfo` that are stored in the header.
_HEADER_FIELD_TYPES = {
    "version": str,
    "settings": dict,
    "fingerprint": str,
    "corpus_tokens": int,
    "losses": list,
    "from_text": bool,
}
_PATH_SETTINGS = ("init", "read_vocab", "save_vocab")  # stored without their directories
_MAX_FILENAME_BYTES = 255
_MAX_DIGEST_VALUES = 1 << 22  # for one digest; a larger range of rows is sampled


def is_model_file(path: Path) -> bool:
    """Return whether `path` contains a whole model, which may be compressed."""
    return _read_archive_type(path) == MODEL_MEMBER


def is_companion(path: Path) -> bool:
    return _read_archive_type(path) == COMPANION_MEMBER


def _read_archive_type(path: Path) -> str | None:
    """Return the first member of the zip `path`, after decompression; None for any other file."""
    if path.is_file():
        with suppress(FileError), open_input(path) as stream:
            return parse_first_member(stream.read(ZIP_HEAD_BYTES))
    return None


COMPANION_FILE_TYPE = FileType(
    "companion", COMPANION_MEMBER, protected=ProtectedType("a whole model", is_model_file)
)


def get_companion_path(vector_path: StrPath) -> Path:
    """Return `NAME.fastw2v`, next to the target of a symlink, and shortened if it is too long."""
    path = _resolve_symlink(vector_path)
    name = os.fsencode(path.name)
    if len(name) + len(COMPANION_SUFFIX) > _MAX_FILENAME_BYTES:
        name = b"%b%08x" % (os.fsencode(path.name[:48]), zlib.crc32(name))
    return path.parent / (os.fsdecode(name) + COMPANION_SUFFIX)


def _resolve_symlink(path: StrPath) -> Path:
    return Path(os.path.realpath(path) if os.path.islink(path) else path)  # noqa: PTH114


def list_recompressed_paths(vector_path: StrPath) -> list[Path]:
    """Return the names that gzip, gunzip and the like would give the file `vector_path`."""
    path = _resolve_symlink(vector_path)
    if path.suffix in COMPRESSION_SUFFIXES:
        return [path.with_suffix("")]
    return [Path(f"{path}{suffix}") for suffix in COMPRESSION_SUFFIXES]


def write_companion(
    stream: BinaryIO, info: ModelInfo, words: Sequence[str], matrix: Any, dtype: str, format: str
) -> None:
    """Write the companion of vectors that are stored as `dtype` in a file of `format`."""
    from fastw2v.formats.archive import ArchiveWriter
    from fastw2v.formats.fasttext import DecomposedMatrix

    if format == "fasttext":
        matrix = DecomposedMatrix(words, matrix, info.ngrams)
    if not isinstance(matrix, DigestedMatrix):
        matrix = DigestedMatrix(matrix, len(words), dtype)
    header = {
        "format": COMPANION_VERSION,
        "words": len(words),
        "digests": matrix.finish_digests(words),
    }
    with ArchiveWriter(stream) as archive:
        archive.write_json(COMPANION_MEMBER, header | describe_info(info), indent=1)
        write_info_members(archive, info, words, with_ngram_values=format != "fasttext")


def describe_info(info: ModelInfo) -> dict[str, Any]:
    """Return the fields of `info` that are stored in an archive's JSON header."""
    from fastw2v.formats.companion_ngrams import describe_ngrams

    description = {name: getattr(info, name) for name in _HEADER_FIELD_TYPES}
    description["settings"] = {
        name: Path(value).name if value and name in _PATH_SETTINGS else value
        for name, value in info.settings.items()
    }
    return description | ({"ngrams": describe_ngrams(info.ngrams)} if info.ngrams else {})


def write_info_members(
    archive: ArchiveWriter, info: ModelInfo, words: Sequence[str], with_ngram_values: bool = True
) -> None:
    """Write the fields of `info` that `describe_info` omits."""
    from fastw2v.formats.companion_ngrams import write_ngrams

    archive.write_json("phrases.json", prune_phrases(info.phrases, words))
    archive.write_array("counts", np.asarray(info.counts), "<i8")
    if info.ngrams:
        write_ngrams(archive, info.ngrams, with_ngram_values)


def read_info_members(
    archive: MappedArchive,
    description: dict[str, Any],
    total_rows: int,
    shape: tuple[int, ...],
    error_message: str,
    ngrams: Ngrams | None = None,
) -> ModelInfo:
    """Return the metadata of a matrix of `shape`, which is the start of `total_rows` stored rows.

    `description` is from `describe_info`. `ngrams` are those that a fastText file stores itself.
    """
    if "ngrams" in description:
        from fastw2v.formats.companion_ngrams import read_ngrams

        ngrams = read_ngrams(archive, description["ngrams"], shape[1], ngrams, error_message)
    counts = archive.read_array("counts").astype(np.int64, copy=False)
    phrases = archive.read_json("phrases.json")
    return ModelInfo(
        **{name: convert(description[name]) for name, convert in _HEADER_FIELD_TYPES.items()},
        counts=counts.reshape(total_rows)[: shape[0]],
        ngrams=ngrams,
        phrases=[[(left, right) for left, right in pairs] for pairs in phrases],
    )


def open_companions(vector_path: StrPath) -> list[Companion]:
    """Open the candidates: the exact name, then the names from before gzip or gunzip."""
    path = _resolve_symlink(vector_path)
    candidates = list(map(get_companion_path, [path, *list_recompressed_paths(path)]))
    if path.suffix in COMPRESSION_SUFFIXES:
        candidates.append(Path(f"{candidates[-1]}{path.suffix}"))
    companions = []
    for candidate in filterfalse(is_model_file, candidates):
        try:
            descriptor = open_member(path, candidate)
        except OSError as error:
            raise FileError(f"cannot read {candidate}: {describe_error(error)}") from error
        if descriptor is not None:
            companions.append(Companion(candidate, descriptor, candidate == candidates[0]))
    return companions


def read_model_info(
    companions: list[Companion],
    words: list[str],
    matrix: np.ndarray,
    limit: int | None,
    embedded_info: ModelInfo | None,
) -> ModelInfo | None:
    """Read the first companion that matches; if none does, warn and return `embedded_info`.

    `matrix` and `embedded_info` are the rows and the metadata that the vector file itself stores.
    """
    for companion in companions:
        if companion.matches_rows(words, matrix, is_prefix=len(words) == limit):
            return companion.read_info(len(words), matrix.shape[1], embedded_info)
    hint = "; remove it" if companions[0].has_exact_name else ""
    log.warning("ignored %s, which belongs to other vectors%s", companions[0].path, hint)
    return embedded_info


class Companion:
    """A companion file, read on demand. It is held open in case another run replaces it."""

    def __init__(self, path: Path, descriptor: int, has_exact_name: bool) -> None:
        self.path, self._descriptor, self.has_exact_name = path, descriptor, has_exact_name
        self._error_message = f"{path} is truncated or corrupt; copy it again, or remove it"
        weakref.finalize(self, os.close, descriptor)

    def matches_rows(
        self, words: Sequence[str], matrix: np.ndarray, is_prefix: bool = False
    ) -> bool:
        """Return whether the digests match these rows; with `is_prefix`, more rows may follow."""
        with self._open_archive() as (_, header):
            total_rows = header["words"]
            if len(words) > total_rows or (len(words) < total_rows and not is_prefix):
                return False
            digests = DigestedMatrix(matrix, total_rows, matrix.dtype.name).finish_digests(words)
            return digests == header["digests"][: len(digests)]

    def read_info(self, word_count: int, dim: int, embedded_info: ModelInfo | None) -> ModelInfo:
        """Return the metadata, with the counts of the first `word_count` words."""
        with self._open_archive() as (archive, header):
            ngrams = embedded_info.ngrams if embedded_info else None
            shape, message = (word_count, dim), self._error_message
            return read_info_members(archive, header, header["words"], shape, message, ngrams)

    @contextmanager
    def _open_archive(self) -> Iterator[tuple[MappedArchive, dict[str, Any]]]:
        """Yield the archive and its header, and raise `FormatError` for any failure."""
        from fastw2v.formats.archive import MappedArchive

        try:
            with MappedArchive(self._descriptor) as archive:
                header = archive.read_json(COMPANION_MEMBER)
                if header["format"] > COMPANION_VERSION:
                    raise FormatError(
                        f"{self.path} was written by a newer fastw2v; upgrade to read it"
                    )
                yield archive, header
        except FormatError:
            raise
        except Exception as error:  # zipfile, json and NumPy have no common exception class
            raise FormatError(self._error_message) from error


def count_digested_rows(dim: int) -> int:
    """Return the largest row count for which `DigestedMatrix` covers every value."""
    max_run_length = (_MAX_DIGEST_VALUES - 1) // dim
    return (1 << max_run_length.bit_length()) - 1 + max_run_length


class DigestedMatrix:
    """Wraps `matrix`, and has a digest for each range of 1, 2, 4, ... of `total_rows` rows.

    Rows that a writer slices in order are digested at once, so a lazy matrix computes them once.
    """

    def __init__(self, matrix: Any, total_rows: int, dtype: str) -> None:
        from xxhash import xxh3_64

        self._matrix, self._dtype, self.shape = matrix, dtype, matrix.shape
        self._next_row, self._digests, start = 0, {}, 0
        while start < (stop := min(2 * start + 1, total_rows)) <= len(self):
            step = 1 + (stop - start) * self.shape[1] // _MAX_DIGEST_VALUES
            self._digests[range(start, stop, step)], start = xxh3_64(), stop

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = self._matrix[index]
        if isinstance(index, slice) and index.indices(len(self))[::2] == (self._next_row, 1):
            self._digest_rows(rows, self._next_row, self._next_row + len(rows))
        return rows

    def finish_digests(self, words: Sequence[str]) -> list[str]:
        """Add the remaining rows and `words`, and return the digests. Call at most once."""
        self._digest_rows(self._matrix, 0, len(self))
        for sample, digest in self._digests.items():
            for first in range(sample.start, sample.stop, 1 << 16):
                text = "\n".join(words[first : min(first + (1 << 16), sample.stop)])
                digest.update(text.encode(errors="surrogatepass"))
        return [digest.hexdigest() for digest in self._digests.values()]

    def _digest_rows(self, source: Any, first_row: int, stop: int) -> None:
        """Add the sampled rows from `_next_row` to `stop`. `source[0]` is row `first_row`."""
        for sample, digest in self._digests.items():
            if due := sample[bisect_left(sample, self._next_row) : bisect_left(sample, stop)]:
                rows = source[due[0] - first_row : due[-1] + 1 - first_row : due.step]
                for block in np.array_split(rows, 1 + (rows.size >> 16)):  # to stay in cache
                    with np.errstate(all="ignore"):
                        # Text formats may lose the sign of a zero and the payload of a NaN.
                        values = block.astype(self._dtype, copy=False).astype("<f4", copy=False) + 0
                    finite = values if np.isfinite(values).all() else np.nan_to_num(values)
                    digest.update(finite.tobytes())
        self._next_row = stop
