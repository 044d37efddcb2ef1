"""fastText's model file: arguments, a dictionary, the input matrix and the output matrix.

The input matrix has a row for each word and each n-gram bucket. A word's vector is the mean of its
own row and the rows of its n-grams. Files from 2016 have no magic number, no count of pruned rows,
and no quantization flag before each matrix.
"""

import re
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastw2v.config.training import MAX_NGRAM_LENGTH, format_ngram_lengths
from fastw2v.errors import FormatError
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.rows import CHUNK_BYTES, MAX_DIM, decode_utf8, encode_utf8
from fastw2v.io.inputs import InputStream, open_seekable
from fastw2v.io.outputs import StrPath, open_output
from fastw2v.model.info import ModelInfo, estimate_zipf_counts
from fastw2v.model.ngrams import DenseNgrams, Ngrams, hash_ngrams, take_rows

_MAGIC, _VERSION = b"\xba\x16\x4f\x2f", 12
_ARGUMENTS_STRUCT, _SIZES_STRUCT, _SHAPE_STRUCT = "<12id", "<3iq", "<2q"
_ENTRY = re.compile(rb"([^\0]*+)\0(.{9})|.+", re.DOTALL)  # an entry, or the rest of a chunk
_ENTRY_FIELDS = np.dtype([("count", "<i8"), ("is_label", "u1")])
_ARCHITECTURES = {1: "cbow", 2: "skipgram", 3: "supervised"}
_LOSSES = {1: "hierarchical", 2: "negative", 3: "softmax", 4: "one-vs-all"}
# Fields of `_Arguments` that are also fastw2v settings.
_SHARED_SETTINGS = ("window", "epochs", "min_count", "negative", "sample")
_BLOCK_VALUES = 1 << 19
_VEC_FILE_HINT = "use the .vec file that comes with it"


