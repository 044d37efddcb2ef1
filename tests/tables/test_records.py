import csv
import gzip
import json
import logging
import random
import signal
import sys
import threading

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import compute_expected_corpus, read_decoded_corpus, read_unvalidated_corpus
from hypothesis import given
from hypothesis import strategies as st

import fastw2v
from fastw2v.config.corpus import SourceSettings, TextSettings
from fastw2v.corpus.sources.files import resolve_source, select_shard
from fastw2v.corpus.sources.records import read_records
from fastw2v.errors import CorpusError, SettingError
from fastw2v.tables import base, grouping

TEXTS = ['She said, "go;\nnow"', None, "“naïve” 猫\ttab", "", "NA", "007"]
RECORDS = ['She said, "go; now"', "", "“naïve” 猫\ttab", "", "NA", "007"]
WRITERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "excel": lambda frame, path: frame.to_csv(
        path, sep=";", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "tsv": lambda frame, path: frame.to_csv(path, sep="\t", index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=50),
}


@pytest.fixture(params=WRITERS)
def write_table(request, tmp_path):
    def write(name="table", **columns):
        WRITERS[request.param](pd.DataFrame(columns), tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def write_file(tmp_path):
    def write(content, name="table"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(base, "BATCH_BYTES", 64)
    monkeypatch.setattr(grouping, "_BATCH_ROWS", 37)


def read_all_records(*files, field="text", **options):
    batches = read_records(files, SourceSettings(field=field, **options))
    return [record for batch in batches for record in batch]


def test_all_formats_yield_same_records(write_table, write_file, small_batches):
    path = write_table(id=range(600), text=TEXTS * 100)
    assert (
        read_all_records(path)
        == read_all_records(write_file(gzip.compress(path.read_bytes()), "z"))
        == RECORDS * 100
    )
    assert read_all_records(write_table(text=TEXTS)) == RECORDS


def test_training_on_table_matches_plain_text(write_table, write_file):
    lines = [f"w{i % 7} w{i % 11}, “w{i % 5}”" for i in range(300)]
    options = {"threads": 1, "seed": 1, "dim": 8, "epochs": 1, "tokenizer": "words"}
    expected_vectors = fastw2v.train(write_file("\n".join(lines), "plain"), **options)
    for corpus, field in (
        (write_table(n=range(300), text=lines), "text"),
        (fastw2v.texts(lines), None),
    ):
        vectors = fastw2v.train(corpus, field=field, **options)
        assert vectors.words == expected_vectors.words
        assert vectors.matrix.tobytes() == expected_vectors.matrix.tobytes()


def test_missing_column_error_lists_columns(write_table):
    with pytest.raises(CorpusError, match=r"no column 'text'.\nIts columns are .*'id', 'body'"):
        read_all_records(write_table(id=[1, 2], body=["a", "b"]))


@given(
    st.lists(st.lists(st.text('a ,;\t"\n', max_size=5), min_size=2, max_size=2), max_size=6),
    st.sampled_from(",;\t|"),
)
def test_cells_round_trip_through_csv_writer(tmp_path_factory, rows, separator):
    path = tmp_path_factory.getbasetemp() / "cells"
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([["text", "other"], *rows])
    assert [record.strip(" ") for record in read_all_records(path)] == [
        row[0].replace("\n", " ").strip(" ") for row in rows
    ]


@pytest.mark.parametrize(
    ("content", "expected_records"),
    [
        ('id\ttext\n1\t"Go," he said\n2\t"open\n3\tb\n', ['"Go," he said', '"open', "b"]),
        ("Reviews of 2024\n\nid; text\n1;a, b;\n\n2;c", ["a, b", "c"]),
        ('id, text\n1, "a, b"\n  \n', ["a, b"]),
        ("text\na, b\n\nc\n", ["a, b", "", "c"]),
        ("id,text\n1," + "long." * 200_000, ["long." * 200_000]),
        ("", []),
        ('{"id":1}\n\n{"text":NaN}\n{"text":"a\\ud83d"}', ["", "", "a\ufffd"]),
        (f'{{"text":{10**30 + 1}}}\n{{"text":12.0}}', [str(10**30 + 1), "12"]),
        ('{"text":["whole milk",7]}', ["whole_milk 7"]),
    ],
    ids=range(9),
)
def test_reader_accepts_irregular_tables(write_file, content, expected_records):
    assert read_all_records(write_file(content)) == expected_records


def test_reader_applies_encoding(write_file):
    assert read_all_records(
        write_file("id\ttext\n1\t猫\n".encode("utf-16")), encoding="utf-16"
    ) == ["猫"]
    with pytest.raises(CorpusError, match="line 2: this is not utf-8"):
        read_all_records(write_file("id,text\n1,猫\n".encode("cp932")))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('id,text\n1,"a\nb"\n2,c,d\n', "line 4: the record is malformed .3 values under 2 columns"),
        ("id,text\n1,a\n2\n", "line 3: the record is malformed"),
        ('id,text\n1,"a\n2,b\n', "line 2: the record is malformed .unclosed quote"),
        ("text,text\na,b\n", "more than one column"),
        ("id,body\n1,text\n", "no column 'text'"),
        ('{"text":"a"}\n' * 50 + '{"text":"b', "line 51: bad record"),
        ('{"text":"a"}\n[1]\n', "line 2: bad record"),
        ('{"text":"a"},{"text":"b"}\n', "line 1: bad record"),
        ('{"text":{"a":1}}\n', "line 1: bad record"),
        ('[\n {"text": "a"}]', "one JSON array"),
        ("PAR1\x15\x04 and no more", "cut off or corrupt"),
    ],
    ids=range(11),
)
def test_malformed_record_error_reports_position(write_file, small_batches, content, message):
    with pytest.raises(CorpusError, match=message):
        read_all_records(write_file(content))


