"""Collective checks that all run in one MPI job, since a job takes seconds to start."""

import gzip
import json
import os
import signal
import sys
import traceback
from contextlib import chdir
from functools import partial
from itertools import product
from pathlib import Path

import contract
import numpy as np
import pytest
from planted import generate_grouped_lines, write_lines

import fastw2v
from fastw2v.errors import CorpusError, FileError, Interrupted, SettingError, TrainingError
from fastw2v.model import embedding_table

OPTIONS = {"distributed": True, "dim": 16, "min_count": 1, "sample": 0, "threads": 1, "epochs": 1}


def all_gather(value):
    from fastw2v.engines.mpi.communicator import MpiCommunicator

    with MpiCommunicator() as communicator:
        communicator.resolve_thread_count(1)
        return communicator.all_gather(value)


def compile_on_root(rank, options):
    """Fill the kernel cache on rank 0, so that the ranks do not all compile on a few cores."""
    if rank == 0:
        fastw2v.train("tiny.txt", **OPTIONS | options | {"distributed": False})
    all_gather(None)


def compute_expected_merge(base, replicas, axes, cumulative_lr):
    """The documented rule: the mean delta along `axes`, and a scaled sum in other directions."""
    deltas = replicas.astype(np.float64) - base
    replica_counts, total = deltas.any(axis=2).sum(axis=0).clip(1), deltas.sum(axis=0)
    projection = total @ axes.T @ axes
    max_scale = 2 * (deltas**2).sum(axis=(0, 2)) / (((total - projection) ** 2).sum(axis=1) + 1e-30)
    scale = np.minimum(
        (1 + 0.1 * cumulative_lr) / (1 + replica_counts * 0.1 * cumulative_lr), max_scale
    )
    return base + (total - projection) * scale[:, None] + projection / replica_counts[:, None]


def check_merge_matches_numpy(rank):
    from fastw2v.engines.mpi.communicator import MpiCommunicator
    from fastw2v.engines.mpi.exchange import RowExchange
    from fastw2v.engines.principal_axes import PrincipalAxes

    rng, row_count, dim = np.random.default_rng(1), 2501, 999  # several blocks, the last uneven
    base = rng.normal(size=(row_count, dim)).astype(np.float32)
    padded_dim = dim + 16 * rank  # as on different processors
    matrix = embedding_table.EmbeddingTable(row_count, padded_dim).padded[:, :dim]
    matrix[:] = base
    replicas = np.stack([base] * 3)
    with MpiCommunicator() as communicator:
        communicator.resolve_thread_count(1)
        axes = np.linalg.qr(rng.normal(size=(dim, 8))).Q.T
        outputs = embedding_table.EmbeddingTable(8, dim).padded
        outputs[:, :dim] = axes  # orthonormal rows are their own principal axes
        addresses = outputs.ctypes.data + outputs.strides[0] * np.arange(8)
        update_counts = rng.uniform(0, 90, row_count)
        for count, axis_count in [(1, 0), (1300, 0), (2000, 5), (row_count, 8)]:
            principal_axes = PrincipalAxes(
                axis_count,
                outputs.strides[0],
                embedding_table.allocate_scratch_rows(16, dim),
                addresses[:axis_count],
                np.ones(8),
            )
            matrix[:] = base
            exchange = RowExchange(communicator, matrix, update_counts, principal_axes)
            matrix[:] = replicas[rank]
            deltas = rng.normal(size=replicas.shape) + 3 * rng.normal(size=base.shape)
            deltas += 20 * rng.normal(1, size=(3, row_count, 8)) @ axes
            deltas = (deltas * (rng.random((3, row_count, 1)) < 0.4)).astype(np.float32)
            replicas += deltas
            matrix += deltas[rank]
            exchange.merge_leading_rows(count, 6, 0.05)
            expected = compute_expected_merge(
                base, replicas, axes[:axis_count], 0.05 * np.maximum(2 * update_counts, 1)
            )
            base[:count] = replicas[:, :count] = expected[:count]
            np.testing.assert_allclose(matrix, replicas[rank], atol=1e-4)
        before = communicator.bytes_sent
        exchange.merge_leading_rows(row_count, 1, 0.05)
        assert communicator.bytes_sent - before < 4 * dim  # no row has changed, so none is sent
        idle_bytes, before = communicator.bytes_sent - before, communicator.bytes_sent
        matrix[1, 0] += rank == 0
        exchange.merge_leading_rows(row_count - rank, 1, 0.05)
        # The row is sent to its owner, and from there to both other ranks.
        assert communicator.bytes_sent - before - idle_bytes == [1, 2, 0][rank] * 4 * dim
        assert len(set(communicator.all_gather(matrix.tobytes()))) == 1


