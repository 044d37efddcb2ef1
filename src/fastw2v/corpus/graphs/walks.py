"""Generating a graph's random walks, and encoding them as a corpus."""

import tempfile
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.walks import WalkSettings
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.graphs.graph import Graph
from fastw2v.corpus.graphs.node2vec import sample_walks
from fastw2v.corpus.graphs.reader import read_graph
from fastw2v.corpus.reader import build_corpus
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.token_table import LINE_ID
from fastw2v.progress import Progress, ProgressCallback, ignore_progress
from fastw2v.system.parallel import map_buffered
from fastw2v.system.paths import StrPath
from fastw2v.system.resources import check_directory_space

_BLOCK_STEPS = 1 << 17  # steps per task
_SAMPLE_WALK_COUNT, _MAX_SAMPLE_LENGTH = 256, 4096  # at most a million steps, or about 10 ms


def generate_walk_blocks(
    graph: Graph, settings: WalkSettings, seed: int, threads: int, progress: ProgressCallback
) -> Generator[np.ndarray]:
    """Yield blocks of node ids, with LINE_ID after each walk, independently of `threads`."""
    node_count, length = len(graph.offsets) - 2, settings.walk_length
    walks_per_block, cancel_flag = max(_BLOCK_STEPS // length, 1), np.zeros(1, np.int64)

    def iter_tasks() -> Iterator[tuple[int, np.ndarray]]:
        # NumPy keeps RandomState's output stable across versions, which resuming requires.
        random = np.random.RandomState(np.random.PCG64(seed))
        for first_walk in range(0, settings.walks * node_count, node_count):
            order = random.permutation(node_count) + 1
            yield from (
                (first_walk + i, order[i : i + walks_per_block])
                for i in range(0, node_count, walks_per_block)
            )

    def run_task(task: tuple[int, np.ndarray]) -> tuple[int, np.ndarray]:
        first_walk, start_nodes = task
        walks = _allocate_walks(start_nodes, length)
        sample_walks(graph, settings.p, settings.q, seed, first_walk, walks, cancel_flag)
        ids = walks.ravel()
        if (walks[:, -2] == LINE_ID).any():  # collapse the padding after a sink node
            ids = ids[np.append(True, (ids[1:] != LINE_ID) | (ids[:-1] != LINE_ID))]
        return first_walk + len(start_nodes), ids

    run_task((0, np.empty(0)))  # compile on the calling thread, which SIGINT can interrupt
    step_count = 0
    # Always use workers, so that the calling thread stays in Python and handles signals.
    with closing(
        map_buffered(run_task, iter_tasks(), threads, cancel=lambda: cancel_flag.fill(1))
    ) as blocks:
        for walk_count, ids in blocks:
            yield ids
            step_count += len(ids)
            progress(
                Progress("walking", walk_count, settings.walks * node_count, "walks", step_count)
            )


def _allocate_walks(start_nodes: np.ndarray, length: int) -> np.ndarray:
    walks = np.full((len(start_nodes), length + 1), LINE_ID, np.int32)
    walks[:, 0] = start_nodes
    return walks


def check_walk_size(
    graph: Graph, settings: WalkSettings, directory: StrPath, bytes_per_step: float
) -> None:
    """Raise FileError if the walks would not fit in `directory`.

    Sink nodes shorten walks, so their mean length is estimated from a sample of unbiased walks.
    """
    node_count = len(graph.offsets) - 2
    start_nodes = np.linspace(1, node_count, _SAMPLE_WALK_COUNT).round()
    walks = _allocate_walks(start_nodes, min(settings.walk_length, _MAX_SAMPLE_LENGTH))
    sample_walks(graph, 1.0, 1.0, 0, 0, walks, np.zeros(1, np.int64))
    lengths = np.count_nonzero(walks != LINE_ID, axis=1)
    mean_length = np.where(walks[:, -2] == LINE_ID, lengths, settings.walk_length).mean()
    step_count = int(settings.walks * node_count * mean_length)
    check_directory_space(
        directory,
        int(step_count * bytes_per_step),
        f"a corpus of about {step_count:,} steps",
        f"lower --walks {settings.walks} or --walk-length {settings.walk_length}",
    )


def read_walks(
    edges: Any,
    text: TextSettings,
    vocabulary: VocabularySettings,
    settings: WalkSettings,
    seed: int,
    *,
    temp_dir: StrPath | None = None,
    threads: int = 2,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> EncodedCorpus:
    """Encode the walks on `edges` as a corpus. `options` are those of `build_corpus`."""

    def count_walks() -> CountedCorpus:
        with ExitStack() as on_failure:
            id_file = on_failure.enter_context(closing(TokenIdFile.create_temporary(temp_dir)))
            graph, table = read_graph(edges, text, settings, progress)
            check_walk_size(graph, settings, temp_dir or tempfile.gettempdir(), bytes_per_step=4)
            with closing(generate_walk_blocks(graph, settings, seed, threads, progress)) as blocks:
                for ids in blocks:
                    table.count_tokens(ids)
                    id_file.write_entries(id_file.length, ids)
            on_failure.pop_all()
        return CountedCorpus(table, id_file, id_file.length - int(table.counts[LINE_ID]))

    return build_corpus(count_walks, text, vocabulary, progress, **options)
