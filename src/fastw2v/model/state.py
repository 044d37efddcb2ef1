"""The state of a training run as plain data. Engines advance it; checkpoints store it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastw2v.model.ngrams import SparseNgrams
from fastw2v.model.schedule import Schedule

# Without a limit, a model of a far larger corpus could learn nothing from the new text. So that
# corpus weighs at most MAX_CORPUS_RATIO times the new one, but a count is not reduced below
# MIN_COUNT_LIMIT, so that a few occurrences barely move a word. See benchmarks/extending.py.
MAX_CORPUS_RATIO, MIN_COUNT_LIMIT = 10, 100


def weigh_pretrained_counts(
    counts: np.ndarray, pretrained_counts: np.ndarray, init_weight: float | None
) -> np.ndarray:
    """Return `pretrained_counts` times `init_weight`; if that is None, under the default limit."""
    if init_weight is not None:
        return pretrained_counts * init_weight
    ratio = pretrained_counts.sum(dtype=float) / max(counts.sum(dtype=float), 1)
    limits = np.maximum(pretrained_counts * (MAX_CORPUS_RATIO / ratio), MIN_COUNT_LIMIT)
    return np.minimum(pretrained_counts, limits)


class JobMetrics(NamedTuple):
    """Totals over one or more jobs."""

    total_loss: float
    prediction_count: int
    token_count: int
    job_count: int = 1


@dataclass
class EpochMetrics:
    """Totals over an epoch. The field names are keys of the checkpoint header."""

    total_loss: float = 0.0
    predictions: int = 0
    tokens: int = 0
    seconds: float = 0.0
    jobs: int = 0
    sample_loss: float | None = None  # on a fixed sample of the corpus, after the epoch

    @property
    def training_loss(self) -> float:
        """The mean loss per prediction during the epoch."""
        return self.total_loss / max(self.predictions, 1)

    @property
    def reported_loss(self) -> float:
        return self.training_loss if self.sample_loss is None else self.sample_loss

    def add_metrics(self, metrics: JobMetrics, seconds: float) -> None:
        self.total_loss += metrics.total_loss
        self.predictions += metrics.prediction_count
        self.tokens += metrics.token_count
        self.jobs += metrics.job_count
        self.seconds += seconds


class InputSpace(NamedTuple):
    """The --export already applied to the input rows, if --init loaded exported vectors."""

    export: str = "input"
    popularity_axis: np.ndarray | None = None  # for "recommend"
    is_frozen: np.ndarray | None = None  # for each word, with --freeze


@dataclass(eq=False)
class TrainingState:
    matrices: dict[str, np.ndarray]  # all trained parameters, as views without row padding
    schedule: Schedule
    resolved_settings: dict[str, Any]  # the values selected for unset settings
    settings: dict[str, Any] = field(default_factory=dict)
    completed_jobs: int = 0
    epochs: list[EpochMetrics] = field(default_factory=list)
    is_consistent: bool = True  # the matrices reflect exactly `completed_jobs`, and may be saved
    pretrained_counts: np.ndarray | None = None  # with --init, for each word
    input_scales: np.ndarray | None = None  # with --init, factors that give typical input norms
    has_pretrained_outputs: bool = False  # whether --init also copied output rows
    input_space: InputSpace = field(default_factory=InputSpace)
    downweights_long_lines: bool = True  # False in a run that 0.1.0 started
    neighbor_means: np.ndarray | None = None  # after training, for --export recommend
    ngrams: SparseNgrams | None = None  # with subwords; its values are the matrix "ngrams"

    @property
    def is_finished(self) -> bool:
        return self.completed_jobs == self.schedule.job_count
