"""The word2vec model: an architecture and one or two losses over an encoded corpus."""

import functools
import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from fastw2v.algorithms.word2vec import defaults
from fastw2v.algorithms.word2vec.architectures import (
    Cbow,
    ScaledInputs,
    SkipGram,
)
from fastw2v.algorithms.word2vec.gradient_clipping import compute_max_step_norm
from fastw2v.algorithms.word2vec.losses.base import Loss
from fastw2v.algorithms.word2vec.losses.hierarchical import HierarchicalSoftmaxLoss
from fastw2v.algorithms.word2vec.losses.logistic import MAX_MARGIN, CombinedKernel
from fastw2v.algorithms.word2vec.losses.nce import NceLoss
from fastw2v.algorithms.word2vec.losses.negative import NegativeSamplingLoss
from fastw2v.algorithms.word2vec.losses.softmax import SoftmaxLoss, warn_about_softmax_cost
from fastw2v.algorithms.word2vec.multipliers import build_multiplier_table, create_multipliers
from fastw2v.algorithms.word2vec.planning import allocate_step_queue
from fastw2v.algorithms.word2vec.windows import allocate_window_buffer
from fastw2v.algorithms.word2vec.worker import (
    MAX_INPUT_LOOKAHEAD,
    MAX_STEP_INPUTS,
    Word2VecWorker,
    allocate_step_buffer,
)
from fastw2v.config.training import MAX_WINDOW, NEGATIVE_SAMPLING_OPTIONS, Word2VecSettings
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.token_id_reader import create_token_id_reader
from fastw2v.errors import CorpusError
from fastw2v.model.base import Model, ModelSpec
from fastw2v.model.embedding_table import (
    EmbeddingTable,
    allocate_scratch_rows,
    check_model_memory,
    compute_init_bound,
    compute_row_bytes,
    fill_uniform,
)
from fastw2v.model.schedule import Schedule
from fastw2v.model.state import TrainingState
from fastw2v.sampling.noise import compute_noise_distribution
from fastw2v.sampling.subsampling import compute_keep_probabilities, compute_keep_thresholds

log = logging.getLogger(__name__)

LOSSES: dict[str, type[Loss]] = {
    "negative": NegativeSamplingLoss,
    "hierarchical": HierarchicalSoftmaxLoss,
    "nce": NceLoss,
    "softmax": SoftmaxLoss,
}

# A chunk is long enough to amortize its reading and merging, and short enough to shuffle a sorted
# corpus and to split a small one into many jobs.
_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE, _TARGET_JOB_COUNT = 1024, 8192, 1024
_MAX_PRODUCTS_PER_CHUNK = 2 * 10**9  # limits the latency of an interrupt to a fraction of a second
_MIN_JOBS_PER_THREAD = 128  # with fewer, threads spend much of the run on stale rows
_LONG_LINE_LENGTH = 1000
# A line of n items has n² pairs, so long lines would dominate training. A window weighs at most as
# much as one of this many context words, or of the mean line length. See benchmarks/defaults.py.
MAX_LINE_WEIGHT = 12


