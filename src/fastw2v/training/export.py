"""A run's outputs: the default for --export, checks before training, and writing the vectors."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.neighbor_means import compute_neighbor_means
from fastw2v.config.phrases import prune_phrases
from fastw2v.config.run import DEFAULT_OUTPUT
from fastw2v.config.training import SUBWORD_EXPORTS
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.vocabulary import VOCABULARY_FILE_TYPE, is_saved_vocabulary, write_vocabulary
from fastw2v.formats.checkpoint import Checkpoint
from fastw2v.formats.registry import resolve_format
from fastw2v.formats.writing import (
    check_words,
    create_vector_output,
    describe_model_files,
    estimate_ngram_bytes,
    estimate_output_bytes,
    write_vectors,
)
from fastw2v.io.outputs import (
    COMPRESSION_SUFFIXES,
    FileType,
    Output,
    StrPath,
    defer_commit,
    is_stream,
)
from fastw2v.model.base import Model
from fastw2v.model.blend import WhitenedBlend, set_popularity
from fastw2v.model.export import compute_export, compute_export_order
from fastw2v.model.info import ModelInfo
from fastw2v.model.ngrams import SparseNgrams
from fastw2v.system.blas import limit_blas_threads
from fastw2v.system.communicator import Communicator
from fastw2v.system.resources import check_disk_space
from fastw2v.training.config import TrainingConfig
from fastw2v.training.reporting import REPORT_FILE_TYPE
from fastw2v.training.warm_start.pretrained import PretrainedModel
from fastw2v.version import __version__

_BLEND_DIM_RANGE = range(16, 1001)  # fewer dimensions have no redundant axis; more are slow to fit
_MIN_BLEND_WORD_COUNT = 1000  # for text
_ID_CORPUS_OPTIONS = ("delimiter", "group_by")  # either implies that the tokens are item ids


class TrainingResult(NamedTuple):
    words: Sequence[str]  # stays packed until the rest of the model is freed
    matrix: Any  # an array or a Blend
    info: ModelInfo


class Exporter:
    """The files that a run writes besides its checkpoints.

    `output`, `report` and `vocabulary` are None if not requested, or if `is_enabled` is False.
    """

    def __init__(
        self, path: StrPath | None, config: TrainingConfig, is_enabled: bool = True
    ) -> None:
        force = config.output.force

        def create_output(name: str | None, file_type: FileType) -> Output | None:
            return Output(name, file_type, force) if is_enabled and name is not None else None

        self._config = config
        self._estimated_sizes: dict[Path, int] = {}  # in bytes, without n-grams
        self.report = create_output(config.run.report, REPORT_FILE_TYPE)
        self.vocabulary = create_output(config.vocabulary.save_vocab, VOCABULARY_FILE_TYPE)
        self.output: Output | None = None
        if is_enabled and path is not None:
            self._format = resolve_format(path, config.output.format)
            is_default_name = Path(path).name == DEFAULT_OUTPUT
            self.output = create_vector_output(path, self._format, force, backup=is_default_name)

    @property
    def outputs(self) -> list[Output]:
        return list(filter(None, (self.output, self.report, self.vocabulary)))

    def describe_files(self) -> str | None:
        """Return the names of the model's files; call after `write_vectors`."""
        return describe_model_files(self.output) if self.output else None

    def check_outputs(self, checkpoints: list[Output], corpus_paths: Sequence[StrPath]) -> None:
        """Check that every output is writable, and give each the model file's permissions."""
        model_file = self.output or next(iter(checkpoints), None)
        read_vocab, init = self._config.vocabulary.read_vocab, self._config.warm_start.init
        for output in [*self.outputs, *checkpoints]:
            output.permissions_from = model_file
            is_model = output not in (self.report, self.vocabulary)  # which may replace --init
            inputs = [read_vocab] if is_model else [read_vocab, init]
            output.check_writable([*corpus_paths, *filter(None, inputs)])

    def adopt_legacy_outputs(self, checkpoint: Checkpoint) -> None:
        """Let a run that began before 0.3.0 resume without --force.

        Those releases stored no provenance records, and wrote the vocabulary file before training.
        """
        if checkpoint.header.get("predates_records"):
            for output in self.outputs:
                for file in output.iter_files():
                    file.archives_unverified = True
        if self.vocabulary:
            verify = partial(is_saved_vocabulary, checkpoint.read_vocabulary())
            self.vocabulary.file_type = VOCABULARY_FILE_TYPE._replace(verify=verify)

    def defer_vocabulary(self) -> AbstractContextManager[None]:
        """Return a context manager that commits the vocabulary file only if its block succeeds."""
        return defer_commit(self.vocabulary) if self.vocabulary else nullcontext()

    def write_vocabulary(self, corpus: EncodedCorpus) -> None:
        if self.vocabulary:
            write_vocabulary(corpus.vocabulary, self.vocabulary)

    def validate_words(self, words: Sequence[str], dim: int) -> None:
        """Reject `words` that the format cannot store, and estimate the output's size."""
        if self.output is None:
            return
        check_words(words, self._format)
        if not is_stream(self.output):
            path, size = Path(self.output), estimate_output_bytes(words, dim, self._format)
            if path.suffix in COMPRESSION_SUFFIXES:
                size //= 3
            self._estimated_sizes[path] = size + 8 * len(words)  # the companion's counts

    def check_disk_space(
        self, other_sizes: dict[Path, int], ngrams: SparseNgrams | None = None
    ) -> None:
        """Raise `FileError` unless the vectors, `ngrams` and `other_sizes` fit on disk together."""
        sizes = self._estimated_sizes.copy()
        if ngrams:
            for path in sizes:
                # Unused buckets are zeros, which compress to almost nothing.
                format_name = "binary" if path.suffix in COMPRESSION_SUFFIXES else self._format
                sizes[path] += estimate_ngram_bytes(ngrams, format_name)
        bytes_by_device = Counter[int]()
        for path, size in (sizes | other_sizes).items():
            device = path.resolve().parent.stat().st_dev
            bytes_by_device[device] += size
            check_disk_space(path, bytes_by_device[device])

    def write_vectors(
        self, words: Sequence[str], matrix: np.ndarray, info: ModelInfo | None
    ) -> None:
        if self.output:
            write_vectors(self.output, words, matrix, self._format, info=info)


