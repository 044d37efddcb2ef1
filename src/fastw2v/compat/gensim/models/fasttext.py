"""`FastText`: word2vec with character n-grams, and the loaders of fastText's own models."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastw2v.compat.gensim.models.keyedvectors import KeyedVectors
from fastw2v.compat.gensim.models.word2vec import Sentences, Word2Vec
from fastw2v.compat.gensim.storage import ModelData, reject_parameters, translate_errors
from fastw2v.config.queries import LoadSettings
from fastw2v.config.training import SubwordSettings, format_ngram_lengths
from fastw2v.formats.fasttext import DecomposedMatrix
from fastw2v.formats.reading import read_vectors
from fastw2v.formats.writing import write_vectors
from fastw2v.io.outputs import StrPath
from fastw2v.model.ngrams import SparseNgrams, hash_ngrams
from fastw2v.queries.normalized_matrix import normalize_rows

_SHARED_SETTINGS = ("window", "epochs", "min_count", "negative", "sample")


class FastTextKeyedVectors(KeyedVectors):
    """A word outside the vocabulary has the mean vector of its n-grams; untrained ones are zero."""

    def __init__(
        self,
        vector_size: int,
        min_n: int,
        max_n: int,
        bucket: int,
        count: int = 0,
        dtype: Any = np.float32,
    ) -> None:
        super().__init__(vector_size, count, dtype)
        self.vectors_vocab_lockf, self.vectors_ngrams_lockf = np.ones((2, 1), np.float32)
        if bucket and (lengths := range(max(min_n, 1), max_n + 1)):
            values, indices = np.zeros((0, vector_size), np.float32), np.zeros((3, 0), np.uint32)
            self.ngrams = SparseNgrams(lengths, bucket, values, *indices)

    @property
    def min_n(self) -> int:
        return self.ngrams.lengths[0] if self.ngrams else 0

    @property
    def max_n(self) -> int:
        return self.ngrams.lengths[-1] if self.ngrams else 0

    @property
    def bucket(self) -> int:
        return self.ngrams.bucket_count if self.ngrams else 0

    @property
    def vectors_vocab(self) -> np.ndarray:
        """A copy of each word's own row, whose mean with the word's n-gram rows is its vector."""
        return DecomposedMatrix(self.index_to_key, self.vectors, self.ngrams)[:]

    @property
    def vectors_ngrams(self) -> np.ndarray:
        """A copy of every bucket's vector."""
        ngrams = self.ngrams
        return ngrams.get_bucket_vectors(np.arange(self.bucket)) if ngrams else self.vectors[:0]

    def _import_data(self, data: ModelData) -> None:
        FastTextKeyedVectors.__init__(self, data.matrix.shape[1], 0, 0, 0)
        super()._import_data(data)

    def __contains__(self, word: Any) -> bool:
        return self.ngrams is not None or word in self.key_to_index

    def get_vector(self, word: Any, norm: bool = False) -> np.ndarray:
        if self.ngrams is None or not isinstance(word, str) or word in self.key_to_index:
            return super().get_vector(word, norm)
        hashes = hash_ngrams([word], self.ngrams.lengths)
        mean = self.ngrams.sum_vectors(hashes)[0] / max(int(hashes.counts[0]), 1)
        return normalize_rows(mean) if norm else mean

    def get_sentence_vector(self, sentence: list[str]) -> np.ndarray:
        return self.get_mean_vector(sentence)


class FastText(Word2Vec):
    """`Word2Vec` with n-grams of `min_n` to `max_n` characters, hashed into `bucket` rows."""

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: StrPath | None = None,
        sg: int = 0,
        hs: int = 0,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        *,
        word_ngrams: int = 1,
        min_n: int = 3,
        max_n: int = 6,
        bucket: int = 2_000_000,
        **options: Any,
    ) -> None:
        reject_parameters(word_ngrams=word_ngrams != 1)
        self.wv = FastTextKeyedVectors(int(vector_size), min_n, max_n, bucket)
        super().__init__(
            sentences, corpus_file, vector_size, alpha, window, min_count, sg=sg, hs=hs, **options
        )

    def _create_keyed_vectors(self) -> FastTextKeyedVectors:
        wv: Any = self.wv
        return FastTextKeyedVectors(self.vector_size, wv.min_n, wv.max_n, wv.bucket)

    def _create_settings(self) -> SubwordSettings:
        settings = super()._create_settings()
        if (ngrams := self.wv.ngrams) is None:
            return settings
        for name in ("vectors_vocab_lockf", "vectors_ngrams_lockf"):
            reject_parameters(**{name: np.not_equal(getattr(self.wv, name), 1).any()})
        lengths = format_ngram_lengths(ngrams.lengths)
        return replace(settings, subwords=True, ngrams=lengths, buckets=ngrams.bucket_count)

    def _import_data(self, data: ModelData) -> None:
        self.wv = FastTextKeyedVectors(data.matrix.shape[1], 0, 0, 0)
        super()._import_data(data)


def load_facebook_model(path: StrPath, encoding: str = "utf-8") -> FastText:
    """Read fastText's .bin file as a model that can continue training."""
    with translate_errors():
        file = read_vectors(path, LoadSettings(encoding=encoding))
        if file.format != "fasttext" or (info := file.read_info()) is None:
            raise NotImplementedError(f"{path} is a {file.format} file, not fastText's .bin model")
    if (settings := info.settings).get("arch") == "supervised":
        raise NotImplementedError(f"{path} is a classifier; read its vectors with fastw2v.load")
    attributes = {name: settings[name] for name in _SHARED_SETTINGS if name in settings}
    attributes |= {
        "sg": int(settings.get("arch") == "skipgram"),
        "hs": int(settings.get("loss") == "hierarchical"),
        "corpus_total_words": info.corpus_tokens,
    }
    model, arrays = FastText.__new__(FastText), file.read_extras().arrays
    model._import_data(ModelData(list(file.words), np.array(file.matrix), info, attributes, arrays))
    return model


def load_facebook_vectors(path: StrPath, encoding: str = "utf-8") -> KeyedVectors:
    """Read the word and n-gram vectors of fastText's .bin file."""
    return load_facebook_model(path, encoding).wv


def save_facebook_model(model: FastText, path: StrPath) -> None:
    """Write the word and n-gram vectors as fastText's .bin file, with zero output vectors."""
    keys, matrix, info, *_ = model._export_data()
    with translate_errors():
        write_vectors(path, keys, matrix, "fasttext", force=True, info=info)
