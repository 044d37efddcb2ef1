"""Planning steps ahead of their execution, so that their rows can be prefetched.

A plan has a step's window and targets. Plans wait in a ring buffer, addressed by the step's index
in the chunk.
"""

from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.step import PREFETCH_DISTANCE, TILE_SIZE
from fastw2v.algorithms.word2vec.windows import get_window_bounds
from fastw2v.jit.compile import inline, jit_methods
from fastw2v.jit.rows import prefetch_row_start
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import BLOCK_LENGTH, Pointer, get_pointer, load_tuple

# From 8 to 32, the speed is the same within 2%. See benchmarks/kernels.py.
MAX_QUEUED_STEPS = 16
_SLOT_COUNT = 64  # a power of two above MAX_QUEUED_STEPS
_MAX_QUEUED_TARGETS = 1024  # limits the memory of the full softmax, whose steps have every word
_MIN_TARGET_CAPACITY = 4096  # prefetching does not follow the targets where they wrap around
_MAX_MATRICES = 3
_INDEX_PREFETCH_DISTANCE = 16  # in words


class StepPlan(NamedTuple):
    """The first four fields are indices into the chunk's words."""

    center: int
    left: int  # the window is `left:right`, and includes the center
    right: int
    start: int  # of the step's context words, after the word at `left` has replaced the center
    input_count: int
    target_offset: int  # in the queue's `targets`, `labels` and `target_ids`
    target_count: int


_FIELD_COUNT = len(StepPlan._fields)


class PlanningCursor(NamedTuple):
    """The position of the next step to plan."""

    step_index: int
    target_offset: int
    center: int
    word: int  # at `center`, where an executing step may have replaced it
    left: int
    right: int
    start: int  # equal to `right` once all steps of the window are planned


class PlanningRange(NamedTuple):
    """The centers of one chunk, as indices into its words."""

    center_start: int
    center_stop: int
    word_count: int
    key: int  # seeds the noise words


@jit_methods
class StepQueue(NamedTuple):
    """One thread's plans."""

    depth: int  # how many steps are planned ahead
    target_capacity: int  # a step's targets start below this offset
    plans: np.ndarray
    copy_counts: np.ndarray  # per step, each matrix's `get_copy_count`
    input_rows: np.ndarray  # the row address of each of the chunk's words
    targets: np.ndarray  # row addresses
    labels: np.ndarray
    target_ids: np.ndarray

    def store_plan(self, step_index: int, plan: StepPlan) -> None:
        fields = get_pointer(self.plans, (step_index & _SLOT_COUNT - 1) * _FIELD_COUNT)
        fields[0], fields[1], fields[2], fields[3], fields[4], fields[5], fields[6] = plan

    def load_plan(self, step_index: int) -> StepPlan:
        fields = get_pointer(self.plans, (step_index & _SLOT_COUNT - 1) * _FIELD_COUNT)
        return StepPlan(*load_tuple(fields, _FIELD_COUNT))

    def get_copy_counts(self, step_index: int) -> Pointer:
        return get_pointer(self.copy_counts, (step_index & _SLOT_COUNT - 1) * _MAX_MATRICES)


def allocate_step_queue(max_targets: int, max_tokens: int) -> StepQueue:
    """`max_tokens` includes the entries of `input_rows` that prefetching reads past the last."""
    depth = min(max(_MAX_QUEUED_TARGETS // max_targets, 1), MAX_QUEUED_STEPS)
    # After wrapping around, a new step must not overwrite the targets of the `depth` before it.
    capacity = max((depth + 1) * max_targets + BLOCK_LENGTH, _MIN_TARGET_CAPACITY)
    size = capacity + max_targets + PREFETCH_DISTANCE + TILE_SIZE + BLOCK_LENGTH
    return StepQueue(
        depth,
        capacity,
        plans=np.zeros(_SLOT_COUNT * _FIELD_COUNT, np.int64),
        copy_counts=np.zeros(_SLOT_COUNT * _MAX_MATRICES, np.int64),
        input_rows=np.zeros(max_tokens, np.int64),
        targets=np.zeros(size, np.int64),
        labels=np.zeros(size, np.float32),
        target_ids=np.zeros(size, np.int32),
    )


@inline
def plan_first_steps(centers: PlanningRange, worker: Any) -> PlanningCursor:
    """Fill the queue of `worker`, a Word2VecWorker whose chunk is subsampled."""
    stop = min(centers.center_start + worker.windows.max_radius + 2, centers.word_count)
    for index in scalar_range(0, stop, 1):
        _resolve_input_row(index, worker)
    cursor = PlanningCursor(0, 0, centers.center_start - 1, 0, 0, 0, 0)
    while cursor.step_index < worker.queue.depth and cursor.center < centers.center_stop:
        cursor = plan_next_step(cursor, centers, worker)
    return cursor


@inline
def plan_next_step(cursor: PlanningCursor, centers: PlanningRange, worker: Any) -> PlanningCursor:
    """Queue the step at `cursor`, unless the chunk has none left, and return the next cursor."""
    step_index, offset, center, word, left, right, start = cursor
    queue, words = worker.queue, get_pointer(worker.windows.words, 0)
    while start >= right:
        center += 1
        if center >= centers.center_stop:
            return PlanningCursor(step_index, offset, center, word, left, right, start)
        left, right = get_window_bounds(center, worker.windows)
        start, word = left + 1, int(words[center])
        upcoming = min(center + worker.windows.max_radius + 2, centers.word_count - 1)
        _resolve_input_row(upcoming, worker)
        later = min(upcoming + _INDEX_PREFETCH_DISTANCE, centers.word_count - 1)
        for matrix in worker.matrices:
            matrix.prefetch_index(words[later])

    input_count = min(right - start, worker.architecture.max_contexts)
    targets, labels = get_pointer(queue.targets, offset), get_pointer(queue.labels, offset)
    ids = get_pointer(queue.target_ids, offset)
    target_count = worker.loss.add_targets(word, centers.key, step_index, targets, labels, ids)
    plan = StepPlan(center, left, right, start, input_count, offset, target_count)
    queue.store_plan(step_index, plan)
    for k, matrix in enumerate(worker.matrices):
        queue.get_copy_counts(step_index)[k] = matrix.get_copy_count()
    offset = offset + target_count if offset + target_count < queue.target_capacity else 0
    return PlanningCursor(step_index + 1, offset, center, word, left, right, start + input_count)


@inline
def _resolve_input_row(index: int, worker: Any) -> None:
    word = get_pointer(worker.windows.words, 0)[index]
    row = worker.matrices[0].get_row_address(word)
    get_pointer(worker.queue.input_rows, 0)[index] = row
    prefetch_row_start(row)
    worker.multipliers.prefetch_word(word)
