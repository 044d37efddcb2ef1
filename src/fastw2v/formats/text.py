"""word2vec's text format, a word and its values on each line, and GloVe's, without the header."""

import re
import struct
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, starmap, takewhile

import numpy as np

from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats.rows import (
    MAX_ROW_BYTES,
    MatrixBuilder,
    Rows,
    ShapeHeader,
    decode_utf8,
    encode_utf8,
    iter_chunks,
    split_header,
    write_rows,
)
from fastw2v.io.inputs import InputStream
from fastw2v.io.outputs import StrPath
from fastw2v.tables.outputs import format_rows

NUMBER = re.compile(rb"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|(?i:nan|inf(?:inity)?))")
_INTEGER = re.compile(rb"[-+]?\d+")
_VERSION_NUMBER = re.compile(rb"\d+\.\d\d?")
_LONG_FRACTION = re.compile(rb"\.\d{4}")
_DL4J_HEADER = re.compile(rb"(\s*\d+[ \t]+(\d{1,7}))[ \t]+\d+(?=[ \t]*[\r\n])")
_WHITESPACE = b" \t\r"
# Turns values into the elements of a JSON array. Non-numeric bytes become "!", which is invalid.
_JSON_TRANSLATION = bytes(
    ord(",") if byte == ord(" ") else byte if byte in b"0123456789+-.eE[]" else ord("!")
    for byte in range(256)
)


def is_text_word(word: str, has_header: bool = True) -> bool:
    """Return whether a reader can distinguish `word` from the values that follow it."""
    if not word or word != word.strip(" \t") or "\n" in word or "\r" in word:
        return False
    *leading_fields, last = _split_fields(encode_utf8(word))
    return not (
        leading_fields and NUMBER.fullmatch(last) and not (has_header and _INTEGER.fullmatch(last))
    )


def write_text(
    path: StrPath, words: Sequence[str], matrix: np.ndarray, has_header: bool = True
) -> None:
    first_line = ShapeHeader(*matrix.shape).to_bytes() if has_header else b""
    write_rows(path, first_line, words, matrix, format_rows)


def get_first_lines(head: bytes) -> list[bytes]:
    """Return up to 50 non-blank lines of `head`, the sample for format detection."""
    lines = (match[0] for match in re.finditer(rb"[^\r\n]+", head))
    return list(islice(filter(bytes.strip, lines), 50))


def count_values(line: bytes) -> int:
    """Return the number of trailing numeric fields in `line`, excluding its first field."""
    return len(list(takewhile(NUMBER.fullmatch, reversed(_split_fields(line)[1:]))))


def infer_dim(head: bytes) -> int:
    """Return the most common `count_values` among the first lines of `head`; 0 if it has none."""
    counts = Counter(map(count_values, get_first_lines(head)))
    # Ties prefer a nonzero count, so that one corrupt line of two gives an error naming its row.
    return max(counts, key=lambda dim: (counts[dim], dim > 0), default=0)


def normalize_dl4j_header(head: bytes) -> bytes | None:
    """Return `head` without the document count of a Deeplearning4j header; None if it has none."""
    if not (match := _DL4J_HEADER.match(head)):
        return None
    body, dim = head[match.end() :], int(match[2])
    rows = list(map(_split_fields, get_first_lines(body)))
    if infer_dim(body) != dim or all(
        _INTEGER.fullmatch(field) for row in rows for field in row[1:]
    ):
        return None
    # If the words are numeric ids, three integers may also be a row with two values.
    return None if dim == 2 and all(row[0].isdigit() for row in rows) else match[1] + body


def read_text(stream: InputStream, head: bytes, limit: int | None) -> Rows:
    header, body = split_header(head)
    dim = header.dim if header else infer_dim(body)
    return read_text_rows(stream, head, dim, limit, _parse_lines)


def read_text_rows(
    stream: InputStream,
    head: bytes,
    dim: int,
    limit: int | None,
    parse_lines: Callable[[list[bytes], int, int | None], Rows],
) -> Rows:
    """Read up to `limit` rows, calling `parse_lines(lines, dim, max_rows)` for each chunk."""
    header, body = split_header(head)
    rows = MatrixBuilder(stream, header, dim, limit)
    line_number = 1 + head.count(b"\n", 0, len(head) - len(body))
    is_terminated = True
    for lines, is_terminated in _iter_line_batches(stream, body):  # noqa: B007
        try:
            with np.errstate(over="ignore"):
                rows.append_rows(*parse_lines(lines, dim, rows.remaining_rows))
        except _LineError as error:
            index, problem = error.args
            row = len(rows) + sum(1 for line in lines[: index + 1] if line.strip(_WHITESPACE))
            location = f"{stream.source_name}, line {line_number + index:,} (row {row:,})"
            raise FormatError(f"{location}: {problem}") from None
        line_number += len(lines)
        if rows.remaining_rows == 0:
            return rows.build_result()
    if header and len(rows) < header.row_count and not is_terminated:
        raise FormatError(
            f"{stream.source_name} is truncated in row {len(rows):,} of {header.row_count:,}; "
            "copy or download it again"
        )
    return rows.build_result()


