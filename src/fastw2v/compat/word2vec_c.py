"""Training with word2vec.c's output files, each of which starts with a `</s>` entry."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fastw2v.algorithms.word2vec.model import Word2Vec
from fastw2v.config.training import Word2VecSettings
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.reader import read_corpus
from fastw2v.corpus.vocabulary import SENTENCE_MARKER, write_vocabulary
from fastw2v.errors import SettingError
from fastw2v.formats.rows import encode_utf8
from fastw2v.io.outputs import FileType, Output, StrPath, lock_outputs, open_output
from fastw2v.model.embedding_table import fill_uniform
from fastw2v.model.info import ModelInfo
from fastw2v.progress import ProgressCallback
from fastw2v.queries.vectors import Vectors
from fastw2v.system.communicator import SINGLE_PROCESS
from fastw2v.system.resources import get_work_directory
from fastw2v.training.config import TrainingConfig
from fastw2v.training.export import Exporter
from fastw2v.training.pipeline import TrainingMethod, TrainingPipeline


def run_word2vec_c(
    source: str,
    output: str | None,
    class_count: int,
    options: dict[str, Any],
    progress_callback: ProgressCallback,
) -> None:
    """Train on `source`, and write the vectors to `output`.

    With a nonzero `class_count`, write each word's k-means cluster instead of its vector. If
    `output` is None, only write the vocabulary.
    """
    create_exporter = partial(_Word2VecCExporter, class_count)
    if output is not None:
        method = TrainingMethod(Word2VecSettings, Word2Vec)
        TrainingPipeline(
            method, source, output, options, progress_callback, create_exporter=create_exporter
        ).run()
        return
    config = TrainingConfig(Word2VecSettings, options, SINGLE_PROCESS)
    exporter, work_directory = create_exporter(None, config), get_work_directory(None)
    with lock_outputs(*exporter.outputs):
        exporter.check_outputs([], [source])
        with read_corpus(
            source,
            config.text,
            config.vocabulary,
            temp_dir=work_directory,
            progress=progress_callback,
        ) as corpus:
            exporter.write_vocabulary(corpus)


class _Word2VecCExporter(Exporter):
    def __init__(
        self,
        class_count: int,
        path: StrPath | None,
        config: TrainingConfig,
        is_enabled: bool = True,
    ) -> None:
        super().__init__(path, config, is_enabled)
        self._class_count = class_count
        if class_count and path is not None:
            self.output = Output(path, FileType("class list"), config.output.force)

    def write_vocabulary(self, corpus: EncodedCorpus) -> None:
        if self._class_count > len(corpus.vocabulary):
            raise SettingError(f"-classes is more than the {len(corpus.vocabulary):,} words")
        if self.vocabulary:
            write_vocabulary(corpus.vocabulary, self.vocabulary, marker_count=corpus.line_count)

    def write_vectors(
        self, words: Sequence[str], matrix: np.ndarray, info: ModelInfo | None
    ) -> None:
        vectors = _prepend_sentence_marker(Vectors(words, matrix))
        if not (self._class_count and self.output):
            super().write_vectors(vectors.words, vectors.matrix, None)
            return
        labels = vectors.cluster(self._class_count).tolist()
        with open_output(self.output) as stream:
            for word, label in zip(vectors.words, labels, strict=True):
                stream.write(b"%s %d\n" % (encode_utf8(word), label))


def _prepend_sentence_marker(vectors: Vectors) -> Vectors:
    """Return `vectors` with SENTENCE_MARKER moved to row 0, or inserted there."""
    words = vectors.words
    if SENTENCE_MARKER in words:
        row = words.index(SENTENCE_MARKER)
        order = [row, *range(row), *range(row + 1, len(words))]
        return Vectors([words[i] for i in order], vectors.matrix[order])
    # word2vec.c never trains this row either. A zero row would give NaN in its `distance` tool.
    untrained = np.empty((1, vectors.dim), np.float32)
    fill_uniform(untrained, 0.5 / vectors.dim, seed=0)
    return Vectors([SENTENCE_MARKER, *words], np.concatenate([untrained, vectors.matrix]))
