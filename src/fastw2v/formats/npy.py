"""A NumPy matrix, memory-mapped, with its words in a JSON list next to it.

Two files cannot be replaced atomically. So the matrix file also ends with the word list, which
NumPy ignores, and the old list is unlinked before the new matrix is committed. After an interrupted
write the matrix still loads, and any list next to it matches it.
"""

import io
import json
import logging
import os
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Literal

import numpy as np

from fastw2v.errors import FormatError
from fastw2v.formats.rows import Rows, iter_chunks, iter_row_blocks
from fastw2v.io.decoding import decode_chunks
from fastw2v.io.inputs import InputStream, is_regular_file
from fastw2v.io.outputs import FileType, Output, StrPath, open_output

log = logging.getLogger(__name__)

_WORD_LIST_FILE_TYPE = FileType("word list")


def _get_word_list_path(matrix_path: StrPath, suffix: str = ".words.json") -> Path:
    return Path(str(matrix_path).removesuffix(".npy") + suffix)


def create_word_list_outputs(matrix_path: StrPath, force: bool) -> tuple[Output, ...]:
    """Return the word list's output and, for a symlink, that of a list next to its target."""
    file_type = _WORD_LIST_FILE_TYPE._replace(verify=partial(_is_embedded_list, Path(matrix_path)))
    paths = [_get_word_list_path(matrix_path)]
    target_list = _get_word_list_path(os.path.realpath(matrix_path))
    if target_list.is_file() and target_list.resolve() != paths[0].resolve():
        paths.append(target_list)
    return tuple(Output(path, file_type, force, unlinks_first=True) for path in paths)


def _is_embedded_list(matrix_path: Path, list_path: Path) -> bool:
    """Return whether the file `matrix_path` ends with a copy of `list_path`."""
    with matrix_path.open("rb") as file:
        file.seek(-list_path.stat().st_size, os.SEEK_END)
        return file.read() == list_path.read_bytes()


def write_npy_header(stream: IO[bytes], dtype: str, shape: tuple[int, ...]) -> None:
    """Write a version 1.0 header. NumPy pads it, so its size is independent of `shape[0]`."""
    header = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)


def write_npy(
    output: Output, words: Sequence[str], matrix: np.ndarray, dtype: str = "float32"
) -> None:
    """Write `matrix` as `dtype`, and `words` to the output's word lists; a stream has none."""
    stored_dtype = np.dtype(dtype).newbyteorder("<")
    text = json.dumps(list(words), ensure_ascii=False, separators=(",\n", ":")) + "\n"
    word_list = text.encode("utf-8", "backslashreplace")  # escapes surrogates as JSON does
    with open_output(output) as stream:
        for companion in output.companions:
            if companion.file_type.name == _WORD_LIST_FILE_TYPE.name:
                with open_output(companion) as list_file:
                    list_file.write(word_list)
        write_npy_header(stream, stored_dtype.str, matrix.shape)
        for block in iter_converted_blocks(words, matrix, stored_dtype):
            stream.write(block.tobytes())
        stream.write(word_list)


def iter_converted_blocks(
    words: Sequence[str], matrix: np.ndarray, dtype: np.dtype
) -> Iterator[np.ndarray]:
    """Yield blocks of `matrix` as `dtype`. Raise for an overflow, and warn about underflows."""
    underflow_count = 0
    for _, block in iter_row_blocks(words, matrix):
        if block.itemsize > dtype.itemsize:
            peaks = np.abs(block).max(axis=1)
            underflows = (peaks > 0) & (peaks < np.finfo(dtype).smallest_normal)
            underflow_count += int(np.count_nonzero(underflows))
        try:
            with np.errstate(over="raise"):
                converted = block.astype(dtype, copy=False)
        except FloatingPointError:
            raise FormatError(f"some values are too large for {dtype}; use float32") from None
        yield converted
    if underflow_count:
        log.warning(
            "%s of %s vectors underflow %s, and lose precision or become zeros; use float32",
            f"{underflow_count:,}",
            f"{len(words):,}",
            dtype,
        )


def read_npy(stream: InputStream, head: bytes, limit: int | None) -> Rows:
    source_name = stream.source_name
    (row_count, dim), order, dtype, start = _parse_header(head, source_name)
    if is_regular_file(stream):
        content = np.asarray(np.memmap(source_name, np.uint8, "r"))
    else:
        buffer = bytearray()
        for chunk in iter_chunks(head, stream):
            buffer += chunk
        content = np.frombuffer(buffer, np.uint8)
    row_bytes = dim * dtype.itemsize
    end = start + row_count * row_bytes
    if len(content) < end:
        raise FormatError(
            f"{source_name} is truncated in row {(len(content) - start) // row_bytes + 1:,} of "
            f"{row_count:,}; copy or download it again"
        )
    words = _read_word_list(source_name, content[end:].tobytes(), row_count)
    matrix = content[start:end].view(dtype).reshape(row_count, dim, order=order)
    del words[limit or len(words) :]
    return words, matrix[:limit]


def _parse_header(
    head: bytes, source_name: str
) -> tuple[tuple[int, ...], Literal["C", "F"], np.dtype, int]:
    """Return the shape, the memory order, the dtype and the offset of the values."""
    file = io.BytesIO(head)
    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    except Exception as error:  # NumPy propagates its tokenizer's exceptions
        raise FormatError(f"{source_name} has a corrupt NumPy header; copy it again") from error
    if len(shape) != 2 or min(shape) < 1 or dtype.kind != "f":
        raise FormatError(
            f"{source_name} contains a NumPy array of {dtype} with shape {shape}; "
            "expected a matrix of floats with one row per word"
        )
    return shape, "F" if is_fortran else "C", dtype, file.tell()


def _read_word_list(matrix_path: str, embedded_list: bytes, row_count: int) -> list[str]:
    """Return the words in `embedded_list` or, for another program's matrix, in a separate file."""
    json_path = _get_word_list_path(matrix_path)
    text_path = _get_word_list_path(matrix_path, ".words.txt")
    external_list = json_path.read_bytes() if json_path.is_file() else None
    source: StrPath
    if embedded_list:
        source, words = matrix_path, _parse_word_list(embedded_list, matrix_path)
        is_different = external_list is not None and external_list != embedded_list
        if is_different and _parse_word_list(external_list or b"", json_path) != words:
            raise FormatError(
                f"{json_path} does not match the words that {matrix_path} was saved with; "
                "remove it to use those"
            )
    elif external_list:
        source, words = json_path, _parse_word_list(external_list, json_path)
    elif text_path.is_file():
        texts = decode_chunks([text_path.read_bytes()], str(text_path), errors="surrogateescape")
        source, words = text_path, "".join(texts).split("\n")[:-1]
    else:
        raise FormatError(
            f"{matrix_path} is a NumPy matrix with no words; list them in {text_path}, one per line"
        )
    if len(words) != row_count:
        raise FormatError(
            f"{source} lists {len(words):,} words for {matrix_path}'s {row_count:,} rows"
        )
    return words


def _parse_word_list(content: bytes, source: StrPath) -> list[str]:
    try:
        words = json.loads(content)
    except ValueError, RecursionError:
        words = None
    if not isinstance(words, list) or set(map(type, words)) - {str}:
        raise FormatError(f"the word list in {source} is truncated or corrupt; copy it again")
    return words
