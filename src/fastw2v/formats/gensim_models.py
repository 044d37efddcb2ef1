"""The files that gensim's `save` writes: Word2Vec, FastText and Doc2Vec models, and KeyedVectors.

A file is a pickle of an object's attributes. Each large array is in a side file instead, such as
`NAME.wv.vectors.npy`, and its name is in the attribute `__numpys`. Attributes were renamed and
moved between versions, so each is looked up under all its names.
"""

import logging
import os
from collections import ChainMap
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, TypeIs, cast

import numpy as np

from fastw2v.config.training import MAX_NGRAM_LENGTH, format_ngram_lengths
from fastw2v.errors import FormatError
from fastw2v.escapes import quote_text
from fastw2v.formats.companion import list_recompressed_paths
from fastw2v.formats.extras import ModelExtras
from fastw2v.formats.fasttext import ComposedMatrix
from fastw2v.formats.pickles import PickledObject, parse_pickle
from fastw2v.formats.rows import MAX_DIM, decode_utf8
from fastw2v.io.inputs import InputStream
from fastw2v.model.info import ModelInfo
from fastw2v.model.ngrams import DenseNgrams, Ngrams, SparseNgrams

log = logging.getLogger(__name__)

# Each list starts with the name in gensim 4.
_KEY_NAMES = ("index_to_key", "index2word", "index2entity")
_VECTOR_NAMES = ("vectors", "syn0")
_WORD_ROW_NAMES = ("vectors_vocab", "syn0_vocab")
_NGRAM_NAMES = ("vectors_ngrams", "syn0_ngrams")
_RENAMED_ATTRIBUTES = {"iter": "epochs", "layer1_size": "vector_size"}
_LOSS_NAMES = {"hs": "hierarchical", "negative": "negative"}
# fastw2v's name and the type of each hyperparameter that has the same meaning in both programs.
_SHARED_SETTINGS = {
    "window": ("window", int),
    "negative": ("negative", int),
    "epochs": ("epochs", int),
    "min_count": ("min_count", int),
    "sample": ("sample", float),
    "ns_exponent": ("noise_exponent", float),
}


