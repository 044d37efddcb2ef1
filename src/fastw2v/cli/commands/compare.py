"""`fastw2v compare`."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from fastw2v.api.comparison import compare
from fastw2v.cli.shared.model_options import json_option
from fastw2v.cli.shared.options import add_settings_options
from fastw2v.cli.shared.output import (
    format_json_line,
    format_table,
    format_tsv,
    is_stdout_terminal,
    show_progress_bars,
)
from fastw2v.config.queries import CompareSettings, LoadSettings
from fastw2v.queries.comparison import WordChange

log = logging.getLogger(__name__)

_TERMINAL_ROW_COUNT = 20


def _split_paths(context: click.Context, parameter: click.Parameter, value: str) -> list[str]:
    paths = [value] if Path(value).exists() else value.split(",")
    if "" in paths:
        raise click.BadParameter("a path is empty; separate the runs by commas, without spaces")
    return paths


def _format_cells(row: WordChange, precision: int) -> list[str]:
    counts = ("" if count is None else str(count) for count in (row.old_count, row.new_count))
    neighbors = map(" ".join, (row.old_neighbors, row.new_neighbors))
    return [row.word, f"{row.change:z.{precision}f}", *counts, *neighbors]


@click.command()
@click.argument("old", callback=_split_paths)
@click.argument("new", callback=_split_paths)
@click.option(
    "-n",
    "--top",
    type=int,
    show_default=f"{_TERMINAL_ROW_COUNT} on a terminal, else all",
    help="List only the N most changed words.",
)
@click.option(
    "-o", "--output", metavar="FILE", help="Write a table: .csv, .tsv, .jsonl or .parquet."
)
@add_settings_options(CompareSettings, only=["min_count", "neighbors", "force"])
@add_settings_options(LoadSettings)
@json_option
def run_command(
    old: list[str], new: list[str], output: str | None, as_json: bool, **options: Any
) -> None:
    """List the words whose meaning changed most from the model OLD to the model NEW.

    The columns are the word, its change in standard deviations of the noise, both counts, and its
    old and new neighbours. A note says whether the models differ by more than noise. OLD and NEW
    may each be several runs on one corpus, separated by commas.

    \b
    Examples:
      fastw2v compare 1800s.bin 1900s.bin
      fastw2v compare a1.bin,a2.bin,a3.bin b1.bin,b2.bin,b3.bin -o changes.csv
    """
    output = None if output == "-" else output
    if output and as_json:
        raise click.UsageError("--json is for standard output; with -o, name a .jsonl file")
    if [*old, *new].count("-") > 1:
        raise click.UsageError("only one model can come from standard input")
    is_terminal = is_stdout_terminal() and not (output or as_json)
    if is_terminal and options["top"] is None:
        options["top"] = _TERMINAL_ROW_COUNT
    with show_progress_bars() as progress:
        comparison = compare(old, new, output, progress=progress, **options)
    log.info("%s", comparison.summary)
    if output:
        log.info("wrote %s words to %s", f"{len(comparison.rows):,}", output)
    elif as_json:
        sys.stdout.writelines(format_json_line(row._asdict()) for row in comparison.rows)
    elif is_terminal:
        rows = [WordChange._fields, *(_format_cells(row, 1) for row in comparison.rows)]
        sys.stdout.write(format_table(rows, "<>>><<"))
    else:
        sys.stdout.write(format_tsv(_format_cells(row, 6) for row in comparison.rows))
