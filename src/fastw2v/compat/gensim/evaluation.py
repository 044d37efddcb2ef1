"""Analogy and word pair scores, with gensim's case folding and result types."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastw2v.compat.gensim.storage import translate_errors
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import StrPath
from fastw2v.queries.evaluation.questions import compute_ranks
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.search import find_nearest_neighbors
from fastw2v.queries.terms import Query

_INTEGRATION_POINTS = 1 << 16


class Correlation(NamedTuple):
    """The fields of SciPy's result types."""

    statistic: float
    pvalue: float  # two-sided

    @property
    def correlation(self) -> float:
        return self.statistic


class Evaluator:
    """Looks words up in the first `row_limit` of `keys`; the lowest row represents its variants."""

    def __init__(
        self, keys: list[Any], matrix: NormalizedMatrix, row_limit: int, case_insensitive: bool
    ) -> None:
        self._matrix, self._candidates = matrix, np.arange(len(keys))[:row_limit]
        self._fold_case = str.upper if case_insensitive else str
        self._rows = defaultdict[str, list[int]](list)
        for row, key in enumerate(keys[:row_limit]):
            self._rows[self._fold_case(str(key))].append(row)

    def score_analogies(
        self, path: StrPath, method: str, includes_unknown: bool
    ) -> tuple[float, list[dict[str, Any]]]:
        sections: list[dict[str, Any]] = []
        questions, queries = [], []
        for line in _iter_lines(path, "utf8"):
            if line.startswith(": "):
                sections.append({"section": line[2:].strip(), "correct": [], "incorrect": []})
            elif not sections:
                raise ValueError(f"{path} must start with a section header, such as ': capitals'")
            elif len(words := tuple(map(self._fold_case, line.split()))) == 4:
                a, b, c, expected = (self._rows.get(word, []) for word in words)
                if is_known := bool(a and b and c and expected):
                    queries.append(Query([b[0], c[0]], [a[0]], excluded_rows=a + b + c))
                if is_known or includes_unknown:
                    questions.append((sections[-1], words, is_known))
        results = find_nearest_neighbors(self._matrix, queries, 1, method, self._candidates)
        total: dict[str, Any] = {"section": "Total accuracy", "correct": [], "incorrect": []}
        for section, words, is_known in questions:
            is_correct = is_known and not set(next(results)[0]).isdisjoint(self._rows[words[3]])
            for group in (section, total):
                group["correct" if is_correct else "incorrect"].append(words)
        return len(total["correct"]) / max(len(questions), 1), [*sections, total]

    def score_pairs(
        self, path: StrPath, delimiter: str, encoding: str, includes_unknown: bool
    ) -> tuple[Correlation, Correlation, float]:
        scores, pair_count, unknown_count = [], 0, 0
        for line in _iter_lines(path, encoding):
            try:
                first, second, text = map(self._fold_case, line.split(delimiter))
                rating = float(text)
            except ValueError:
                continue
            if not line.startswith("#"):
                pair_count += 1
                if first in self._rows and second in self._rows:
                    rows = [self._rows[first][0], self._rows[second][0]]
                    scores.append((rating, np.dot(*self._matrix.compute_unit_vectors(rows))))
                else:
                    unknown_count += 1
                    scores += [(rating, 0.0)] * includes_unknown
        if len(scores) < 2:
            raise ValueError(f"{path} has fewer than two known pairs with delimiter={delimiter!r}")
        ratings, cosines = np.array(scores).T
        spearman = _compute_correlation(compute_ranks(ratings), compute_ranks(cosines.round(12)))
        return _compute_correlation(ratings, cosines), spearman, 100 * unknown_count / pair_count


def _iter_lines(path: StrPath, encoding: str) -> Iterator[str]:
    with translate_errors(), open_input(path) as stream:
        yield from stream.read().decode(encoding).removeprefix("\ufeff").splitlines()


def _compute_correlation(x: np.ndarray, y: np.ndarray) -> Correlation:
    """Return Pearson's r. For independent samples, arcsin(r) has a density ∝ cos^(n − 3)."""

    def integrate_density(start: float) -> float:
        angles = np.linspace(start, np.pi / 2, _INTEGRATION_POINTS)
        return np.trapezoid(np.cos(angles) ** (len(x) - 3), angles)

    r = float(np.corrcoef(x, y)[0, 1])
    pvalue = integrate_density(np.arcsin(abs(r))) / integrate_density(0) if len(x) > 2 else 1
    return Correlation(r, float(pvalue))
