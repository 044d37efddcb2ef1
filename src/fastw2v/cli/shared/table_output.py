"""The option -o TABLE of the commands whose results are rows."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import click

from fastw2v.cli.shared.options import add_output_option, add_settings_options
from fastw2v.cli.shared.output import format_json_line, format_tsv
from fastw2v.config.run import OverwriteSettings
from fastw2v.io.outputs import lock_outputs
from fastw2v.tables.outputs import create_table_output

type TableWriter = Callable[[Iterable[Mapping[str, Any]]], None]  # takes batches of columns


def add_table_options[F: Callable[..., Any]](command: F) -> F:
    """Add --output and --force to `command`."""
    help = "Write a table with a header: a .csv, .tsv, .jsonl or .parquet file."
    return add_output_option("-", help)(add_settings_options(OverwriteSettings)(command))


@contextmanager
def open_table_writer(
    options: Mapping[str, Any], inputs: Iterable[str | None]
) -> Iterator[TableWriter | None]:
    """Lock and check the --output in `options`, and yield its writer; None for standard output."""
    if options["output"] == "-":
        yield None
        return
    if options["as_json"]:
        raise click.UsageError("--json cannot be used with -o; give -o a name that ends in .jsonl")
    from fastw2v.tables.writer import write_table

    output = create_table_output(options["output"], options["force"])
    with lock_outputs(output):
        output.check_writable(filter(None, inputs))
        yield lambda batches: write_table(output, batches)


def print_columns(columns: Mapping[str, Sequence[Any]], as_json: bool) -> None:
    """Print each row of `columns` as JSON, or separated by tabs with None as an empty field."""
    for rows in batched(zip(*columns.values(), strict=True), 10_000, strict=False):
        if as_json:
            records = (dict(zip(columns, row, strict=True)) for row in rows)
            sys.stdout.write("".join(map(format_json_line, records)))
        else:
            cells = (["" if value is None else str(value) for value in row] for row in rows)
            sys.stdout.write(format_tsv(cells))
