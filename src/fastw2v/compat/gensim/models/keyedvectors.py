"""`KeyedVectors`: gensim's queries, answered by `fastw2v.queries`."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastw2v.compat.gensim.evaluation import Correlation, Evaluator
from fastw2v.compat.gensim.keyed_matrix import KEY_TYPES, KeyedMatrix, normalize_vector
from fastw2v.compat.gensim.storage import reject_parameters
from fastw2v.io.outputs import StrPath
from fastw2v.queries.search import compute_cosmul_scores, compute_row_cosines, select_top_candidates

_ANALOGY_METHODS = {"most_similar": "add", "most_similar_cosmul": "mul"}


class KeyedVectors(KeyedMatrix):
    """Similarity queries on a `KeyedMatrix`. An unknown key raises `KeyError`."""

    def get_mean_vector(
        self,
        keys: Sequence[Any],
        weights: Any = None,
        pre_normalize: bool = True,
        post_normalize: bool = False,
        ignore_missing: bool = True,
    ) -> np.ndarray:
        """Return the weighted mean of `keys`. An item that is an array is never normalized."""
        if not len(keys):
            raise ValueError("keys must not be empty")
        mean, total_weight = np.zeros(self.vector_size, self.vectors.dtype), 0.0
        for key, weight in zip(keys, [1] * len(keys) if weights is None else weights, strict=True):
            if isinstance(key, np.ndarray) or not ignore_missing or key in self:
                mean += weight * self._resolve_vector(key, pre_normalize)
                total_weight += abs(weight)
        mean /= total_weight or 1
        return normalize_vector(mean) if post_normalize else mean

    def vectors_for_all(
        self, keys: Iterable[Any], allow_inference: bool = True, copy_vecattrs: bool = False
    ) -> KeyedVectors:
        """Return a copy with only those `keys` that have a vector, in their order."""
        known_keys = self if allow_inference else self.key_to_index
        keys = [key for key in dict.fromkeys(keys) if key in known_keys]
        subset = KeyedVectors(self.vector_size, dtype=self.vectors.dtype)
        subset.add_vectors(keys, [self.get_vector(key) for key in keys])
        subset.expandos["count"] = np.zeros(len(keys), np.int64)
        for name in self.expandos if copy_vecattrs else ():
            for key in filter(self.has_index_for, keys):
                subset.set_vecattr(key, name, self.get_vecattr(key, name))
        return subset

    def most_similar(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        clip_start: int = 0,
        clip_end: int | None = None,
        restrict_vocab: int | None = None,
        indexer: Any = None,
    ) -> Any:
        """Return the `topn` nearest (key, cosine), or every row's cosine if `topn` is None.

        `positive` and `negative` hold keys, vectors, or pairs of either and a signed weight.
        """
        reject_parameters(indexer=indexer is not None)
        terms = [
            (item, sign) if isinstance(item, (*KEY_TYPES, np.ndarray)) else item
            for items, sign in ((positive, 1), (negative, -1))
            for item in _to_list(items)
        ]
        keys, weights = [term[0] for term in terms], [term[1] for term in terms]
        mean = self.get_mean_vector(keys, weights, post_normalize=True, ignore_missing=False)
        clip = slice(restrict_vocab) if restrict_vocab else slice(clip_start, clip_end or None)
        scores = compute_row_cosines(self._get_matrix(), mean, clip)
        return self._select_top(scores, topn, keys, clip.indices(len(self))[0])

    def most_similar_cosmul(
        self,
        positive: Any = None,
        negative: Any = None,
        topn: int | None = 10,
        restrict_vocab: int | None = None,
    ) -> Any:
        """Like `most_similar` without weights, but scored by 3CosMul."""
        if not (positive := _to_list(positive)):
            raise ValueError("positive must not be empty")
        keys, clip = positive + _to_list(negative), slice(restrict_vocab or None)
        probes, matrix = [self._resolve_vector(key, norm=True) for key in keys], self._get_matrix()
        cosines = np.array([compute_row_cosines(matrix, probe, clip) for probe in probes])
        return self._select_top(compute_cosmul_scores(cosines, len(positive)), topn, keys)

    def similar_by_key(self, key: Any, topn: int | None = 10, restrict_vocab: Any = None) -> Any:
        return self.most_similar([key], topn=topn, restrict_vocab=restrict_vocab)

    def similar_by_word(self, word: Any, topn: int | None = 10, restrict_vocab: Any = None) -> Any:
        return self.similar_by_key(word, topn, restrict_vocab)

    def similar_by_vector(
        self, vector: Any, topn: int | None = 10, restrict_vocab: Any = None
    ) -> Any:
        return self.similar_by_key(np.asarray(vector), topn, restrict_vocab)

    def most_similar_to_given(self, key1: Any, keys_list: Sequence[Any]) -> Any:
        return keys_list[int(self.distances(key1, keys_list).argmin())]

    def similarity(self, w1: Any, w2: Any) -> Any:
        return _compute_cosine(self.get_vector(w1), self.get_vector(w2))

    def relative_cosine_similarity(self, wa: Any, wb: Any, topn: int = 10) -> float:
        """Return the cosine of `wa` and `wb`, over the sum of the `topn` highest of `wa`."""
        return float(self.similarity(wa, wb)) / sum(x for _, x in self.similar_by_key(wa, topn))

    def distance(self, w1: Any, w2: Any) -> Any:
        return 1 - self.similarity(w1, w2)

    def n_similarity(self, ws1: Sequence[Any], ws2: Sequence[Any]) -> Any:
        """Return the cosine of the mean vectors of the known keys in `ws1` and in `ws2`."""
        if not (len(ws1) and len(ws2)):
            raise ZeroDivisionError("ws1 and ws2 must not be empty")
        return _compute_cosine(*(self.get_mean_vector(keys, None, False) for keys in (ws1, ws2)))

    @staticmethod
    def cosine_similarities(vector_1: Any, vectors_all: Any) -> np.ndarray:
        norms = np.linalg.norm(vector_1) * np.linalg.norm(vectors_all, axis=1)
        return np.dot(vectors_all, vector_1) / norms

    def distances(self, word_or_vector: Any, other_words: Sequence[Any] = ()) -> np.ndarray:
        """Return the cosine distance to each of `other_words` or, if it is empty, to every row."""
        is_key = isinstance(word_or_vector, KEY_TYPES)
        vector = self.get_vector(word_or_vector) if is_key else word_or_vector
        others = self[other_words] if len(other_words) else self.vectors
        return 1 - self.cosine_similarities(vector, others)

    def closer_than(self, key1: Any, key2: Any) -> list[Any]:
        distances, own_row = self.distances(key1), self.get_index(key1)
        rows = np.flatnonzero(distances < distances[self.get_index(key2)])
        return [self.index_to_key[row] for row in rows[rows != own_row]]

    def rank(self, key1: Any, key2: Any) -> int:
        return len(self.closer_than(key1, key2)) + 1

    def rank_by_centrality(self, words: Iterable[Any], use_norm: bool = True) -> list[Any]:
        """Return (dot product with the unit mean, key) for the known `words`, highest first."""
        if not (keys := [word for word in words if word in self]):
            raise ValueError("none of words is in the vocabulary")
        vectors = np.array([self.get_vector(key, use_norm) for key in keys])
        scores = vectors @ normalize_vector(vectors.mean(axis=0))
        return sorted(zip(scores, keys, strict=True), reverse=True)

    def doesnt_match(self, words: Iterable[Any]) -> Any:
        return self.rank_by_centrality(words)[-1][1]

    def evaluate_word_analogies(
        self,
        analogies: StrPath,
        restrict_vocab: int = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
        similarity_function: str = "most_similar",
    ) -> tuple[float, list[dict[str, Any]]]:
        """Return the accuracy, and the correct and incorrect questions by section and in total."""
        if (method := _ANALOGY_METHODS.get(similarity_function)) is None:
            raise ValueError(f"similarity_function must be {' or '.join(_ANALOGY_METHODS)}")
        evaluator = Evaluator(
            self.index_to_key, self._get_matrix(), restrict_vocab, case_insensitive
        )
        return evaluator.score_analogies(analogies, method, dummy4unknown)

    def evaluate_word_pairs(
        self,
        pairs: StrPath,
        delimiter: str = "\t",
        encoding: str = "utf8",
        restrict_vocab: int = 300_000,
        case_insensitive: bool = True,
        dummy4unknown: bool = False,
    ) -> tuple[Correlation, Correlation, float]:
        """Return Pearson's and Spearman's correlations, and the percentage of unknown pairs."""
        evaluator = Evaluator(
            self.index_to_key, self._get_matrix(), restrict_vocab, case_insensitive
        )
        return evaluator.score_pairs(pairs, delimiter, encoding, dummy4unknown)

    def _resolve_vector(self, key: Any, norm: bool) -> np.ndarray:
        return key if isinstance(key, np.ndarray) else self.get_vector(key, norm)

    def _find_rows(self, items: list[Any]) -> list[int]:
        """Return the rows of those `items` that are keys of the vocabulary."""
        rows = (self.get_index(item, -1) for item in items if isinstance(item, KEY_TYPES))
        return [row for row in rows if row >= 0]

    def _select_top(
        self, scores: np.ndarray, topn: int | None, excluded_keys: list[Any], first_row: int = 0
    ) -> Any:
        """Return the best (key, score) of the rows from `first_row`; `scores` if `topn` is None."""
        if topn is None:
            return scores
        if (count := min(topn, len(scores))) < 1:
            return []
        for row in self._find_rows(excluded_keys):
            if 0 <= row - first_row < len(scores):
                scores[row - first_row] = -np.inf
        indices = select_top_candidates(scores, count)
        indices = indices[np.argsort(-scores[indices], kind="stable")[:count]]
        keys = map(self.index_to_key.__getitem__, (indices + first_row).tolist())
        return list(zip(keys, scores[indices].tolist(), strict=True))


def _compute_cosine(first: np.ndarray, second: np.ndarray) -> np.float32:
    """Compute in float64, so that a vector's cosine with itself is exactly 1."""
    return np.float32(
        normalize_vector(first.astype(float)) @ normalize_vector(second.astype(float))
    )


def _to_list(items: Any) -> list[Any]:
    """Return the items of a query argument, which may be None, one key or one vector."""
    is_vector = isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype.kind in "fiu"
    if is_vector or isinstance(items, KEY_TYPES):
        return [items]
    return [] if items is None else list(items)
