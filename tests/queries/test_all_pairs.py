"""`similar --all`, `--min-score`, `--skip-unknown` and tables of neighbors."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastw2v import Vectors
from fastw2v.errors import WordError
from fastw2v.model.info import ModelInfo
from fastw2v.queries import all_pairs
from fastw2v.queries.normalized_matrix import NormalizedMatrix

WORD_COUNT = 150
WORDS = [f"w{row}" for row in range(WORD_COUNT)]
COUNTS = np.arange(WORD_COUNT, 0, -1)
MATRIX = np.random.default_rng(0).normal(size=(WORD_COUNT, 6)).astype(np.float32)
ANGLES = np.linspace(0, 3, WORD_COUNT) ** 1.3
MATRICES = {
    "random": MATRIX,
    "float16": MATRIX.astype(np.float16),
    "ties": MATRIX[np.random.default_rng(1).integers(9, size=WORD_COUNT)],
    "invalid": MATRIX * np.resize([1, 1, 0, 1, np.nan, 1, np.inf], (WORD_COUNT, 1)).astype("f4"),
    "sorted": np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]).astype(np.float32),
}


def build_vectors(matrix=MATRIX, tile_size=16**2):
    vectors = Vectors(WORDS, matrix, ModelInfo("1", {}, "", int(COUNTS.sum()), [], COUNTS))
    vectors._resolver.matrix = NormalizedMatrix(matrix, tile_size)
    return vectors


def search_by_sorting(matrix, top, min_score=None, candidates=range(WORD_COUNT)):
    """Return (query, rank, word, score) for every neighbor of every valid row."""
    valid = [
        row for row in range(len(matrix)) if np.isfinite(matrix[row]).all() and matrix[row].any()
    ]
    unit = {row: matrix[row] / np.linalg.norm(matrix[row].astype(float)) for row in valid}
    results = []
    for query in valid:
        scores = {
            row: unit[query] @ unit[row] for row in valid if row != query and row in candidates
        }
        rows = sorted(scores, key=lambda row: (-round(scores[row], 12), row))[:top]
        rows = [row for row in rows if min_score is None or scores[row] >= min_score]
        results += [(WORDS[query], i + 1, WORDS[row], scores[row]) for i, row in enumerate(rows)]
    return results


def assert_neighbors(table, expected):
    actual = zip(table["query"], table["rank"], table["word"], strict=True)
    assert list(actual) == [row[:3] for row in expected]
    np.testing.assert_allclose(table["score"], [row[3] for row in expected], atol=1e-6)


@pytest.mark.parametrize("name", MATRICES)
@pytest.mark.parametrize(
    ("top", "min_score"), [(1, None), (5, None), (5, 0.8), (40, -0.2), (999, None)]
)
def test_similar_all_matches_a_full_sort(name, top, min_score):
    table = build_vectors(MATRICES[name]).similar_all(top, min_score=min_score)
    assert_neighbors(table, search_by_sorting(MATRICES[name], top, min_score))


def test_similar_all_streams_results_that_exceed_the_hit_limit(monkeypatch):
    monkeypatch.setattr(all_pairs, "_MAX_STORED_HITS", 100)
    monkeypatch.setattr(all_pairs, "_MAX_BATCH_HITS", 100)
    table = build_vectors(MATRICES["ties"]).similar_all(30, min_score=0.3)
    assert_neighbors(table, search_by_sorting(MATRICES["ties"], 30, 0.3))


def test_similar_all_filters_results_but_not_queries():
    table = build_vectors().similar_all(3, min_count=100, among=WORDS[::2])
    assert_neighbors(table, search_by_sorting(MATRIX, 3, candidates=range(0, 51, 2)))


def test_similar_all_of_one_word_is_empty():
    assert Vectors(["a"], [[1.0]]).similar_all() == {
        "query": [],
        "rank": [],
        "word": [],
        "score": [],
    }


@pytest.fixture
def model(workdir):
    build_vectors().save("vectors.bin")
    Path("names.tsv").write_text("id\tname\nw0\tMilk, whole\nw1\t緑茶\n")


@pytest.mark.parametrize(("name", "read"), [("n.csv", pd.read_csv), ("n.parquet", pd.read_parquet)])
def test_all_writes_a_table_with_labels_and_counts(invoke_cli, model, name, read):
    result = invoke_cli("similar", "--all", "-n", 4, "--labels", "names.tsv", "-o", name)
    assert (result.exit_code, result.stdout) == (0, "")
    table = read(name)
    assert_neighbors(table, search_by_sorting(MATRIX, 4))
    for prefix, column in ("query_", "query"), ("", "word"):
        assert table[prefix + "count"].tolist() == [WORD_COUNT - int(w[1:]) for w in table[column]]
        labeled = table.dropna(subset=prefix + "label")
        assert dict(labeled[[column, prefix + "label"]].values) == {
            "w0": "Milk, whole",
            "w1": "緑茶",
        }


@pytest.mark.parametrize("options", [[], ["--json", "--labels", "names.tsv"], ["--min-score", 0.9]])
def test_all_prints_the_same_as_querying_each_word(invoke_cli, model, options):
    expected = invoke_cli("similar", *options, input="\n".join(WORDS)).stdout
    assert expected and invoke_cli("similar", "--all", *options).stdout == expected


def test_table_has_the_other_answers_after_an_unknown_word(invoke_cli, model):
    result = invoke_cli("similar", "w0", "absent", "w1", "-n", 2, "-o", "n.tsv")
    assert result.exit_code == 1 and "absent" in result.stderr
    assert_neighbors(pd.read_csv("n.tsv", sep="\t"), search_by_sorting(MATRIX, 2)[:4])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--all w0", "no QUERY"),
        ("--all -o n.xlsx", ".parquet"),
        ("--all -o n.csv --json", "--json"),
        ("--all -o names.tsv", "--force"),
        ("--all --labels names.tsv -o names.tsv --force", "also an input"),
        ("w0 --min-score nan", "--min-score"),
    ],
)
def test_similar_rejects_invalid_options(invoke_cli, model, arguments, message):
    result = invoke_cli("similar", *arguments.split())
    assert result.exit_code and message in result.stderr
    assert Path("names.tsv").read_text().startswith("id\tname")


@pytest.mark.parametrize(
    ("query", "known_query", "skipped"),
    [
        ("w0 + absent - w1 - lost", "w0 - w1", ["absent", "lost"]),
        ("w0 absent w1", "w0 w1", ["absent"]),
        ("w0+absent", "w0", ["absent"]),
        ("w0 + w2", "w0", ["w2"]),  # a zero vector
    ],
)
def test_skip_unknown_answers_from_the_known_terms(invoke_cli, query, known_query, skipped):
    vectors = build_vectors(MATRICES["invalid"])
    assert vectors.similar(query, skip_unknown=True) == vectors.similar(known_query)
    vectors.save("vectors.npy")
    result = invoke_cli("similar", "-m", "vectors.npy", query, "--skip-unknown", "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["skipped"] == skipped
    assert f"skipped {len(skipped)} unknown" in result.stderr


@pytest.mark.parametrize("query", ["absent", "absent + lost", "absent - w0", "w0 + absent - w0"])
def test_skip_unknown_fails_without_a_remaining_direction(query):
    with pytest.raises(WordError):
        build_vectors().similar(query, skip_unknown=True)
