"""`fastw2v similar`."""

from itertools import batched
from typing import Any

import click

from fastw2v.cli.shared.model_options import add_model_options, encoding_option, json_option
from fastw2v.cli.shared.options import FILE_OR_DASH
from fastw2v.cli.shared.output import show_progress_bars
from fastw2v.cli.shared.search import SearchSession, add_search_options
from fastw2v.cli.shared.session import Words, apply_literal_option
from fastw2v.queries.syntax import join_sums
from fastw2v.queries.terms import Query, SkippedTerms

_MAX_BATCH_ROWS = 10_000


class _SimilarSession(SearchSession):
    prompt_hint = "a word, or a sum such as king - man + woman"

    def __init__(self, options: dict[str, Any], *, needs_stdin: bool) -> None:
        super().__init__(options, needs_stdin=needs_stdin)
        self._skips_unknown, self.skipped_terms = options["skip_unknown"], SkippedTerms()

    def parse_query(self, query: Words | str) -> Query:
        if isinstance(query, str):
            text = query.strip(" \t")
            if len(text) > 2 and text[0] == text[-1] == '"' and text not in self.vectors:
                text = text[1:-1]  # quoted as it would be in the shell
        else:
            [text] = query
        if text != text.strip() != "" and text not in self.vectors:
            text = text.strip()  # also removes full-width spaces
        terms = apply_literal_option([text], self.literal)
        parsed = self.vectors.query(terms, skip_unknown=self._skips_unknown)
        self.skipped_terms.add_query(parsed)
        return parsed

    def search_all_words(self) -> None:
        with show_progress_bars() as progress:
            results = self.vectors.iter_similar_all(
                self.results_per_query,
                min_score=self._min_score,
                among=self._candidates,
                in_model=self._in_model,
                progress=progress,
            )
            # Only JSON and terminals show the query's label, which needs its row.
            needs_row = bool(self._labels) and self._write_table is None
            answers = (
                (
                    word,
                    (
                        Query(excluded_rows=[self.vectors.index(word)] if needs_row else ()),
                        neighbors,
                    ),
                )
                for word, neighbors in results
            )
            batch_size = 1 + _MAX_BATCH_ROWS // self.results_per_query
            self.write_answers(batched(answers, batch_size, strict=False))


@click.command()
@click.argument("queries", metavar="[QUERY]...", nargs=-1)
@click.option("--all", "is_all", is_flag=True, help="Query every word of the model.")
@click.option(
    "--skip-unknown", is_flag=True, help="Drop a query's unknown terms, and answer from the rest."
)
@click.option(
    "--in",
    "in_model",
    type=FILE_OR_DASH,
    metavar="MODEL",
    help="Take the results from this model in the same space, such as the texts of 'embed --id'.",
)
@add_model_options
@encoding_option
@add_search_options
@json_option
def run_command(queries: tuple[str, ...], is_all: bool, **options: Any) -> None:
    """List the words nearest to each QUERY, by cosine.

    A query is a word, or words with + or - between them. With no QUERY, each line of
    standard input is one. In a pipe the output is: query, word and score, separated by tabs,
    and with --labels the word's name. The table of -o also has the rank and the training counts.

    \b
    Examples:
      fastw2v similar king queen
      fastw2v similar king - man + woman
      cut -f1 words.tsv | fastw2v similar -m wiki.vec -n 3
      fastw2v similar -m items.bin 1098066 --labels products.tsv --min-count 50
      fastw2v similar -m items.bin --all --labels products.tsv -o neighbours.csv
      fastw2v similar "oil prices rise" --in articles.fastw2v
    """
    if is_all and (queries or options["skip_unknown"]):
        raise click.UsageError("--all queries every word; give it no QUERY and no --skip-unknown")
    session = _SimilarSession(options, needs_stdin=not (queries or is_all))
    if is_all:
        return session.search_all_words()
    texts = queries if session.literal else join_sums(queries)
    try:
        session.run_queries([[text] for text in texts])
    finally:
        session.skipped_terms.log_summary()
