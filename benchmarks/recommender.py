"""The hit rate at 10 of the defaults for baskets, beside its ablations and counts.

usage: python benchmarks/recommender.py EARLIER.csv [LATER.csv]

Without LATER, the last tenth of EARLIER is held out, which is the split for tuning. Every basket
of two or more items is a case, and an unknown item is a miss.
"""

import statistics
import tempfile
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from quality import EXISTING_FILE, print_header, print_row

import fastw2v
from fastw2v.algorithms.word2vec import neighbor_means
from fastw2v.model import blend
from fastw2v.queries.evaluation.cooccurrence import build_basket_matrix

# (row name, module, constant, value)
ABLATIONS = [
    ("No neighbor means", blend, "NEIGHBOR_WEIGHT", 0),
    ("Neighbor weight 6", blend, "NEIGHBOR_WEIGHT", 6),
    ("No whitening", blend, "MIN_WHITENED_VARIANCE", 1000),  # all variances are then equal
    ("Minimum basket divisor 12", neighbor_means, "MIN_BASKET_DIVISOR", 12),
    ("Prior weight 10", neighbor_means, "PRIOR_WEIGHT", 10.0),
]


def read_baskets(path):
    return [line.split(",") for line in path.read_text().splitlines()]


def score_weighted_counts(training, baskets):
    """Return the hit rate of tuned counts: long baskets and rare context items weigh less."""
    ids = {}
    training, baskets = (
        [sorted({ids.setdefault(item, len(ids)) for item in basket}) for basket in part]
        for part in (training, baskets)
    )
    baskets = [basket for basket in baskets if len(basket) > 1]
    indices = np.random.default_rng(1).integers(list(map(len, baskets)))
    targets = np.array([basket.pop(i) for basket, i in zip(baskets, indices, strict=True)])
    matrix, contexts = (build_basket_matrix(part, len(ids)) for part in (training, baskets))
    counts = (matrix.T @ (matrix / np.maximum(matrix.sum(axis=1) - 1, 4)[:, None])).tocsr()
    weights, hit_count = (contexts / (matrix.sum(axis=0) + 20)).tocsr(), 0
    for start in range(0, len(targets), 250):
        batch = slice(start, start + 250)
        scores = (weights[batch] @ counts).toarray()
        scores[weights[batch].nonzero()] = -1
        target_scores = np.take_along_axis(scores, targets[batch, None], axis=1)
        hit_count += np.sum(np.sum(scores >= target_scores, axis=1) <= 10)
    return hit_count / len(targets)


@click.command()
@click.argument("earlier", type=EXISTING_FILE)
@click.argument("later", type=EXISTING_FILE, required=False)
@click.option("--dim", type=int, help="Instead of the default dimension.")
@click.option("--ablations", is_flag=True, help="Also export with other constants.")
@click.option("--seeds", default=5, show_default=True, help="Draws of the held-out items.")
def main(earlier, later, dim, ablations, seeds):
    training = read_baskets(earlier)
    split = len(training) * 9 // 10
    training, baskets = (
        (training, read_baskets(later)) if later else (training[:split], training[split:])
    )

    def print_scores(name, vectors, metrics, **options):
        scores = [
            vectors.evaluate(baskets=baskets, keep_unknown=True, seed=seed + 1, **options)
            for seed in range(seeds)
        ]
        for title, metric in ({name: "hit_rate"} | metrics).items():
            first = scores[0].estimates[metric]
            mean = statistics.mean(getattr(score, metric) for score in scores)
            interval = f"{first.low:.2%} to {first.high:.2%}"
            print_row(title, f"{mean:.2%}", f"{first.value:.2%}", interval)

    print_header("ranked by", f"mean of {seeds} draws", "first draw", "its 95% interval")
    with tempfile.TemporaryDirectory() as directory:
        options = {"window_mode": "line", "checkpoint": Path(directory, "items.checkpoint")}
        options |= {"dim": dim} if dim else {}
        vectors = fastw2v.train(training, **options)
        baselines = {"Popularity": "popular_hit_rate", "Counts": "cooccurrence_hit_rate"}
        print_scores(f"Vectors, dimension {vectors.dim}", vectors, baselines, baseline=training)
        print_row("Weighted counts", "", f"{score_weighted_counts(training, baskets):.2%}", "")
        for name, module, constant, value in ABLATIONS if ablations else ():
            with patch.object(module, constant, value):  # a finished run only exports again
                print_scores(name, fastw2v.train(training, resume=True, **options), {})


if __name__ == "__main__":
    main()
