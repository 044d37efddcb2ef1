"""GloVe's updates against its loss function, and complete runs."""

import json
import os
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from corpora import decode_corpus
from planted import compute_purity, generate_grouped_lines, write_lines

import fastw2v
from fastw2v.algorithms.glove.model import Glove
from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.training import GloveSettings
from fastw2v.corpus.reader import read_corpus
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.errors import Interrupted, SettingError, TrainingError

LINES = generate_grouped_lines(3000)
SMALL_LINES = [list("abacab"), ["d"], list("ef"), list("ghijkalmnobpqrstu"), list("cc")]
LONG_RUN_OPTIONS = {"threads": 1, "dim": 16, "epochs": 400}
WINDOW, X_MAX = 3, 2.5


def build_cooccurrence_matrix(corpus):
    ids = {word: row for row, word in enumerate(corpus.vocabulary.words)}
    counts = np.zeros((len(ids), len(ids)))
    for line in decode_corpus(corpus)[1]:
        for distance in range(1, WINDOW + 1):
            for word, other in zip(line, line[distance:], strict=False):
                counts[ids[word], ids[other]] += 1 / distance
    return counts + counts.T


def compute_total_loss(weights, counts):
    predicted = weights["input"] @ weights["output"].T
    predicted += weights["input_bias"] + weights["output_bias"].T
    errors = predicted - np.log(np.where(counts > 0, counts, 1))
    return (np.minimum(counts / X_MAX, 1) ** 0.75 * errors**2).sum() / 2


def train_one_epoch(lines, dim, learning_rate, damping):
    """Return the counts, the weights before and after, and each job's metrics."""
    with (
        read_corpus(lines, TextSettings(), VocabularySettings(min_count=1)) as corpus,
        closing(Glove(corpus, GloveSettings(dim=dim, window=WINDOW, x_max=X_MAX))) as model,
    ):
        rng = np.random.default_rng(dim)
        for name, padded in model.state.matrices.items():
            matrix = padded[:, :dim]
            values = rng.uniform(-0.3, 0.3, matrix.shape) * matrix.shape[1] ** -0.25
            matrix[:] = damping if name.endswith("damping") else values
        before = {name: m[:, :dim].astype(float) for name, m in model.state.matrices.items()}
        schedule = model.state.schedule
        table = schedule.create_job_table(0, schedule.chunk_count)
        table["first_rate"] = learning_rate
        HogwildEngine(model, 1).run_job_table(table)
        job_metrics = table[["loss", "predictions", "tokens"]].tolist()
        after = {name: m[:, :dim].astype(float) for name, m in model.state.matrices.items()}
        return build_cooccurrence_matrix(corpus), before, after, job_metrics


@pytest.mark.parametrize("dim", [1, 7, 100, 301])
def test_small_steps_match_numerical_gradient(dim):
    learning_rate, damping, rng = 0.5, 1e-3, np.random.default_rng(0)
    counts, before, after, job_metrics = train_one_epoch(SMALL_LINES, dim, learning_rate, damping)
    assert counts.max() > X_MAX and counts.diagonal().any()
    loss, cells, tokens = np.sum(job_metrics, axis=0)
    assert loss == pytest.approx(compute_total_loss(before, counts), rel=5e-3)
    assert (cells, tokens) == (np.count_nonzero(counts), sum(map(len, SMALL_LINES)))
    for name in ("input", "output", "input_bias", "output_bias"):
        change = (after[name] - before[name]) / damping / (1 if "bias" in name else learning_rate)
        for direction in [change / np.linalg.norm(change), *rng.normal(size=(3, *change.shape))]:
            ends = [before | {name: before[name] + sign * 1e-5 * direction} for sign in (1, -1)]
            derivative = (
                compute_total_loss(ends[0], counts) - compute_total_loss(ends[1], counts)
            ) / 2e-5
            expected = pytest.approx(-derivative, abs=0.03 * np.linalg.norm(change))
            assert np.vdot(change, direction) == expected


