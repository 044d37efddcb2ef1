"""Edge list formats, checked against the expected transition probabilities."""

import gzip
import logging

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from edges import TRIANGLE, WEIGHTED, compute_probabilities, parse_edges, read_probabilities
from scipy import io, sparse

from fastw2v.config.corpus import TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.reader import read_edges
from fastw2v.errors import CorpusError
from fastw2v.progress import ignore_progress


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="edges.txt"):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


@pytest.mark.parametrize("weights", [TRIANGLE, WEIGHTED])
@pytest.mark.parametrize("delimiter", ["\t", ",", ", ", ";", " ", "   "])
@pytest.mark.parametrize(
    "preamble",
    ["", "\ufeff", "# 3 nodes, 4 edges\n% a\tb\n\n", "source|target|w\n", "fan|idol|count\n"],
)
def test_reader_detects_delimiter_and_header(write_file, weights, delimiter, preamble):
    field_count = 2 if weights is TRIANGLE else 3
    lines = [delimiter.join([*edge, str(weight)][:field_count]) for edge, weight in weights.items()]
    lines.insert(2, "#1 3")
    text = delimiter.join(
        preamble.rstrip("\n").split("|")[:field_count]
    ) + "\n" * preamble.endswith("\n")
    assert read_probabilities(write_file(text + "\r\n".join(lines))) == compute_probabilities(
        weights
    )


@pytest.mark.parametrize(
    "text, weights",
    [
        ("New York,Paris\nParis,Rome\n", {("New_York", "Paris"): 1, ("Paris", "Rome"): 1}),
        ('"from","to"\n"Lee, A",b\n', {("Lee,_A", "b"): 1}),
        ('"a b" "c"\n', {("a_b", "c"): 1}),
        ("a,b\tc\n", {("a,b", "c"): 1}),
        ("1\t2\n2 3  # why\n", {("1", "2"): 1, ("2", "3"): 1}),
        ("node1 node2\nnode3 node4\n", {("node1", "node2"): 1, ("node3", "node4"): 1}),
        ("node1 node2\nann bo\n", {("ann", "bo"): 1}),
        ("from,to\na,b\nfrom,to\na,c\n", {("a", "b"): 1, ("a", "c"): 1}),
        ("# tags\n#a #b\n#b #c\n", {("#a", "#b"): 1, ("#b", "#c"): 1}),
        ("0 1 {}\n0 2 {}\n", {("0", "1"): 1, ("0", "2"): 1}),
        ("0 1 {'weight': 3}\n0 2 {'weight': 1e0}\n", {("0", "1"): 3, ("0", "2"): 1}),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n", {("1", "2"): 1}),
        ("a b 1e308\na c 1e308\na b 1e308\na d 0\n", {("a", "b"): 2, ("a", "c"): 1}),
    ],
)
def test_reader_parses_names_headers_and_comments(write_file, text, weights):
    assert read_probabilities(write_file(text)) == compute_probabilities(weights)


def test_duplicate_edges_are_summed_and_self_loop_counts_once(write_file):
    probabilities = read_probabilities(write_file("a b\nb a\na a\na c\n"), directed=False)
    weights = {"ab": 2, "aa": 1, "ac": 1, "ba": 2, "ca": 1}
    assert probabilities == compute_probabilities(
        {tuple(edge): weight for edge, weight in weights.items()}
    )


def test_reader_combines_blocks_and_files(write_file):
    rows = np.random.default_rng(0).integers(1, 30, (200_000, 3))
    matrix = sparse.coo_array((rows[:, 2], rows[:, :2].T)).todok()
    lines = [f"{a},{b},{weight}\n" for a, b, weight in rows.tolist()]
    first = write_file("#" * 70_000 + "\nu,v,w\n" + "".join(lines[:150_000]))
    second = write_file(gzip.compress("".join(lines[150_000:]).replace(",", " ").encode()), "more")
    assert read_probabilities([first, second]) == compute_probabilities(
        {(str(a), str(b)): w for (a, b), w in matrix.items()}
    )
    with pytest.raises(CorpusError, match=r"edges.txt, line 200,?001: .* not '-1'"):
        read_probabilities(write_file("".join(lines) + "1,2,-1\n"))
    with pytest.raises(CorpusError, match=r"more has weights and \S+ has none"):
        read_probabilities([second, write_file("1 2\n")])


