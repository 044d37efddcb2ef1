"""One `train` call: the weights of a gensim-style model, trained by fastw2v's engine."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from fastw2v.algorithms.word2vec.subwords.model import create_word2vec_model
from fastw2v.compat.gensim.counting import CountedSentences
from fastw2v.config.training import SubwordSettings
from fastw2v.corpus.vocabulary import Vocabulary
from fastw2v.engines.base import TrainingEngine
from fastw2v.engines.factory import create_cpu_engine
from fastw2v.engines.subwords import SubwordEngine
from fastw2v.model.embedding_table import compute_init_bound, fill_uniform
from fastw2v.model.schedule import Schedule
from fastw2v.sampling.subsampling import compute_keep_probabilities
from fastw2v.system.communicator import SINGLE_PROCESS
from fastw2v.training.trainer import Trainer


@dataclass(frozen=True)
class _LinearSchedule(Schedule):
    final_rate: float = 0.0

    def compute_learning_rate(self, job_number: Any) -> Any:
        return self.rate + (self.final_rate - self.rate) * job_number / self.job_count


def create_random_vectors(row_count: int, dim: int, seed: int) -> np.ndarray:
    vectors = np.empty((row_count, dim), np.float32)
    fill_uniform(vectors, compute_init_bound(dim), seed)
    return vectors


class TrainingSession:
    """Trains a copy of the weights of `owner`, a `Word2Vec`, on `sentences`.

    The engine needs rows in descending order of count, so rows are permuted on each transfer.
    """

    def __init__(
        self, owner: Any, sentences: CountedSentences, settings: SubwordSettings, thread_count: int
    ) -> None:
        self._owner, wv = owner, owner.wv
        self._order = order = np.argsort(-wv.expandos["count"], kind="stable")
        counts = np.maximum(wv.expandos["count"][order], 1).astype(np.int64)
        words = sentences.escape_keys(map(wv.index_to_key.__getitem__, order.tolist()))
        keep_probabilities = compute_keep_probabilities(counts, settings.sample or 0)
        # The expected number of tokens that subsampling keeps in an epoch.
        self.kept_token_count = round(
            (sentences.corpus.get_counts(words) * keep_probabilities).sum()
        )
        corpus = sentences.corpus.encode(Vocabulary(words, counts))
        self._trainer: Trainer | None = None
        if len(words) < 2 or corpus.max_line_length < 2:  # there is no training pair
            return
        self._model = model = create_word2vec_model(corpus, settings, threads=thread_count)
        state = model.state
        state.settings = asdict(settings) | {"init_weight": 0}
        state.schedule = _LinearSchedule(**asdict(state.schedule), final_rate=owner.min_alpha)
        if model.composer and not wv.ngrams.values.size:
            model.initialize_weights()
            self._store_weights()
        else:
            self._load_weights()
            if model.composer:
                state.pretrained_counts = counts
                model.composer.fit_pretrained(wv.ngrams)
        if np.any(np.not_equal(wv.vectors_lockf, 1)):
            state.pretrained_counts = counts
            model.update_scale = np.resize(np.float32(wv.vectors_lockf), len(order))[order]
        self._engine: TrainingEngine = create_cpu_engine(model, thread_count, False)
        if model.composer:
            self._engine = SubwordEngine(self._engine, model.composer, model, SINGLE_PROCESS)
        self._trainer = Trainer(model, self._engine)

    def train_until(self, epoch_count: int) -> float:
        """Train to the end of epoch `epoch_count`; return the total loss of this session."""
        if self._trainer is None:
            return 0.0
        state = self._model.state
        if state.completed_jobs:  # a callback may have modified the weights
            self._load_weights()
            self._engine.sync_from_host()
        try:
            self._trainer.run_jobs(epoch_count * state.schedule.chunk_count)
        except KeyboardInterrupt:  # an interactive user keeps the progress
            self._store_weights()
            raise
        self._store_weights()
        return sum(epoch.total_loss for epoch in state.epochs)

    def _pair_matrices(self) -> list[tuple[np.ndarray, np.ndarray, Any]]:
        """Return (engine matrix, owner's matrix, owner's rows) for each trained matrix."""
        owner, matrices = self._owner, self._model.state.matrices
        pairs: list[Any] = [(matrices["input"], owner.wv.vectors, self._order)]
        if "output" in matrices:
            pairs.append((matrices["output"], owner.syn1neg, self._order))
        if "nodes" in matrices:
            pairs.append((matrices["nodes"], owner.syn1, slice(len(matrices["nodes"]))))
        return pairs

    def _load_weights(self) -> None:
        for engine_matrix, matrix, rows in self._pair_matrices():
            engine_matrix[:] = matrix[rows]

    def _store_weights(self) -> None:
        for engine_matrix, matrix, rows in self._pair_matrices():
            matrix[rows] = engine_matrix
        self._owner.wv.ngrams, self._owner.wv.norms = self._model.state.ngrams, None