class GensimModel:
    """The first `limit` words of the saved object in `stream`, from which `head` was read."""

    def __init__(self, stream: InputStream, head: bytes, limit: int | None) -> None:
        self._source_name, self._limit = stream.source_name, limit
        self._decode_key = cache(decode_utf8)  # a memoized key may be repeated any number of times
        model = parse_pickle(stream, head)
        if not isinstance(model, PickledObject):
            raise self._create_type_error(type(model).__name__)
        # Each part of the model, by the infix of its side files. gensim 3 has all four.
        self._parts = {"": model.attributes} | {
            f".{name}": part.attributes
            for name in ("wv", "trainables", "vocabulary")
            if isinstance(part := model.attributes.get(name), PickledObject)
        }
        self._class_name, self._attributes = model.class_name, ChainMap(*self._parts.values())
        keys = next(filter(_is_sequence, map(self._attributes.get, _KEY_NAMES)), None)
        if keys is None or "Poincare" in model.class_name:  # hyperbolic, so cosines are invalid
            raise self._create_type_error(model.class_name)
        self._keys = keys.tolist() if isinstance(keys, np.ndarray) else keys
        self._check_doc2vec()
        words, self._rows = self._select_words()
        self._ngrams = self._read_ngrams(words)
        self.words = words[:limit]
        if (vectors := self._read_word_matrix(_VECTOR_NAMES)) is not None:
            self.matrix = vectors[:limit]
        elif (word_rows := self._read_word_matrix(_WORD_ROW_NAMES)) is not None:
            word_rows = np.ascontiguousarray(word_rows[:limit], np.float32)
            self.matrix = cast(np.ndarray, ComposedMatrix(words, word_rows, self._ngrams))
        else:
            raise FormatError(f"{self._source_name} contains no vectors")
        if self._ngrams and self._ngrams.values.shape[1] != self.matrix.shape[1]:
            raise self._create_error("its n-gram vectors and word vectors differ in dimension")

    def read_info(self) -> ModelInfo:
        """Return the counts, the n-grams, and the hyperparameters under fastw2v's names."""
        attributes = self._get_scalar_attributes()
        numbers = {key: value for key, value in attributes.items() if _is_bounded_number(value)}
        settings: dict[str, Any] = {"dim": self.matrix.shape[1]}
        if "sg" in numbers:
            losses = [loss for key, loss in _LOSS_NAMES.items() if numbers.get(key)]
            settings |= {
                "arch": "skipgram" if numbers["sg"] else "cbow",
                "loss": "+".join(losses) or "negative",
                "window_mode": "shrink" if numbers.get("shrink_windows", True) else "fixed",
            }
            for key, (name, convert) in _SHARED_SETTINGS.items():
                settings |= {name: convert(numbers[key])} if key in numbers else {}
        if ngrams := self._ngrams:
            lengths = format_ngram_lengths(ngrams.lengths)
            settings |= {"subwords": True, "ngrams": lengths, "buckets": ngrams.bucket_count}
        token_count, counts = int(numbers.get("corpus_total_words", 0)), self._read_counts()
        return ModelInfo("", settings, "", token_count, [], counts, from_text=False, ngrams=ngrams)

    def read_extras(self) -> ModelExtras:
        """Return the other matrices, and the scalar attributes under gensim 4's names."""
        arrays = {
            "output": self._read_word_matrix(("syn1neg",)),
            "nodes": self._read_matrix(("syn1",)),
            "word_rows": self._read_word_matrix(_WORD_ROW_NAMES),
        }
        header = {"class": self._class_name, "attributes": self._get_scalar_attributes()}
        is_number = np.array([_is_bounded_number(key) for key in self._keys])[self._rows]
        arrays["is_literal"] = is_number if is_number.any() else None  # the word is a key's repr
        return ModelExtras(
            header, {key: array for key, array in arrays.items() if array is not None}
        )

    def _get_scalar_attributes(self) -> dict[str, Any]:
        scalars = {
            key: value
            for key, value in self._attributes.items()
            if isinstance(key, str) and isinstance(value, int | float | str | None)
        }
        return {
            new: scalars[old] for old, new in _RENAMED_ATTRIBUTES.items() if old in scalars
        } | scalars

    def _check_doc2vec(self) -> None:
        if "dbow_words" not in self._attributes:
            return
        scalars = self._get_scalar_attributes()
        if scalars.get("sg") and not scalars.get("dbow_words"):
            raise FormatError(
                f"{self._source_name} is a Doc2Vec model with dm=0 and dbow_words=0, whose word "
                "vectors are untrained; fastw2v does not read document vectors"
            )
        log.warning("%s is a Doc2Vec model; only its word vectors are loaded", self._source_name)

    def _select_words(self) -> tuple[list[str], slice | np.ndarray]:
        """Return the distinct keys as strings, and their rows. gensim pads the keys with None."""
        keys = self._keys
        if set(map(type, keys)) != {str}:
            keys = list(map(self._convert_key, keys))
        if len(set(keys)) == len(keys) and None not in keys and keys:
            return keys, slice(None)
        rows = {word: row for row, word in enumerate(keys) if word is not None}
        if not rows:
            raise FormatError(f"{self._source_name} contains no vectors")
        if duplicate_count := len(keys) - keys.count(None) - len(rows):
            message = "%s: skipped %d rows whose key is repeated in a later row"
            log.warning(message, self._source_name, duplicate_count)
        kept_rows = sorted(rows.values())
        return [keys[row] for row in kept_rows], np.array(kept_rows)

    def _convert_key(self, key: Any) -> str | None:
        if isinstance(key, str | None):
            return key
        if isinstance(key, bytes):
            return self._decode_key(key)
        if not _is_bounded_number(key):
            raise FormatError(
                f"{self._source_name} has a key of type {type(key).__name__}; keys must be "
                "strings or numbers"
            )
        return str(key)

    def _read_counts(self) -> np.ndarray:
        """Return each word's count; zeros if the counts are missing or are only ranks."""
        expandos, vocabulary = self._attributes.get("expandos"), self._attributes.get("vocab")
        counts = np.zeros(row_count := len(self._keys), np.int64)
        if isinstance(expandos, dict):
            stored = expandos.get("count")
            if _is_sequence(stored) and len(stored) >= row_count:
                counts = _to_integers(stored[:row_count], 0)
        elif isinstance(vocabulary, dict):
            entries = map(vocabulary.get, self._keys)
            counts = _to_integers(
                [getattr(entry, "attributes", {}).get("count") for entry in entries], 0
            )
        # Without a vocabulary file, `load_word2vec_format` stores descending ranks as counts.
        if "sg" not in self._attributes and (np.diff(counts) == -1).all():
            counts = np.zeros_like(counts)
        return np.maximum(counts[self._rows][: self._limit], 0)

    def _read_ngrams(self, words: list[str]) -> Ngrams | None:
        min_length, max_length = (self._attributes.get(name) for name in ("min_n", "max_n"))
        if not (isinstance(min_length, int) and isinstance(max_length, int)):
            return None
        if not (lengths := range(max(min_length, 1), max_length + 1)):
            return None
        if max_length > MAX_NGRAM_LENGTH:
            raise FormatError(
                f"{self._source_name} has n-grams of more than {MAX_NGRAM_LENGTH} characters "
                "(max_n), which are not supported"
            )
        if (values := self._read_matrix(_NGRAM_NAMES)) is None:
            return None
        ngrams = DenseNgrams(lengths, len(values), np.ascontiguousarray(values, np.float32), words)
        bucket_rows = self._attributes.get("hash2index")
        if self._attributes.get("compatible_hash") is True and not bucket_rows:
            return ngrams
        return self._convert_legacy_ngrams(ngrams, bucket_rows)

    def _convert_legacy_ngrams(self, ngrams: DenseNgrams, bucket_rows: Any) -> SparseNgrams:
        """Return the usable n-grams of early gensim 3, where `bucket_rows` may index the rows.

        Without `compatible_hash`, it hashed code points, which equal fastText's bytes in ASCII.
        """
        words = ngrams.words
        if self._attributes.get("compatible_hash") is not True:
            words = list(filter(str.isascii, words))
        if len(words) < len(ngrams.words):
            log.warning(
                "%s has the n-gram hash of gensim 3.6 or earlier, so an unknown word is composed "
                "from its ASCII n-grams only",
                self._source_name,
            )
        if not (bucket_rows and isinstance(bucket_rows, dict)):
            return replace(ngrams, words=words).to_sparse()
        bucket_count = self._attributes.get("bucket")
        if not (isinstance(bucket_count, int) and 0 < bucket_count < 2**31):
            raise self._create_error("its bucket count is invalid")
        table = replace(ngrams, bucket_count=bucket_count, words=words).to_sparse()
        rows = _to_integers([bucket_rows.get(bucket) for bucket in table.used_buckets.tolist()], -1)
        is_stored = (rows >= 0) & (rows < len(table.values))
        return replace(
            table, used_buckets=table.used_buckets[is_stored], row_indices=rows[is_stored]
        )

    def _read_word_matrix(self, names: tuple[str, ...]) -> np.ndarray | None:
        """Like `_read_matrix`, for a matrix with a row for each key; return the selected rows."""
        if (matrix := self._read_matrix(names)) is None:
            return None
        if len(matrix) < len(self._keys):
            raise self._create_error(
                f"{names[0]} has {len(matrix):,} rows for {len(self._keys):,} words"
            )
        return matrix[: len(self._keys)][self._rows]

    def _read_matrix(self, names: tuple[str, ...]) -> np.ndarray | None:
        """Return the first nonempty matrix among the attributes `names`, or None."""
        for infix, attributes in self._parts.items():
            if not isinstance(side_names := attributes.get("__numpys"), list):
                side_names = []
            for name in names:
                matrix = attributes.get(name)
                # `side_names` may be left from an earlier `save`, so an inline matrix has priority.
                if matrix is None and name in filter(_is_string, side_names):
                    matrix = _read_side_file(self._source_name, f"{infix}.{name}")
                if not (isinstance(matrix, np.ndarray) and matrix.size):
                    continue
                if matrix.ndim != 2 or matrix.dtype.kind not in "fiu" or matrix.shape[1] > MAX_DIM:
                    raise self._create_error(f"{name} is not a matrix of numbers")
                return matrix
        return None

    def _create_error(self, problem: str) -> FormatError:
        return FormatError(
            f"{self._source_name} is a corrupt gensim model: {problem}; copy all its files again"
        )

    def _create_type_error(self, class_name: str) -> FormatError:
        return FormatError(
            f"{self._source_name} is a pickle of {quote_text(class_name)}; expected gensim's "
            "Word2Vec, FastText or KeyedVectors"
        )


