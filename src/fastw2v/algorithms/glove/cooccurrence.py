"""Distance-weighted co-occurrence counts, in memory that does not grow with the corpus.

Two words of one line at distance d add 1/d to X[i, j] and to X[j, i]. X is symmetric, so each pair
is stored once. Each segment of the corpus is sorted into a run on disk, and the runs are merged.
The result does not depend on the number of threads.
"""

import functools
from collections.abc import Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from fastw2v.algorithms.glove.external_sort import (
    ENTRY_DTYPE,
    MergeProgressCallback,
    SortedRun,
    merge_runs,
)
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.errors import FileError, SettingError
from fastw2v.io.outputs import StrPath
from fastw2v.jit.compile import jit_methods, kernel
from fastw2v.jit.simd.memory import get_pointer
from fastw2v.progress import Progress, ProgressCallback, ignore_progress
from fastw2v.system.parallel import map_buffered

_MIN_GROUP_BITS, _MAX_MEMBER_BITS = 6, 11
_MAX_THREADS = 4  # each needs memory, and more would only wait for the disk


@jit_methods
class PairCodec(NamedTuple):
    """Encodes a pair of word ids as one integer key. GloVe trains pairs in the order of the keys.

    The low bits of an id are its group, so each group has words of every frequency. Keys sort by
    the two groups, then by the rarer word. A range of keys is thus a representative sample of all
    pairs, whose rows fit in cache and are seldom those of another thread.
    """

    group_bits: int
    member_bits: int

    def encode_pair(self, first: int, second: int) -> int:
        rare, frequent = max(first, second), min(first, second)
        group_mask = (1 << self.group_bits) - 1
        key = (frequent & group_mask) << self.group_bits | rare & group_mask
        key = key << self.member_bits | rare >> self.group_bits
        return key << self.member_bits | frequent >> self.group_bits

    def decode_pair(self, key: int) -> tuple[int, int]:
        """Return the ids of the rarer and the more frequent word."""
        group_mask, member_mask = (1 << self.group_bits) - 1, (1 << self.member_bits) - 1
        groups = key >> 2 * self.member_bits
        rare = (key >> self.member_bits & member_mask) << self.group_bits | groups & group_mask
        return rare, (key & member_mask) << self.group_bits | groups >> self.group_bits


def create_pair_codec(word_count: int) -> PairCodec:
    id_bits = (word_count - 1).bit_length()
    member_bits = min(max(id_bits - _MIN_GROUP_BITS, 0), _MAX_MEMBER_BITS)
    return PairCodec(id_bits - member_bits, member_bits)


class BufferSizes(NamedTuple):
    """The limits on memory and open files while counting."""

    events_per_run: int = 1 << 22  # sorted at a time; an event is a key and a distance in 8 bytes
    write_block_size: int = 1 << 16  # entries
    merge_fan_in: int = 64  # runs of one size that are merged into one of the next size
    merge_batch_size: int = 1 << 18  # entries


_DEFAULT_BUFFER_SIZES = BufferSizes()


def count_cooccurrences(
    corpus: EncodedCorpus,
    window: int,
    *,
    temp_dir: StrPath | None = None,
    threads: int = 2,
    progress: ProgressCallback = ignore_progress,
    buffer_sizes: BufferSizes = _DEFAULT_BUFFER_SIZES,
) -> SortedRun:
    """Return an entry for each pair of words that co-occur, keyed by `create_pair_codec`."""
    codec = create_pair_codec(len(corpus.vocabulary))
    window = min(window, corpus.max_line_length - 1)
    if 2 * sum(codec) + window.bit_length() > 63:
        raise SettingError(
            f"--window {window} is too wide for {len(corpus.vocabulary):,} words; "
            "lower it, or set --max-vocab"
        )
    thread_count = min(threads, _MAX_THREADS)
    try:
        return _count_in_sorted_runs(corpus, window, temp_dir, thread_count, progress, buffer_sizes)
    except FileError as error:
        if not isinstance(cause := error.__cause__, OSError):
            raise
        raise FileError(
            f"cannot store the co-occurrence counts in {temp_dir}: {cause.strerror}. They need up "
            f"to {2 * ENTRY_DTYPE.itemsize * window} bytes per token; "
            "set --temp-dir to a directory with more free space"
        ) from cause


