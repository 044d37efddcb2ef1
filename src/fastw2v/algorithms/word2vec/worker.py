"""The training loop over one chunk of the corpus.

A later step is planned in the middle of each step. The processor runs that integer code while it
waits for the long dependency chain from the scores to the gradients.
"""

from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.gradient_clipping import (
    ContextWords,
    allocate_repeat_counters,
    compute_clip_threshold,
    count_repeats,
)
from fastw2v.algorithms.word2vec.planning import (
    PlanningRange,
    StepPlan,
    StepQueue,
    plan_first_steps,
    plan_next_step,
)
from fastw2v.algorithms.word2vec.step import Step
from fastw2v.algorithms.word2vec.windows import (
    Chunk,
    WindowBuffer,
    subsample_chunk,
)
from fastw2v.corpus.token_id_reader import TokenIdReader
from fastw2v.jit.compile import inline, jit_function, jit_methods
from fastw2v.jit.rows import prefetch_row
from fastw2v.jit.simd.floats import SHORT_LANES, broadcast_short, load_short, store_short, sum_lanes
from fastw2v.jit.simd.memory import get_address, get_pointer
from fastw2v.model.embedding_table import allocate_scratch_rows
from fastw2v.model.schedule import READ_FAILED, Job
from fastw2v.sampling.random import generate_random_bits

MAX_STEP_INPUTS = 10  # context words that are scored in one step, and share its noise words

MAX_INPUT_LOOKAHEAD = MAX_STEP_INPUTS + 2  # in words; the distance at which inputs are prefetched
_FILL_INTERVAL = 4  # steps between calls of `fill_copies`; they hide its memory latency
_LOSS_SUM_INTERVAL = 256  # steps; a longer float32 sum would lose precision


class StepBuffer(NamedTuple):
    """One thread's scratch memory for executing steps."""

    row_bytes: int
    repeat_counts: np.ndarray  # the `prefix_counts` of `count_repeats`
    scores: np.ndarray  # a step's `loss_sums`, followed by its `scores`
    counters: np.ndarray
    scratch: np.ndarray  # addresses of one row per input of a step


