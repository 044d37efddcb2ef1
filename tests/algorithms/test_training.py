"""Complete runs through the Python API."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest
from peers import get_peer_result, make_baskets, serialize_lines
from planted import (
    build_model,
    compute_purity,
    generate_grouped_lines,
    generate_prose,
    write_lines,
)

import fastw2v
from fastw2v.algorithms.word2vec import defaults
from fastw2v.config.training import Word2VecSettings
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.errors import CorpusError, SettingError, TrainingError
from fastw2v.training.trainer import Trainer

LINES = generate_grouped_lines(3000)
MODES = [(a, b) for a in ("skipgram", "cbow") for b in ("negative", "hierarchical")]


def train_and_read_report(path, corpus, **options):
    fastw2v.train(corpus, report=path / "report.json", **options)
    return json.loads((path / "report.json").read_text())


@pytest.mark.parametrize("arch, loss", [*MODES, ("skipgram", "hierarchical+negative")])
def test_every_architecture_and_loss_learns_planted_groups(arch, loss, tmp_path):
    vectors = fastw2v.train(
        LINES, arch=arch, loss=loss, dim=24, epochs=5, report=tmp_path / "report.json"
    )
    assert compute_purity(vectors.words, vectors.matrix) > 0.95
    epochs = json.loads((tmp_path / "report.json").read_text())["epochs"]
    assert epochs[-1]["loss"] < epochs[0]["loss"]


@pytest.mark.parametrize("arch, loss", MODES)
def test_seeded_single_thread_run_is_byte_identical(arch, loss):
    first, again, other = (
        fastw2v.train(LINES, arch=arch, loss=loss, threads=1, seed=seed, epochs=2).matrix.tobytes()
        for seed in (5, 5, 6)
    )
    assert first == again != other


def test_file_with_bom_and_crlf_trains_like_token_lists(tmp_path):
    text = "\ufeff" + "\r\n\r\n".join(" \t\u3000".join(line) for line in LINES)
    (tmp_path / "saved.txt").write_text(text, "utf-8", newline="")
    saved, clean = (
        fastw2v.train(c, threads=1, dim=8, epochs=1) for c in (tmp_path / "saved.txt", LINES)
    )
    assert saved.words == clean.words and saved.matrix.tobytes() == clean.matrix.tobytes()


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("is_single_line", [False, True])
def test_every_token_and_pair_is_visited_once_per_epoch(threads, is_single_line, tmp_path):
    lines = [[word for line in LINES for word in line]] if is_single_line else LINES
    options = {"window": 3, "window_mode": "fixed", "sample": 0, "dim": 4, "epochs": 30}
    report = train_and_read_report(tmp_path, lines, threads=threads, **options)
    assert report["settings"]["threads"] == threads
    pairs = sum(2 * max(len(line) - distance, 0) for line in lines for distance in (1, 2, 3))
    counted = {(epoch["tokens"], epoch["predictions"]) for epoch in report["epochs"]}
    assert counted == {(sum(map(len, LINES)), pairs)}


def test_windows_span_chunk_boundaries_after_subsampling():
    def count_predictions(chunk_size):
        model = build_model(
            [[word for line in LINES for word in line]], sample=1e-4, dim=4, epochs=1
        )
        model.state.schedule = replace(model.state.schedule, chunk_size=chunk_size)
        Trainer(model, HogwildEngine(model, 1)).run_jobs(model.state.schedule.job_count)
        return model.state.epochs[0].predictions

    assert count_predictions(97) == count_predictions(10**6)


@pytest.mark.parametrize("arch, loss", MODES)
@pytest.mark.parametrize("lr", [2, 50])
def test_diverged_run_keeps_existing_output(arch, loss, lr, tmp_path):
    output = tmp_path / "out.bin"
    fastw2v.Vectors(["old"], np.ones((1, 2), np.float32)).save(output)
    with pytest.raises(TrainingError, match=f"diverged.*lower --lr, which was {lr}"):
        fastw2v.train(LINES, output, arch=arch, loss=loss, lr=lr)
    assert fastw2v.load(output).words == ["old"] and list(tmp_path.iterdir()) == [output]


@pytest.mark.parametrize(
    "options, tokens, expected",  # lr_exponent, window, epochs, lr, sample
    [
        ({}, 10**9, (0.4, 6, 3, 0.025, 1e-4)),
        ({}, 20 * 10**6, (0.4, 6, 3, 0.027, 1e-4)),
        ({}, 500_000, (0.24, 10, 20, 0.016, 1e-4)),
        ({}, 10**5, (0, 5, 30, 0.023, 4e-4)),
        ({}, 1000, (0, 5, 30, 0.08, 0.04)),
        ({"lr": 0.025}, 20 * 10**6, (0, 5, 5, 0.041, 2e-4)),
        ({"arch": "cbow"}, 10**5, (0, 5, 30, 0.047, 4e-4)),
        ({"loss": "hierarchical"}, 20 * 10**6, (0, 5, 5, 0.026, 2e-4)),
    ],
)
def test_default_hyperparameters_match_manual(options, tokens, expected):
    settings, counts = Word2VecSettings(**options), np.ones(20_000)
    lr_exponent = defaults.choose_lr_exponent(settings, tokens)
    preset = defaults.get_preset(lr_exponent)
    epochs = defaults.choose_epochs(preset, settings.loss, 20_000, tokens, 1)
    assert expected == (
        lr_exponent,
        defaults.choose_window(preset, tokens),
        epochs,
        defaults.choose_learning_rate(preset, settings, tokens, epochs, 1),
        defaults.choose_subsampling_threshold(preset, counts, tokens),
    )


@pytest.mark.parametrize("lr_exponent, expected", [(0.4, 7e-5), (0, 2e-4)])
def test_large_vocabulary_gets_minimum_subsampling_threshold(lr_exponent, expected):
    preset = defaults.get_preset(lr_exponent)
    assert defaults.choose_subsampling_threshold(preset, np.ones(100_000), 10**8) == expected


def test_per_row_rates_learn_rare_words_that_repeat_in_bursts():
    lines = generate_prose(6000, size=300)
    lines += [[f"rare{index}", f"other{index}"] * 30 for index in range(20)]
    vectors = fastw2v.train(lines, lr_exponent=1, dim=24, epochs=3, threads=1, export="input")
    words = [word for word in vectors.words if word.startswith("g")]
    assert compute_purity(words, vectors[words]) > 0.9
    assert np.linalg.norm(vectors.matrix, axis=1).max() < 10


def test_resumed_run_keeps_per_row_rates(workdir):
    def interrupt(progress):
        if progress.phase == "training" and progress.done:
            raise KeyboardInterrupt

    lines, options = generate_prose(30_000), {"dim": 16, "threads": 1}
    expected = fastw2v.train(lines, **options)
    assert expected.info.settings["lr_exponent"] > 0.2
    assert expected.info.settings["noise_weight"] == 2
    assert expected.info.settings["score_offset"] == -2.3
    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(lines, "v.bin", progress=interrupt, **options)
    resumed = fastw2v.train(lines, "v.bin", resume=True, **options)
    np.testing.assert_array_equal(resumed.matrix, expected.matrix)


def train_and_get_loss_options(lines, **options):
    settings = fastw2v.train(lines, dim=8, epochs=1, **options).info.settings
    return settings["noise_weight"], settings["score_offset"]


@pytest.mark.parametrize("options", [{"lr": 0.025}, {"loss": "nce", "lr_exponent": 0.3}])
def test_loss_options_stay_unset_outside_the_per_row_defaults(options):
    assert train_and_get_loss_options(generate_prose(30_000), **options) == (None, None)


def test_loss_options_are_inherited_only_with_negative_sampling():
    pretrained = fastw2v.train(LINES, noise_weight=1.5, score_offset=-1, dim=8, epochs=1)
    assert train_and_get_loss_options(LINES, init=pretrained) == (1.5, -1)
    assert train_and_get_loss_options(LINES, init=pretrained, loss="nce") == (None, None)
    with pytest.raises(SettingError, match="--noise-weight needs --loss negative, not nce"):
        fastw2v.train(LINES, loss="nce", noise_weight=2)


def test_tiny_corpus_is_not_subsampled_by_default(tmp_path):
    toy = [["the", "cat", "sat", "on", "the", "mat"], ["the", "dog", "sat", "on", "the", "rug"]] * 2
    report = train_and_read_report(
        tmp_path, toy, min_count=1, epochs=200, window_mode="fixed", dim=8
    )
    assert {epoch["predictions"] for epoch in report["epochs"]} == {4 * 6 * 5}
    assert report["epochs"][-1]["training_loss"] < 0.7 * report["epochs"][0]["training_loss"]


def test_train_fails_when_subsampling_removes_all_pairs():
    with pytest.raises(TrainingError, match="--sample"):
        fastw2v.train([["a", "b"]], min_count=1, sample=1e-12)


@pytest.mark.parametrize("exponent", [0.75, 0, -0.5])
def test_basket_purity_matches_gensim(exponent):
    baskets = make_baskets()
    shared = {"epochs": 2, "sample": 0, "min_count": 3}
    options = {"window_mode": "line", "dim": 16, "lr": 0.025, "noise_exponent": exponent}
    vectors = fastw2v.train(baskets, **shared, **options)
    expected = get_peer_result(f"baskets {exponent}", serialize_lines(baskets))
    assert compute_purity(vectors.words, vectors.matrix) > expected["purity"] - 0.03


def test_line_mode_trains_every_pair_and_warns_about_long_lines(tmp_path, caplog):
    lines = [list("abc"), [f"w{i % 50}" for i in range(1001)]]
    report = train_and_read_report(
        tmp_path, lines, window_mode="line", min_count=1, sample=0, dim=4, epochs=1
    )
    assert report["epochs"][0]["predictions"] == 3 * 2 + 1001 * 1000
    assert "1,001 items" in caplog.text and caplog.records[0].levelno == logging.WARNING
    with pytest.raises(CorpusError, match="10,002 items"):
        fastw2v.train([["a", "b"] * 5001], window_mode="line")


def test_export_sum_adds_input_and_output_matrices():
    inputs, outputs, both = (
        fastw2v.train(LINES, threads=1, dim=8, epochs=1, export=export).matrix
        for export in ("input", "output", "sum")
    )
    assert not np.allclose(inputs, outputs) and np.array_equal(inputs + outputs, both)
    with pytest.raises(SettingError, match="tree nodes"):
        fastw2v.train(LINES, loss="hierarchical", export="output")


def test_train_rejects_model_larger_than_free_memory(monkeypatch):
    monkeypatch.setattr("psutil.swap_memory", lambda: type("Swap", (), {"free": 0}))
    monkeypatch.setattr("psutil.virtual_memory", lambda: type("Memory", (), {"available": 10**9}))
    words = [[f"w{i}" for i in range(20_000)]]
    with pytest.raises(TrainingError, match=r"needs 1\.6 GB of memory, and 1\.0 GB is free"):
        fastw2v.train(words, min_count=1, dim=10_000)


def test_train_reports_progress_to_callback_without_printing(tmp_path, capfd):
    updates = []
    fastw2v.train(write_lines(tmp_path / "c.txt", LINES), dim=8, progress=updates.append)
    assert updates[0].phase == "reading" and updates[-1].phase == "training"
    assert (
        updates[-1].done == updates[-1].total == 11 * sum(map(len, LINES)) and updates[-1].loss > 0
    )
    assert capfd.readouterr() == ("", "")


def test_train_rejects_gensim_keyword():
    with pytest.raises(SettingError, match="no option 'vector_size'"):
        fastw2v.train(LINES, vector_size=10)


def test_line_mode_downweights_long_lines(monkeypatch):
    def measure_purity():
        vectors = fastw2v.train(short + long, window_mode="line", dim=12, threads=1, sample=0)
        return compute_purity(vectors.words, vectors.matrix)

    short = generate_grouped_lines(1500, lengths=(2, 3), stray=0)
    words = sorted({word for line in short for word in line}, key=lambda w: w.split("w")[1])
    long = [words[start : start + 50] for start in range(0, 150, 10)] * 2  # across the groups
    weighted_purity = measure_purity()
    monkeypatch.setattr("fastw2v.algorithms.word2vec.model.MAX_LINE_WEIGHT", 1000)
    assert weighted_purity > measure_purity() + 0.1
