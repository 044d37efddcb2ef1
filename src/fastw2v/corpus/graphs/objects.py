"""Reading a graph from a networkx graph, a sparse matrix, a data frame, an array or rows."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastw2v.config.base import format_flag
from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.edge_columns import (
    EdgeColumns,
    select_columns_by_position,
    select_edge_columns,
)
from fastw2v.corpus.graphs.graph import Edges
from fastw2v.corpus.graphs.subgraph import DEFAULT_SIDE_NAMES, Subgraph, find_invalid_weights
from fastw2v.corpus.sources.token_lists import serialize_token_lists
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.errors import CorpusError, SettingError
from fastw2v.tables.base import SAMPLE_ROWS, Header, match_column

log = logging.getLogger(__name__)

_BATCH_ROWS = 1 << 16


def read_graph_object(source: Any, text: TextSettings, settings: EdgeSettings) -> Subgraph:
    _reject_options(text, ("header", "where"), "anything but files")
    if hasattr(source, "is_multigraph"):
        _reject_options(settings, ("source", "target", "bipartite"), "a networkx graph")
        return _read_networkx_graph(source, text, settings)
    if hasattr(source, "tocoo"):
        _reject_options(settings, ("source", "target"), "a sparse matrix")
        return _read_matrix(source, settings)
    return _read_rows(source, text, settings)


def _reject_options(settings: Any, names: Sequence[str], description: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise SettingError(f"{format_flag(name)} does not work with {description}; omit it")


def _read_networkx_graph(graph: Any, text: TextSettings, settings: EdgeSettings) -> Subgraph:
    """Return the edges of `graph` and all of its nodes, each named `str(node)`."""
    names = list(map(str, graph))
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise CorpusError(f"{count} nodes are named {name!r:.60}; relabel all but one")
    table = TokenTable()
    id_by_node = dict(zip(graph, _intern_nodes([names], len(names), table, text), strict=True))
    rows = list(graph.edges(data=True))
    ids = np.fromiter((id_by_node[node] for row in rows for node in row[:2]), np.int32)
    if (is_directed := graph.is_directed()) and not settings.directed:
        log.info("following the edges' directions; pass graph.to_undirected() to ignore them")
    edges = Edges(ids.reshape(-1, 2), _read_attribute_weights([row[2] for row in rows], settings))
    return Subgraph(
        "the graph", edges, table, is_symmetric=not is_directed, is_directed=is_directed
    )


def _read_attribute_weights(
    attributes: Sequence[Mapping[str, Any]], settings: EdgeSettings
) -> np.ndarray | None:
    """Return the weights in each edge's `attributes`. As in networkx, the default is 1."""
    key = settings.weight_column or "weight"
    if not settings.is_unweighted and any(key in mapping for mapping in attributes):
        return _parse_weights(np.fromiter((mapping.get(key, 1) for mapping in attributes), object))
    if settings.weight_column:
        keys = sorted({str(key) for mapping in attributes for key in mapping})
        raise CorpusError(f"no edge has the attribute {key!r} of --weight; they have {keys!r:.200}")
    return None


def _read_matrix(matrix: Any, settings: EdgeSettings) -> Subgraph:
    if settings.weight_column:
        raise SettingError("the weights of a sparse matrix are its entries; --weight must be none")
    is_square = matrix.shape == (matrix.shape[0],) * 2
    if matrix.ndim != 2 or (not is_square and settings.bipartite is False):
        raise CorpusError(f"an adjacency matrix must be square, not of shape {matrix.shape}")
    table, entries = TokenTable(), matrix.tocoo()
    ids = table.intern_words(list(map(str, range(max(matrix.shape)))))
    weights = (entries.data != 0 if settings.is_unweighted else entries.data).astype(np.float64)
    for edge in find_invalid_weights(weights)[:1]:
        location = f"entry ({entries.row[edge]}, {entries.col[edge]})"
        raise _build_weight_error(location, weights[edge])
    is_bipartite = bool(settings.bipartite or not is_square)
    is_symmetric = not is_bipartite and (matrix.tocsr() != matrix.T.tocsr()).nnz == 0
    edges = Edges(np.column_stack([ids[entries.row], ids[entries.col]]), weights)
    return Subgraph("the matrix", edges, table, is_bipartite=is_bipartite, is_directed=is_symmetric)


