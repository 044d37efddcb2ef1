"""`similar --all` against the full matrix product that gives all cosines, and its exactness.

usage: python benchmarks/all_pairs.py MODEL
"""

import statistics
import tempfile
import time
from collections import deque
from pathlib import Path

import click
import numpy as np
from quality import EXISTING_FILE, print_header, print_row
from trainers import FASTW2V_COMMAND, measure_process

import fastw2v

TOP, CHECKED_WORD_COUNT, PRODUCT_BLOCK_ROWS = 10, 300, 1024


def time_full_product(unit_vectors: np.ndarray) -> float:
    """Return the seconds that BLAS takes for all cosines, which are discarded block by block."""
    scores = np.ones((PRODUCT_BLOCK_ROWS, len(unit_vectors)), np.float32)
    start = time.perf_counter()
    for first in range(0, len(unit_vectors), PRODUCT_BLOCK_ROWS):
        block = unit_vectors[first : first + PRODUCT_BLOCK_ROWS]
        np.matmul(block, unit_vectors.T, out=scores[: len(block)])
    return time.perf_counter() - start


def count_inexact_words(vectors: fastw2v.Vectors, unit_vectors: np.ndarray) -> int:
    """Compare the scores of a sample of words with those of a full sort."""
    results, inexact_count = dict(vectors.iter_similar_all(TOP)), 0
    for word in np.random.default_rng(0).choice(list(results), CHECKED_WORD_COUNT):
        expected = np.sort(unit_vectors @ unit_vectors[vectors.index(word)])[-2 : -2 - TOP : -1]
        inexact_count += not np.allclose([s for _, s in results[word]], expected, rtol=0, atol=2e-6)
    return inexact_count


@click.command()
@click.argument("model", type=EXISTING_FILE)
@click.option("--repeats", default=1, show_default=True)
def main(model, repeats):
    command, seconds, extra_megabytes = [*FASTW2V_COMMAND, "similar", "-m", model], {}, {}
    with tempfile.TemporaryDirectory() as directory:  # first, since a child inherits the peak RSS
        _, model_bytes = measure_process([*FASTW2V_COMMAND, "info", model])
        for name in ("-", "neighbors.csv"):
            output = name if name == "-" else Path(directory, name)
            runs = [measure_process([*command, "--all", "-o", output]) for _ in range(repeats)]
            job = f"`similar --all -o {name}`, whole process"
            seconds[job] = statistics.median(run[0] for run in runs)
            extra_megabytes[job] = f"{(max(run[1] for run in runs) - model_bytes) / 1e6:.0f}"
    vectors = fastw2v.load(model)
    norms = np.linalg.norm(vectors.matrix, axis=1, keepdims=True)
    unit_vectors = vectors.matrix / np.maximum(norms, 1e-30)
    start = time.perf_counter()
    deque(vectors.iter_similar_all(TOP), maxlen=0)
    seconds["`iter_similar_all`"] = time.perf_counter() - start
    product = statistics.median(time_full_product(unit_vectors) for _ in range(repeats))
    print_header(f"{len(vectors):,} words", "seconds", "of the product", "MB above the model")
    for job, value in ({"The full product": product} | seconds).items():
        print_row(job, f"{value:.1f}", f"{value / product:.2f}", extra_megabytes.get(job, ""))
    print(f"\nInexact: {count_inexact_words(vectors, unit_vectors)} of {CHECKED_WORD_COUNT} words")


if __name__ == "__main__":
    main()
