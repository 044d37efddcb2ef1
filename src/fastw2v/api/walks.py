"""`fastw2v.walk`: random walks on a graph, as text or as lists of node names."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any, overload

import numpy as np

from fastw2v.config.base import validate_keywords
from fastw2v.config.corpus import TextSettings
from fastw2v.config.run import OverwriteSettings, ResourceSettings
from fastw2v.config.training import WALK_SETTINGS, ModelSettings
from fastw2v.config.walks import WALK_KEYWORDS, WalkSettings, reject_non_graph_options
from fastw2v.corpus.graphs.reader import read_graph
from fastw2v.corpus.graphs.walks import check_walk_size, generate_walk_blocks
from fastw2v.corpus.sources.files import is_in_source_directory, resolve_source
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.corpus.writer import write_ids_as_text
from fastw2v.io.outputs import (
    COMPRESSION_SUFFIXES,
    FileType,
    Output,
    StrPath,
    is_stream,
    lock_outputs,
    open_output,
)
from fastw2v.progress import ProgressCallback
from fastw2v.system.progress_bars import open_progress_callback
from fastw2v.system.resources import count_usable_cores, get_work_directory


@overload
def walk(edges: Any, output: None = None, **options: Any) -> Iterator[list[str]]: ...
@overload
def walk(edges: Any, output: StrPath, **options: Any) -> None: ...
@validate_keywords(*WALK_SETTINGS)
def walk(
    edges: Any,
    output: StrPath | None = None,
    *,
    progress: ProgressCallback | bool = False,
    **options: Any,
) -> Iterator[list[str]] | None:
    """Write random walks on a graph to `output`, or without one yield each as a list of names.

    `edges` is a path or paths; an array, data frame or iterable of (source, target) or (source,
    target, weight) rows; a networkx graph, whose nodes are named `str(node)`; or a SciPy sparse
    matrix, whose nodes are named by their numbers.
    `options` are those of `fastw2v walk`, such as `walk_length=40` and `q=0.5`.
    `progress` is as in `fastw2v.train`.
    """
    reject_non_graph_options(WALK_KEYWORDS, options, *WALK_SETTINGS)
    text_settings, settings = TextSettings.from_options(options), WalkSettings.from_options(options)
    seed = ModelSettings.from_options(options).seed
    threads = ResourceSettings.from_options(options).threads or count_usable_cores()
    source = resolve_source(edges)

    def start_walks() -> tuple[TokenTable, Generator[np.ndarray]]:
        graph, table = read_graph(source, text_settings, settings, progress_callback)
        if output is not None and not is_stream(output):
            check_walk_size(
                graph, settings, get_work_directory(output), _estimate_step_bytes(table, output)
            )
        return table, generate_walk_blocks(graph, settings, seed, threads, progress_callback)

    with ExitStack() as stack:
        progress_callback = stack.enter_context(open_progress_callback(progress))
        if output is None:
            return _iter_named_walks(*start_walks(), stack.pop_all())
        force = OverwriteSettings.from_options(options).force
        is_corpus = not is_in_source_directory(output, source)
        target = Output(output, FileType("walk"), force, is_corpus=is_corpus)
        stack.enter_context(lock_outputs(target))
        target.check_writable(source if isinstance(source, list) else ())
        table, blocks = start_walks()
        # Only these inputs can produce names with whitespace or undecoded bytes.
        may_have_invalid_names = (
            not isinstance(source, list) or text_settings.encoding_errors == "surrogateescape"
        )
        with closing(blocks), open_output(target) as stream:
            write_ids_as_text(table, blocks, stream, may_have_invalid_names)
    return None


def _estimate_step_bytes(table: TokenTable, output: StrPath) -> float:
    """Return the mean size of a node name and its separator, or 1/8 if `output` is compressed."""
    if os.fspath(output).endswith(COMPRESSION_SUFFIXES):
        return 1 / 8
    total_bytes = sum(map(len, table.iter_token_bytes(table.create_token_mask())))
    return total_bytes / max(len(table) - 1, 1)


def _iter_named_walks(
    table: TokenTable, blocks: Iterable[np.ndarray], progress_stack: ExitStack
) -> Iterator[list[str]]:
    """Yield each walk as a list of node names, then close `progress_stack`."""
    names = np.array(["", *table.iter_words(table.create_token_mask())], object)
    with progress_stack:
        for ids in blocks:
            for row in np.split(names[ids], np.flatnonzero(ids == LINE_ID) + 1)[:-1]:
                yield row[:-1].tolist()
