"""Reading edge lists: tables with two node columns and an optional weight column."""

import logging
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.config.base import to_tuple
from fastw2v.config.corpus import TextSettings, parse_condition
from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.annotations import Annotations
from fastw2v.corpus.graphs.edge_columns import (
    EdgeColumns,
    has_column_names,
    select_columns_by_position,
    select_edge_columns,
)
from fastw2v.corpus.graphs.graph import Edges
from fastw2v.corpus.graphs.nodes import NodeInterner, normalize_node_names
from fastw2v.corpus.graphs.subgraph import Subgraph, find_invalid_weights
from fastw2v.corpus.sources.changes import detect_changes
from fastw2v.corpus.sources.files import CorpusFile, select_table_files, sum_file_sizes
from fastw2v.errors import CorpusError
from fastw2v.progress import Progress, ProgressCallback
from fastw2v.system.parallel import map_buffered
from fastw2v.tables.base import Batch, Header, TableReader
from fastw2v.tables.comments import CommentFilter
from fastw2v.tables.dialects import WHITESPACE, split_cells
from fastw2v.tables.reader import open_table
from fastw2v.tables.values import find_numeric_columns, is_number, to_strings, to_text

log = logging.getLogger(__name__)

_HASHTAG_TARGET = re.compile(r"(?m)^#[^\s#%,;]+[,;\s]#\w")
_NUMBER_LIST = re.compile(r"\[\d+(\W+\d+)*\]|\d+(, ?\d+){2,}")


def read_edge_lists(
    files: list[CorpusFile], text: TextSettings, settings: EdgeSettings, progress: ProgressCallback
) -> Iterator[Subgraph]:
    """Yield the edges of each of `files` that has any."""
    files = files if text.reader_version == 1 else select_table_files(files)
    bytes_read, total_bytes = 0, sum_file_sizes(file.size for file in files)

    def report_progress() -> None:
        progress(Progress("reading", bytes_read + reader.bytes_read, total_bytes, "B"))

    for file in files:
        with detect_changes(file.path, file.snapshot), open_table(file.path, text) as reader:
            subgraph = _read_edge_list(reader, text, settings, report_progress)
            bytes_read += reader.bytes_read
        if subgraph:
            yield subgraph


def _read_edge_list(
    reader: TableReader,
    text: TextSettings,
    settings: EdgeSettings,
    report_progress: Callable[[], None],
) -> Subgraph | None:
    source_name = reader.source_name
    annotations, comments = Annotations(source_name, text, settings), CommentFilter()
    header = _read_header(reader, annotations, comments, text, settings)
    if not header.sample:
        return None
    if not annotations.format:
        _check_shape(header, source_name, settings)
    if text.reader_version == 1 and not annotations.has_attributes:
        settings = select_columns_by_position(settings, len(header.names))
    columns = _select_columns(reader, annotations, settings)
    numeric_columns = find_numeric_columns(header.sample)
    interner = NodeInterner(text, [index in numeric_columns for index in columns.nodes])

    def convert_batch(batch: Batch) -> tuple[Edges, int]:
        row_count, batch = len(batch.columns[0]), _drop_empty_rows(batch)
        if not len(batch.columns[0]):
            return Edges(np.empty((0, 2), np.int32), np.empty(0)), row_count
        pairs = interner.intern_pairs(batch.columns[:2], batch.locate_row)
        weights = None if columns.weight is None else _parse_weights(batch, header)
        return Edges(pairs, weights), row_count

    parts, row_count = [], 0
    batches = reader.iter_batches(columns.indices, as_text=False)
    # One worker keeps the ids in file order, while this thread parses the next batch.
    with closing(map_buffered(convert_batch, batches, 1)) as results:
        for part, batch_rows in results:
            parts.append(part)
            row_count += batch_rows
            report_progress()
    annotations.check_totals(row_count)
    if not (edge_count := sum(len(part.pairs) for part in parts)):
        return None
    for count, noun in (comments.comment_count, "comment"), (row_count - edge_count, "empty"):
        if count:
            log.info("%s: skipped %s %s line%s", source_name, f"{count:,}", noun, "s" * (count > 1))
    weights = None
    if columns.weight is not None and not annotations.has_only_default_weights:
        weights = np.concatenate([part.weights for part in parts])
        if not (header.has_names or settings.weight):
            log.info(
                "%s: column %d holds weights from %.10g to %.10g; to ignore it, give --weight none",
                *(source_name, columns.weight + 1, weights.min(), weights.max()),
            )
    return Subgraph(
        source_name,
        Edges(np.concatenate([part.pairs for part in parts]), weights),
        interner.table,
        normalize_node_names(interner.table, source_name, text),
        columns.side_names,
        annotations.is_bipartite,
        columns.is_reversed,
        annotations.is_symmetric and text.reader_version != 1,
    )


