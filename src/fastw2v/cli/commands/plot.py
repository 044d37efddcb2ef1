"""`fastw2v plot`."""

import logging
import sys
from typing import Any

import click

from fastw2v.cli.shared.model_options import add_model_options, load_model
from fastw2v.cli.shared.options import FILE_OR_DASH, add_settings_options, get_explicit_options
from fastw2v.cli.shared.output import show_progress_bars
from fastw2v.cli.shared.search import check_single_stdin_reader, labels_option
from fastw2v.cli.shared.session import (
    Words,
    apply_literal_option,
    literal_option,
    log_word_error,
    suggest_words,
)
from fastw2v.config.queries import LabelSettings, MapSettings, PlotSettings
from fastw2v.errors import WordError
from fastw2v.io.outputs import lock_outputs
from fastw2v.queries.syntax import join_sums

log = logging.getLogger(__name__)

_DEFAULT_PLOT, _DEFAULT_MAP = "plot.png", "map.html"


@click.command()
@click.argument("words", metavar="[WORD]...", nargs=-1)
@click.option("--all", "is_map", is_flag=True, help="Draw every word, laid out by t-SNE.")
@click.option(
    "-o",
    "--output",
    type=FILE_OR_DASH,
    show_default=f"{_DEFAULT_PLOT}; {_DEFAULT_MAP} with --all",
    help="The file: .png or .svg; with --all also .html, a page with zoom, hover and search.",
)
@click.option(
    "--color-by",
    type=FILE_OR_DASH,
    metavar="FILE",
    help="With --all, color the points by a category or a number, from `id, value` rows.",
)
@add_settings_options(MapSettings)
@add_model_options
@add_settings_options(PlotSettings)
@literal_option
@labels_option
@add_settings_options(LabelSettings)
def run_command(
    words: Words,
    is_map: bool,
    output: str | None,
    model: str,
    limit: int | None,
    literal: bool,
    **options: Any,
) -> None:
    """Draw words in two dimensions, by PCA of their unit vectors, or a map of the whole model.

    \b
    Examples:
      fastw2v plot cat wine violin --neighbors 8
      fastw2v plot --pairs france paris italy rome japan tokyo -o capitals.svg
      fastw2v plot --all --limit 20000 --color-by clusters.tsv -o map.html
    """
    from fastw2v.queries.plotting import check_plot_options, create_plot_output

    options = get_explicit_options(options)
    check_plot_options(options, has_words=bool(words), is_map=is_map)
    output = output or (_DEFAULT_MAP if is_map else _DEFAULT_PLOT)
    words = apply_literal_option(words, literal) if literal else list(join_sums(words))
    settings = PlotSettings.from_options(options)
    group_size = 2 if settings.pairs else 1
    if len(words) % group_size:
        raise click.UsageError("--pairs needs an even number of words")
    if len(set(words)) == 1 and not settings.neighbors:
        raise click.UsageError("a plot needs at least two distinct words, or --neighbors N")
    target = create_plot_output(output, settings.force, is_map=is_map)
    click.get_current_context().with_resource(lock_outputs(target))
    inputs = {
        "the vectors": model,
        "--labels": options.get("labels"),
        "--color-by": options.get("color_by"),
    }
    target.check_writable(filter(None, inputs.values()))
    check_single_stdin_reader({name: path == "-" for name, path in inputs.items()})
    vectors = load_model(model, limit)
    if is_map:
        with show_progress_bars() as progress:
            vectors.plot(path=target, all=True, progress=progress, **options)
        log.info("wrote %s", output)
        return
    known_words: list[str] = []
    for start in range(0, len(words), group_size):
        try:
            vectors.query(words[start : start + group_size])
            known_words += words[start : start + group_size]
        except WordError as error:
            log_word_error(error, suggest_words(vectors, error))
    has_failed = len(known_words) < len(words)
    if not has_failed or len(set(known_words)) > 1 or (known_words and settings.neighbors):
        vectors.plot(known_words, target, **options)
        log.info("wrote %s", output)
    if has_failed:
        sys.exit(1)
