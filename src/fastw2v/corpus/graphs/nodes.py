"""Converting an edge table's node columns to token ids."""

import logging
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings
from fastw2v.corpus.graphs.cells import parse_integers, serialize_rows, view_cells
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.errors import CorpusError
from fastw2v.tables.values import ELEMENT_END, NULL_MARKERS, create_text_array, to_strings, to_text
from fastw2v.tokenizers.compiled import TOKEN_END_BYTE
from fastw2v.tokenizers.registry import encode_utf8, normalize_text

log = logging.getLogger(__name__)

# Integers up to this index an array of ids, of at most 80 MB, which is faster than hashing them.
_MAX_INDEXED_NUMBER = 1 << 24
_TOKEN_END = bytes([TOKEN_END_BYTE])
_DIGITS = b"0123456789" + _TOKEN_END
_PRINTABLE_ASCII = bytes(range(ord("!"), ord("~") + 1)) + _TOKEN_END
_SPLIT_NUMBER = r"^[0-9.]+( +[0-9.]+)+$"
_INTEGRAL_FLOAT = re.compile(r"(-?[0-9]+)\.0+")


class NodeInterner:
    """Assigns ids in `table` to the cells of one file, in order of first occurrence."""

    def __init__(self, settings: TextSettings, numeric_sides: list[bool]) -> None:
        """`numeric_sides` says, for both columns, whether the first rows hold only numbers."""
        self.table = TokenTable()
        self._has_raw_bytes = settings.encoding_errors == "surrogateescape"
        self._numeric_sides = numeric_sides
        self._ids_by_number = np.zeros(0, np.int32)

    def intern_pairs(self, columns: list[pa.Array], locate_row: Callable[[int], str]) -> np.ndarray:
        """Return the (rows, 2) ids of two `columns`, or raise CorpusError for an invalid cell."""
        if (numbers := _extract_numbers(columns)) is not None:
            return self._intern_numbers(numbers).reshape(-1, 2)
        columns = list(map(to_text, columns))
        for column, is_numeric in zip(columns, self._numeric_sides, strict=True):
            _check_cells(column, is_numeric, locate_row)
        if self._has_raw_bytes:
            columns = [pa.array(map(encode_utf8, to_strings(c)), pa.binary()) for c in columns]
        if len(ids := self.table.intern_tokens(serialize_rows(*columns))) != 2 * len(columns[0]):
            sizes = np.column_stack([pc.binary_length(column) for column in columns])
            row, side = np.argwhere((sizes == 0) | (sizes > MAX_TOKEN_BYTES))[0]
            if sizes[row, side]:
                problem = f"a node's name has over {MAX_TOKEN_BYTES:,} bytes; shorten it"
                raise CorpusError(f"{locate_row(row)}: {problem}")
            raise _build_missing_node_error(locate_row(row), "")
        return ids.reshape(-1, 2)

    def _intern_numbers(self, numbers: np.ndarray) -> np.ndarray:
        """Return the ids of `numbers`, hashing the names of only those that are new."""
        if (size := int(numbers.max()) + 1) > len(self._ids_by_number):
            self._ids_by_number.resize(size + size // 4, refcheck=False)
        ids = self._ids_by_number.take(numbers)
        if len(new_indices := np.flatnonzero(ids == LINE_ID)):
            new_numbers = numbers[new_indices]
            array = pa.Array.from_buffers(
                pa.int64(), len(new_numbers), [None, pa.py_buffer(new_numbers)]
            )
            # An empty cell is not a token.
            token_bytes = serialize_rows(to_text(array), pa.nulls(len(array), pa.string()))
            ids[new_indices] = self.table.intern_tokens(token_bytes)
            self._ids_by_number[new_numbers] = ids[new_indices]
        return ids


def _extract_numbers(columns: list[pa.Array]) -> np.ndarray | None:
    """Return the cells row by row, if all are integers from 0 to `_MAX_INDEXED_NUMBER`."""
    numbers = np.empty((len(columns[0]), 2), np.int64)
    for side, column in enumerate(columns):
        if pa.types.is_integer(column.type) and not column.null_count:
            numbers[:, side] = np.from_dlpack(column)
        elif column.type != pa.string() or not parse_integers(view_cells(column), numbers[:, side]):
            return None
    return numbers.ravel() if numbers.view(np.uint64).max() <= _MAX_INDEXED_NUMBER else None


def _check_cells(column: pa.Array, is_numeric: bool, locate_row: Callable[[int], str]) -> None:
    """Raise CorpusError if `column` has a list, a blank cell, or a missing or split number."""
    data = view_cells(column).data
    if data.min(initial=255) <= ord(" "):
        if ord(ELEMENT_END) in data:
            row = _find_first(pc.match_substring(column, ELEMENT_END))
            raise CorpusError(
                f"{locate_row(row)}: a node column holds a list, as in an adjacency list; "
                "write one row for each edge"
            )
        if (row := _find_first(pc.ascii_is_space(column))) >= 0:
            raise _build_missing_node_error(locate_row(row), "")
        if (
            is_numeric
            and (row := _find_first(pc.match_substring_regex(column, _SPLIT_NUMBER))) >= 0
        ):
            raise CorpusError(
                f"{locate_row(row)}: the node {column[row].as_py()!r:.60} is several numbers; "
                "if spaces separate columns too, give --delimiter ' '"
            )
    if is_numeric and data.max(initial=0) > ord("9"):
        row = _find_first(pc.is_in(column, create_text_array(list(NULL_MARKERS))))
        if row >= 0:
            raise _build_missing_node_error(locate_row(row), column[row].as_py())


def _find_first(mask: pa.Array) -> int:
    """Return the index of the first true value in `mask`, or -1."""
    return pc.indices_nonzero(mask)[0].as_py() if mask.true_count else -1


def _build_missing_node_error(location: str, marker: str) -> CorpusError:
    return CorpusError(
        f"{location}: a node is missing{f' ({marker})' if marker else ''}; "
        f"fill it in, or skip such rows with --where 'COLUMN!={marker}'"
    )


def normalize_node_names(
    table: TokenTable, source_name: str, settings: TextSettings
) -> list[str] | None:
    """Return the tokens for the cells in `table`, in id order, or None if they are the cells.

    Working on distinct cells keeps this off the path that each row takes.
    """
    mask = table.create_token_mask()
    data = b"".join([_TOKEN_END, *table.iter_token_bytes(mask)])
    if not data.translate(None, _DIGITS):
        return None
    if markers := [text for text in NULL_MARKERS if text.encode().join([_TOKEN_END] * 2) in data]:
        log.warning(
            "%s: %r is read as a node; if it is a missing value, give --where 'COLUMN!=%s'",
            *(source_name, markers[0], markers[0]),
        )
    if not (settings.lowercase or b".0" in data or data.translate(None, _PRINTABLE_ASCII)):
        return None
    names = ["_".join(normalize_text(cell, settings).split()) for cell in table.iter_words(mask)]
    # pandas writes 12 as 12.0 in a column with missing values. Beside 1.5, 1.0 is a name.
    has_fractions = re.search(rb"\xff[0-9]+\.0*[1-9]", data) if b".0" in data else True
    if settings.reader_version != 1 and not has_fractions and any(map(str.isdecimal, names)):
        names = [match[1] if (match := _INTEGRAL_FLOAT.fullmatch(name)) else name for name in names]
    return list(map(str.lower, names)) if settings.lowercase else names
