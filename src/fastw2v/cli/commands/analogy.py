"""`fastw2v analogy`."""

from collections.abc import Container
from typing import Any

import click

from fastw2v.cli.shared.input import split_arguments, split_words
from fastw2v.cli.shared.model_options import add_model_options, encoding_option, json_option
from fastw2v.cli.shared.options import add_settings_options
from fastw2v.cli.shared.search import SearchSession, add_search_options
from fastw2v.cli.shared.session import Words, apply_literal_option
from fastw2v.config.queries import AnalogySettings
from fastw2v.errors import WordError
from fastw2v.escapes import quote_text
from fastw2v.queries.syntax import OPERATORS, find_operator_indices, parse_sum
from fastw2v.queries.terms import Query


def _is_sum(words: Words, literal: bool, vocabulary: Container[str] = ()) -> bool:
    """Return whether `words` form one sum. An entry of `vocabulary` contains no operator."""
    if literal:
        return False
    if len(words) == 3:  # each may be a phrase such as "artist - title", or a sum itself
        return bool(find_operator_indices(words)) or any(
            word[:1] in OPERATORS and word not in OPERATORS and word not in vocabulary
            for word in words[1:]
        )
    text = " ".join(words)
    return parse_sum(text, vocabulary.__contains__) != ([text], [])


class _AnalogySession(SearchSession):
    prompt_hint = "three words such as man king woman, or a sum"

    def parse_query(self, query: Words | str) -> Query:
        words = split_words(query, 3) if isinstance(query, str) else query
        if _is_sum(words, self.literal, self.vectors):
            return self.vectors.query(" ".join(words))
        if len(words) != 3:
            raise WordError(
                f"an analogy takes three words or a sum, not {quote_text(' '.join(words))}"
            )
        words = apply_literal_option(words, self.literal)
        return self.vectors.query(words[1:], words[:1])


@click.command()
@click.argument("words", metavar="[A B C]", nargs=-1)
@add_model_options
@encoding_option
@add_search_options
@add_settings_options(AnalogySettings)
@json_option
def run_command(words: tuple[str, ...], **options: Any) -> None:
    """A is to B as C is to what? List the words nearest to B - A + C.

    A sum of words also works. With no words, each line of standard input is a query; there, put
    a phrase in double quotes or separate the words by tabs.

    \b
    Examples:
      fastw2v analogy man king woman
      fastw2v analogy paris - france + italy --method mul
    """
    literal = options["literal"]
    if not _is_sum(words, literal):
        words = split_arguments(words, 3)
    if len(words) not in (0, 3) and not _is_sum(words, literal):
        raise click.UsageError("give three words, as in 'man king woman', or a sum")
    _AnalogySession(options, needs_stdin=not words).run_queries([words] if words else [])
