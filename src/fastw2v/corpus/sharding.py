"""The steps of reading a corpus that differ when each MPI rank reads one shard."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import xxhash

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.sources.changes import FileSnapshot, check_unchanged
from fastw2v.corpus.sources.files import CorpusFile, Source, resolve_source, select_shard
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.errors import SettingError
from fastw2v.progress import Progress, ProgressCallback
from fastw2v.system.communicator import Communicator
from fastw2v.tokenizers.compiled import TOKEN_END_BYTE

log = logging.getLogger(__name__)

_MAX_IMBALANCE = 1.5  # ratio of the largest shard to the mean above which a warning is logged


def list_shardable_files(corpus: Source) -> list[CorpusFile]:
    """Return the files of `corpus`; raise SettingError for token lists or a pipe."""
    files = resolve_source(corpus)
    if not isinstance(files, list):
        raise SettingError("--distributed needs files that all ranks can read, not token lists")
    for file in files:
        if file.size is None:
            raise SettingError(
                f"--distributed needs files that all ranks can read, and {file.path} is a pipe; "
                "save it first"
            )
    return files


def get_local_shard(
    communicator: Communicator, files: list[CorpusFile], text: TextSettings
) -> list[CorpusFile]:
    """Return this rank's shard of the `files` that rank 0 listed.

    Rank 0 checks that the files are unchanged once every rank has taken its own snapshots.
    """
    shard = list(
        map(_restamp_local_file, select_shard(files, communicator.rank, communicator.size, text))
    )
    communicator.all_gather_scalars()  # a barrier
    for file in files if communicator.is_root else ():
        check_unchanged(file.path, file.snapshot)
    return shard


def _restamp_local_file(file: CorpusFile) -> CorpusFile:
    """Return `file` with a local snapshot: copies on other hosts share only their size."""
    if file.start is None:
        snapshot = FileSnapshot.from_stat(Path(file.path).stat())
    else:  # the shard boundaries are valid only for this content
        with Path(file.path).open("rb") as stream:
            snapshot = FileSnapshot.from_descriptor(stream.fileno())
    if file.snapshot and file.snapshot.size == snapshot.size:
        return replace(file, snapshot=snapshot)
    return file


@contextmanager
def aggregate_progress(
    communicator: Communicator, progress: ProgressCallback, phase: str, total: int | None, unit: str
) -> Iterator[ProgressCallback]:
    """Yield a callback for local progress, and report the sum over all ranks to `progress`."""

    def report_sum(done: float, words: float, *_: float) -> None:
        progress(Progress(phase, int(done), total, unit, int(words)))

    with communicator.sum_progress(report_sum) as report_local:
        yield lambda local: report_local(local.done, local.words)


def reduce_counts(communicator: Communicator, counted: CountedCorpus) -> int:
    """Sum the counts of all ranks into rank 0's table; return the global number of entries."""
    table = counted.table
    totals = communicator.all_gather_scalars(counted.corpus_tokens, table.counts[LINE_ID])
    token_count, line_count = map(int, totals.sum(axis=0))
    counted.corpus_tokens, table.counts[LINE_ID] = token_count, line_count
    blocks = iter(()) if communicator.is_root else _iter_count_blocks(table)
    while communicator.all_gather_scalars((block := next(blocks, None)) is not None).any():
        for token_bytes, counts in filter(None, communicator.all_gather(block, to_all=False)):
            ids = table.intern_tokens(token_bytes)
            table.counts[ids] += counts
    return token_count + line_count


def _iter_count_blocks(table: TokenTable) -> Iterator[tuple[bytes, np.ndarray]]:
    stop = LINE_ID + 1
    for token_bytes in table.iter_token_bytes(table.create_token_mask()):
        start, stop = stop, stop + token_bytes.count(TOKEN_END_BYTE)
        yield token_bytes, table.counts[start:stop]


def combine_shards(communicator: Communicator, local: EncodedCorpus) -> EncodedCorpus:
    """Return `local` with the whole corpus's statistics, so that all ranks build the same model."""
    shards = communicator.all_gather(
        (local.length, local.line_count, local.max_line_length, local.get_fingerprint())
    )
    lengths, line_counts, max_line_lengths, fingerprints = zip(*shards, strict=True)
    if communicator.is_root and max(lengths) * communicator.size > _MAX_IMBALANCE * sum(lengths):
        log.warning(
            "one of the %d ranks has %.0f%% of the corpus, and the others will wait for it; a "
            "compressed or UTF-16 file cannot be sharded, so split it into several files",
            communicator.size,
            100 * max(lengths) / sum(lengths),
        )
    return EncodedCorpus(
        local.id_file,
        local.vocabulary,
        local.corpus_tokens,
        sum(line_counts),
        max(max_line_lengths),
        shard_offset=sum(lengths[: communicator.rank]),
        global_length=sum(lengths),
        cached_fingerprint=xxhash.xxh3_128_hexdigest("".join(fingerprints).encode()),
    )