def build_result(model: Model, thread_count: int, communicator: Communicator) -> TrainingResult:
    """Return the vectors that --export selects, in order of total count, with their metadata."""
    state, corpus = model.state, model.corpus
    words, counts = corpus.vocabulary.words, corpus.vocabulary.counts
    settings = state.settings | state.resolved_settings | {"threads": thread_count}
    total_counts = counts if state.pretrained_counts is None else counts + state.pretrained_counts
    export = str(settings["export"])
    if export == "recommend":
        state.neighbor_means = _compute_state_neighbor_means(model, communicator)
    matrix, ngrams = compute_export(
        state.matrices.__getitem__,
        export,
        words,
        total_counts,
        state.ngrams,
        state.input_space,
        state.neighbor_means,
    )
    if state.pretrained_counts is not None:
        order, unpacked = compute_export_order(counts, state.pretrained_counts), list(words)
        words = [unpacked[row] for row in order.tolist()]
        matrix, total_counts = matrix[order], total_counts[order]
    info = ModelInfo(
        version=__version__,
        settings=settings,
        fingerprint=corpus.get_fingerprint(),
        corpus_tokens=corpus.corpus_tokens,
        losses=[epoch.reported_loss for epoch in state.epochs],
        counts=total_counts,
        phrases=prune_phrases(corpus.phrases, words),
        from_text=corpus.is_from_text,
        ngrams=ngrams,
    )
    return TrainingResult(words, matrix, info)


def _compute_state_neighbor_means(model: Model, communicator: Communicator) -> np.ndarray | None:
    """Return the neighbor means of --export recommend; None if --init is in another space."""
    state, corpus = model.state, model.corpus
    inputs, axis = state.matrices["input"], state.input_space.popularity_axis
    if state.pretrained_counts is None:
        blend = WhitenedBlend(inputs, state.matrices["output"], corpus.vocabulary.counts)
        return compute_neighbor_means(blend[:], corpus, communicator)
    if axis is None or model.update_scale is None:
        return None
    with limit_blas_threads():
        vectors = set_popularity(inputs.copy(), axis, np.zeros(len(inputs), np.float32))
    means = compute_neighbor_means(vectors, corpus, communicator)
    means *= np.sqrt(model.update_scale)[:, None]  # the new baskets' fraction of the item's count
    return means


def select_default_export(model: Model, pretrained: PretrainedModel | None) -> str:
    """Return the value of --export for a word2vec run that leaves it unset."""
    export = _select_preferred_export(model, pretrained)
    return "input" if model.state.ngrams and export not in SUBWORD_EXPORTS else export


def _select_preferred_export(model: Model, pretrained: PretrainedModel | None) -> str:
    state, vocabulary = model.state, model.corpus.vocabulary
    settings, dim = state.settings, state.settings["dim"]
    if "output" not in state.matrices:
        return "input"
    if settings["init"] is not None:  # stay in the pretrained vectors' space
        if pretrained and state.has_pretrained_outputs and not settings["freeze"]:
            return pretrained.export
        return state.input_space.export
    if dim not in _BLEND_DIM_RANGE or len(vocabulary) < dim or settings.get("graph"):
        return "input"
    if settings["window_mode"] == "line":
        return "recommend"
    has_id_option = any(settings[name] is not None for name in _ID_CORPUS_OPTIONS)
    if has_id_option or len(vocabulary) < _MIN_BLEND_WORD_COUNT:
        return "input"
    frequent_words = islice(vocabulary.words, _MIN_BLEND_WORD_COUNT)
    id_count = sum(any(map(str.isdigit, word)) for word in frequent_words)
    return "input" if id_count > _MIN_BLEND_WORD_COUNT / 2 else "blend"