@pytest.mark.parametrize("repeats", [2, 100])
def test_step_matches_adagrad_with_clipped_gradient(repeats):
    """With two words, each vector and bias is in one cell."""
    learning_rate, damping = 0.3, 0.8
    counts, before, after, _ = train_one_epoch([list("ab")] * repeats, 7, learning_rate, damping)
    for (side, i), (other, j) in [
        [("input", 0), ("output", 1)],
        [("input", 1), ("output", 0)],
        [("output", 0), ("input", 1)],
    ]:
        biases = before[f"{side}_bias"][i] + before[f"{other}_bias"][j]
        error = before[side][i] @ before[other][j] + biases - np.log(counts[i, j])
        derivative = np.clip(min(counts[i, j] / X_MAX, 1) ** 0.75 * error, -2, 2)
        for name, gradient in [
            (side, learning_rate * derivative * before[other][j]),
            (f"{side}_bias", derivative),
        ]:
            expected = before[name][i] - damping * gradient
            np.testing.assert_allclose(after[name][i], expected, atol=1e-4)
            squares = damping**-2 + np.mean(gradient**2)
            np.testing.assert_allclose(after[f"{name}_damping"][i], squares**-0.5, rtol=3e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_glove_learns_groups_and_visits_every_cell_per_epoch(threads, tmp_path):
    vectors = fastw2v.glove(LINES, dim=24, threads=threads, report=tmp_path / "report.json")
    assert compute_purity(vectors.words, vectors.matrix) > 0.95
    report = json.loads((tmp_path / "report.json").read_text())
    epochs = report["epochs"]
    assert report["settings"]["threads"] == threads and epochs[-1]["loss"] < epochs[0]["loss"] / 2
    cells = {(a, b) for line in LINES for i, a in enumerate(line) for b in line[i + 1 : i + 11]}
    cells |= {(b, a) for a, b in cells}
    visited = [(epoch["tokens"], epoch["predictions"]) for epoch in epochs]
    assert visited == [(sum(map(len, LINES)), len(cells))] * 15


def test_default_export_is_sum_of_seeded_matrices():
    def train_matrix(**options):
        return fastw2v.glove(LINES, dim=8, epochs=2, threads=1, **options).matrix

    assert np.array_equal(
        train_matrix(), train_matrix(export="input") + train_matrix(export="output")
    )
    assert not np.array_equal(train_matrix(), train_matrix(seed=2))


@pytest.mark.parametrize("epochs", [1, 15])
@pytest.mark.parametrize("lines", [[list("ab")], SMALL_LINES, [list("abcab")] * 20_000])
def test_tiny_vocabulary_passes_divergence_check(lines, epochs):
    assert np.isfinite(fastw2v.glove(lines, min_count=1, epochs=epochs).matrix).all()


def test_diverged_run_writes_no_output(workdir):
    with pytest.raises(TrainingError, match="lower --lr"):
        fastw2v.glove(LINES, "v.bin", lr=50)
    assert not os.listdir()


def test_glove_rejects_word2vec_keyword():
    with pytest.raises(SettingError, match="no option 'negative'"):
        fastw2v.glove(LINES, negative=5)


@pytest.mark.parametrize("dim", [1, 16])
def test_resumed_run_is_byte_identical(workdir, dim):
    def interrupt_training(progress):
        if progress.phase == "training" and progress.done:
            raise KeyboardInterrupt

    corpus, options = write_lines(workdir / "corpus.txt", LINES), LONG_RUN_OPTIONS | {"dim": dim}
    with pytest.raises(Interrupted):
        fastw2v.glove(corpus, "v.bin", progress=interrupt_training, **options)
    with pytest.raises(TrainingError, match=r"--x-max was 10.0, not 5.0"):
        fastw2v.glove(corpus, "v.bin", resume=True, x_max=5, **options)
    with pytest.raises(TrainingError, match="cannot resume"):
        fastw2v.train(corpus, "v.bin", resume=True, **options)
    resumed = fastw2v.glove(corpus, "v.bin", resume=True, **options)
    assert np.array_equal(resumed.matrix, fastw2v.glove(corpus, **options).matrix)


def test_glove_command_resumes_piped_corpus(start_cli, run_cli, workdir):
    command = ["glove", "-", *(f"--{name}={value}" for name, value in LONG_RUN_OPTIONS.items())]
    process = start_cli(*command)
    process.stdin.write(write_lines(workdir / "corpus.txt", LINES).read_bytes())
    process.stdin.close()
    while not process.stderr.readline().startswith(b"epoch"):
        assert process.poll() is None
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130 and b"--resume" in process.stderr.read()
    assert "resuming at" in run_cli(*command, "--resume").stderr
    assert np.array_equal(
        fastw2v.load("vectors.bin").matrix, fastw2v.glove(LINES, **LONG_RUN_OPTIONS).matrix
    )
    assert sorted(map(str, Path().iterdir())) == [
        "corpus.txt",
        "vectors.bin",
        "vectors.bin.fastw2v",
    ]
