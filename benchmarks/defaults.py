"""Scores the defaults of `train`, and changes to them, on text and on baskets.

usage: python benchmarks/defaults.py text CORPUS --change epochs=5,lr=0.04 --change arch=cbow
       python benchmarks/defaults.py baskets EARLIER.csv LATER.csv

A change may also name a field of the per-row `Preset`, such as `init_scale=3`, or
`max_rate_multiplier`.

Each run is scored twice: as it exports by default, and by its plain input vectors.
For a graph, see `graphs.py defaults`.
"""

import ast
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from quality import (
    EXISTING_FILE,
    add_sets_option,
    compute_neighbor_overlap,
    compute_scores,
    print_header,
    print_row,
)
from scipy import sparse

import fastw2v
from fastw2v.algorithms.word2vec import defaults, model

TOP = 10
BATCH_SIZE = 250  # baskets

shared_options = [
    click.option("--change", "changes", multiple=True, default=[""], help="name=value,..."),
    click.option("--seeds", default=3, show_default=True),
    click.option("--threads", default=1, show_default=True),
]


def add_shared_options(command):
    for option in shared_options:
        command = option(command)
    return command


def parse_overrides(change: str) -> dict:
    options = dict(item.split("=") for item in change.split(",") if item)
    for name, value in options.items():
        with suppress(ValueError, SyntaxError):
            options[name] = ast.literal_eval(value)
    return options


@contextmanager
def patch_constants(change: str) -> Iterator[dict]:
    """Apply the constants that `change` names, and yield its other entries."""
    options, preset = parse_overrides(change), defaults._PER_ROW_RATES
    fields = {name: options.pop(name) for name in preset._fields if name in options}
    limit = options.pop("max_rate_multiplier", defaults.MAX_RATE_MULTIPLIER)
    with patch.multiple(
        defaults, _PER_ROW_RATES=preset._replace(**fields), MAX_RATE_MULTIPLIER=limit
    ):
        yield options


def iter_runs(corpus, changes, seeds: int, **options) -> Iterator[tuple[str, list, str]]:
    """Yield the settings, each seed's vectors and the CPU seconds, for each change and export."""
    for change in changes:
        exports, seconds = {}, []
        for seed in range(1, seeds + 1):
            with tempfile.TemporaryDirectory() as directory, patch_constants(change) as keywords:
                path, start_time = Path(directory, "checkpoint"), time.process_time()
                vectors = fastw2v.train(corpus, seed=seed, checkpoint=path, **options | keywords)
                seconds.append(time.process_time() - start_time)
                settings, inputs = vectors.info.settings, np.load(path)["input"]
            vectors_by_export = {
                settings["export"]: vectors,
                "input": fastw2v.Vectors(vectors.words, inputs),
            }
            for export, exported in vectors_by_export.items():
                exports.setdefault(export, []).append(exported)
        displayed_settings = {
            name: settings[name] for name in ("epochs", "lr", "sample")
        } | parse_overrides(change)
        for export, models in exports.items():
            name = ", ".join(
                f"{k} {v}" for k, v in (displayed_settings | {"export": export}).items()
            )
            yield name, models, f"{min(seconds):.1f}"


def sort_lines_by_topic(corpus: Path, topics: int) -> list[list[str]]:
    """Return the lines, sorted by the cluster of their mean vectors."""
    lines = [line.split() for line in corpus.read_text().splitlines()]
    means = fastw2v.train(corpus, seed=0).embed(lines)
    labels = fastw2v.Vectors(range(len(lines)), means + 1e-6).cluster(topics)
    return [lines[row] for row in np.argsort(labels, kind="stable")]


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("corpus", type=EXISTING_FILE)
@click.option("--topics", default=0, help="First sort the lines into this many topics.")
@add_sets_option
@add_shared_options
def text(corpus, topics, sets, changes, seeds, threads):
    """Overlap is the fraction of a word's 10 neighbours that two seeds agree on."""
    print_header(corpus.name, *(path.stem for path in sets), "mean", "overlap", "CPU seconds")
    source = sort_lines_by_topic(corpus, topics) if topics else corpus
    for name, models, seconds in iter_runs(source, changes, seeds, threads=threads):
        means = np.mean([compute_scores(vectors, sets) for vectors in models], axis=0)
        overlaps = [compute_neighbor_overlap(*pair) for pair in pairwise(models)]
        cells = (f"{score:.1f}" for score in (*means, means.mean()))
        print_row(name, *cells, f"{statistics.mean(overlaps):.2f}" if overlaps else "", seconds)


