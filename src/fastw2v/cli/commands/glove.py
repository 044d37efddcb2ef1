"""`fastw2v glove`."""

from typing import Any

import click

from fastw2v.cli.shared.options import GroupedCommand, add_settings_options, get_explicit_options
from fastw2v.cli.shared.training import corpus_argument, monitor_training, vector_output_option
from fastw2v.config.training import GLOVE_SETTINGS


@click.command(cls=GroupedCommand)
@corpus_argument
@vector_output_option
@add_settings_options(*GLOVE_SETTINGS)
def run_command(corpus: tuple[str, ...], output: str, **options: Any) -> None:
    """Train GloVe vectors on CORPUS: files, directories, or - for standard input.

    Pairs of words are counted within each line, on disk, and vectors are fitted to the counts.

    \b
    Examples:
      fastw2v glove corpus.txt
      zcat wiki.gz | fastw2v glove - -o wiki.txt --format glove --dim 300 --x-max 100
    """
    with monitor_training() as progress:
        # Imported here so that --help does not import Numba.
        from fastw2v.training.methods import run_glove

        run_glove(corpus, output, get_explicit_options(options), progress)
