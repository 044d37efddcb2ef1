"""Compression, and decompression of files that consist of concatenated streams."""

import bz2
import io
import lzma
from collections.abc import Callable
from compression import zstd
from typing import Any, BinaryIO

from xopen import xopen

_READ_BYTES = 1 << 16


def open_compressor(target: BinaryIO, compression: str) -> Any:
    """Return a binary file that compresses into `target`, with a checksum."""
    if compression == "zst":  # the only format whose checksum is optional
        return zstd.ZstdFile(target, "w", options={zstd.CompressionParameter.checksum_flag: 1})
    return xopen(target, "wb", threads=0, format=compression)


def open_decompressor(source: io.BufferedReader, compression: str) -> Any:
    """Return a binary file that reads every stream in `source`. Only zero padding is skipped."""
    if compression == "gz":
        return xopen(source, "rb", threads=0, format="gz")
    factories: dict[str, Callable[[], Any]] = {
        "bz2": bz2.BZ2Decompressor,
        "xz": lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ),
        "zst": _create_zstd_decompressor,
    }
    return io.BufferedReader(_MultiStreamReader(source, factories[compression]))


def _create_zstd_decompressor() -> Any:
    window = zstd.DecompressionParameter.window_log_max  # for files made with --long
    return zstd.ZstdDecompressor(options={window: window.bounds()[1]})


class _MultiStreamReader(io.RawIOBase):
    """Replaces the standard readers, which stop silently at padding or a corrupt stream header."""

    def __init__(self, source: io.BufferedReader, create_decompressor: Callable[[], Any]) -> None:
        self._source, self._create_decompressor = source, create_decompressor
        self._decompressor = create_decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        content = b""
        while len(buffer) and not content:
            data = b""
            if self._decompressor.eof:
                if not (data := self._skip_padding()):
                    break
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (data := self._source.read1(_READ_BYTES)):
                raise EOFError("unexpected end of file in a compressed stream")
            content = self._decompressor.decompress(data, len(buffer))
        buffer[: len(content)] = content
        return len(content)

    def _skip_padding(self) -> bytes:
        """Return the first bytes after any zero padding, or no bytes at the end of the file."""
        data = self._decompressor.unused_data.lstrip(b"\0")
        while not data and (data := self._source.read1(_READ_BYTES)):
            data = data.lstrip(b"\0")
        return data
