"""Tables about a model's items: `id, name` rows for --labels, and lists of ids for --among."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from fastw2v.config.corpus import SourceSettings
from fastw2v.config.queries import LabelSettings
from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.io.outputs import StrPath
from fastw2v.tables.base import TableReader
from fastw2v.tables.dialects import NO_DELIMITER, WHITESPACE
from fastw2v.tables.reader import open_table
from fastw2v.tables.values import to_strings

log = logging.getLogger(__name__)

_NAME_COLUMN = re.compile(r"[\w .]*(name|title|label|名前|名称|名)", re.IGNORECASE)
_ID_COLUMN_NAMES = ("id", "word", "item", "node")
_LETTER = re.compile(r"[^\W\d_]")

type RowLookup = Callable[[Sequence[str]], np.ndarray]  # each word's row in the model, or -1


def read_ids(path: StrPath, find_rows: RowLookup, encoding: str) -> np.ndarray:
    """Return the model's row indices for the ids in `path`, a list or a table."""
    with _open_item_table(path, encoding) as table:
        options: dict = {"has_header": False, "allows_ragged_rows": True}
        table.read_header(delimiter=NO_DELIMITER, **options)
        line_match_count = max(_count_matches(table, find_rows))
        table.read_header(**options)
        # A delimiter may be part of the ids, as in "Crosby, Stills & Nash".
        if 2 * line_match_count >= max(_count_matches(table, find_rows)) and line_match_count:
            table.read_header(delimiter=NO_DELIMITER, **options)
        [ids] = _read_columns(table, [_find_id_column(table, find_rows)])
    rows = _find_id_rows(ids, find_rows)
    _check_any_id_matches(table, ids, rows)
    if unknown_count := int(np.sum(rows[not table.header.has_names :] < 0)):  # not the header
        log.info("%s: skipped %s ids that the model lacks", table.source_name, f"{unknown_count:,}")
    return rows[rows >= 0]


def read_labels(path: StrPath, find_rows: RowLookup, settings: LabelSettings) -> dict[int, str]:
    """Return a mapping from the model's row indices to the names in the table `path`."""
    table, ids, names, rows = _read_labeled_ids(path, find_rows, settings)
    labels: dict[int, str] = {}
    conflicts = []
    for index in np.flatnonzero(rows >= 0).tolist():
        name = " ".join(names[index].split())
        if name and labels.setdefault(int(rows[index]), name) != name:
            conflicts.append(quote_text(ids[index]))
    if conflicts:
        log.warning("%s has several names for %s; using the first", table.source_name, conflicts[0])
    if not labels:
        raise _build_no_names_error(table)
    return labels


def read_classes(
    path: StrPath, find_rows: RowLookup, settings: LabelSettings
) -> list[tuple[int | str, str]]:
    """Return (item, class) for the rows of `path`; the item is its row, or its id if unknown."""
    table, ids, names, rows = _read_labeled_ids(path, find_rows, settings)
    items = (id if row < 0 else row for id, row in zip(ids, rows.tolist(), strict=True))
    pairs = [(item, name) for item, name in zip(items, names, strict=True) if name and item != ""]
    if skipped_count := len(ids) - len(pairs):
        log.info("%s: skipped %d rows without an id or a class", table.source_name, skipped_count)
    return pairs


def _read_labeled_ids(
    path: StrPath, find_rows: RowLookup, settings: LabelSettings
) -> tuple[TableReader, list[str], list[str], np.ndarray]:
    """Return the closed table, its id and name columns, and the model's row for each id."""
    with _open_item_table(path, settings.table_encoding) as table:
        ids, names = _read_columns(table, _select_label_columns(table, find_rows, settings))
    rows = _find_id_rows(ids, find_rows)
    _check_any_id_matches(table, ids, rows)
    return table, ids, names, rows


@contextmanager
def _open_item_table(path: StrPath, encoding: str) -> Iterator[TableReader]:
    settings = SourceSettings(encoding=encoding)
    with open_table(path, settings, option_name="--table-encoding", hint="") as table:
        if not table.read_header(has_header=False).sample:
            raise FormatError(f"{table.source_name} is empty")
        yield table


