"""Kernels over the buffers of Arrow string arrays. They are faster than Arrow's functions."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fastw2v.jit.compile import inline, kernel
from fastw2v.tokenizers.compiled import TOKEN_END_BYTE

_MAX_DIGITS = 18  # fit in an int64
_ZERO = ord("0")


class Cells(NamedTuple):
    """Cell i is `data[offsets[i] : offsets[i + 1]]`."""

    offsets: np.ndarray
    data: np.ndarray


def view_cells(column: pa.Array) -> Cells:
    """Return read-only views of a string or binary `column`, without the bytes after its end."""
    _, offset_buffer, data_buffer = column.buffers()
    offsets = np.frombuffer(offset_buffer, np.uint32, len(column) + 1, 4 * column.offset)
    data = np.frombuffer(data_buffer or b"", np.uint8, offsets[-1])
    offsets.flags.writeable = data.flags.writeable = False  # so that kernels have one signature
    return Cells(offsets, data)


def serialize_rows(first: pa.Array, second: pa.Array) -> bytes:
    """Return the cells of two columns as token bytes, row by row."""
    columns = view_cells(first), view_cells(second)
    token_bytes = np.empty(sum(len(cells.data) for cells in columns) + 2 * len(first), np.uint8)
    return token_bytes[: _interleave_cells(*columns, token_bytes)].tobytes()


@kernel
def _interleave_cells(first: Cells, second: Cells, token_bytes: np.ndarray) -> int:
    end = 0
    for row in range(len(first.offsets) - 1):
        end = _append_cell(second, row, token_bytes, _append_cell(first, row, token_bytes, end))
    return end


@inline
def _append_cell(cells: Cells, row: int, token_bytes: np.ndarray, end: int) -> int:
    for offset in range(cells.offsets[row], cells.offsets[row + 1]):
        token_bytes[np.uint64(end)] = cells.data[np.uint64(offset)]
        end += 1
    token_bytes[np.uint64(end)] = TOKEN_END_BYTE
    return end + 1


@kernel
def parse_integers(cells: Cells, numbers: np.ndarray) -> bool:
    """Fill `numbers`, or return False if a cell is not the shortest spelling of a whole number."""
    for row in range(len(numbers)):
        start, stop = np.int64(cells.offsets[row]), np.int64(cells.offsets[row + 1])
        if not 0 < stop - start <= _MAX_DIGITS or (cells.data[start] == _ZERO and stop > start + 1):
            return False
        number = np.int64(0)
        for offset in range(start, stop):
            digit = np.int64(cells.data[np.uint64(offset)]) - _ZERO
            if not 0 <= digit <= 9:
                return False
            number = 10 * number + digit
        numbers[row] = number
    return True