def _read_side_file(model_path: str, infix: str) -> np.ndarray:
    """Return the array in `MODEL{infix}.npy`, memory-mapped, or in a compressed model's `.npz`.

    The pickle may have been compressed or decompressed after it was saved.
    """
    suffixes = ("npz", "npy") if model_path.endswith((".gz", ".bz2")) else ("npy", "npz")
    stems = model_path, os.path.realpath(model_path), *list_recompressed_paths(model_path)
    candidates = [Path(f"{stem}{infix}.{suffix}") for stem in stems for suffix in suffixes]
    if (path := next(filter(Path.is_file, candidates), None)) is None:
        if not Path(model_path).is_file():
            raise FormatError(
                f"{model_path} is a gensim model with the side file NAME{infix}.npy, so it cannot "
                "be piped; give its path"
            )
        raise FormatError(
            f"{model_path} needs the side file {candidates[0]}, which is missing; copy it too"
        )
    try:
        if path.suffix == ".npy":
            return np.asarray(np.lib.format.open_memmap(path, "r"))
        with np.load(path, allow_pickle=False) as archive:
            return archive["val"]
    except Exception as error:  # zipfile, zlib and NumPy have no common exception class
        raise FormatError(f"{path} is truncated, corrupt or unreadable; copy it again") from error


def _to_integers(values: Any, default: int) -> np.ndarray:
    """Return `values` as int64, with `default` in place of each item that is not a number."""
    if not (isinstance(values, np.ndarray) and values.dtype.kind in "iu"):
        values = [value if _is_bounded_number(value) else default for value in values]
    return np.array(values, np.int64)


def _is_sequence(value: Any) -> TypeIs[list[Any] | np.ndarray]:
    return isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _is_string(value: Any) -> bool:
    return isinstance(value, str)


def _is_bounded_number(value: Any) -> bool:
    """Return whether `value` is a finite number within the range of int64."""
    return isinstance(value, int | float) and abs(value) < 2**63
