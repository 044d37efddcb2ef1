"""`compare` and `align_to`, on synthetic models whose true changes are known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.linalg import orthogonal_procrustes
from scipy.stats import ortho_group, spearmanr

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import FormatError, SettingError
from fastw2v.model.info import ModelInfo

WORD_COUNT, DIM = 600, 24
WORDS = [f"w{row}" for row in range(WORD_COUNT)]
EXPECTED_COUNTS = 30_000 // np.arange(10, WORD_COUNT + 10)
TRUE_VECTORS = np.random.default_rng(0).normal(size=(WORD_COUNT, DIM)) * np.linspace(1.5, 0.5, DIM)
CHANGED_ROWS = [5, 40, 120, 300]


def build_model(seed, changed_rows=(), noise=4, counts=EXPECTED_COUNTS, **settings):
    """Return a rotated, shuffled estimate of `TRUE_VECTORS`, which is noisier for rare words."""
    random, matrix = np.random.default_rng(seed), TRUE_VECTORS.copy()
    matrix[list(changed_rows)] = TRUE_VECTORS[[row + 1 for row in changed_rows]]
    matrix += noise * random.normal(size=matrix.shape) / np.sqrt(EXPECTED_COUNTS)[:, None]
    order = random.permutation(WORD_COUNT)
    settings = {"window": 7 + seed % 2} | settings  # as for corpora of different sizes
    info = ModelInfo("", settings, "", int(counts.sum()), [], random.poisson(counts)[order])
    rotated = matrix[order] @ ortho_group.rvs(DIM, random_state=seed)
    return Vectors([WORDS[row] for row in order], rotated, info)


def test_compare_ranks_changed_words_first_regardless_of_count():
    old, new = build_model(1), build_model(2, CHANGED_ROWS[:3])
    comparison = fastw2v.compare(old, new)
    outliers = {row.word for row in comparison.rows if row.change > comparison.threshold}
    assert outliers == {"w5", "w40", "w120"} == {row.word for row in comparison.rows[:3]}
    assert comparison.is_noise is False and comparison.summary.startswith("3 of 600 words")
    table = pd.DataFrame(comparison.rows)
    assert abs(spearmanr(table.change, table.old_count).statistic) < 0.1
    row = next(row for row in comparison.rows if row.word == "w5")
    assert row.old_count == old.counts[old.index("w5")]
    assert row.new_count == new.counts[new.index("w5")]
    assert row.old_neighbors == [word for word, _ in old.similar("w5", 5)]
    assert row.new_neighbors[0] == "w6"


def test_several_runs_find_changes_that_one_run_misses():
    changed_rows = range(300, 600, 15)
    old = [build_model(seed, noise=9) for seed in range(4)]
    new = [build_model(seed, changed_rows, noise=9) for seed in range(4, 8)]
    single_hits, averaged_hits = (
        sum(int(row.word[1:]) in changed_rows for row in fastw2v.compare(*sides, top=20).rows)
        for sides in [(old[0], new[0]), (old, new)]
    )
    assert averaged_hits >= 17 and single_hits <= 14


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_unchanged_models_are_reported_as_noise(seed):
    comparison = fastw2v.compare(build_model(seed), build_model(seed + 1))
    assert comparison.is_noise and "no more than noise" in comparison.summary


def test_rotated_copy_has_no_changes():
    comparison = fastw2v.compare(build_model(1, noise=0), build_model(2, noise=0))
    assert comparison.is_noise and "same vectors" in comparison.summary
    assert max(abs(row.change) for row in comparison.rows) < 0.01


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"noise": 1e4}, "unrelated"),
        ({"counts": EXPECTED_COUNTS * (1 + np.arange(WORD_COUNT) % 2)}, "word counts differ"),
        ({"window": 2}, "different --window"),
        ({"arch": "cbow"}, "different --arch"),
    ],
)
def test_change_of_all_words_is_not_reported_as_noise(options, cause):
    comparison = fastw2v.compare(build_model(1), build_model(2, **options))
    assert comparison.is_noise is False and cause in comparison.summary


def test_compare_without_counts_skips_invalid_vectors():
    old, new = (build_model(seed)[WORDS] for seed in (1, 2))
    old[0], new[1] = 0, np.nan
    models = Vectors(WORDS, old), Vectors(WORDS, new)
    comparison = fastw2v.compare(*models, neighbors=0)
    assert {row.word for row in comparison.rows} == set(WORDS[2:])
    assert comparison.rows[0][2:] == (None, None, [], []) and comparison.is_noise is None
    with pytest.raises(SettingError, match="which the old model does not record"):
        fastw2v.compare(*models, min_count=5)


def test_min_count_applies_to_both_models_and_their_neighbors():
    old, new = build_model(1), build_model(2)
    old_words, new_words = ({*np.compress(m.counts >= 200, m.words)} for m in (old, new))
    rows = fastw2v.compare(old, new, min_count=200).rows
    assert {row.word for row in rows} == old_words & new_words
    assert {word for row in rows for word in row.new_neighbors} <= new_words
    with pytest.raises(FormatError, match="lower --min-count"):
        fastw2v.compare(old, new, min_count=2000)


def test_compare_command_writes_the_same_rows_in_each_format(invoke_cli):
    for seed, name in enumerate(["a1", "a2", "b,1"]):
        build_model(seed, CHANGED_ROWS * (seed == 2)).save(f"{name}.bin")
    arguments = "compare", "a1.bin,a2.bin", "b,1.bin"
    expected = fastw2v.compare(["a1.bin", "a2.bin"], "b,1.bin")
    result = invoke_cli(*arguments)
    assert expected.summary in result.stderr
    rows = [line.split("\t") for line in result.stdout.splitlines()]
    assert [row[0] for row in rows] == [row.word for row in expected.rows]
    assert float(rows[0][1]) == pytest.approx(expected.rows[0].change, abs=1e-6)
    assert rows[0][5].split() == expected.rows[0].new_neighbors
    assert (
        json.loads(invoke_cli(*arguments, "-n", 1, "--json").stdout) == expected.rows[0]._asdict()
    )
    assert invoke_cli(*arguments, "-o", "changes.csv").stdout == ""
    table = pd.read_csv("changes.csv", converters={4: json.loads, 5: json.loads})
    pd.testing.assert_frame_equal(table, pd.DataFrame(expected.rows))


@pytest.mark.parametrize(
    "arguments",
    [("compare", "a.bin", "b.bin"), ("convert", "a.bin", "c.bin", "--align-to", "b.bin")],
)
@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Vectors(WORDS, TRUE_VECTORS[:, :10]), "has dimension 24 and"),
        (Vectors(range(WORD_COUNT), TRUE_VECTORS), "share no word"),
    ],
)
def test_commands_reject_incompatible_models(invoke_cli, workdir, arguments, other, message):
    build_model(1).save("a.bin")
    other.save("b.bin")
    result = invoke_cli(*arguments)
    assert result.exit_code == 1 and message in result.stderr
    assert not (workdir / "c.bin").exists()


def test_align_to_matches_scipy_and_rotates_unshared_words(invoke_cli):
    source, target = build_model(1), Vectors(WORDS[:300], build_model(2)[WORDS[:300]])
    source.save("b.bin")
    target.save("a.bin")
    assert invoke_cli("convert", "b.bin", "out.bin", "--align-to", "a.bin").exit_code == 0
    shared = (model[target.words] for model in (source, target))
    rotation, _ = orthogonal_procrustes(*(m / np.linalg.norm(m, axis=1)[:, None] for m in shared))
    aligned = fastw2v.load("out.bin")
    assert aligned.words == source.words and (aligned.counts == source.counts).all()
    np.testing.assert_allclose(aligned.matrix, source.matrix @ rotation, atol=1e-4)


def test_align_to_rotates_ngram_vectors(tmp_path, pytestconfig):
    source = fastw2v.load(pytestconfig.rootpath / "tests/data/peers/skipgram.bin")
    rotation = ortho_group.rvs(source.dim, random_state=0)
    source.align_to(Vectors(source.words, source.matrix @ rotation)).save(tmp_path / "out.bin")
    unknown_word = max(source.words, key=len) + "zq"
    actual = fastw2v.load(tmp_path / "out.bin")[unknown_word]
    np.testing.assert_allclose(actual, source[unknown_word] @ rotation, atol=1e-4)


def test_align_to_warns_when_shared_words_are_fewer_than_dimensions(caplog):
    build_model(1).align_to(Vectors(WORDS[:5], TRUE_VECTORS[:5]))
    assert "share only 5 words" in caplog.text
