"""The GloVe model: co-occurrence counts, parameters and schedule."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastw2v.algorithms.glove import kernels
from fastw2v.algorithms.glove.cooccurrence import count_cooccurrences, create_pair_codec
from fastw2v.algorithms.glove.external_sort import ENTRY_DTYPE
from fastw2v.config.training import GloveSettings
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.token_id_reader import create_token_id_reader
from fastw2v.model.base import Model
from fastw2v.model.embedding_table import (
    EmbeddingTable,
    check_model_memory,
    compute_init_bound,
    compute_row_bytes,
    fill_uniform,
)
from fastw2v.model.schedule import Schedule
from fastw2v.model.state import TrainingState

# In entries. Long chunks keep their rows in cache, and many chunks shuffle the pairs.
_MIN_CHUNK_SIZE, _MAX_CHUNK_SIZE, _TARGET_CHUNK_COUNT = 1024, 16384, 1024
_MIN_CHUNKS_PER_THREAD = 16  # with fewer, threads mostly contend for the same rows
_LOSS_SAMPLE_SIZE = 1 << 16  # entries
_SIDES = "input", "output"
_SCALAR_COLUMNS = {
    "bias": kernels.BIAS,
    "bias_damping": kernels.BIAS_DAMPING,
    "damping": kernels.DAMPING,
}


class Glove(Model):
    """A job is a range of co-occurrence entries. Threads seldom share rows, so none is replicated.

    An epoch makes two passes over the entries, one per triangle of X. Training a pair's two cells
    together would give both matrices the same noise, which would not cancel in their sum.
    """

    def __init__(self, corpus: EncodedCorpus, settings: GloveSettings, **resources: Any) -> None:
        """`resources` are keyword arguments for `count_cooccurrences`."""
        word_count, dim = len(corpus.vocabulary), settings.dim
        check_model_memory(2 * word_count, dim)
        counts = count_cooccurrences(corpus, settings.window, **resources)
        self.corpus, self.settings, self.dim, self.counts = corpus, settings, dim, counts
        chunk_size = min(max(len(counts) // _TARGET_CHUNK_COUNT, _MIN_CHUNK_SIZE), _MAX_CHUNK_SIZE)
        self._second_pass_start = -(-len(counts) // chunk_size) * chunk_size
        length = self._second_pass_start + len(counts)
        schedule = Schedule(length, chunk_size, settings.epochs, settings.lr, settings.seed)
        self.max_threads = max(schedule.chunk_count // _MIN_CHUNKS_PER_THREAD, 1)
        self.untrained_loss = self._estimate_untrained_loss()

        # Workers see a word's scalars as one row; the state has a one-column view of each.
        matrices = {}
        self._trainable_matrices: dict[str, np.ndarray] = {}
        for side in _SIDES:
            matrices[side] = EmbeddingTable(word_count, dim).values
            scalars = EmbeddingTable(word_count, kernels.SCALAR_COUNT).padded
            scalars[:, [kernels.BIAS_DAMPING, kernels.DAMPING]] = 1
            self._trainable_matrices |= {side: matrices[side], f"{side}_scalars": scalars}
            for name, column in _SCALAR_COLUMNS.items():
                matrices[f"{side}_{name}"] = scalars[:, column : column + 1]
        self.state = TrainingState(matrices, schedule, {"lr": settings.lr})

    def _estimate_untrained_loss(self) -> float:
        """Estimate from a sample of entries; the + 1 allows for the biases' initial overshoot."""
        entries = self.counts.read(0, np.empty(_LOSS_SAMPLE_SIZE, ENTRY_DTYPE))
        counts = entries["count"].astype(np.float64)
        weights = np.minimum(counts / self.settings.x_max, 1) ** self.settings.weight_exponent
        return float(np.mean(weights * (np.log(counts) ** 2 + 1)))

    def initialize_weights(self) -> None:
        for index, side in enumerate(_SIDES):
            seed = 2 * self.settings.seed + index
            fill_uniform(self.state.matrices[side], compute_init_bound(self.dim), seed)

    def get_trainable_matrices(self) -> dict[str, np.ndarray]:
        return self._trainable_matrices

    def estimate_update_counts(self) -> dict[str, np.ndarray]:
        return dict.fromkeys(self._trainable_matrices, np.zeros(len(self.corpus.vocabulary)))

    def estimate_max_rows(self, entry_count: int) -> int:
        return entry_count

    def create_worker(self, views: Mapping[str, Any]) -> kernels.GloveWorker:
        settings, schedule = self.settings, self.state.schedule
        return kernels.GloveWorker(
            counts=create_token_id_reader(self.counts.file),
            second_pass_start=self._second_pass_start,
            tokens_per_entry=(self.corpus.length - self.corpus.line_count) / schedule.length,
            codec=create_pair_codec(len(self.corpus.vocabulary)),
            sides=(
                kernels.Embeddings(views["input"], views["input_scalars"]),
                kernels.Embeddings(views["output"], views["output_scalars"]),
            ),
            hyperparameters=kernels.Hyperparameters(
                self.dim,
                compute_row_bytes(self.dim),
                math.log(settings.x_max),
                settings.weight_exponent,
            ),
            entries=np.empty(schedule.chunk_size, ENTRY_DTYPE),
            cells=kernels.allocate_cell_buffer(schedule.chunk_size),
        )

    def close(self) -> None:
        self.counts.close()
