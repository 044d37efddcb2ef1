"""Opening a table in any format."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from fastw2v.config.corpus import SourceSettings
from fastw2v.errors import TableError
from fastw2v.io.inputs import InputStream, open_input, open_seekable
from fastw2v.system.paths import StrPath
from fastw2v.tables import base
from fastw2v.tables.base import TableReader
from fastw2v.tables.detection import detect_format


@contextmanager
def open_table(
    path: StrPath, settings: SourceSettings, temp_dir: StrPath | None = None, **decode_options: Any
) -> Iterator[TableReader]:
    """Yield a reader for a file, a pipe or `-`. `decode_options` are those of `decode_chunks`."""
    with open_input(path) as stream:
        head = stream.read(base.BATCH_BYTES)
        with _create_reader(stream, head, settings, temp_dir, decode_options) as reader:
            yield reader


def reject_table(stream: InputStream, head: bytes, settings: SourceSettings) -> NoReturn:
    """Raise TableError, listing the columns, for a table that is read without --field."""
    with _create_reader(stream, head, settings, None, {}) as reader:
        reader.read_header()
        raise TableError(
            f"{stream.source_name} is {reader.format}, not plain text; name the column to read "
            f"with --field.\n{reader.describe_columns()}"
        )


@contextmanager
def _create_reader(
    stream: InputStream,
    head: bytes,
    settings: SourceSettings,
    temp_dir: StrPath | None,
    decode_options: dict[str, Any],
) -> Iterator[TableReader]:
    match format := detect_format(head, settings.encoding):
        case "CSV":
            from fastw2v.tables.delimited import DelimitedReader

            yield DelimitedReader(stream, head, settings, **decode_options)
        case "JSONL":
            from fastw2v.tables.jsonl import JsonLinesReader

            yield JsonLinesReader(stream, head, settings, **decode_options)
        case "JSON":
            raise TableError(
                f"{stream.source_name} is one JSON array; write a record on each line, as "
                "`jq -c '.[]'` does"
            )
        case _:  # the metadata is at the end of the file
            from fastw2v.tables.columnar import ColumnarReader

            with open_seekable(stream, head, temp_dir or tempfile.gettempdir()) as file:
                yield ColumnarReader(stream, file, format, settings)
