"""`TableReader`: the operations that every table format supports."""

import codecs
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.config.base import to_tuple
from fastw2v.config.corpus import SourceSettings, parse_condition
from fastw2v.errors import TableError
from fastw2v.io.decoding import decode_corpus
from fastw2v.io.inputs import InputStream
from fastw2v.tables.conditions import evaluate_condition
from fastw2v.tables.values import to_strings, to_text

log = logging.getLogger(__name__)

BATCH_BYTES = 1 << 19
MAX_RECORD_BYTES = 64 << 20  # bounds the input that an unclosed quote or an endless line consumes
SAMPLE_ROWS = 200


@dataclass
class Header:
    """The columns of a table, and its first rows."""

    names: list[str]  # dotted paths follow the top-level names; "1", "2", ... without a header row
    sample: list[list[str]] = field(default_factory=list)  # the first data rows, as text
    has_names: bool = True
    is_ambiguous: bool = False  # the first row was taken as data, but may hold names
    delimiter: str | None = None  # " " for any whitespace; None for one column or another format
    preamble: list[str] = field(default_factory=list)  # the lines above the table

    def get_sample_column(self, index: int) -> list[str]:
        return [row[index] if index < len(row) else "" for row in self.sample]

    @property
    def has_decimal_comma(self) -> bool:
        """Whether numbers may be written as 0,5. Spreadsheets in such locales write semicolons."""
        return self.delimiter == ";"

    def describe_columns(self, extra_names: Sequence[str] = ()) -> str:
        """Return a sentence that lists up to 40 columns, for error messages."""
        cells = [*self.names, *extra_names] if self.has_names else self.sample[0]
        listed = ", ".join(f"{cell!r:.40}" for cell in cells[:40]) + ", ..." * (len(cells) > 40)
        if self.has_names:
            return f"Its columns are {listed}"
        return f"Its columns are numbered 1 to {len(self.names)}, and start with {listed}"


class Batch(NamedTuple):
    columns: list[pa.Array]
    locate_row: Callable[[int], str]  # returns "FILE, line N" or "FILE, record N" for a row index


class Line(NamedTuple):
    number: int
    text: str
    cells: list[str]


def is_column_number(name: str, column_count: int) -> bool:
    return bool(re.fullmatch("[1-9][0-9]{0,8}", name)) and int(name) <= column_count


def match_column(name: str, names: Sequence[str]) -> list[int]:
    """Return the indices that `name` selects: exactly, else in any letter case, else by number."""
    for normalize in (str, lambda text: " ".join(text.casefold().split())):
        key = normalize(name)
        if indices := [index for index, other in enumerate(names) if normalize(other) == key]:
            return indices
    return [int(name) - 1] if is_column_number(name, len(names)) else []


