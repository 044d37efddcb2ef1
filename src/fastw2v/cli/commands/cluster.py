"""`fastw2v cluster`."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click
import numpy as np

from fastw2v.cli.shared.model_options import (
    add_model_options,
    encoding_option,
    json_option,
    load_model,
)
from fastw2v.cli.shared.options import FILE_OR_DASH, add_settings_options
from fastw2v.cli.shared.output import format_table, is_stdout_terminal, show_progress_bars
from fastw2v.cli.shared.search import check_single_stdin_reader, labels_option
from fastw2v.cli.shared.table_output import add_table_options, open_table_writer, print_columns
from fastw2v.config.queries import CandidateSettings, KMeansSettings, LabelSettings
from fastw2v.queries.arguments import check_same_dimension


@click.command()
@click.option(
    "-k", "--clusters", type=click.IntRange(min=1), required=True, help="Number of clusters."
)
@add_model_options
@encoding_option
@add_settings_options(KMeansSettings)
@click.option(
    "--describe",
    type=click.IntRange(min=1),
    metavar="N",
    help="Print each cluster's size and its N nearest words instead.",
)
@click.option(
    "--in",
    "word_model",
    type=FILE_OR_DASH,
    metavar="MODEL",
    help="Take the words of --describe from this model, in the same space.",
)
@add_settings_options(CandidateSettings, only=["min_count"])
@labels_option
@add_settings_options(LabelSettings)
@add_table_options
@json_option
def run_command(
    clusters: int, describe: int | None, word_model: str | None, **options: Any
) -> None:
    """Group the words by k-means on unit vectors. Prints each word, a tab and its cluster.

    With --labels, each word's name follows. The table of -o always has a row for each word, and
    with --describe its cluster's description.

    \b
    Examples:
      fastw2v cluster -k 500 --limit 30000 | sort -s -k2,2n
      fastw2v cluster -k 20 -m articles.fastw2v --describe 8 --in words.bin -o topics.csv
    """
    settings = KMeansSettings.from_options(options)  # validate before the model is loaded
    label_options = asdict(LabelSettings.from_options(options))
    min_count = CandidateSettings.from_options(options).min_count
    for flag, value in {"--in": word_model, "--min-count": min_count}.items():
        if value is not None and describe is None:
            raise click.UsageError(f"{flag} needs --describe")
    inputs = {"the vectors": options["model"], "--in": word_model, "--labels": options["labels"]}
    check_single_stdin_reader({name: path == "-" for name, path in inputs.items()})
    with open_table_writer(options, inputs.values()) as write_table:
        vectors = load_model(options["model"], options["limit"], options["encoding"])
        word_vectors = vectors if word_model is None else load_model(word_model, None)
        check_same_dimension(vectors.dim, word_vectors.dim)
        word_vectors.candidates(min_count=min_count)  # validate before the clustering
        labels = vectors.labels(options["labels"], **label_options)
        with show_progress_bars() as progress:
            assignments = vectors.cluster(clusters, progress=progress, **asdict(settings))
        columns: dict[str, Sequence[Any]] = {"word": vectors.words, "cluster": assignments.tolist()}
        if labels:
            columns["label"] = list(map(labels.get, vectors.words))
        if describe is not None:
            neighbors = vectors.describe_clusters(
                assignments, describe, in_model=word_vectors, min_count=min_count
            )
            names = labels if word_model is None else {}
            word_lists = [[names.get(word, word) for word, _ in items] for items in neighbors]
            descriptions = list(map(", ".join, word_lists))
            columns["description"] = [descriptions[cluster] for cluster in columns["cluster"]]
            sizes = np.bincount(assignments).tolist()
            _print_summary(sizes, word_lists if options["as_json"] else descriptions, options)
        if write_table:
            write_table([columns])
        elif describe is None:
            print_columns(columns, options["as_json"])


def _print_summary(sizes: list[int], descriptions: Sequence[Any], options: dict[str, Any]) -> None:
    columns = {"cluster": range(len(sizes)), "size": sizes, "words": descriptions}
    if options["as_json"] or not is_stdout_terminal():
        print_columns(columns, options["as_json"])
    else:
        rows = [list(map(str, row)) for row in zip(*columns.values(), strict=True)]
        sys.stdout.write(format_table([list(columns), *rows], ">><"))
