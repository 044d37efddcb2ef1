"""A mutable matrix with a key and attributes for each row, and its files."""

import math
from typing import Any, Self

import numpy as np

from fastw2v.compat.gensim.storage import ModelData, SaveLoad, reject_parameters, translate_errors
from fastw2v.config.queries import LoadSettings
from fastw2v.corpus.vocabulary import Vocabulary, read_vocabulary, write_vocabulary
from fastw2v.formats.reading import read_vectors
from fastw2v.formats.writing import write_vectors
from fastw2v.io.outputs import FileType, Output, StrPath
from fastw2v.model.info import ModelInfo
from fastw2v.model.ngrams import Ngrams
from fastw2v.queries.normalized_matrix import NormalizedMatrix, normalize_rows
from fastw2v.version import __version__

KEY_TYPES = (str, int, np.integer)
_ATTRIBUTE_PREFIX = "attribute_"  # of the arrays that store `expandos`


class KeyedMatrix(SaveLoad):
    """Keys are matched exactly. An integer that is not a key is a row index.

    Row norms are cached: after modifying `vectors` in place, call `fill_norms(force=True)`.
    """

    ngrams: Ngrams | None = None

    def __init__(
        self, vector_size: int, count: int = 0, dtype: Any = np.float32, mapfile_path: Any = None
    ) -> None:
        reject_parameters(mapfile_path=mapfile_path)
        self.vector_size, self.vectors = vector_size, np.zeros((count, vector_size), dtype)
        self.index_to_key: list[Any] = [None] * count
        self.key_to_index: dict[Any, int] = {}
        self.expandos: dict[str, np.ndarray] = {}  # per-key attributes, such as "count"
        self.vectors_lockf = np.ones(1, np.float32)  # factors of the rows' updates in training
        self.norms: np.ndarray | None = None
        self._matrix: NormalizedMatrix | None = None

    def __str__(self) -> str:
        return f"{type(self).__name__}<vector_size={self.vector_size}, {len(self)} keys>"

    def __len__(self) -> int:
        return len(self.index_to_key)

    def __contains__(self, key: Any) -> bool:
        return self.has_index_for(key)

    def __getitem__(self, keys: Any) -> np.ndarray:
        if isinstance(keys, KEY_TYPES):
            return self.get_vector(keys)
        return np.vstack([self.get_vector(key) for key in keys])

    def __setitem__(self, keys: Any, weights: Any) -> None:
        self.add_vectors(keys if isinstance(keys, list) else [keys], weights, replace=True)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"norms": None, "_matrix": None}

    def has_index_for(self, key: Any) -> bool:
        return self.get_index(key, -1) >= 0

    def get_index(self, key: Any, default: int | None = None) -> int:
        is_row = isinstance(key, int | np.integer) and 0 <= key < len(self)
        if (index := self.key_to_index.get(key, key if is_row else default)) is None:
            raise KeyError(f"key {key!r} is not in the vocabulary")
        return index

    def get_vector(self, key: Any, norm: bool = False) -> np.ndarray:
        """Return a read-only view of the vector of `key` or, with `norm`, its unit vector."""
        vector = self.vectors[self.get_index(key)]
        vector.flags.writeable = False
        return normalize_vector(vector) if norm else vector

    def word_vec(self, key: Any, norm: bool = False) -> np.ndarray:
        return self.get_vector(key, norm)

    def get_vecattr(self, key: Any, attr: str) -> Any:
        return self.expandos[attr][self.get_index(key)]

    def set_vecattr(self, key: Any, attr: str, val: Any) -> None:
        if attr not in self.expandos:
            dtype = type(val) if isinstance(val, int | float | np.number) else object
            self.expandos[attr] = np.zeros(len(self), dtype)
        self.expandos[attr][self.get_index(key)] = val

    def add_vector(self, key: Any, vector: Any) -> int:
        """Store `vector` in the next preallocated row, or append it; return its index."""
        if (index := len(self.key_to_index)) < len(self) and key not in self.key_to_index:
            self.index_to_key[index], self.key_to_index[key] = key, index
        self.add_vectors([key], [vector], replace=True)
        return self.key_to_index[key]

    def add_vectors(
        self, keys: Any, weights: Any, extras: Any = None, replace: bool = False
    ) -> None:
        """Append the new `keys`. Existing keys keep their vectors, unless `replace` is true."""
        keys = [keys] if isinstance(keys, KEY_TYPES) else list(keys)
        weights = np.reshape(weights, (len(keys), self.vector_size))
        old_count = len(self)
        new_keys = [key for key in dict.fromkeys(keys) if key not in self.key_to_index]
        if new_keys:
            self.index_to_key += new_keys
            self.key_to_index |= {key: row for row, key in enumerate(new_keys, old_count)}
            self.vectors = pad_rows(self.vectors, len(self))
            self.expandos = {name: pad_rows(a, len(self)) for name, a in self.expandos.items()}
        rows = np.array([self.key_to_index[key] for key in keys], np.intp)
        mask = (rows >= old_count) | replace
        self.vectors[rows[mask]], self.norms = weights[mask], None
        for name, values in (extras or {}).items():
            array = self.expandos.setdefault(name, np.zeros(len(self), np.asarray(values).dtype))
            array[rows[mask]] = np.asarray(values)[mask]

    def fill_norms(self, force: bool = False) -> None:
        matrix = self._matrix
        if force or self.norms is None or matrix is None or matrix.values is not self.vectors:
            self._matrix = NormalizedMatrix(self.vectors)
            inverse_norms = self._matrix.get_inverse_norms()
            self.norms = 1 / np.where(inverse_norms > 0, inverse_norms, np.inf)

    def get_normed_vectors(self) -> np.ndarray:
        return normalize_rows(self.vectors.copy())

    def unit_normalize_all(self) -> None:
        self.vectors = self.get_normed_vectors()

    def init_sims(self, replace: bool = False) -> None:
        if replace:
            self.unit_normalize_all()
        self.fill_norms()

    @classmethod
    def load_word2vec_format(
        cls,
        fname: StrPath,
        fvocab: StrPath | None = None,
        binary: bool = False,
        encoding: str = "utf8",
        unicode_errors: str = "strict",
        limit: int | None = None,
        datatype: Any = np.float32,
        no_header: bool = False,
    ) -> Self:
        """Read a vector file. Its content determines the format, not `binary` or `no_header`."""
        with translate_errors():
            file = read_vectors(fname, LoadSettings(limit=limit or None, encoding=encoding))
            listed_counts = read_vocabulary(fvocab) if fvocab else None
        # The reader keeps undecodable bytes as surrogates.
        keys = [
            word if word.isprintable() else _decode_escaped(word, encoding, unicode_errors)
            for word in file.words
        ]
        model = cls(file.matrix.shape[1])
        counts = listed_counts and [listed_counts.get(word, 0) for word in file.words]
        model._set_rows(keys, np.require(file.matrix, datatype, ["W", "A"]), counts)
        return model

    def intersect_word2vec_format(
        self, fname: StrPath, lockf: float = 0.0, binary: bool = False, **options: Any
    ) -> None:
        """Copy the file's vectors of existing keys, and set their `vectors_lockf` to `lockf`."""
        other = KeyedMatrix.load_word2vec_format(fname, **options)
        if other.vector_size != self.vector_size:
            raise ValueError(f"{fname} has dimension {other.vector_size}, not {self.vector_size}")
        self.vectors_lockf = np.resize(self.vectors_lockf, len(self))
        for key in self.key_to_index.keys() & other.key_to_index:
            row, self.norms = self.key_to_index[key], None
            self.vectors[row], self.vectors_lockf[row] = other[key], lockf

    def save_word2vec_format(
        self,
        fname: StrPath,
        fvocab: StrPath | None = None,
        binary: bool = False,
        total_vec: int | None = None,
        write_header: bool = True,
        prefix: str = "",
        append: bool = False,
        sort_attr: str = "count",
    ) -> None:
        """Write the vectors in descending order of the attribute `sort_attr`, if it exists."""
        reject_parameters(
            total_vec=total_vec not in (None, len(self)),
            write_header=binary and not write_header,
            append=append,
        )
        if fvocab and sort_attr not in self.expandos:
            raise ValueError(f"fvocab needs the attribute {sort_attr!r}, which no key has")
        counts = self.expandos.get(sort_attr, np.zeros(len(self)))
        order = np.argsort(-counts, kind="stable")
        words = [f"{prefix}{self.index_to_key[row]}" for row in order.tolist()]
        format = "binary" if binary else "text" if write_header else "glove"
        with translate_errors():
            write_vectors(
                fname, words, np.asarray(self.vectors[order], np.float32), format, force=True
            )
            if fvocab:
                output = Output(fvocab, FileType("vocabulary"), True)
                write_vocabulary(Vocabulary(words, counts[order]), output)

    def _get_matrix(self) -> NormalizedMatrix:
        self.fill_norms()
        assert self._matrix is not None
        return self._matrix

    def _set_rows(self, keys: list[Any], vectors: np.ndarray, counts: Any) -> None:
        """Replace all rows. If `counts` is None, they decrease by 1 from `len(keys)`."""
        self.index_to_key, self.vectors = keys, vectors
        self.key_to_index = {key: row for row, key in enumerate(keys)}
        counts = range(len(keys), 0, -1) if counts is None else counts
        self.expandos = {"count": np.array(counts, np.int64)}

    def _export_data(self) -> ModelData:
        counts = self.expandos.get("count", np.zeros(len(self), np.int64))
        info = ModelInfo(
            __version__, {}, "", int(counts.sum()), [], counts, from_text=False, ngrams=self.ngrams
        )
        arrays, objects = {"vectors_lockf": np.asarray(self.vectors_lockf)}, {}
        for name, values in self.expandos.items():
            if values.dtype == object:
                objects[name] = values.tolist()
            elif name != "count":
                arrays[_ATTRIBUTE_PREFIX + name] = values
        return ModelData(self.index_to_key, self.vectors, info, {"expandos": objects}, arrays)

    def _import_data(self, data: ModelData) -> None:
        KeyedMatrix.__init__(self, data.matrix.shape[1])
        info = data.info
        self._set_rows(data.keys, data.matrix, info.counts if info and info.has_counts else None)
        self.ngrams = info.ngrams if info else None
        self.vectors_lockf = np.array(data.arrays.get("vectors_lockf", self.vectors_lockf))
        for name, values in data.attributes.get("expandos", {}).items():
            self.expandos[name] = np.fromiter(values, object)
        for name, array in data.arrays.items():
            if name.startswith(_ATTRIBUTE_PREFIX):
                self.expandos[name.removeprefix(_ATTRIBUTE_PREFIX)] = np.array(array)


def normalize_vector(vector: np.ndarray) -> np.ndarray:
    """Return a unit copy of `vector`, or zeros; for one row, faster than `normalize_rows`."""
    return vector / (math.sqrt(vector.dot(vector)) or 1)


def pad_rows(array: np.ndarray, row_count: int) -> np.ndarray:
    """Return a copy of `array`, extended with zeros to `row_count` rows."""
    return np.pad(array, [(0, row_count - len(array))] + [(0, 0)] * (array.ndim - 1))


def _decode_escaped(word: str, encoding: str, errors: str) -> str:
    return word.encode(encoding, "surrogateescape").decode(encoding, errors)