def _count_in_sorted_runs(
    corpus: EncodedCorpus,
    window: int,
    directory: StrPath | None,
    thread_count: int,
    progress: ProgressCallback,
    sizes: BufferSizes,
) -> SortedRun:
    segment_size, fan_in = max(sizes.events_per_run // window, 1), sizes.merge_fan_in
    iter_blocks = functools.partial(_iter_run_blocks, corpus, window, sizes.write_block_size)
    list(iter_blocks(0, 0))  # compiles on this thread, which Ctrl-C can interrupt

    def write_run(start: int) -> SortedRun:
        return SortedRun(iter_blocks(start, segment_size), directory)

    def report_progress(phase: str, done: int, total: int) -> None:
        progress(Progress(phase, min(done, total), total, "words"))

    def report_counting(*_: int) -> None:
        report_progress("counting pairs", run_count * segment_size, corpus.length)

    def merge_last_runs(count: int, callback: MergeProgressCallback) -> None:
        batch_size = sizes.merge_batch_size
        runs[-count:] = [merge_runs(runs[-count:], directory, thread_count, batch_size, callback)]

    runs: list[SortedRun] = []
    starts = range(0, corpus.length, segment_size)
    try:
        with closing(map_buffered(write_run, starts, thread_count)) as new_runs:
            for run_count, run in enumerate(new_runs, 1):
                runs.append(run)
                report_counting()
                # Merges cascade like the carries of a counter, so few runs are open at a time.
                level_size = fan_in
                while run_count % level_size == 0:
                    merge_last_runs(fan_in, report_counting)
                    level_size *= fan_in
        if len(runs) > 1:
            merge_last_runs(len(runs), functools.partial(report_progress, "merging pairs"))
        return runs.pop()
    finally:
        for run in runs:
            run.close()


def _iter_run_blocks(
    corpus: EncodedCorpus, window: int, block_size: int, start: int, size: int
) -> Iterator[np.ndarray]:
    """Yield the sorted entries of the pairs whose second word is in `start : start + size`."""
    codec, margin = create_pair_codec(len(corpus.vocabulary)), min(start, window)
    tokens = np.empty(margin + size, np.int32)
    tokens = tokens[: corpus.read_entries(start - margin, tokens)]
    events, distance_bits = np.empty(len(tokens) * window, np.int64), window.bit_length()
    events = events[: _list_events(tokens, margin, window, codec, distance_bits, events)]
    events.sort()
    weights = 1 / np.maximum(np.arange(window + 1), 1)
    block = np.empty(block_size, ENTRY_DTYPE)
    while True:
        event_count, entry_count = _sum_events(events, distance_bits, weights, codec, block)
        yield block[:entry_count]
        if not len(events := events[event_count:]):
            return


@kernel
def _list_events(
    tokens: np.ndarray, start: int, window: int, codec: PairCodec, shift: int, events: np.ndarray
) -> int:
    """Write `key << shift | distance` for each pair that ends in `tokens[start:]`; count them."""
    count = line_start = 0
    for index in range(len(tokens)):
        word = tokens[index]
        if word < 0:
            line_start = index + 1
        elif index >= start:
            radius = min(window, index - line_start)
            contexts, out = get_pointer(tokens, index - radius), get_pointer(events, count)
            for k in range(radius):
                out[k] = codec.encode_pair(word, contexts[k]) << shift | radius - k
            count += radius
    return count


@kernel
def _sum_events(
    events: np.ndarray, shift: int, weights: np.ndarray, codec: PairCodec, entries: np.ndarray
) -> tuple[int, int]:
    """Sum sorted `events` by key until `entries` is full. Return how many of each were used."""
    last_index, previous_key, total, event_count = -1, -1, 0.0, len(events)
    for i in range(len(events)):
        key = events[i] >> shift
        last_index += key != previous_key
        if last_index == len(entries):
            last_index, event_count = last_index - 1, i
            break
        total = total * (key == previous_key) + weights[np.uint64(events[i] & (1 << shift) - 1)]
        entry, previous_key = entries[np.uint64(last_index)], key
        entry["key"], entry["count"] = key, total
    for i in range(last_index + 1):
        rare, frequent = codec.decode_pair(entries[i]["key"])
        if rare == frequent:  # X[i, j] and X[j, i] are the same cell
            entries[i]["count"] *= 2
    return event_count, last_index + 1
