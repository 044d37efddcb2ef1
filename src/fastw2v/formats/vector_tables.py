"""Vectors as a table for pandas, DuckDB or a spreadsheet: CSV, TSV, JSONL and Parquet.

CSV and TSV have the columns `word`, `dim_0`, `dim_1` and so on; the others `word` and `vector`.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice
from typing import Any

import numpy as np

from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats.rows import MatrixBuilder, Rows, decode_utf8, iter_chunks
from fastw2v.io.inputs import InputStream, is_regular_file
from fastw2v.io.outputs import StrPath
from fastw2v.tables.outputs import FORMULA_PATTERN, NUMBER_PATTERN

TABLE_SIGNATURES = {
    "csv": rb'"?word"?,dim_0[,\r\n]',
    "tsv": rb'"?word"?\tdim_0[\t\r\n]',
    "jsonl": rb'\{"word": ?".*", ?"vector": ?\[',
    "parquet": rb"PAR1[\x00-\x1f]",
}

_WRITE_BATCH_VALUES = 1 << 20
_READ_BATCH_ROWS = 1024


def is_table_word(word: str) -> bool:
    """Return whether `word` is valid UTF-8 without NUL, at which pandas ends a field."""
    return not re.search("[\0\ud800-\udfff]", word)


def _is_formula(word: str) -> bool:
    return bool(re.match(FORMULA_PATTERN, word)) and not re.fullmatch(NUMBER_PATTERN, word)


def write_vector_table(
    path: StrPath, words: Sequence[str], matrix: np.ndarray, format: str
) -> None:
    from fastw2v.tables.writer import write_table

    def iter_batches() -> Iterator[dict[str, Any]]:
        batch_rows = max(1, _WRITE_BATCH_VALUES // matrix.shape[1])
        for start in range(0, len(words), batch_rows):
            rows = slice(start, start + batch_rows)
            if format == "jsonl" and not (is_finite := np.isfinite(matrix[rows]).all(axis=1)).all():
                word = quote_text(words[start + int(is_finite.argmin())])
                raise FormatError(
                    f"JSON cannot store the vector of {word}, which is not finite; "
                    "use --format parquet"
                )
            yield {"word": words[rows], "vector": matrix[rows]}

    write_table(path, iter_batches(), format)


def read_csv(stream: InputStream, head: bytes, limit: int | None, delimiter: str) -> Rows:
    def parse_rows() -> Iterator[tuple[str, Any]]:
        records = csv.reader(map(decode_utf8, _iter_lines(stream, head)), delimiter=delimiter)
        for word, *values in islice(filter(any, records), 1, None):
            is_escaped = delimiter == "," and word.startswith("'") and _is_formula(word[1:])
            yield word[1:] if is_escaped else word, values

    return _collect_rows(stream, parse_rows(), limit)


def read_jsonl(stream: InputStream, head: bytes, limit: int | None) -> Rows:
    records = map(json.loads, filter(bytes.strip, _iter_lines(stream, head)))
    return _collect_rows(stream, ((row["word"], row["vector"]) for row in records), limit)


def read_parquet(stream: InputStream, head: bytes, limit: int | None) -> Rows:
    import pyarrow.parquet

    source: str | io.BytesIO = stream.source_name
    if not is_regular_file(stream):
        source = io.BytesIO(b"".join(iter_chunks(head, stream)))

    def parse_rows() -> Iterator[tuple[str, Any]]:
        with pyarrow.parquet.ParquetFile(source) as file:
            for batch in file.iter_batches(_READ_BATCH_ROWS, columns=["word", "vector"]):
                vectors = batch["vector"].to_numpy(zero_copy_only=False)
                yield from zip(batch["word"].to_pylist(), vectors, strict=True)

    return _collect_rows(stream, parse_rows(), limit)


def _iter_lines(stream: InputStream, head: bytes) -> Iterator[bytes]:
    yield from io.BytesIO(head + stream.readline())
    yield from stream


def _collect_rows(stream: InputStream, rows: Iterable[tuple[str, Any]], limit: int | None) -> Rows:
    """Build a matrix from up to `limit` `(word, values)` pairs; errors name the failing row."""
    builder, dim, row_count = None, 0, 0

    def validate_rows() -> Iterator[tuple[str, np.ndarray]]:
        nonlocal dim, row_count
        for word, values in islice(rows, limit):
            vector = np.asarray(values, np.float32)
            dim = dim or vector.size
            if not (isinstance(word, str) and dim and vector.shape == (dim,)):
                raise ValueError(f"expected a word and {dim or 'some'} values")
            row_count += 1
            yield word, vector

    try:
        for batch in batched(validate_rows(), _READ_BATCH_ROWS, strict=False):
            words, vectors = zip(*batch, strict=True)
            builder = builder or MatrixBuilder(stream, None, dim, limit)
            builder.append_rows(list(words), np.array(vectors))
    except (ValueError, TypeError, KeyError, OSError, csv.Error) as error:
        raise FormatError(
            f"{stream.source_name}, row {row_count + 1:,}: not a table of words and vectors, or "
            f"truncated ({error!s:.100})"
        ) from error
    return builder.build_result() if builder else ([], np.empty((0, 0), np.float32))
