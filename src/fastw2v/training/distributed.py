"""Running the training pipeline on the ranks of an MPI job."""

import logging
from contextlib import ExitStack
from functools import partial
from typing import Any

from fastw2v.corpus.sources.files import Source
from fastw2v.engines.mpi.communicator import MpiCommunicator
from fastw2v.engines.mpi.engine import MpiEngine
from fastw2v.io.outputs import StrPath
from fastw2v.progress import ProgressCallback, ignore_progress
from fastw2v.training.export import TrainingResult
from fastw2v.training.pipeline import TrainingMethod, TrainingPipeline

# Warnings about a rank's own shard are logged. Those about training would duplicate rank 0's.
_NON_ROOT_LOG_LEVELS = {
    "fastw2v": logging.WARNING,
    "fastw2v.training": logging.ERROR,
    "fastw2v.tokenizers.diagnostics": logging.ERROR,
    "fastw2v.algorithms.word2vec": logging.ERROR,
}


def train_distributed(
    method: TrainingMethod,
    source: Source,
    output: StrPath | None,
    options: dict[str, Any],
    progress: ProgressCallback,
) -> TrainingResult:
    """Train collectively. Every rank returns the same vectors or raises the same error."""
    with ExitStack() as stack, MpiCommunicator() as communicator:
        if not communicator.is_root:
            progress = ignore_progress
            for name, level in _NON_ROOT_LOG_LEVELS.items():
                log = logging.getLogger(name)
                stack.callback(log.setLevel, log.level)
                log.setLevel(max(log.getEffectiveLevel(), level))
        create_engine = partial(MpiEngine, communicator)
        return TrainingPipeline(
            method,
            source,
            output,
            options,
            progress,
            communicator=communicator,
            create_engine=create_engine,
        ).run()
