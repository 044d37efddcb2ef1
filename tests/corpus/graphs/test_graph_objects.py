"""Graphs given as Python objects, checked against the expected transition probabilities."""

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from edges import TRIANGLE, WEIGHTED, compute_probabilities, parse_edges, read_probabilities
from scipy import sparse

import fastw2v
from fastw2v.errors import CorpusError, SettingError


def test_reader_accepts_rows_arrays_and_sparse_matrices():
    rows = [(int(a), int(b), weight) for (a, b), weight in WEIGHTED.items()]
    array = np.array(rows)
    matrix = sparse.csr_array((array[:, 2], array[:, :2].T.astype(int)))
    for edges in rows, iter(rows), array, pd.DataFrame(rows), matrix, sparse.lil_matrix(matrix):
        assert read_probabilities(edges) == compute_probabilities(WEIGHTED)
    for edges in list(TRIANGLE), np.array(list(TRIANGLE)), array[:, :2].astype(np.uint8):
        assert read_probabilities(edges) == compute_probabilities(TRIANGLE)
    large = pd.DataFrame([(2**60 + 1, 2**60, 0.5)])
    assert list(read_probabilities(large)) == [(str(2**60 + 1), str(2**60))]


def test_symmetric_matrix_edges_are_not_duplicated():
    probabilities = read_probabilities(sparse.csr_array([[1, 1], [1, 0]]), directed=False)
    assert probabilities == compute_probabilities({("0", "0"): 1, ("0", "1"): 1, ("1", "0"): 1})


@pytest.mark.parametrize(
    "edges, message",
    [
        ([(1, 2, 1), (2, 3, -1)], "row 1: .* not -1"),
        ([(1, 2, 1), (2, 3, None)], "row 1: .* not None"),
        ([(1, 2, 1), (2, 3)], "all pairs"),
        ([("a", "")], "name must have"),
        (np.array([[1.5, 2]]), "not 1.5"),
        (np.ones((4, 4)), "sparse matrix"),
        (sparse.csr_array([[0, -1], [1, 0]]), r"entry \(0, 1\)"),
        (nx.Graph([(1, "1")]), "2 nodes are named '1'"),
        (nx.Graph([(1, 2, {"weight": -1})]), "not -1"),
        (pd.DataFrame({"user": [1, 2], "item": [2, 3]}), "--bipartite"),
    ],
)
def test_invalid_edge_objects_are_rejected(edges, message):
    with pytest.raises(CorpusError, match=message):
        read_probabilities(edges)


@pytest.mark.parametrize("weight", ["weight", None])
@pytest.mark.parametrize(
    "graph",
    [
        nx.les_miserables_graph(),
        nx.grid_2d_graph(3, 4),
        nx.MultiGraph([(1, 2), (1, 2), (1, 1), (1, 3, {"weight": 5})]),
        nx.MultiDiGraph([("a b", "c"), ("a b", "c"), ("c", "d", {"weight": 0.5}), ("c", "c")]),
    ],
)
def test_networkx_graph_matches_its_adjacency_matrix(graph, weight):
    names, matrix = list(map(str, graph)), nx.to_scipy_sparse_array(graph, weight=weight).todok()
    expected = compute_probabilities({(names[i], names[j]): w for (i, j), w in matrix.items()})
    for directed in False, True:
        assert read_probabilities(graph, directed, weight=None if weight else "none") == expected


def test_networkx_edge_views_give_edges_and_weights():
    graph = nx.MultiDiGraph([(1, 2), (1, 2), (1, 3, {"weight": 5, "load": 3})])
    for edges in graph.edges, graph.edges(data=True):
        assert read_probabilities(edges) == parse_edges("1>2=2 1>3=5")
        assert read_probabilities(edges, weight="load") == parse_edges("1>2=2 1>3=3")
    assert read_probabilities(nx.Graph([((0, 0), (0, 1))]).edges) == {("(0, 0)", "(0, 1)"): 1}


def test_train_gives_every_networkx_node_a_vector():
    graph = nx.grid_2d_graph(3, 4)
    graph.add_node("isolated")
    assert set(fastw2v.train(graph, graph=True, walks=1, dim=8)) == set(map(str, graph))
    with pytest.raises(CorpusError, match="graph=True"):
        fastw2v.train(graph)


@pytest.mark.parametrize("create_table", [pd.DataFrame, pa.table])
def test_data_frame_columns_are_selected_by_name(create_table):
    table = create_table({"time": [0, 4], "to": ["b", "c"], "from": ["a", "a"], "n": [3, 1]})
    assert read_probabilities(table) == parse_edges("a>b a>c")
    assert read_probabilities(table, weight="n") == parse_edges("a>b=3 a>c")
    probabilities = read_probabilities(table, source="from", target=1, bipartite=True, weight="n")
    assert probabilities == parse_edges("from:a>time:0=3 from:a>time:4")
    with pytest.raises(CorpusError, match=r"no column 'cost'.\n.* 'time', 'to'"):
        read_probabilities(table, weight="cost")
    with pytest.raises(SettingError, match="--where"):
        read_probabilities(table, where="n>1")


def test_rectangular_matrix_is_bipartite():
    matrix = sparse.csr_array([[1, 3]])
    assert read_probabilities(matrix) == parse_edges("left:0>right:0 left:0>right:1=3")
    with pytest.raises(CorpusError, match="square"):
        read_probabilities(matrix, bipartite=False)