class TableReader(ABC):
    """One table, read once: call `read_header`, then `iter_batches` or `iter_lines`."""

    format: str

    def __init__(
        self, stream: InputStream, head: bytes, settings: SourceSettings, **decode_options: Any
    ) -> None:
        self.source_name = stream.source_name
        self.header = Header([])
        self._stream, self._head, self._settings = stream, head, settings
        self._decode_options = {"error_type": TableError, "keep_bytes": True} | decode_options
        self._conditions = list(map(parse_condition, to_tuple(settings.where)))
        # A directory such as `year=2024/` supplies a constant column, as in Hive.
        parts = (part.partition("=") for part in Path(self.source_name).parts[:-1])
        self._partitions = {
            unquote(key): "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, separator, value in parts
            if separator
        }

    @property
    def bytes_read(self) -> int:
        """The number of bytes consumed from the source, for progress reports."""
        return self._stream.bytes_read

    def read_header(self, names: Sequence[str] = (), **dialect_options: Any) -> Header:
        """Detect and return the header. It may be called again, until rows have been read.

        `names` are the columns that the user named, which help to find the header row.
        `dialect_options` are the fields of `DialectOptions`, and apply only to delimited text.
        """
        names = [*names, *(condition.column for condition in self._conditions)]
        stored_names = [name for name in names if not match_column(name, list(self._partitions))]
        self.header = self._detect_header(
            [name for name in names if name in stored_names or name.isdecimal()], dialect_options
        )
        return self.header

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`, or raise TableError, listing the columns."""
        if len(indices := match_column(name, self._list_names())) == 1:
            return indices[0]
        problem = "more than one" if indices else "no"
        raise TableError(
            f"{self.source_name} has {problem} column {name!r}.\n{self.describe_columns()}"
        )

    def check_header(self, names: Sequence[str]) -> None:
        """Raise TableError unless all `names` are columns and the first row's role is known."""
        if self.header.names:
            list(map(self.find_column, names))
        if self.header.is_ambiguous:
            raise TableError(
                f"{self.source_name} may or may not have a header; give --header or --no-header.\n"
                + self.describe_columns()
            )

    def describe_columns(self) -> str:
        return self.header.describe_columns(self._list_names()[len(self.header.names) :])

    def _list_names(self) -> list[str]:
        return self.header.names + [key for key in self._partitions if key not in self.header.names]

    def iter_batches(self, columns: Sequence[str | int], as_text: bool = True) -> Iterator[Batch]:
        """Yield `columns`, given by name or index from 0, of the rows that pass `settings.where`.

        Columns are Arrow string arrays, with "" for a missing value. Without `as_text`, integer
        and float columns of Parquet and Arrow files keep their type and their nulls.
        """
        if not (stored_count := len(self.header.names)):
            return
        indices = [
            self.find_column(column) if isinstance(column, str) else column
            for column in [*columns, *(condition.column for condition in self._conditions)]
        ]
        constants = [text for key, text in self._partitions.items() if key not in self.header.names]
        stored_indices = sorted({index for index in indices if index < stored_count}) or [0]
        row_count = selected_count = 0
        for stored_columns, locate_row in self._read_batches(stored_indices):
            row_count += (length := len(stored_columns[0]))
            arrays = [
                stored_columns[stored_indices.index(index)]
                if index < stored_count
                else pa.repeat(constants[index - stored_count], length)
                for index in indices
            ]
            batch = Batch(arrays[: len(columns)], locate_row)
            if self._conditions:
                batch = self._filter_batch(batch, arrays[len(columns) :])
            if length := len(batch.columns[0]):
                selected_count += length
                yield (
                    batch._replace(columns=list(map(to_text, batch.columns))) if as_text else batch
                )
        if self._conditions:
            counts = f"{selected_count:,} of {row_count:,}"
            log.info("%s: --where selected %s rows", self.source_name, counts)

    def iter_lines(self) -> Iterator[Line]:
        """Yield every non-blank row, including the header, captions and comments.

        This serves small files with irregular rows, which the caller interprets.
        """
        header = self.header
        names = [
            name for index, name in enumerate(header.names) if any(header.get_sample_column(index))
        ]
        batches = self.iter_batches(names) if names else ()
        rows = (zip(*map(to_strings, batch.columns), strict=True) for batch in batches)
        for number, cells in enumerate(chain([names], chain.from_iterable(rows))):
            if any(cells):
                yield Line(number, "\t".join(cells), list(cells))

    def _filter_batch(self, batch: Batch, operands: list[pa.Array]) -> Batch:
        evaluate = partial(evaluate_condition, locate_row=batch.locate_row)
        masks = map(evaluate, self._conditions, map(to_text, operands), strict=True)
        rows = pc.indices_nonzero(reduce(pc.and_, masks))
        columns = [column.take(rows) for column in batch.columns]
        return Batch(columns, lambda index: batch.locate_row(rows[index].as_py()))

    def _iter_line_blocks(self) -> Iterator[tuple[bytes, int]]:
        """Yield blocks of whole lines in UTF-8, each with the number of its first line."""
        parts: list[bytes | memoryview] = []
        line_number, read = 1, partial(self._stream.read, BATCH_BYTES)
        encoding, errors = self._settings.encoding, self._settings.encoding_errors
        # Decoding takes about as long as parsing, so skip it until a block needs it.
        block = self._head + self._stream.readline(BATCH_BYTES)
        if is_utf8 := codecs.lookup(encoding).name == "utf-8":
            block = block.removeprefix(codecs.BOM_UTF8)
        while is_utf8 and _is_plain_utf8(block):
            yield block, line_number
            line_number += count_lines(block)
            block = read() + self._stream.readline(BATCH_BYTES)
        chunks = chain([block], iter(read, b""))
        options = self._decode_options | {"first_line": line_number}
        for text in decode_corpus(chunks, self.source_name, encoding, errors, **options):
            data = getattr(text, "utf8", None) or text.encode(errors="surrogateescape")
            if end := data.rfind(b"\n") + 1:
                yield (block := b"".join([*parts, memoryview(data)[:end]])), line_number
                line_number += count_lines(block)
                parts = []
            parts.append(data[end:])
            self._check_record_size(sum(map(len, parts)), line_number)

    def _check_record_size(self, size: int, line_number: int) -> None:
        if size > MAX_RECORD_BYTES:
            raise TableError(
                f"{self.source_name}, line {line_number}: the record is over "
                f"{MAX_RECORD_BYTES >> 20} MB; check for an unclosed quote or missing line ends"
            )

    @abstractmethod
    def _detect_header(self, names: Sequence[str], dialect_options: dict[str, Any]) -> Header: ...

    @abstractmethod
    def _read_batches(self, indices: list[int]) -> Iterator[Batch]:
        """Yield the columns at `indices` of `header.names`."""


def _is_plain_utf8(block: bytes) -> bool:
    """Return whether decoding would neither change nor reject the whole lines in `block`."""
    if not block.endswith(b"\n") or b"\r" in block or b"\0" in block:
        return False
    offsets = pa.py_buffer(np.array([0, len(block)], np.int32))
    try:
        pa.StringArray.from_buffers(1, offsets, pa.py_buffer(block)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def count_lines(block: bytes) -> int:
    """Return the number of line feeds in `block`, several times as fast as `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
