"""Candidate filters, labels, and the hit rate on baskets."""

import json
from pathlib import Path

import numpy as np
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.cli.shared import session
from fastw2v.errors import FormatError, SettingError
from fastw2v.model.info import ModelInfo
from fastw2v.queries.normalized_matrix import NormalizedMatrix

ITEM_COUNT = 300
WORDS = [str(1000 + row) for row in range(ITEM_COUNT)]
MATRIX = np.random.default_rng(0).normal(size=(ITEM_COUNT, 6)).astype(np.float32)
UNIT_VECTORS = MATRIX / np.linalg.norm(MATRIX, axis=1, keepdims=True)
DESCENDING_COUNTS = np.arange(ITEM_COUNT, 0, -1)
SHUFFLED_COUNTS = np.random.default_rng(1).permutation(DESCENDING_COUNTS)
LABELS = {"1000": "Milk, whole", "1001": '12" pizza', "1002": "緑茶"}


def build_vectors(counts=SHUFFLED_COUNTS, words=WORDS, **settings):
    return Vectors(words, MATRIX, ModelInfo("1", settings, "", int(counts.sum()), [], counts))


def rank_rows(scores, allowed, excluded_rows, top):
    return [
        row for row in np.argsort(-scores).tolist() if allowed[row] and row not in excluded_rows
    ][:top]


@pytest.fixture
def model(workdir):
    build_vectors(delimiter=",").save("vectors.bin")
    return fastw2v.load("vectors.bin")


@pytest.mark.parametrize("counts", [DESCENDING_COUNTS, SHUFFLED_COUNTS])
@pytest.mark.parametrize("min_count, step", [(100, None), (298, None), (None, 2), (50, 9)])
def test_candidate_filters_restrict_results_but_not_queries(counts, min_count, step):
    vectors, rows = build_vectors(counts), range(0, ITEM_COUNT, 23)
    vectors._resolver.matrix = NormalizedMatrix(MATRIX, tile_size=256)
    allowed = (counts >= (min_count or 0)) & (np.arange(ITEM_COUNT) % (step or 1) == 0)
    among = step and [*map(int, WORDS[::step]), "unknown"]
    filters = {"min_count": min_count, "among": among}
    expected = [
        [WORDS[r] for r in rank_rows(UNIT_VECTORS @ UNIT_VECTORS[row], allowed, [row], 7)]
        for row in rows
    ]
    for _ in range(2):  # without and with cached norms
        single_results = [vectors.similar(WORDS[row], 7, **filters) for row in rows]
        assert [[word for word, _ in result] for result in single_results] == expected
        assert vectors.similar_many([WORDS[row] for row in rows], 7, **filters) == single_results
        vectors.similar(WORDS[0])
    for method in ("add", "mul"):
        unfiltered = vectors.analogy(1000, 1018, 1299, ITEM_COUNT, method=method)
        filtered = [result for result in unfiltered if allowed[WORDS.index(result[0])]]
        assert vectors.analogy(1000, 1018, 1299, 7, method=method, **filters) == filtered[:7]


def test_candidate_cache_detects_mutated_list():
    vectors, among = build_vectors(), ["1001"]
    assert len(vectors.similar(1000, among=among)) == 1
    among.append("1002")
    assert len(vectors.similar(1000, among=among)) == 2


def test_similar_rejects_filters_that_leave_no_candidates():
    with pytest.raises(SettingError, match="needs the words' counts"):
        Vectors(WORDS, MATRIX).similar(1000, min_count=2)
    with pytest.raises(SettingError, match="highest count is 300"):
        build_vectors().similar(1000, min_count=301)
    with pytest.raises(SettingError, match="none of the words"):
        build_vectors().similar(1000, among=[])


@pytest.mark.parametrize(
    "text",
    [
        '1000\tMilk, whole\n1001\t12" pizza\n1002\t緑茶\n7\t"Big" cheese',
        '\ufeffid,name\r\n1000,"Milk, whole"\r\n\r\n1001, "12"" pizza"\r\n1002,緑茶\r\n1003,\r\n',
        '1001.0,12" pizza\n1000.0,Milk, whole\n1002.0,緑茶\n',
        'Stock\nid;shop;Product Name\n1000;A;Milk, whole\n1001;B;12" pizza\n1002;A;緑茶\n',
        '1000|1.5|Milk, whole|7\n1001|2|12" pizza|8\n1002|3|緑茶|9\n',
        ',kind,sku\n1005,"Milk,\nwhole",1000\n1006,12" pizza,1001\n1007,緑茶,1002\n',
        '{"id":1000,"title":"Milk, whole"}\n{"id":1001,"title":"12\\" pizza"}\n'
        '{"id":1002,"title":"緑茶","tags":[]}\n',
        '1000 Milk, whole\n1001 12" pizza\n1002 緑茶\n',
    ],
)
def test_labels_parses_common_table_formats(workdir, text):
    Path("names").write_bytes(text.encode())
    assert build_vectors().labels("names") == LABELS


def test_labels_reads_named_parquet_column(workdir):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"id": [1000, 1001, 1002], "shop": list("abc"), "kind": list(LABELS.values())}
    parquet.write_table(pyarrow.table(columns), "names")
    assert build_vectors().labels("names", label_field="kind") == LABELS


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"1,a\n2,b\n", "none of the ids"),
        (b"1000\n1001\n", "has no names"),
        (b'1000,a\n1001,"b\n1002,c\n', "line 2: .*unclosed quote"),
        (b"id,department,price\n1000,Dairy,1.5\n", "--label-field.\n.*'department', 'price'"),
        (b"id,price\n1000,1.5\n", "--label-field"),
        (b"1000,caf\xe9\n", "--table-encoding"),
    ],
)
def test_labels_rejects_malformed_file(workdir, content, message):
    Path("names").write_bytes(content)
    with pytest.raises(FormatError, match=message):
        build_vectors().labels("names")


