"""Graphs in compressed sparse row (CSR) form."""

from typing import NamedTuple

import numpy as np

from fastw2v.jit.compile import kernel
from fastw2v.system.resources import check_memory


class Edges(NamedTuple):
    pairs: np.ndarray  # (edges, 2) int32 ids of a token table
    weights: np.ndarray | None  # float64


class Graph(NamedTuple):
    """The edges of node v have indices `offsets[v]` to `offsets[v + 1]`. Node 0 is unused."""

    offsets: np.ndarray
    targets: np.ndarray  # int32, ascending within each node
    cumulative_weights: np.ndarray  # prefix sums within each node; empty if all weights are equal


def build_graph(edges: Edges, node_count: int, directed: bool) -> Graph:
    """Sum duplicate `edges` and drop those of weight 0. `node_count` includes the unused node 0."""
    pairs, weights = edges
    required_bytes = len(pairs) * (1 if directed else 2) * (24 if weights is None else 40)
    check_memory(
        required_bytes, f"a graph of {len(pairs):,} edges", "free some memory, or drop some edges"
    )
    if weights is not None:
        pairs, weights = pairs[weights > 0], weights[weights > 0]
    keys = _pack_edge_keys(pairs)
    if not directed:
        is_not_loop = pairs[:, 0] != pairs[:, 1]
        keys = np.concatenate([keys, _pack_edge_keys(pairs[:, ::-1])[is_not_loop]])
        weights = None if weights is None else np.concatenate([weights, weights[is_not_loop]])
    if weights is not None:
        weights = weights[np.argsort(keys)]
        weights /= weights.max(initial=0)  # so that no sum overflows
    keys.sort()
    if (is_duplicate := keys[1:] == keys[:-1]).any():
        unique_indices = np.flatnonzero(np.append(True, ~is_duplicate))
        weights = np.add.reduceat(
            np.ones(len(keys)) if weights is None else weights, unique_indices
        )
        keys = keys[unique_indices]
    offsets = np.searchsorted(keys, np.arange(node_count + 1) << 32)
    if weights is None or (weights == weights[:1]).all():
        weights = np.empty(0)
    else:
        _accumulate_weights(offsets, weights)
    return Graph(offsets, keys.astype(np.int32), weights)


def _pack_edge_keys(pairs: np.ndarray) -> np.ndarray:
    """Return int64 keys that sort in the lexicographic order of `pairs`."""
    return pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1]


@kernel
def _accumulate_weights(offsets: np.ndarray, weights: np.ndarray) -> None:
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node] + 1, offsets[node + 1]):
            weights[edge] += weights[edge - 1]
