"""Reading delimited text, such as CSV and TSV.

pyarrow parses each block whose rows are regular. It accepts misplaced quotes silently and reports
no line numbers, so any other block goes to Python's parser, which repairs or reports it.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from fastw2v.errors import TableError
from fastw2v.tables.base import (
    MAX_RECORD_BYTES,
    SAMPLE_ROWS,
    Batch,
    Header,
    Line,
    TableReader,
    count_lines,
)
from fastw2v.tables.dialects import (
    PLACEHOLDER,
    QUOTED_SEPARATORS,
    UNCLOSED_QUOTE,
    WHITESPACE,
    DialectOptions,
    detect_header,
    get_separator,
    split_records,
)
from fastw2v.tables.values import create_text_array

log = logging.getLogger(__name__)

_MAX_SAMPLE_BYTES = 1 << 20  # of the lines after the first few
_MIN_SAMPLE_LINES = 3
_UNICODE_SPACE = re.compile(r"[^\S\x00-\x7f]")


class DelimitedReader(TableReader):
    format = "CSV"
    _options = DialectOptions()
    _transformed_head = b""
    _first_line = 1  # the number of the first data line
    _separator = PLACEHOLDER
    _has_quoting: bool | None = None  # None until a block shows whether quotes are literal text

    @cached_property
    def _blocks(self) -> tuple[bytes, Iterator[tuple[bytes, int]]]:
        """The first lines, from which the dialect is detected, and the blocks after them."""
        head, blocks = b"", self._iter_line_blocks()
        for block, _ in blocks:
            line_count = count_lines(head := head + block)
            if line_count > SAMPLE_ROWS or (
                line_count > _MIN_SAMPLE_LINES and len(head) > _MAX_SAMPLE_BYTES
            ):
                break
        return head, blocks

    def _detect_header(self, names: Sequence[str], dialect_options: dict[str, Any]) -> Header:
        self._options = DialectOptions(**dialect_options)
        if self._settings.header is not None:
            self._options = self._options._replace(has_header=self._settings.header)
        head = self._blocks[0]
        self._transformed_head = self._options.transform(head)
        lines = _decode_lines(self._transformed_head)
        start = next((index for index, line in enumerate(lines) if line.strip()), 0)
        header, start = detect_header(lines[: start + 10 * SAMPLE_ROWS], names, self._options)
        self._first_line, self._separator = start + 1, get_separator(header.delimiter)
        self._has_quoting = False if header.delimiter == "::" else None
        is_version_1 = self._settings.reader_version == 1 and not self._options.allows_whitespace
        if self._separator in QUOTED_SEPARATORS or is_version_1:
            self._has_quoting = True
        header.preamble = _decode_lines(head)[: start - header.has_names]
        return header

    def iter_lines(self) -> Iterator[Line]:
        head, blocks = self._blocks
        for block, first_line in chain([(head, 1)], blocks):
            for number, text in enumerate(_decode_lines(self._normalize(block)), first_line):
                [record] = split_records([text := text.lstrip("\ufeff")], self._separator)
                cells = [cell.strip() for cell in record.cells]
                while cells and not cells[-1]:
                    cells.pop()
                if cells:
                    yield Line(number, text, cells)

    def _read_batches(self, indices: list[int]) -> Iterator[Batch]:
        *preamble, head = self._transformed_head.split(b"\n", self._first_line - 1)
        if caption_count := sum(
            bool(line.strip(b' \t,;"')) for line in preamble[: len(self.header.preamble)]
        ):
            log.info("%s: skipped %d lines above the table", self.source_name, caption_count)
        blocks = (self._options.transform(block) for block, _ in self._blocks[1])
        pending: list[bytes] = []
        line_number, retry_size = self._first_line, 0
        data_blocks: Iterator[bytes] = chain([head], blocks)
        if self._options.skips_repeated_headers and self.header.has_names:
            data_blocks = map(partial(_blank_line, preamble[-1]), data_blocks)
        for block in chain(map(self._normalize, data_blocks), [None]):
            pending += [block] if block else []
            if pending and (block is None or sum(map(len, pending)) >= retry_size):
                data = b"".join(pending)
                columns, size = self._parse_block(data, line_number, indices, block is None)
                if size:
                    yield Batch(columns, partial(self._locate_row, data, line_number))
                line_number += count_lines(data[:size])
                self._check_record_size(len(remainder := data[size:]), line_number)
                pending = [remainder] if remainder else []
                # Doubling the size between attempts keeps the time linear in a record's size.
                retry_size = min(2 * len(remainder), MAX_RECORD_BYTES + 1)

    def _normalize(self, block: bytes) -> bytes:
        """Return `block` with exactly one `_separator` between cells."""
        if self.header.delimiter == "::":
            return block.replace(b"::", PLACEHOLDER.encode())
        if self.header.delimiter != WHITESPACE or not block:
            return block
        if not block.isascii():
            text = _UNICODE_SPACE.sub(" ", block.decode(errors="surrogateescape"))
            block = text.encode(errors="surrogateescape")
        data = np.frombuffer(block := block.replace(b"\t", b" "), np.uint8)
        is_blank = data <= ord(" ")
        if not (is_blank[0] or (is_blank[:-1] & is_blank[1:]).any()):
            return block
        is_redundant = (data[:-1] == ord(" ")) & ((data[1:] == ord(" ")) | (data[1:] == ord("\n")))
        return data[~np.append(is_redundant, False)].tobytes().replace(b"\n ", b"\n").lstrip(b" ")

    def _parse_block(
        self, block: bytes, first_line: int, indices: list[int], is_last: bool
    ) -> tuple[list[pa.Array], int]:
        """Return the columns of the complete records in `block`, and the size of those records."""
        size, is_well_formed = len(block), True
        if self._has_quoting is not False and b'"' in block:
            size, is_well_formed, is_multiline = _scan_quotes(block, self._separator)
            is_open = size < len(block) and (is_last or count_lines(block[size:]) > SAMPLE_ROWS)
            is_invalid = is_open or not is_well_formed
            # If every line is a whole row, quotes that are misplaced or join lines are text.
            if self._has_quoting is None and (is_invalid or is_multiline):
                if (is_invalid or self.header.names[1:]) and self._has_whole_rows(block):
                    self._has_quoting, size, is_well_formed = False, len(block), True
                elif not is_invalid:
                    self._has_quoting = True
        if is_well_formed and (size == len(block) or not is_last):
            has_quoting = self._has_quoting is not False and b'"' in block
            if not size:
                return [], 0
            if columns := self._parse_regular_rows(block[:size], indices, has_quoting):
                return columns, size
        lines = _decode_lines(block)
        records = list(self._parse_irregular_rows(lines, first_line, is_last))
        size = len(block)
        if records and not records[-1][1]:
            size -= len("\n".join(lines[records.pop()[0] :]).encode(errors="surrogateescape")) + 1
        cells = ([row[index].strip(" ") for _, row in records] for index in indices)
        return list(map(create_text_array, cells)), size

    def _has_whole_rows(self, block: bytes) -> bool:
        """Return whether each non-blank line of `block` has a cell per column, ignoring quotes."""
        width = len(self.header.names)
        rows = (line.split(self._separator) for line in _decode_lines(block) if line.strip())
        return all(len(row) >= width and not "".join(row[width:]).strip() for row in rows)

    def _parse_regular_rows(
        self, block: bytes, indices: list[int], has_quoting: bool
    ) -> list[pa.Array] | None:
        """Return the columns at `indices`, or None if any row has the wrong number of cells."""
        names = list(map(str, range(len(self.header.names))))
        with suppress(ValueError):
            table = arrow_csv.read_csv(
                pa.py_buffer(block),
                arrow_csv.ReadOptions(
                    use_threads=False, block_size=len(block) + 1, column_names=names
                ),
                arrow_csv.ParseOptions(
                    delimiter=self._separator,
                    quote_char=has_quoting and '"',
                    newlines_in_values=has_quoting,
                    ignore_empty_lines=len(names) > 1,  # in one column it is a missing value
                ),
                arrow_csv.ConvertOptions(
                    check_utf8=False,
                    column_types={names[index]: pa.string() for index in indices},
                    include_columns=[names[index] for index in indices],
                ),
            )
            columns = [
                column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
                for column in table.columns
            ]
            may_have_padding = self._separator != WHITESPACE and b" " in block
            return (
                [pc.ascii_trim(column, " ") for column in columns] if may_have_padding else columns
            )
        return None

    def _parse_irregular_rows(
        self, lines: list[str], first_line: int, is_last: bool
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield each row's line index and cells. An incomplete last row has no cells."""
        width, separator, has_quoting = len(self.header.names), self._separator, self._has_quoting
        records = split_records(lines, separator, has_quoting is not False)
        while record := next(records, None):
            start, _, cells, error = record
            if error == UNCLOSED_QUOTE and not is_last:
                yield start, []
                return
            if error is None and len(cells) != width:
                if not lines[start].strip(" "):
                    continue
                if not any(map(str.strip, cells[width:] or cells)):  # empty trailing cells
                    cells = (cells + [""] * width)[:width]
                elif self._options.allows_ragged_rows:
                    rest = (self.header.delimiter or "").join(cells[width - 1 :])
                    cells = [*(cells + [""] * width)[: width - 1], rest]
                else:
                    error = f"{len(cells)} values under {width} columns"
            if error is not None:
                cells = lines[start].split(separator)
                if separator in QUOTED_SEPARATORS or len(cells) != width:
                    raise TableError(
                        f"{self.source_name}, line {first_line + start}: the record is malformed "
                        f"({error}). {self.describe_columns()}.\nA value with a separator, a line "
                        'end or a quote goes in quotes, with "" for each quote in it'
                    )
                records = split_records(lines, separator, start=start + 1)
            yield start, cells

    def _locate_row(self, block: bytes, first_line: int, index: int) -> str:
        rows = self._parse_irregular_rows(_decode_lines(block), first_line, is_last=False)
        return f"{self.source_name}, line {first_line + next(islice(rows, index, None))[0]}"


def _blank_line(line: bytes, block: bytes) -> bytes:
    """Return `block` with each line that equals `line` empty."""
    # Searching for single bytes is much faster, and rules out a block of numbers.
    if all(byte in block for byte in line) and line in block:
        return re.sub(b"(?m)^%b$" % re.escape(line), b"", block)
    return block


def _decode_lines(block: bytes) -> list[str]:
    return block.decode(errors="surrogateescape").split("\n")[:-1]


def _scan_quotes(block: bytes, separator: str) -> tuple[int, bool, bool]:
    """Return the size of the complete records, whether the quotes follow RFC 4180, and whether
    a complete record spans lines."""
    data = np.frombuffer(block, np.uint8)
    quotes, line_ends = np.flatnonzero(data == ord('"')), np.flatnonzero(data == ord("\n"))
    # The byte before the first one wraps around to the last, which is a line feed.
    neighbors = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    is_well_formed = not neighbors.tobytes().translate(None, f'"\n{separator}'.encode())
    record_ends = np.flatnonzero(np.searchsorted(quotes, line_ends) % 2 == 0)
    if not len(record_ends):
        return 0, is_well_formed, False
    return int(line_ends[record_ends[-1]]) + 1, is_well_formed, record_ends[-1] >= len(record_ends)
