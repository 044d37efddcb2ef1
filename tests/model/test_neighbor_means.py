"""The neighbor means of --export recommend, and the default dimension for baskets."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest
from interruption import interrupt_training

import fastw2v
from fastw2v.algorithms.word2vec.neighbor_means import compute_neighbor_means
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.errors import Interrupted
from fastw2v.model import blend
from fastw2v.system.communicator import SINGLE_PROCESS
from fastw2v.training import config


def build_corpus(baskets, counts, block_entries):
    id_file = TokenIdFile.create_temporary(None)
    id_file.write_entries(0, np.concatenate([[*basket, -1] for basket in baskets], dtype=np.int32))
    id_file.block_entries = block_entries
    return SimpleNamespace(id_file=id_file, vocabulary=SimpleNamespace(counts=counts))


@pytest.mark.parametrize("block_entries", [4, 37, 10_000])
def test_neighbor_means_match_a_loop_over_pairs(block_entries):
    rng = np.random.default_rng(0)
    baskets = [rng.integers(29, size=rng.integers(1, 12)).tolist() for _ in range(100)]
    counts = np.bincount(np.concatenate(baskets), minlength=30)  # the last item never occurs
    vectors, weights = rng.normal(size=(30, 5)).astype(np.float32), np.zeros((30, 30))
    for basket in map(set, baskets):
        for pair in permutations(basket, 2):
            weights[pair] += 1 / max(len(basket) - 1, 2)
    expected = weights @ (vectors - np.average(vectors, 0, counts)) / (weights.sum(1)[:, None] + 3)
    corpus = build_corpus(baskets, counts, block_entries)
    means = compute_neighbor_means(vectors, corpus, SINGLE_PROCESS)
    corpus.id_file.close()
    np.testing.assert_allclose(means, expected - np.average(expected, 0, counts), atol=1e-5)


def generate_baskets(count, seed):
    """Return baskets of random items, each of which brings its partner with probability 0.15."""
    rng = np.random.default_rng(seed)
    item_lists = (rng.integers(400, size=rng.integers(1, 5)).tolist() for _ in range(count))
    return [[*items, *(i ^ 1 for i in items if rng.random() < 0.15)] for items in item_lists]


def test_neighbor_means_raise_the_hit_rate(monkeypatch):
    def estimate_hit_rate():
        vectors = fastw2v.train(generate_baskets(8000, 0), window_mode="line", dim=32, threads=1)
        return vectors.evaluate(baskets=generate_baskets(8000, 1)).estimates["hit_rate"]

    default = estimate_hit_rate()
    monkeypatch.setattr(blend, "NEIGHBOR_WEIGHT", 0)
    assert (default - estimate_hit_rate()).low > 0


def test_default_dimension_depends_on_the_item_count_and_survives_resuming(workdir, monkeypatch):
    baskets, options = generate_baskets(3000, 0), {"window_mode": "line", "epochs": 2, "threads": 1}
    with pytest.raises(Interrupted):
        fastw2v.train(baskets, "small.bin", progress=interrupt_training, **options)
    monkeypatch.setattr(config, "MIN_BASKET_DIM_ITEMS", 300)
    assert fastw2v.train(baskets, "small.bin", resume=True, **options).dim == 100
    with pytest.raises(Interrupted):
        fastw2v.train(baskets, "large.bin", progress=interrupt_training, **options)
    resumed = fastw2v.train(baskets, "large.bin", resume=True, **options)
    assert resumed.dim == 256
    assert np.array_equal(resumed.matrix, fastw2v.train(baskets, **options).matrix)
    assert fastw2v.train(baskets, dim=100, **options).dim == 100
    assert fastw2v.train(baskets, init="small.bin", threads=1).dim == 100
