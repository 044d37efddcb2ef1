"""Writing vector files and embedding matrices, and validating words and options beforehand."""

import codecs
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastw2v.corpus.vocabulary import iter_word_batches
from fastw2v.errors import Error, FormatError, SettingError
from fastw2v.escapes import quote_text
from fastw2v.formats import companion, npy, projector
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.reading import find_companion, matches_companion
from fastw2v.formats.registry import (
    FORMATS,
    PICKLE_SIGNATURE,
    describe_unsupported_format,
    resolve_format,
)
from fastw2v.formats.rows import decode_utf8, encode_utf8
from fastw2v.io.atomic import link_or_copy
from fastw2v.io.inputs import detect_compression
from fastw2v.io.outputs import (
    FileType,
    Output,
    ProtectedType,
    StrPath,
    defer_commit,
    is_stream,
    open_output,
    remove_companion,
    translate_write_errors,
)
from fastw2v.model.info import TOKENIZER_OPTIONS, ModelInfo

if TYPE_CHECKING:
    from fastw2v.model.ngrams import SparseNgrams

log = logging.getLogger(__name__)

_ROW_FORMATS = ("binary", "text", "glove")  # their writers only slice the matrix, in order
_VECTOR_FILE_TYPE = FileType(
    "vector",
    verify=lambda path: companion.is_model_file(path) or matches_companion(path),
    protected=ProtectedType("another model's companion", companion.is_companion),
)


def write_vectors(
    path: StrPath,
    words: Sequence[str],
    matrix: np.ndarray,
    format: str | None = None,
    dtype: str = "float32",
    force: bool = False,
    info: ModelInfo | None = None,
    extras: ModelExtras | None = None,
) -> None:
    """Write the vectors and, if `info` is given, their companion, and commit them together.

    The fastw2v format needs no companion, and is the only one that stores `extras`.
    """
    format = resolve_format(path, format)
    check_dtype(dtype, format)
    spaced_words = check_words(words, format)
    output = path if isinstance(path, Output) else create_vector_output(path, format, force)
    options: dict[str, dict[str, Any]] = {
        "npy": {"dtype": dtype},
        "fasttext": {"info": info},
        "fastw2v": {"dtype": dtype, "info": info, "extras": extras},
    }
    needs_companion = format != "fastw2v"
    if info and info.ngrams:
        info.ngrams.verify_checksums()
    rows: Any = matrix
    if info and format in _ROW_FORMATS:
        rows = companion.DigestedMatrix(matrix, len(words), dtype)
    with defer_commit(output):
        FORMATS[format].write(output, words, rows, **options.get(format, {}))
        if companion_output := output.get_companion(companion.COMPANION_FILE_TYPE):
            _preserve_shared_companion(output, Path(companion_output))
            if info and needs_companion:
                with open_output(companion_output) as stream:
                    companion.write_companion(stream, info, words, rows, dtype, format)
            else:
                remove_companion(companion_output)
    if info and needs_companion and is_stream(output):
        _report_missing_companion(info, format)
    if spaced_words and format in ("text", "glove"):
        log.warning(
            "gensim and most other tools cannot load %s, since the word %s has a space%s; "
            "for them, replace spaces with _",
            output,
            quote_text(spaced_words[0]),
            f", as do {len(spaced_words) - 1:,} more" if spaced_words[1:] else "",
        )


def _preserve_shared_companion(output: Output, old_companion: Path) -> None:
    """Give a gzipped or gunzipped model its own link to `old_companion`, which will be replaced."""
    for path in companion.list_recompressed_paths(output):
        target, is_shared = companion.get_companion_path(path), False
        with suppress(Error, OSError):  # `path` need not be a vector file
            if old_companion.is_file() and path.is_file() and not target.exists():
                is_shared = find_companion(path) == old_companion
        if is_shared:
            with translate_write_errors(target):
                link_or_copy(old_companion, target)
            log.info("the companion of %s is now %s", path, target)


def _report_missing_companion(info: ModelInfo, format: str) -> None:
    """Warn if queries on the streamed vectors will give other answers; otherwise log a note."""
    needed = {
        "tokenizer options": any(map(info.settings.get, TOKENIZER_OPTIONS)),
        "phrases": any(info.phrases),
        "n-grams": info.ngrams is not None and format != "fasttext",
    }
    omitted = [name for name, is_needed in needed.items() if is_needed]
    log.log(
        logging.WARNING if omitted else logging.INFO,
        "a stream has no companion file, so the model's %s and settings are omitted; "
        "write to a file, or give --format fastw2v, to keep them",
        ", ".join([*omitted, "counts"]),
    )


def describe_model_files(output: Output) -> str:
    """Return the names of the vector file and of its companion, if it has one."""
    companion_output = output.get_companion(companion.COMPANION_FILE_TYPE)
    if companion_output and companion_output.is_verified():
        return f"{output} and {companion_output}"
    return str(output)


