import duckdb
import numpy as np
import pandas as pd
import pytest

from fastw2v.errors import SettingError
from fastw2v.tables.outputs import TABLE_FORMATS, create_table_output
from fastw2v.tables.writer import write_table

SPECIAL_WORDS = ["new york", "a,b", '"quoted', "a\tb", "a\nb", " padded ", "back\\slash", "猫"]


def read_with_pandas(path):
    if path.suffix in (".csv", ".tsv"):
        return pd.read_csv(path, sep="," if path.suffix == ".csv" else "\t")
    return pd.read_json(path, lines=True) if path.suffix == ".jsonl" else pd.read_parquet(path)


@pytest.mark.parametrize("format", TABLE_FORMATS)
def test_pandas_and_duckdb_read_special_words_in_late_batch(tmp_path, format):
    batches = [
        {"word": ["cat"] * 30_000, "score": np.full(30_000, 0.25, "f4"), "label": [None] * 30_000},
        {"word": SPECIAL_WORDS, "score": np.full(8, -0.5, "f4"), "label": SPECIAL_WORDS},
    ]
    batches[0]["label"][0] = "pet"
    write_table(path := tmp_path / f"result.{format}", iter(batches))
    for frame in read_with_pandas(path), duckdb.sql(f"FROM '{path}'").df():
        assert list(frame) == ["word", "score", "label"]
        assert frame["word"].tolist() == ["cat"] * 30_000 + SPECIAL_WORDS
        assert frame["score"].tolist() == [0.25] * 30_000 + [-0.5] * 8
        assert frame["label"].dropna().tolist() == ["pet", *SPECIAL_WORDS]


@pytest.mark.parametrize(
    ("format", "expected_text"),
    [
        ("csv", '"word",score,"near"\n\'=1+1,-1.5,"[""@a""]"\n-5,nan,[]\na\\xe3,,\n'),
        (
            "jsonl",
            '{"word":"=1+1","score":-1.5,"near":["@a"]}\n{"word":"-5","score":null,"near":[]}\n'
            '{"word":"a\\\\xe3","score":null,"near":null}\n',
        ),
    ],
)
def test_formulas_lists_and_missing_values(tmp_path, format, expected_text):
    batch = {
        "word": ["=1+1", "-5", "a\udce3"],
        "score": [-1.5, np.nan, None],
        "near": [["@a"], [], None],
    }
    write_table(path := tmp_path / f"result.{format}", [batch])
    assert path.read_text() == expected_text


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_empty_batch_writes_header(tmp_path, format):
    write_table(path := tmp_path / f"result.{format}", [{"word": [], "rank": np.empty(0, int)}])
    assert read_with_pandas(path).to_dict("list") == {"word": [], "rank": []}


def test_output_with_unknown_suffix_is_rejected():
    with pytest.raises(SettingError, match=r"\.parquet: result\.xlsx"):
        create_table_output("result.xlsx")
