"""word2vec's binary format: a header, then each word, a space and its float32 values.

A row's prefix is the bytes before its values: the previous row's newline, if rows have one, the
word and a space. gensim also writes words that contain spaces. The reader detects them from the
implausible floats that result from splitting at the wrong space.
"""

import re
import struct
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats.rows import (
    MAX_ROW_BYTES,
    MatrixBuilder,
    Rows,
    ShapeHeader,
    decode_utf8,
    iter_chunks,
    split_header,
    write_rows,
)
from fastw2v.io.inputs import InputStream
from fastw2v.io.outputs import StrPath

# Float bytes that are parsed as a word when the previous row had the wrong length.
_MISALIGNED_VALUES = re.compile(r"(?s)(?=.*[\x00-\x1f]).*(?:[\udc80-\udcff]|\0\0)")
_INVALID_WORD = re.compile(r"^ |[\x00-\x1f\x7f]|[\udc80-\udcff][^ \udc80-\udcff]|^[^ ]{,99}$")
_PHRASE_SUFFIX = re.compile(rb"[^\x00-\x1f]{0,1000} ")
_LOOKAHEAD_BYTES = 1200  # past a row: the rest of a phrase, and the start of the next word
_SAMPLE_VALUES = 16  # values at the start of a row that are checked for alignment
# Plausible float32 bit patterns, without the sign: 2^-33 to 2^24; zero, infinity and NaN.
_MIN_MAGNITUDE, _MAX_MAGNITUDE = 94 << 23, 151 << 23
_SPECIAL_MAGNITUDES = (0, 0x7F800000, 0x7FC00000)


def is_binary_word(word: str) -> bool:
    """Return whether every reader of the format can read `word` back."""
    return not (" " in word or "\n" in word)


def write_binary(path: StrPath, words: Sequence[str], matrix: np.ndarray) -> None:
    def serialize_rows(block: np.ndarray) -> list[bytes]:
        return block.view(f"V{4 * block.shape[1]}").ravel().tolist()

    write_rows(path, ShapeHeader(*matrix.shape).to_bytes(), words, matrix, serialize_rows)


def read_binary(stream: InputStream, head: bytes, limit: int | None) -> Rows:
    """Read up to `limit` rows; `head` is the bytes already read from `stream`."""
    header, head = split_header(head)
    assert header is not None
    row_bytes = 4 * header.dim
    # Each match captures a prefix and skips the row's values in one step. An incomplete row at the
    # end of the chunk gives an empty capture.
    row_pattern = re.compile(rb"([^ ]*+ ).{%d}|.+" % row_bytes, re.DOTALL)
    rows = MatrixBuilder(stream, header, header.dim, limit)
    remainder, has_newlines = b"", False
    for chunk in chain(filter(None, iter_chunks(head, stream)), [b""]):
        data = remainder + chunk
        prefixes = row_pattern.findall(data)
        if prefixes and not prefixes[-1]:
            prefixes.pop()
        # word2vec.c ends each row with a newline and gensim does not. The first rows show which.
        if len(rows) < 2 and prefixes:
            has_newlines = _has_row_newlines(prefixes[len(rows) == 0 :][:50])
        text = " " + decode_utf8(b"".join(prefixes))
        words = text.replace(" \n", " ").split(" ")[1:-1]
        ends, values = _extract_values(data, prefixes, row_bytes)
        suspect_words, suspect_rows = (
            [],
            list(range(len(prefixes))[-1:]),
        )  # the last row has no successor
        if not (has_newlines and text.count("\n") == text.count(" \n") == len(words) - (not rows)):
            suspect_words = _find_suspect_words(prefixes, words, has_newlines, len(rows))
            suspect_rows += _find_implausible_rows(values) + [
                row - 1 for row in suspect_words if row
            ]
        starts = (ends[suspect_rows] - row_bytes).tolist()
        if any(
            _find_values_offset(data, start, header.dim, has_newlines) > start for start in starts
        ):
            prefixes = _split_spaced_words(data, header.dim, has_newlines)
            words = [decode_utf8(prefix[:-1]).removeprefix("\n") for prefix in prefixes]
            ends, values = _extract_values(data, prefixes, row_bytes)
            suspect_words = _find_suspect_words(prefixes, words, has_newlines, len(rows))
        # Defer rows without enough lookahead to determine their end.
        count = int(np.searchsorted(ends, len(data) - _LOOKAHEAD_BYTES)) if chunk else len(prefixes)
        count = min(count, rows.remaining_rows or count)
        if not count:
            if len(remainder := data) > MAX_ROW_BYTES:
                break
            continue
        for index in suspect_words:
            previous_row = len(rows) + index
            if (
                previous_row
                and index < count
                and (has_newlines or _MISALIGNED_VALUES.match(words[index]))
            ):
                raise FormatError(
                    f"{stream.source_name}, row {previous_row:,}: its length differs from the "
                    "header's dimension, or its word contains a space; export the vectors as text"
                )
        rows.append_rows(words[:count], values[:count])
        remainder = data[ends[count - 1] :]
        if rows.remaining_rows == 0:
            return rows.build_result()
    if remainder.strip():
        word = quote_text(decode_utf8(remainder[:99].lstrip(b"\n").partition(b" ")[0]), 30)
        raise FormatError(
            f"{stream.source_name} is truncated in row {len(rows) + 1:,} ({word}), or its rows do "
            f"not have {header.dim} values; copy or download it again"
        )
    return rows.build_result()


