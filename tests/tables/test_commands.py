"""Column options on the command line, and in stored models."""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import fastw2v

SMALL_MODEL = ("--dim", 4, "--epochs", 1, "--min-count", 1, "--threads", 1)


@pytest.fixture
def articles(workdir):
    rows = [
        {"year": 1900 + index, "title": f"t{index % 2}", "body": [f"One b{index}.", "Two"]}
        for index in range(20)
    ]
    Path("articles").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "articles"


def test_train_applies_and_records_repeated_options(invoke_cli, articles):
    columns = "--field", "title", "--field", "body", "--tokenizer", "words"
    conditions = "--where", "year>1900", "--where", "year<1903"
    assert invoke_cli("train", articles, *columns, *conditions, *SMALL_MODEL).exit_code == 0
    assert set(fastw2v.load("vectors.bin").words) == {"t0", "t1", "One", "Two", "b1", "b2"}
    settings = json.loads(invoke_cli("info", "--json").stdout)["settings"]
    assert (settings["field"], settings["where"]) == (["title", "body"], list(conditions[1::2]))
    # The model's tokenizer makes the list's elements text.
    options = articles, "--field", "body", "--where", "year=1901"
    assert invoke_cli("tokenize", *options).stdout == "One b1 Two\n"
    assert invoke_cli("embed", *options, "-o", "features.csv").exit_code == 0
    expected_vector = fastw2v.load("vectors.bin").embed(["One b1 Two"])[0]
    assert pd.read_csv("features.csv").iloc[0].tolist() == pytest.approx([1, *expected_vector])


def test_init_and_evaluate_inherit_numbered_columns_but_not_conditions(workdir):
    Path("old").write_text("ann,tea\nann,jam\nbo,salt\n")
    Path("new").write_text("cy,tea\ncy,jam\nbo,rice\n")
    options = {"dim": 4, "epochs": 1, "min_count": 1, "threads": 1}
    columns = {"field": 2, "group_by": 1, "header": False, "where": "1!=bo"}
    vectors = fastw2v.train("old", "old.bin", **columns, **options)
    assert set(vectors.words) == {"tea", "jam"}
    assert vectors.evaluate(baskets="new").covered == 1
    assert set(fastw2v.train("new", init="old.bin", **options).words) == {"tea", "jam", "rice"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "a", "--order-by", "x", "--order-by", "y"), "--order-by was given twice"),
        (("train", "a", "--header", "--no-header"), "--header/--no-header was given twice"),
        (("similar", "a", "-n", 3, "--top=4"), "as '3' and '4'"),
        (("train", __file__, "--no-header"), "--no-header applies to a table"),
        (("tokenize", "a", "--where", "year<1914"), "--where applies to a table"),
    ],
)
def test_conflicting_options_are_usage_errors(invoke_cli, arguments, message):
    result = invoke_cli(*arguments)
    assert result.exit_code == 2 and message in result.stderr


def test_where_selects_edges_of_parquet_file(invoke_cli):
    edges = {"source": [*"abc"], "target": [*"bcd"], "year": [1, 2, 3], "image": [b"\xff"] * 3}
    pd.DataFrame(edges).to_parquet("edges")
    assert set(invoke_cli("walk", "edges", "--where", "year<3").stdout.split()) == set("abc")


def test_option_may_be_repeated_with_same_value(invoke_cli):
    assert invoke_cli("tokenize", "A", "--lowercase", "--lowercase").stdout == "a\n"


def test_plain_text_training_and_queries_do_not_import_pyarrow(workdir):
    Path("corpus").write_text("a b c\n" * 10)
    program = """import sys
from fastw2v.cli import main
for command in "train corpus --dim 4 --epochs 1 --threads 1", "similar a", "embed a":
    main(command.split(), standalone_mode=False)
assert "pyarrow" not in sys.modules"""
    subprocess.run([sys.executable, "-c", program], check=True)
