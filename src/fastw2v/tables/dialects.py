"""Delimited text: splitting irregular records, and detecting the delimiter and the header row."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fastw2v.tables.base import (
    MAX_RECORD_BYTES,
    SAMPLE_ROWS,
    Header,
    is_column_number,
    match_column,
)
from fastw2v.tables.values import NULL_MARKERS

WHITESPACE = " "
# A separator of one byte, which stands for `::`, and which a table of one column does not contain.
PLACEHOLDER = "\x1e"
NO_DELIMITER = PLACEHOLDER
QUOTED_SEPARATORS = ",;"  # files with other separators often have no quoting
UNCLOSED_QUOTE = "unclosed quote"

_DELIMITERS = ("\t", "::", ";", "|", ",")  # the rarest within values first, to break ties
_MAX_PREAMBLE_ROWS = 20
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[,;\t]*')  # Excel's
_NUMBER = re.compile(r"[-+−]?[\d.,]*\d\.?(?:[eE][-+]?\d+)?")


class DialectOptions(NamedTuple):
    """What a caller knows about a delimited file."""

    delimiter: str | None = None  # one character, "::", WHITESPACE or NO_DELIMITER; None detects it
    has_header: bool | None = None  # applies if the user gave neither --header nor --no-header
    allows_whitespace: bool = False  # whether WHITESPACE can be detected
    # Pad short rows with "", and let the last column take the rest of a long row.
    allows_ragged_rows: bool = False
    max_columns: int | None = None
    skips_repeated_headers: bool = False  # concatenated files have a header each
    # Rewrites each block of whole lines, for example to blank comments. It keeps the line count.
    transform: Callable[[bytes], bytes] = bytes


class Record(NamedTuple):
    start: int  # the index of the first line
    stop: int
    cells: list[str]
    error: str | None = None  # if set, `cells` are the first line's, with quotes as literal text


def get_separator(delimiter: str | None) -> str:
    """Return the character that the parser splits at, once the lines are normalized."""
    return PLACEHOLDER if delimiter in (None, "::") else str(delimiter)


def split_records(
    lines: list[str], separator: str, has_quoting: bool = True, start: int = 0
) -> Iterator[Record]:
    """Yield the records of `lines` from the index `start`, continuing after a malformed one."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_RECORD_BYTES))
    while start < len(lines):
        if not (has_quoting and '"' in lines[start]):
            record = Record(start, start + 1, lines[start].split(separator))
        else:
            remaining = (lines[index] + "\n" for index in range(start, len(lines)))
            reader = csv.reader(remaining, delimiter=separator, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
                record = Record(start, start + reader.line_num, cells)
            except csv.Error as error:
                cause = UNCLOSED_QUOTE if "end of data" in str(error) else str(error)
                record = Record(start, start + 1, lines[start].split(separator), cause)
        yield record
        start = record.stop


def detect_header(
    lines: list[str], names: Sequence[str], options: DialectOptions
) -> tuple[Header, int]:
    """Return the header of the table that starts with `lines`, and its first data line's index.

    Comments in `lines` are blank. `names` are the columns that the user named.
    """
    delimiters: list[str | None] = [*_DELIMITERS, WHITESPACE if options.allows_whitespace else None]
    if lines and (match := _SEPARATOR_LINE.fullmatch(lines[0])):
        lines, delimiters = ["", *lines[1:]], [match[1]]
    samples = {
        delimiter: _split_sample(lines, delimiter, options.max_columns)
        for delimiter in ([options.delimiter] if options.delimiter else delimiters)
    }
    if not any(samples.values()):
        return Header([]), len(lines)
    has_header = options.has_header
    if has_header is not False and (named_row := _find_named_row(samples, names)):
        (delimiter, start), has_header = named_row, True
        records = samples[delimiter]
    else:
        delimiter = _select_delimiter(samples)
        records = samples[delimiter]
        start = _find_first_row(records)
    first_row, *rows = (record.cells for record in records[start:])
    if _has_row_names(first_row, rows) and has_header is not False:
        first_row, has_header = ["", *first_row], True
    if has_header is None:
        has_header = _is_header_row(first_row, rows)
    if has_header:
        return Header(first_row, rows, delimiter=delimiter), records[start].stop
    numbers = [str(index + 1) for index in range(len(first_row))]
    header = Header(numbers, [first_row, *rows], False, has_header is None, delimiter)
    return header, records[start].start


def _split_sample(lines: list[str], delimiter: str | None, max_columns: int | None) -> list[Record]:
    """Return the first non-blank records, with stripped cells."""
    if delimiter == WHITESPACE:
        lines = [" ".join(line.split()) for line in lines]
    elif delimiter == "::":
        lines = [line.replace("::", PLACEHOLDER) for line in lines]
    separator = get_separator(delimiter)
    records = (
        record._replace(cells=[cell.strip() for cell in record.cells])
        for record in split_records(lines, separator, delimiter != "::")
    )
    sample = list(islice((record for record in records if any(record.cells)), SAMPLE_ROWS))
    for record in sample if max_columns else ():
        if record.cells[(last := int(max_columns or 0) - 1) :]:
            record.cells[last:] = [(delimiter or "").join(record.cells[last:])]
    return sample


def split_cells(line: str, delimiter: str | None) -> list[str]:
    """Return the cells of one line, or none if it is blank."""
    return [cell for record in _split_sample([line], delimiter, None) for cell in record.cells]


def _select_delimiter(samples: dict[str | None, list[Record]]) -> str | None:
    """Return the key of `samples` that gives the most regular rows, or the last if none does."""
    counts = {delimiter: _count_regular_rows(records) for delimiter, records in samples.items()}
    if not any(counts.values()):
        return list(samples)[-1]
    if WHITESPACE not in samples:
        return max(counts, key=counts.__getitem__)
    if counts.get("\t") and _has_split_numbers(samples["\t"]):
        return WHITESPACE

    def rank_delimiter(delimiter: str | None) -> tuple[int, int]:
        count = _count_regular_rows([record for record in samples[delimiter] if not record.error])
        # Identifiers such as `std::map` and `sp|P12345` contain the rarer delimiters.
        is_padded = any(delimiter in record.cells for record in samples[WHITESPACE])
        if delimiter in ("::", "|") and not is_padded:
            return count, 0
        return count, 1 if delimiter == WHITESPACE else 2

    return max(samples, key=rank_delimiter)


def _has_split_numbers(records: list[Record]) -> bool:
    """Return whether the cells are numbers, and one in a row at most holds several: `1<TAB>2 5`."""
    rows = [record.cells for record in records[1:] or records]
    words = (word for row in rows for cell in row for word in cell.split())
    max_spaced_cells = max(sum(WHITESPACE in cell for cell in row) for row in rows)
    return max_spaced_cells == 1 and all(map(_NUMBER.fullmatch, words))


def _find_named_row(
    samples: dict[str | None, list[Record]], names: Sequence[str]
) -> tuple[str | None, int] | None:
    """Return the delimiter and index of the first row with `names` below only narrower rows."""
    matches = []
    column_count = max(len(record.cells) for rows in samples.values() for record in rows)
    for delimiter, records in samples.items():
        max_width = 0
        for index, record in enumerate(records[:_MAX_PREAMBLE_ROWS]):
            cells = record.cells
            if (width := sum(map(bool, cells))) > max_width:
                max_width = width
                is_numbered = all(is_column_number(name, column_count) for name in names)
                if not is_numbered and all(match_column(name, cells) for name in names):
                    # Of equally wide rows, one without a delimiter keeps the values whole.
                    rank = record.start, delimiter == WHITESPACE, -len(cells), delimiter is not None
                    matches.append((rank, delimiter, index))
    return min(matches, key=lambda match: match[0])[1:] if matches else None


def _count_regular_rows(records: list[Record]) -> int:
    """Return the number of rows with the commonest width above 1, or 0 if those are a minority."""
    widths = Counter(len(record.cells) for record in records if len(record.cells) > 1)
    return max(widths.values()) if 2 * widths.total() >= len(records) > 0 else 0


def _find_first_row(records: list[Record]) -> int:
    """Return the index of the first record below any captions, which have fewer cells."""
    width, cell_count = (
        max(counts, key=lambda value: (counts[value], value))
        for counts in (
            Counter(len(record.cells) for record in records),
            Counter(sum(map(bool, record.cells)) for record in records),
        )
    )
    for index, record in enumerate(records[:_MAX_PREAMBLE_ROWS]):
        cells, rows = record.cells, [other.cells for other in records[index + 1 :]]
        is_caption = cell_count > 1 and not any(cells[1:])
        if not is_caption and (len(cells) == width or _has_row_names(cells, rows)):
            return index
    return 0


def _has_row_names(first_row: list[str], rows: list[list[str]]) -> bool:
    """Return whether `rows` start with row numbers that `first_row` does not name, as R writes."""
    if len(rows) < 2 or len(first_row) < 2 or any(len(row) != len(first_row) + 1 for row in rows):
        return False
    return any(all(row[0] == str(n) for n, row in enumerate(rows, first)) for first in (0, 1))


def _is_header_row(first_row: list[str], rows: list[list[str]]) -> bool | None:
    """Return whether `first_row` holds names, or None if nothing distinguishes it from data."""
    is_data = False
    for index, cell in enumerate(first_row):
        column = [row[index] for row in rows if index < len(row)]
        values = [value for value in column if value and value not in NULL_MARKERS]
        if values and all(map(_NUMBER.fullmatch, values)):
            if _NUMBER.fullmatch(cell):
                is_data = True
            elif cell not in NULL_MARKERS and (cell or index == 0):  # pandas' index has no name
                return True
        elif cell and cell in column and first_row not in rows:
            is_data = True
    return False if is_data else None
