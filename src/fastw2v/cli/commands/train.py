"""`fastw2v train`."""

from typing import Any

import click

from fastw2v.cli.shared.options import GroupedCommand, add_settings_options, get_explicit_options
from fastw2v.cli.shared.training import corpus_argument, monitor_training, vector_output_option
from fastw2v.config.training import TRAIN_SETTINGS


@click.command(cls=GroupedCommand)
@corpus_argument
@vector_output_option
@add_settings_options(*TRAIN_SETTINGS)
def run_command(corpus: tuple[str, ...], output: str, **options: Any) -> None:
    """Train word2vec vectors on CORPUS: files, directories, or - for standard input.

    A line is a sentence. Files may be compressed with gzip, bzip2, xz or zstd.

    \b
    Examples:
      fastw2v train corpus.txt
      fastw2v train edges.tsv --graph -o nodes.bin
      zcat wiki.gz | fastw2v train - -o wiki.vec --dim 300 --tokenizer words --lowercase
    """
    with monitor_training() as progress:
        # Imported here so that --help does not import Numba.
        from fastw2v.training.methods import run_word2vec

        run_word2vec(corpus, output, get_explicit_options(options), progress)
