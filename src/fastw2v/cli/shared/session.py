"""The read-answer-print loop of `similar`, `analogy` and `similarity`."""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

from fastw2v.cli.shared.input import decode_argument, read_piped_lines, read_prompt_lines
from fastw2v.cli.shared.output import format_json_line, is_stdout_terminal
from fastw2v.errors import WordError
from fastw2v.escapes import quote_text
from fastw2v.queries.resolver import MAX_SUGGESTED_QUERIES
from fastw2v.queries.syntax import LiteralWord
from fastw2v.queries.terms import ComposedTerm, Query
from fastw2v.queries.vectors import Vectors

log = logging.getLogger(__name__)

Words = Sequence[str]  # a query from the arguments, already split
type AnswerBatch[Answer] = Iterable[tuple[str, Answer | WordError]]  # with each query's text

_MAX_BATCH_RESULTS = 1 << 17  # approximate number of results held in memory

literal_option = click.option(
    "--literal",
    is_flag=True,
    help="Treat + and - as words, and never replace a vocabulary entry by its lemma.",
)


class QuerySession[Answer](ABC):
    """Answers queries in batches. A failed query is logged, and the final exit code is then 1."""

    prompt_hint: str  # what to type at the prompt
    results_per_query = 1

    def __init__(self, vectors: Vectors, as_json: bool, literal: bool) -> None:
        self.vectors = vectors
        self.as_json = as_json
        self.literal = literal
        self.is_terminal = is_stdout_terminal()
        self.is_single_query = False  # if True, the output does not repeat the query
        self.has_failed = False
        self._failure_count = 0  # in the current batch

    @abstractmethod
    def answer_queries(self, queries: Sequence[Words | str]) -> Sequence[Answer | WordError]: ...

    @abstractmethod
    def get_json_fields(self, answer: Answer) -> dict[str, Any]: ...

    @abstractmethod
    def format_answer(self, query: str, answer: Answer) -> str: ...

    def run_queries(self, queries: Sequence[Words]) -> None:
        """Answer `queries` or, if there are none, the lines of standard input."""
        self.write_answers(self._iter_answers(queries))
        if self.has_failed:
            sys.exit(1)

    def write_answers(self, batches: Iterable[AnswerBatch[Answer]]) -> None:
        """Print each batch of answers, and flush it before the next one is read."""
        for batch in batches:
            output = []
            for text, answer in batch:
                if isinstance(answer, WordError):
                    output.append(self.report_failure(text, answer))
                elif self.as_json:
                    output.append(format_json_line({"query": text} | self.get_json_fields(answer)))
                else:
                    output.append(self.format_answer(text, answer))
                if self.is_terminal:  # keeps errors on stderr in order with the answers
                    sys.stdout.write(output.pop())
            sys.stdout.write("".join(output))
            sys.stdout.flush()

    def _iter_answers(self, queries: Sequence[Words]) -> Iterator[AnswerBatch[Answer]]:
        batches: Iterable[Sequence[Words | str]]
        if queries:
            batches = [[[decode_argument(word) for word in query] for query in queries]]
            self.is_single_query = len(queries) == 1
        elif sys.stdin.isatty():
            batches = read_prompt_lines(self.prompt_hint, self.vectors.words)
            self.is_single_query = self.is_terminal
        else:
            batches = read_piped_lines("utf-8", "surrogateescape")
        batch_size = max(1, _MAX_BATCH_RESULTS // self.results_per_query)
        for batch in batches:
            self._failure_count = 0
            self.vectors.reset_suggestion_limit()
            for start in range(0, len(batch), batch_size):
                part = batch[start : start + batch_size]
                yield zip(map(_format_query, part), self.answer_queries(part), strict=True)

    def report_failure(self, query: str, error: WordError) -> str:
        """Log `error`, and return the text to print for `query`."""
        fields: dict[str, Any] = {"query": query, "error": str(error) if query else "empty query"}
        if query:  # a blank line is not a failure, but a coprocess still expects a JSON reply
            self._failure_count += 1
            should_suggest = self._failure_count <= MAX_SUGGESTED_QUERIES
            suggestions = suggest_words(self.vectors, error) if should_suggest else []
            if suggestions:
                fields["suggestions"] = suggestions
            log_word_error(error, suggestions)
            self.has_failed = True
        return format_json_line(fields) if self.as_json else ""


def _format_query(query: Words | str) -> str:
    return query.strip(" \t") if isinstance(query, str) else " ".join(query) or '""'


def apply_literal_option(words: Words, literal: bool) -> Words:
    """Apply the --literal option to the query arguments `words`."""
    return list(map(LiteralWord, words)) if literal else words


def get_composed_field(*queries: Query) -> dict[str, Any]:
    """Return the JSON field with the tokens of each out-of-vocabulary term in `queries`."""
    terms = [term for query in queries for term in (*query.plus, *query.minus)]
    composed = {term.text: term.tokens for term in terms if isinstance(term, ComposedTerm)}
    return {"composed": composed} if composed else {}


def suggest_words(vectors: Vectors, error: WordError) -> list[str]:
    """Return spelling suggestions for the first four unknown words of `error`."""
    return [match for word in error.unknown_words[:4] for match in vectors.suggest(word)]


def log_word_error(error: WordError, suggestions: list[str]) -> None:
    hint = f"; did you mean {', '.join(map(quote_text, suggestions))}?" if suggestions else ""
    log.error("%s%s", error, hint)
