"""The subword index and kernels, against a NumPy reference with one row per bucket."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from peers import hash_reference_ngrams

from fastw2v.algorithms.word2vec.subwords import composer
from fastw2v.algorithms.word2vec.subwords.model import SubwordWord2Vec
from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.training import SubwordSettings
from fastw2v.corpus.reader import read_corpus
from fastw2v.engines.factory import create_cpu_engine
from fastw2v.engines.subwords import SubwordEngine
from fastw2v.system.communicator import SINGLE_PROCESS
from fastw2v.training.trainer import Trainer


def build_subword_model(lines=300, **settings):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcé東"), rng.integers(1, 9))) for _ in range(700)]
    text = rng.choice([*words, "aaaaaaaaaaaa", "</s>"], (lines, 12)).tolist()
    corpus = read_corpus(text, TextSettings(), VocabularySettings(min_count=1))
    model = SubwordWord2Vec(corpus, SubwordSettings(subwords=True, dim=11, **settings))
    model.initialize_weights()
    return model


@pytest.mark.parametrize("buckets", [7, 500, 10**9])
def test_distributed_deltas_match_dense_bucket_reference(buckets):
    model, rng = build_subword_model(buckets=buckets, ngrams="2-4"), np.random.default_rng(1)
    words, vectors = list(model.corpus.vocabulary.words), model.state.matrices["input"]
    word_buckets = [
        [-1 - row, *hash_reference_ngrams(w, 2, 4, buckets)] for row, w in enumerate(words)
    ]
    word_buckets[words.index("</s>")][1:] = []
    deltas = (rng.normal(0.3, 1, vectors.shape) * (rng.random((len(words), 1)) < 0.6)) / 10

    deltas_by_bucket = {}
    for row in np.flatnonzero(deltas.any(axis=1)):
        for bucket in set(word_buckets[row]):
            deltas_by_bucket.setdefault(bucket, []).append(deltas[row])
    bucket_deltas = {}
    for bucket, word_deltas in deltas_by_bucket.items():
        total = np.sum(word_deltas, axis=0)
        limit = composer.MAX_MEAN_MULTIPLE * np.square(word_deltas).sum() / (total @ total)
        bucket_deltas[bucket] = total * min(len(word_deltas) ** -composer.DAMPING_EXPONENT, limit)
    expected = vectors + [
        sum(bucket_deltas.get(b, np.zeros(11)) for b in p) / len(p) for p in word_buckets
    ]
    used_buckets = model.state.ngrams.used_buckets
    before = model.state.ngrams.get_bucket_vectors(used_buckets)

    model.composer.prepare_training(3, None)
    vectors += deltas
    with ThreadPoolExecutor(3) as pool:
        model.composer.propagate_updates(pool)
    np.testing.assert_allclose(vectors, expected, atol=1e-5)
    expected = before + [
        bucket_deltas.get(bucket, np.zeros(11)) for bucket in used_buckets.tolist()
    ]
    np.testing.assert_allclose(
        model.state.ngrams.get_bucket_vectors(used_buckets), expected, atol=1e-5
    )


def train_matrices(stops=(), should_compose_all=False, thread_count=1):
    model = build_subword_model(1500, epochs=2)
    model.composer.compute_period = lambda min_jobs: 5
    if should_compose_all:
        propagate_updates = model.composer.propagate_updates
        model.composer.propagate_updates = lambda pool, jobs=None: propagate_updates(pool)
    for stop in (*stops, model.state.schedule.job_count):
        engine = SubwordEngine(
            create_cpu_engine(model, 1, False), model.composer, model, SINGLE_PROCESS
        )
        model.composer.prepare_training(thread_count, None)
        Trainer(model, engine).run_jobs(stop)
    return model.state.matrices


@pytest.mark.parametrize(
    "options", [{"stops": (3, 5, 11, 12)}, {"should_compose_all": True}, {"thread_count": 3}]
)
def test_matrices_are_independent_of_pauses_threads_and_active_words(options):
    baseline, other = train_matrices(), train_matrices(**options)
    assert all(np.array_equal(baseline[name], other[name]) for name in baseline)
