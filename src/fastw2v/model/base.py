"""The interfaces that an algorithm implements for the engines and the training pipeline."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.model.ngrams import Ngrams
from fastw2v.model.state import TrainingState


@dataclass(frozen=True)
class ModelSpec:
    """Hyperparameters and sampling tables of word2vec, for engines with their own kernels."""

    is_cbow: bool
    min_window_radius: int
    max_window_radius: int
    chunk_margin: int  # entries read past each end of a chunk, for context only
    mean_context_count: float  # in a window, approximately
    contexts_per_step: int  # at most this many context words share a set of negatives
    max_window_weight: int  # a window with more context words has a proportionally lower rate
    negative_count: int
    noise_weight: float  # a factor on the gradient of a negative
    score_offset: float  # added to each dot product
    max_margin: float  # a score that is correct by more than this has no gradient
    keep_thresholds: np.ndarray  # for subsampling
    center_probabilities: np.ndarray  # for each word, after subsampling
    noise_probabilities: np.ndarray
    row_multipliers: tuple[np.ndarray, np.ndarray] | None  # of the input and output learning rates


class SubwordComposer(ABC):
    """Keeps each input vector equal to the mean of its word row and its n-gram rows.

    Jobs update the composed vectors. Between periods, their changes are propagated to the rows.
    """

    @abstractmethod
    def fit_pretrained(self, pretrained: Ngrams | None) -> None:
        """Fit the rows, starting from `pretrained`, to compose to the vectors of --init."""

    @abstractmethod
    def zero_untrained_words(self, is_untrained: np.ndarray) -> None:
        """Remove the random initial values from the words that the mask `is_untrained` selects."""

    @abstractmethod
    def compute_period(self, min_job_count: int) -> int:
        """Return the jobs per period: at least `min_job_count`, unless the run is too short."""

    @abstractmethod
    def prepare_training(self, thread_count: int, update_scale: np.ndarray | None) -> None:
        """Compile the kernels; treat a vector's difference from its mean as a pending update."""

    @abstractmethod
    def propagate_updates(self, pool: Executor, jobs: range | None = None) -> None:
        """Apply pending updates to the rows; then compose the words of `jobs`, or all words."""

    @abstractmethod
    def compose_remaining_words(self, pool: Executor) -> None:
        """Compose the words that the last `propagate_updates` skipped."""


class Model(ABC):
    """An algorithm's matrices and kernels, bound to a corpus."""

    corpus: EncodedCorpus
    state: TrainingState
    untrained_loss: float  # an upper bound
    max_threads: int  # limited by the length of the run
    supports_sample_loss = False  # whether jobs with learning rate 0 can evaluate any corpus range
    typical_norm = 3.0  # of a trained input vector
    update_scale: np.ndarray | None = None  # per-word update multipliers, with --init
    composer: SubwordComposer | None = None  # with subwords

    @abstractmethod
    def initialize_weights(self) -> None:
        """Initialize the matrices for a new run."""

    @abstractmethod
    def create_worker(self, rows: Mapping[str, Any]) -> Any:
        """Return one thread's scratch state: a named tuple with the compiled method `train_job`.

        `train_job` takes a `Job` and returns (total loss, prediction count, token count). `rows`
        maps the name of each trainable matrix to the view through which it accesses the rows.
        """

    def get_spec(self) -> ModelSpec:
        """Return the model's description for an engine that does not use `create_worker`."""
        raise NotImplementedError(f"{type(self).__name__} has no ModelSpec")

    def get_trainable_matrices(self) -> dict[str, np.ndarray]:
        """Return the matrices that workers update; their rows are padded to whole SIMD vectors."""
        return {name: self.state.matrices[name] for name in self.estimate_update_counts()}

    @abstractmethod
    def estimate_update_counts(self) -> dict[str, np.ndarray]:
        """Return each trainable matrix's expected updates per row and job; 0 if negligible."""

    @abstractmethod
    def estimate_max_rows(self, entry_count: int) -> int:
        """Return the most rows of one matrix that a job of `entry_count` entries can access."""

    def close(self) -> None:  # noqa: B027
        """Release any temporary files."""
