"""Archives of several streams, as parallel compressors and `cat` make them."""

import bz2
import gzip
import lzma
import random
from compression import zstd

import pytest

from fastw2v.errors import FileError
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import open_output

FIRST, SECOND = b"one two\n" * 20_000, b"three four\n" * 50


def compress_zstd_with_checksum(data):
    return zstd.compress(data, options={zstd.CompressionParameter.checksum_flag: 1})


parametrize_compressors = pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, compress_zstd_with_checksum]
)


@pytest.fixture
def read_bytes(tmp_path):
    def read(content):
        (tmp_path / "a").write_bytes(content)
        with open_input(tmp_path / "a") as stream:
            return stream.read()

    return read


@parametrize_compressors
@pytest.mark.parametrize("zeros", [0, 4, 200_000])
def test_concatenated_streams_are_read_with_any_padding(read_bytes, compress, zeros):
    streams = [compress(FIRST), compress(b""), compress(SECOND), b""]
    assert read_bytes(bytes(zeros).join(streams)) == FIRST + SECOND


def test_skippable_zstd_frames_are_skipped(read_bytes):
    skippable_frame = b"\x50\x2a\x4d\x18\x02\0\0\0hi"
    assert (
        read_bytes(skippable_frame + zstd.compress(FIRST) + skippable_frame + zstd.compress(SECOND))
        == FIRST + SECOND
    )


@parametrize_compressors
def test_corruption_in_later_stream_is_detected(read_bytes, compress):
    first, second = compress(SECOND), compress(SECOND)
    for offset in range(len(second)):
        flipped = bytearray(second)
        flipped[offset] ^= 16
        try:
            content = read_bytes(first + flipped)
        except FileError:
            continue
        assert content == 2 * SECOND  # the bit was in a time stamp, or unused
    for tail in (second[:1], second[:-1], b"plain text\n"):
        with pytest.raises(FileError, match="cut off or corrupt"):
            read_bytes(first + tail)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_corruption_in_compressed_output_is_detected(tmp_path, suffix):
    path = tmp_path / f"noise.{suffix}"
    with open_output(path) as stream:
        stream.write(random.Random(0).randbytes(5000))  # incompressible, so only a checksum helps
    corrupted = bytearray(path.read_bytes())
    corrupted[2500] ^= 1
    path.write_bytes(corrupted)
    with pytest.raises(FileError, match="corrupt"), open_input(path) as stream:
        stream.read()
