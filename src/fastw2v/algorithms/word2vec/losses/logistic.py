"""The logistic loss, which every loss except the full softmax applies to its targets."""

from typing import Any, NamedTuple

from fastw2v.algorithms.word2vec.step import Step
from fastw2v.jit.compile import inline, jit_methods
from fastw2v.jit.elementary import LOG2_E, compute_exp2, compute_log
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    broadcast_short,
    fma,
    get_lane_indices,
    load_short,
    select_if_less,
    store_short,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import Pointer, offset_pointer

# As in word2vec.c, a score that is correct by more than this margin has no gradient. That improves
# CBOW's accuracy on analogies.
MAX_MARGIN = 6.0
# The base-2 log odds of the wrong label are clamped to this range: the product of the odds over a
# step must not overflow, and denormal numbers are slow.
_MIN_LOG_ODDS, _MAX_LOG_ODDS = -30.0, 12.0


@inline
def compute_logistic_gradients(step: Step, noise_weight: float, score_offset: float) -> Any:
    """Implement `compute_gradients` for the loss -log σ(label * score), with labels of ±1.

    `score_offset` is added to each score. Where the label is -1, the gradient is multiplied by
    `noise_weight`, but the loss is not.
    """
    terms, factors = broadcast_short(0.0), broadcast_short(1.0)
    for start in scalar_range(0, step.target_count, SHORT_LANES):
        if start:  # multiplying by another product could overflow
            terms = terms + compute_log(factors)
        labels = load_short(offset_pointer(step.labels, start))
        log_odds_scales = labels * -LOG2_E
        log_odds_offsets = log_odds_scales * score_offset
        signed_rates = select_if_less(labels, 0.0, -noise_weight, 1.0) * step.learning_rate
        scores = offset_pointer(step.scores, start)
        # -log σ(z) = log(1 + e^-z), so the product over all inputs needs only one logarithm.
        product, excess = broadcast_short(1.0), broadcast_short(0.0)
        for _ in scalar_range(0, step.input_count, 1):
            log_odds = fma(load_short(scores), log_odds_scales, log_odds_offsets)
            capped = select_if_less(log_odds, _MAX_LOG_ODDS, log_odds, _MAX_LOG_ODDS)
            odds = compute_exp2(select_if_less(_MIN_LOG_ODDS, capped, capped, _MIN_LOG_ODDS))
            masked_rates = select_if_less(log_odds, -MAX_MARGIN * LOG2_E, 0.0, signed_rates)
            store_short(scores, masked_rates * odds / (odds + 1.0))
            product = product * (odds + 1.0)
            excess = excess + (log_odds - capped)
            scores = offset_pointer(scores, step.score_stride)
        lane_count = step.target_count - start
        factors = select_if_less(get_lane_indices(), lane_count, product, 1.0)
        terms = terms + select_if_less(get_lane_indices(), lane_count, excess * (1 / LOG2_E), 0.0)
    return factors, terms


@jit_methods
class CombinedKernel(NamedTuple):
    """The sum of two logistic losses."""

    first: Any
    second: Any

    def add_targets(
        self, word: int, key: int, step_index: int, rows: Pointer, labels: Pointer, ids: Pointer
    ) -> int:
        count = self.first.add_targets(word, key, step_index, rows, labels, ids)
        remainders = (
            offset_pointer(rows, count),
            offset_pointer(labels, count),
            offset_pointer(ids, count),
        )
        return count + self.second.add_targets(word, key, step_index, *remainders)

    def compute_gradients(self, step: Step) -> Any:
        return compute_logistic_gradients(step, 1.0, 0.0)
