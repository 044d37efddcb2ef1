"""`fastw2v evaluate`."""

import logging
import sys
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from typing import Any

import click

from fastw2v.cli.shared.model_options import add_several_models_options, json_option, load_model
from fastw2v.cli.shared.options import (
    FILE_OR_DASH,
    GroupedCommand,
    add_settings_options,
    get_explicit_options,
)
from fastw2v.cli.shared.output import format_json_line, is_stdout_terminal
from fastw2v.cli.shared.scores import (
    SCORE_TYPE_NAMES,
    build_score_columns,
    format_score_table,
    format_score_tsv,
    list_score_rows,
    serialize_score,
)
from fastw2v.cli.shared.search import add_top_option, among_option, check_single_stdin_reader
from fastw2v.cli.shared.table_output import add_table_options, open_table_writer
from fastw2v.config.corpus import TextSettings
from fastw2v.config.queries import (
    EVALUATION_OPTIONS,
    BasketFileSettings,
    BasketSettings,
    CandidateSettings,
    ClassSettings,
    EvaluationSettings,
    check_evaluation_options,
)
from fastw2v.errors import CorpusError, FileError, FormatError
from fastw2v.escapes import escape_text
from fastw2v.queries.evaluation.baskets import BasketScore
from fastw2v.queries.evaluation.classes import ClassScore
from fastw2v.queries.evaluation.runner import AnyScore
from fastw2v.queries.result_tables import concatenate_columns
from fastw2v.queries.vectors import Vectors, evaluate

log = logging.getLogger(__name__)


@click.command(cls=GroupedCommand)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(readable=False))
@add_several_models_options
@add_settings_options(EvaluationSettings)
@click.option(
    "--baskets",
    metavar="FILE",
    multiple=True,
    type=FILE_OR_DASH,
    help="Predict one held-out item of each of these baskets.",
)
@click.option(
    "--baseline",
    metavar="FILE",
    type=FILE_OR_DASH,
    help="Also score the co-occurrence counts of these training baskets.",
)
@add_top_option("How many items to recommend for a basket.")
@add_settings_options(
    BasketSettings,
    CandidateSettings,
    BasketFileSettings,
    only=set(EVALUATION_OPTIONS["baskets"]) - {"top", "order_by", "encoding"},
)
@among_option
@click.option(
    "--classes",
    metavar="FILE",
    multiple=True,
    type=FILE_OR_DASH,
    help="Cross-validate a classifier on these `id, class` rows.",
)
@add_settings_options(ClassSettings, only=["label_field", "folds"])
@add_table_options
@json_option
def run_command(
    files: tuple[str, ...],
    baskets: tuple[str, ...],
    classes: tuple[str, ...],
    models: tuple[str, ...],
    limit: int | None,
    **options: Any,
) -> None:
    """Score the vectors on each FILE of analogies or of word pairs, --baskets or --classes.

    Analogies (four words a line, under ': section' lines) get their accuracy. Pairs (two words and
    a score) get Spearman's and Pearson's correlation. Questions with an unknown word are skipped,
    and the coverage says how many remain. In a pipe the output is: file, section, metric, value,
    questions covered and questions in all, separated by tabs.

    Baskets get their hit rate: how often a held-out item is among the -n nearest to the rest. The
    rate of the most popular items is shown beside it. Classes get the F1 of a logistic regression.

    With several -m, all models get the same cases. Each line then ends with the model, the 95%
    interval, and the difference from the first model with its interval.

    \b
    Examples:
      fastw2v evaluate questions-words.txt wordsim353.tsv --restrict 30000
      fastw2v evaluate -m a.bin -m b.bin --baskets later.csv --baseline earlier.csv
      fastw2v evaluate -m articles.fastw2v --classes news.csv --label-field topic
    """
    jobs = [("path", file) for file in files]
    jobs += [("baskets", file) for file in baskets] + [("classes", file) for file in classes]
    if not jobs:
        raise click.UsageError("give a FILE of analogies or pairs, --baskets or --classes")
    keywords = get_explicit_options(options)
    check_evaluation_options(keywords, {input_name for input_name, _ in jobs})
    for settings_class in (EvaluationSettings, BasketSettings, CandidateSettings, ClassSettings):
        settings_class.from_options(keywords)  # validate before the model is loaded
    TextSettings.from_options(keywords)
    inputs = {"the vectors": models, "the queries": files, "--baskets": baskets}
    inputs |= {"--classes": classes, "--among": (options["among"],)}
    inputs["--baseline"] = (options["baseline"],)
    check_single_stdin_reader({name: "-" in paths for name, paths in inputs.items()})
    if options["baseline"] == "-" and len(baskets) > 1:
        raise click.UsageError("--baseline is read for each --baskets; give it a file, not -")
    with open_table_writer(options, chain.from_iterable(inputs.values())) as write_table:
        vectors = [load_model(model, limit) for model in models]
        if baskets:  # read once, since it may be standard input
            candidate_options = asdict(CandidateSettings.from_options(keywords))
            keywords["among"] = vectors[0].candidates(options["among"], **candidate_options)
        batches, has_failed = [], False
        for input_name, file in jobs:
            scores, error = _score_file(vectors, input_name, file, keywords)
            if not write_table:
                _print_scores(file, models, scores, error, options["as_json"])
            elif scores:
                batches.append(build_score_columns(file, list_score_rows(models, scores)))
            if error:
                log.error("%s", error)
                has_failed = True
        if write_table and batches:
            write_table([concatenate_columns(batches)])
    if has_failed:
        sys.exit(1)


def _score_file(
    vectors: list[Vectors], input_name: str, file: str, options: dict[str, Any]
) -> tuple[Sequence[AnyScore], str | None]:
    """Return each model's score on `file`, if it is readable, and an error message or None."""
    keywords = {name: options[name] for name in EVALUATION_OPTIONS[input_name] if name in options}
    try:
        scores = evaluate(vectors, **{input_name: file} | keywords)
    except (CorpusError, FileError, FormatError) as error:
        return [], str(error)
    if scores[0].covered:
        return scores, None
    note = " in every model" * (len(vectors) > 1)
    return scores, f"{file}: {_explain_zero_coverage(scores[0], note)}"


def _explain_zero_coverage(score: AnyScore, note: str) -> str:
    if isinstance(score, ClassScore):
        return f"none of its {score.total:,} ids has a vector{note}"
    if isinstance(score, BasketScore):
        return (
            f"none of its {score.total:,} baskets has two known items{note}.\nSet the item "
            "separator with --delimiter, or a long table's columns with --field and --group-by"
        )
    return f"each of its {score.total:,} questions has an unknown word"


def _print_scores(
    file: str, models: Sequence[str], scores: Sequence[AnyScore], error: str | None, as_json: bool
) -> None:
    has_several_models = len(models) > 1
    if as_json:
        fields = {"file": file} | ({"error": error} if error else {})
        records = [
            fields
            | {"model": model, "kind": SCORE_TYPE_NAMES[type(score)]}
            | serialize_score(score, scores[0] if index else None)
            for index, (model, score) in enumerate(zip(models, scores, strict=False))
        ]
        sys.stdout.write("".join(map(format_json_line, records or [fields])))
    elif scores and is_stdout_terminal():
        table = format_score_table(list_score_rows(models, scores), has_several_models)
        sys.stdout.write(f"{escape_text(file)}\n{table}")
    elif scores:
        sys.stdout.write(
            format_score_tsv(file, list_score_rows(models, scores), has_several_models)
        )
    sys.stdout.flush()