def _has_row_newlines(prefixes: list[bytes]) -> bool:
    """Return whether rows end with newlines, from `prefixes` of rows after the first.

    A word with a space moves the newline from the start of the next prefix to its interior.
    """
    leading_count = sum(prefix.startswith(b"\n") for prefix in prefixes)
    interior_count = sum(b"\n" in prefix[1:] for prefix in prefixes)
    return bool(prefixes) and (
        2 * leading_count >= len(prefixes)
        or leading_count + interior_count > max(2, 0.6 * len(prefixes))
    )


def _extract_values(
    data: bytes, prefixes: list[bytes], row_bytes: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the end offset of each row in `data`, and the rows' values."""
    ends = np.cumsum(np.fromiter(map(len, prefixes), np.int64, len(prefixes)) + row_bytes)
    windows: np.ndarray = np.ndarray(
        max(len(data) - row_bytes + 1, 0), f"V{row_bytes}", data, strides=(1,)
    )
    return ends, windows[ends - row_bytes].view("<f4").reshape(-1, row_bytes // 4)


def _find_suspect_words(
    prefixes: list[bytes], words: list[str], has_newlines: bool, first_row: int
) -> list[int]:
    """Return the indices of the words that may start with bytes of the previous row's values."""
    if not has_newlines:
        if "".join(words).isprintable():
            return []
        return [index for index, word in enumerate(words) if not word.isprintable()]
    first = int(first_row == 0)
    return [index for index in range(first, len(prefixes)) if not prefixes[index].startswith(b"\n")]


def _find_implausible_rows(values: np.ndarray) -> list[int]:
    magnitudes = values[:, :_SAMPLE_VALUES].view("<u4") & 0x7FFFFFFF
    if (
        magnitudes.min(initial=_MIN_MAGNITUDE) >= _MIN_MAGNITUDE
        and magnitudes.max(initial=0) <= _MAX_MAGNITUDE
    ):
        return []
    return np.flatnonzero(_is_implausible_float(magnitudes).any(axis=1)).tolist()


def _is_implausible_float(bits: Any) -> Any:
    """Return whether float32 `bits`, a scalar or an array, have a magnitude unusual in vectors."""
    magnitude = bits & 0x7FFFFFFF
    zero, infinite, nan = _SPECIAL_MAGNITUDES
    return (
        ((magnitude < _MIN_MAGNITUDE) | (magnitude > _MAX_MAGNITUDE))
        & (magnitude != zero)
        & (magnitude != infinite)
        & (magnitude != nan)
    )


def _split_spaced_words(data: bytes, dim: int, has_newlines: bool) -> list[bytes]:
    """Return the prefix of each complete row in `data`, allowing spaces inside words."""
    prefixes, offset = [], 0
    while (start := data.find(b" ", offset) + 1) and start + 4 * dim <= len(data):
        start = _find_values_offset(data, start, dim, has_newlines)
        prefixes.append(data[offset:start])
        offset = start + 4 * dim
    return prefixes


def _find_values_offset(data: bytes, first_offset: int, dim: int, has_newlines: bool) -> int:
    """Return the offset of a row's values: `first_offset`, or after a later space of the word.

    A wrong offset gives implausible floats, and a next word that starts with float bytes.
    """
    if not (phrase := _PHRASE_SUFFIX.match(data, first_offset)):
        return first_offset
    sample = struct.Struct(f"<{min(dim, _SAMPLE_VALUES)}I")

    def count_errors(start: int) -> tuple[int, bool]:
        """Return the number of implausible values, and whether the next word is misaligned."""
        following = data[start + 4 * dim : start + 4 * dim + 400]
        word, space, _ = following.removeprefix(b"\n").partition(b" ")
        if has_newlines:
            is_misaligned = following[:1] not in b"\n"
        else:
            is_misaligned = bool(
                following.strip() and _INVALID_WORD.search(decode_utf8(word + space))
            )
        return sum(map(_is_implausible_float, sample.unpack_from(data, start))), is_misaligned

    best_offset, (initial_errors, is_misaligned) = first_offset, count_errors(first_offset)
    min_errors = initial_errors + is_misaligned
    for start in range(first_offset + 1, min(phrase.end(), len(data) - 4 * dim) + 1):
        if min_errors and data[start - 1] == ord(" "):
            value_errors, is_misaligned = count_errors(start)
            if (
                4 * value_errors <= initial_errors
                and value_errors + is_misaligned < min_errors
                and not (has_newlines and is_misaligned)
            ):
                best_offset, min_errors = start, value_errors + is_misaligned
    return best_offset