def check_vocabulary_matches_single_process(rank):
    for options in [{"min_count": 2}, {"max_vocab": 700}, {"read_vocab": "listed.txt"}]:
        options = OPTIONS | {"dim": 2, "window": 1, "negative": 1} | options
        distributed = fastw2v.train("rare", **options, save_vocab="distributed.txt")
        if rank == 0:
            single_process = fastw2v.train(
                "rare", **options | {"distributed": False}, save_vocab="single.txt"
            )
            assert distributed.words == single_process.words
            assert Path("distributed.txt").read_text() == Path("single.txt").read_text()


def check_every_mode_learns_sorted_topics(rank):
    for options in [
        {"threads": 2},
        {"arch": "cbow"},
        {"loss": "hierarchical"},
        {"loss": "hierarchical+negative", "arch": "cbow"},
        {"loss": "nce"},
        {"loss": "softmax"},
    ]:
        compile_on_root(rank, options)
        vectors = fastw2v.train("topics.txt", **OPTIONS | {"epochs": 2} | options)
        for word in vectors.words:
            assert vectors.similar(word, top=1)[0][0][0] == word[0], options
        assert len(set(all_gather(vectors.matrix.tobytes()))) == 1


def check_engine_satisfies_contract(rank):
    from fastw2v.engines.mpi.communicator import MpiCommunicator
    from fastw2v.engines.mpi.engine import MpiEngine

    if rank == 0:
        write_lines(Path("groups.txt"), contract.GROUPED_LINES)
        # A compressed file is not split between ranks, so merging scales no delta down.
        Path("few.gz").write_bytes(
            gzip.compress(write_lines(Path("few"), contract.LINES).read_bytes())
        )
    with MpiCommunicator() as communicator:
        engine = partial(MpiEngine, communicator, thread_count=communicator.resolve_thread_count(1))
        for arch in ("skipgram", "cbow"):
            contract.assert_small_steps_match_reference(
                engine, arch, "negative", 7, 5, 2, source="few.gz", ranks=communicator
            )
            contract.assert_training_matches_reference(
                engine, arch, "groups.txt", ranks=communicator
            )


def check_result_is_independent_of_row_padding(rank):
    expected = fastw2v.train("topics.txt", **OPTIONS | {"dim": 25})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            embedding_table, "VECTOR_BYTES", embedding_table.VECTOR_BYTES * [1, 8, 16][rank]
        )
        actual = fastw2v.train("topics.txt", **OPTIONS | {"dim": 25})
    np.testing.assert_allclose(actual.matrix, expected.matrix, atol=1e-4)


def check_freeze_keeps_pretrained_vectors(rank):
    old = fastw2v.train("topics.txt", "old.bin", **OPTIONS)
    new = fastw2v.train(["topics.txt", "listed.txt"], **OPTIONS, init="old.bin", freeze=True)
    assert len(new) > len(old)
    assert all(np.array_equal(old[word], new[word]) for word in old.words)


def check_only_root_reports_total_progress(rank):
    updates = []
    fastw2v.train("topics.txt", **OPTIONS, progress=updates.append)
    last = {progress.phase: progress for progress in updates}
    assert list(last) == (["reading", "encoding", "training"] if rank == 0 else [])
    assert all(progress.done == progress.total for progress in last.values())


def check_corpus_with_fewer_lines_than_ranks_trains(rank):
    assert fastw2v.train("tiny.txt", **OPTIONS).words == ["a", "b"]


