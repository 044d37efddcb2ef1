"""Hogwild's scores on many cores, emulated on one thread by tests/support/interleaved.py.

It scores the input vectors with and without the limit that `merge.MAX_PROGRESS` sets.
"""

import math
import sys
from itertools import product
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row

import fastw2v
from fastw2v.engines import merge

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests" / "support"))
from interleaved import train_interleaved


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
@click.option("--threads", "thread_counts", type=int, multiple=True, default=[2, 16, 32, 64, 192])
@click.option(
    "--limit", "limits", type=float, multiple=True, default=[merge.MAX_PROGRESS, math.inf]
)
@click.option("--arch", default="skipgram")
@click.option("--epochs", type=int, help="A longer run can use more threads.")
@click.option("--seeds", default=3)
def main(corpus, sets, thread_counts, limits, arch, epochs, seeds):
    print_header("threads", "limit", *(path.stem for path in sets), "mean", "highest loss")
    for thread_count, limit in product(thread_counts, limits):
        seed_scores, losses = [], []
        for seed in range(1, seeds + 1):
            with patch.object(merge, "MAX_PROGRESS", limit):
                result = train_interleaved(
                    corpus, thread_count, arch=arch, epochs=epochs, seed=seed, export="input"
                )
            seed_scores.append(
                compute_scores(fastw2v.Vectors(list(result.words), result.matrix), sets)
            )
            losses += result.info.losses
        cells = *np.mean(seed_scores, axis=0), np.mean(seed_scores), max(losses)
        print_row(result.info.settings["threads"], limit, *(f"{cell:.1f}" for cell in cells))


if __name__ == "__main__":
    main()
