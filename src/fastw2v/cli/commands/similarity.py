"""`fastw2v similarity`."""

import math
from collections.abc import Sequence
from typing import Any

import click

from fastw2v.cli.shared.input import split_arguments, split_words
from fastw2v.cli.shared.model_options import (
    add_model_options,
    encoding_option,
    json_option,
    load_model,
)
from fastw2v.cli.shared.output import format_tsv
from fastw2v.cli.shared.session import (
    QuerySession,
    Words,
    apply_literal_option,
    get_composed_field,
    literal_option,
)
from fastw2v.errors import WordError
from fastw2v.escapes import quote_text
from fastw2v.queries.syntax import join_sums

PairSimilarity = tuple[str, str, float]


def _group_pair(words: Words, literal: bool) -> Words:
    """Join the operands of a sum, as in `rich - poor money`, into one query."""
    if literal or len(words) == 2:
        return apply_literal_option(words, literal)
    return list(join_sums(words))


class _SimilaritySession(QuerySession[PairSimilarity]):
    prompt_hint = "two words"

    def answer_queries(self, queries: Sequence[Words | str]) -> list[PairSimilarity | WordError]:
        pairs = [split_words(query, 2) if isinstance(query, str) else query for query in queries]
        pairs = [_group_pair(pair, self.literal) for pair in pairs]
        cosines = iter(self.vectors.similarity_many([p for p in pairs if len(p) == 2]).tolist())
        return [
            (pair[0], pair[1], cosine)
            if len(pair) == 2 and not math.isnan(cosine := next(cosines))
            else self._get_pair_error(pair)
            for pair in pairs
        ]

    def _get_pair_error(self, words: Words) -> WordError:
        """Return the reason why `words` has no similarity."""
        try:
            if len(words) == 2:
                self.vectors.similarity(*words)
        except WordError as error:
            return error.with_traceback(None)
        return WordError(f"a similarity takes two words, not {quote_text(' '.join(words))}")

    def get_json_fields(self, answer: PairSimilarity) -> dict[str, Any]:
        composed = get_composed_field(*map(self.vectors.query, answer[:2]))
        return {"words": answer[:2], **composed, "score": round(answer[2], 6)}

    def format_answer(self, query: str, answer: PairSimilarity) -> str:
        a, b, cosine = answer
        score = f"{cosine:.6f}"
        return format_tsv([[score] if self.is_single_query else [a, b, score]])


@click.command()
@click.argument("words", metavar="[A B]", nargs=-1)
@add_model_options
@encoding_option
@literal_option
@json_option
def run_command(words: tuple[str, ...], as_json: bool, literal: bool, **options: Any) -> None:
    """Print the cosine of two words, or of sums of words.

    With no words, each line of standard input is a pair, and the output is: both words and the
    cosine, separated by tabs.

    \b
    Examples:
      fastw2v similarity cat dog
      cut -f1,2 pairs.tsv | fastw2v similarity
    """
    pair = _group_pair(split_arguments(words, 2), literal)
    if len(pair) not in (0, 2):
        raise click.UsageError("give two words, or none to read pairs from standard input")
    vectors = load_model(**options, needs_stdin=not words)
    _SimilaritySession(vectors, as_json, literal).run_queries([pair] if pair else [])
