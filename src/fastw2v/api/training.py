"""`fastw2v.train` and `fastw2v.glove`."""

from typing import Any

from fastw2v.config.base import validate_keywords
from fastw2v.config.training import GLOVE_SETTINGS, TRAIN_SETTINGS
from fastw2v.corpus.sources.files import Source
from fastw2v.io.outputs import StrPath
from fastw2v.model.blend import Blend
from fastw2v.progress import ProgressCallback
from fastw2v.queries.vectors import Vectors
from fastw2v.system.progress_bars import open_progress_callback
from fastw2v.training.export import TrainingResult
from fastw2v.training.methods import run_glove, run_word2vec


@validate_keywords(*TRAIN_SETTINGS)
def train(
    corpus: Source,
    output: StrPath | None = None,
    *,
    progress: ProgressCallback | bool = False,
    **options: Any,
) -> Vectors:
    """Train word2vec on `corpus`: a path, paths or an iterable of token lists, which is read once.

    `options` are those of `fastw2v train`, such as `dim=200`, `arch="cbow"` and `min_count=2`.
    `init` may be a `Vectors`. With `graph=True`, `corpus` is an edge list, as in `fastw2v.walk`.
    With `output`, the vectors are also written to that path, and a long run keeps a checkpoint in
    the same directory. `progress` is True for a progress bar, or a callback that receives a
    `fastw2v.Progress` several times a second.
    """
    with open_progress_callback(progress) as progress_callback:
        result = run_word2vec(corpus, output, options, progress_callback)
    return _build_vectors(result)


@validate_keywords(*GLOVE_SETTINGS)
def glove(
    corpus: Source,
    output: StrPath | None = None,
    *,
    progress: ProgressCallback | bool = False,
    **options: Any,
) -> Vectors:
    """Train GloVe on `corpus`: a path, paths or an iterable of token lists, which is read once.

    `options` are those of `fastw2v glove`, such as `dim=200` and `x_max=100`. `output` and
    `progress` are as in `fastw2v.train`.
    """
    with open_progress_callback(progress) as progress_callback:
        result = run_glove(corpus, output, options, progress_callback)
    return _build_vectors(result)


def _build_vectors(result: TrainingResult) -> Vectors:
    words, matrix, info = result
    return Vectors(words, matrix.overwrite_inputs() if isinstance(matrix, Blend) else matrix, info)