class ComposedMatrix:
    """Word vectors, composed lazily. Supports indexing by rows, and `np.asarray`.

    A row is cached on its second read. So one search of a large model needs little memory, and
    repeated searches compose each row at most twice.
    """

    dtype, ndim = np.dtype(np.float32), 2

    def __init__(self, words: Sequence[str], word_rows: np.ndarray, ngrams: Ngrams | None) -> None:
        self._words, self.word_rows, self.ngrams = words, word_rows, ngrams
        self.shape = word_rows.shape
        self._cache = np.empty(self.shape, np.float32)  # unwritten pages use no memory
        self._is_cached, self._was_read = np.zeros((2, len(word_rows)), bool)
        self._is_materialized = False

    def __len__(self) -> int:
        return len(self.word_rows)

    def __getitem__(self, index: Any) -> np.ndarray:
        if self._is_materialized:
            return self._cache[index]
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else np.array(index)
        indices = rows.reshape(-1).astype(np.intp, copy=False)
        values = np.empty((len(indices), self.shape[1]), np.float32)
        is_cached = self._is_cached[indices]
        values[is_cached] = self._cache[indices[is_cached]]
        values[~is_cached] = self._compose_rows(indices[~is_cached])
        should_cache = self._was_read[indices] & ~is_cached
        self._cache[indices[should_cache]] = values[should_cache]
        self._is_cached[indices[should_cache]] = self._was_read[indices] = True
        return values.reshape(*rows.shape, self.shape[1])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if not self._is_materialized:
            missing = np.flatnonzero(~self._is_cached)
            for rows in np.array_split(missing, len(missing) * self.shape[1] // _BLOCK_VALUES + 1):
                self._cache[rows] = self._compose_rows(rows)
            self._cache.flags.writeable, self._is_materialized = False, True
        return np.array(self._cache, dtype, copy=copy)

    def _compose_rows(self, rows: np.ndarray) -> np.ndarray:
        values = take_rows(self.word_rows, rows)
        if self.ngrams is None:
            return values
        hashes = hash_ngrams([self._words[row] for row in rows.tolist()], self.ngrams.lengths)
        with np.errstate(all="ignore"):
            values += self.ngrams.sum_vectors(hashes)
            values /= (hashes.counts + 1).astype(np.float32)[:, None]
        return values


class DecomposedMatrix:
    """The inverse of `ComposedMatrix`: slices of the word rows that compose to `vectors`."""

    def __init__(self, words: Sequence[str], vectors: np.ndarray, ngrams: Ngrams | None) -> None:
        self.shape, self._words, self._vectors, self._ngrams = vectors.shape, words, vectors, ngrams

    def __getitem__(self, rows: slice) -> np.ndarray:
        values = self._vectors[rows].astype("<f4")
        if self._ngrams is not None:
            hashes = hash_ngrams(self._words[rows], self._ngrams.lengths)
            with np.errstate(all="ignore"):
                values *= (hashes.counts + 1).astype(np.float32)[:, None]
                values -= self._ngrams.sum_vectors(hashes)
        return values


class _Arguments(NamedTuple):
    """The training arguments in file order, with fastText's defaults."""

    dim: int
    window: int = 5
    epochs: int = 5
    min_count: int = 5
    negative: int = 5
    word_ngrams: int = 1
    loss: int = 2
    arch: int = 2
    buckets: int = 0
    min_length: int = 0
    max_length: int = 0
    lr_update_rate: int = 100
    sample: float = 1e-4


class _Cursor:
    """Reads `content` sequentially with bounds checks. `section` names a part in error messages."""

    def __init__(self, content: Any, source_name: str) -> None:
        self.content, self.source_name, self.offset = content, source_name, 0

    def read_bytes(self, size: int, section: str) -> Any:
        self.check_remaining(size, section)
        self.offset += size
        return self.content[self.offset - size : self.offset]

    def check_remaining(self, size: int, section: str) -> None:
        if size > len(self.content) - self.offset:
            raise FormatError(
                f"{self.source_name} is a fastText model that is truncated in its {section}, or "
                "overstates their size; copy or download it again"
            )

    def read_struct(self, layout: str, section: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.read_bytes(struct.calcsize(layout), section))

    def create_error(self, problem: str) -> FormatError:
        return FormatError(
            f"{self.source_name} is a corrupt fastText model: {problem}; copy or download it again"
        )


def read_fasttext(
    stream: InputStream, head: bytes, limit: int | None
) -> tuple[list[str], ComposedMatrix, ModelInfo, Callable[[], ModelExtras]]:
    """Memory-map a model, and return its first `limit` words, their vectors and its metadata.

    The last result returns the output matrix, if it was trained by negative sampling.
    """
    cursor, has_magic = _Cursor(head, stream.source_name), head.startswith(_MAGIC)
    arguments = _read_arguments(cursor, has_magic)
    entry_count, word_count, label_count, token_count = cursor.read_struct(
        _SIZES_STRUCT, "settings"
    )
    [pruned_count] = cursor.read_struct("<q", "settings") if has_magic else [-1]
    if min(word_count, label_count, token_count) < 0 or entry_count != word_count + label_count:
        raise cursor.create_error(
            f"{word_count:,} words and {label_count:,} labels are not {entry_count:,} entries"
        )

    with open_seekable(stream, head) as file:
        cursor.content = np.asarray(np.memmap(file, np.uint8, "r"))
    words, counts = _read_dictionary(cursor, entry_count, word_count)
    cursor.read_bytes(8 * max(pruned_count, 0), "pruned rows")
    if has_magic and cursor.read_struct("?", "input rows")[0]:
        raise FormatError(
            f"{stream.source_name} is a quantized fastText model (.ftz); use the original .bin file"
        )
    inputs = _read_matrix(cursor, "input rows", arguments.dim, word_count + arguments.buckets)
    cursor.read_bytes(has_magic, "output rows")  # the quantization flag
    outputs = _read_matrix(cursor, "output rows", arguments.dim)
    if not words:
        raise FormatError(f"{stream.source_name} contains no vectors")

    settings = {name: getattr(arguments, name) for name in ("dim", *_SHARED_SETTINGS)}
    settings |= {"arch": _ARCHITECTURES[arguments.arch], "loss": _LOSSES[arguments.loss]}
    lengths, ngrams = range(max(arguments.min_length, 1), arguments.max_length + 1), None
    if lengths and arguments.buckets:
        ngrams = DenseNgrams(lengths, arguments.buckets, inputs[word_count:], words)
        settings |= {
            "subwords": True,
            "ngrams": format_ngram_lengths(lengths),
            "buckets": ngrams.bucket_count,
        }
    info = ModelInfo(
        "", settings, "", token_count, [], counts[:limit], from_text=False, ngrams=ngrams
    )

    def read_extras() -> ModelExtras:
        has_word_outputs = settings["loss"] == "negative" and settings["arch"] != "supervised"
        is_trained = has_word_outputs and len(outputs) == word_count and outputs.any()
        return ModelExtras({}, {"output": outputs} if is_trained else {})

    matrix = ComposedMatrix(words, inputs[:word_count][:limit], ngrams)
    return words[:limit], matrix, info, read_extras


def _read_arguments(cursor: _Cursor, has_magic: bool) -> _Arguments:
    """Read and validate the arguments; `max_length` is 0 if the model has no n-grams."""
    source_name = cursor.source_name
    [version] = cursor.read_struct("<4xi", "settings") if has_magic else [0]
    if version > _VERSION:
        raise FormatError(
            f"{source_name} is a fastText model of version {version}, and {_VERSION} is the "
            f"newest supported; {_VEC_FILE_HINT}"
        )
    arguments = _Arguments(*cursor.read_struct(_ARGUMENTS_STRUCT, "settings"))
    # floret inserts its mode and its hash count after the n-gram lengths.
    hash_count, _ = struct.unpack("<2i", struct.pack("<d", arguments.sample))
    if arguments.lr_update_rate in (1, 2) and 1 <= hash_count <= 4:
        raise FormatError(f"{source_name} is a floret model; {_VEC_FILE_HINT}")
    if not 1 <= arguments.dim <= MAX_DIM:
        raise cursor.create_error(f"its dimension is {arguments.dim:,}")
    arch = _ARCHITECTURES.get(arguments.arch)
    if arguments.buckets < 0 or arch is None or arguments.loss not in _LOSSES:
        raise cursor.create_error("its bucket count, architecture or loss is invalid")
    # Supervised models of version 11 never used n-grams. fastText compares lengths as unsigned, so
    # a negative minn excludes every n-gram, and a negative maxn is no limit.
    if (version == 11 and arch == "supervised") or arguments.min_length < 0:
        return arguments._replace(max_length=0)
    if not 0 <= (max_length := arguments.max_length) <= MAX_NGRAM_LENGTH:
        length = "any number of" if max_length < 0 else f"{max_length:,}"
        raise FormatError(
            f"{source_name} has n-grams of {length} characters (-maxn {max_length}), and at "
            f"most {MAX_NGRAM_LENGTH} are supported; {_VEC_FILE_HINT}"
        )
    return arguments


def _read_dictionary(
    cursor: _Cursor, entry_count: int, word_count: int
) -> tuple[list[str], np.ndarray]:
    """Return the words and their counts. The remaining entries are labels, and are skipped."""
    cursor.check_remaining(entry_count * (1 + _ENTRY_FIELDS.itemsize), "words")
    words: list[str] = []
    counts = [np.empty(0, np.int64)]
    while len(words) < entry_count:
        chunk = cursor.content[cursor.offset : cursor.offset + CHUNK_BYTES].tobytes()
        entries = [entry for entry in _ENTRY.findall(chunk)[: entry_count - len(words)] if entry[1]]
        if not entries:
            cursor.check_remaining(CHUNK_BYTES, "words")
            raise cursor.create_error(f"word {len(words) + 1:,} has no terminator")
        word_bytes = b"\0".join(entry[0] for entry in entries)
        fields = np.frombuffer(b"".join(entry[1] for entry in entries), _ENTRY_FIELDS)
        indices = len(words) + np.arange(len(fields))
        is_invalid = (fields["is_label"] != (indices >= word_count)) | (fields["count"] < 1)
        if is_invalid.any():
            raise cursor.create_error(
                f"entry {indices[is_invalid][0] + 1:,} of {entry_count:,} is not a word or a label"
            )
        words += decode_utf8(word_bytes).split("\0")
        counts.append(fields["count"])
        cursor.offset += len(word_bytes) + 1 + fields.nbytes
    return words[:word_count], np.concatenate(counts)[:word_count]


def _read_matrix(
    cursor: _Cursor, section: str, dim: int, expected_rows: int | None = None
) -> np.ndarray:
    row_count, column_count = cursor.read_struct(_SHAPE_STRUCT, section)
    if column_count != dim or row_count < 0 or expected_rows not in (None, row_count):
        raise cursor.create_error(
            f"its {section} are {row_count:,} by {column_count:,}, inconsistent with its settings"
        )
    return cursor.read_bytes(4 * row_count * dim, section).view("<f4").reshape(row_count, dim)


def write_fasttext(
    path: StrPath, words: Sequence[str], matrix: np.ndarray, info: ModelInfo | None
) -> None:
    """Write a model whose composed vectors are `matrix`. Unused buckets and outputs are zeros."""
    dim = matrix.shape[1]
    ngrams, settings = (info.ngrams, info.settings) if info else (None, {})
    shared_settings = {name: settings[name] for name in _SHARED_SETTINGS if name in settings}
    arguments = _Arguments(dim, **shared_settings)
    arguments = arguments._replace(
        min_count=min(arguments.min_count, 2**31 - 1),
        arch=1 if settings.get("arch") == "cbow" else 2,
        loss=1 if settings.get("loss") == "hierarchical" else 2,
    )
    if ngrams:
        lengths = ngrams.lengths
        arguments = arguments._replace(
            buckets=ngrams.bucket_count, min_length=lengths[0], max_length=lengths[-1]
        )
    zipf_counts = estimate_zipf_counts(len(words)).astype(np.int64)
    counts = np.maximum(info.counts, 1) if info and info.has_counts else zipf_counts
    token_count = max(info.corpus_tokens if info else 0, int(counts.sum()))
    block_rows = _BLOCK_VALUES // dim + 1

    with open_output(path) as stream:
        stream.write(_MAGIC + struct.pack("<i", _VERSION))
        stream.write(struct.pack(_ARGUMENTS_STRUCT, *arguments))
        stream.write(struct.pack(_SIZES_STRUCT + "q", len(words), len(words), 0, token_count, -1))
        entries = zip(map(encode_utf8, words), counts.tolist(), strict=True)
        stream.writelines(word + struct.pack("<xqx", count) for word, count in entries)
        stream.write(b"\0" + struct.pack(_SHAPE_STRUCT, len(words) + arguments.buckets, dim))
        word_rows = DecomposedMatrix(words, matrix, ngrams)
        for start in range(0, len(words), block_rows):
            stream.write(word_rows[start : start + block_rows].tobytes())
        if ngrams:
            for start in range(0, ngrams.bucket_count, block_rows):
                buckets = np.arange(start, min(start + block_rows, ngrams.bucket_count))
                stream.write(ngrams.get_bucket_vectors(buckets).astype("<f4", copy=False).tobytes())
        stream.write(b"\0" + struct.pack(_SHAPE_STRUCT, len(words), dim))
        for start in range(0, len(words), block_rows):
            stream.write(bytes(4 * dim * min(block_rows, len(words) - start)))
