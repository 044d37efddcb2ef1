"""The forms that real tables take, each read as a corpus."""

import csv
import json
import logging
import subprocess
import sys
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from fastw2v.config.corpus import SourceSettings, TextSettings
from fastw2v.corpus.sources.records import read_records
from fastw2v.errors import SettingError, TableError
from fastw2v.formats.questions import read_questions
from fastw2v.tables import base, delimited
from fastw2v.tables.reader import open_table

FORMATS = ["csv", "jsonl", "parquet", "arrow"]


def read_file(path, field="text", **options):
    batches = read_records([path], TextSettings(field=field, **options))
    return [record for batch in batches for record in batch]


@pytest.fixture
def read_text(tmp_path):
    def read(content, field="text", **options):
        (tmp_path / "table").write_text(content)
        return read_file(tmp_path / "table", field, **options)

    return read


@pytest.fixture
def read_rows(tmp_path):
    def read(format, rows, field="text", **options):
        path = tmp_path / "table"
        if format == "csv":
            pd.DataFrame(rows).to_csv(path, index=False)
        elif format == "jsonl":
            path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        else:
            write = pq.write_table if format == "parquet" else feather.write_feather
            write(pa.Table.from_pylist(rows), path)
        return read_file(path, field, **options)

    return read


@pytest.fixture(params=[64, base.BATCH_BYTES])
def batch_bytes(request, monkeypatch):
    monkeypatch.setattr(base, "BATCH_BYTES", request.param)


@pytest.mark.parametrize("blank_line", ["", " \n"])
def test_unquoted_tsv_keeps_rows_between_quotes(read_text, batch_bytes, blank_line):
    texts = ["plain"] * 300 + ['"My dear,', "said she,", 'have you heard?"'] * 100
    rows = "".join(f"{index}\t{text}\n{blank_line}" for index, text in enumerate(texts))
    assert read_text("id\ttext\n" + rows) == texts


def test_pandas_tsv_keeps_quoted_line_ends(tmp_path, batch_bytes):
    texts = ["plain"] * 300 + ["one\ntwo", 'a "b"\n\nc', "d\te"] * 100
    pd.DataFrame({"text": texts}).to_csv(path := tmp_path / "table", sep="\t")
    assert read_file(path) == [text.replace("\n", " ") for text in texts]


@pytest.mark.parametrize(
    "content",
    ['id,text\n1,a\n2,"b\n' + "3,c\n" * 500_000, "id,text\n1,a\n2," + "b" * 2_000_000],
    ids=["unclosed quote", "endless line"],
)
def test_oversized_record_is_rejected_before_end_of_file(tmp_path, monkeypatch, content):
    monkeypatch.setattr(base, "BATCH_BYTES", 1 << 12)
    for module in base, delimited:
        monkeypatch.setattr(module, "MAX_RECORD_BYTES", 1 << 16)
    (tmp_path / "table").write_text(content)
    with open_table(tmp_path / "table", SourceSettings()) as table:
        with pytest.raises(TableError, match="line 3: the record is over"):
            table.read_header(["text"])
            list(table.iter_batches(["text"]))
        assert table.bytes_read < len(content) / 2


def test_errors_in_late_blocks_report_their_line(tmp_path, read_text, batch_bytes):
    rows = "id,text\n" + '1,"a\nb"\n\n' * 200
    with pytest.raises(TableError, match=r"line 602: .*3 values.*'id', 'text'"):
        read_text(rows + "2,c,d\n")
    with pytest.raises(TableError, match="line 602: --where cannot compare 'x'"):
        read_text(rows + "x,c\n", where="id>0")
    (tmp_path / "table").write_bytes(rows.encode() + b"2,caf\xe9\n")
    with pytest.raises(TableError, match="line 602: this is not utf-8"):
        read_file(tmp_path / "table")
    assert read_file(tmp_path / "table", encoding_errors="surrogateescape")[-1] == "caf\udce9"


def test_float_and_decimal_ids_become_integers(read_text, read_rows):
    assert read_text("user,text\n1.0,12.0\n1,12\n2,1.50\n", group_by="user") == ["12 12", "1.50"]
    rows = [{"text": Decimal(text)} for text in ("12.000000000", "100.000000000", "0.500000000")]
    assert read_rows("parquet", rows) == ["12", "100", "0.5"]


@pytest.mark.parametrize("marker", ["NA", "NULL", "\\N"])
def test_null_markers_are_missing_groups_and_orders(read_text, caplog, marker):
    content = f"user,text,at\n{marker},a,1\n1,b,{marker}\n{marker},c,1\n1,d,2\n"
    assert read_text(content, group_by="user", order_by="at") == ["d b"]
    assert caplog.messages == ["skipped 2 of 4 rows that have no user"]


