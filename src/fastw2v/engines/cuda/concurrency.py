"""How many warps may train at once, and which rows get a lower learning rate.

Warps that hold the same row correct the same error from stale copies, and their changes add
up. A row's exposure measures that: the learning rate times the expected number of its updates that
are in flight. Too high an exposure overshoots. So

1. the warp count, and how many centers share their negatives, keep the exposure of the typical
   output row below MAX_MEDIAN_EXPOSURE, which limits small vocabularies to few warps;
2. the few rows that are still far more exposed get a lower learning rate.

The constants come from `benchmarks/gpu.py --simulate`, whose `--change` varies them.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.model.base import ModelSpec

MAX_MEDIAN_EXPOSURE = 1.0  # at 3, a corpus of repeated tokens scores 3 points lower
# With 0.5 and 16, CBOW diverges on a corpus in which one word is every second token.
MAX_INPUT_EXPOSURE, MAX_OUTPUT_EXPOSURE = 0.2, 8.0
MAX_REUSE_COUNT = 4  # negatives are then a sixth of the rows that skip-gram loads


class Concurrency(NamedTuple):
    warp_count: int
    reuse_count: int  # centers that share a set of negatives
    input_damping: np.ndarray  # for each row, a factor on its learning rate
    output_damping: np.ndarray


def plan_concurrency(
    spec: ModelSpec, learning_rate: float, tile_size: int, max_warp_count: int
) -> Concurrency:
    """`tile_size` is how many negatives a warp holds at once."""
    centers = spec.center_probabilities
    negatives = tile_size * spec.noise_weight * spec.noise_probabilities
    step_size = 1 if spec.is_cbow else min(spec.mean_context_count, spec.contexts_per_step)

    def compute_output_exposures(reuse_count: int) -> np.ndarray:
        """For one warp."""
        return learning_rate * step_size * (centers + reuse_count * negatives)

    # Both multiply the exposure, and more warps gain more speed, so reuse waits for a full GPU.
    exposures = compute_output_exposures(1)
    median = np.quantile(exposures, 0.5, weights=exposures, method="inverted_cdf")
    allowed_count = max(int(MAX_MEDIAN_EXPOSURE / median), 1)
    warp_count = min(allowed_count, max_warp_count)
    reuse_count = min(allowed_count // warp_count, MAX_REUSE_COUNT)

    def compute_damping(exposures: np.ndarray, max_exposure: float) -> np.ndarray:
        other_count = warp_count - 1  # a warp sees its own updates
        return 1 / np.maximum(other_count * exposures / max_exposure, 1)

    return Concurrency(
        warp_count,
        reuse_count,
        compute_damping(learning_rate * centers, MAX_INPUT_EXPOSURE),
        compute_damping(compute_output_exposures(reuse_count), MAX_OUTPUT_EXPOSURE),
    )
