"""The n-gram members of a companion. The vectors are memory-mapped, since a query needs few."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from fastw2v.config.training import parse_ngram_lengths
from fastw2v.errors import FormatError
from fastw2v.formats.archive import ArchiveWriter, MappedArchive
from fastw2v.model.ngrams import DenseNgrams, Ngrams, SparseNgrams, sort_unique, take_rows

# Part of the format. A query verifies only the blocks that it reads, so they are a few pages each.
_CHECKSUM_BLOCK_VALUES = 1 << 12
_BLOCKS_PER_WRITE = 64


@dataclass(eq=False)
class _MappedNgrams(SparseNgrams):
    """Verifies the CRC-32 of each block of `values` when one of its rows is first used."""

    checksums: np.ndarray = field(repr=False)
    block_rows: int
    initial_crc: int
    error_message: str

    def __post_init__(self) -> None:
        self._is_verified = np.zeros(len(self.checksums), bool)

    def get_row_indices(self, buckets: np.ndarray) -> np.ndarray:
        rows = super().get_row_indices(buckets)
        self._verify_blocks(rows[rows >= 0] // self.block_rows)
        return rows

    def verify_checksums(self) -> None:
        self._verify_blocks(np.arange(len(self.checksums)))

    def _verify_blocks(self, blocks: np.ndarray) -> None:
        for block in sort_unique(blocks[~self._is_verified[blocks]]).tolist():
            values = self.values[block * self.block_rows : (block + 1) * self.block_rows]
            if zlib.crc32(values.data, self.initial_crc) != self.checksums[block]:
                raise FormatError(self.error_message)
            self._is_verified[block] = True


def _count_block_rows(dim: int) -> int:
    return max(_CHECKSUM_BLOCK_VALUES // dim, 1)


def describe_ngrams(ngrams: Ngrams) -> dict[str, int]:
    """Return the "ngrams" entry of the companion's header."""
    return {
        "shortest": ngrams.lengths[0],
        "longest": ngrams.lengths[-1],
        "buckets": ngrams.bucket_count,
    }


def write_ngrams(archive: ArchiveWriter, ngrams: Ngrams, with_values: bool) -> None:
    """Write the hashes of the trained n-grams and, if `with_values`, their vectors.

    A fastText file stores the vectors itself, but not which n-grams were trained.
    """
    if not with_values and isinstance(ngrams, DenseNgrams):
        return
    table = ngrams.to_sparse()
    if not with_values:
        archive.write_array("ngram_hashes", table.hashes, "<u4")
        return
    used_rows, dim = sort_unique(table.row_indices), table.values.shape[1]
    block_rows, checksums = _count_block_rows(dim), list[int]()

    def iter_chunks() -> Iterator[np.ndarray]:
        for start in range(0, len(used_rows), _BLOCKS_PER_WRITE * block_rows):
            rows = used_rows[start : start + _BLOCKS_PER_WRITE * block_rows]
            chunk = take_rows(table.values, rows).astype("<f4", copy=False)
            for row in range(0, len(chunk), block_rows):
                checksums.append(zlib.crc32(chunk[row : row + block_rows].data))
            yield chunk

    stored_indices = np.zeros(len(table.values), "<i4")
    stored_indices[used_rows] = np.arange(len(used_rows))
    archive.write_blocks("ngrams", "<f4", (len(used_rows), dim), iter_chunks())
    archive.write_array("ngram_hashes", table.hashes, "<u4")
    archive.write_array("ngram_buckets", table.used_buckets, "<u4")
    archive.write_array("ngram_rows", stored_indices[table.row_indices])
    archive.write_array("ngram_checksums", np.array(checksums, "<u4"))


def read_ngrams(
    archive: MappedArchive,
    description: dict[str, int],
    dim: int,
    embedded_ngrams: Ngrams | None,
    error_message: str,
) -> Ngrams | None:
    """Return the n-grams; `embedded_ngrams` are those that a fastText file stores itself.

    Corrupt vectors raise `FormatError(error_message)` when they are first used.
    """

    def read_integers(name: str, dtype: type = np.uint32) -> np.ndarray:
        return archive.read_array(name).astype(dtype, copy=False).reshape(-1)

    if not archive.has_array("ngrams"):
        if isinstance(embedded_ngrams, DenseNgrams) and archive.has_array("ngram_hashes"):
            return embedded_ngrams.to_sparse(read_integers("ngram_hashes"))
        return embedded_ngrams
    values, header_crc, member_crc = archive.map_array("ngrams")
    buckets, rows = read_integers("ngram_buckets"), read_integers("ngram_rows", np.int32)
    hashes, bucket_count = read_integers("ngram_hashes"), int(description["buckets"])
    lengths = parse_ngram_lengths(f"{description['shortest']}-{description['longest']}")
    if archive.has_array("ngram_checksums"):
        checks = read_integers("ngram_checksums"), _count_block_rows(dim), 0
    else:  # 0.2.0 stored only the zip's checksum of the whole member
        checks = np.array([member_crc]), max(len(values), 1), header_crc
    has_valid_rows = len(rows) == len(buckets) and rows.max(initial=-1) < len(values)
    has_valid_values = values.shape[1:] == (dim,) and values.dtype == np.float32
    if not (has_valid_rows and has_valid_values and 0 < bucket_count < 2**31):
        raise ValueError("the n-gram arrays are inconsistent")
    return _MappedNgrams(
        lengths, bucket_count, values, buckets, rows, hashes, *checks, error_message
    )
