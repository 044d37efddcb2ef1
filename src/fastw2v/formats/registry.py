"""The table of vector formats, and format detection from a file's name or first bytes."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fastw2v.errors import FormatError, SettingError
from fastw2v.escapes import quote_text
from fastw2v.formats import binary, delimited, encodings, npy, projector, text, vector_tables
from fastw2v.formats.rows import MAX_DIM, Rows, decode_utf8, split_header
from fastw2v.io.inputs import InputStream
from fastw2v.io.outputs import COMPRESSION_SUFFIXES, StrPath

# Takes a stream, the bytes already read from it, and the maximum number of rows.
type Reader = Callable[[InputStream, bytes, int | None], Rows]


class VectorFormat(NamedTuple):
    read: Reader | None  # None if the format is write-only, or its reader also returns metadata
    write: Callable[..., None]
    is_valid_word: Callable[[str], bool] | None  # whether a word round-trips; None if all do
    bytes_per_value: int  # approximate


def _write_fasttext(*arguments: Any, **options: Any) -> None:
    from fastw2v.formats import fasttext  # slow to import, and most queries do not need it

    fasttext.write_fasttext(*arguments, **options)


def _write_model_file(*arguments: Any, **options: Any) -> None:
    from fastw2v.formats import model_file  # imports zipfile, which is slow

    model_file.write_model_file(*arguments, **options)


def _is_fasttext_word(word: str) -> bool:
    return "\0" not in word


def _create_table_format(format: str, read: Reader, bytes_per_value: int = 12) -> VectorFormat:
    write = partial(vector_tables.write_vector_table, format=format)
    return VectorFormat(read, write, vector_tables.is_table_word, bytes_per_value)


FORMATS = {
    "binary": VectorFormat(binary.read_binary, binary.write_binary, binary.is_binary_word, 4),
    "fastw2v": VectorFormat(None, _write_model_file, None, 4),
    "text": VectorFormat(text.read_text, text.write_text, text.is_text_word, 12),
    "glove": VectorFormat(
        text.read_text,
        partial(text.write_text, has_header=False),
        partial(text.is_text_word, has_header=False),
        12,
    ),
    "npy": VectorFormat(npy.read_npy, npy.write_npy, None, 4),
    "fasttext": VectorFormat(None, _write_fasttext, _is_fasttext_word, 8),
    "projector": VectorFormat(None, projector.write_projector, None, 12),
    "csv": _create_table_format("csv", partial(vector_tables.read_csv, delimiter=",")),
    "tsv": _create_table_format("tsv", partial(vector_tables.read_csv, delimiter="\t")),
    "jsonl": _create_table_format("jsonl", vector_tables.read_jsonl),
    "parquet": _create_table_format("parquet", vector_tables.read_parquet, 4),
}
_SUFFIXES = {".txt": "text", ".vec": "text", ".npy": "npy", ".fastw2v": "fastw2v"}
_SUFFIXES |= {f".{name}": name for name in vector_tables.TABLE_SIGNATURES}


def resolve_format(path: StrPath, format: str | None = None) -> str:
    """Return `format` if it is given, else the format that the suffix of `path` implies."""
    if format is None:
        name = Path(Path(path).name.lower())
        suffix = Path(name.stem).suffix if name.suffix in COMPRESSION_SUFFIXES else name.suffix
        return _SUFFIXES.get(suffix, "binary")
    if format not in FORMATS:
        raise SettingError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}")
    return format


PICKLE_SIGNATURE = rb"\x80[\x02-\x05]|c(?:copy_reg|gensim\S*)\n"
_SIGNATURES = {
    "gensim": PICKLE_SIGNATURE,
    "npy": rb"\x93NUMPY",
    # The magic number or, in the oldest files, six small integers, the loss and the architecture.
    "fasttext": rb"(?s)\xba\x16\x4f\x2f|(?:...\0){6}[\x01-\x04]\0\0\0[\x01-\x03]\0\0\0",
    "fastw2v": rb"(?s)PK\x03\x04.{26}fastw2v-vectors\.json",
    "checkpoint": rb"(?s)PK\x03\x04.{26}fastw2v-checkpoint\.json",
    **vector_tables.TABLE_SIGNATURES,
}
_UNSUPPORTED_SIGNATURES = [
    (rb"PK\x03\x04.{26}fastw2v-model", "a model's companion; give the vector file beside it"),
    (rb"PK\x03\x04", "a zip archive; unpack it, or pipe one file from 'unzip -p'"),
    (rb".{257}ustar {0,2}\0", "a tar archive; unpack it with 'tar -xf'"),
    (rb"\x89HDF", "an HDF5 file; export its vectors in word2vec's text format"),
    (rb"\xff\xfe\0\0|\0\0\xfe\xff", f"UTF-32 text\n{encodings.CONVERT_HINT.format('utf-32')}."),
    (rb"\xff\xfe|\xfe\xff", f"UTF-16 text\n{encodings.CONVERT_HINT.format('utf-16')}."),
    (
        rb"(?i:\s*<(?:!doctype html|html|head|body|\?xml|!--))(?!\S*[ \t]-?\d+\.)",
        "an HTML page; download the vector file itself again",
    ),
    (
        rb"(?:\d+ ){6}< >\r?\n",
        "a floret table of hashed rows; use the .vec file that comes with it",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer; fetch the file with 'git lfs pull'"),
]
_TEXT_FORMAT_HINT = "write each word on a line with all its values, such as 'cat 0.5 0 -1.25'"
_SPARSE = re.compile(rb"[ \t,]\d+:%b[ \t]*$" % text.NUMBER.pattern)
_JSON = re.compile(rb'\s*(?:\[\s*)?[\[{]\s*"[^"\n]*"\s*[:,]')
_DECIMAL_COMMAS = re.compile(rb"(?:[ \t;]-?\d+,\d+){2}[ \t]*$")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_VALUES_IN_TEXT = re.compile(rb"[ \t][-+]?\d+[.,]\d+[ \te]|[ \t][-+.\de]*(?:\d|nan|inf)\s*$")


def detect_format(head: bytes, source_name: str) -> str:
    """Return the format of a file that starts with `head`, or raise a descriptive `FormatError`."""
    for format, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return format
    header, body = split_header(head)
    if header and not 1 <= header.dim <= MAX_DIM:
        raise FormatError(
            f"{source_name}: the header's dimension, {header.dim:,}, is not from 1 to {MAX_DIM:,}"
        )
    if not head.strip():
        raise FormatError(f"{source_name} is empty")
    if not header and (description := describe_unsupported_format(head)):
        raise FormatError(f"{source_name} appears to be {description}")
    lines = text.get_first_lines(body)
    is_text = header is None or _has_text_rows(body, lines, header.dim)
    if header and not is_text and _has_binary_rows(body, lines, header.dim):
        return "binary"
    if _JSON.match(body) and not text.count_values(lines[0]):
        raise FormatError(f"{source_name} appears to be JSON; {_TEXT_FORMAT_HINT}")
    if delimited.detect_layout(header, lines):
        return "delimited"
    if _has_majority_suffix(_SPARSE, lines):
        raise FormatError(
            f"{source_name} appears to have sparse rows, of index:value; {_TEXT_FORMAT_HINT}"
        )
    if header and is_text:
        return "text"
    if not header and text.infer_dim(head):
        return "glove"
    if _has_majority_suffix(_DECIMAL_COMMAS, lines):
        raise FormatError(f"{source_name} appears to have decimal commas; {_TEXT_FORMAT_HINT}")
    if header:
        raise FormatError(
            f"{source_name} is text, but {quote_text(decode_utf8(lines[0]), 30)} is not a word and "
            f"{header.dim} numbers; {_TEXT_FORMAT_HINT}"
        )
    raise FormatError(
        f"{source_name} is not a vector file: it has neither a 'count dimension' header nor lines "
        "of a word and numbers\nTo make vectors from text, use 'fastw2v train'."
    )


def describe_unsupported_format(head: bytes) -> str | None:
    """Return a description and a hint if `head` starts a file type often mistaken for vectors."""
    for signature, description in _UNSUPPORTED_SIGNATURES:
        if re.match(signature, head, re.DOTALL):
            return description
    return None


def _has_text_rows(body: bytes, lines: list[bytes], dim: int) -> bool:
    """Return whether all `lines` are text rows or, since some may be corrupt, most resemble one."""
    if all(text.count_values(line) >= dim for line in lines):
        return True
    text_line_count = sum(
        bool(_VALUES_IN_TEXT.search(line) and not _CONTROL.search(line)) for line in lines
    )
    return 2 * text_line_count > len(lines) or (
        2 * text_line_count == len(lines) and not _CONTROL.search(body)
    )


def _has_binary_rows(body: bytes, lines: list[bytes], dim: int) -> bool:
    if _CONTROL.search(body, 0, 1 << 16) or not all(map(_has_utf8_values, lines)):
        return True
    # Some floats are printable by chance: 0.7 is "333?". The last byte contains the exponent.
    return bool(re.match(rb"(?s)[^ ]* (?:...[;-B]|\s{4}){%d}" % dim, body))


def _has_utf8_values(line: bytes) -> bool:
    """Return whether `line` is UTF-8, apart from a first word in any encoding."""
    rest = line.partition(b" ")[2]
    return rest.decode(errors="ignore").encode() == rest


def _has_majority_suffix(suffix: re.Pattern[bytes], lines: list[bytes]) -> bool:
    return 2 * sum(bool(suffix.search(line[-64:])) for line in lines) > len(lines)