def _read_header(
    reader: TableReader,
    annotations: Annotations,
    comments: CommentFilter,
    text: TextSettings,
    settings: EdgeSettings,
) -> Header:
    """Return the header, once the first rows have shown which lines are comments or names."""

    def detect_header(names: Sequence[str] = (), **options: Any) -> Header:
        comments.comment_count = 0  # each call filters the first block again
        return reader.read_header(
            names,
            transform=lambda block: comments.filter_block(annotations.rewrite_block(block)),
            allows_whitespace=True,
            skips_repeated_headers=True,
            **{"delimiter": text.delimiter} | options,
        )

    header = detect_header()
    if reader.format != "CSV":
        return header
    if annotations.format:
        return detect_header(delimiter=text.delimiter or WHITESPACE, has_header=False)
    comments.set_header(header)
    if text.reader_version == 1:  # `#a b` is an edge only if some target is a hashtag too
        comments.allows_marked_rows = _HASHTAG_TARGET.search(
            "\n".join(header.preamble)
        ) is not None or any(cell.startswith("#") for cell in header.get_sample_column(1))
    names = [name for name in (settings.source, settings.target, settings.weight_column) if name]
    if names or comments.has_markers:
        header = detect_header(names)
    names += [parse_condition(condition).column for condition in to_tuple(text.where)]
    if not header.names or (header.has_names and not all(map(str.isdecimal, names))):
        return header
    has_names = has_column_names(header)
    if header.is_ambiguous and not has_names:
        first_row = " ".join(header.sample[0])
        log.info(
            "%s: reading %.60r as an edge; if not, give --header", reader.source_name, first_row
        )
    return header if has_names == header.has_names else detect_header(has_header=has_names)


def _check_shape(header: Header, source_name: str, settings: EdgeSettings) -> None:
    """Raise CorpusError for an adjacency list, a single column, or first rows of another width."""
    uncommented_lines = (
        (number, line)
        for number, line in enumerate(header.preamble, 1)
        if not line.lstrip().startswith(("#", "%", "sep="))
    )
    skipped_rows = {
        number: cells
        for number, line in uncommented_lines
        if (cells := list(filter(None, split_cells(line, header.delimiter))))
    }
    if not header.has_names and _is_adjacency_list(
        [*skipped_rows.values(), *header.sample], settings
    ):
        raise CorpusError(
            f"{source_name} looks like an adjacency list, with a node and its neighbours on each "
            "line; write one edge on each line, as this does:\n"
            "awk '{for (i = 2; i <= NF; i++) print $1, $i}'"
        )
    if len(header.names) == 1:
        raise CorpusError(
            f"{source_name} has one column, but an edge has two nodes; check --delimiter.\n"
            + header.describe_columns()
        )
    for number, cells in skipped_rows.items() if not header.has_names else ():
        raise CorpusError(
            f"{source_name}, line {number}: later rows have {len(header.names)} values, but this "
            f"has {len(cells)}; give every edge the same columns, and start a comment with '# '"
        )


def _is_adjacency_list(rows: list[list[str]], settings: EdgeSettings) -> bool:
    """Return whether each of `rows` seems to hold a distinct node, and then its neighbours."""
    rows = [cells for row in rows if (cells := list(filter(None, row)))]
    nodes, widths = {row[0] for row in rows}, set(map(len, rows))
    if len(nodes) < len(rows) or len(rows) < 2:
        return False
    if max(widths) <= 2:
        return any(_NUMBER_LIST.fullmatch(row[-1]) for row in rows)
    if len(widths) > 1:
        return len(widths) > 2 or max(widths) > 4
    is_regular = max(widths) > 3 and all(row[-1] in nodes for row in rows)
    return is_regular and not (settings.source or settings.target or settings.weight)


def _select_columns(
    reader: TableReader, annotations: Annotations, settings: EdgeSettings
) -> EdgeColumns:
    width = len(reader.header.names)
    if annotations.has_attributes and not settings.is_unweighted:
        settings = replace(settings, weight=str(width))  # `rewrite_block` selects the attribute
    elif annotations.format == "KONECT" and width == 4:  # the last column holds timestamps
        settings = replace(settings, weight=settings.weight or "3")
    return select_edge_columns(reader.header, reader.source_name, settings, reader.find_column)


def _drop_empty_rows(batch: Batch) -> Batch:
    """Return `batch` without the rows whose cells are all empty, which spreadsheets write."""
    has_value = np.zeros(len(batch.columns[0]), np.bool_)
    for column in batch.columns:
        if pa.types.is_string(column.type):
            has_value |= np.from_dlpack(pc.binary_length(column)) > 0
        elif column.null_count:
            has_value |= column.is_valid().to_numpy(zero_copy_only=False)
        else:
            return batch
        if has_value.all():
            return batch
    rows = np.flatnonzero(has_value)
    columns = [column.take(rows) for column in batch.columns]
    return Batch(columns, lambda index: batch.locate_row(int(rows[index])))


def _parse_weights(batch: Batch, header: Header) -> np.ndarray:
    column = batch.columns[2]
    try:
        numbers = column.cast(pa.float64(), safe=False)
        # `to_numpy` imports pandas, which takes longer than reading most graphs.
        weights = numbers.to_numpy(False) if numbers.null_count else np.from_dlpack(numbers)
    except pa.ArrowInvalid:
        cells = to_strings(column)
        weights = np.array([_parse_weight(cell, header.has_decimal_comma) for cell in cells])
    for row in find_invalid_weights(weights)[:1].tolist():
        [cell] = to_strings(to_text(column[row : row + 1]))
        problem = f"must be a number of 0 or more, not {cell!r:.60}" if cell else "is missing"
        raise CorpusError(
            f"{batch.locate_row(row)}: the weight {problem}; give --weight COLUMN or --weight none."
            f"\n{header.describe_columns()}"
        )
    return weights


def _parse_weight(cell: str, has_decimal_comma: bool) -> float:
    cell = (cell.replace(",", ".") if has_decimal_comma else cell).strip()
    return float(cell) if is_number(cell) else math.nan
