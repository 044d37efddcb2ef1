"""Column types that older releases of pyarrow and DuckDB could not convert."""

import uuid

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpora import compute_expected_corpus, read_unvalidated_corpus

OPTIONS = {"field": "item", "group_by": "user", "order_by": "time"}


@pytest.mark.parametrize("zone", ["+09:00", "-03:30", "UTC"])
def test_parquet_timestamps_with_a_utc_offset_order_rows(tmp_path, zone):
    times = pa.array([1_700_000_002, 1_700_000_000, 1_700_000_001], pa.timestamp("s", zone))
    pq.write_table(pa.table({"user": [1] * 3, "item": [*"cab"], "time": times}), tmp_path / "table")
    assert read_unvalidated_corpus(tmp_path / "table", **OPTIONS) == compute_expected_corpus(
        [[*"abc"]]
    )


def test_iso_timestamps_without_seconds_are_ordered_in_utc(tmp_path):
    rows = ["c,2024-01-05T09:30Z", "a,2024-01-05T18:00+09:00", "b,2024-01-05T09:15:30.5Z"]
    (tmp_path / "table").write_text("user,item,time\n" + "".join(f"1,{row}\n" for row in rows))
    assert read_unvalidated_corpus(tmp_path / "table", **OPTIONS) == compute_expected_corpus(
        [[*"abc"]]
    )


def test_parquet_uuids_are_group_keys_and_items(tmp_path):
    a, b, c = (uuid.UUID(int=2**128 - 1 - number) for number in range(3))
    users, items = (
        pa.array([value.bytes for value in values], pa.uuid()) for values in ([a, b, a], [c, a, b])
    )
    pq.write_table(pa.table({"user": users, "item": items, "time": [3, 2, 1]}), tmp_path / "table")
    assert read_unvalidated_corpus(tmp_path / "table", **OPTIONS) == compute_expected_corpus(
        [[str(b), str(c)], [str(a)]]
    )
