"""The data types of a resolved query: `Term` and `Query`."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fastw2v.errors import WordError
from fastw2v.escapes import quote_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ComposedTerm:
    """A text that is not a vocabulary entry, with a vector composed from its tokens.

    For a mean, `vector` is the mean of the vectors of `tokens`, SIF-weighted if the model has
    counts. For a sum, it is the unit vectors of `plus` minus those of `minus`, and `tokens` holds
    the signed operands.
    """

    text: str = field(compare=False)
    tokens: tuple[str, ...]
    rows: tuple[int, ...] = field(compare=False)  # of the tokens that are entries
    vector: np.ndarray = field(compare=False, repr=False)
    oov_tokens: tuple[str, ...] = field(default=(), compare=False)  # composed from n-grams
    plus: tuple[Term, ...] = ()  # empty for a mean
    minus: tuple[Term, ...] = ()


type Term = int | ComposedTerm  # an int is the row of a vocabulary entry


class Query(NamedTuple):
    """A search target: `vector`, or else the unit vectors of `plus` minus those of `minus`."""

    plus: Sequence[Term] = ()
    minus: Sequence[Term] = ()
    excluded_rows: Sequence[int] = ()  # never returned as results
    vector: np.ndarray | None = None
    skipped: Sequence[str] = ()  # the unknown terms that `skip_unknown` dropped


class SkippedTerms:
    """Counts the terms that were dropped from a series of queries, for one warning."""

    def __init__(self, queries: Sequence[Query] = ()) -> None:
        self._term_count, self._query_count, self._example = 0, 0, ""
        for query in queries:
            self.add_query(query)

    def add_query(self, query: Query) -> None:
        if query.skipped:
            self._term_count += len(query.skipped)
            self._query_count += 1
            self._example = self._example or query.skipped[0]

    def log_summary(self) -> None:
        if self._term_count:
            log.warning(
                "skipped %s unknown %s in %s %s, such as %s",
                f"{self._term_count:,}",
                "term" if self._term_count == 1 else "terms",
                f"{self._query_count:,}",
                "query" if self._query_count == 1 else "queries",
                quote_text(self._example),
            )


def get_term_rows(terms: Sequence[Term]) -> list[int]:
    """Return the rows of the entries that `terms` are, or are composed of."""
    return [
        row for term in terms for row in (term.rows if isinstance(term, ComposedTerm) else [term])
    ]


def gather_vectors(matrix: np.ndarray, terms: Sequence[Term]) -> np.ndarray:
    """Return the vectors of `terms` as a new float32 matrix."""
    if ComposedTerm not in map(type, terms):
        return matrix[np.asarray(terms, np.intp)].astype(np.float32, copy=False)
    vectors = [term.vector if isinstance(term, ComposedTerm) else matrix[term] for term in terms]
    return np.array(vectors, np.float32)


def flatten_sums(plus: Sequence[Term], minus: Sequence[Term]) -> tuple[list[Term], list[Term]]:
    """Return `plus` and `minus` with each sum replaced by its operands, as 3CosMul requires."""
    added: list[Term] = []
    subtracted: list[Term] = []
    for terms, same_sign, opposite_sign in ((plus, added, subtracted), (minus, subtracted, added)):
        for term in terms:
            if isinstance(term, ComposedTerm) and term.plus:
                inner_plus, inner_minus = flatten_sums(term.plus, term.minus)
                same_sign.extend(inner_plus)
                opposite_sign.extend(inner_minus)
            else:
                same_sign.append(term)
    return added, subtracted


def check_nonzero_sum(plus: Sequence[Term], minus: Sequence[Term]) -> None:
    if len(plus) == len(minus) and Counter(plus) == Counter(minus):
        raise WordError("the words of the sum cancel out")