@pytest.mark.parametrize("rows", [2, 20_000])
@pytest.mark.parametrize("table_format", ["jsonl", "parquet"])
def test_table_without_field_is_rejected(tmp_path, table_format, rows):
    WRITERS[table_format](
        pd.DataFrame({"id": range(rows), "body": "a b"}), path := tmp_path / "table"
    )
    with pytest.raises(CorpusError, match=r"--field.\nIts columns are 'id', 'body'"):
        read_decoded_corpus(path)
    shards = [select_shard(resolve_source(path), rank, 2, TextSettings()) for rank in range(2)]
    assert sorted(map(len, shards)) == [0, 1]


def test_warnings_suggest_options_for_csv_and_prose(write_file, caplog):
    caplog.set_level(logging.INFO)
    prose = "Well, he came. She left, and it rained.\n" * 9
    for content, name, options, expected_message in [
        ("a,b c\n", "x.csv", {}, "--field NAME reads one column, --delimiter"),
        ("a,b c\n", "x.csv", {"delimiter": ","}, None),
        (prose, "x", {}, "--tokenizer words --lowercase"),
        (prose, "x", {"tokenizer": "whitespace"}, None),
        ("well , the u.s. came . she left .\n" * 9, "x", {}, None),
    ]:
        caplog.clear()
        read_unvalidated_corpus(write_file(content, name), **options)
        assert [expected_message in message for message in caplog.messages] == [True] * bool(
            expected_message
        )


@pytest.mark.parametrize("options", [{}, {"group_by": "user"}])
def test_records_are_sharded_evenly(write_table, options):
    paths = [
        write_table(name, user=range(n), text=[f"{name}{i}\nx" for i in range(n)])
        for name, n in (("a", 500), ("b", 100))
    ]
    files, text = resolve_source(paths), TextSettings(field="text", **options)
    shards = [read_all_records(*select_shard(files, rank, 3, text), **options) for rank in range(3)]
    assert sorted(record for shard in shards for record in shard) == sorted(
        read_all_records(*paths, **options)
    )
    assert max(map(len, shards)) < 2 * min(map(len, shards))


