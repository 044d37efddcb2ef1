"""Converting cells to text, ids and lists."""

import ast
import math
import re
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

# The text of a list has this control character after each element. It is whitespace to `split`.
ELEMENT_END = "\x1f"
NULL_MARKERS = (
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NULL",
    "null",
    "NaN",
    "nan",
    "None",
    "<NA>",
    "NaT",
    "\\N",
)

_NUMBER = re.compile(r"[-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")
_ELEMENT = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d++)?"""
_PRINTED_LIST = re.compile(rf"\[\s*+(?:(?:{_ELEMENT}|None|null|nan)(?:,\s*+|\s++|(?=\])))*+\]")


def format_value(value: Any) -> str:
    """Return a cell as text, which is empty if it is missing. Nested lists are flattened.

    An integral float becomes an integer, since a missing value converts an id column to float.
    """
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list):
        elements = filter(None, map(format_value, value))
        return "".join([text.removesuffix(ELEMENT_END) + ELEMENT_END for text in elements])
    if isinstance(value, dict | tuple):
        raise ValueError(f"{value!r:.60} is an object; name one of its keys, as in COLUMN.KEY")
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, Decimal):
        return text.rstrip("0").removesuffix(".") if "." in (text := f"{value:f}") else text
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def find_numeric_columns(rows: list[list[str]]) -> set[int]:
    """Return the indices of the columns of `rows` that hold only numbers and missing values."""
    cells_by_index: dict[int, list[str]] = {}
    for row in rows:
        for index, cell in enumerate(row):
            if cell and cell not in NULL_MARKERS:
                cells_by_index.setdefault(index, []).append(cell)
    return {index for index, cells in cells_by_index.items() if all(map(is_number, cells))}


def get_nested_value(value: Any, path: tuple[str, ...]) -> Any:
    """Return the value under the keys `path`, or a list of values where the path crosses a list."""
    if not path:
        return value
    if isinstance(value, list):
        return [get_nested_value(element, path) for element in value]
    return get_nested_value(value.get(path[0]), path[1:]) if isinstance(value, dict) else None


def split_list(text: str) -> list[str] | None:
    """Return the elements of a list, also as pandas, NumPy or JSON print it, or else None."""
    if text.endswith(ELEMENT_END):
        return text.split(ELEMENT_END)[:-1]
    if _PRINTED_LIST.fullmatch(text):
        with suppress(ValueError, SyntaxError):
            return list(map(_parse_element, re.findall(_ELEMENT, text)))
    return None


def _parse_element(text: str) -> str:
    if text[0] not in "'\"":
        return text.removesuffix(".0")
    if "\\" not in text:
        return text[1:-1]
    with suppress(ValueError):
        return orjson.loads(text)
    return ast.literal_eval(text)


def create_text_array(values: list[str]) -> pa.Array:
    """Return `values` as an Arrow array, keeping the bytes that surrogateescape left undecoded.

    `pyarrow.array`, like any call with a Python scalar, imports pandas if that is installed, which
    takes longer than reading most tables.
    """
    if (text := "".join(values)).isascii():
        data, sizes = text.encode(), list(map(len, values))
    else:
        encoded = [value.encode(errors="surrogateescape") for value in values]
        data, sizes = b"".join(encoded), list(map(len, encoded))
    offsets = np.cumsum([0, *sizes], dtype=np.int32)
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(data))


def join_columns(columns: list[pa.Array], separator: str, end: str = "") -> pa.Array:
    """Return the cells of each row of the text `columns`, joined by `separator`, and then `end`."""
    scalars = create_text_array([separator, end, ""])
    parts = [part for column in columns for part in (scalars[0], column)]
    return pc.binary_join_element_wise(*parts[1:], scalars[1], scalars[2])


def to_strings(column: pa.Array) -> list[str]:
    """Return the values of the text `column`; the inverse of `create_text_array`."""
    try:
        return column.to_pylist()
    except UnicodeDecodeError:
        return [data.decode(errors="surrogateescape") for data in column.view("binary").to_pylist()]


def get_bytes(column: pa.Array) -> bytes:
    """Return the concatenated values of the text `column`, which has no nulls."""
    _, offsets, data = column.buffers()
    start, stop = np.frombuffer(offsets, np.int32)[[column.offset, column.offset + len(column)]]
    return data[start:stop].to_pybytes() if start < stop else b""


def to_text(column: pa.Array) -> pa.Array:
    """Return `column` as strings without nulls, formatted as by `format_value`."""
    # Arrow formats integers faster than Python, and preserves nanoseconds in timestamps.
    if pa.types.is_integer(column.type) or pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    if column.type in (pa.string(), pa.large_string(), pa.string_view()):
        text = column.cast(pa.string())
        return pc.coalesce(text, create_text_array([""])[0]) if text.null_count else text
    return create_text_array(list(map(format_value, column.to_pylist())))


def is_missing(column: pa.Array) -> pa.Array:
    """Return the mask of the cells of the text `column` that are empty or in `NULL_MARKERS`."""
    return pc.is_in(column, create_text_array(["", *NULL_MARKERS]))


def normalize_ids(column: pa.Array) -> pa.Array:
    """Return the text `column` with `12` for `12.0`, which pandas writes if a value is missing."""
    if b".0" not in get_bytes(column.filter(pc.ends_with(column, "0"))):
        return column
    return pc.replace_substring_regex(column, r"^(-?[0-9]+)\.0+$", r"\1")
