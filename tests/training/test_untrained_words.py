"""A word that training never updates has a zero vector, and so is never a search result."""

from pathlib import Path

import numpy as np
import pytest
from interruption import interrupt_training

import fastw2v
from fastw2v.errors import WordError

OPTIONS = {"dim": 8, "epochs": 1, "min_count": 1, "threads": 1}
SENTENCES = [["a", "b", "c", "d"], ["alone"], ["b", "d"]] * 20


def get_zero_words(vectors):
    return {word for word, row in zip(vectors, vectors.matrix, strict=True) if not row.any()}


@pytest.mark.parametrize(
    ("trainer", "options"),
    [(fastw2v.train, {"export": name}) for name in ("blend", "recommend", "input", "output", "sum")]
    + [(fastw2v.glove, {})],
)
def test_absent_and_solitary_words_are_never_results(workdir, trainer, options):
    Path("vocab").write_text("absent 99\na 20\nb 40\nc 20\nd 40\nalone 20\n")
    trainer(SENTENCES, "m.bin", read_vocab="vocab", checkpoint="m.ckpt", **OPTIONS, **options)
    for path in ("m.bin", "m.ckpt"):
        vectors = fastw2v.load(path)
        assert get_zero_words(vectors) == {"absent", "alone"}
        assert {word for word, _ in vectors.similar("a", 99)} == {"b", "c", "d"}
        with pytest.raises(WordError, match="all zeros"):
            vectors.similar("absent")


def test_isolated_node_has_a_zero_vector():
    edges = [("a", "b", 1), ("b", "sink", 1), ("isolated", "a", 0)]
    vectors = fastw2v.train(edges, graph=True, directed=True, **OPTIONS)
    assert get_zero_words(vectors) == {"isolated"}


def test_init_keeps_pretrained_words_and_trains_zero_ones(workdir):
    fastw2v.train(SENTENCES, "m.bin", **OPTIONS)
    vectors = fastw2v.train([["alone", "a", "b"], ["new"]] * 50, init="m.bin", sample=0, **OPTIONS)
    assert get_zero_words(vectors) == {"new"}
    assert np.isfinite(vectors.matrix).all()


@pytest.mark.parametrize("export", ["input", "blend"])
@pytest.mark.parametrize("buckets", [None, 7])
def test_subword_model_composes_untrained_words_from_trained_ngrams_only(workdir, export, buckets):
    sentences = [["cat", "dog", "cow", "pig"], ["cats"], ["xyzzy"]] * 20
    options = OPTIONS | {"subwords": True, "export": export, "buckets": buckets}
    fastw2v.train(sentences, "m.bin", checkpoint="m.ckpt", **options)
    fastw2v.load("m.bin").save("fasttext.bin", "fasttext")
    fastw2v.train(sentences, "extended.bin", init="m.bin", **options)
    for path in ("m.bin", "m.ckpt", "fasttext.bin", "extended.bin"):
        vectors = fastw2v.load(path)
        assert get_zero_words(vectors) == {"xyzzy"}
        with pytest.raises(WordError, match="unknown"):
            vectors["xyzzyx"]
    if export == "input":  # the word's own row adds nothing to its n-grams
        vectors = fastw2v.load("m.bin")
        composed = vectors.info.ngrams.compose_vectors(["cats"])[0][0]
        assert dict(vectors.similar(composed))["cats"] == pytest.approx(1)


@pytest.mark.parametrize("subwords", [False, True])
@pytest.mark.parametrize("zeroes_at_start", [False, True])
def test_resumed_run_equals_an_uninterrupted_one(workdir, monkeypatch, subwords, zeroes_at_start):
    """Releases before 0.3.0 left the random initial rows in their checkpoints."""
    sentences = [["cat", "dog", "cow", "pig"], ["cats"], ["xyzzy"]] * 20
    options = OPTIONS | {"epochs": 30, "subwords": subwords, "export": "input"}
    expected = fastw2v.train(sentences, **options)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        if not zeroes_at_start:
            patch.setattr("fastw2v.training.pipeline.zero_untrained_words", lambda *_: None)
        fastw2v.train(sentences, "m.bin", progress=interrupt_training, **options)
    resumed = fastw2v.train(sentences, "m.bin", resume=True, **options)
    assert "xyzzy" in get_zero_words(resumed)
    np.testing.assert_array_equal(resumed.matrix, expected.matrix)
