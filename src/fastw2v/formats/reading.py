"""Reading a vector file in any format, and matching it with its companion."""

import base64
import codecs
import logging
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from fastw2v.config.queries import LoadSettings
from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats import delimited, encodings, text
from fastw2v.formats.companion import count_digested_rows, open_companions, read_model_info
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.registry import FORMATS, detect_format
from fastw2v.formats.rows import CHUNK_BYTES, Rows, ShapeHeader, decode_utf8, split_header
from fastw2v.formats.word_lists import to_word_list
from fastw2v.io.inputs import InputStream, open_input, transcode_to_utf8
from fastw2v.io.outputs import StrPath, is_stream
from fastw2v.model.info import ModelInfo

log = logging.getLogger(__name__)

_READERS = {name: format.read for name, format in FORMATS.items() if format.read}
_READERS["delimited"] = delimited.read_delimited_text
_COMPACTION_ROWS = 4096
# These store decoded, distinct words and their own metadata, and never have a companion.
_SELF_CONTAINED_FORMATS = ("fastw2v", "checkpoint", "gensim")


class VectorFile(NamedTuple):
    format: str
    words: Sequence[str]
    matrix: np.ndarray  # for the fasttext format a ComposedMatrix, which has the same indexing
    read_info: Callable[[], ModelInfo | None] = lambda: None
    read_extras: Callable[[], ModelExtras] = ModelExtras
    verify_checksums: Callable[[], None] | None = None  # of a memory-mapped `matrix`
    squared_norms: np.ndarray | None = None  # of the rows, if the file stores them


def read_vectors(
    path: StrPath, settings: LoadSettings | None = None, *, allow_empty: bool = False
) -> VectorFile:
    """Read a vector file of any format, and keep only the first row of a duplicate word.

    With `allow_empty`, a file in the fastw2v format may have no words.
    """
    settings = settings or LoadSettings()
    with open_input(path) as stream:
        if settings.encoding and encodings.is_wide_encoding(settings.encoding):
            stream = transcode_to_utf8(stream, settings.encoding)
        head, vector_file = _read_stream(stream, settings.limit)
    format, stored_words, matrix, read_info, *_ = vector_file
    if format in _SELF_CONTAINED_FORMATS:
        if not (allow_empty or math.prod(matrix.shape)):
            raise FormatError(f"{stream.source_name} contains no vectors")
        return vector_file
    source_name = stream.source_name
    header, _ = split_header(head)
    if header and header.row_count != len(matrix) != settings.limit:
        _check_row_count(header, len(matrix), source_name)
    words = encodings.transcode_words(to_word_list(stored_words), settings.encoding, source_name)
    if duplicates := find_duplicate_rows(words):
        example = quote_text(words[duplicates[0]])
        if format == "fasttext":
            raise FormatError(f"{source_name} is corrupt: it has {example} twice")
        message = "%s: skipped %d %s with a duplicate word, such as %s"
        noun = "rows" if duplicates[1:] else "row"
        log.warning(message, source_name, len(duplicates), noun, example)
        words, matrix = _delete_rows(duplicates, words, matrix)
    if not is_stream(path) and (companions := open_companions(path)):
        rows = _get_stored_rows(format, matrix)
        read_info = partial(read_model_info, companions, words, rows, settings.limit, read_info())
    return vector_file._replace(words=words, matrix=matrix, read_info=read_info)


def find_duplicate_rows(words: Sequence[str]) -> list[int]:
    """Return the indices of words that also occur at a lower index."""
    # Sorted hashes use far less memory than a set of the words.
    hashes = np.fromiter(map(hash, words), np.int64, len(words))
    sorted_hashes = np.sort(hashes)
    collisions = sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
    first_rows: dict[str, int] = {}
    candidates = np.flatnonzero(np.isin(hashes, collisions)).tolist() if len(collisions) else []
    return [row for row in candidates if first_rows.setdefault(words[row], row) != row]


