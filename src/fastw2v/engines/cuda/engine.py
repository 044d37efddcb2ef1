"""The engine that trains on a GPU.

The matrices stay in device memory, and are downloaded only for a checkpoint or the result. One
host thread sends the jobs in launches: `window_kernel.py` subsamples a launch's jobs, and
`training_kernel.py` trains on them.
"""

import ctypes
import math
import time
from typing import Any, Protocol

import numpy as np

from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.engines.cuda import window_kernel as columns
from fastw2v.engines.cuda.concurrency import plan_concurrency
from fastw2v.engines.cuda.device import Device
from fastw2v.engines.cuda.step import choose_shape
from fastw2v.engines.cuda.training_kernel import build_training_kernel
from fastw2v.engines.threads import STOP_FLAG, ThreadEngine
from fastw2v.errors import TrainingError
from fastw2v.model.base import Model, ModelSpec
from fastw2v.model.embedding_table import get_padded_matrix
from fastw2v.sampling.noise import build_alias_table
from fastw2v.sampling.subsampling import EPOCH_INCREMENT

# Each corpus entry in a launch takes 16 bytes of device memory.
MAX_LAUNCH_ENTRIES = 1 << 24
_LAUNCH_SECONDS = 0.1  # slower settings get fewer jobs in a launch, so that Ctrl-C is prompt
_SLICE_ENTRIES = 64  # a warp's unit of work; the last slices of a launch leave most warps idle
_RESERVED_BYTES = 64 << 20  # of device memory, for the driver and the small tables
_WINDOW_ARRAYS = ("words", "radii", "lines", "line_starts")
_UPLOAD_ENTRIES = 1 << 20  # 4 MB stays in the processor's cache between the read and the copy


class DeviceTokens(Protocol):
    """Token ids in device memory: the whole corpus, or one launch's ranges at a time.

    `ranges` has a row for each job: its first position in the corpus, and its entry count.
    """

    address: int

    def prefetch_ranges(self, ranges: np.ndarray) -> None:
        """Read `ranges` into host memory, while the GPU is still using the previous ranges."""

    def upload_ranges(self, ranges: np.ndarray) -> np.ndarray:
        """Upload `ranges`, and return the offset of each from `address`, in entries."""


class ResidentTokens:
    def __init__(self, device: Device, corpus: EncodedCorpus) -> None:
        self.address = device.allocate(4 * corpus.length)
        block = np.empty(_UPLOAD_ENTRIES, np.int32)
        for start in range(0, corpus.length, len(block)):
            device.upload(self.address + 4 * start, block[: corpus.read_entries(start, block)])

    def prefetch_ranges(self, ranges: np.ndarray) -> None:
        pass

    def upload_ranges(self, ranges: np.ndarray) -> np.ndarray:
        return ranges[:, 0]


class StreamedTokens:
    def __init__(self, device: Device, corpus: EncodedCorpus, capacity: int) -> None:
        self.address = device.allocate(4 * capacity)
        self._device, self._corpus, self._buffer = device, corpus, np.empty(capacity, np.int32)
        self._buffered_ranges = np.empty((0, 2), np.int64)

    def prefetch_ranges(self, ranges: np.ndarray) -> None:
        if not np.array_equal(ranges, self._buffered_ranges):
            offset = 0
            for start, entry_count in ranges.tolist():
                destination = self._buffer[offset : offset + entry_count]
                offset += self._corpus.read_entries(start, destination)
            self._buffered_ranges = ranges

    def upload_ranges(self, ranges: np.ndarray) -> np.ndarray:
        self.prefetch_ranges(ranges)
        ends = ranges[:, 1].cumsum()
        self._device.upload(self.address, self._buffer[: ends[-1]])
        return ends - ranges[:, 1]