@pytest.mark.parametrize(
    "text, message",
    [
        ("# note\n\na b 1\nb c -2\n", "line 4: .* not '-2'"),
        ("a,b,1\nb,c,\n", "line 2: the weight is missing"),
        ("source,target,weight\na,b,\n", "line 2: the weight is missing"),
        ("a b\nb c 1\n", "line 1: later rows have 3 values, but this has 2"),
        ("a,\nb,c\nc,d\n", "line 1: later rows have 2 values, but this has 1"),
        ("source,weight\na,1\n", "give --source and --target"),
        ("a b\nb c\nc d 1\n", r"line 3: .*3 values under 2 columns(?s:.*)'a', 'b'"),
        ("a,b,1\nc,,5\n", "line 2: a node is missing; .* --where"),
        ("a,,5\n", "line 1: a node is missing"),
        ("a\tb\t1\nc\t \t5\n", "line 2: a node is missing"),
        ("from,to\n1,2\n2,\\N\n", r"line 3: a node is missing \(\\N\)"),
        ("a,b,1\nb,c,1 20733\n", "line 2: .* not '1 20733'"),
        ("a b 1\nb c 1_000\n", "line 2: .* not '1_000'"),
        pytest.param("1\t2\n" * 300 + "1\t2 5\n", "line 301: .* several numbers", id="late space"),
        ("1 2 3 4 5\n2 1 3\n3 1 2 4\n4 1\n", "adjacency list"),
        ("1 2\n2 1 3\n3 1 2 4\n4 1\n", "adjacency list"),
        ("1 2 3 4\n2 1 3 4\n3 1 2 4\n4 1 2 3\n", "adjacency list"),
        ("1\t2,3,4\n2\t1\n3\t1\n", "adjacency list"),
        ('{"node": 1, "neighbours": [2, 3]}\n', "line 1: .* adjacency list"),
        ("a\nb\n", "has one column.* --delimiter"),
        ("fan,idol,calls\na,b,3\n", "give --source and --target.*\n.* 'fan', 'idol', 'calls'"),
        ("u,v,in_weight,out_weight\n1,2,3,4\n", "several columns .* --weight"),
        ("%%MatrixMarket matrix array real general\n2 2\n1\n", "line 2: .* coordinate"),
        ("a b NA\nc d 1\n", "line 1: .* not 'NA'"),
        ("a b x\nb c 1\n", "line 1: .* not 'x'; .* --weight none.\n.* 1 to 3"),
        ("a b 1\nb c nan\n", "line 2: .* not 'nan'"),
        ("a b 1\nb c inf\n", "line 2: .* not 'inf'"),
        ("a b\nc\n", "line 2: .*1 values? under 2"),
        ("1 2 3 4\n", "give --source and --target.*\n.* 1 to 4"),
        pytest.param("a b\nb " + "c" * 1001, "line 2: .* 1,000 bytes", id="long name"),
        ("", "no edges"),
        ("source,target\n", "no edges"),
        ("a b 0\n", "no edges of any weight"),
    ],
)
def test_malformed_lines_are_rejected(write_file, text, message):
    with pytest.raises(CorpusError, match=message):
        read_probabilities(write_file(text))


