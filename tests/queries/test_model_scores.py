"""`evaluate` on several models, its intervals, `--baseline` and `--classes`."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import f1_score

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import SettingError
from fastw2v.queries.evaluation import classes as class_evaluation
from fastw2v.queries.evaluation.estimates import estimate_correlation, estimate_rates

WORDS = [f"w{row}" for row in range(120)]
GROUPS = np.arange(120) % 4


def build_vectors(noise, rows=slice(None)):
    matrix = np.eye(8)[GROUPS] + noise * np.random.default_rng(0).normal(size=(120, 8))
    return Vectors(np.array(WORDS)[rows].tolist(), matrix[rows])


def generate_baskets(count, seed):
    rng = np.random.default_rng(seed)
    groups = (np.array(WORDS)[group == GROUPS] for group in rng.integers(4, size=count))
    return [rng.choice(words, rng.integers(1, 6), replace=False).tolist() for words in groups]


def write_rows(name, rows):
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("hit_count", [0, 3, 40])
def test_rate_interval_matches_scipy(hit_count):
    estimate = estimate_rates(rate=np.arange(40) < hit_count)["rate"]
    expected = stats.binomtest(hit_count, 40).proportion_ci(method="wilson")
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected), abs=1e-6)


def test_difference_interval_matches_a_paired_t_test():
    first, noise = np.random.default_rng(0).random((2, 5000)) < [[0.3], [0.05]]
    estimates = estimate_rates(first=first, second=first | noise)
    difference = estimates["second"] - estimates["first"]
    expected = stats.ttest_rel(1.0 * (first | noise), 1.0 * first).confidence_interval()
    assert (difference.low, difference.high) == pytest.approx(tuple(expected), abs=1e-5)


def test_difference_interval_of_few_equal_outcomes_is_wide():
    estimates = estimate_rates(first=np.ones(6, bool), second=np.zeros(6, bool))
    difference = estimates["second"] - estimates["first"]
    assert (difference.low, difference.value, difference.high) == (-1, -1, -0.5)


def test_correlation_intervals_cover_the_true_values():
    covariance = [[1, 0.6, 0.5], [0.6, 1, 0.9], [0.5, 0.9, 1]]
    samples = np.random.default_rng(0).multivariate_normal([0] * 3, covariance, (600, 200))
    covered = Counter()
    for ratings, a, b in samples.transpose(0, 2, 1):
        first = estimate_correlation(ratings, a)
        difference = first - estimate_correlation(ratings, b)
        covered["value"] += first.low < 0.6 < first.high
        covered["difference"] += difference.low < 0.1 < difference.high
    assert all(0.92 < count / 600 < 0.98 for count in covered.values())


@pytest.mark.parametrize("word_count", [2, 4], ids=["pairs", "analogies"])
def test_models_are_scored_on_the_questions_that_all_cover(workdir, word_count):
    rng = np.random.default_rng(0)
    rows = [rng.choice(120, word_count, replace=False) for _ in range(400)]
    lines = [[WORDS[i] for i in row] + [rng.random()] * (word_count == 2) for row in rows]
    is_shared = [row.min() >= 10 and row.max() < 100 for row in rows]
    for name, mask in ("all.txt", [True] * 400), ("shared.txt", is_shared):
        selected = (line for line, is_selected in zip(lines, mask, strict=True) if is_selected)
        Path(name).write_text("".join(" ".join(map(str, line)) + "\n" for line in selected))
    models = [build_vectors(0.1, slice(100)), build_vectors(0.5, slice(10, None))]
    for model, score in zip(models, fastw2v.evaluate(models, "all.txt"), strict=True):
        assert (score.total, score.covered) == (400, sum(is_shared))
        assert score.estimates == model.evaluate("shared.txt").estimates != {}


def test_models_get_the_same_baskets_and_candidates():
    baskets = generate_baskets(400, 0)
    models = [build_vectors(0.3, slice(100)), build_vectors(0.3, slice(119, 9, -1))]
    first, second = fastw2v.evaluate(models, baskets=baskets)
    assert first == second == build_vectors(0.3, slice(10, 100)).evaluate(baskets=baskets)
    assert 0 < first.hits < first.covered


def test_keep_unknown_counts_an_unknown_item_as_a_miss():
    baskets = [["w0", "w4"], ["w0", "new"], ["new", "newer"], ["w1"]]
    vectors = build_vectors(0)
    assert vectors.evaluate(baskets=baskets).hit_rate == 1
    assert vectors.evaluate(baskets=baskets, keep_unknown=True).hit_rate == 1 / 3


def test_baseline_matches_counts_in_plain_python():
    training, baskets = generate_baskets(500, 1), generate_baskets(300, 2)
    counts = Counter(item for basket in training for item in basket)
    pair_counts = Counter((a, b) for basket in training for a in basket for b in basket)
    covered = [sorted(basket, key=WORDS.index) for basket in baskets if len(basket) > 1]
    hits = popular_hits = 0
    for basket, index in zip(
        covered, np.random.default_rng(1).integers(list(map(len, covered))), strict=True
    ):
        target = basket.pop(index)
        popular = sorted((w for w in WORDS if w not in basket), key=lambda w: -counts[w])
        scores = {b: sum(pair_counts[a, b] * (1 / counts[a]) for a in basket) for b in popular}
        hits += target in sorted(popular, key=lambda word: -scores[word])[:10]
        popular_hits += target in popular[:10]
    score = build_vectors(0.1).evaluate(baskets=baskets, baseline=training)
    assert (score.cooccurrence_hits, score.popular_hits) == (hits, popular_hits)
    assert hits > 2 * popular_hits > 0


def test_evaluate_prints_and_writes_differences_from_the_first_model(invoke_cli):
    build_vectors(5).save("noisy.bin")
    build_vectors(0.1).save("clean.bin")
    write_rows("earlier.csv", generate_baskets(500, 1))
    write_rows("later.csv", generate_baskets(500, 2))
    command = "evaluate -m noisy.bin -m clean.bin --baskets later.csv --baseline earlier.csv -n 30"
    assert invoke_cli(*command.split(), "-o", "scores.csv").exit_code == 0
    table = pd.read_csv("scores.csv")
    assert table.section.tolist() == ["vectors", "vectors", "most popular", "co-occurrence counts"]
    assert table.value[0] < 0.4 and table.value[1] == 1 and table.difference_low[1] > 0.5
    np.testing.assert_allclose(table.difference[1:], table.value[1:] - table.value[0])
    rows = [line.split("\t") for line in invoke_cli(*command.split()).stdout.splitlines()]
    assert [row[6] for row in rows] == ["noisy.bin", "clean.bin", "-", "-"]
    assert [float(row[7]) for row in rows] == pytest.approx(table.low.tolist(), abs=1e-6)
    _, second = map(json.loads, invoke_cli(*command.split(), "--json").stdout.splitlines())
    assert second["differences"]["hit_rate"]["low"] == pytest.approx(table.difference_low[1])


def test_classes_are_predicted_only_from_informative_vectors(invoke_cli):
    build_vectors(0.1).save("clean.bin")
    Vectors(WORDS, np.random.default_rng(0).normal(size=(120, 300))).save("random.bin")
    rows = [(word, "x", f"group {group}") for word, group in zip(WORDS, GROUPS, strict=True)]
    write_rows("classes.csv", [("id", "name", "topic"), *rows, ("absent", "x", "group 0")])
    arguments = "evaluate -m clean.bin -m random.bin --classes classes.csv --label-field topic"
    clean, random = map(json.loads, invoke_cli(*arguments.split(), "--json").stdout.splitlines())
    assert (clean["total"], clean["covered"], clean["class_count"]) == (121, 120, 4)
    assert (clean["micro_f1"], clean["macro_f1"], clean["majority_f1"]) == (1, 1, 0.25)
    assert random["micro_f1"] < 0.4  # it would be 1 if the test items were in the training folds


def test_multilabel_f1_matches_scikit_learn(monkeypatch):
    expected = np.column_stack([GROUPS == 0, GROUPS < 2, GROUPS > 1])
    log_odds = np.random.default_rng(0).normal(size=expected.shape) + expected
    monkeypatch.setattr(class_evaluation, "_predict_held_out", lambda *_: log_odds)
    classes = {
        word: np.flatnonzero(row).tolist() for word, row in zip(WORDS, expected, strict=True)
    }
    score = build_vectors(0.1).evaluate(classes=classes)
    predicted = [row >= np.sort(row)[-k] for row, k in zip(log_odds, expected.sum(1), strict=True)]
    assert score.micro_f1 == pytest.approx(f1_score(expected, predicted, average="micro"))
    assert score.macro_f1 == pytest.approx(f1_score(expected, predicted, average="macro"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": dict.fromkeys(WORDS, "a")}, "distinct classes"),
        ({"classes": {"w0": "a", "w1": "b"}}, "--folds"),
        ({"classes": ["a", "b"]}, "mapping"),
        ({"classes": {}, "baseline": []}, "--baseline needs --baskets"),
        ({"classes": {}, "baskets": []}, "exactly one"),
    ],
)
def test_evaluate_rejects_invalid_inputs(options, message):
    with pytest.raises(SettingError, match=message):
        build_vectors(0.1).evaluate(**options)
