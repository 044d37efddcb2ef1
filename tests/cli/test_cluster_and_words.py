"""`cluster --describe` and `--labels`, and `info --words`."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fastw2v import Vectors
from fastw2v.model.info import ModelInfo

TOPICS = ["oil", "war", "tax"]
IDS = [f"d{row}" for row in range(30)]


@pytest.fixture(autouse=True)
def models(workdir):
    """Write four orthogonal words, and documents that are mostly `the` and partly one topic."""
    counts = np.array([90, 5, 4, 3])
    info = ModelInfo("1", {}, "", 102, [], counts)
    Vectors(["the", *TOPICS], np.eye(4), info).save("vectors.bin")
    noise = np.random.default_rng(0).normal(0, 0.02, (30, 4))
    Vectors(IDS, np.eye(4)[1 + np.arange(30) % 3] + [3, 0, 0, 0] + noise).save("documents.bin")
    Path("names.csv").write_text("id,name\nd0,First\n")


def test_describe_names_what_distinguishes_each_cluster(invoke_cli):
    command = "cluster -k 3 -m documents.bin --describe 1 --in vectors.bin --labels names.csv"
    result = invoke_cli(*command.split(), "-o", "clusters.csv")
    assert result.stdout == "0\t10\toil\n1\t10\twar\n2\t10\ttax\n"
    table = pd.read_csv("clusters.csv", na_filter=False)
    assert table.word.tolist() == IDS and table.description.tolist() == TOPICS * 10
    assert table.label.tolist() == ["First"] + [""] * 29


def test_describe_omits_words_below_min_count(invoke_cli):
    command = "cluster -k 3 -m documents.bin --describe 9 --in vectors.bin --min-count 5"
    assert invoke_cli(*command.split()).stdout.startswith("0\t10\toil, the\n")


def test_describe_without_in_lists_the_members_nearest_to_the_center(invoke_cli):
    command = "cluster -k 3 -m documents.bin --describe 10 --labels names.csv --json"
    first = json.loads(invoke_cli(*command.split()).stdout.splitlines()[0])
    assert sorted(first["words"]) == sorted(["First", *IDS[3::3]])


def test_cluster_prints_labels_in_a_third_column(invoke_cli):
    result = invoke_cli("cluster", "-k", 3, "-m", "documents.bin", "--labels", "names.csv")
    assert result.stdout.startswith("d0\t0\tFirst\nd1\t1\t\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [("--in vectors.bin", "needs --describe"), ("--describe 1 --in flat.bin", "dimension 4")],
)
def test_cluster_rejects_unusable_word_model(invoke_cli, options, message):
    Vectors(["a"], [[1, 2]]).save("flat.bin")
    result = invoke_cli("cluster", "-k", 3, *options.split())
    assert result.exit_code and message in result.stderr


def test_info_lists_words_and_counts(invoke_cli):
    assert invoke_cli("info", "--words", "--limit", 2).stdout == "the\t90\noil\t5\n"
    assert invoke_cli("info", "--words", "documents.bin").stdout.split("\n")[:-1] == IDS
    assert invoke_cli("info", "--words", "-o", "words.csv").exit_code == 0
    assert pd.read_csv("words.csv")["count"].tolist() == [90, 5, 4, 3]
    assert "needs --words" in invoke_cli("info", "-o", "words.csv").stderr
