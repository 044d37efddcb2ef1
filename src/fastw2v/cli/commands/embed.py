"""`fastw2v embed`."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import click

from fastw2v.cli.shared.input import read_text_batches, should_read_stdin, texts_argument
from fastw2v.cli.shared.model_options import add_model_options, json_option, load_model
from fastw2v.cli.shared.options import (
    GroupedCommand,
    add_output_option,
    add_settings_options,
    get_explicit_options,
)
from fastw2v.cli.shared.output import format_json_line
from fastw2v.config.corpus import TextSettings
from fastw2v.config.queries import EmbedSettings
from fastw2v.config.run import OverwriteSettings
from fastw2v.formats.registry import resolve_format
from fastw2v.formats.text import format_rows
from fastw2v.formats.writing import (
    create_embedding_output,
    create_vector_output,
    describe_model_files,
    is_npy_path,
    open_npy_appender,
    write_vectors,
)
from fastw2v.io.outputs import is_stream, lock_outputs, open_output
from fastw2v.queries.documents import embed_documents, number_documents, read_documents
from fastw2v.queries.embedding import Embedder, EmbeddingBatch
from fastw2v.tables.outputs import detect_table_format

log = logging.getLogger(__name__)

_MAX_LINE_WARNINGS = 10  # for lines with no known word; later ones are only counted


@click.command(cls=GroupedCommand)
@texts_argument
@add_output_option(
    "-",
    "The output file: a NumPy matrix for .npy, a model for .fastw2v, a table for .csv, .tsv, "
    ".jsonl and .parquet, else text. "
    "With --id, any vector format.",
)
@click.option(
    "--id",
    "id_column",
    metavar="COLUMN",
    help="Write a model whose words are the values of this column, for 'similar --in'.",
)
@add_model_options
@add_settings_options(EmbedSettings, TextSettings, OverwriteSettings)
@json_option
def run_command(
    texts: tuple[str, ...],
    output: str,
    id_column: str | None,
    model: str,
    limit: int | None,
    as_json: bool,
    force: bool,
    **options: Any,
) -> None:
    """Print a vector for each TEXT, or each line of standard input: the mean of its known words.

    Text is tokenized as in training; only vectors with no companion file need tokenizer options.
    With --field, each TEXT is a file. A line with no known word gives zeros, a warning and exit
    code 1. A table or .fastw2v output without --id has the texts' numbers, from 1, as its words.

    \b
    Examples:
      fastw2v embed "the quick brown fox"
      fastw2v embed -o features.npy --weighting sif < reviews.txt
      fastw2v embed reviews.csv --field text -o features.npy
      fastw2v embed news.csv --field text --id article -o articles.fastw2v
    """
    is_table = detect_table_format(output) is not None and not as_json
    if id_column is not None or is_table or resolve_format(output) == "fastw2v":
        if as_json:
            raise click.UsageError("--json does not apply to a model; give -o NAME.jsonl with --id")
        return _write_model(texts, output, id_column, model, limit, force, options)
    source, target = TextSettings.from_options(options), create_embedding_output(output, force)
    if as_json and is_npy_path(output):
        raise click.UsageError("--json is text; give -o a name that does not end in .npy")
    with lock_outputs(target), ExitStack() as stack:
        target.check_writable([model, *(texts or "-")])
        vectors = load_model(model, limit, needs_stdin=should_read_stdin(texts, source))
        embedder = vectors.create_embedder(**get_explicit_options(options))
        source = embedder.configure_source(source)
        text_batches = read_text_batches(texts, source, vectors.words)
        empty_lines: list[int] = []
        batches = _embed_batches(embedder, text_batches, empty_lines)
        if is_npy_path(output):
            append_rows = stack.enter_context(open_npy_appender(target, vectors.dim))
            for batch in batches:
                append_rows(batch.vectors)
        else:
            stream = stack.enter_context(open_output(target))
            for batch in batches:
                rows = format_rows(batch.vectors)
                stream.write(
                    _format_json(batch, rows, embedder) if as_json else b"\n".join([*rows, b""])
                )
                stream.flush()
    if len(empty_lines) > _MAX_LINE_WARNINGS:
        log.warning("%s lines in all have no known word, and are zeros", f"{len(empty_lines):,}")
    embedder.report_coverage()
    if empty_lines:
        sys.exit(1)


def _write_model(
    texts: tuple[str, ...],
    output: str,
    id_column: str | None,
    model: str,
    limit: int | None,
    force: bool,
    options: dict[str, Any],
) -> None:
    source, format = TextSettings.from_options(options), resolve_format(output)
    format = "text" if output == "-" else format
    if id_column is not None and source.field is None:
        raise click.UsageError("--id names a column of a table, and so needs --field")
    with lock_outputs(target := create_vector_output(output, format, force)):
        target.check_writable([model, *(texts or "-")])
        vectors = load_model(model, limit, needs_stdin=should_read_stdin(texts, source))
        embedder = vectors.create_embedder(**get_explicit_options(options))
        source = embedder.configure_source(source)
        if id_column is None:
            batches = number_documents(read_text_batches(texts, source, vectors.words))
        else:
            batches = read_documents(texts or "-", id_column, source)
        ids, matrix, info = embed_documents(embedder, batches)
        write_vectors(target, ids, matrix, format, info=None if is_stream(output) else info)
    log.info("wrote %s texts to %s", f"{len(ids):,}", describe_model_files(target))
    if not matrix.any(axis=1).all():
        sys.exit(1)


def _embed_batches(
    embedder: Embedder, text_batches: Iterable[list[str]], empty_lines: list[int]
) -> Iterator[EmbeddingBatch]:
    """Embed `text_batches`, appending the numbers of lines with no known word to `empty_lines`."""
    line_count = 0
    for lines in text_batches:
        for batch in embedder.iter_batches(lines):
            for row in batch.empty_indices:
                empty_lines.append(line_count + row + 1)
                if len(empty_lines) <= _MAX_LINE_WARNINGS:
                    cause = embedder.describe_empty_text(batch.texts[row])
                    log.warning("line %d: %s; its vector is zeros", empty_lines[-1], cause)
            line_count += len(batch.texts)
            yield batch


def _format_json(batch: EmbeddingBatch, rows: list[memoryview], embedder: Embedder) -> bytes:
    lines, empty_indices = [], set(batch.empty_indices)
    for index, (text, row) in enumerate(zip(batch.texts, rows, strict=True)):
        fields: dict[str, Any] = {"query": str(text).strip(" \t")}
        if index in empty_indices:
            fields["error"] = embedder.describe_empty_text(text)
        fields["vector"] = list(map(float, bytes(row).split()))
        lines.append(format_json_line(fields))
    return "".join(lines).encode()
