"""Evaluation on analogies and on word pairs."""

import logging
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import batched, compress

import numpy as np

from fastw2v.config.queries import EvaluationSettings
from fastw2v.errors import WordError
from fastw2v.escapes import quote_text
from fastw2v.formats.questions import Analogies, Pairs, read_questions
from fastw2v.io.outputs import StrPath
from fastw2v.queries.evaluation.estimates import Score, estimate_correlation, estimate_rates
from fastw2v.queries.resolver import QueryResolver
from fastw2v.queries.search import verify_top_results
from fastw2v.queries.terms import ComposedTerm, Query, Term, get_term_rows

log = logging.getLogger(__name__)

_PAIR_BATCH_SIZE = 1024


@dataclass(frozen=True)
class Accuracy(Score):
    correct: int

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.covered if self.covered else None


@dataclass(frozen=True)
class AnalogyScore(Accuracy):
    sections: dict[str, Accuracy]
    # Set if any question has a composed word: the questions without one, and those with one.
    known: Accuracy | None = None
    composed: Accuracy | None = None


@dataclass(frozen=True)
class PairScore(Score):
    """Correlations of cosines with ratings; None for under two pairs or for constant values."""

    spearman: float | None
    pearson: float | None
    # Set if any pair has a composed word: the pairs without one, and those with one.
    known: PairScore | None = None
    composed: PairScore | None = None


class _CaseVariantIndex:
    """Maps a word of a question to its case variants in the first `settings.restrict` rows.

    The first variant represents the word: the exact match if there is one, else the most frequent.
    A word without variants is composed from its tokens.
    """

    def __init__(self, resolver: QueryResolver, settings: EvaluationSettings) -> None:
        self._resolver, self._settings, self.matrix = resolver, settings, resolver.matrix
        self._rows: dict[str, list[int]] = {}
        for block in resolver.matrix.iter_blocks(settings.restrict, stop=settings.restrict):
            for row in (np.flatnonzero(block.inverse_norms) + block.start).tolist():
                self._rows.setdefault(self._fold_case(resolver.words[row]), []).append(row)
        self.composed_terms: list[ComposedTerm] = []
        self.get_variants = cache(self._find_variants)

    def _fold_case(self, word: str) -> str:
        return unicodedata.normalize("NFC", word if self._settings.case_sensitive else word.upper())

    def _find_variants(self, word: str) -> Sequence[Term]:
        spelling = word if self._fold_case(word) in self._rows else "_".join(word.split())
        if not (rows := self._find_variant_rows(spelling)):
            return self._compose_word(word)
        lemma_row = self._resolver.find_lemma(word, rows[0])
        return rows if lemma_row == rows[0] else [lemma_row]

    def _find_variant_rows(self, word: str) -> list[int]:
        rows, words = self._rows.get(self._fold_case(word), []), self._resolver.words
        if len(rows) < 2:
            return rows
        nfc_entries = {row: unicodedata.normalize("NFC", words[row]) for row in rows}
        nfc_word = unicodedata.normalize("NFC", word)
        # Upper-casing also merges distinct words, such as Maße and Masse.
        rows = [row for row in rows if nfc_entries[row].lower() == nfc_word.lower()] or rows
        return sorted(rows, key=lambda row: (words[row] != word, nfc_entries[row] != nfc_word))

    def _compose_word(self, word: str) -> list[Term]:
        """Return a list with the term of `word`, or an empty list if it has none.

        Without a companion file nothing is composed, so that scores are comparable to other tools'.
        """
        resolver, word_index = self._resolver, self._resolver.word_index
        term = resolver.resolve_text(word) if resolver.info else word_index.find_row(word)
        if term is None or isinstance(term, WordError):
            return []
        is_restricted = max(get_term_rows([term]), default=0) >= self._settings.restrict
        if is_restricted or not resolver.matrix.compute_valid_mask([term])[0]:
            return []
        if self._settings.case_sensitive and any(  # the resolver also tries lower case
            token != token.lower() and word_index.find_exact_row(token) is None
            for token in resolver.get_tokenizer()(word)
        ):
            return []
        if isinstance(term, ComposedTerm):
            self.composed_terms.append(term)
        return [term]


def evaluate_questions(
    resolvers: Sequence[QueryResolver], path: StrPath, settings: EvaluationSettings
) -> list[AnalogyScore | PairScore]:
    """Return each model's score on the analogies or word pairs in `path` that all can answer."""
    questions = read_questions(path, settings.encoding, settings.score_column)
    indexes = [_CaseVariantIndex(resolver, settings) for resolver in resolvers]
    scores: list[AnalogyScore | PairScore] = []
    if isinstance(questions, Pairs):
        pairs = [
            (a, b, rating)
            for a, b, rating in questions.pairs
            if all(index.get_variants(a) and index.get_variants(b) for index in indexes)
        ]
        scores += (_score_pairs(pairs, len(questions.pairs), index) for index in indexes)
    else:
        totals, covered = _select_analogies(questions, indexes)
        scores += (_score_analogies(covered, totals, index, settings) for index in indexes)
    for index in indexes:
        _log_composed_words(path, index)
    return scores


