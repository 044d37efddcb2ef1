"""The container of model files, companions and checkpoints: an uncompressed zip of JSON and npy.

Methods take member names without the `.npy` suffix for arrays, and with `.json` for JSON. Nothing
is pickled.
"""

import io
import json
import math
import mmap
import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, cast
from zipfile import BadZipFile, ZipFile, ZipInfo

import numpy as np

from fastw2v.formats.npy import write_npy_header
from fastw2v.io.inputs import detect_compression

_BLOCK_VALUES = 1 << 18
_LOCAL_HEADER = struct.Struct("<26x2H")  # ends with the lengths of the name and the extra field
_ZIP64_FIELD_BYTES = 20  # in a local header
_PADDING_FIELD = struct.Struct("<2H")  # the id and the length of an extra field that readers skip
_PADDING_FIELD_ID = 0xD935  # as in zipalign
_ALIGNMENT = 64  # NumPy copies an unaligned matrix before each BLAS call


class ArchiveWriter(ZipFile):
    """Writes members with the fixed date of a bare `ZipInfo`, so the bytes are reproducible.

    Without `can_seek`, sizes follow their members, so `stream` may compress or be in append mode.
    """

    def __init__(self, stream: IO[bytes], can_seek: bool = True) -> None:
        sequential = SimpleNamespace(write=stream.write, flush=stream.flush)
        super().__init__(stream if can_seek else cast(IO[bytes], sequential), "w")

    def open_member(self, name: str) -> IO[bytes]:
        """Open a new member of any size, whose content starts at a multiple of `_ALIGNMENT`."""
        entry = ZipInfo(name)
        header_size = _LOCAL_HEADER.size + len(name.encode()) + _ZIP64_FIELD_BYTES
        padding = -(self.start_dir + header_size + _PADDING_FIELD.size) % _ALIGNMENT
        entry.extra = _PADDING_FIELD.pack(_PADDING_FIELD_ID, padding) + bytes(padding)
        return self.open(entry, "w", force_zip64=True)

    def write_json(self, name: str, value: Any, indent: int | None = None) -> None:
        self.writestr(ZipInfo(name), json.dumps(value, indent=indent))

    def write_json_batches(self, name: str, batches: Iterable[Sequence[str]]) -> None:
        """Write the items of all `batches` as one JSON list, without building it in memory."""
        with self.open_member(name) as member:
            for index, batch in enumerate(batches):
                member.write((("," if index else "[") + json.dumps(batch)[1:-1]).encode())
            member.write(b"]")

    def write_array(self, name: str, array: np.ndarray, dtype: str | None = None) -> None:
        """Write `array` as `dtype`, by default its own in little-endian order."""
        blocks = np.array_split(array, array.size // _BLOCK_VALUES + 1)
        self.write_blocks(name, dtype or array.dtype.newbyteorder("<").str, array.shape, blocks)

    def write_blocks(
        self, name: str, dtype: str, shape: tuple[int, ...], blocks: Iterable[np.ndarray]
    ) -> None:
        """Write an array of `shape` from consecutive `blocks` of rows."""
        with self.open_member(f"{name}.npy") as member:
            write_npy_header(member, dtype, shape)
            for block in blocks:
                member.write(block.astype(dtype, copy=False).tobytes())


class ArchiveReader(ZipFile):
    """Reads members and verifies their CRC-32. A corrupt archive can raise any exception."""

    def has_array(self, name: str) -> bool:
        return f"{name}.npy" in self.namelist()

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name))

    def read_array(self, name: str) -> np.ndarray:
        return np.concatenate([block for _, block in self.iter_blocks(name)])

    def iter_blocks(self, name: str) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield `(row_range, block)` for consecutive blocks of the array's rows."""
        with self.open(f"{name}.npy") as member:
            (row_count, *row_shape), dtype = _read_npy_header(member)
            row_size = math.prod(row_shape)
            block_rows = _BLOCK_VALUES // row_size + 1
            for start in range(0, max(row_count, 1), block_rows):
                count = min(block_rows, row_count - start)
                values = np.frombuffer(member.read(count * row_size * dtype.itemsize), dtype)
                yield slice(start, start + count), values.reshape(count, *row_shape)

    def check_directory(self) -> None:
        """Raise `BadZipFile` if the central directory, which has no checksum, is corrupt."""
        assert self.fp is not None
        self.fp.seek(-12 - len(self.comment), os.SEEK_END)  # the member count in the end record
        if int.from_bytes(self.fp.read(2), "little") != len(self.infolist()):
            raise BadZipFile("a member is missing")
        for member in self.infolist():
            self.open(member).close()  # compares the name with the one in the local header


class MappedArray(NamedTuple):
    """An unverified array, with the CRC-32 of its npy header and that of the whole member."""

    values: np.ndarray
    header_crc: int
    member_crc: int

    def has_valid_checksum(self) -> bool:
        return zlib.crc32(self.values.data, self.header_crc) == self.member_crc


class MappedArchive(ArchiveReader):
    """A memory-mapped archive. A file compressed with gzip or the like is read into memory."""

    def __init__(self, descriptor: int) -> None:
        file: Any = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        self._content = file
        if compression := detect_compression(file[:16]):
            from fastw2v.io.compression import open_decompressor

            stream = open_decompressor(io.BufferedReader(io.BytesIO(file)), compression)
            self._content = stream.read()
            file = io.BytesIO(self._content)
        super().__init__(file)
        if any(member.compress_type for member in self.infolist()):
            raise BadZipFile("a member is compressed")

    def map_array(self, name: str) -> MappedArray:
        """Return a read-only view of the array `name`; it outlives the archive."""
        entry = self.getinfo(f"{name}.npy")
        with self.open(entry) as member:
            shape, dtype = _read_npy_header(member)
            header_size = member.tell()
        field_lengths = _LOCAL_HEADER.unpack_from(self._content, entry.header_offset)
        start = entry.header_offset + _LOCAL_HEADER.size + sum(field_lengths)
        value_count = (entry.file_size - header_size) // dtype.itemsize
        values = np.frombuffer(self._content, dtype, value_count, start + header_size)
        header_crc = zlib.crc32(self._content[start : start + header_size])
        return MappedArray(values.reshape(shape), header_crc, entry.CRC)


def _read_npy_header(member: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    np.lib.format.read_magic(member)
    shape, _, dtype = np.lib.format.read_array_header_1_0(member)
    return shape, dtype
