"""Reading tables as records: one line of text per row, or per group of rows."""

import html
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from fastw2v.config.base import to_tuple
from fastw2v.config.corpus import SourceSettings
from fastw2v.corpus.sources.changes import detect_changes
from fastw2v.corpus.sources.files import (
    CorpusFile,
    list_corpus_files,
    select_table_files,
    sum_file_sizes,
)
from fastw2v.corpus.sources.wikiextractor import has_escaped_text
from fastw2v.errors import SettingError, TableError
from fastw2v.system.paths import StrPath

if TYPE_CHECKING:  # pyarrow is imported on use, since plain text does not need it
    from fastw2v.tables.base import Batch

_TEXT_BLOCK_LENGTH = 1 << 19


def read_records(
    files: Iterable[StrPath], settings: SourceSettings, temp_dir: StrPath | None = None
) -> Iterator[list[str]]:
    """Yield batches of records, without line terminators. A missing value is an empty string."""
    corpus_files = [file for path in files for file in list_corpus_files(path)]
    return RecordReader(corpus_files, settings, temp_dir).iter_batches()


def read_identified_records(
    files: Iterable[StrPath], id_column: str, settings: SourceSettings
) -> Iterator[tuple[list[str], list[str], Callable[[int], str]]]:
    """Yield batches of ids, their records, and `Batch.locate_row`. A missing id is ""."""
    import pyarrow.compute as pc

    from fastw2v.tables.sentences import join_lines
    from fastw2v.tables.values import is_missing, normalize_ids, to_strings

    corpus_files = [file for path in files for file in list_corpus_files(path)]
    reader = RecordReader(corpus_files, settings, None)
    for file in reader.files:
        for (sentences, ids), locate_row in reader.read_file(file, [id_column]):
            ids = normalize_ids(pc.ascii_trim_whitespace(ids))
            has_content = pc.or_(
                pc.not_equal(ids, ""), pc.not_equal(pc.ascii_trim_whitespace(sentences), "")
            )
            rows = pc.indices_nonzero(has_content)  # a row of only delimiters is blank
            if len(rows):
                ids = pc.if_else(is_missing(ids), "", ids).take(rows)
                records = join_lines(sentences.take(rows)).split("\n")[:-1]
                yield to_strings(ids), records, partial(_locate_selected_row, locate_row, rows)


def _locate_selected_row(locate_row: Callable[[int], str], rows: Any, index: int) -> str:
    return locate_row(rows[index].as_py())


def select_recorded_columns(
    files: list[CorpusFile], recorded: Mapping[str, Any], settings: SourceSettings
) -> dict[str, Any]:
    """Return a model's `recorded` column options if the first table in `files` has those columns.

    A pipe cannot be inspected. Parquet and JSONL always qualify, since they cannot be read as text.
    """
    if recorded.get("field") is None:
        return {}
    if not (files := select_table_files(files, logging.DEBUG)) or files[0].size is None:
        return {}
    from fastw2v.tables.base import match_column
    from fastw2v.tables.reader import open_table

    options = {name: recorded.get(name) for name in ("field", "group_by")}
    names = [name for value in options.values() for name in to_tuple(value)]
    has_numbers = all(map(str.isdecimal, names))
    if settings.header is None and has_numbers:
        options["header"] = recorded.get("header")
    try:
        with open_table(files[0], settings) as table:
            header = table.read_header(names)
    except TableError:
        return {}
    # Any text has a column 1, so numbers also require rows of one width.
    is_regular = header.delimiter and len(set(map(len, header.sample))) == 1
    has_names = all(match_column(name, header.names) for name in names)
    return (
        options if table.format != "CSV" or (has_names and (is_regular or not has_numbers)) else {}
    )


class RecordReader:
    """An iterable over the tables in `files`, as blocks of text with one record per line.

    `bytes_read` and `total_bytes` count bytes on disk, scaled to each file's `record_range`.
    """

    def __init__(
        self, files: list[CorpusFile], settings: SourceSettings, temp_dir: StrPath | None
    ) -> None:
        if settings.field is None:
            raise SettingError("name the column to read with --field")
        self.files = files if settings.reader_version == 1 else select_table_files(files)
        self._settings, self._temp_dir = settings, temp_dir
        self.total_bytes = sum_file_sizes(
            file.size and _scale_to_shard(file.size, file) for file in self.files
        )
        self.bytes_read = 0
        self._is_escaped = False  # whether the current file has HTML escapes

    def __iter__(self) -> Iterator[str]:
        from fastw2v.tables.grouping import group_rows
        from fastw2v.tables.sentences import join_lines
        from fastw2v.tables.values import create_text_array

        if self._settings.group_by is None:
            for file in self.files:
                columns = (batch.columns[0] for batch in self.read_file(file))
                for block in map(join_lines, _select_records(columns, *file.record_range)):
                    yield html.unescape(block) if self._is_escaped else block
        elif self.files:
            batches = (batch for file in self.files for batch in self.read_file(file))
            groups = map(create_text_array, group_rows(batches, self._settings, self._temp_dir))
            yield from map(join_lines, _select_records(groups, *self.files[0].record_range))

    def iter_batches(self) -> Iterator[list[str]]:
        return (block.split("\n")[:-1] for block in self)

    def read_file(self, file: CorpusFile, extra_names: Sequence[str] = ()) -> Iterator[Batch]:
        """Yield batches of the sentences, then any group and order columns, then `extra_names`."""
        from fastw2v.tables.reader import open_table
        from fastw2v.tables.sentences import format_sentences

        base, settings = self.bytes_read, self._settings
        field_count = len(fields := to_tuple(settings.field))
        names = [*fields, *to_tuple(settings.group_by), *to_tuple(settings.order_by)]
        names += extra_names
        with (
            detect_changes(file.path, file.snapshot),
            open_table(file.path, settings, self._temp_dir) as table,
        ):
            self._is_escaped = has_escaped_text(table.read_header(names).names, settings)
            table.check_header(names)
            for batch in table.iter_batches(names):
                self.bytes_read = base + _scale_to_shard(table.bytes_read, file)
                sentences = format_sentences(batch.columns[:field_count], settings)
                yield batch._replace(columns=[sentences, *batch.columns[field_count:]])


def _scale_to_shard(size: int, file: CorpusFile) -> int:
    return round(size * (file.record_range[1] - file.record_range[0]))


def _select_records(batches: Iterable[Any], low: float, high: float) -> Iterator[Any]:
    """Yield the records for which the fractional part of index * golden ratio is in [low, high).

    This shards a table evenly without knowing its length or the offsets of its records.
    """
    first_index = 0
    for batch in batches:
        indices = np.arange(first_index, first_index := first_index + len(batch), dtype=np.uint64)
        if high - low < 1:
            fractions = indices * np.uint64(0x9E3779B9) % 2**32 / 2**32
            batch = batch.filter((low <= fractions) & (fractions < high))
        if len(batch):
            yield batch


def _replace_newlines(records: list[str]) -> list[str]:
    if "\n" not in (joined := "".join(records)) and "\r" not in joined:
        return records
    return [record.replace("\n", " ").replace("\r", " ") for record in records]


def iter_text_blocks(texts: Iterable[str]) -> Iterator[str]:
    """Yield blocks of text with one item of `texts` per line."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text) + 1) > _TEXT_BLOCK_LENGTH:
            yield "\n".join(_replace_newlines(batch)) + "\n"
            batch, size = [], 0
    yield "\n".join(_replace_newlines(batch)) + "\n"