def _log_composed_words(path: StrPath, variants: _CaseVariantIndex) -> None:
    if terms := variants.composed_terms:
        uses_ngrams = any(term.oov_tokens for term in terms)
        log.info(
            "%s: composed %s from %s, such as %s",
            path,
            f"{len(terms):,} of its words",
            "their tokens or n-grams" if uses_ngrams else "the mean of their tokens",
            quote_text(terms[0].text),
        )


def _select_analogies(
    analogies: Analogies, indexes: list[_CaseVariantIndex]
) -> tuple[Counter[str], list[tuple[str, Sequence[str]]]]:
    """Return each section's question count, and the (section, question) that all models cover."""

    def is_covered(question: Sequence[str], index: _CaseVariantIndex) -> bool:
        variants = list(map(index.get_variants, question))
        return all(variants) and not isinstance(variants[3][0], ComposedTerm)

    totals: Counter[str] = Counter()
    covered: list[tuple[str, Sequence[str]]] = []
    for section, questions in analogies.sections.items():
        for question in questions:
            if question[0].startswith("#") and not any(
                i.get_variants(question[0]) for i in indexes
            ):
                continue  # a comment of four words
            totals[section] += 1
            if all(is_covered(question, index) for index in indexes):
                covered.append((section, question))
    return totals, covered


def _score_analogies(
    questions: list[tuple[str, Sequence[str]]],
    totals: Counter[str],
    variants: _CaseVariantIndex,
    settings: EvaluationSettings,
) -> AnalogyScore:
    question_indices, queries, answer_rows = [], [], []
    is_correct, is_composed = np.zeros((2, len(questions)), bool)
    for index, (_, question) in enumerate(questions):
        a, b, c, answer = map(variants.get_variants, question)
        is_composed[index] = ComposedTerm in (type(a[0]), type(b[0]), type(c[0]))
        # All variants of a, b and c are excluded, except one that is the expected answer and does
        # not represent a, b or c.
        excluded_rows = get_term_rows([*a, *b, *c])
        if answer[0] in excluded_rows and answer[0] not in (a[0], b[0], c[0]):
            excluded_rows = [row for row in excluded_rows if row != answer[0]]
        # Any case variant of the answer is correct, so each one is verified.
        query = Query([b[0], c[0]], [a[0]], excluded_rows)
        for row in get_term_rows(answer):
            if row not in excluded_rows:
                queries.append(query)
                question_indices.append(index)
                answer_rows.append(row)
    is_top = verify_top_results(
        variants.matrix, queries, answer_rows, settings.method, settings.restrict
    )
    is_correct[list(compress(question_indices, is_top))] = True

    def score_subset(total: int, outcomes: np.ndarray) -> Accuracy:
        estimates = estimate_rates(accuracy=outcomes)
        return Accuracy(total, len(outcomes), int(outcomes.sum()), estimates=estimates)

    sizes = Counter(section for section, _ in questions)
    parts = np.split(is_correct, np.cumsum([sizes[name] for name in totals], dtype=np.intp))
    sections = {
        name: score_subset(totals[name], part) for name, part in zip(totals, parts, strict=False)
    }
    score = AnalogyScore(**vars(score_subset(totals.total(), is_correct)), sections=sections)
    if not is_composed.any():
        return score
    known, composed = (
        score_subset(score.total, is_correct[m]) for m in (~is_composed, is_composed)
    )
    return replace(score, known=known, composed=composed)


def _score_pairs(
    pairs: list[tuple[str, str, float]], total: int, variants: _CaseVariantIndex
) -> PairScore:
    terms = [(variants.get_variants(a)[0], variants.get_variants(b)[0]) for a, b, _ in pairs]
    ratings, products = np.array([rating for _, _, rating in pairs]), []
    for batch in batched(terms, _PAIR_BATCH_SIZE, strict=False):
        sides = zip(*batch, strict=True)
        products.append(np.vecdot(*map(variants.matrix.compute_unit_vectors, sides)))
    cosines = np.concatenate([[], *products]).round(12)  # so that all pairs (w, w) tie

    def score_subset(mask: np.ndarray) -> PairScore:
        x, y = ratings[mask], cosines[mask]
        results = {
            "spearman": estimate_correlation(compute_ranks(x), compute_ranks(y)),
            "pearson": estimate_correlation(x, y),
        }
        values = (result.value if result else None for result in results.values())
        estimates = {name: result for name, result in results.items() if result}
        return PairScore(total, len(x), *values, estimates=estimates)  # type: ignore[arg-type]

    is_composed = np.array([ComposedTerm in map(type, pair) for pair in terms], bool)
    score = score_subset(np.ones_like(is_composed))
    if is_composed.any():
        return replace(score, known=score_subset(~is_composed), composed=score_subset(is_composed))
    return score


def compute_ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks of `values`, from 1. Equal values get the mean of their ranks."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - (counts - 1) / 2)[inverse]
