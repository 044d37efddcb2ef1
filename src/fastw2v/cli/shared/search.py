"""The nearest-neighbor options and session shared by `similar` and `analogy`."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import click

from fastw2v.cli.shared.model_options import load_model
from fastw2v.cli.shared.options import FILE_OR_DASH, add_settings_options
from fastw2v.cli.shared.output import format_table
from fastw2v.cli.shared.session import (
    AnswerBatch,
    QuerySession,
    Words,
    get_composed_field,
    literal_option,
)
from fastw2v.cli.shared.table_output import add_table_options, open_table_writer
from fastw2v.config.queries import (
    AnalogySettings,
    CandidateSettings,
    LabelSettings,
    NeighborSettings,
    SearchSettings,
)
from fastw2v.errors import WordError
from fastw2v.escapes import escape_field
from fastw2v.queries.arguments import check_same_dimension
from fastw2v.queries.result_tables import Neighbors
from fastw2v.queries.terms import Query

among_option = click.option(
    "--among", type=FILE_OR_DASH, metavar="FILE", help="Return only these words, one per line."
)
labels_option = click.option(
    "--labels",
    type=FILE_OR_DASH,
    metavar="FILE",
    help="Show names beside ids, from `id, name` rows.",
)


def add_top_option[F: Callable[..., Any]](help: str) -> Callable[[F], F]:
    return click.option(
        "-n",
        "--top",
        default=SearchSettings.top,
        show_default=True,
        callback=lambda context, option, top: SearchSettings(top).top,
        help=help,
    )


def add_search_options[F: Callable[..., Any]](command: F) -> F:
    for option in (
        add_table_options,
        add_settings_options(LabelSettings),
        labels_option,
        among_option,
        add_settings_options(CandidateSettings, only=["min_count"]),
        add_settings_options(NeighborSettings, only=["min_score"]),
        literal_option,
        add_top_option("How many words to list."),
    ):
        command = option(command)
    return command


def check_single_stdin_reader(readers: dict[str, bool]) -> None:
    """Raise UsageError if two inputs read stdin. `readers` maps input names to whether they do."""
    if len(names := [name for name, is_stdin in readers.items() if is_stdin]) > 1:
        raise click.UsageError(f"{names[0]} and {names[1]} cannot both come from standard input")


SearchResult = tuple[Query, Neighbors]


class SearchSession(QuerySession[SearchResult]):
    """Prints the nearest neighbors of each query. `options` are the command's parameters."""

    def __init__(self, options: dict[str, Any], *, needs_stdin: bool) -> None:
        model, among, labels = options["model"], options["among"], options["labels"]
        candidate_settings = CandidateSettings.from_options(options)
        label_settings = LabelSettings.from_options(options)
        readers = {"the vectors": model == "-", "--among": among == "-", "--labels": labels == "-"}
        in_path = options.get("in_model")
        check_single_stdin_reader(readers | {"--in": in_path == "-", "the queries": needs_stdin})
        self._min_score = NeighborSettings.from_options(options).min_score
        inputs = [model, in_path, among, labels, "-" if needs_stdin else None]
        context = click.get_current_context()
        self._write_table = context.with_resource(open_table_writer(options, inputs))
        vectors = load_model(model, options["limit"], options["encoding"])
        super().__init__(vectors, options["as_json"], options["literal"])
        self._in_model = None if in_path is None else load_model(in_path, None)
        target = vectors if self._in_model is None else self._in_model
        check_same_dimension(vectors.dim, target.dim)
        self.results_per_query = min(options["top"], len(target))
        self._method = AnalogySettings.from_options(options).method
        self._candidates = target.candidates(among, **asdict(candidate_settings))
        self._labels = target.labels(labels, **asdict(label_settings))

    @abstractmethod
    def parse_query(self, query: Words | str) -> Query: ...

    def answer_queries(self, queries: Sequence[Words | str]) -> list[SearchResult | WordError]:
        parsed: list[Query | WordError] = []
        for query in queries:
            try:
                parsed.append(self.parse_query(query))
            except WordError as error:
                parsed.append(error.with_traceback(None))
        valid_queries = [query for query in parsed if isinstance(query, Query)]
        neighbors = iter(
            self.vectors.similar_many(
                valid_queries,
                self.results_per_query,
                method=self._method,
                among=self._candidates,
                min_score=self._min_score,
                in_model=self._in_model,
            )
        )
        return [(item, next(neighbors)) if isinstance(item, Query) else item for item in parsed]

    def write_answers(self, batches: Iterable[AnswerBatch[SearchResult]]) -> None:
        if self._write_table is None:
            return super().write_answers(batches)

        def iter_results() -> Iterator[tuple[str, Neighbors]]:
            for text, answer in chain.from_iterable(batches):
                if isinstance(answer, WordError):
                    self.report_failure(text, answer)
                else:
                    yield text, answer[1]

        self._write_table(
            self.vectors.iter_neighbor_columns(iter_results(), self._labels, self._in_model)
        )

    def get_json_fields(self, answer: SearchResult) -> dict[str, Any]:
        query, neighbors = answer
        results = [{"word": word, "score": round(score, 6)} for word, score in neighbors]
        fields = get_composed_field(query) | ({"skipped": query.skipped} if query.skipped else {})
        if self._labels:
            fields["labels"] = self._get_query_labels(query)
            for result, (word, _) in zip(results, neighbors, strict=True):
                result["label"] = self._labels.get(word)
        return fields | {"results": results}

    def format_answer(self, query: str, answer: SearchResult) -> str:
        parsed_query, neighbors = answer
        query, labels = escape_field(query.replace("\t", " ")), self._labels
        if not self.is_terminal:
            lines = [f"{query}\t{escape_field(word)}\t{score:.6f}" for word, score in neighbors]
            if labels:
                for index, (word, _) in enumerate(neighbors):
                    lines[index] += f"\t{escape_field(labels.get(word, ''))}"
            return "\n".join([*lines, ""])
        rows = [(word, f"{score:.4f}", labels.get(word, "")) for word, score in neighbors]
        table = format_table(rows, "<><", indent="  ")
        if query_labels := self._get_query_labels(parsed_query):
            is_one_word = list(query_labels) == [query]
            parts = query_labels.values() if is_one_word else map(": ".join, query_labels.items())
            return f"{query}  ({escape_field('; '.join(parts))})\n{table}"
        return table if self.is_single_query else f"{query}\n{table}"

    def _get_query_labels(self, query: Query) -> dict[str, str]:
        rows = query.excluded_rows if self._labels and self._in_model is None else ()
        words = [self.vectors.words[row] for row in rows]
        return {word: self._labels[word] for word in words if word in self._labels}