class _LineError(Exception):
    """A parse error. Its arguments are the line's index in its chunk and a description."""


def _iter_line_batches(stream: InputStream, head: bytes) -> Iterator[tuple[list[bytes], bool]]:
    """Yield each chunk's lines, and whether the last of them ended with a newline."""
    newline = b"\r" if b"\r" in head and b"\n" not in head else b"\n"
    remainder = b""
    for chunk in iter_chunks(head, stream):
        *lines, remainder = (remainder + chunk).split(newline)
        yield lines, True
        if len(remainder) > MAX_ROW_BYTES:
            raise FormatError(f"{stream.source_name} has a line of over {MAX_ROW_BYTES >> 20} MB")
    if remainder.strip(_WHITESPACE):
        yield [remainder], False


def _parse_lines(lines: list[bytes], dim: int, max_rows: int | None) -> Rows:
    rows = _parse_lines_as_json(lines[:max_rows], dim)
    return rows or parse_each_line(lines, dim, max_rows, _parse_line)


def parse_each_line(
    lines: list[bytes],
    dim: int,
    max_rows: int | None,
    parse_line: Callable[[bytes, int], tuple[bytes, list[float]]],
) -> Rows:
    """Parse up to `max_rows` non-blank `lines`; `parse_line` raises `ValueError` on bad input."""
    words: list[str] = []
    values = []
    for index, line in enumerate(lines):
        if line.strip(_WHITESPACE) and len(words) != max_rows:
            try:
                word, row = parse_line(line.rstrip(_WHITESPACE), dim)
            except ValueError as problem:
                raise _LineError(index, problem) from None
            words.append(decode_utf8(word))
            values.append(row)
    return words, np.array(values, np.float32).reshape(-1, dim)


def _parse_lines_as_json(lines: list[bytes], dim: int) -> Rows | None:
    """Parse all `lines` in one orjson call, the fast path. Return None if any is irregular."""
    import orjson

    parts = [line.replace(b"\t", b" ").partition(b" ") for line in lines]
    words = [part[0] for part in parts]
    text = b"[[%b]]" % b"] [".join([part[2].strip(_WHITESPACE) for part in parts])
    try:
        rows = orjson.loads(text.translate(_JSON_TRANSLATION))
        values = b"".join(starmap(struct.Struct(f"={dim}f").pack, rows))
    except ValueError, TypeError, OverflowError, struct.error:
        return None
    if len(rows) != len(lines) or not all(words):
        return None
    return decode_utf8(b"\n".join(words)).split("\n"), np.frombuffer(values, "f4").reshape(-1, dim)


def _split_fields(line: bytes) -> list[bytes]:
    return list(filter(None, line.replace(b"\t", b" ").split(b" ")))


def _parse_line(line: bytes, dim: int) -> tuple[bytes, list[float]]:
    """Return the word and the values, which are the last `dim` fields of `line`."""
    fields = _split_fields(line)
    word_fields, values = fields[:-dim], fields[-dim:]
    is_blank_word = len(fields) == dim and line[0] in _WHITESPACE
    if not (word_fields or is_blank_word) or (
        len(word_fields) > 1 and _is_extra_value(word_fields[-1], values, line)
    ):
        raise ValueError(
            f"{quote_text(decode_utf8(fields[0]), 30)} has {len(fields) - 1} values, not {dim}; "
            "the file is truncated or corrupt"
        )
    for value in values:
        if not NUMBER.fullmatch(value):
            raise ValueError(f"{quote_text(decode_utf8(value), 30)} is not a number")
    if len(word_fields) == 1:
        word = word_fields[0]
    elif word_fields:
        tail = re.match(rb"(?:[^ \t]+[ \t]+){%d}" % dim, line[::-1])
        assert tail is not None
        word = line[: -tail.end()].lstrip(_WHITESPACE)
    else:
        word = line[: line.index(values[0]) - 1]
    return word, list(map(float, values))


def _is_extra_value(field: bytes, values: list[bytes], line: bytes) -> bool:
    """Return whether `field` is an extra value rather than the end of a word such as `route 66`."""
    if not NUMBER.fullmatch(field):
        return False
    name, tab, _ = line.partition(b"\t")
    if tab and len(_split_fields(name)) + len(values) == len(_split_fields(line)):
        return False
    if _INTEGER.fullmatch(field):
        return all(map(_INTEGER.fullmatch, values))
    return not (_VERSION_NUMBER.fullmatch(field) and _is_word_suffix(float(field), values, line))


def _is_word_suffix(number: float, values: list[bytes], line: bytes) -> bool:
    """Return whether `number`, as in `Web 2.0`, differs in precision or size from `values`."""
    if not all(map(NUMBER.fullmatch, values)):
        return False
    if 2 * sum(bool(_LONG_FRACTION.search(value)) for value in values) > len(values):
        return True
    return number >= 1 and (
        line[:1].isupper() or all(number > abs(float(value)) for value in values)
    )
