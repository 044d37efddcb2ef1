"""Noise sampling, subsampling, the Huffman tree and the order of jobs."""

import heapq

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fastw2v.algorithms.word2vec.windows import Chunk, allocate_window_buffer, subsample_chunk
from fastw2v.jit.compile import kernel
from fastw2v.jit.rows import MatrixView
from fastw2v.model.schedule import Job, Schedule
from fastw2v.sampling.huffman import build_huffman_tree, compute_node_weights
from fastw2v.sampling.noise import (
    REUSE_COUNT,
    REUSE_INTERVAL,
    build_alias_table,
    compute_noise_distribution,
    create_noise_sampler,
)
from fastw2v.sampling.subsampling import compute_keep_probabilities, compute_keep_thresholds

count_lists = st.lists(st.integers(1, 20) | st.integers(1, 2**40), min_size=2, max_size=60).map(
    lambda counts: np.array(sorted(counts, reverse=True))
)


@kernel
def sample_noise_sets(noise, out):
    for step_index in range(len(out)):
        first = noise.sample_noise_set(
            7, step_index, MatrixView(0, 1, 0, 0)
        )  # in this view, a row's address is its id
        for k in range(noise.size):
            out[step_index, k] = noise.rows[first + k]


@kernel
def run_subsampling(chunk, windows):
    return subsample_chunk(chunk, windows)


@given(count_lists, st.sampled_from([0.75, 0, -0.5, 1]))
def test_alias_table_encodes_noise_distribution(counts, exponent):
    table = build_alias_table(compute_noise_distribution(counts, exponent))
    actual = np.zeros(len(counts))
    for threshold, start, size, other_start, other_size in table.tolist():
        actual[start : start + size] += threshold / 2**32 / size
        actual[other_start : other_start + other_size] += (1 - threshold / 2**32) / other_size
    weights = counts.astype(float) ** exponent
    np.testing.assert_allclose(actual / len(table), weights / weights.sum(), atol=1e-8)


def test_sampled_noise_words_match_distribution():
    counts = np.array([1000, 300, 50, 50, 50, 7, 1, 1, 0])
    sets = np.empty((200_000, 5), np.int32)
    sample_noise_sets(
        create_noise_sampler(build_alias_table(compute_noise_distribution(counts, 0.75)), 5), sets
    )
    expected = counts**0.75 / (counts**0.75).sum() * sets.size
    actual = np.bincount(sets.ravel(), minlength=len(counts))
    assert (abs(actual - expected) <= 4 * np.sqrt(REUSE_COUNT * expected)).all()


def test_noise_sets_follow_reuse_interval_and_count():
    sets = np.empty((5000, 3), np.int32)
    sample_noise_sets(create_noise_sampler(build_alias_table(np.full(10**6, 1e-6)), 3), sets)
    _, set_indices, use_counts = np.unique(sets, axis=0, return_inverse=True, return_counts=True)
    assert use_counts.max() == REUSE_COUNT
    assert all(
        (np.diff(np.flatnonzero(set_indices == i)) == REUSE_INTERVAL).all()
        for i in range(len(use_counts))
    )


@pytest.mark.parametrize("epoch", [0, 3])
def test_subsampling_and_window_radii_match_distributions(epoch):
    counts = np.array([200_000, 50_000, 5000, 500])
    tokens = np.repeat(np.arange(4), counts)
    windows = allocate_window_buffer(
        compute_keep_thresholds(compute_keep_probabilities(counts, 1e-3)), 1, 5, len(tokens)
    )
    windows.tokens[: len(tokens)] = tokens
    *_, kept = run_subsampling(Chunk(len(tokens), 0, len(tokens), 0, 1, epoch, 0.0, 0.0), windows)
    ratio = 1e-3 / (counts / counts.sum())
    expected = counts * np.minimum(np.sqrt(ratio) + ratio, 1)
    actual = np.bincount(windows.words[:kept])
    assert (abs(actual - expected) < 4 * np.sqrt(expected)).all() and actual[-1] == 500
    sizes = np.bincount(windows.radii[:kept]) / kept
    np.testing.assert_allclose(sizes, [0, 0.2, 0.2, 0.2, 0.2, 0.2], atol=0.012)


@given(count_lists)
def test_huffman_codes_are_prefix_free_and_optimal(counts):
    tree = build_huffman_tree(counts)
    codes = [
        format(tree.code_offsets[n] - word, f"0{n}b") for word, n in enumerate(tree.code_lengths)
    ]
    assert list(map(len, codes)) == tree.code_lengths.tolist() and len(set(codes)) == len(codes)
    assert not any(a != b and a.startswith(b) for a in codes for b in codes)
    heap, optimal_cost = sorted(counts.tolist()), 0
    while len(heap) > 1:
        optimal_cost += (merged := heapq.heappop(heap) + heapq.heappop(heap))
        heapq.heappush(heap, merged)
    assert counts @ tree.code_lengths == optimal_cost

    prefixes = {code[:depth] for code in codes for depth in range(len(code))}
    nodes = {tree.first_nodes[len(p)] + int("0" + p, 2): p for p in prefixes}
    assert sorted(nodes) == list(range(len(counts) - 1))
    subtree_counts = [counts[[c.startswith(nodes[n]) for c in codes]].sum() for n in sorted(nodes)]
    np.testing.assert_allclose(compute_node_weights(tree, counts), subtree_counts)


@given(st.integers(1, 5000), st.integers(1, 300), st.integers(0, 2**63 - 1))
def test_schedule_visits_every_chunk_once_per_epoch(length, chunk_size, seed):
    schedule = Schedule(length, chunk_size, 2, 0.025, seed)
    jobs = [
        Job(*job)
        for job in schedule.create_job_table(0, schedule.job_count)[list(Job._fields)].tolist()
    ]
    for epoch in (jobs[: schedule.chunk_count], jobs[schedule.chunk_count :]):
        visited = [index for job in sorted(epoch) for index in range(job.start, job.stop)]
        assert visited == list(range(length))
    learning_rates = [job.first_rate for job in jobs] + [jobs[-1].last_rate]
    np.testing.assert_allclose(
        learning_rates, np.linspace(0.025, 0, len(learning_rates)), atol=0.025 * 1.001e-4
    )
