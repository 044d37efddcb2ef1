"""Sorted runs of (key, count) entries on disk, and a merge that sums the counts of equal keys."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing

import numpy as np

from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.io.outputs import StrPath
from fastw2v.jit.compile import kernel
from fastw2v.system.parallel import map_buffered

ENTRY_DTYPE = np.dtype([("key", np.int64), ("count", np.float32)])
INT32S_PER_ENTRY = ENTRY_DTYPE.itemsize // 4

# Receives the number of entries merged so far, and the total.
type MergeProgressCallback = Callable[[int, int], None]


class SortedRun:
    """Entries with increasing keys, in a temporary file that is removed even after a crash."""

    def __init__(self, blocks: Iterable[np.ndarray], directory: StrPath | None) -> None:
        with ExitStack() as on_failure:
            self.file = on_failure.enter_context(closing(TokenIdFile.create_temporary(directory)))
            for block in blocks:
                self.file.write_entries(self.file.length, block.view(np.int32))
            on_failure.pop_all()

    def __len__(self) -> int:
        return self.file.length // INT32S_PER_ENTRY

    def read(self, start: int, out: np.ndarray) -> np.ndarray:
        """Read entries from index `start` into `out`, and return the slice that was filled."""
        int32_count = self.file.read_entries(start * INT32S_PER_ENTRY, out.view(np.int32))
        return out[: int32_count // INT32S_PER_ENTRY]

    def close(self) -> None:
        self.file.close()


def merge_runs(
    runs: list[SortedRun],
    directory: StrPath | None,
    thread_count: int,
    batch_size: int,
    progress_callback: MergeProgressCallback,
) -> SortedRun:
    """Merge `runs` into a new run, about `batch_size` entries at a time, and close them."""
    _merge_batch([np.empty(0, ENTRY_DTYPE)] * 2)  # compiles on this thread, for Ctrl-C
    batches = _iter_merge_batches(runs, batch_size, progress_callback)
    with closing(map_buffered(_merge_batch, batches, thread_count)) as blocks:
        merged = SortedRun(blocks, directory)
    for run in runs:
        run.close()
    return merged


def _iter_merge_batches(
    runs: list[SortedRun], batch_size: int, progress_callback: MergeProgressCallback
) -> Iterator[list[np.ndarray]]:
    """For consecutive ranges of keys, yield the entries of each run that are in the range."""
    total, offsets = sum(map(len, runs)), [0] * len(runs)
    sizes = [batch_size * len(run) // total + batch_size // len(runs) // 8 + 1 for run in runs]
    while sum(offsets) < total:
        buffers = np.split(np.empty(sum(sizes), ENTRY_DTYPE), np.cumsum(sizes[:-1]))
        blocks = list(map(SortedRun.read, runs, offsets, buffers, strict=True))
        last_keys = [
            block["key"][-1]
            for run, offset, block in zip(runs, offsets, blocks, strict=True)
            if offset + len(block) < len(run)
        ]
        if last_keys:  # the range ends where the first unfinished run's block does
            max_key = min(last_keys)
            blocks = [block[: block["key"].searchsorted(max_key, "right")] for block in blocks]
        offsets = [offset + len(block) for offset, block in zip(offsets, blocks, strict=True)]
        progress_callback(sum(offsets), total)
        yield blocks


def _merge_batch(blocks: list[np.ndarray]) -> np.ndarray:
    while len(blocks) > 1:
        first, second = blocks.pop(0), blocks.pop(0)
        merged = np.empty(len(first) + len(second), ENTRY_DTYPE)
        blocks.append(merged[: _merge_sorted_entries(first, second, merged)])
    return blocks[0]


@kernel
def _merge_sorted_entries(first: np.ndarray, second: np.ndarray, merged: np.ndarray) -> int:
    i = j = size = np.uint64(0)
    one = np.uint64(1)
    while i < len(first) and j < len(second):
        a, b = first[i], second[j]
        take_a, take_b = a["key"] <= b["key"], b["key"] <= a["key"]
        merged[size]["key"] = min(a["key"], b["key"])
        merged[size]["count"] = a["count"] * take_a + b["count"] * take_b
        i, j, size = i + np.uint64(take_a), j + np.uint64(take_b), size + one
    for remainder in (first[i:], second[j:]):
        for k in range(len(remainder)):
            merged[size] = remainder[k]
            size += one
    return int(size)
