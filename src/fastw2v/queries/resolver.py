"""Query resolution: every command and method maps a query string to a `Term` here."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fastw2v.config.corpus import TextSettings
from fastw2v.errors import CorpusError, SettingError, WordError
from fastw2v.escapes import quote_text
from fastw2v.model.info import TOKENIZER_OPTIONS, ModelInfo, estimate_zipf_counts
from fastw2v.queries.arguments import is_scalar, to_words
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.syntax import OPERATORS, LiteralWord, parse_sum
from fastw2v.queries.terms import (
    ComposedTerm,
    Query,
    Term,
    check_nonzero_sum,
    flatten_sums,
    gather_vectors,
    get_term_rows,
)
from fastw2v.queries.word_index import KANA_OR_HAN, WordIndex

if TYPE_CHECKING:
    from fastw2v.queries.tokenization import QueryTokenizer

log = logging.getLogger(__name__)

MAX_SUGGESTED_QUERIES = 20  # per batch; a suggestion scans the vocabulary

_CACHE_SIZE = 10_000
# The minimum ratio of a lemma's count to an entry's for the lemma to replace it in a query. In 11
# million tokens of Japanese, the artifacts する, なる, いる and もの have ratios of 359 or more,
# while the distinct word 歳 (age) has 25 to 年. This is the geometric mean (benchmarks/lemmas.py).
_MIN_LEMMA_RATIO = 100
_SIF_SMOOTHING = 1e-3  # a in the weight a / (a + relative frequency) (Arora et al. 2017)

type LazyInfo = ModelInfo | Callable[[], ModelInfo | None] | None


class TokenVectors(NamedTuple):
    values: np.ndarray  # float32; zeros where `is_known` is False
    is_known: np.ndarray
    rows: np.ndarray  # -1 for an out-of-vocabulary token


class QueryResolver:
    """Maps texts to terms of the model that consists of `words`, the matrix `values` and `info`."""

    def __init__(self, words: list[str], values: np.ndarray, info: LazyInfo) -> None:
        self.words, self.word_index, self.matrix = words, WordIndex(words), NormalizedMatrix(values)
        self.suggested_query_count = 0  # reset for each batch of queries
        self._info = info
        self._tokenizer: QueryTokenizer | None = None
        self._term_cache: dict[tuple[str, bool], Term | WordError] = {}

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # String hashes, open files and analysers are not valid in another process.
        return QueryResolver, (self.words, self.matrix.values, self.info)

    @property
    def info(self) -> ModelInfo | None:
        """The model's metadata, read on first use: a query for an entry does not need it."""
        if callable(info := self._info):
            self._info = info = info()
        return info

    @property
    def counts(self) -> np.ndarray | None:
        return self.info.counts if self.info and self.info.has_counts else None

    def get_tokenizer(self, options: Mapping[str, Any] | None = None) -> QueryTokenizer:
        """Return the tokenizer for the model's recorded settings, completed by `options`."""
        from fastw2v.queries.tokenization import QueryTokenizer

        info, tokenizer = self.info, self._tokenizer
        requested = {
            key: value for key, value in (options or {}).items() if key in TOKENIZER_OPTIONS
        }
        settings = TextSettings(
            **(info.resolve_tokenizer_options(requested) if info else requested)
        )
        if tokenizer is None or tokenizer.settings != settings:
            self._tokenizer = tokenizer = QueryTokenizer(settings, info.phrases if info else ())
        return tokenizer

    def build_query(self, plus: list[str], minus: list[str], skip_unknown: bool = False) -> Query:
        """Return the query that adds the texts `plus` and subtracts the texts `minus`.

        With `skip_unknown`, terms without a vector are dropped, unless no added term would remain.
        """
        try:
            terms = self.get_valid_terms(plus + minus)
        except WordError:
            if skip_unknown and (query := self._build_partial_query(plus, minus)).plus:
                return query
            raise
        added, subtracted = flatten_sums(terms[: len(plus)], terms[len(plus) :])
        check_nonzero_sum(added, subtracted)
        return Query(added, subtracted, excluded_rows=get_term_rows(terms))

    def resolve_query(self, query: Any, skip_unknown: bool = False) -> Query:
        """Convert a word, a list of words or a vector to a `Query`; return a `Query` as it is."""
        if isinstance(query, Query):
            return query
        if is_scalar(query):
            return self.build_query(to_words(query), [], skip_unknown)
        vector = np.asarray(query)
        if (
            vector.ndim == 1
            and vector.dtype.kind in "UO"
            and any(isinstance(item, str) for item in query)
        ):
            return self.build_query(to_words(query), [], skip_unknown)
        if vector.shape != (self.matrix.dim,) or vector.dtype.kind not in "fiu":
            raise SettingError(
                f"query must be a word, a list of words or a vector of {self.matrix.dim} numbers; "
                "for several queries use similar_many()"
            )
        if not (np.isfinite(vector).all() and vector.any()):
            raise SettingError("the query vector is all zeros or not finite")
        return Query(vector=vector)

    def find_valid_rows(self, words: Sequence[str]) -> np.ndarray:
        """Return the row of each of `words`; -1 if it is unknown, or its vector is invalid."""
        rows = self.word_index.find_rows(words)
        return np.where(self.matrix.get_inverse_norms()[rows] > 0, rows, -1)

    def get_valid_terms(self, texts: Sequence[str]) -> list[Term]:
        """Like `get_terms`, but also raise `WordError` for a zero or non-finite vector."""
        terms = self.get_terms(texts)
        if not all(is_valid := self.matrix.compute_valid_mask(terms).tolist()):
            raise _build_zero_vector_error(texts[is_valid.index(False)])
        return terms

    def get_terms(self, texts: Sequence[str], lemmatize: bool = True) -> list[Term]:
        """Return the term of each text, or raise a `WordError` that lists every unknown word."""
        results = [self.get_term(text, lemmatize) for text in texts]
        terms = [term for term in results if not isinstance(term, WordError)]
        if len(terms) == len(texts):
            return terms
        errors = [error for error in results if isinstance(error, WordError)]
        words = list(dict.fromkeys(word for error in errors for word in error.unknown_words))
        raise build_unknown_word_error(words) if words else WordError(str(errors[0]))

    def get_term(self, text: str, lemmatize: bool = True) -> Term | WordError:
        """Return `resolve_text(text)`, cached. Log once if the result is not the entry `text`.

        Without `lemmatize`, an entry is never replaced by its lemma.
        """
        row = self.word_index.find_row(text)
        if row is not None and (
            text.isascii() or not lemmatize or self.find_lemma(text, row) == row
        ):
            return row
        key = text, isinstance(text, LiteralWord)
        if (term := self._term_cache.get(key)) is None:
            if len(self._term_cache) > _CACHE_SIZE:
                self._term_cache.clear()
            self._term_cache[key] = term = self.resolve_text(text)
            self._log_resolution(text, term, shadows_entry=row is not None)
        return term

    def resolve_text(self, text: str) -> Term | WordError:
        """Return the entry, else the sum, else the mean of the tokens of `text`."""
        if (row := self.word_index.find_row(text)) is not None:
            return self.find_lemma(text, row)
        if not isinstance(text, LiteralWord):
            added, subtracted = parse_sum(text, self._is_entry)
            if added != [text]:
                return self._compose_sum(text, added, subtracted)
        return self._compose_mean(text)

    def find_lemma(self, text: str, row: int) -> int:
        """Return the row of the lemma of `text` if it is far more frequent, else `row`.

        Lemmatization is not idempotent. The analyser maps nearly every する to 為る, yet some
        contexts yield a rare entry する; and it maps 為る, out of context, to the rarer 成る.
        """
        if isinstance(text, LiteralWord) or not (KANA_OR_HAN.search(text) and self._lemmatizer):
            return row
        tokens = self._lemmatizer(text)
        lemma_row = self.word_index.find_row(tokens[0]) if len(tokens) == 1 else None
        if lemma_row is None:
            return row
        entry_frequency, lemma_frequency = self._estimate_frequencies(np.array([row, lemma_row]))
        return lemma_row if lemma_frequency >= _MIN_LEMMA_RATIO * entry_frequency else row

    def get_token_vectors(self, tokens: Sequence[str]) -> TokenVectors:
        """Return the vectors of `tokens`, using n-grams, if any, for out-of-vocabulary ones."""
        rows = self.word_index.find_rows(tokens)
        values = self.matrix.values[rows].astype(np.float32, copy=False)
        is_known = (rows >= 0) & np.isfinite(values).all(axis=1)
        values[~is_known] = 0
        if len(missing := np.flatnonzero(rows < 0)) and self.info and self.info.ngrams:
            # The original case is tried first, as in fastText.
            for convert_case in (str, self.word_index.match_vocabulary_case):
                spellings = [convert_case(tokens[index]) for index in missing.tolist()]
                values[missing], is_known[missing] = self.info.ngrams.compose_vectors(spellings)
                if not len(missing := missing[~is_known[missing]]):
                    break
        return TokenVectors(values, is_known, rows)

    def compute_sif_weights(self, rows: np.ndarray) -> np.ndarray:
        """Return the smooth inverse frequency of `rows`; 1 for the out-of-vocabulary row -1."""
        frequencies = self._estimate_frequencies(np.maximum(rows, 0)) * (rows >= 0)
        return _SIF_SMOOTHING / (_SIF_SMOOTHING + frequencies)

    def _estimate_frequencies(self, rows: np.ndarray) -> np.ndarray:
        """Return the relative frequencies of `rows`, by Zipf's law if the model has no counts."""
        if self.counts is None:
            return estimate_zipf_counts(len(self.words), rows) / self._corpus_token_count
        return self.counts[rows] / self._corpus_token_count

    @cached_property
    def _corpus_token_count(self) -> float:
        if self.info and self.info.has_counts:
            return max(self.info.corpus_tokens, int(self.info.counts.sum()), 1)
        [max_count] = estimate_zipf_counts(len(self.words), np.array([0]))
        return max_count * (np.log(len(self.words)) + np.euler_gamma)  # the harmonic series

    @cached_property
    def _lemmatizer(self) -> QueryTokenizer | None:
        """The tokenizer of a --lemma model; None for other models, or without its analyser."""
        if not (self.info and self.info.settings.get("lemma")):
            return None
        try:
            return self.get_tokenizer()
        except CorpusError as error:
            log.warning("queries are not lemmatized: %s", error)
            return None

    def _is_entry(self, text: str) -> bool:
        return self.word_index.find_row(text) is not None

    def _build_partial_query(self, plus: list[str], minus: list[str]) -> Query:
        """Return the query of the operands and tokens of `plus` and `minus` that have vectors."""
        terms: tuple[list[Term], list[Term]] = [], []
        skipped: list[str] = []
        for side, text in [*((0, text) for text in plus), *((1, text) for text in minus)]:
            is_atomic = isinstance(text, LiteralWord) or self._is_entry(text)
            added, subtracted = ([text], []) if is_atomic else parse_sum(text, self._is_entry)
            for index, operand in enumerate([*added, *subtracted]):
                if isinstance(term := self.get_term(operand), WordError):
                    if not term.unknown_words:  # a syntax error
                        raise WordError(str(term)) from None
                    term = self._compose_mean(operand, skipped)
                if isinstance(term, WordError) or not self.matrix.compute_valid_mask([term])[0]:
                    skipped.append(operand)
                else:
                    terms[side ^ (index >= len(added))].append(term)
        added_terms, subtracted_terms = flatten_sums(*terms)
        if added_terms:
            check_nonzero_sum(added_terms, subtracted_terms)
        excluded_rows = get_term_rows([*terms[0], *terms[1]])
        return Query(added_terms, subtracted_terms, excluded_rows, skipped=skipped)

    def _compose_sum(self, text: str, added: list[str], subtracted: list[str]) -> Term | WordError:
        operands = [*added, *subtracted]
        # A tokenizer would drop the parentheses of `a - (b + c)`, and c would get the wrong sign.
        if any(
            word.count("(") != word.count(")") and not self._is_entry(word) for word in operands
        ):
            return WordError(
                f"a sum cannot group with parentheses; expand them in {quote_text(text)}"
            )
        try:
            terms = self.get_terms(operands)
            plus, minus = tuple(terms[: len(added)]), tuple(terms[len(added) :])
            check_nonzero_sum(plus, minus)
        except WordError as error:
            return error.with_traceback(None)
        vectors = gather_vectors(self.matrix.values, terms).astype(np.float64)
        norms = np.linalg.norm(vectors, axis=1)
        if not (is_valid := np.isfinite(norms) & (norms > 0)).all():
            return _build_zero_vector_error(operands[is_valid.argmin()])
        coefficients = np.repeat([1, -1], [len(added), len(subtracted)]) / norms
        return ComposedTerm(
            text,
            tokens=(*(f"+{word}" for word in added), *(f"-{word}" for word in subtracted)),
            rows=tuple(get_term_rows(terms)),
            vector=(coefficients @ vectors).astype(np.float32),
            plus=plus,
            minus=minus,
        )

    def _compose_mean(self, text: str, skipped: list[str] | None = None) -> Term | WordError:
        """Return the mean of the tokens. With `skipped`, unknown ones are appended to it."""
        tokenizer, words = self.get_tokenizer(), text.split()
        initial_overlong_count = tokenizer.overlong_count
        tokens = tokenizer(text)
        if tokenizer.overlong_count > initial_overlong_count:
            return build_unknown_word_error([text])
        dropped_operators = set(words).intersection(OPERATORS).difference(tokens)
        if dropped_operators and not isinstance(text, LiteralWord):
            return WordError(f"{quote_text(text)} has a + or - without an operand on each side")
        values, is_known, rows = self.get_token_vectors(tokens)
        if skipped is not None and is_known.any():
            skipped += compress(tokens, ~is_known)
            tokens = list(compress(tokens, is_known))
            values, is_known, rows = self.get_token_vectors(tokens)
        if len(words) == 1 and len(tokens) > 1 and not is_known.all():
            # An analyser splits a misspelled word, and one fragment may have no trained n-gram.
            tokens = tokenizer(words)
            values, is_known, rows = self.get_token_vectors(tokens)
        if not (tokens and is_known.all()):
            return build_unknown_word_error([text])
        if len(tokens) == 1 and rows[0] >= 0:
            return int(rows[0])
        weights = np.ones(len(rows)) if self.counts is None else self.compute_sif_weights(rows)
        mean = np.average(values, axis=0, weights=weights).astype(np.float32)
        oov_tokens = tuple(compress(tokens, rows < 0))
        return ComposedTerm(text, tuple(tokens), tuple(rows[rows >= 0].tolist()), mean, oov_tokens)

    def _log_resolution(self, text: str, term: Term | WordError, shadows_entry: bool) -> None:
        if isinstance(term, ComposedTerm) and term.plus:
            if sum(word in OPERATORS for word in text.split()) < len(term.tokens) - 1:
                operands = _format_tokens(term.tokens)
                log.info("%s is read as the sum of %s", quote_text(text), operands)
        elif isinstance(term, ComposedTerm):
            details = _describe_composition(term) + self._format_suggestions(text)
            log.info("%s is not in the vocabulary; it is composed %s", quote_text(text), details)
        elif isinstance(term, int):
            message = f"{quote_text(text)} is read as {quote_text(self.words[term])}"
            if shadows_entry:
                message += ", its lemma; --literal or fastw2v.literal selects the rarer entry"
            log.log(logging.WARNING if shadows_entry else logging.INFO, "%s", message)

    def _format_suggestions(self, text: str) -> str:
        if not log.isEnabledFor(logging.INFO) or len(text.split()) > 1:
            return ""
        self.suggested_query_count += 1
        if self.suggested_query_count > MAX_SUGGESTED_QUERIES:
            return ""
        suggestions = self.word_index.suggest_spellings(text, 3)
        return f"; close spellings: {_format_tokens(suggestions)}" if suggestions else ""


def build_unknown_word_error(words: Sequence[str]) -> WordError:
    noun = "words" if words[1:] else "word"
    return WordError(f"unknown {noun} {', '.join(map(quote_text, words))}", tuple(words))


def _build_zero_vector_error(word: str) -> WordError:
    return WordError(f"the vector of {quote_text(word)} is all zeros or not finite")


def _describe_composition(term: ComposedTerm) -> str:
    if term.tokens == term.oov_tokens and len(term.tokens) == 1:
        return "from its character n-grams"
    description = f"as the mean of {_format_tokens(term.tokens)}"
    if term.oov_tokens:
        description += f", with {_format_tokens(term.oov_tokens)} from character n-grams"
    return description


def _format_tokens(tokens: Sequence[str]) -> str:
    return ", ".join(map(quote_text, tokens[:10])) + ", ..." * (len(tokens) > 10)
