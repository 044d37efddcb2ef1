"""`fastw2v.compare`."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Any

from fastw2v.config.base import validate_keywords
from fastw2v.config.queries import CompareSettings, LoadSettings
from fastw2v.errors import SettingError
from fastw2v.io.outputs import StrPath, lock_outputs
from fastw2v.progress import ProgressCallback
from fastw2v.queries.comparison import Comparison, Side, WordChange, compare_sides
from fastw2v.queries.vectors import Vectors, load
from fastw2v.system.progress_bars import open_progress_callback
from fastw2v.tables.outputs import create_table_output

type Model = Vectors | StrPath


@validate_keywords(CompareSettings, LoadSettings)
def compare(
    old: Model | Iterable[Model],
    new: Model | Iterable[Model],
    output: StrPath | None = None,
    *,
    progress: ProgressCallback | bool = False,
    **options: Any,
) -> Comparison:
    """Return the words that changed most from `old` to `new`, and whether noise explains that.

    Args:
        old: A model or its path, or several runs on the same corpus.
        new: The same for the other corpus.
        output: A .csv, .tsv, .jsonl or .parquet file for the rows.
        progress: A callback, or True for a progress bar.
        **options: `top`, `min_count`, `neighbors` and `force`; for paths, `limit` and `encoding`.
    """
    settings = CompareSettings.from_options(options)
    load_settings = LoadSettings.from_options(options)
    old_runs, new_runs = _list_runs(old, "old"), _list_runs(new, "new")
    paths = [run for run in (*old_runs, *new_runs) if not isinstance(run, Vectors)]
    if load_settings != LoadSettings() and len(paths) < len(old_runs) + len(new_runs):
        raise SettingError("limit and encoding apply only to models that are given as paths")
    with ExitStack() as stack:
        if output is not None:
            output = create_table_output(output, settings.force)
            stack.enter_context(lock_outputs(output))
            output.check_writable(paths)
        sides = (
            _load_side(old_runs, "old", load_settings),
            _load_side(new_runs, "new", load_settings),
        )
        with open_progress_callback(progress) as progress_callback:
            comparison = compare_sides(*sides, settings, progress_callback)
        if output is not None:
            from fastw2v.tables.writer import write_table

            columns = zip(*comparison.rows, strict=True)
            write_table(output, [dict(zip(WordChange._fields, columns, strict=True))])
    return comparison


def _list_runs(models: Any, parameter: str) -> list[Model]:
    model_types = Vectors, str, os.PathLike
    is_single = isinstance(models, model_types) or not isinstance(models, Iterable)
    runs = [models] if is_single else list(models)
    if not runs or not all(isinstance(run, model_types) for run in runs):
        raise SettingError(f"{parameter} must be a Vectors, a path, or a non-empty list of them")
    return runs


def _load_side(runs: list[Model], parameter: str, settings: LoadSettings) -> Side:
    side = Side([], [])
    for index, run in enumerate(runs):
        if isinstance(run, Vectors):
            side.runs.append(run)
            side.names.append(f"{parameter}[{index}]" if runs[1:] else f"the {parameter} model")
        else:
            side.runs.append(load(run, limit=settings.limit, encoding=settings.encoding))
            side.names.append(os.fspath(run))
    return side
