"""The interface of a loss: tables that are built once, and a kernel for each thread.

The kernel is a named tuple with two compiled methods:

- `add_targets(word, key, step_index, rows, labels, ids)` writes the addresses, labels and word ids
  (or NO_WORD) of the rows to score for the center `word`, and returns their count. `key` and
  `step_index` seed the sampling. It may overwrite BLOCK_LENGTH entries past the last.
- `compute_gradients(step)` replaces each score with the derivative of the loss times
  -learning_rate. It returns two short vectors, `factors` and `terms`; the loss is the sum over
  lanes of log(factors) + terms.
"""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from fastw2v.config.training import Word2VecSettings
from fastw2v.jit.rows import MatrixView


class Loss(ABC):
    matrix_name = "output"  # of the matrix that holds the targets; "output" has a row per word
    row_count: int  # of that matrix
    max_targets: int  # per center word
    untrained_loss: float  # per prediction, when all scores are 0
    target_multiplicity = 1.0  # expected count of the most probable target in a step that has it

    @abstractmethod
    def __init__(self, counts: np.ndarray, settings: Word2VecSettings) -> None: ...

    @abstractmethod
    def estimate_target_counts(self, center_counts: np.ndarray) -> np.ndarray:
        """Return how often each row is a target, given how often each word is the center."""

    @abstractmethod
    def create_kernel(self, outputs: MatrixView) -> Any:
        """Return the kernel for one thread."""
