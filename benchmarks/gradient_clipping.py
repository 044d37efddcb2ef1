"""Tunes MAX_STEP_NORM: corpora with repeated ids must converge, with no loss of quality on text."""

import math

import click
import numpy as np
from quality import EXISTING_FILE, add_sets_option, format_mean_scores, print_header, print_row

import fastw2v
from fastw2v.algorithms.word2vec import gradient_clipping

MAX_STEP_NORMS = (math.inf, 0.8, 0.4, 0.2)
GROUP_COUNT, GROUP_SIZE = 10, 20
# Line count, maximum consecutive repeats of a token, and options.
CASES = {
    "runs of up to 6": (2000, 6, {}),
    "runs of up to 30": (600, 30, {}),
    "runs of up to 8, whole lines": (600, 8, {"window_mode": "line"}),
    "1,000 noise words": (500, 1, {"negative": 1000, "epochs": 3}),
}


def measure_purity(lines: int, max_repeats: int, options: dict) -> str:
    """Return the fraction of five nearest neighbors that are in an id's planted group."""
    rng = np.random.default_rng(0)
    groups = np.where(
        rng.random((lines, 12)) < 0.2,
        rng.integers(GROUP_COUNT, size=(lines, 12)),
        rng.integers(GROUP_COUNT, size=(lines, 1)),
    )
    ids = groups * GROUP_SIZE + rng.integers(GROUP_SIZE, size=groups.shape)
    corpus = [line.repeat(rng.integers(max_repeats, size=len(line)) + 1) for line in ids]
    try:
        vectors = fastw2v.train(
            corpus, **{"dim": 50, "threads": 1, "epochs": 5, "lr": 0.08} | options
        )
    except fastw2v.Error:
        return "diverges"
    answers = zip(vectors.words, vectors.similar_many(vectors.words, 5), strict=True)
    same = [
        int(a) // GROUP_SIZE == int(b) // GROUP_SIZE
        for a, neighbors in answers
        for b, _ in neighbors
    ]
    return f"{np.mean(same):.2f}"


@click.command()
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
def main(corpus, sets):
    """CORPUS is text of a few million tokens. The learning rates are near the highest defaults."""
    print_header("max step norm", *CASES, *(path.stem for path in sets), "mean")
    for limit in MAX_STEP_NORMS:
        gradient_clipping.MAX_STEP_NORM = limit
        purities = [measure_purity(*case) for case in CASES.values()]
        print_row(
            limit,
            *purities,
            *format_mean_scores(corpus, sets, threads=1, epochs=5, lr=0.06, export="input"),
        )


if __name__ == "__main__":
    main()