@pytest.mark.parametrize(
    "text, options, expected",
    [
        ("Source,Target,Type,Weight\na,b,Directed,3\na,c,Directed,1\n", {}, "a>b=3 a>c"),
        (",source,target\n0,7,8\n1,7,9\n", {}, "7>8 7>9"),
        (",fan,idol,weight\n0,a,b,3\n1,a,c,1\n", {}, "a>b=3 a>c"),
        (",0,1\n0,a,b\n1,a,c\n", {}, "a>b a>c"),
        ("0,1\na,b\na,c\n", {}, "a>b a>c"),
        ("id,u,v\n0,5,6\n1,5,7\n", {}, "5>6 5>7"),
        ("id,source,target\ne0,a,b\n", {}, "a>b"),
        ("hero1,hero2\nIRON MAN,THOR\nTHOR,LOKI\n", {}, "IRON_MAN>THOR THOR>LOKI"),
        ("head\trelation\ttail\na\tlikes\tb\n", {}, "a>b"),
        ("target,source\na,b\n", {}, "b>a"),
        ("src,dst,timestamp\n1,2,0\n1,3,50\n", {}, "1>2 1>3"),
        ("src,dst,time\n1,2,10\n1,3,50\n", {"weight": "TIME"}, "1>2 1>3=5"),
        ("u,v,weight\n1,2,0\n1,3,50\n", {"weight": "none"}, "1>2 1>3"),
        ("fan,idol,calls\na,b,3\na,c,1\n", {"weight": "calls"}, "a>b=3 a>c"),
        ("x,fan,idol\n1,a,b\n", {"source": "idol", "target": "Fan"}, "b>a"),
        ("fan,idol\na,b\n", {"source": "idol"}, "b>a"),
        ("fan,idol\na,b\n", {"header": True}, "a>b"),
        ("from,to\na,b\n", {"header": False}, "from>to a>b"),
        ("9 a b 3\n9 a c 1\n", {"source": 2, "target": 3, "weight": 4}, "a>b=3 a>c"),
        ("1::2::3::99\n1::3::1::98\n", {"weight": 3}, "1>2=3 1>3"),
        ("u,v,year\n1,2,1900\n1,3,1950\n", {"where": "year<1914"}, "1>2"),
        ("a b 1\na c -1\n", {"where": "3>0"}, "a>b"),
        ("u;v;weight\n1;2;0,5\n1;3;1\n", {}, "1>2=0.5 1>3"),
        ("u,v\n1,2.0\n2,3.0\n", {}, "1>2 2>3"),
        ("1.0 1.5\n1.5 2\n", {}, "1.0>1.5 1.5>2"),
        ("NA,ZA\nZA,BW\n", {}, "NA>ZA ZA>BW"),
        ("root 1\n1 2\n2 3\n", {}, "root>1 1>2 2>3"),
        ("a,b,\nb,c,\n,,\n", {}, "a>b b>c"),
        ("a\t\tb\nb\t\tc\n", {}, "a>b b>c"),
        ("Follows\n\nfrom,to\na,b\n", {}, "a>b"),
        ("from,to\na,b\n\ufefffrom,to\na,c\n", {}, "a>b a>c"),
        ("É Ab\nE\u0301 aC\n", {"lowercase": True, "normalize": "nfc"}, "é>ab é>ac"),
        (b"a\xff b\xfe\n", {"encoding_errors": "surrogateescape"}, "a\udcff>b\udcfe"),
        ("1\t2 5\n1\t3 1\n", {}, "1>2=5 1>3"),
        ("% asym positive\n1\t2\t1 20733\n1\t3\t4 20734\n", {}, "1>2 1>3=4"),
        ("% sym unweighted\n1 2\n", {}, "1>2 2>1"),
        ("東京\u3000大阪\n大阪\u3000奈良\n", {}, "東京>大阪 大阪>奈良"),
        ("std::map tree\nsp|P1 sp|P2\n", {}, "std::map>tree sp|P1>sp|P2"),
        ("Gene::1,Gene::2\n", {}, "Gene::1>Gene::2"),
        ("a | b\nb | c\n", {}, "a>b b>c"),
        ('"Lee, A" "Li, B"\n', {}, "Lee,_A>Li,_B"),
        ("020 79\t030 12\n", {}, "020_79>030_12"),
        ("7 07\n07 0\n", {}, "7>07 07>0"),
        ("a|b c\n", {"delimiter": "|"}, "a>b_c"),
        ("% bip unweighted\n% 2 2 2\n1 1\n2 1\n", {}, "left:1>right:1 left:2>right:1"),
        ("% bip unweighted\n1 2\n", {"bipartite": False}, "1>2"),
        ("user_id,item_id\n1,2\n2,1\n", {"bipartite": False}, "1>2 2>1"),
        ("user_id,item_id\n1,7\n2,8\n", {}, "1>7 2>8"),
        ("user_id,friend_id\n1,2\n2,1\n", {}, "1>2 2>1"),
        ("User Id,item\n1,1\n", {"bipartite": True}, "User_Id:1>item:1"),
        ("%C3%85land\tFinland\nFinland\t%C3%85land\n", {}, "%C3%85land>Finland Finland>%C3%85land"),
        ("#python,ann\nbo,cy\n#one cell\n# a,b\n", {}, "#python>ann bo>cy"),
        ("#made by hand\n#python ann 2\nbo cy 1\n", {}, "#python>ann bo>cy"),
        ("#source target\nann bo\n", {}, "ann>bo"),
        ("Apt # 4,Main St # 2\na,b\n", {}, "Apt_#_4>Main_St_#_2 a>b"),
        ("a b # why\nb c\n", {}, "a>b b>c"),
        ("a,b,3 # why\na,c,1\n", {}, "a>b=3 a>c"),
        ("%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1\n", {}, "1>2 2>1"),
        ('{"a": {"id": 1}, "b": {"id": 2}}\n', {"source": "a.id", "target": "b.id"}, "1>2"),
    ],
)
def test_reader_selects_columns_and_keeps_names(write_file, text, options, expected):
    assert read_probabilities(write_file(text), **options) == parse_edges(expected)