def _read_columns(table: TableReader, columns: list[int]) -> list[list[str]]:
    values: list[list[str]] = [[] for _ in columns]
    for batch in table.iter_batches(columns):
        for cells, column in zip(values, batch.columns, strict=True):
            cells += map(str.strip, to_strings(column))
    return values


def _select_label_columns(
    table: TableReader, find_rows: RowLookup, settings: LabelSettings
) -> list[int]:
    """Read the header, and return the indices of the id column and the name column."""
    options: dict = {"allows_ragged_rows": True}
    if table.read_header(has_header=False).delimiter is None:
        options |= {"delimiter": WHITESPACE, "max_columns": 2}
    header = table.read_header(has_header=False, **options)
    id_column, field = _find_id_column(table, find_rows), settings.label_field
    if not header.has_names:
        first_id = header.sample[0][id_column]
        is_name = _find_id_rows([first_id], find_rows)[0] < 0 and not first_id.isdecimal()
        has_header = is_name or first_id.lower() in _ID_COLUMN_NAMES or None
        header = table.read_header([field] if field else [], has_header=has_header, **options)
    if field is not None:
        return [id_column, table.find_column(field)]
    others = [index for index, name in enumerate(header.names) if name and index != id_column]
    titled = [index for index in others if _NAME_COLUMN.fullmatch(header.names[index])]
    exact = [index for index in titled if header.names[index].lower() in ("name", "title", "label")]
    textual = [index for index in others if _is_textual(header.get_sample_column(index))]
    # Under a header that names no such column, a text column may as well be a department.
    defaults = exact or titled or ([] if header.has_names else textual)
    candidates = defaults if defaults and settings.selects_names else others
    if not candidates:
        raise _build_no_names_error(table)
    has_only_numbers = settings.selects_names and header.has_names and not (defaults or textual)
    if len(candidates) > 1 or has_only_numbers:
        raise FormatError(
            f"{table.source_name} has no single column that clearly holds the "
            f"{'names' if settings.selects_names else 'values'}; select one with "
            f"{settings.field_flag}.\n{table.describe_columns()}"
        )
    if len(others) > 1:
        name = quote_text(header.names[candidates[0]])
        log.info(
            "%s: the names are in column %s; --label-field selects another", table.source_name, name
        )
    return [id_column, candidates[0]]


def _is_textual(cells: list[str]) -> bool:
    return 2 * sum(bool(_LETTER.search(cell)) for cell in cells) > sum(map(bool, cells))


def _count_matches(table: TableReader, find_rows: RowLookup) -> list[int]:
    """Return the number of distinct known ids in the sample of each column."""
    samples = map(table.header.get_sample_column, range(len(table.header.names)))
    return [int(np.sum(_find_id_rows(list(set(cells)), find_rows) >= 0)) for cells in samples]


def _find_id_column(table: TableReader, find_rows: RowLookup) -> int:
    """Return the first column with at least half as many known ids as the best column.

    Columns whose first cell is empty are skipped, since pandas writes row numbers in one.
    """
    header, counts = table.header, _count_matches(table, find_rows)
    first_row = header.names if header.has_names else header.sample[0]
    columns = [index for index, cell in enumerate(first_row) if cell]
    max_count = max(counts[index] for index in columns)
    return next(index for index in columns if 2 * counts[index] >= max_count)


def _find_id_rows(ids: list[str], find_rows: RowLookup) -> np.ndarray:
    """Look up `ids`, accepting `7.0` for `7`: pandas writes that if a column has missing values."""
    rows = find_rows(ids)
    float_indices = [index for index, id in enumerate(ids) if id.endswith(".0") and rows[index] < 0]
    rows[float_indices] = find_rows([ids[index][:-2] for index in float_indices])
    return rows


def _check_any_id_matches(table: TableReader, ids: list[str], rows: np.ndarray) -> None:
    if not (rows >= 0).any():
        example = f", such as {quote_text(ids[len(ids) // 2])}," if ids else ""
        raise FormatError(
            f"none of the ids in {table.source_name}{example} is in the model; give one per row, "
            "spelled as in training"
        )


def _build_no_names_error(table: TableReader) -> FormatError:
    return FormatError(f"{table.source_name} has no names; each row needs an id and then its name")
