"""Training on a CUDA device."""

import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from fastw2v.config.run import check_cuda_options
from fastw2v.corpus.sources.files import Source
from fastw2v.engines.cuda.device import Device
from fastw2v.engines.cuda.engine import CudaEngine
from fastw2v.io.outputs import StrPath
from fastw2v.model.base import Model
from fastw2v.progress import ProgressCallback
from fastw2v.system.communicator import SINGLE_PROCESS
from fastw2v.training.config import TrainingConfig
from fastw2v.training.export import TrainingResult
from fastw2v.training.pipeline import TrainingMethod, TrainingPipeline

log = logging.getLogger(__name__)


def train_on_gpu(
    method: TrainingMethod,
    source: Source,
    output: StrPath | None,
    options: dict[str, Any],
    progress_callback: ProgressCallback,
) -> TrainingResult:
    """Run the pipeline with `CudaEngine`; reject unsupported options and a missing GPU first."""
    config = TrainingConfig(method.settings_class, options, SINGLE_PROCESS)
    check_cuda_options(options | config.settings)
    with closing(Device()) as device, ThreadPoolExecutor(1) as executor:
        context = executor.submit(device.create_context)  # overlaps with reading the corpus
        if config.is_deterministic:
            log.warning(
                "on a GPU, --seed fixes the random choices but not the bytes of the result; "
                "--no-deterministic silences this"
            )

        def create_engine(model: Model, thread_count: int, is_deterministic: bool) -> CudaEngine:
            check_cuda_options(model.state.settings)  # --init may have added options
            context.result()
            return CudaEngine(model, device, thread_count)

        return TrainingPipeline(
            method, source, output, options, progress_callback, create_engine=create_engine
        ).run()
