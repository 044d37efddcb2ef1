"""Entry points for `train` and `glove`, shared by the command line and the Python API."""

from typing import Any

from fastw2v.config.run import DeviceSettings, DistributedSettings
from fastw2v.config.training import GloveSettings, SubwordSettings
from fastw2v.corpus.sources.files import Source
from fastw2v.io.outputs import StrPath
from fastw2v.progress import ProgressCallback
from fastw2v.training.export import TrainingResult
from fastw2v.training.pipeline import TrainingMethod, TrainingPipeline


def run_word2vec(
    corpus: Source,
    output: StrPath | None,
    options: dict[str, Any],
    progress_callback: ProgressCallback,
) -> TrainingResult:
    """Train word2vec on the device or the MPI ranks that `options` select."""
    from fastw2v.algorithms.word2vec.subwords.model import create_word2vec_model

    method = TrainingMethod(SubwordSettings, create_word2vec_model)
    if DeviceSettings.from_options(options).device == "cuda":
        from fastw2v.training.gpu import train_on_gpu

        return train_on_gpu(method, corpus, output, options, progress_callback)
    if DistributedSettings.from_options(options).distributed:
        from fastw2v.training.distributed import train_distributed

        return train_distributed(method, corpus, output, options, progress_callback)
    return TrainingPipeline(method, corpus, output, options, progress_callback).run()


def run_glove(
    corpus: Source,
    output: StrPath | None,
    options: dict[str, Any],
    progress_callback: ProgressCallback,
) -> TrainingResult:
    from fastw2v.algorithms.glove.model import Glove

    method = TrainingMethod(GloveSettings, Glove)
    return TrainingPipeline(method, corpus, output, options, progress_callback).run()
