"""The reported loss, which is evaluated on a fixed sample of the corpus."""

import json
import logging

import numpy as np
import pytest
from planted import build_model, generate_grouped_lines

import fastw2v
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.training.trainer import Trainer

LINES = generate_grouped_lines(3000)


def train_and_read_epochs(path, lines, **options):
    fastw2v.train(lines, report=path / "report.json", threads=1, **options)
    return json.loads((path / "report.json").read_text())["epochs"]


def test_reported_loss_decreases_while_training_loss_increases(tmp_path):
    baskets = generate_grouped_lines(1000, size=100, lengths=(10, 40), stray=0.5)
    epochs = train_and_read_epochs(tmp_path, baskets, window_mode="line", dim=16, epochs=5, lr=0.15)
    assert epochs[-1]["training_loss"] > epochs[1]["training_loss"]
    assert (np.diff([epoch["loss"] for epoch in epochs]) < 0).all()


def test_reported_loss_equals_cross_entropy_of_final_vectors(tmp_path):
    lines = generate_grouped_lines(60, groups=3, size=5)  # the sample covers all of them
    options = {"loss": "softmax", "window": 20, "window_mode": "fixed", "sample": 0, "dim": 8}
    loss = train_and_read_epochs(tmp_path, lines, checkpoint=tmp_path / "checkpoint", **options)[
        -1
    ]["loss"]
    checkpoint = np.load(tmp_path / "checkpoint")
    ids = {word: row for row, word in enumerate(json.loads(checkpoint["words.json"]))}
    scores = checkpoint["input"] @ checkpoint["output"].T
    losses = np.log(np.exp(scores).sum(axis=1, keepdims=True)) - scores
    rows = ([ids[word] for word in line] for line in lines)
    pairs = [losses[np.ix_(row, row)][~np.eye(len(row), dtype=bool)] for row in rows]
    assert loss == pytest.approx(np.concatenate(pairs).mean(), rel=1e-3)


@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_loss_evaluation_does_not_change_vectors(arch):
    model = build_model(LINES, arch=arch, dim=8, epochs=3)
    Trainer(model, HogwildEngine(model, 1)).run_jobs(model.state.schedule.job_count)
    vectors = fastw2v.train(LINES, arch=arch, dim=8, epochs=3, min_count=1, threads=1)
    assert np.array_equal(vectors.matrix, model.state.matrices["input"])


@pytest.mark.parametrize("epoch_count, evaluation_count", [(1000, 10), (25, 9), (7, 7)])
def test_loss_is_evaluated_at_most_ten_times_on_small_corpus(
    tmp_path, caplog, epoch_count, evaluation_count
):
    with caplog.at_level(logging.INFO, "fastw2v"):
        epochs = train_and_read_epochs(tmp_path, LINES[:50], dim=8, epochs=epoch_count)
    assert (
        len(epochs) == epoch_count and len({epoch["loss"] for epoch in epochs}) == evaluation_count
    )
    assert caplog.text.count(f" of {epoch_count}: loss") == evaluation_count
    assert f"epoch {epoch_count} of {epoch_count}: loss {epochs[-1]['loss']:.4f}" in caplog.text