def test_among_preserves_commas_in_plain_list(workdir):
    Path("list").write_text("Crosby, Stills\nEarth, Wind\n")
    vectors = Vectors(["Crosby,_Stills", "Earth,_Wind", "Crosby", "a"], MATRIX[:4])
    assert dict(vectors.similar("a", among="list")).keys() == {"Crosby,_Stills", "Earth,_Wind"}


def test_commands_print_labels_and_filter_results(invoke_cli, model, monkeypatch):
    Path("names").write_text("1000\tmilk\n1001\ttea\x1b[2J\n")
    Path("stock").write_text("id,left\n1001,3\n1004,1\n")
    options = "--labels", "names", "--among", "stock"
    rows = [line.split("\t") for line in invoke_cli("similar", 1000, *options).stdout.splitlines()]
    assert {row[1]: row[3] for row in rows} == {"1001": "tea\\x1b[2J", "1004": ""}
    response = json.loads(invoke_cli("analogy", 1000, 1002, 1003, *options, "--json").stdout)
    assert response["labels"] == {"1000": "milk"}
    assert {r["word"]: r["label"] for r in response["results"]} == {
        "1001": "tea\x1b[2J",
        "1004": None,
    }
    lines = invoke_cli("similar", 1000, "--min-count", 300).stdout.splitlines()
    assert [line.split()[1] for line in lines] == [WORDS[SHUFFLED_COUNTS.argmax()]]
    assert invoke_cli("similar", "--among", "-", input="1001\n").exit_code == 2
    assert invoke_cli("plot", 1000, 1002, "--labels", "names", "-o", "plot.svg").exit_code == 0
    assert ">1000 milk<" in Path("plot.svg").read_text()
    monkeypatch.setattr(session, "is_stdout_terminal", lambda: True)
    terminal_output = invoke_cli("similar", 1000, *options).stdout
    assert terminal_output.startswith("1000  (milk)\n") and "  tea\\x1b[2J\n" in terminal_output


@pytest.fixture
def baskets():
    rng = np.random.default_rng(2)
    neighbor_rows = np.argsort(-UNIT_VECTORS @ UNIT_VECTORS.T)[:, :40]
    return [sorted(rng.choice(rows, rng.integers(2, 7), False).tolist()) for rows in neighbor_rows]


@pytest.mark.parametrize("min_count", [None, 150])
def test_hit_rate_matches_numpy(baskets, min_count):
    allowed, hits, popular_hits = np.greater_equal(SHUFFLED_COUNTS, min_count or 0), 0, 0
    indices = np.random.default_rng(5).integers(list(map(len, baskets)))
    for basket, index in zip(baskets, indices, strict=True):
        context_rows = np.delete(basket, index)
        hits += basket[index] in rank_rows(
            UNIT_VECTORS @ UNIT_VECTORS[context_rows].mean(axis=0), allowed, context_rows, 20
        )
        popular_hits += basket[index] in rank_rows(SHUFFLED_COUNTS, allowed, context_rows, 20)
    item_lists = [[*(WORDS[row] for row in basket * 2), "unknown"] for basket in baskets]
    item_lists += [[], ["1000", "unknown"]]
    score = build_vectors().evaluate(baskets=item_lists, top=20, seed=5, min_count=min_count)
    assert (score.hits, score.popular_hits) == (hits, popular_hits) and hits > popular_hits > 0
    assert (score.covered, score.total, score.hit_rate) == (
        ITEM_COUNT,
        ITEM_COUNT + 1,
        hits / ITEM_COUNT,
    )


@pytest.mark.parametrize(
    "training_settings, file, options",
    [
        ({"delimiter": ",", "lowercase": True}, "lines", []),
        ({"delimiter": "|", "lowercase": True}, "lines", ["--delimiter", ","]),
        ({"delimiter": ","}, "long", ["--field", "item", "--group-by", "order"]),
        ({"field": "item", "group_by": "order"}, "long", []),
        ({"field": "item", "group_by": "order"}, "lines", []),
    ],
)
def test_evaluate_tokenizes_baskets_with_training_settings(
    invoke_cli, baskets, training_settings, file, options
):
    if file == "long":
        pytest.importorskip("duckdb")
    vectors = build_vectors(words=[f"item_{word}" for word in WORDS], **training_settings)
    vectors.save("vectors.bin")
    items = [[f"Item {WORDS[row]}" for row in basket] for basket in baskets]
    Path("lines").write_text("\n".join(map(",".join, items)))
    rows = [f"{number},{item}" for number, basket in enumerate(items) for item in basket]
    Path("long").write_text("\n".join(["order,item", *rows]))
    expected = vectors.evaluate(baskets=items, top=5)
    response = json.loads(
        invoke_cli("evaluate", "--baskets", file, "-n", 5, "--json", *options).stdout
    )
    assert (response["kind"], response["covered"]) == ("baskets", ITEM_COUNT)
    assert response["hit_rate"] == expected.hit_rate > response["popular_hit_rate"]


def test_evaluate_rejects_inapplicable_options(invoke_cli, model):
    Path("spaced").write_text("1000 1001\n")
    result = invoke_cli("evaluate", "--baskets", "spaced")
    assert result.exit_code == 1 and "--delimiter" in result.stderr
    assert "--seed needs --baskets" in invoke_cli("evaluate", "spaced", "--seed", 2).stderr
    assert (
        "--method is for" in invoke_cli("evaluate", "--baskets", "spaced", "--method", "mul").stderr
    )
    assert invoke_cli("evaluate").exit_code == 2
