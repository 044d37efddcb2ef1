"""`fastw2v phrases`."""

import logging
from typing import Any

import click

import fastw2v
from fastw2v.cli.shared.options import (
    FILE_OR_DASH,
    GroupedCommand,
    add_output_option,
    add_settings_options,
)
from fastw2v.cli.shared.output import show_progress_bars
from fastw2v.config.corpus import TextSettings
from fastw2v.config.phrases import PhraseListSettings, PhraseSettings
from fastw2v.config.run import OverwriteSettings, ResourceSettings

log = logging.getLogger(__name__)


@click.command(cls=GroupedCommand)
@click.argument("corpus", nargs=-1, required=True, type=FILE_OR_DASH)
@add_output_option("-", "The output file; a suffix such as .gz compresses it.")
@add_settings_options(
    PhraseSettings, PhraseListSettings, TextSettings, ResourceSettings, OverwriteSettings
)
def run_command(corpus: tuple[str, ...], output: str, **options: Any) -> None:
    """Write CORPUS with its collocations joined, so that `new york` becomes `new_york`.

    CORPUS is files, directories or - for standard input. Lines are kept, and no phrase spans two.
    To train on the result, `fastw2v train --phrases` does both, and joins later text alike.

    \b
    Examples:
      fastw2v phrases corpus.txt -o joined.txt --passes 2
      fastw2v phrases corpus.txt --list | head
    """
    with show_progress_bars() as progress:
        scores = fastw2v.phrases(corpus, output, progress=progress, **options)
    if scores:
        log.info("found %s %s", f"{len(scores):,}", "phrase" if len(scores) == 1 else "phrases")