def test_na_among_country_codes_is_reported_as_ambiguous(read_text, caplog):
    assert read_text("country,text\nNA,a\nFR,b\n", group_by="country") == ["b"]
    assert "NA is ambiguous in the text column country" in caplog.text


@pytest.mark.parametrize("format", FORMATS)
def test_repeated_options_combine_columns(read_rows, format):
    cells = [("1", "23", "a"), ("12", "3", "b"), ("1", "4", "c"), ("1", "23", "d e")]
    rows = [dict(zip(["member", "date", "text"], row, strict=True)) for row in cells]
    assert read_rows(format, rows, group_by=["member", "date"]) == ["a d_e", "b", "c"]
    assert read_rows(format, rows, ["text", "member"]) == ["a 1", "b 12", "c 1", "d e 1"]


@pytest.mark.parametrize("format", FORMATS)
def test_list_elements_are_text_only_with_tokenizer(read_rows, format):
    rows = [{"id": 1, "text": ["olive oil", "it's salt"]}, {"id": 2, "text": []}]
    assert read_rows(format, rows) == ["olive_oil it's_salt", ""]
    assert read_rows(format, rows, group_by="id") == ["olive_oil it's_salt", ""]
    assert read_rows(format, rows, tokenizer="words") == ["olive oil it's salt", ""]
    assert read_rows(format, rows, delimiter=",") == ['"olive_oil","it\'s_salt"', ""]


def test_printed_lists_are_distinguished_from_bracketed_text(tmp_path):
    cells = ["['a' 'b c']", '["\\u732b"]', "[1, 2.0, nan]", "[deleted]", "see [1]", "['a', b]"]
    with (tmp_path / "table").open("w") as file:
        csv.writer(file).writerows([["id", "text"], *enumerate(cells)])
    assert read_file(tmp_path / "table") == ["a b_c", "猫", "1 2", *cells[3:]]


@pytest.mark.parametrize("format", FORMATS[1:])
def test_dotted_path_selects_nested_values(read_rows, format):
    rows = [{"user": {"id": 5}, "events": [{"sku": 7}, {"sku": 9}]}, {"user": None, "events": []}]
    assert read_rows(format, rows, "events.sku") == ["7 9", ""]
    assert read_rows(format, rows, "User.ID") == ["5", ""]
    with pytest.raises(TableError, match=r"no column 'events.id'.\n.*'events.sku'"):
        read_rows(format, rows, "events.id")


@pytest.mark.parametrize(
    ("content", "options", "expected_records"),
    [
        (
            "196\t242\t3\n186\t302\t3\n196\t377\t1\n",
            {"field": 2, "group_by": 1},
            ["242 377", "302"],
        ),
        ('"3","Oil","Up, again"\n"4","Cup","Won"\n', {"field": "3"}, ["Up, again", "Won"]),
        ("1::1193::5\n1::661::3\n", {"field": "2", "group_by": "1"}, ["1193 661"]),
        ("id,text\n1,a\n", {"field": "2"}, ["a"]),
        ("ham,a\nspam,b\n", {"field": "2", "header": False}, ["a", "b"]),
        ("1,a\n2,b\n", {"field": "2", "header": True}, ["b"]),
        ("id,2020\na,1\n", {"field": "2020"}, ["1"]),
        ('id,"Review\ntext"\n1,a\n', {"field": "review text"}, ["a"]),
        ("sep=;\nid;text\n1;a,b\n", {}, ["a,b"]),
        ("ID,Text\n1,a\n", {}, ["a"]),
        ("Text,text\na,b\n", {}, ["b"]),
        ('"id","text"\n"1",7,"a"\n"2",8,"b"\n', {}, ["a", "b"]),
        ('{"text":"a\\udc00"}\n{"text":"b"} \n', {}, ["a\ufffd", "b"]),
    ],
)
def test_columns_are_selected_by_number_or_name(read_text, content, options, expected_records):
    assert read_text(content, **options) == expected_records


@pytest.mark.parametrize(
    ("content", "field", "message"),
    [
        ("ham,a\nspam,b\n", "2", "--header or --no-header"),
        ("1,a\n2,b\n", "text", "numbered 1 to 2, and start with '1', 'a'"),
        ("TEXT,Text\na,b\n", "text", "more than one column"),
        ('{"text":"a"}\nnull\n', "text", "line 2: bad record"),
        ('{"text":"a"}\n{"a":' + "[" * 100_000 + "\n", "text", "line 2: bad record"),
    ],
    ids=range(5),
)
def test_ambiguous_table_is_rejected(read_text, content, field, message):
    with pytest.raises(TableError, match=message):
        read_text(content, field)