@pytest.mark.parametrize("nodes", [[3, 0, 7], [-1, 2**40, 5], ["a", "b", "c"], [1.0, 2.0, 3.0]])
@pytest.mark.parametrize("method", ["to_csv", "to_json", "to_parquet"])
def test_table_formats_give_same_graph(tmp_path, method, nodes):
    first, second, third = nodes
    frame = pd.DataFrame(
        {"weight": [3, 1, 2], "dst": [second, third, first], "src": [first, first, third]},
        index=[5, 9, 2],
    )
    keywords = {"orient": "records", "lines": True} if method == "to_json" else {}
    getattr(frame, method)(tmp_path / "edges", **keywords)
    # In CSV, a name keeps its `.0` unless other names have none.
    a, b, c = (str(node).removesuffix(".0" * (method != "to_csv")) for node in nodes)
    assert read_probabilities(tmp_path / "edges") == parse_edges(f"{a}>{b}=3 {a}>{c} {c}>{a}")


def test_missing_node_in_parquet_is_located(tmp_path):
    pd.DataFrame({"u": [1, 2], "v": pd.array([2, None], "Int64")}).to_parquet(tmp_path / "edges")
    with pytest.raises(CorpusError, match="edges, record 2: a node is missing"):
        read_probabilities(tmp_path / "edges")


@pytest.mark.parametrize("delimiter", [" ", ",", "\t"])
def test_reader_parses_networkx_attributes(tmp_path, delimiter):
    graph = nx.DiGraph()
    graph.add_edge(0, 1, weight=2, color="dark, red", load=1)
    graph.add_edge(0, 2, weight=np.float64(0.5))
    graph.add_edge(0, 3, label="'weight': 9", nested={"weight": 7}, load=np.int64(4))
    graph.add_edge(0, 4)
    nx.write_edgelist(graph, path := tmp_path / "edges", delimiter=delimiter)
    assert read_probabilities(path) == parse_edges("0>1=2 0>2=0.5 0>3 0>4")
    assert read_probabilities(path, weight="load") == parse_edges("0>1 0>2 0>3=4 0>4")
    assert read_probabilities(path, weight="none") == parse_edges("0>1 0>2 0>3 0>4")
    with pytest.raises(CorpusError, match="no edge has the attribute"):
        read_probabilities(path, weight="cost")


@pytest.mark.parametrize(
    "rows, symmetry, expected",
    [
        ([[1, 2], [2, 0]], "symmetric", "1>1 1>2=2 2>1"),
        ([[1, 0, 3]], "general", "left:1>right:1 left:1>right:3=3"),
    ],
)
def test_reader_parses_matrix_market(tmp_path, rows, symmetry, expected):
    io.mmwrite(path := tmp_path / "edges.mtx", sparse.coo_array(rows), symmetry=symmetry)
    assert read_probabilities(path) == parse_edges(expected)


@pytest.mark.parametrize("names", ["user_id,item_id", "userId,movieId,rating,timestamp"])
def test_overlapping_ids_of_different_types_need_an_option(write_file, names):
    suffix = ",5,99" * (names.count(",") > 1)
    with pytest.raises(CorpusError, match=r"'2' is in both .* --bipartite .* --no-bipartite"):
        read_probabilities(write_file(f"{names}\n1,2{suffix}\n2,3{suffix}\n"))


@pytest.mark.parametrize(
    "text, message",
    [
        (
            "1 2 0\n1 3 1700000000\n",
            "weights from 0 to 1700000000; to ignore it, give --weight none",
        ),
        ("# a\n% b\n1 2\n#1 3\n", "skipped 3 comment lines"),
        ("a,b\n,\n", "skipped 1 empty line"),
        ("id,u,v\n0,1,2\n", "--source 'u' --target 'v'"),
        ("u,v,calls\n0,1,2\n", "'calls' is not read as weights"),
        ("fan,idol\nann,bo\n", "reading 'fan idol' as an edge; if not, give --header"),
        ("NA,ZA\n", "'NA' is read as a node"),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 3\n1 2\n", "declares 3 entries"),
    ],
)
def test_reader_logs_its_interpretation(write_file, caplog, text, message):
    with caplog.at_level(logging.INFO, "fastw2v"):
        read_probabilities(write_file(text))
    assert message in caplog.text


def test_node_ids_follow_first_occurrence_across_batches(write_file):
    """Resuming needs this order, whether a batch is looked up by number or hashed by name."""
    rows = np.random.default_rng(0).integers(90_000, size=(150_000, 2)).astype(str).tolist()
    rows[70_000][1] = "name"
    path = write_file("target,source\n" + "".join(f"{a},{b}\n" for a, b in rows))
    edges, table, _ = read_edges(path, TextSettings(), EdgeSettings(), ignore_progress)
    names = list(table.iter_words(table.create_token_mask()))
    assert names == list(dict.fromkeys(node for row in rows for node in row))
    assert np.array(names)[edges.pairs - 1].tolist() == rows
