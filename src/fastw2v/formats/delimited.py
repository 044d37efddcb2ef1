"""Text vectors with commas, semicolons or vertical bars between the values. Read-only."""

import re
from collections import Counter
from itertools import product
from typing import NamedTuple

from fastw2v.escapes import quote_text
from fastw2v.formats import text
from fastw2v.formats.rows import Rows, ShapeHeader, decode_utf8, split_header
from fastw2v.io.inputs import InputStream

_FRACTION = re.compile(rb"\d*\.\d")


class DelimitedLayout(NamedTuple):
    delimiter: bytes
    is_csv: bool  # whether the delimiter also ends the word; otherwise whitespace does
    pattern: re.Pattern[bytes]
    dim: int = 0

    def split_line(self, line: bytes) -> tuple[bytes, list[bytes]]:
        """Return the word and the values, or `(line, [])` if `line` does not match the layout."""
        if not (match := self.pattern.fullmatch(line.strip(b" \t\r"))):
            return line, []
        word = match[1].strip(b" ") or match[1]
        if self.is_csv and len(word) > 1 and word[:1] == word[-1:] == b'"':
            word = word[1:-1].replace(b'""', b'"')
        return word, match[2].replace(b'"', b"").split(self.delimiter)

    def parse_lines(self, lines: list[bytes], dim: int, max_rows: int | None) -> Rows:
        blank = self.delimiter + b" \t\r"  # a spreadsheet's empty row
        lines = [line if line.strip(blank) else b"" for line in lines]
        return text.parse_each_line(lines, dim, max_rows, self._parse_line)

    def _parse_line(self, line: bytes, dim: int) -> tuple[bytes, list[float]]:
        word, values = self.split_line(line)
        if len(values) != dim:
            problem = f"has {len(values)} values, not {dim}"
            if not values:
                problem = f"is not a word and {dim} numbers"
            raise ValueError(
                f"{quote_text(decode_utf8(word), 30)} {problem}; the file is truncated or corrupt"
            )
        return word, list(map(float, values))


def detect_layout(header: ShapeHeader | None, lines: list[bytes]) -> DelimitedLayout | None:
    """Return the first layout that matches at least half of `lines`, if any."""
    for delimiter, is_csv in product((b",", b";", b"|"), (False, True)):
        if not lines or 2 * sum(delimiter in line[-64:] for line in lines) < len(lines):
            continue
        layout = DelimitedLayout(delimiter, is_csv, _compile_row_pattern(delimiter, is_csv))
        rows = [row for row in map(layout.split_line, lines) if row[1]]
        if 2 * len(rows) >= len(lines) and not _is_wrong_layout(layout, header, rows):
            [(dim, _)] = Counter(len(values) for _, values in rows).most_common(1)
            return layout._replace(dim=header.dim if header else dim)
    return None


def read_delimited_text(stream: InputStream, head: bytes, limit: int | None) -> Rows:
    header, body = split_header(head)
    lines = text.get_first_lines(body)
    layout = detect_layout(header, lines)
    assert layout is not None
    if layout.is_csv and not header and _is_column_header(layout, lines[0]):
        head = head.replace(lines[0], b"", 1)  # keep the newline, so line numbers stay correct
    return text.read_text_rows(stream, head, layout.dim, limit, layout.parse_lines)


def _compile_row_pattern(delimiter: bytes, is_csv: bool) -> re.Pattern[bytes]:
    escaped_delimiter, number = re.escape(delimiter), text.NUMBER.pattern
    word = (
        rb'("(?:[^"]|"")*+"|[^%b]*+)%b' % (escaped_delimiter, escaped_delimiter)
        if is_csv
        else rb"(.*?[^ \t])[ \t]"
    )
    values = rb'(%b(?:[ "]*+%b[ "]*+%b)++)' % (number, escaped_delimiter, number)
    return re.compile(rb'%b[ \t]*+["\[( ]*+%b[%b"\]) ]*+' % (word, values, escaped_delimiter))


def _is_wrong_layout(
    layout: DelimitedLayout, header: ShapeHeader | None, rows: list[tuple[bytes, list]]
) -> bool:
    """Return whether `rows`, split by `layout`, indicate another layout or no vectors at all."""
    words = [word for word, _ in rows]
    if layout.is_csv:  # a matrix with no words, or the first value parsed as the word
        return all(b"." in word and text.count_values(b"- " + word) for word in words)
    has_fraction = [[b"." in value for value in values] for _, values in rows]
    if all(len(row) == 2 and not any(row) for row in has_fraction):  # decimal commas
        return not (header and header.dim == 2 and all(len(word.split()) == 1 for word in words))
    # CSV, with a space after each comma or with words such as `item 7`.
    has_numeric_suffixes = not any(row[0] for row in has_fraction) and all(
        any(row) for row in has_fraction
    )
    if header:
        has_numeric_suffixes &= len(has_fraction[0]) > header.dim
    else:
        has_numeric_suffixes &= len(set(words)) < len(words)
    return has_numeric_suffixes or all(word.endswith(layout.delimiter) for word in words)


def _is_column_header(layout: DelimitedLayout, line: bytes) -> bool:
    """Return whether `line` names the columns, or numbers them as pandas does."""
    values = [value.strip() for value in layout.split_line(line)[1]]
    if not values:
        return not _FRACTION.search(line)
    return any(values == [b"%d" % (n + first) for n in range(len(values))] for first in (0, 1))