def test_data_set_directory_yields_its_data_and_partition_columns(tmp_path):
    table = pa.table({"text": ["a", "b", "c"], "city": ["New York", "Oslo", None]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["city"])
    (tmp_path / "_temporary").mkdir()
    pq.write_table(table, tmp_path / "_temporary" / "0.parquet")
    for name in "README.md", "_metadata", "_SUCCESS", "dataset_info.json":
        (tmp_path / name).write_text("not a table")
    assert read_file(tmp_path, ["text", "city"]) == ["a New York", "b Oslo", "c "]
    assert read_file(tmp_path, "city", where="city=Oslo") == ["Oslo"]
    assert read_file(tmp_path / "_temporary" / "0.parquet") == ["a", "b", "c"]


@pytest.mark.parametrize("format", FORMATS)
def test_evaluation_pairs_are_read_from_every_format(read_rows, tmp_path, format):
    read_rows(format, [{"score": 7.5, "word1": "cat", "word2": "hot dog"}] * 2, "word1")
    assert read_questions(tmp_path / "table", "utf-8").pairs == [("cat", "hot dog", 7.5)] * 2


def test_arrow_stream_is_read(tmp_path):
    table = pa.table({"text": ["a", None, "b"]})
    with pa.ipc.new_stream(tmp_path / "table", table.schema) as writer:
        writer.write_table(table)
    assert read_file(tmp_path / "table") == ["a", "", "b"]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    ("where", "expected_texts"),
    [
        ("year<1914", "ab"),
        ("Year >= 1913.5", "c"),
        (["year>900", "party != 'Whig party'"], "c"),
        ("party==Whig party", "b"),
        ("date<=2024-01", "ab"),
        ("date=2024-01-31", "b"),
        (f"id={2**62 + 1}", "b"),
        ("is_new=true", "ac"),
    ],
)
def test_where_selects_rows(read_rows, caplog, format, where, expected_texts):
    caplog.set_level(logging.INFO)
    columns = {
        "text": "abcd",
        "year": [800, 1913, 1914, None],
        "party": ["None", "Whig party", "Tory", ""],
        "date": ["2023-12-01", "2024-01-31T09:30", "2024-02-01", None],
        "id": range(2**62, 2**62 + 4),
        "is_new": [True, False] * 2,
    }
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    assert read_rows(format, rows, where=where) == list(expected_texts)
    assert f"selected {len(expected_texts)} of 4 rows" in caplog.text


@pytest.mark.parametrize("where", ["year", "1900<year<1914", "=5"])
def test_malformed_condition_is_rejected(where):
    with pytest.raises(SettingError, match="--where must be"):
        SourceSettings(field="text", where=where)


@pytest.mark.parametrize(
    "values",
    [
        ["21-07-2024", "01-08-2024", "02-01-2025"],
        ["12/1/2010 8:26", "12/1/2010 10:03", "12/13/2010 12:10 AM", "12/13/2010 12:05 PM"],
        ["09:30:00 +0900", "01:00:00 +0000", "00:15:00 -01:00"],
        ["2024-10-27 01:50 BST", "2024-10-27 01:10 GMT", "2024-10-27 02:20 BST"],
        ["2024-11-03 01:50 EDT", "2024-11-03 01:10 EST"],
        [str(2**64 - 3), str(2**64 - 2), str(2**64 - 1)],
    ],
)
def test_order_by_uses_interpretation_that_fits_column(read_text, values):
    rows = [f"1,{index},{value}\n" for index, value in enumerate(values)]
    records = read_text("user,text,at\n" + "".join(rows[::-1]), group_by="user", order_by="at")
    assert records == [" ".join(map(str, range(len(values))))]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["01-02-2024", "02-01-2024"], "line 2: .*both day first and month first"),
        (["21-07-2024", "07-21-2024"], "neither all day first nor all month first"),
        (["02:10 BST", "02:10 IST"], r"line 3: .*mixes time zones \(UTC and IST\)"),
        (["5", "2024-01-01"], r"line 3: .*\(a number and a date\)"),
    ],
)
def test_order_by_rejects_column_without_one_interpretation(read_text, values, message):
    rows = "".join(f"1,a,{value}\n" for value in values)
    with pytest.raises(TableError, match=message):
        read_text("user,text,at\n" + rows, group_by="user", order_by="at")


def test_reading_tables_does_not_import_pandas(tmp_path):
    frame = pd.DataFrame({"text": ["a b", None]})
    frame.to_csv(tmp_path / "a")
    frame.to_json(tmp_path / "b", orient="records", lines=True)
    frame.to_parquet(tmp_path / "c")
    program = f"""import sys
from fastw2v.config.corpus import SourceSettings
from fastw2v.corpus.sources.records import read_records
print(*read_records([{str(tmp_path)!r}], SourceSettings(field="text")), "pandas" in sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output == "['a b', ''] " * 3 + "False\n"