class CudaEngine(ThreadEngine):
    def __init__(
        self,
        model: Model,
        device: Device,
        thread_count: int = 1,
        max_launch_entries: int = MAX_LAUNCH_ENTRIES,
    ) -> None:
        """`thread_count` applies only to the pipeline stages after training."""
        super().__init__(model, [self._run_launches])
        self.thread_count, self._device = thread_count, device
        self._spec = spec = model.get_spec()
        schedule, dim = model.state.schedule, model.state.matrices["input"].shape[1]
        self._matrices = {
            f"{name}_matrix": get_padded_matrix(matrix)
            for name, matrix in model.state.matrices.items()
        }
        self._is_host_stale = False

        shape = choose_shape(dim, spec.negative_count, spec.is_cbow, device.capability)
        self._window_kernel = device.load_kernel(columns.build_window_kernel)
        self._training_kernel = device.load_kernel(build_training_kernel, shape)
        self.concurrency = plan_concurrency(
            spec, schedule.rate, shape.tile_size, self._training_kernel.max_resident_warps
        )
        job_capacity = schedule.chunk_size + 2 * spec.chunk_margin + 2
        self._max_job_count = max(min(max_launch_entries // job_capacity, schedule.chunk_count), 1)
        self._job_count = 1  # in the next launch
        self._slice_count = math.ceil(schedule.chunk_size / _SLICE_ENTRIES)

        noise_table = build_alias_table(spec.noise_probabilities)
        arrays = self._matrices | self._compute_row_factors(spec)
        arrays |= {"keep_thresholds": spec.keep_thresholds, "alias_table": noise_table}
        self._arguments: dict[str, Any] = {
            "last_threshold_index": len(spec.keep_thresholds) - 1,
            "min_radius": spec.min_window_radius,
            "max_radius": spec.max_window_radius,
            "seed": schedule.seed,
            "job_capacity": job_capacity,
            "slice_count": self._slice_count,
            "contexts_per_step": spec.contexts_per_step,
            "max_window_weight": spec.max_window_weight,
            "alias_row_count": len(noise_table),
            "negative_count": spec.negative_count,
            "reuse_count": self.concurrency.reuse_count,
            "noise_weight": spec.noise_weight,
            "score_offset": spec.score_offset,
            "max_margin": spec.max_margin,
            "dim": dim,
            "row_bytes": self._matrices["input_matrix"].strides[0],
        }
        self._tokens = self._allocate_memory(arrays, self._max_job_count * job_capacity)

    def _compute_row_factors(self, spec: ModelSpec) -> dict[str, np.ndarray]:
        """Return the per-row multipliers: the concurrency's damping times the model's own."""
        state = self._model.state
        inputs, outputs = self.concurrency.input_damping, self.concurrency.output_damping
        scales = np.ones(len(inputs)) if state.input_scales is None else state.input_scales
        if spec.row_multipliers:
            inputs, outputs = inputs * spec.row_multipliers[0], outputs * spec.row_multipliers[1]
        factors = {"input_scales": scales, "input_multipliers": inputs / scales}
        factors["output_multipliers"] = outputs
        return {name: values.astype(np.float32) for name, values in factors.items()}

    def _allocate_memory(self, arrays: dict[str, np.ndarray], launch_capacity: int) -> DeviceTokens:
        """Upload `arrays`, allocate a launch's buffers, and keep the corpus resident if it fits."""
        device, corpus = self._device, self._model.corpus
        sizes = {name: array.nbytes for name, array in arrays.items()}
        sizes |= dict.fromkeys(_WINDOW_ARRAYS, 4 * launch_capacity)
        sizes |= {"job_losses": 4 * self._max_job_count, "slice_counter": 4}
        sizes["jobs"] = 8 * columns.JOB_COLUMN_COUNT * self._max_job_count
        required_bytes, free_bytes = sum(sizes.values()) + _RESERVED_BYTES, device.get_free_bytes()
        tokens_fit = required_bytes + 4 * corpus.length <= free_bytes
        required_bytes += 4 * (corpus.length if tokens_fit else launch_capacity)
        if required_bytes > free_bytes:
            raise TrainingError(
                f"the model needs {required_bytes / 1e9:.2f} GB on {device.name}, which has "
                f"{free_bytes / 1e9:.2f} GB free; lower --dim, raise --min-count or set --max-vocab"
            )
        self._arguments |= {name: device.allocate(size) for name, size in sizes.items()}
        for name, array in arrays.items():
            device.upload(self._arguments[name], array)
        if tokens_fit:
            return ResidentTokens(device, corpus)
        return StreamedTokens(device, corpus, launch_capacity)

    def _run_launches(self, table: np.ndarray, control: np.ndarray) -> None:
        jobs = self._take_jobs(table)
        while len(jobs) and not control[STOP_FLAG]:
            start_time = time.perf_counter()
            self._launch_jobs(jobs)
            table = table[len(jobs) :]
            next_jobs = self._take_jobs(table)
            self._tokens.prefetch_ranges(self._get_ranges(next_jobs))
            self._collect_results(jobs)
            if jobs["first_rate"][0]:  # loss evaluation jobs are shorter than training jobs
                seconds_per_job = (time.perf_counter() - start_time) / len(jobs)
                self._job_count = math.ceil(_LAUNCH_SECONDS / seconds_per_job)
            jobs = next_jobs

    def _take_jobs(self, table: np.ndarray) -> np.ndarray:
        """Return the first jobs of `table`: at least a slice for each warp, all in one epoch."""
        job_count = max(self._job_count, self.concurrency.warp_count // self._slice_count)
        jobs = table[: min(job_count, self._max_job_count)]
        return jobs[: np.count_nonzero(jobs["epoch"] == jobs["epoch"][:1])]

    def _get_ranges(self, jobs: np.ndarray) -> np.ndarray:
        starts = np.maximum(jobs["start"] - self._spec.chunk_margin, 0)
        stops = np.minimum(jobs["stop"] + self._spec.chunk_margin, self._model.corpus.length)
        return np.column_stack([starts, stops - starts])

    def _launch_jobs(self, jobs: np.ndarray) -> None:
        device, ranges, epoch = self._device, self._get_ranges(jobs), int(jobs["epoch"][0])
        rows = np.zeros((len(jobs), columns.JOB_COLUMN_COUNT), np.int64)
        rows[:, columns.TOKEN_OFFSET] = self._tokens.upload_ranges(ranges)
        rows[:, [columns.CORPUS_POSITION, columns.ENTRY_COUNT]] = ranges
        rows[:, columns.CENTER_BEGIN] = jobs["start"] - ranges[:, 0]
        rows[:, columns.CENTER_END] = jobs["stop"] - ranges[:, 0]
        first_rate, last_rate = jobs["first_rate"][0], jobs["last_rate"][-1]
        total_slice_count = len(jobs) * self._slice_count
        arguments = self._arguments | {
            "tokens": self._tokens.address,
            "job_count": len(jobs),
            "epoch": epoch,
            "epoch_drift": ctypes.c_int64(epoch * EPOCH_INCREMENT).value,  # wraps, as on the CPU
            "first_rate": first_rate,
            "rate_slope": (last_rate - first_rate) / total_slice_count,
        }
        device.upload(arguments["jobs"], rows)
        device.upload(arguments["job_losses"], np.zeros(len(jobs), np.float32))
        device.upload(arguments["slice_counter"], np.zeros(1, np.int32))
        self._is_host_stale = self._is_host_stale or first_rate > 0
        warp_count = min(self.concurrency.warp_count, total_slice_count)
        device.launch(self._window_kernel, len(jobs), arguments)
        device.launch(self._training_kernel, warp_count, arguments)

    def _collect_results(self, jobs: np.ndarray) -> None:
        rows = np.empty((len(jobs), columns.JOB_COLUMN_COUNT), np.int64)
        losses = np.empty(len(jobs), np.float32)
        self._device.download(self._arguments["jobs"], rows)
        self._device.download(self._arguments["job_losses"], losses)
        jobs["loss"], jobs["tokens"] = losses, rows[:, columns.TOKEN_COUNT]
        jobs["predictions"] = rows[:, columns.PREDICTION_COUNT]
        jobs["done"] = 1  # last, since another thread reads the table

    def sync_to_host(self) -> None:
        if self._is_host_stale:
            for name, matrix in self._matrices.items():
                self._device.download(self._arguments[name], matrix)
            self._is_host_stale = False

    def sync_from_host(self) -> None:
        for name, matrix in self._matrices.items():
            self._device.upload(self._arguments[name], matrix)
        self._is_host_stale = False

    def get_report_fields(self) -> dict[str, Any]:
        return {
            "device": self._device.name,
            "warps": self.concurrency.warp_count,
            "centers_per_negative_set": self.concurrency.reuse_count,
            "streamed": isinstance(self._tokens, StreamedTokens),
        }
