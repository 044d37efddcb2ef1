"""The two losses whose scores are log probabilities."""

import json
import math

import numpy as np
import pytest
from planted import build_model, compute_purity, generate_grouped_lines

import fastw2v
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.errors import TrainingError
from fastw2v.training.trainer import Trainer

MODES = [(arch, loss) for arch in ("skipgram", "cbow") for loss in ("softmax", "nce")]
SHARKS = "I like sharks . You like sharks too . He like sharks . She like sharks . Right ?"


def test_softmax_loss_is_exact_for_extreme_scores():
    model = build_model([list("ab")], loss="softmax", dim=1, sample=0, lr=1e-9)
    model.state.matrices["input"][:, 0], model.state.matrices["output"][:, 0] = 20, [10, -10]
    model.untrained_loss = np.inf
    Trainer(model, HogwildEngine(model, 1)).run_jobs(1)
    assert model.state.epochs[0].total_loss == pytest.approx(400, rel=1e-4)


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("arch, loss", MODES)
def test_softmax_and_nce_learn_planted_groups(arch, loss, threads, tmp_path):
    options = {"arch": arch, "loss": loss, "dim": 24, "threads": threads, "epochs": 15}
    vectors = fastw2v.train(
        generate_grouped_lines(3000), report=tmp_path / "report.json", **options
    )
    assert compute_purity(vectors.words, vectors.matrix) > 0.95
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["settings"]["threads"] == threads
    assert report["epochs"][-1]["loss"] < report["epochs"][0]["loss"]


@pytest.mark.parametrize("arch, loss", MODES)
def test_excessive_learning_rate_raises_training_error(arch, loss):
    with pytest.raises(TrainingError, match="lower --lr"):
        fastw2v.train(generate_grouped_lines(300), arch=arch, loss=loss, lr=50)


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize(
    "arch, export, epochs",
    [("cbow", "input", 120), ("cbow", "output", 1000), ("skipgram", "input", 1000)],
)
def test_words_with_same_contexts_are_nearest_neighbors(arch, export, seed, epochs):
    """CBOW's input vectors eventually separate: `like` is always between `He` and `sharks`,
    whereas a period is as often between `sharks` and `She` or `You`."""
    options = {"arch": arch, "export": export, "dim": 5, "window": 1, "min_count": 1}
    vectors = fastw2v.train([SHARKS.split()], loss="softmax", epochs=epochs, seed=seed, **options)
    people = {"You", "He", "She"}
    for word in people:
        assert {other for other, _ in vectors.similar(word, top=2)} == people - {word}


def compute_learned_and_true_distributions(arch, loss):
    """Return exp(s) and P(center | context), for word pairs with a known joint distribution."""
    size, rng = 12, np.random.default_rng(0)
    joint = rng.uniform(0.1, 1, (size, size)) ** 2 / np.arange(1, size + 1)
    joint = (joint + joint.T) / (2 * joint.sum())
    pairs = rng.choice(size * size, 40_000, p=joint.ravel()).tolist()
    lines = [[str(word) for word in divmod(pair, size)] for pair in pairs]
    model = build_model(lines, arch=arch, loss=loss, dim=16, sample=0, epochs=20, lr=0.025)
    Trainer(model, HogwildEngine(model, 1)).run_jobs(model.state.schedule.job_count)
    order = list(map(int, model.corpus.vocabulary.words))
    joint = joint[np.ix_(order, order)]
    scores = model.state.matrices["input"] @ model.state.matrices["output"].T - math.log(size)
    return np.exp(scores), joint / joint.sum(axis=1, keepdims=True)


def compute_max_total_variation(one, other):
    """Return the maximum total variation distance between corresponding rows."""
    return np.abs(one - other).sum(axis=1).max() / 2


@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_nce_self_normalizes_and_recovers_true_distribution(arch):
    learned, expected = compute_learned_and_true_distributions(arch, "nce")
    np.testing.assert_allclose(learned.sum(axis=1), 1, atol=0.05)
    assert compute_max_total_variation(learned, expected) < 0.05


def test_softmax_recovers_true_distribution_unlike_negative_sampling():
    learned, expected = compute_learned_and_true_distributions("skipgram", "softmax")
    assert (
        compute_max_total_variation(learned / learned.sum(axis=1, keepdims=True), expected) < 0.05
    )
    learned, expected = compute_learned_and_true_distributions("skipgram", "negative")
    for sums in (
        learned.sum(axis=1),
        len(expected) * learned.sum(axis=1),
    ):  # with -log V, and without
        assert np.abs(sums - 1).min() > 0.5
    assert compute_max_total_variation(learned / learned.sum(axis=1, keepdims=True), expected) > 0.1


def test_softmax_warns_of_cost_before_training_on_large_vocabulary(caplog):
    def interrupt_training(progress):
        if progress.phase == "training":
            assert progress.done == 0
            raise KeyboardInterrupt

    fastw2v.train(generate_grouped_lines(100), loss="softmax", epochs=1)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]
    lines = [list(map(str, range(20_000)))] * 5
    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(lines, loss="softmax", progress=interrupt_training)
    for words in ("20,000 words", "minutes", "negative, nce and hierarchical", "--max-vocab"):
        assert words in caplog.text


def test_softmax_chunk_size_is_small_for_large_vocabulary():
    model = build_model([list(map(str, range(100_000)))], loss="softmax")
    assert model.state.schedule.chunk_size <= 20