def matches_companion(path: StrPath) -> bool:
    """Return whether a companion's digests cover and confirm every word and value of `path`."""
    if not (companions := open_companions(path)):
        return False
    with open_input(path) as stream:
        _, first_row = _read_stream(stream, 1)
    limit = count_digested_rows(first_row.matrix.shape[1]) + 1
    with open_input(path) as stream:
        _, (format, words, matrix, *_) = _read_stream(stream, limit)
    if format in _SELF_CONTAINED_FORMATS or len(words) == limit:
        return False
    rows = _get_stored_rows(format, matrix)
    return any(companion.matches_rows(words, rows) for companion in companions)


def find_companion(path: StrPath) -> Path | None:
    """Return the path of the companion whose digest matches the first row of `path`, if any."""
    with open_input(path) as stream:
        _, (format, words, matrix, *_) = _read_stream(stream, 1)
    for companion in open_companions(path):
        if companion.matches_rows(words, _get_stored_rows(format, matrix), is_prefix=True):
            return companion.path
    return None


def _get_stored_rows(format: str, matrix: np.ndarray) -> np.ndarray:
    """Return the rows that a companion's digests cover: for fastText, those before composition."""
    return cast(Any, matrix).word_rows if format == "fasttext" else matrix


def _read_stream(stream: InputStream, limit: int | None) -> tuple[bytes, VectorFile]:
    """Detect the format and read up to `limit` rows. Also return the first chunk of `stream`."""
    head = stream.read(CHUNK_BYTES).removeprefix(codecs.BOM_UTF8)
    if dl4j_head := text.normalize_dl4j_header(head):
        head = dl4j_head
    format = detect_format(head, stream.source_name)
    # These modules are slow to import, and a query needs at most one.
    if format == "fastw2v":
        from fastw2v.formats.model_file import ModelFile

        file = ModelFile(stream, head, limit)
        methods = file.read_info, file.read_extras, file.verify_checksums
        return head, VectorFile(format, file.words, file.matrix, *methods, file.squared_norms)
    if format == "gensim":
        from fastw2v.formats.gensim_models import GensimModel

        model = GensimModel(stream, head, limit)
        return head, VectorFile(
            format, model.words, model.matrix, model.read_info, model.read_extras
        )
    if format == "fasttext":
        from fastw2v.formats.fasttext import read_fasttext

        words, composed, info, read_extras = read_fasttext(stream, head, limit)
        return head, VectorFile(
            format, words, cast(np.ndarray, composed), lambda: info, read_extras
        )
    if format == "checkpoint":
        from fastw2v.formats.checkpoint import read_checkpoint_vectors

        words, matrix, info = read_checkpoint_vectors(stream, head, limit)
        return head, VectorFile(format, words, matrix, lambda: info)
    words, matrix = _READERS[format](stream, head, limit)
    if not words:
        raise FormatError(f"{stream.source_name} contains no vectors")
    if dl4j_head and all(word.startswith("B64:") for word in words):
        with suppress(ValueError):
            words = [decode_utf8(base64.b64decode(word[4:], validate=True)) for word in words]
    return head, VectorFile(format, words, matrix)


def _check_row_count(header: ShapeHeader, row_count: int, source_name: str) -> None:
    """Raise if more than one declared row is missing; warn about any other mismatch."""
    mismatch = f"declares {header.row_count:,} words, but the file contains {row_count:,}"
    if header.row_count - row_count > 1:  # some programs count a padding row that they omit
        raise FormatError(
            f"{source_name} is truncated: its header {mismatch}\n"
            f"Copy or download it again, or load the existing rows with --limit {row_count}."
        )
    log.warning("the header of %s %s; all of them are loaded", source_name, mismatch)


def _delete_rows(rows: list[int], words: list[str], matrix: np.ndarray) -> Rows:
    """Delete `rows`, in place if `matrix` is writable, since a copy may not fit in memory."""
    keep_mask = np.ones(len(words), bool)
    keep_mask[rows] = False
    kept_rows = np.flatnonzero(keep_mask)
    target = matrix if matrix.flags.writeable else np.empty_like(matrix)
    for start in range(0, len(kept_rows), _COMPACTION_ROWS):
        source_rows = kept_rows[start : start + _COMPACTION_ROWS]
        target[start : start + len(source_rows)] = matrix[source_rows]
    return list(compress(words, keep_mask)), target[: len(kept_rows)]
