"""The names of table outputs and the text of their cells. This module does not import pyarrow."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from fastw2v.errors import SettingError
from fastw2v.io.outputs import COMPRESSION_SUFFIXES, FileType, Output, StrPath

TABLE_FORMATS = ("csv", "tsv", "jsonl", "parquet")
# A spreadsheet evaluates a cell that starts with one of these, even in quotes, unless it is a
# number. Text that already looks escaped is escaped again, so that reading can undo it.
FORMULA_PATTERN = r"^'*[-+=@\t\r]"
NUMBER_PATTERN = r"^[-+][0-9]+(?:\.[0-9]+)?$"
# The only float32 whose shortest decimal gives an adjacent value when it is parsed as a float64.
_DOUBLE_ROUNDING_VALUE = np.uint32(0x15AE43FD).view(np.float32)


def detect_table_format(path: StrPath) -> str | None:
    """Return the member of `TABLE_FORMATS` that `path` ends in, before any compression suffix."""
    name = Path(Path(path).name.lower())
    suffix = Path(name.stem).suffix if name.suffix in COMPRESSION_SUFFIXES else name.suffix
    return suffix[1:] if suffix[1:] in TABLE_FORMATS else None


def get_table_format(path: StrPath) -> str:
    """Return `detect_table_format(path)`, or raise SettingError if that is None."""
    if format := detect_table_format(path):
        return format
    raise SettingError(f"the name of a table must end in .csv, .tsv, .jsonl or .parquet: {path}")


def create_table_output(path: StrPath, force: bool = False) -> Output:
    """Return the output for a table of results, which the caller locks before any work."""
    get_table_format(path)
    return Output(path, FileType("table"), force)


def format_rows(block: np.ndarray, separator: bytes = b" ") -> list[memoryview]:
    """Format each row of the contiguous float32 `block` with the fewest digits that round-trip."""
    import orjson

    text = np.frombuffer(orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    # Commas become separators; arithmetic is several times as fast as bytes.replace. It is done
    # in place, and the rows are views, since fresh memory for each copy costs page faults.
    comma_offsets = (text == ord(",")).view(np.uint8)
    comma_offsets *= np.uint8(ord(",") - ord(separator))
    translated = np.subtract(text, comma_offsets, out=comma_offsets).data
    ends = pairwise([-1, *np.flatnonzero(text == ord("]"))[:-1].tolist()])
    lines = [translated[previous_end + len("],[") : end] for previous_end, end in ends]
    needs_fallback = ~np.isfinite(block) | (
        np.abs(block) == _DOUBLE_ROUNDING_VALUE
    )  # JSON has no NaN
    for row in np.flatnonzero(needs_fallback.any(axis=1)):
        lines[row] = memoryview(separator.join(b"%#.9g" % value for value in block[row]))
    return lines
