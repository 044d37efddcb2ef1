"""Vectors written as CSV, TSV, JSONL and Parquet tables."""

from pathlib import Path

import duckdb
import numpy as np
import pandas
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import FormatError

FORMATS = ["csv", "tsv", "jsonl", "parquet"]
PLAIN_WORDS = ["cat", "猫", "007", "-5", "null"]
SPECIAL_WORDS = ["cat", "new york", "a,b", '"quoted', "a\tb", "a\nb", " padded ", "'tis"]
FORMULAS = ["=1+1", "@home", "+a", "-b", "'=escaped"]


def create_vectors(words):
    return Vectors(words, np.random.default_rng(0).standard_normal((len(words), 3)))


def read_with_pandas(path):
    if path.endswith("sv"):
        separator = "," if path.endswith("csv") else "\t"
        return pandas.read_csv(path, sep=separator, dtype={"word": str}, keep_default_na=False)
    if path.endswith("jsonl"):
        return pandas.read_json(path, lines=True, precise_float=True)
    return pandas.read_parquet(path)


@pytest.mark.parametrize("words", [PLAIN_WORDS, SPECIAL_WORDS])
@pytest.mark.parametrize("format", FORMATS)
def test_pandas_and_duckdb_read_the_table_unchanged(invoke_cli, format, words):
    (vectors := create_vectors(words)).save("v.npy")
    path = f"nodes.{format}"
    assert invoke_cli("convert", "v.npy", path).exit_code == 0
    for frame in (read_with_pandas(path), duckdb.sql(f"FROM '{path}'").df()):
        values = frame[["dim_0", "dim_1", "dim_2"]] if "sv" in format else list(frame["vector"])
        assert frame["word"].tolist() == words
        assert np.array_equal(np.array(values, np.float32), vectors.matrix)


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("format", FORMATS)
def test_table_round_trips(workdir, format, suffix):
    words = ["", *SPECIAL_WORDS, *FORMULAS, *(f"{index:0>600}" for index in range(2000))]
    (vectors := create_vectors(words)).save(path := f"v.{format}{suffix}")
    loaded = fastw2v.load(path)
    assert loaded.words == words and np.array_equal(loaded.matrix, vectors.matrix)
    assert fastw2v.load(path, limit=2).words == words[:2]


def test_only_csv_escapes_formulas(workdir, caplog):
    for path in ("v.csv", "v.tsv"):
        create_vectors(FORMULAS).save(path)
    assert read_with_pandas("v.csv")["word"].tolist() == [f"'{word}" for word in FORMULAS]
    assert read_with_pandas("v.tsv")["word"].tolist() == FORMULAS
    assert len(caplog.records) == 1 and "(5, such as '=1+1')" in caplog.text


@pytest.mark.parametrize("format", FORMATS)
def test_load_rejects_truncated_table(workdir, format):
    create_vectors(PLAIN_WORDS).save(path := Path(f"v.{format}"))
    path.write_bytes(path.read_bytes()[:-16])
    with pytest.raises(FormatError, match="truncated"):
        fastw2v.load(path)


def test_save_rejects_surrogates_and_nonfinite_json(workdir):
    with pytest.raises(FormatError, match="cannot store the word"):
        create_vectors(["a\udce3"]).save("v.csv")
    with pytest.raises(FormatError, match="not finite"):
        Vectors(["a"], [[np.nan]]).save("v.jsonl")


def test_load_rejects_floret_table(workdir):
    Path("v.floret").write_text("2 3 4 5 2 2166136261 < >\n0 0.5 0.25 1.5\n1 0.5 0.75 2.5\n")
    with pytest.raises(FormatError, match=r"a floret table.* \.vec file"):
        fastw2v.load("v.floret")
