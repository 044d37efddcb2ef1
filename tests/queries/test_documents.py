"""`embed --id` makes a model of texts, and `similar --in` searches it."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import CorpusError, SettingError

MATRIX = np.array([[4, 0, 0], [0, 2, 0], [0, 0, 1], [-1, 1, 1]], np.float32)
MODEL = Vectors(["oil", "price", "cat", "dog"], MATRIX).with_tokenizer(lowercase=True)
TABLE = pd.DataFrame({"id": ["a 1", "oil", "c"], "text": ["Oil\nprice", "oil", "cat dog unknown"]})
EXPECTED_MEANS = [[2, 1, 0], [4, 0, 0], [-0.5, 0.5, 1]]
EMBED = ["embed", "--field", "text", "--id", "id", "-m", "m.fastw2v"]
SIMILAR = ["similar", "-m", "m.fastw2v", "--in", "texts.fastw2v"]


@pytest.fixture
def documents(workdir):
    MODEL.save("m.fastw2v")
    TABLE.to_csv("texts.csv", index=False)
    documents = MODEL.embed(TABLE["text"], id=TABLE["id"])
    documents.save("texts.fastw2v")
    return documents


def compute_cosines(query):
    return EXPECTED_MEANS @ query / np.linalg.norm(EXPECTED_MEANS, axis=1) / np.linalg.norm(query)


@pytest.mark.parametrize(
    ("source", "output"), [("t.csv", "o.fastw2v"), ("t.jsonl", "o.npy"), ("t.parquet", "o.csv")]
)
def test_embed_writes_mean_of_each_row_under_its_id(documents, invoke_cli, source, output):
    TABLE.to_csv("t.csv")
    TABLE.to_json("t.jsonl", orient="records", lines=True)
    TABLE.to_parquet("t.parquet")
    assert invoke_cli(*EMBED, source, "-o", output).exit_code == 0
    for result in (fastw2v.load(output), MODEL.embed(source, field="text", id="id"), documents):
        assert (result.words, result.matrix.tolist()) == (["a 1", "oil", "c"], EXPECTED_MEANS)


def test_embed_filters_rows_and_prints_text_format(documents, invoke_cli):
    result = invoke_cli(*EMBED, "--where", "id=oil", input=Path("texts.csv").read_bytes())
    assert [line.split()[0] for line in result.stdout.splitlines()] == ["1", "oil"]


def test_embed_numbers_lines_without_id_and_reports_empty_text(documents, invoke_cli):
    result = invoke_cli("embed", "-m", "m.fastw2v", "-o", "o.fastw2v", input="cat\nzebra\noil\n")
    assert result.exit_code == 1
    assert "id '2': no known word in 'zebra'" in result.stderr
    results = MODEL.similar("oil", in_model=fastw2v.load("o.fastw2v"))
    assert [word for word, _ in results] == ["3", "1"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("12,oil\n7,cat\n12.0,dog", "t.csv, line 4: the id '12' is repeated"),
        ("1,oil\n,cat", "t.csv, line 3: the id is missing"),
        ("1,oil\n,\n1,cat", "t.csv, line 4: the id '1' is repeated"),
        ("1,oil\nNULL,cat", "t.csv, line 3: the id is missing"),
        ("", "there are no texts"),
    ],
)
def test_embed_rejects_invalid_ids_and_writes_nothing(documents, invoke_cli, rows, message):
    Path("t.csv").write_text(f"id,text\n{rows}\n")
    result = invoke_cli(*EMBED, "t.csv", "-o", "o.fastw2v")
    assert (result.exit_code, Path("o.fastw2v").exists()) == (1, False)
    assert message in result.stderr


def test_embed_rejects_invalid_ids_in_memory():
    with pytest.raises(CorpusError, match="text 1: the id is missing"):
        MODEL.embed(["oil", "cat"], id=pd.Series([1, None]))
    with pytest.raises(CorpusError, match="text 1: the id '1' is repeated"):
        MODEL.embed(["oil", "cat"], id=[1, 1.0])
    with pytest.raises(SettingError, match="id has 1 items for 2 texts"):
        MODEL.embed(["oil", "cat"], id=[1])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--id id", "needs --field"),
        ("--id id --field text --group-by id", "--group-by"),
        ("--id id --field text --json", "--json"),
    ],
)
def test_embed_rejects_conflicting_options(documents, invoke_cli, options, message):
    result = invoke_cli("embed", "texts.csv", "-m", "m.fastw2v", *options.split())
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("query", "vector"), [("oil", [1, 0, 0]), ("Oil price", [2, 1, 0]), ("cat - price", [0, -1, 1])]
)
def test_similar_ranks_other_model_by_cosine(documents, invoke_cli, caplog, query, vector):
    expected = dict(zip(TABLE["id"], compute_cosines(np.array(vector)), strict=True))
    result = invoke_cli(*SIMILAR, query, "--json")
    printed = {item["word"]: item["score"] for item in json.loads(result.stdout)["results"]}
    for scores in (printed, dict(MODEL.similar(query, in_model=documents))):
        assert scores == pytest.approx(expected, abs=1e-6)
        assert list(scores) == sorted(expected, key=expected.get, reverse=True)
    assert "another model" not in caplog.text


def test_among_labels_and_table_refer_to_other_model(documents, invoke_cli):
    Path("among.txt").write_text("c\noil\n")
    Path("names.csv").write_text("id,name\nc,Pets\noil,Energy\n")
    options = ["--among", "among.txt", "--labels", "names.csv", "-n", "1"]
    assert invoke_cli(*SIMILAR, "dog", *options).stdout.split("\t")[1::2] == ["c", "Pets\n"]
    assert invoke_cli(*SIMILAR, "--all", *options, "-o", "all.csv").exit_code == 0
    table = pd.read_csv("all.csv")
    assert table["query"].tolist() == MODEL.words
    assert table["word"].tolist() == ["oil", "c", "c", "c"]
    assert "query_label" not in table
    assert MODEL.similar_all(1, in_model=documents)["word"] == ["oil", "a 1", "c", "c"]


def test_similar_rejects_other_dimension_and_warns_about_other_space(documents, invoke_cli):
    Vectors(["oil"], [[1, 0]]).save("m.fastw2v")
    result = invoke_cli(*SIMILAR, "oil")
    assert result.exit_code == 2
    assert "dimension 2, but that of --in has 3" in result.stderr
    Vectors(MODEL.words, -MATRIX).save("m.fastw2v")
    assert invoke_cli(*SIMILAR, "oil").stderr.count("embedded by another model") == 1
