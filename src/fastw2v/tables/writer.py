"""The table writer: batches of named columns to CSV, TSV, JSONL or Parquet."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.escapes import escape_text, quote_text
from fastw2v.io.outputs import StrPath, open_output
from fastw2v.tables.outputs import FORMULA_PATTERN, NUMBER_PATTERN, format_rows, get_table_format
from fastw2v.tables.values import get_bytes

log = logging.getLogger(__name__)

# A column is a list, a NumPy array or an Arrow array. None is a missing value.
type Batch = Mapping[str, Any]

_NEEDS_QUOTES = r'[",\t\r\n]|^\s|\s$|^$'
_NEEDS_JSON_ESCAPES = r'["\\\x00-\x1f]'
_TEXT_BLOCK_BYTES = 1 << 20  # of Arrow data per formatting step, which bounds the memory for text
_ROW_GROUP_BYTES = 1 << 25


def write_table(output: StrPath, batches: Iterable[Batch], format: str | None = None) -> None:
    """Write `batches` atomically, in `format` or else the format that the suffix implies.

    The first batch, which may be empty, defines the columns. In CSV and TSV a float matrix becomes
    the columns `dim_0`, `dim_1` and so on, and a list becomes a JSON array.
    """
    format = format or get_table_format(output)
    tables = _convert_batches(batches, output)
    with open_output(output) as stream:
        if (first_table := next(tables, None)) is None:
            return
        tables = chain([first_table], tables)
        if format == "parquet":
            _write_parquet(stream, first_table.schema, tables)
        elif format == "jsonl":
            for block in _split_tables(tables):
                _write_json_lines(stream, block)
        else:
            delimiter = "," if format == "csv" else "\t"
            stream.write(_format_header(first_table.schema, delimiter))
            blocks = _split_tables(tables)
            for block in _escape_formulas(blocks, output) if format == "csv" else blocks:
                cells = [_format_delimited_column(column, delimiter) for column in block.columns]
                _write_lines(stream, [pc.binary_join_element_wise(*cells, delimiter), "\n"])


def _convert_batches(batches: Iterable[Batch], output: StrPath) -> Iterator[pa.Table]:
    """Yield each batch as an Arrow table with the schema of the first."""
    schema, has_warned = None, False
    for batch in batches:
        columns = {}
        for name, values in batch.items():
            try:
                columns[name] = _convert_column(values)
            except UnicodeEncodeError as error:
                if not has_warned:
                    word = quote_text(error.object)
                    log.warning("%s: escaped bytes that are not UTF-8, as in %s", output, word)
                columns[name], has_warned = pa.array(_escape_surrogates(values)), True
        table = pa.table(columns)
        schema = schema or table.schema
        yield table.cast(schema)


def _convert_column(values: Any) -> pa.Array:
    if isinstance(values, np.ndarray) and values.ndim == 2 and values.dtype.kind == "f":
        flat_values = np.ascontiguousarray(values, np.float32).ravel()
        return pa.FixedSizeListArray.from_arrays(flat_values, values.shape[1])
    array = pa.array(values if isinstance(values, np.ndarray | pa.Array) else list(values))
    if array.type == pa.list_(pa.null()):
        return array.cast(pa.list_(pa.string()))
    is_text = array.type in (pa.null(), pa.large_string()) or pa.types.is_dictionary(array.type)
    return array.cast(pa.string()) if is_text else array


def _escape_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return escape_text(value) if any("\ud800" <= c <= "\udfff" for c in value) else value
    return None if value is None else list(map(_escape_surrogates, value))


def _write_parquet(stream: BinaryIO, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(stream, schema) as writer:
        row_group, size = [schema.empty_table()], 0
        for table in tables:
            row_group.append(table)
            if (size := size + table.nbytes) >= _ROW_GROUP_BYTES:
                writer.write_table(pa.concat_tables(row_group))
                row_group, size = [], 0
        if row_group:
            writer.write_table(pa.concat_tables(row_group))


def _split_tables(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    for table in filter(len, tables):
        yield from table.to_batches(1 + _TEXT_BLOCK_BYTES * len(table) // (table.nbytes + 1))


def _escape_formulas(blocks: Iterable[pa.RecordBatch], output: StrPath) -> Iterator[pa.RecordBatch]:
    """Prefix `'` to the text that a spreadsheet would evaluate, and warn once."""
    formula_count, example = 0, ""
    for block in blocks:
        columns = block.columns
        for index, column in enumerate(columns):
            if column.type != pa.string():
                continue
            if (is_formula := pc.match_substring_regex(column, FORMULA_PATTERN)).true_count:
                is_formula = pc.and_not(
                    is_formula, pc.match_substring_regex(column, NUMBER_PATTERN)
                )
            if is_formula.true_count:
                formula_count += is_formula.true_count
                example = example or column.filter(is_formula)[0].as_py()
                columns[index] = pc.if_else(is_formula, _concatenate("'", column), column)
        yield pa.record_batch(columns, schema=block.schema)
    if formula_count:
        log.warning(
            "%s: prefixed ' to words that a spreadsheet would evaluate (%d, such as %s); "
            "TSV, JSONL and Parquet keep them unchanged",
            output,
            formula_count,
            quote_text(example),
        )


def _format_header(schema: pa.Schema, delimiter: str) -> bytes:
    names: list[str] = []
    for field in schema:
        if pa.types.is_fixed_size_list(field.type):
            names += (f"dim_{index}" for index in range(field.type.list_size))
        elif pa.types.is_primitive(field.type) and field.name.isidentifier():
            names.append(field.name)
        else:  # DuckDB recognizes quoting only if it occurs in the first rows
            names.append('"' + field.name.replace('"', '""') + '"')
    return (delimiter.join(names) + "\n").encode()


def _format_delimited_column(column: pa.Array, delimiter: str) -> pa.Array:
    if pa.types.is_fixed_size_list(column.type):
        return _format_matrix(column, delimiter)
    if pa.types.is_primitive(column.type):
        return column.cast(pa.string()).fill_null("")
    text = column if column.type == pa.string() else _format_json_column(column)
    if (needs_quotes := pc.match_substring_regex(text, _NEEDS_QUOTES)).true_count:
        quoted = _concatenate('"', pc.replace_substring(text, '"', '""'), '"')
        text = pc.if_else(needs_quotes, quoted, text)
    return text.fill_null("")


def _write_json_lines(stream: BinaryIO, block: pa.RecordBatch) -> None:
    parts: list[Any] = []
    for name, column in zip(block.column_names, block.columns, strict=True):
        key = orjson.dumps(name).decode()
        parts += f"{',' if parts else '{'}{key}:", _format_json_column(column).fill_null("null")
    _write_lines(stream, [*parts, "}\n"])


def _format_json_column(column: pa.Array) -> pa.Array:
    if pa.types.is_fixed_size_list(column.type) and not pc.is_finite(column.flatten()).false_count:
        return _concatenate("[", _format_matrix(column, ","), "]")
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_finite(column), column.cast(pa.string()), None)
    if pa.types.is_integer(column.type):
        return column.cast(pa.string())
    if (
        column.type == pa.string()
        and not pc.match_substring_regex(column, _NEEDS_JSON_ESCAPES).true_count
    ):
        return _concatenate('"', column, '"')
    values = (None if value is None else orjson.dumps(value) for value in column.to_pylist())
    return pa.array(values, pa.string())


def _format_matrix(column: pa.Array, separator: str) -> pa.Array:
    matrix = column.flatten().to_numpy().reshape(len(column), -1)
    return pa.array(map(bytes, format_rows(matrix, separator.encode())), pa.string())


def _concatenate(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def _write_lines(stream: BinaryIO, parts: list[Any]) -> None:
    stream.write(get_bytes(_concatenate(*parts)))
