"""Random walks, checked against the definition of node2vec."""

import signal
import time
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse, stats

import fastw2v
from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.walks import WalkSettings
from fastw2v.corpus.encoded import LINE_END
from fastw2v.corpus.graphs.node2vec import sample_walks
from fastw2v.corpus.graphs.walks import read_walks
from fastw2v.errors import FileError


def build_walk_corpus(edges, seed=1, threads=2, required_words=(), **settings):
    settings = TextSettings(), VocabularySettings(min_count=1), WalkSettings(**settings)
    return read_walks(edges, *settings, seed, threads=threads, required_words=required_words)


def generate_walks(edges, **settings):
    """Return the walks on `edges`, whose node names must be integers."""
    with build_walk_corpus(edges, **settings) as corpus:
        ids = np.empty(corpus.length, np.int32)
        corpus.read_entries(0, ids)
    nodes = np.array(corpus.vocabulary.words, int)[ids]
    ends = np.flatnonzero(ids == LINE_END)
    return [nodes[start + 1 : stop].tolist() for start, stop in pairwise([-1, *ends])]


def generate_weights(weighted, directed):
    """Return the adjacency matrix of a nine-node graph with triangles and self-loops."""
    random = np.random.default_rng(0)
    weights = (random.random((9, 9)) < 0.45) * (random.uniform(0.2, 5, (9, 9)) if weighted else 1)
    return weights if directed else np.triu(weights) + np.triu(weights, 1).T


def assert_multinomial_counts(counts, weights):
    """Assert that each row of `counts` is a plausible sample from that row of `weights`."""
    assert not counts[weights == 0].any()
    draws = counts.sum(axis=-1, keepdims=True)
    probabilities = weights / np.maximum(weights.sum(axis=-1, keepdims=True), 1e-300)
    tails = (
        stats.binom.cdf(counts, draws, probabilities),
        stats.binom.sf(counts - 1, draws, probabilities),
    )
    assert np.min(tails) > 1e-6


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "p, q", [(1, 1), (0.25, 0.25), (0.25, 4), (4, 0.25), (3, 1), (0.02, 1), (50, 30), (1, 0.01)]
)
def test_transition_frequencies_match_node2vec(weighted, directed, p, q):
    weights = generate_weights(weighted, directed)
    edges = sparse.coo_array(weights if directed else np.triu(weights))
    walks = np.array(generate_walks(edges, walks=2000, walk_length=20, p=p, q=q, directed=directed))
    first_step_counts, second_order_counts = np.zeros((9, 9), int), np.zeros((9, 9, 9), int)
    np.add.at(first_step_counts, (walks[:, 0], walks[:, 1]), 1)
    np.add.at(second_order_counts, (walks[:, :-2], walks[:, 1:-1], walks[:, 2:]), 1)
    bias = np.where(weights > 0, 1, 1 / q)  # [previous, next]
    np.fill_diagonal(bias, 1 / p)
    assert_multinomial_counts(first_step_counts, weights)
    assert_multinomial_counts(second_order_counts, bias[:, None, :] * weights)


def test_walks_depend_on_seed_and_not_thread_count():
    edges = np.random.default_rng(0).integers(2000, size=(8000, 2))

    def compute_fingerprint(seed, threads):
        with build_walk_corpus(edges, seed, threads, walks=3, p=0.5, q=2) as corpus:
            return corpus.get_fingerprint()

    assert (
        compute_fingerprint(1, 1)
        == compute_fingerprint(1, 2)
        == compute_fingerprint(1, 5)
        != compute_fingerprint(2, 1)
    )


def test_walks_start_at_every_node_and_stop_at_sinks():
    chain = sparse.coo_array(([1, 1], ([0, 1], [1, 2])), shape=(4, 4))
    walks = generate_walks(chain, walks=5, directed=True, q=2)
    assert sorted(walks) == sorted([[0, 1, 2], [1, 2], [2], [3]] * 5)


def test_vocabulary_ranks_nodes_by_visit_count():
    edges = sparse.coo_array(generate_weights(True, False))
    visits = Counter(str(node) for walk in generate_walks(edges) for node in walk)
    with build_walk_corpus(edges, required_words=["pretrained"]) as corpus:
        word_counts = list(zip(corpus.vocabulary.words, corpus.vocabulary.counts, strict=True))
    assert word_counts == [
        *sorted(visits.items(), key=lambda item: (-item[1], item[0])),
        ("pretrained", 0),
    ]
    assert (corpus.line_count, corpus.max_line_length, corpus.corpus_tokens) == (90, 80, 7200)


def test_return_bias_is_exact_for_high_degree_node():
    leaves = np.arange(1, 50_001)
    star = np.column_stack([0 * leaves, leaves])
    walks = np.array(generate_walks(star, walks=1, walk_length=3, p=1 / len(leaves), q=1))
    assert np.mean(walks[:, 0] == walks[:, 2]) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("threads", [1, 2])
def test_signal_interrupts_slow_walks(monkeypatch, threads):
    """Each step from the hub rejects about 20,000 edges, so a block takes many seconds."""
    star = np.column_stack([np.zeros(20_000, int), np.arange(1, 20_001)])
    start_times = []

    def start_timer_and_walk(graph, p, q, seed, first_walk, walks, *arguments):
        if q > 1 and len(walks) and first_walk == 0:
            start_times.append(time.process_time())
            signal.setitimer(signal.ITIMER_REAL, 0.05)
        sample_walks(graph, p, q, seed, first_walk, walks, *arguments)

    def raise_timeout(number, frame):
        raise TimeoutError

    monkeypatch.setattr("fastw2v.corpus.graphs.walks.sample_walks", start_timer_and_walk)
    previous = signal.signal(signal.SIGALRM, raise_timeout)
    try:
        with pytest.raises(TimeoutError):
            build_walk_corpus(star, threads=threads, q=1e6)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert time.process_time() - start_times[0] < 1


def test_walks_larger_than_free_space_are_rejected(tmp_path):
    ring = [(node, (node + 1) % 1000) for node in range(1000)]
    with pytest.raises(FileError, match=r"1,000,000,000,000,000 steps needs 4,000,000\.0 GB"):
        build_walk_corpus(ring, walks=10**6, walk_length=10**6)
    with pytest.raises(FileError, match=r"needs 3,890,000\.0 GB"):
        fastw2v.walk(ring, tmp_path / "walks.txt", walks=10**6, walk_length=10**6)


def test_walk_size_estimate_allows_for_dead_ends(monkeypatch):
    monkeypatch.setattr("fastw2v.system.resources._get_free_bytes", lambda directory: 1000)
    walks = generate_walks([(0, 1), (1, 2)], directed=True, walks=2, walk_length=10**5)
    assert sorted(map(len, walks)) == [1, 1, 2, 2, 3, 3]
