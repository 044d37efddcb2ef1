"""`fastw2v convert`."""

import logging
import sys
from typing import Any

import click

from fastw2v.cli.shared.options import (
    FILE_OR_DASH,
    GroupedCommand,
    add_settings_options,
    get_explicit_options,
)
from fastw2v.config.corpus import TextSettings
from fastw2v.config.queries import LoadSettings
from fastw2v.formats.registry import FORMATS, resolve_format
from fastw2v.formats.writing import check_dtype, create_vector_output, describe_model_files
from fastw2v.io.outputs import is_stream, lock_outputs
from fastw2v.model.info import TOKENIZER_OPTIONS
from fastw2v.queries.vectors import load

log = logging.getLogger(__name__)


@click.command(cls=GroupedCommand)
@click.argument("source", metavar="IN", type=FILE_OR_DASH)
@click.argument("output", metavar="OUT", type=FILE_OR_DASH)
@click.option(
    "--format",
    type=click.Choice(list(FORMATS)),
    show_default="by extension; text for .txt and .vec, binary if unknown",
    help="The format of OUT. For projector, OUT is a directory.",
)
@click.option(
    "--dtype",
    type=click.Choice(["float32", "float16"]),
    default="float32",
    show_default=True,
    help="The values' type; float16 is for npy and fastw2v only.",
)
@click.option(
    "--align-to",
    metavar="MODEL",
    type=FILE_OR_DASH,
    help="Rotate the vectors into the space of MODEL, using the words that both have.",
)
@add_settings_options(LoadSettings)
@add_settings_options(TextSettings, only=TOKENIZER_OPTIONS)
@click.option("--force", is_flag=True, help="Replace OUT even if fastw2v did not write it.")
def run_command(
    source: str,
    output: str,
    format: str | None,
    dtype: str,
    align_to: str | None,
    force: bool,
    **options: Any,
) -> None:
    """Write the vectors of IN to OUT, in another format.

    IN's format is detected from its content. A suffix of .gz, .bz2, .xz or .zst compresses OUT.
    Tokenizer options say how another program tokenized the vectors' corpus. They are recorded
    in OUT's companion file, for every later query.

    \b
    Examples:
      fastw2v convert vectors.bin model.fastw2v
      fastw2v convert GoogleNews-vectors-negative300.bin.gz news.npy --dtype float16
      fastw2v convert chive-1.3-mc90.txt chive.npy --lemma
      fastw2v convert new.bin aligned.bin --align-to old.bin
      fastw2v convert vectors.bin - --format glove --limit 3
      fastw2v convert vectors.bin board --format projector --limit 10000
    """
    format = resolve_format(output, format)
    check_dtype(dtype, format)
    if output == "-" and format == "projector":
        raise click.UsageError("the projector format is a directory; give its name")
    is_binary = format in ("binary", "fastw2v", "npy", "fasttext", "parquet")
    if output == "-" and is_binary and sys.stdout.isatty():
        raise click.UsageError(f"the {format} format is not for a terminal; add --format text")
    if source == align_to == "-":
        raise click.UsageError("IN and --align-to cannot both come from standard input")
    tokenizer_options = get_explicit_options(
        {name: options.pop(name) for name in TOKENIZER_OPTIONS}
    )
    TextSettings(**tokenizer_options)  # validate before a large file is read
    if tokenizer_options and (format == "projector" or (is_stream(output) and format != "fastw2v")):
        raise click.UsageError(
            "tokenizer options are recorded in a companion file, which a stream or the projector "
            "format does not have; give a vector file as OUT"
        )
    with lock_outputs(target := create_vector_output(output, format, force)):
        target.check_writable([source, *filter(None, [align_to])])
        vectors = load(source, **options)
        if tokenizer_options:
            vectors = vectors.with_tokenizer(**tokenizer_options)
        if align_to is not None:
            vectors = vectors.align_to(align_to)
        vectors.save(target, format, dtype=dtype)
    file_names = describe_model_files(target)
    log.info("wrote %s words of dimension %d to %s", f"{len(vectors):,}", vectors.dim, file_names)