class TestGroupBy:
    @pytest.mark.parametrize("order_by", [None, "step", "time"])
    def test_groups_match_pandas(self, write_table, small_batches, order_by):
        choose = random.Random(0).choices
        steps = choose(range(-3, 120), k=200)
        frame = pd.DataFrame(
            {
                "user": choose(range(20), k=200),
                "text": choose(["whole milk", "tea", "7", "a,b"], k=200),
                "step": steps,
                "time": [str(pd.Timestamp("2024-01-01") + pd.Timedelta(hours=n)) for n in steps],
            }
        )
        paths = write_table("a", **frame[:150]), write_table("b", **frame[150:])
        expected_records = [
            " ".join(
                item.replace(" ", "_")
                for item in (rows.sort_values("step", kind="stable") if order_by else rows).text
            )
            for _, rows in frame.groupby("user", sort=False)
        ]
        assert read_all_records(*paths, group_by="user", order_by=order_by) == expected_records

    def test_rows_with_missing_values_are_skipped_or_sorted_last(self, write_file, caplog):
        path = write_file("user,text,at\n1,late,\n,lost,1\n1,,2\n1,b,10\n1,a,9\n")
        actual = read_unvalidated_corpus(path, field="text", group_by="user", order_by="at")
        assert actual == compute_expected_corpus([["a", "b", "late"]])
        assert caplog.messages == ["skipped 1 of 5 rows that have no user"]

    def test_parquet_integers_and_timestamps_sort_exactly(self, tmp_path):
        timestamp = 1_700_000_000_000_000_002
        timestamps = pa.array([timestamp, timestamp - 1], pa.timestamp("ns", "Asia/Tokyo"))
        columns = {
            "user": [1.0, 1.0],
            "text": [2, 1],
            "id": [timestamp, timestamp - 1],
            "time": timestamps,
        }
        pq.write_table(pa.table(columns), path := tmp_path / "table")
        for order_by in "id", "time":
            assert read_all_records(path, group_by="user", order_by=order_by) == ["1 2"]

    @pytest.mark.parametrize("value", ["01/02/24", "1,5", "soon"])
    def test_unparsable_order_value_is_rejected(self, write_file, value):
        path = write_file(f"user;text;at\n1;a;1\n1;b;{value}\n")
        with pytest.raises(CorpusError, match=f"line 3: cannot order by '{value}'"):
            read_all_records(path, group_by="user", order_by="at")

    @pytest.mark.parametrize(
        "options",
        [
            {"group_by": "a"},
            {"field": "a", "order_by": "b"},
            {"field": "a", "group_by": "b", "tokenizer": "words"},
        ],
    )
    def test_inconsistent_options_are_rejected(self, options):
        with pytest.raises(SettingError, match="--group-by"):
            TextSettings(**options)

    def test_sigint_cancels_query_and_removes_temporary_directory(
        self, write_file, tmp_path, monkeypatch
    ):
        def run_endless_query(database, rank_column):
            threading.Timer(0.1, signal.pthread_kill, (main_thread_id, signal.SIGINT)).start()
            yield database.execute("SELECT max(range) FROM range(1_000_000_000_000)").fetchall()

        main_thread_id, path = threading.get_ident(), write_file("user,text\n1,a\n")
        monkeypatch.setattr(grouping, "_fetch_sorted_rows", run_endless_query)
        previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            list(read_records([path], SourceSettings(field="text", group_by="user"), tmp_path))
        signal.signal(signal.SIGINT, previous_handler)
        assert list(tmp_path.iterdir()) == [path]

    def test_missing_duckdb_error_names_extra(self, write_file, monkeypatch):
        monkeypatch.setitem(sys.modules, "duckdb", None)
        with pytest.raises(CorpusError, match=r"\[tables\]"):
            read_all_records(write_file(json.dumps({"text": "a", "user": 1})), group_by="user")


@pytest.mark.parametrize(
    "column", [list, pd.Series, lambda texts: pd.Series(texts, dtype="string"), pa.array]
)
def test_texts_can_be_read_repeatedly(column):
    corpus = fastw2v.texts(column(TEXTS))
    expected_records = compute_expected_corpus([record.split() for record in RECORDS])
    assert read_unvalidated_corpus(corpus) == read_unvalidated_corpus(corpus) == expected_records


@pytest.mark.parametrize("strings", ["a b", pd.DataFrame({"text": ["a b"]}), [["a", "b"]]])
def test_texts_rejects_non_string_collections(strings):
    with pytest.raises(CorpusError, match="string"):
        read_unvalidated_corpus(fastw2v.texts(strings))