def create_vector_output(
    path: StrPath, format: str, force: bool = False, backup: bool = False
) -> Output:
    """Return the output for `format`. With `backup`, a replaced file is kept as `NAME.bak`."""
    if format == "projector":
        return projector.create_projector_output(path, force)
    output = Output(path, _VECTOR_FILE_TYPE, force)
    if is_stream(path):
        return output
    companion_path = companion.get_companion_path(path)
    # A whole model only removes the companion of the vectors that it replaces.
    if format != "fastw2v" or companion.is_companion(companion_path):
        output.companions = (Output(companion_path, companion.COMPANION_FILE_TYPE, force),)
    if format == "npy":
        output.companions += npy.create_word_list_outputs(path, force)
    if backup:
        output.backup = create_vector_output(f"{path}.bak", "binary", force)
    return output


def create_embedding_output(path: StrPath, force: bool) -> Output:
    """Return the output for text embeddings, a matrix without words."""
    if is_npy_path(path) and (is_stream(path) or Path(path).suffix.lower() != ".npy"):
        raise SettingError(f"an npy matrix needs a regular file that ends in .npy, not {path}")
    return Output(path, FileType("embedding"), force)


def is_npy_path(path: StrPath) -> bool:
    return resolve_format(path) == "npy"


@contextmanager
def open_npy_appender(output: Output, dim: int) -> Iterator[Callable[[np.ndarray], object]]:
    """Yield a function that appends float32 rows. The row count is written on exit."""
    with open_output(output) as stream:
        npy.write_npy_header(stream, "<f4", (0, dim))
        header_size = stream.tell()
        yield lambda rows: stream.write(rows.astype("<f4", copy=False).data)
        row_count = (stream.tell() - header_size) // (4 * dim)
        stream.seek(0)
        npy.write_npy_header(stream, "<f4", (row_count, dim))


def check_dtype(dtype: str, format: str) -> None:
    if dtype != "float32" and (dtype != "float16" or format not in ("npy", "fastw2v")):
        raise SettingError(
            f"--dtype must be float32 or, for npy and fastw2v files, float16; not {dtype}"
        )


def check_words(words: Sequence[str], format: str) -> list[str]:
    """Raise `FormatError` if a word cannot round-trip in `format`; return the words with spaces."""
    if FORMATS[format].is_valid_word is None:
        return []
    if (
        format == "glove"
        and _is_valid_word(format, words[0])
        and _has_conflicting_signature(encode_utf8(words[0]))
    ):
        raise FormatError(
            f"a glove file cannot start with {quote_text(words[0])}; use --format npy"
        )
    candidates = [
        word
        for batch in iter_word_batches(words)
        if not all(batch) or _needs_validation("".join(batch))
        for word in batch
        if _needs_validation(word)
    ]
    for word in candidates:
        if not _is_valid_word(format, word):
            alternatives = " or ".join(
                name for name in ("binary", "text", "npy") if _is_valid_word(name, word)
            )
            raise FormatError(
                f"the {format} format cannot store the word {quote_text(word)}; "
                f"use --format {alternatives}"
            )
    return [word for word in candidates if " " in word]


def _needs_validation(text: str) -> bool:
    return " " in text or not text or not text.isprintable()


def estimate_output_bytes(words: Sequence[str], dim: int, format: str) -> int:
    """Return the approximate size of the vector file before compression."""
    sample = words[:: len(words) // 1000 + 1]
    word_bytes = len("".join(sample).encode(errors="replace")) / max(1, len(sample)) + 4
    word_copies = 2 if format == "npy" else 1
    return (
        round(len(words) * (word_copies * word_bytes + dim * FORMATS[format].bytes_per_value)) + 128
    )


def estimate_ngram_bytes(ngrams: SparseNgrams, format: str) -> int:
    """Return an upper bound on the bytes that `ngrams` add to the output and its companion."""
    rows = ngrams.bucket_count if format == "fasttext" else len(ngrams.values)
    return 4 * rows * ngrams.values.shape[1] + 12 * len(ngrams.hashes)


def _is_valid_word(format: str, word: str) -> bool:
    is_valid = FORMATS[format].is_valid_word
    try:
        return is_valid is None or (decode_utf8(encode_utf8(word)) == word and is_valid(word))
    except UnicodeEncodeError:
        return False


def _has_conflicting_signature(word: bytes) -> bool:
    """Return whether a file that starts with `word` would be detected as another file type."""
    return bool(
        word.startswith(codecs.BOM_UTF8)
        or detect_compression(word)
        or re.match(PICKLE_SIGNATURE, word)
        or describe_unsupported_format(word + b" 0.5")
    )
