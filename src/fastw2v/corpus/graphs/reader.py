"""Reading a graph from edge lists or a Python object."""

import logging
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.edge_columns import has_different_entity_types
from fastw2v.corpus.graphs.edge_lists import read_edge_lists
from fastw2v.corpus.graphs.graph import Edges, Graph, build_graph
from fastw2v.corpus.graphs.objects import read_graph_object
from fastw2v.corpus.graphs.subgraph import Subgraph
from fastw2v.corpus.sources.files import resolve_source
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.errors import CorpusError, EmptyCorpusError
from fastw2v.progress import ProgressCallback

log = logging.getLogger(__name__)


def read_graph(
    source: Any, text: TextSettings, settings: EdgeSettings, progress: ProgressCallback
) -> tuple[Graph, TokenTable]:
    """Return the graph in `source` and a table of node names, whose token ids are the node ids."""
    edges, table, directed = read_edges(source, text, settings, progress)
    graph = build_graph(edges, len(table), directed)
    if not len(graph.targets):
        raise EmptyCorpusError("the graph has no edges" + " of any weight" * bool(len(edges.pairs)))
    return graph, table


def read_edges(
    source: Any, text: TextSettings, settings: EdgeSettings, progress: ProgressCallback
) -> tuple[Edges, TokenTable, bool]:
    """Return the edges in `source`, the node names, and whether each edge has one direction."""
    source = resolve_source(source)
    subgraphs: Iterable[Subgraph] = (
        read_edge_lists(source, text, settings, progress)
        if isinstance(source, list)
        else [read_graph_object(source, text, settings)]
    )
    parts: list[Edges] = []
    table, edge_count = None, 0
    directed, name_by_is_weighted = settings.directed, {}
    for subgraph in subgraphs:
        pairs, table = _merge_nodes(subgraph, table, text, settings)
        weights, directed = subgraph.edges.weights, directed or subgraph.is_directed
        name_by_is_weighted[weights is not None] = subgraph.source_name
        if len(name_by_is_weighted) == 2:
            raise CorpusError(
                f"{name_by_is_weighted[True]} has weights and {name_by_is_weighted[False]} has "
                "none; give both weights, or --weight none"
            )
        edge_count += len(pairs)
        edges = Edges(pairs, weights)
        parts += _orient_edges(edges, subgraph) if directed else [edges]
    if table is None:
        raise EmptyCorpusError("the graph has no edges")
    pair_arrays, weight_arrays = zip(*parts, strict=True)
    is_weighted = True in name_by_is_weighted
    edges = Edges(_concatenate(pair_arrays), _concatenate(weight_arrays) if is_weighted else None)
    noun = "weighted edges" if is_weighted else "edges"
    log.info("read %s nodes and %s %s", f"{len(table) - 1:,}", f"{edge_count:,}", noun)
    return edges, table, directed


def _concatenate(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _orient_edges(edges: Edges, subgraph: Subgraph) -> Iterator[Edges]:
    """Yield `edges` as (source, target) pairs of a directed graph."""
    pairs, weights = edges
    yield Edges(pairs[:, ::-1] if subgraph.is_reversed else pairs, weights)
    if subgraph.is_symmetric:
        is_not_loop = pairs[:, 0] != pairs[:, 1]
        yield Edges(pairs[is_not_loop, ::-1], None if weights is None else weights[is_not_loop])


def _merge_nodes(
    subgraph: Subgraph, table: TokenTable | None, text: TextSettings, settings: EdgeSettings
) -> tuple[np.ndarray, TokenTable]:
    """Add the nodes of `subgraph` to `table`, and return its pairs as ids there, and the table."""
    pairs, names = subgraph.edges.pairs, subgraph.names
    is_bipartite = subgraph.is_bipartite if settings.bipartite is None else settings.bipartite
    if is_bipartite or names is not None or table is not None:
        table = TokenTable() if table is None else table
        names = names or list(subgraph.table.iter_words(subgraph.table.create_token_mask()))
        if is_bipartite:
            return _intern_sides(subgraph, names, table, text), table
        pairs = np.append(np.int32(LINE_ID), _intern_names(names, table, subgraph))[pairs]
    table = subgraph.table if table is None else table
    if settings.bipartite is None and has_different_entity_types(subgraph.side_names):
        first, second = (_mask_ids(column, len(table)) for column in pairs.T)
        for name in table.iter_words(first & second):
            raise CorpusError(
                f"{subgraph.source_name}: {name!r:.40} is in both of the columns "
                f"{subgraph.side_names[0]!r} and {subgraph.side_names[1]!r}; give --bipartite if "
                "those are two nodes, or --no-bipartite if they are one"
            )
    return pairs, table


def _intern_sides(
    subgraph: Subgraph, names: list[str], table: TokenTable, text: TextSettings
) -> np.ndarray:
    """Return the pairs of `subgraph` as ids in `table`, each name prefixed with its column's."""
    columns = []
    for side_name, column in zip(subgraph.side_names, subgraph.edges.pairs.T, strict=True):
        prefix = "_".join((side_name.lower() if text.lowercase else side_name).split())
        is_used = _mask_ids(column, len(names) + 1)
        prefixed_names = [f"{prefix}:{names[index]}" for index in np.flatnonzero(is_used[1:])]
        ids = np.zeros(len(is_used), np.int32)
        ids[is_used] = _intern_names(prefixed_names, table, subgraph)
        columns.append(ids[column])
    log.info(
        "%s is bipartite: its nodes are %s:ID and %s:ID", subgraph.source_name, *subgraph.side_names
    )
    return np.column_stack(columns)


def _mask_ids(ids: np.ndarray, id_count: int) -> np.ndarray:
    mask = np.zeros(id_count, np.bool_)
    mask[ids] = True
    return mask


def _intern_names(names: list[str], table: TokenTable, subgraph: Subgraph) -> np.ndarray:
    if LINE_ID in (ids := table.intern_words(names)):
        raise CorpusError(
            f"{subgraph.source_name}: a node's name must have from 1 to {MAX_TOKEN_BYTES:,} bytes"
        )
    return ids
