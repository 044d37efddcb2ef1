"""Skip-gram and CBOW. An architecture's methods take a Step whose inputs are context words.

`begin_step` computes the gradients, and `finish_step` applies them.
"""

from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.gradient_clipping import compute_mean_multiplicity
from fastw2v.algorithms.word2vec.step import (
    Step,
    StepLoss,
    apply_gradients,
    compute_step_gradients,
    replace_inputs,
)
from fastw2v.jit.compile import jit_methods
from fastw2v.jit.rows import add_difference_to_rows, average_rows
from fastw2v.jit.simd.floats import VECTOR_BYTES, load_vector, store_vector
from fastw2v.jit.simd.loops import assume, scalar_range
from fastw2v.jit.simd.memory import get_pointer, offset_pointer


@jit_methods
class SkipGram(NamedTuple):
    """Each context word predicts the center word."""

    max_contexts: int  # per step; a larger window takes several steps

    def count_predictions(self, context_count: int) -> int:
        return context_count

    def begin_step(self, step: Step, loss: Any) -> StepLoss:
        return compute_step_gradients(step, loss, True)

    def finish_step(self, step: Step, step_loss: StepLoss) -> None:
        apply_gradients(step, step_loss)


@jit_methods
class Cbow(NamedTuple):
    """The mean of the context words predicts the center word."""

    max_contexts: int  # the size of the largest window
    scratch: np.ndarray  # addresses of two rows

    def count_predictions(self, context_count: int) -> int:
        return 1

    def begin_step(self, step: Step, loss: Any) -> StepLoss:
        assume(step.input_count > 0)
        hidden, before = self.scratch[0], self.scratch[1]
        average_rows(step.inputs, step.input_count, step.row_bytes, hidden, before)
        mean_step = replace_inputs(step, get_pointer(self.scratch, 0), 1)
        return compute_step_gradients(mean_step, loss, False)

    def finish_step(self, step: Step, step_loss: StepLoss) -> None:
        assume(step.input_count > 0)
        hidden, before = self.scratch[0], self.scratch[1]
        apply_gradients(replace_inputs(step, get_pointer(self.scratch, 0), 1), step_loss)
        # As in word2vec.c, every context word gets the full update of the mean. Repeated words
        # would get it several times, so where they are frequent it is divided by the multiplicity.
        contexts = step.contexts
        scale = 1 / compute_mean_multiplicity(contexts) if contexts.has_frequent_repeats else 1.0
        group_size = step.input_count if step.multipliers.is_uniform() else 1
        for i in scalar_range(0, step.input_count, group_size):
            rows = offset_pointer(step.inputs, i)
            row_scale = scale * step.multipliers.get_word_multiplier(contexts.words[i])
            add_difference_to_rows(rows, group_size, step.row_bytes, before, hidden, row_scale)


@jit_methods
class ScaledInputs(NamedTuple):
    """Runs `architecture` on scaled copies of the inputs, for pretrained vectors of any norm."""

    max_contexts: int
    architecture: Any
    input_scales: np.ndarray  # per word; the loss is computed on its vector times this
    scratch: np.ndarray  # addresses of two rows per input of a step

    def count_predictions(self, context_count: int) -> int:
        return self.architecture.count_predictions(context_count)

    def begin_step(self, step: Step, loss: Any) -> StepLoss:
        after, before = get_pointer(self.scratch, 0), get_pointer(self.scratch, step.input_count)
        words, row_bytes = step.contexts.words, step.row_bytes
        for i in scalar_range(0, step.input_count, 1):
            for column in scalar_range(0, row_bytes, VECTOR_BYTES):
                values = load_vector(step.inputs[i], column) * self.input_scales[words[i]]
                store_vector((after[i], before[i]), column, (values, values))
        return self.architecture.begin_step(replace_inputs(step, after, step.input_count), loss)

    def finish_step(self, step: Step, step_loss: StepLoss) -> None:
        after, before = get_pointer(self.scratch, 0), get_pointer(self.scratch, step.input_count)
        words, row_bytes = step.contexts.words, step.row_bytes
        self.architecture.finish_step(replace_inputs(step, after, step.input_count), step_loss)
        for i in scalar_range(0, step.input_count, 1):
            row, scale = offset_pointer(step.inputs, i), 1 / self.input_scales[words[i]]
            add_difference_to_rows(row, 1, row_bytes, before[i], after[i], scale)