def _read_rows(source: Any, text: TextSettings, settings: EdgeSettings) -> Subgraph:
    names, cells = _split_columns(source)
    row_count = len(cells[0]) if cells else 0
    sample = [list(map(str, row)) for row in zip(*(c[:SAMPLE_ROWS] for c in cells), strict=True)]
    header = Header(names or [str(index + 1) for index in range(len(cells))], sample, bool(names))
    if not names and len(cells) not in (2, 3) and not (settings.source and settings.target):
        raise CorpusError(
            "edges must be all pairs, or all rows of (source, target, weight); for wider rows give "
            "--source and --target, and give an adjacency matrix as a SciPy sparse matrix"
        )

    def find_column(name: str) -> int:
        if len(indices := match_column(name, header.names)) != 1:
            raise CorpusError(f"the table has no column {name!r}.\n{header.describe_columns()}")
        return indices[0]

    def iter_node_names() -> Iterator[np.ndarray]:
        for start in range(0, row_count, _BATCH_ROWS):
            # A common dtype would round large ids.
            batch = [_format_nodes(cells[i][start : start + _BATCH_ROWS]) for i in columns.nodes]
            yield np.column_stack(batch).ravel()

    if len(cells) == 3 and row_count and all(isinstance(cell, Mapping) for cell in cells[2]):
        weights = _read_attribute_weights(cells[2].tolist(), settings)  # graph.edges(data=True)
        columns = EdgeColumns([0, 1], None, False, DEFAULT_SIDE_NAMES)
    else:
        if text.reader_version == 1:
            settings = select_columns_by_position(settings, len(cells))
        columns = select_edge_columns(header, "the table", settings, find_column)
        weights = None if columns.weight is None else _parse_weights(cells[columns.weight])
    table = TokenTable()
    edges = Edges(
        _intern_nodes(iter_node_names(), 2 * row_count, table, text).reshape(-1, 2), weights
    )
    return Subgraph(
        "the table", edges, table, None, columns.side_names, is_reversed=columns.is_reversed
    )


def _split_columns(source: Any) -> tuple[list[str], list[np.ndarray]]:
    """Return the column names, if there are any, and the columns; none if the rows are ragged."""
    if hasattr(source, "columns"):
        names = list(getattr(source, "column_names", source.columns))
        has_names = all(isinstance(name, str) for name in names)
        return names if has_names else [], [np.asarray(source[name]) for name in names]
    if hasattr(source, "shape"):
        return [], list(np.asarray(source).T)
    try:
        return [], [np.fromiter(column, object) for column in zip(*source, strict=True)]
    except TypeError, ValueError:
        return [], []


def _format_nodes(nodes: np.ndarray) -> np.ndarray:
    """Return `nodes` as objects, with integers for integral floats and strings for tuples."""
    # A weight column converts the integer ids of an array to floats.
    if nodes.dtype.kind == "f" and np.isfinite(nodes).all() and not (nodes % 1).any():
        nodes = nodes.astype(np.int64)
    elif nodes.dtype.kind == "O" and tuple in set(map(type, nodes)):
        return np.fromiter((str(node) if type(node) is tuple else node for node in nodes), object)
    return nodes.astype(object)


def _intern_nodes(
    batches: Iterable[Any], node_count: int, table: TokenTable, text: TextSettings
) -> np.ndarray:
    token_blocks = serialize_token_lists(batches, text)
    ids = np.concatenate([np.empty(0, np.int32), *map(table.intern_tokens, token_blocks)])
    if len(ids := ids[ids != LINE_ID]) != node_count:
        raise CorpusError(f"a node's name must have from 1 to {MAX_TOKEN_BYTES:,} bytes")
    return ids


def _parse_weights(column: np.ndarray) -> np.ndarray:
    try:
        weights = column.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise CorpusError(f"a weight must be a number ({error}); check --weight") from error
    for row in find_invalid_weights(weights)[:1]:
        raise _build_weight_error(f"row {row}", column[row])
    return weights


def _build_weight_error(location: str, weight: Any) -> CorpusError:
    return CorpusError(f"{location}: a weight must be a number of 0 or more, not {weight}")
