"""Reading JSONL files, which have one JSON object per line."""

import io
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from typing import Any

import orjson
import pyarrow as pa
from pyarrow import json as arrow_json

from fastw2v.errors import TableError
from fastw2v.tables.base import (
    MAX_RECORD_BYTES,
    SAMPLE_ROWS,
    Batch,
    Header,
    TableReader,
    count_lines,
    match_column,
)
from fastw2v.tables.values import create_text_array, format_value, get_nested_value, to_text

type KeyPath = tuple[str, ...]

_SURROGATE = re.compile("[\ud800-\udfff]")
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_MAX_PATH_DEPTH = 16


class JsonLinesReader(TableReader):
    format = "JSONL"
    _paths: list[KeyPath]

    @cached_property
    def _blocks(self) -> tuple[list[tuple[bytes, int]], Iterator[tuple[bytes, int]]]:
        """The blocks that were read to find the keys, and an iterator over the rest."""
        return [], self._iter_line_blocks()

    def _detect_header(self, names: Sequence[str], dialect_options: dict[str, Any]) -> Header:
        """Collect keys until all `names` have occurred, since a record may omit any key."""
        buffered, remaining = self._blocks
        paths: dict[KeyPath, None] = {}
        sample: list[dict[str, Any]] = []
        size = 0
        for index, (block, line_number) in enumerate(chain(buffered.copy(), remaining)):
            buffered[index : index + 1] = [(block, line_number)]
            for record_index, (_, record) in enumerate(self._parse_lines(block, line_number)):
                if record_index == SAMPLE_ROWS and _has_paths(names, paths):
                    break
                paths |= dict.fromkeys(_list_paths(record, ()))
                sample += [record] * (len(sample) < SAMPLE_ROWS)
            if _has_paths(names, paths) or (size := size + len(block)) > MAX_RECORD_BYTES:
                break
        self._paths = sorted(paths, key=lambda path: len(path) > 1)
        keys = [path[0] for path in self._paths if len(path) == 1]
        rows = [[_format_scalar(record.get(key)) for key in keys] for record in sample]
        return Header([".".join(path) for path in self._paths], rows)

    def _read_batches(self, indices: list[int]) -> Iterator[Batch]:
        paths = [self._paths[index] for index in indices]
        for block, line_number in chain(*self._blocks):
            columns = (
                _parse_text_columns(block, paths)
                or _parse_typed_columns(block, paths)
                or self._parse_columns(block, line_number, paths)
            )
            yield Batch(columns, partial(self._locate_row, block, line_number))

    def _locate_row(self, block: bytes, first_line: int, index: int) -> str:
        return f"{self.source_name}, line {list(self._parse_lines(block, first_line))[index][0]}"

    def _parse_columns(self, block: bytes, first_line: int, paths: list[KeyPath]) -> list[pa.Array]:
        columns: list[list[str]] = [[] for _ in paths]
        keeps_surrogates = self._settings.encoding_errors == "surrogateescape"
        pattern = re.compile("[\ud800-\udc7f\udd00-\udfff]") if keeps_surrogates else _SURROGATE
        for line_number, record in self._parse_lines(block, first_line):
            try:
                for path, column in zip(paths, columns, strict=True):
                    column.append(
                        pattern.sub("\ufffd", format_value(get_nested_value(record, path)))
                    )
            except (ValueError, RecursionError) as error:
                raise TableError(
                    f"{self.source_name}, line {line_number}: bad record ({error})"
                ) from error
        return list(map(create_text_array, columns))

    def _parse_lines(self, block: bytes, first_line: int) -> Iterator[tuple[int, dict[str, Any]]]:
        """Use Python's parser, which keeps big integers and accepts NaN and lone surrogates."""
        for line_number, data in enumerate(block.split(b"\n"), first_line):
            if not (line := data.decode(errors="surrogateescape").strip().lstrip("\ufeff")):
                continue
            try:
                if not isinstance(record := json.loads(line), dict):
                    raise ValueError(f"{line!r:.60} is not an object")
            except (ValueError, RecursionError) as error:
                cause = re.sub(r":? line 1 (column \d+).*", r" \1", str(error))
                raise TableError(
                    f"{self.source_name}, line {line_number}: bad record ({cause}).\nJSONL has one "
                    "whole object on each line; fix or remove this one"
                ) from error
            yield line_number, record


def _parse_text_columns(block: bytes, paths: list[KeyPath]) -> list[pa.Array] | None:
    """Parse `block` with pyarrow. Return None unless `paths` are top-level keys of strings."""
    if any(path[1:] for path in paths) or not block.startswith(b"{"):
        return None
    with suppress(ValueError):
        table = arrow_json.read_json(
            pa.py_buffer(block),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            arrow_json.ParseOptions(
                pa.schema([(key, pa.string()) for (key,) in paths]),
                unexpected_field_behavior="ignore",
            ),
        )
        table.validate(full=True)  # a lone surrogate is not UTF-8
        if len(table) == count_lines(block):
            return [to_text(column.chunk(0)) for column in table.columns]
    return None


def _parse_typed_columns(block: bytes, paths: list[KeyPath]) -> list[pa.Array] | None:
    """Parse `block` with orjson. Return None if it needs Python's parser, or is malformed."""
    with suppress(ValueError, AttributeError, RecursionError):
        records = list(map(orjson.loads, io.BytesIO(block)))
        columns = []
        for key, *nested_keys in paths:
            values = [record.get(key) for record in records]
            if nested_keys:
                values = [get_nested_value(value, tuple(nested_keys)) for value in values]
            if (types := set(map(type, values))) != {str}:
                # orjson rounds integers of over 64 bits.
                if types & {float, list} and b"0" * 19 in block.translate(_DIGITS_TO_ZERO):
                    return None
                values = list(map(format_value, values))
            columns.append(create_text_array(values))
        return columns
    return None


def _list_paths(value: Any, prefix: KeyPath) -> Iterator[KeyPath]:
    if isinstance(value, list):
        for element in value:
            if isinstance(element, dict):
                yield from _list_paths(element, prefix)
    elif isinstance(value, dict) and len(prefix) < _MAX_PATH_DEPTH:
        for key, child in value.items():
            yield (*prefix, key)
            yield from _list_paths(child, (*prefix, key))


def _has_paths(names: Sequence[str], paths: dict[KeyPath, None]) -> bool:
    return all(match_column(name, [".".join(path) for path in paths]) for name in names)


def _format_scalar(value: Any) -> str:
    return "" if isinstance(value, list | dict) else format_value(value)