def read_basket_matrix(path: Path, items: list[str]) -> sparse.csr_array:
    """Return a binary basket-by-item matrix of the baskets with at least two known items."""
    ids = {item: number for number, item in enumerate(items)}
    lines = (line.split(",") for line in path.read_text().splitlines())
    baskets = (sorted({ids[item] for item in line if item in ids}) for line in lines)
    baskets = [basket for basket in baskets if len(basket) > 1]
    columns, starts = np.concatenate(baskets), np.cumsum([0, *map(len, baskets)])
    ones = np.ones(len(columns), np.float32)
    return sparse.csr_array((ones, columns, starts), (len(baskets), len(items)))


def compute_hit_rate(
    baskets: sparse.csr_array, score_items: Callable[[sparse.csr_array], np.ndarray]
) -> float:
    """Return the percentage of baskets whose random held-out item ranks in the top TOP."""
    remaining, hits = baskets.copy(), 0
    indices = np.random.default_rng(0).integers(remaining.indptr[:-1], remaining.indptr[1:])
    held_out, remaining.data[indices] = remaining.indices[indices], 0
    for start in range(0, len(held_out), BATCH_SIZE):
        batch = remaining[start : start + BATCH_SIZE]
        item_scores = score_items(batch)
        item_scores[batch.nonzero()] = -np.inf
        held_out_scores = item_scores[
            np.arange(len(item_scores)), held_out[start : start + BATCH_SIZE]
        ]
        hits += (np.count_nonzero(item_scores >= held_out_scores[:, None], axis=1) <= TOP).sum()
    return 100 * hits / len(held_out)


def create_cosine_scorer(vectors: fastw2v.Vectors) -> Callable[[sparse.csr_array], np.ndarray]:
    norms = np.linalg.norm(vectors.matrix, axis=1, keepdims=True)
    unit = vectors.matrix / np.where(norms > 0, norms, 1)  # an untrained item's vector is zero
    return lambda batch: batch @ unit @ unit.T


@main.command()
@click.argument("earlier", type=EXISTING_FILE)
@click.argument("later", type=EXISTING_FILE)
@click.option("--line-weight", default=model.MAX_LINE_WEIGHT, help="Overrides MAX_LINE_WEIGHT.")
@add_shared_options
def baskets(earlier, later, line_weight, changes, seeds, threads):
    """Train on EARLIER, and predict one held-out item of each basket of LATER."""
    model.MAX_LINE_WEIGHT = line_weight
    print_header("ranked by", f"hit rate at {TOP}", "CPU seconds")
    options = {"delimiter": ",", "window_mode": "line", "threads": threads}
    for name, models, seconds in iter_runs(earlier, changes, seeds, **options):
        test_baskets = read_basket_matrix(later, models[0].words)
        hit_rate = statistics.mean(
            compute_hit_rate(test_baskets, create_cosine_scorer(vectors)) for vectors in models
        )
        print_row(name, f"{hit_rate:.1f}", seconds)
    train_baskets = read_basket_matrix(earlier, models[0].words)
    counts, cooccurrences = train_baskets.sum(axis=0), (train_baskets.T @ train_baskets).tocsr()
    for name, score_items in {
        "The most popular items": lambda batch: np.tile(counts, (batch.shape[0], 1)),
        "Co-occurrence counts": lambda batch: (batch @ cooccurrences).toarray(),
    }.items():
        print_row(name, f"{compute_hit_rate(test_baskets, score_items):.1f}", "")


if __name__ == "__main__":
    main()