def check_all_ranks_raise_same_error(rank):
    for corpus, options, error_type, message in [
        ("-", {}, SettingError, "--distributed needs files .* is a pipe"),
        ([["a", "b"]], {}, SettingError, "--distributed needs files .* not token lists"),
        ("topics.txt", {"dim": 0 if rank == 1 else 8}, SettingError, "rank 1: --dim must be"),
        ("topics.txt", {"seed": rank // 2}, TrainingError, "ranks 0 and 2 differ"),
        ("topics.txt", {"min_count": 10**9}, CorpusError, "no word reaches --min-count"),
        ("topics.txt", {"lr": 50}, TrainingError, "diverged"),
    ]:
        with pytest.raises(error_type, match=message):
            fastw2v.train(corpus, **OPTIONS | options)


def check_training_error_reaches_all_ranks_without_output(rank):
    from fastw2v.corpus.token_id_file import TokenIdFile

    with pytest.MonkeyPatch.context() as patch:
        if rank == 2:
            patch.setattr(TokenIdFile, "fileno", lambda _: -1)
        with pytest.raises(FileError, match=r"rank 2: .* can no longer be read"):
            fastw2v.train("topics.txt", "failed.bin", **OPTIONS)
    assert not list(Path().glob("failed.bin*"))


def check_file_modified_during_read_raises_error(rank):
    text = Path("topics.txt").read_text()
    changes = [
        lambda: os.truncate("changing.txt", len(text) - 30),
        lambda: Path("changing.txt").write_text(text.upper() * 2),
        lambda: Path("other.txt").replace("changing.txt"),
    ]

    def prepend_change(change, function):
        def change_and_call(*arguments, **options):
            all_gather(rank == 0 and bool(change()))
            return function(*arguments, **options)

        return change_and_call

    from fastw2v.corpus import reader, sharding

    for function_name, change in [
        *product(["count_corpus"], changes),
        *product(["select_shard"], changes[::2]),
    ]:
        for name in ("changing.txt", "other.txt") if rank == 0 else ():
            Path(name).write_text(text)
        with pytest.MonkeyPatch.context() as patch:
            module = reader if function_name == "count_corpus" else sharding
            patch.setattr(
                module, function_name, prepend_change(change, getattr(module, function_name))
            )
            with pytest.raises(CorpusError, match=r"changing\.txt was cut short"):
                fastw2v.train("changing.txt", **OPTIONS)


def check_ranks_accept_local_corpus_copies(rank):
    Path(f"node{rank}").mkdir()
    Path(f"node{rank}/copy.txt").write_text(Path("topics.txt").read_text())
    with chdir(f"node{rank}"):
        assert len(fastw2v.train("copy.txt", **OPTIONS)) == 60


def check_scheduler_signal_to_one_rank_stops_all(rank):
    from fastw2v.engines.mpi.communicator import MpiCommunicator

    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGXCPU):
        with pytest.raises(Interrupted) as caught, MpiCommunicator() as communicator:
            if rank == 1:
                signal.raise_signal(number)
            communicator.all_gather_scalars()
        assert caught.value.signal == number


def check_resume_requires_same_checkpoint_and_rank_count(rank):
    fastw2v.train("tiny.txt", **OPTIONS, checkpoint="kept")
    with pytest.raises(TrainingError, match="ranks 0 and 1 do not see the same checkpoint"):
        fastw2v.train("tiny.txt", **OPTIONS, checkpoint="kept" + "?" * rank, resume=True)
    if rank == 0:  # separate runs would contend for the lock
        with pytest.raises(TrainingError, match="--distributed was on"):
            fastw2v.train(
                "tiny.txt", **OPTIONS | {"distributed": False}, checkpoint="kept", resume=True
            )


def check_hogwild_replicas_preserve_updates_of_other_ranks(rank):
    from fastw2v.engines.mpi.engine import MpiEngine

    train_round, is_preserved = MpiEngine._train_round, []

    def merge_and_train_round(engine):
        """An empty job table makes each thread merge its replica, which has no local updates."""
        inputs = engine._model.state.matrices["input"]
        expected = inputs.copy()
        assert engine.thread_count == 4
        engine._local_engine.run_job_table(engine._shard_schedule.create_job_table(0, 0))
        is_preserved.append(np.array_equal(inputs, expected))
        return train_round(engine)

    with pytest.MonkeyPatch.context() as patch:
        # With fewer rounds, a short run has jobs for all threads.
        patch.setattr("fastw2v.engines.mpi.engine._MIN_ROUND_COUNT", 64)
        patch.setattr(MpiEngine, "_train_round", merge_and_train_round)
        vectors = fastw2v.train("topics.txt", **OPTIONS | {"dim": 96, "epochs": 20, "threads": 4})
    assert len(is_preserved) > 20 and all(is_preserved)
    assert all(vectors.similar(word, top=1)[0][0][0] == word[0] for word in vectors.words)


def check_seeded_multithreaded_run_is_reproducible(rank):
    options = OPTIONS | {"epochs": 40, "threads": 2, "seed": 3}
    compile_on_root(rank, options)
    first, second = (fastw2v.train("topics.txt", **options).matrix.tobytes() for _ in range(2))
    assert first == second


def check_seeded_result_is_independent_of_checkpoints(rank):
    from fastw2v.engines.mpi.engine import MpiEngine

    train_round = MpiEngine._train_round

    def count_and_train_round(engine):
        state = engine._model.state
        fractions.append(state.completed_jobs / state.schedule.job_count)
        return train_round(engine)

    def interrupt(progress):
        if progress.phase == "training" and progress.done > progress.total / 2:
            raise KeyboardInterrupt

    if rank == 0:  # most words are rare, so that most rounds merge only some of the rows
        write_lines(Path("zipf.txt"), generate_grouped_lines(3000, size=200))
    all_gather(None)
    for options in [OPTIONS | {"seed": 3, "epochs": 8}, OPTIONS | {"seed": 3, "subwords": True}]:
        expected = fastw2v.train("zipf.txt", **options).matrix
        actual = fastw2v.train("zipf.txt", "seeded.bin", checkpoint_every=0, **options).matrix
        assert np.array_equal(actual, expected)
    fractions = []
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MpiEngine, "_train_round", count_and_train_round)
        fastw2v.train("zipf.txt", progress=interrupt, **OPTIONS | {"seed": 3, "epochs": 8})
    if rank == 0:  # it stops after one more round, without waiting for a scheduled merge
        assert sum(fraction > 0.5 for fraction in fractions) == 1


