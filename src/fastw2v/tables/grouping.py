"""Grouping table rows by key with DuckDB, which spills to disk."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial, reduce
from itertools import count, pairwise, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastw2v.config.base import to_tuple
from fastw2v.config.corpus import SourceSettings
from fastw2v.errors import CorpusError
from fastw2v.io.locks import create_temporary_directory
from fastw2v.system.parallel import map_buffered
from fastw2v.system.paths import StrPath
from fastw2v.tables.base import Batch
from fastw2v.tables.ordering import OrderParser
from fastw2v.tables.values import ELEMENT_END, is_missing, normalize_ids

log = logging.getLogger(__name__)

MEMORY_LIMIT = "512MB"  # beyond this, DuckDB spills to disk
_BATCH_ROWS = 1 << 16

_SETUP_SQL = """
    SET enable_progress_bar = false;
    CREATE TABLE rows
        (number BIGINT, key TEXT, item TEXT, rank DOUBLE, month_first_rank DOUBLE, exact HUGEINT)
"""
_INSERT_SQL = "INSERT INTO rows BY NAME FROM batch"
# The row number breaks all ties, so the order does not depend on DuckDB's threads.
_SORTED_ROWS_SQL = """
    SELECT first, item
    FROM rows JOIN (SELECT key, min(number) AS first FROM rows GROUP BY key) USING (key)
    ORDER BY first, {rank_column} NULLS LAST, exact, number
"""


def group_rows(
    batches: Iterable[Batch], settings: SourceSettings, temp_dir: StrPath | None
) -> Iterator[list[str]]:
    """Yield one line of items per group, ordered by each group's first row.

    The columns of `batches` are the items, those of `settings.group_by`, and any `order_by`.
    """
    try:
        import duckdb
    except ImportError as error:
        raise CorpusError(
            '--group-by needs DuckDB; in fastw2v\'s directory, run: pip install ".[tables]"'
        ) from error
    with create_temporary_directory(temp_dir) as directory:
        try:
            spill_directory = os.fsencode(directory).decode()
        except UnicodeDecodeError:
            raise CorpusError(
                f"--group-by needs a temporary directory whose path is UTF-8, unlike "
                f"{directory.parent}; choose another with --temp-dir"
            ) from None
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": spill_directory,
            "memory_limit": MEMORY_LIMIT,
            "threads": 2,  # each thread reserves part of the memory limit
        }
        try:
            with duckdb.connect(config=config) as database:
                # On the main thread DuckDB would suppress the exception of a signal handler.
                map_in_thread: Any = partial(
                    map_buffered, worker_count=1, cancel=database.interrupt
                )
                list(map_in_thread(database.execute, [_SETUP_SQL]))
                order_parser = OrderParser()
                tables = _build_tables(batches, settings, order_parser)
                list(map_in_thread(partial(_insert_rows, database), tables))
                rows = _fetch_sorted_rows(database, order_parser.select_rank_column())
                with closing(map_in_thread(lambda _: next(rows, None), count())) as fetches:
                    yield from _join_groups(takewhile(lambda batch: batch is not None, fetches))
        except (duckdb.Error, OSError) as error:
            raise CorpusError(
                f"cannot group the rows: {str(error).splitlines()[0]}.\n"
                "If the disk is full, choose another with --temp-dir"
            ) from error


def _build_tables(
    batches: Iterable[Batch], settings: SourceSettings, order_parser: OrderParser
) -> Iterator[pa.Table]:
    """Yield the rows that have a key, in large tables, since each insert costs milliseconds."""
    key_names = to_tuple(settings.group_by)
    pending, row_count, skipped_count, ambiguous_names = [], 0, 0, set()
    for (items, *columns), locate_row in batches:
        keys = [pc.ascii_trim_whitespace(column) for column in columns[: len(key_names)]]
        if settings.reader_version == 1:  # keys are literal, so only an empty one is missing
            has_no_key = reduce(pc.or_, (pc.equal(key, "") for key in keys))
        else:
            for name, key in zip(key_names, keys, strict=True):
                is_na = pc.equal(key, "NA")
                if is_na.true_count and pc.ascii_is_alpha(key).true_count > is_na.true_count:
                    ambiguous_names.add(name)
            has_no_key = reduce(pc.or_, map(is_missing, keys))
            keys = list(map(normalize_ids, keys))
        table = pa.table(
            {
                "number": np.arange(row_count, row_count + len(items)),
                "key": pc.binary_join_element_wise(*keys, ELEMENT_END),
                "item": items,
                **(order_parser.parse(columns[-1], locate_row) if settings.order_by else {}),
            }
        )
        if settings.encoding_errors == "surrogateescape":
            _check_utf8(table, locate_row(0))
        pending.append(table.filter(pc.invert(has_no_key)))
        row_count, skipped_count = row_count + len(items), skipped_count + has_no_key.true_count
        if sum(map(len, pending)) >= _BATCH_ROWS:
            yield pa.concat_tables(pending)
            pending = []
    if pending:
        yield pa.concat_tables(pending)
    if skipped_count:
        counts = f"{skipped_count:,} of {row_count:,}"
        log.warning("skipped %s rows that have no %s", counts, " or no ".join(key_names))
    for name in sorted(ambiguous_names):
        log.warning(
            "NA is ambiguous in the text column %s, and was read as missing; if it is a value, "
            "such as Namibia's country code, spell it differently",
            name,
        )


def _check_utf8(table: pa.Table, location: str) -> None:
    try:
        table.validate(full=True)
    except pa.ArrowInvalid as error:
        raise CorpusError(
            f"{location} or later: --group-by cannot keep undecoded bytes; check --encoding"
        ) from error


def _insert_rows(database: Any, table: pa.Table) -> None:
    database.register("batch", table)
    database.execute(_INSERT_SQL)


def _fetch_sorted_rows(database: Any, rank_column: str) -> Iterator[Any]:
    query = _SORTED_ROWS_SQL.format(rank_column=rank_column)
    yield from database.sql(query).to_arrow_reader(_BATCH_ROWS)


def _join_groups(batches: Iterable[Any]) -> Iterator[list[str]]:
    """Yield the items of each group of the sorted `batches`, joined by spaces."""
    last_group = 0
    partial_group: list[str] = []  # a group may continue in the next batch
    for batch in batches:
        groups, items = batch["first"].to_numpy(), batch["item"].to_pylist()
        starts = np.flatnonzero(
            np.diff(groups, prepend=last_group if partial_group else groups[:1])
        )
        parts = [
            " ".join(items[start:stop])
            for start, stop in pairwise([0, *starts.tolist(), len(items)])
        ]
        partial_group.append(parts[0])
        if len(parts) > 1:
            yield [" ".join(filter(None, partial_group)), *parts[1:-1]]
            partial_group = parts[-1:]
        last_group = groups[-1]
    if partial_group:
        yield [" ".join(partial_group)]