def allocate_step_buffer(
    row_bytes: int, max_targets: int, max_contexts: int, max_tokens: int
) -> StepBuffer:
    score_count = SHORT_LANES + MAX_STEP_INPUTS * (max_targets + 2 * SHORT_LANES)
    return StepBuffer(
        row_bytes,
        repeat_counts=np.zeros(max_tokens + 1, np.int32),
        scores=np.zeros(score_count, np.float32),
        counters=allocate_repeat_counters(max_contexts),
        scratch=allocate_scratch_rows(MAX_STEP_INPUTS, row_bytes // 4),
    )


@jit_methods
class Word2VecWorker(NamedTuple):
    """One thread's state for training a Word2Vec model."""

    corpus: TokenIdReader
    chunk_margin: int  # tokens read past each end of a chunk
    seed: int
    max_step_norm: float  # see gradient_clipping.py
    max_window_weight: int  # a window with more context words has a proportionally lower rate
    matrices: tuple[Any, ...]  # MatrixViews, the input matrix first
    windows: WindowBuffer
    architecture: Any
    loss: Any
    multipliers: Any
    queue: StepQueue
    buffer: StepBuffer

    def train_job(self, job: Job) -> tuple[float, int, int]:
        """Return the total loss, the number of predictions and the number of tokens."""
        position = max(job.start - self.chunk_margin, self.corpus.first)
        stop = min(job.stop + self.chunk_margin, self.corpus.stop)
        if not self.corpus.read_entries(position, stop, get_address(self.windows.tokens)):
            return 0.0, 0, READ_FAILED
        chunk = Chunk(
            size=stop - position,
            center_start=job.start - position,
            center_stop=job.stop - position,
            position=position,
            seed=self.seed,
            epoch=job.epoch,
            first_learning_rate=job.first_rate,
            last_learning_rate=job.last_rate,
        )
        return _train_chunk(chunk, self)


class _ChunkConstants(NamedTuple):
    rate_intercept: float  # the learning rate is linear in the index of the center
    rate_slope: float
    clip_threshold: float
    has_frequent_repeats: bool


@jit_function
def _train_chunk(chunk: Chunk, worker: Word2VecWorker) -> tuple[float, int, int]:
    windows, buffer = worker.windows, worker.buffer
    center_start, center_stop, kept_count = subsample_chunk(chunk, windows)
    epoch_key = generate_random_bits(~chunk.seed, chunk.epoch)
    key = generate_random_bits(epoch_key, chunk.position + chunk.center_start)
    first_rate = chunk.first_learning_rate
    slope = (chunk.last_learning_rate - first_rate) / max(center_stop - center_start, 1)
    words, repeats = get_pointer(windows.words, 0), get_pointer(buffer.repeat_counts, 0)
    constants = _ChunkConstants(
        first_rate - slope * center_start,
        slope,
        compute_clip_threshold(worker.max_step_norm, first_rate),
        count_repeats(words, kept_count, windows.max_radius, buffer.counters, repeats),
    )
    centers = PlanningRange(center_start, center_stop, kept_count, key)
    total_loss, prediction_count = _execute_steps(centers, constants, worker)

    tokens, token_count = get_pointer(windows.tokens, 0), 0
    for i in range(chunk.center_start, chunk.center_stop):
        token_count += tokens[i] >= 0
    return total_loss, prediction_count, token_count


@jit_function
def _execute_steps(
    centers: PlanningRange, constants: _ChunkConstants, worker: Word2VecWorker
) -> tuple[float, int]:
    """Plan and execute the steps of `centers`; return their total loss and prediction count."""
    queue, architecture = worker.queue, worker.architecture
    words, rows = get_pointer(worker.windows.words, 0), get_pointer(queue.input_rows, 0)
    lookahead = min(worker.windows.max_radius + 2, MAX_INPUT_LOOKAHEAD)
    cursor = plan_first_steps(centers, worker)
    total_loss, prediction_count, step_index, filled_count = 0.0, 0, 0, 0
    while step_index < cursor.step_index:
        if step_index == filled_count:
            filled_count = min(step_index + _FILL_INTERVAL, cursor.step_index)
            for k, matrix in enumerate(worker.matrices):
                matrix.fill_copies(queue.get_copy_counts(filled_count - 1)[k])
        plan = queue.load_plan(step_index)
        # With the window's first word copied over the center, the context words are contiguous.
        center_row, rows[plan.center] = rows[plan.center], rows[plan.left]
        center_word, words[plan.center] = words[plan.center], words[plan.left]
        step = _create_step(plan, constants, worker)
        step_loss = architecture.begin_step(step, worker.loss)
        prefetch_row(rows[plan.center + lookahead], step.row_bytes)
        cursor = plan_next_step(cursor, centers, worker)
        architecture.finish_step(step, step_loss)
        rows[plan.center], words[plan.center] = center_row, center_word
        prediction_count += architecture.count_predictions(plan.input_count)
        step_index += 1
        if step_index % _LOSS_SUM_INTERVAL == 0 or step_index == cursor.step_index:
            total_loss += sum_lanes(load_short(step.loss_sums))
            store_short(step.loss_sums, broadcast_short(0.0))
    return total_loss, prediction_count


@inline
def _create_step(plan: StepPlan, constants: _ChunkConstants, worker: Word2VecWorker) -> Step:
    queue, buffer = worker.queue, worker.buffer
    learning_rate = constants.rate_intercept + constants.rate_slope * plan.center
    context_count = plan.right - plan.left - 1
    if context_count > worker.max_window_weight:
        learning_rate *= worker.max_window_weight / context_count
    repeats = get_pointer(buffer.repeat_counts, 0)
    return Step(
        inputs=get_pointer(queue.input_rows, plan.start),
        input_count=plan.input_count,
        targets=get_pointer(queue.targets, plan.target_offset),
        labels=get_pointer(queue.labels, plan.target_offset),
        target_ids=get_pointer(queue.target_ids, plan.target_offset),
        target_count=plan.target_count,
        learning_rate=np.float32(learning_rate),
        row_bytes=buffer.row_bytes,
        scores=get_pointer(buffer.scores, SHORT_LANES),
        score_stride=(plan.target_count + 2 * SHORT_LANES - 1) & -SHORT_LANES,
        loss_sums=get_pointer(buffer.scores, 0),
        contexts=ContextWords(
            words=get_pointer(worker.windows.words, plan.start),
            size=plan.input_count,
            max_repeats=repeats[plan.right] - repeats[plan.left + 1],
            has_frequent_repeats=constants.has_frequent_repeats,
            counters=get_pointer(buffer.counters, 0),
            mask=len(buffer.counters) - 1,
        ),
        clip_threshold=constants.clip_threshold,
        scratch=get_pointer(buffer.scratch, 0),
        multipliers=worker.multipliers,
    )
