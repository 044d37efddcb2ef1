"""Per-row learning rate multipliers, as the SGD step applies them.

The update of input i is multiplied by a[i], and that of target j by b[j]. `UnitMultipliers` makes
both the constant 1, at no cost in the compiled step.
"""

from typing import Any, NamedTuple

import numpy as np

from fastw2v.jit.compile import jit_methods
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    broadcast_short,
    fma,
    gather_short,
    get_lane_indices,
    load_short,
    ones_like,
    select_if_less,
    store_short,
    sum_lanes,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import (
    get_address,
    get_pointer,
    load_tuple,
    offset_pointer,
    prefetch_for_reading,
)

NO_WORD = -1  # the id of a target that is not a word's row; its multiplier is 1


@jit_methods
class UnitMultipliers(NamedTuple):
    """Every row has the same learning rate."""

    multiplier: float = 1.0

    def is_uniform(self) -> bool:
        return True

    def prefetch_word(self, word: int) -> None:
        """Hint that the multipliers of `word` will be needed soon."""

    def get_word_multiplier(self, word: int) -> Any:
        """Return the multiplier of the input row of `word`."""
        return np.float32(1)

    def select_step(self, step: Any, scales_inputs: bool) -> Any:
        """Look up a and b for `step`, whose `scores` are its gradients. Return its scaled norm.

        That is Σ a[i] b[j] gradient[i][j]² / learning_rate², or 0 if the loss bounds it. Without
        `scales_inputs`, the inputs are not words' rows, and a is 1.
        """
        return np.float32(0)

    def get_input_multiplier(self, index: int) -> Any:
        """Return a[`index`] of the selected step."""
        return np.float32(1)

    def get_target_multipliers(self, start: int, tile: tuple[int, ...]) -> Any:
        """Return the entries of b from `start`: one for each of `tile`."""
        return ones_like(tile)


@jit_methods
class RowMultipliers(NamedTuple):
    """One thread's access to a multiplier for each word's input row and output row."""

    table: np.ndarray  # [1 + word][input, output]; one cache miss loads both
    step_inputs: np.ndarray  # a
    step_targets: np.ndarray  # b

    def is_uniform(self) -> bool:
        return False

    def prefetch_word(self, word: int) -> None:
        prefetch_for_reading(get_address(self.table) + 8 * (1 + word))

    def get_word_multiplier(self, word: int) -> Any:
        return get_pointer(self.table, 2)[2 * word]

    def select_step(self, step: Any, scales_inputs: bool) -> Any:
        total = broadcast_short(0.0)
        for start in scalar_range(0, step.target_count, SHORT_LANES):
            ids = offset_pointer(step.target_ids, start)
            multipliers = gather_short(get_pointer(self.table, 3), ids, 2)
            store_short(get_pointer(self.step_targets, start), multipliers)
            gradients, squares = offset_pointer(step.scores, start), broadcast_short(0.0)
            for i in scalar_range(0, step.input_count, 1):
                word = step.contexts.words[i]
                multiplier = self.get_word_multiplier(word) if scales_inputs else np.float32(1)
                get_pointer(self.step_inputs, 0)[i] = multiplier
                squares = fma(load_short(gradients) * load_short(gradients), multiplier, squares)
                gradients = offset_pointer(gradients, step.score_stride)
            lane_count, products = step.target_count - start, squares * multipliers
            total = total + select_if_less(get_lane_indices(), lane_count, products, 0.0)
        return sum_lanes(total) / max(step.learning_rate * step.learning_rate, np.float32(1e-30))

    def get_input_multiplier(self, index: int) -> Any:
        return get_pointer(self.step_inputs, 0)[index]

    def get_target_multipliers(self, start: int, tile: tuple[int, ...]) -> Any:
        return load_tuple(get_pointer(self.step_targets, start), tile)


def build_multiplier_table(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Return the `table` of `RowMultipliers`, from the multipliers of each word's two rows."""
    return np.vstack([np.ones(2), np.column_stack([inputs, outputs])], dtype=np.float32)


def create_multipliers(
    table: np.ndarray | None, max_inputs: int, max_targets: int
) -> UnitMultipliers | RowMultipliers:
    if table is None:
        return UnitMultipliers()
    # The padding holds a partial vector, and prevents false sharing between threads.
    inputs, targets = (np.ones(size + 32, np.float32) for size in (max_inputs, max_targets))
    return RowMultipliers(table, inputs, targets)
