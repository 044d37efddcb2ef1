"""`fastw2v info`."""

import logging
import math
import sys
from dataclasses import asdict
from typing import Any

import click
from click.core import ParameterSource

from fastw2v.cli.shared.model_options import (
    add_model_options,
    check_model_path,
    encoding_option,
    json_option,
)
from fastw2v.cli.shared.options import FILE_OR_DASH
from fastw2v.cli.shared.output import format_json_line, format_table, format_tsv, is_stdout_terminal
from fastw2v.cli.shared.table_output import add_table_options, open_table_writer, print_columns
from fastw2v.config.base import format_flag
from fastw2v.config.queries import LoadSettings
from fastw2v.formats.reading import read_vectors
from fastw2v.queries.vectors import load

log = logging.getLogger(__name__)


@click.command()
@click.argument("file", required=False, type=FILE_OR_DASH)
@add_model_options
@encoding_option
@click.option("--words", "lists_words", is_flag=True, help="List each word and its count instead.")
@add_table_options
@json_option
def run_command(file: str | None, model: str, lists_words: bool, **options: Any) -> None:
    """Show the format, the number of words and the dimension of FILE, or else of the model.

    With its companion, or for a .fastw2v file, also how it was trained. Every row is read, so this
    checks that the file is complete.

    \b
    Examples:
      fastw2v info wiki.vec
      fastw2v info --words -o vocabulary.csv
    """
    source = click.get_current_context().get_parameter_source("model")
    if file and file != model and source is ParameterSource.COMMANDLINE:
        raise click.UsageError("give FILE or -m, not both")
    path, load_settings = file or check_model_path(model), LoadSettings.from_options(options)
    if lists_words:
        return _list_words(path, load_settings, options)
    if options["output"] != "-":
        raise click.UsageError("-o needs --words")
    vector_file = read_vectors(path, load_settings)
    if vector_file.verify_checksums:
        vector_file.verify_checksums()
    fields: dict[str, Any] = {
        "format": vector_file.format,
        "words": len(vector_file.words),
        "dimension": vector_file.matrix.shape[1],
        "dtype": vector_file.matrix.dtype.name,
    }
    settings = {}
    if info := vector_file.read_info():
        if info.ngrams:
            info.ngrams.verify_checksums()
        settings = info.settings
        metadata = {
            "version": info.version,
            "corpus_tokens": info.corpus_tokens or "",
            "fingerprint": info.fingerprint,
            "phrases": sum(map(len, info.phrases)),
            "losses": [round(loss, 6) if math.isfinite(loss) else None for loss in info.losses],
        }
        fields |= {name: value for name, value in metadata.items() if value not in ("", [])}
    if options["as_json"]:
        sys.stdout.write(format_json_line(fields | ({"settings": settings} if info else {})))
        return
    fields |= {format_flag(name): value for name, value in settings.items() if value is not None}
    rows = [(name, _format_value(value)) for name, value in fields.items()]
    sys.stdout.write(format_table(rows, "<<") if is_stdout_terminal() else format_tsv(rows))


def _list_words(path: str, settings: LoadSettings, options: dict[str, Any]) -> None:
    with open_table_writer(options, [path]) as write_table:
        vectors = load(path, **asdict(settings))
        columns: dict[str, list[Any]] = {"word": vectors.words}
        if vectors.counts is None:
            log.info("%s records no counts, so only the words are listed", path)
        else:
            columns["count"] = vectors.counts.tolist()
        if write_table:
            write_table([columns])
        else:
            print_columns(columns, options["as_json"])


def _format_value(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " ".join(map(str, value))
    return str(value)[:200] + "..." * (len(str(value)) > 200)
