"""Reading Parquet and Arrow files."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any

import pyarrow as pa
from pyarrow.parquet import ParquetFile

from fastw2v.config.corpus import SourceSettings
from fastw2v.errors import TableError
from fastw2v.io.inputs import InputStream
from fastw2v.tables.base import BATCH_BYTES, SAMPLE_ROWS, Batch, Header, TableReader
from fastw2v.tables.values import get_nested_value, to_strings, to_text

_READ_ERRORS = (pa.ArrowException, OSError, ValueError)
_BATCH_ROW_LIMITS = 16, 1 << 16


class ColumnarReader(TableReader):
    def __init__(
        self, stream: InputStream, file: IO[bytes], format: str, settings: SourceSettings
    ) -> None:
        super().__init__(stream, b"", settings)
        self.format, self._file, self._fraction_read = format, file, 0.0
        self._paths: list[tuple[str, ...]] = []

    @property
    def bytes_read(self) -> int:
        return int((self._stream.size or self._stream.bytes_read) * self._fraction_read)

    def _detect_header(self, names: Sequence[str], dialect_options: dict[str, Any]) -> Header:
        try:
            schema = self._open_file().schema
            schema = schema.to_arrow_schema() if self.format == "Parquet" else schema
        except _READ_ERRORS as error:
            raise TableError(f"{self.source_name} is cut off or corrupt: {error}") from error
        self._paths = [(name,) for name in schema.names]
        self._paths += [path for item in schema for path in _list_paths(item.type, (item.name,))]
        return Header([".".join(path) for path in self._paths], self._read_sample(schema))

    def _read_sample(self, schema: pa.Schema) -> list[list[str]]:
        """Return the first rows, with "" in the nested and binary columns."""
        indices = [
            index
            for index, item in enumerate(schema)
            if not (item.type.num_fields or item.type in (pa.binary(), pa.large_binary()))
        ]
        # A column that cannot be read is an error only once it is selected.
        with suppress(TableError):
            for batch in self._read_batches(indices, SAMPLE_ROWS):
                texts = (to_strings(to_text(column[:SAMPLE_ROWS])) for column in batch.columns)
                rows = (dict(zip(indices, row, strict=True)) for row in zip(*texts, strict=True))
                return [[row.get(index, "") for index in range(len(schema))] for row in rows]
            return []
        return [[""] * len(schema)]

    def _open_file(self) -> Any:
        self._file.seek(0)
        if self.format == "Parquet":
            return ParquetFile(self._file, buffer_size=BATCH_BYTES, pre_buffer=False)
        is_stream = self._file.read(6) != b"ARROW1"
        self._file.seek(0)
        return pa.ipc.open_stream(self._file) if is_stream else pa.ipc.open_file(self._file)

    def _read_batches(self, indices: list[int], batch_rows: int | None = None) -> Iterator[Batch]:
        paths, row_count = [self._paths[index] for index in indices], 0
        try:
            for batch in self._iter_record_batches({path[0] for path in paths}, batch_rows):
                if paths and len(batch):
                    columns = [_extract_column(batch[path[0]], path[1:]) for path in paths]
                    yield Batch(columns, partial(self._locate_row, row_count))
                    row_count += len(batch)
        except _READ_ERRORS as error:
            cause = " ".join(str(error).split())
            raise TableError(f"{self.source_name}, from record {row_count + 1}: {cause}") from error

    def _locate_row(self, first_row: int, index: int) -> str:
        return f"{self.source_name}, record {first_row + index + 1}"

    def _iter_record_batches(self, names: set[str], batch_rows: int | None) -> Iterator[Any]:
        size, file = self._file.seek(0, 2), self._open_file()
        if self.format == "Parquet":
            row_count, (low, high) = file.metadata.num_rows, _BATCH_ROW_LIMITS
            batch_rows = batch_rows or min(max(BATCH_BYTES * row_count // size // 2, low), high)
            self._fraction_read = 0
            for batch in file.iter_batches(batch_rows, columns=list(names), use_threads=False):
                self._fraction_read += len(batch) / row_count
                yield batch
            return
        is_stream = not hasattr(file, "get_batch")
        for batch in file if is_stream else map(file.get_batch, range(file.num_record_batches)):
            self._fraction_read = self._file.tell() / size
            batch_rows = 1 + BATCH_BYTES * len(batch) // (batch.nbytes + 1)
            yield from pa.table(batch).to_batches(batch_rows)


def _list_paths(data_type: pa.DataType, prefix: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """Yield the paths of the struct fields within `data_type`, at any depth."""
    for child in map(data_type.field, range(data_type.num_fields)):
        if is_struct := pa.types.is_struct(data_type):
            yield (*prefix, child.name)
        if not pa.types.is_map(data_type):
            yield from _list_paths(child.type, (*prefix, child.name) if is_struct else prefix)


def _extract_column(column: pa.Array, path: tuple[str, ...]) -> pa.Array:
    """Return the values under `path` as numbers, or else as text."""
    if path:
        column = pa.array([get_nested_value(value, path) for value in column.to_pylist()])
    is_number = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    return column if is_number else to_text(column)
