"""`walk` and `train --graph`, from the command line and from Python."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from planted import compute_purity, write_lines
from scipy import sparse

import fastw2v
from fastw2v.errors import TrainingError


@pytest.fixture
def edges(workdir):
    """Write edges.txt with five groups of twenty nodes and return its rows."""
    random = np.random.default_rng(0)
    groups = random.integers(5, size=600)
    # A fifth of the edges lead to a random group.
    target_groups = np.where(random.random(600) < 0.2, random.integers(5, size=600), groups)
    rows = [
        [f"g{g}w{random.integers(20)}" for g in group_pair]
        for group_pair in zip(groups, target_groups, strict=True)
    ]
    write_lines(workdir / "edges.txt", rows)
    return rows


def test_node_vectors_recover_planted_groups(invoke_cli, edges):
    assert invoke_cli("train", "edges.txt", "--graph").exit_code == 0
    nodes = fastw2v.load("vectors.bin")
    assert len(nodes) == 100
    assert compute_purity(nodes.words, nodes.matrix) > 0.9


def test_graph_training_matches_training_on_walks(invoke_cli, edges):
    walk_options = "--walks", 3, "--walk-length", 9, "--q", 2, "--directed", "--seed", 7
    piped = gzip.compress(Path("edges.txt").read_bytes())
    walks = invoke_cli("walk", "-", *walk_options, input=piped).stdout
    invoke_cli(
        "train", "edges.txt", "--graph", *walk_options, "--threads", 1, "--report", "report.json"
    )
    settings = json.loads(Path("report.json").read_text())["settings"]
    assert (settings["q"], settings["min_count"]) == (2, 1)
    shared_options = {
        name: settings[name] for name in ("epochs", "window", "min_count", "lr", "seed")
    }
    lists = list(fastw2v.walk(edges, walks=3, walk_length=9, q=2, directed=True, seed=7))
    assert lists == [line.split(" ") for line in walks.splitlines()]
    expected_vectors = fastw2v.train(lists, threads=1, **shared_options)
    np.testing.assert_array_equal(fastw2v.load("vectors.bin").matrix, expected_vectors.matrix)


def test_every_node_gets_a_vector(edges):
    matrix = sparse.coo_array(([1, 2], ([0, 1], [1, 2])), shape=(4, 4))
    assert sorted(fastw2v.train(matrix, graph=True, walks=1, directed=True)) == list("0123")
    assert len(fastw2v.train(pd.DataFrame(edges), graph=True, walks=1)) == 100


def test_graph_training_supports_resume_and_init(edges):
    options = {"graph": True, "walks": 2, "p": 0.5, "checkpoint": "kept"}
    first = fastw2v.train("edges.txt", threads=1, **options)
    resumed = fastw2v.train("edges.txt", threads=3, resume=True, **options)
    np.testing.assert_array_equal(first.matrix, resumed.matrix)
    with pytest.raises(TrainingError, match=r"--p was 0\.5, not 2"):
        fastw2v.train("edges.txt", resume=True, **options | {"p": 2})
    assert set(fastw2v.train([("g0w0", "new")], graph=True, init="kept")) == {*first, "new"}


def test_walk_overwrites_only_walk_output(invoke_cli, edges):
    Path("copy.txt").write_text(Path("edges.txt").read_text())
    Path("prose.txt").write_text("it was a dark and stormy night\n")
    for name in "edges.txt", "copy.txt", "prose.txt":
        original_text = Path(name).read_text()
        assert invoke_cli("walk", "edges.txt", "-o", name).exit_code == 1
        assert Path(name).read_text() == original_text
    for walks in 2, 1:
        assert invoke_cli("walk", "edges.txt", "-o", "walks.txt", "--walks", walks).exit_code == 0
    assert len(Path("walks.txt").read_text().splitlines()) == 100


@pytest.mark.parametrize(
    "options, option_name",
    [
        (["--q", 2], "--q"),
        (["--graph", "--tokenizer", "words"], "--tokenizer"),
        (["--graph", "--phrases"], "--phrases"),
    ],
)
def test_incompatible_options_are_rejected(invoke_cli, edges, options, option_name):
    result = invoke_cli("train", "edges.txt", *options)
    assert result.exit_code == 2
    assert option_name in result.stderr


def test_edge_list_without_graph_option_logs_warning(invoke_cli, edges):
    assert "--graph" in invoke_cli("train", "edges.txt").stderr
    write_lines(Path("text.txt"), [*edges, *(row * 3 for row in edges[:50])])
    assert "--graph" not in invoke_cli("train", "text.txt").stderr


@pytest.mark.parametrize("output", [None, "walks.txt"])
def test_walk_shows_progress_bar(workdir, capsys, output):
    walks = fastw2v.walk([("a", "b"), ("b", "c")], output, progress=True)
    assert len(list(walks or (workdir / output).read_text().splitlines())) == 30
    assert "walking" in capsys.readouterr().err


def test_commands_accept_column_options(invoke_cli, workdir):
    Path("ratings.tsv").write_text("year\tfilm\tfan\tstars\n1990\t1\t1\t5\n2020\t2\t1\t4\n")
    options = "--source", "fan", "--target", 2, "--weight", "stars", "--bipartite", "--header"
    options += "--where", "year<2000", "--walks", 1, "--walk-length", 3
    walks = invoke_cli("walk", "ratings.tsv", *options, "--directed").stdout
    assert sorted(walks.splitlines()) == ["fan:1 film:1", "film:1"]
    assert invoke_cli("train", "ratings.tsv", "--graph", *options).exit_code == 0
    assert set(fastw2v.load("vectors.bin")) == {"fan:1", "film:1"}
    assert invoke_cli("train", "ratings.tsv", "--no-bipartite").exit_code == 2