def check_gather_sends_large_values_in_blocks(rank):
    from fastw2v.engines.mpi.communicator import MpiCommunicator

    values = [bytes([index + 1]) * size for index, size in enumerate([2500, 0, 1001])]
    with MpiCommunicator(max_gather_bytes=1000) as communicator:
        transfer_rows, transfer_sizes = communicator._transfer_rows, []

        def record_transfer(rows, out, counts, is_broadcast):
            transfer_sizes.append(counts.sum(axis=0).max())
            transfer_rows(rows, out, counts, is_broadcast)

        communicator._transfer_rows = record_transfer
        communicator.resolve_thread_count(1)
        assert communicator.all_gather(values[rank]) == values
        assert communicator.all_gather(values[rank], to_all=False) == (values if rank == 0 else [])
        assert communicator.broadcast(lambda: values[0]) == values[0]
    assert max(transfer_sizes) <= 1000


CHECKS = [
    check_merge_matches_numpy,
    check_vocabulary_matches_single_process,
    check_every_mode_learns_sorted_topics,
    check_engine_satisfies_contract,
    check_result_is_independent_of_row_padding,
    check_freeze_keeps_pretrained_vectors,
    check_seeded_multithreaded_run_is_reproducible,
    check_seeded_result_is_independent_of_checkpoints,
    check_gather_sends_large_values_in_blocks,
    check_only_root_reports_total_progress,
    check_corpus_with_fewer_lines_than_ranks_trains,
    check_all_ranks_raise_same_error,
    check_training_error_reaches_all_ranks_without_output,
    check_file_modified_during_read_raises_error,
    check_ranks_accept_local_corpus_copies,
    check_scheduler_signal_to_one_rank_stops_all,
    check_resume_requires_same_checkpoint_and_rank_count,
    check_hogwild_replicas_preserve_updates_of_other_ranks,
]

if __name__ == "__main__":
    from mpi4py import MPI

    compile_on_root(MPI.COMM_WORLD.rank, {})
    passed = []
    for check in CHECKS:
        try:
            check(MPI.COMM_WORLD.rank)
        except BaseException:
            traceback.print_exc()
            sys.stderr.flush()
            os._exit(1)  # the launcher then ends the other ranks
        passed.append(check.__name__)
        if all_gather(None) and MPI.COMM_WORLD.rank == 0:
            Path("passed.json").write_text(json.dumps(passed))