class Word2Vec(Model):
    supports_sample_loss = True

    def __init__(self, corpus: EncodedCorpus, settings: Word2VecSettings, **resources: Any) -> None:
        counts = corpus.vocabulary.counts
        self.corpus, self.settings, self.dim = corpus, settings, settings.dim
        if settings.arch == "cbow":  # a mean has a smaller norm than its terms, so they grow more
            self.typical_norm *= 3
        token_count = corpus.length - corpus.line_count  # `counts` may come from --read-vocab
        self._lr_exponent = (
            self._choose_lr_exponent(token_count)
            if settings.lr_exponent is None
            else settings.lr_exponent
        )
        self._preset = defaults.get_preset(self._lr_exponent)
        loss_defaults = {
            name: value
            for name in (NEGATIVE_SAMPLING_OPTIONS if settings.loss == "negative" else ())
            if getattr(settings, name) is None and (value := getattr(self._preset, name))
        }
        self.settings = settings = replace(settings, **loss_defaults)
        self._window = settings.window or defaults.choose_window(self._preset, token_count)
        self._steps_per_window = max(self._estimate_context_count() / MAX_STEP_INPUTS, 1)
        epochs, learning_rate, sample = self._resolve_hyperparameters(token_count)

        self._losses = [LOSSES[name](counts, settings) for name in settings.loss.split("+")]
        self._max_targets = sum(loss.max_targets for loss in self._losses)
        self.untrained_loss = sum(loss.untrained_loss for loss in self._losses)
        self._max_radius = _resolve_window_radius(corpus, settings.window_mode, self._window)
        self._min_radius = 1 if settings.window_mode == "shrink" else self._max_radius
        self._max_contexts = max(min(2 * self._max_radius, corpus.max_line_length - 1), 1)

        keep_probabilities = compute_keep_probabilities(counts, sample)
        self._keep_thresholds = compute_keep_thresholds(keep_probabilities)
        self._center_frequencies = keep_probabilities * counts / counts.sum()
        kept_fraction = self._center_frequencies.sum()
        if settings.loss == "softmax":
            input_count = 1 if settings.arch == "cbow" else self._estimate_context_count()
            step_count = epochs * token_count * kept_fraction
            warn_about_softmax_cost(len(counts), step_count, input_count, self.dim)
        # Tokens read past each end of a chunk, so that windows are complete after subsampling.
        margin = int((2 * self._max_radius + 32) / kept_fraction)
        self.chunk_margin = min(margin, corpus.max_line_length, 16 * MAX_WINDOW)

        chunk_size = self._choose_chunk_size(epochs)
        self.max_threads = max(corpus.length * epochs // chunk_size // _MIN_JOBS_PER_THREAD, 1)
        self.state = TrainingState(
            self._allocate_matrices(),
            Schedule(corpus.length, chunk_size, epochs, learning_rate, settings.seed),
            {"window": self._window, "epochs": epochs, "lr": learning_rate}
            | {"lr_exponent": self._lr_exponent, "sample": sample}
            | loss_defaults,
        )

    def initialize_weights(self) -> None:
        fill_uniform(self.state.matrices["input"], self._get_init_bound(), self.settings.seed)

    def estimate_update_counts(self) -> dict[str, np.ndarray]:
        chunk_size = min(self.state.schedule.chunk_size, self.state.schedule.length)
        center_counts = self._center_frequencies * chunk_size * self._steps_per_window
        return {"input": center_counts} | {
            loss.matrix_name: loss.estimate_target_counts(center_counts) for loss in self._losses
        }

    def estimate_max_rows(self, entry_count: int) -> int:
        max_steps = -(-self._max_contexts // MAX_STEP_INPUTS)
        return entry_count * max_steps * self._max_targets + 2 * self.chunk_margin + 1

    def create_worker(self, views: Mapping[str, Any]) -> Word2VecWorker:
        architecture = self._create_architecture()
        loss_kernels = [loss.create_kernel(views[loss.matrix_name]) for loss in self._losses]
        target_multiplicity = max(loss.target_multiplicity for loss in self._losses)
        capacity = self.state.schedule.chunk_size + 2 * self.chunk_margin
        queue = allocate_step_queue(self._max_targets, capacity + MAX_INPUT_LOOKAHEAD)
        buffer = allocate_step_buffer(
            compute_row_bytes(self.dim), self._max_targets, architecture.max_contexts, capacity
        )
        return Word2VecWorker(
            corpus=create_token_id_reader(self.corpus.id_file, self.corpus.shard_offset),
            chunk_margin=self.chunk_margin,
            seed=self.state.schedule.seed,
            max_step_norm=compute_max_step_norm(target_multiplicity),
            max_window_weight=self._get_max_window_weight(),
            matrices=tuple(views.values()),
            windows=allocate_window_buffer(
                self._keep_thresholds, self._min_radius, self._max_radius, capacity
            ),
            architecture=architecture,
            loss=functools.reduce(CombinedKernel, loss_kernels),
            multipliers=create_multipliers(
                self._multiplier_table, MAX_STEP_INPUTS, self._max_targets
            ),
            queue=queue,
            buffer=buffer,
        )

    def get_spec(self) -> ModelSpec:
        settings, counts = self.settings, self.corpus.vocabulary.counts
        is_cbow = settings.arch == "cbow"
        return ModelSpec(
            is_cbow=is_cbow,
            min_window_radius=self._min_radius,
            max_window_radius=self._max_radius,
            chunk_margin=self.chunk_margin,
            mean_context_count=self._estimate_context_count(),
            contexts_per_step=self._max_contexts if is_cbow else MAX_STEP_INPUTS,
            max_window_weight=self._get_max_window_weight(),
            negative_count=settings.negative,
            noise_weight=settings.noise_weight or 1.0,
            score_offset=settings.score_offset or 0.0,
            max_margin=MAX_MARGIN,
            keep_thresholds=self._keep_thresholds,
            center_probabilities=self._center_frequencies / self._center_frequencies.sum(),
            noise_probabilities=compute_noise_distribution(counts, settings.noise_exponent),
            row_multipliers=self._compute_row_multipliers(),
        )

    def _choose_lr_exponent(self, token_count: int) -> float:
        return defaults.choose_lr_exponent(self.settings, token_count)

    def _resolve_hyperparameters(self, token_count: int) -> tuple[int, float, float]:
        """Return the epochs, learning rate and subsampling threshold, with defaults filled in."""
        settings, counts = self.settings, self.corpus.vocabulary.counts
        epochs = settings.epochs or defaults.choose_epochs(
            self._preset, settings.loss, len(counts), token_count, self._steps_per_window
        )
        learning_rate = settings.lr or defaults.choose_learning_rate(
            self._preset, settings, token_count, epochs, self._steps_per_window
        )
        if (sample := settings.sample) is None:
            sample = defaults.choose_subsampling_threshold(self._preset, counts, token_count)
        return epochs, learning_rate, sample

    def _estimate_context_count(self) -> float:
        """Return the approximate mean number of context words in a window."""
        corpus, window = self.corpus, self._window
        sizes = {"shrink": window + 1, "fixed": 2 * window, "line": corpus.length}
        return min(sizes[self.settings.window_mode], corpus.length / max(corpus.line_count, 1))

    def _choose_chunk_size(self, epochs: int) -> int:
        size = self.corpus.length * epochs // _TARGET_JOB_COUNT
        size = int(min(max(size, _MIN_CHUNK_SIZE), _MAX_CHUNK_SIZE) / self._steps_per_window)
        products_per_token = self._max_contexts * self._max_targets * (self.dim + 32)
        return max(min(size, _MAX_PRODUCTS_PER_CHUNK // products_per_token), 1)

    def _allocate_matrices(self) -> dict[str, np.ndarray]:
        row_counts = {"input": len(self.corpus.vocabulary)}
        row_counts |= {loss.matrix_name: loss.row_count for loss in self._losses}
        check_model_memory(sum(row_counts.values()), self.dim)
        return {
            name: EmbeddingTable(row_count, self.dim).values
            for name, row_count in row_counts.items()
        }

    def _get_init_bound(self) -> float:
        bound = self._preset.init_scale * compute_init_bound(self.dim)
        # Softmax is for tiny models, where the usual initial values would outweigh the updates.
        return bound / 100 if self.settings.loss == "softmax" else bound

    def _get_max_window_weight(self) -> int:
        is_line_skipgram = self.settings.window_mode == "line" and self.settings.arch == "skipgram"
        if is_line_skipgram and self.state.downweights_long_lines:
            return max(MAX_LINE_WEIGHT, self.corpus.length // max(self.corpus.line_count, 1))
        return self._max_contexts

    def _create_architecture(self) -> Any:
        architecture: Any = SkipGram(MAX_STEP_INPUTS)
        if self.settings.arch == "cbow":
            architecture = Cbow(self._max_contexts, allocate_scratch_rows(2, self.dim))
        if (input_scales := self.state.input_scales) is None:
            return architecture
        scratch = allocate_scratch_rows(2 * architecture.max_contexts, self.dim)
        return ScaledInputs(architecture.max_contexts, architecture, input_scales, scratch)

    @functools.cached_property
    def _multiplier_table(self) -> np.ndarray | None:
        """All threads share it, so `update_scale` must be set before the first access."""
        multipliers = self._compute_row_multipliers()
        return None if multipliers is None else build_multiplier_table(*multipliers)

    def _compute_row_multipliers(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return each word's input and output learning rate multiplier, or None if all are 1.

        A noise weight needs them too, for the scaled norm of gradient_clipping.py.
        """
        is_weighted = self.settings.noise_weight not in (None, 1)
        if not (self._lr_exponent or is_weighted) and self.update_scale is None:
            return None
        counts = self.estimate_update_counts()
        inputs, outputs = (
            defaults.compute_rate_multipliers(counts.get(name, counts["input"]), self._lr_exponent)
            for name in ("input", "output")
        )
        if self.update_scale is not None:
            inputs *= self.update_scale
            outputs *= self.update_scale if self.state.has_pretrained_outputs else 1
        return inputs, outputs


def _resolve_window_radius(corpus: EncodedCorpus, window_mode: str, window: int) -> int:
    """Return the maximum number of context words on each side of the center."""
    if window_mode != "line":
        return window
    description = f"a line has {corpus.max_line_length:,} items"
    if corpus.max_line_length > MAX_WINDOW:
        raise CorpusError(
            f"{description}, but --window-mode line allows at most {MAX_WINDOW:,}.\n"
            "Split such lines, or set --window-mode fixed and --window"
        )
    if corpus.max_line_length > _LONG_LINE_LENGTH:
        log.warning("%s; --window-mode line takes time quadratic in the line length", description)
    return corpus.max_line_length
