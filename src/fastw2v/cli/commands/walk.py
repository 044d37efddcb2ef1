"""`fastw2v walk`."""

from typing import Any

import click

import fastw2v
from fastw2v.cli.shared.options import FILE_OR_DASH, add_output_option, add_settings_options
from fastw2v.cli.shared.output import show_progress_bars
from fastw2v.config.training import WALK_SETTINGS
from fastw2v.config.walks import WALK_KEYWORDS


@click.command()
@click.argument("edges", nargs=-1, required=True, type=FILE_OR_DASH)
@add_output_option("-", "The output file; a suffix such as .gz compresses it.")
@add_settings_options(*WALK_SETTINGS, only=WALK_KEYWORDS)
def run_command(edges: tuple[str, ...], output: str, **options: Any) -> None:
    """Write random walks on a graph, one a line: those that `train --graph` trains on.

    EDGES is files or - for standard input. A row has two nodes, and an optional weight.

    \b
    Examples:
      fastw2v walk edges.tsv -o walks.txt --p 0.5 --q 2
      fastw2v walk follows.csv.gz --directed --walk-length 5 | head
      fastw2v walk ratings.parquet --source user --target film --bipartite
    """
    with show_progress_bars() as progress:
        fastw2v.walk(edges, output, progress=progress, **options)
