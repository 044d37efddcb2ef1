"""The random walks of DeepWalk (Perozzi et al. 2014) and node2vec (Grover and Leskovec 2016).

A walk that arrived from `previous` follows an edge with probability proportional to its weight
times a bias: `return_bias` = 1/p if the target is `previous`, 1 if the target is a neighbor of
`previous`, and `outward_bias` = 1/q otherwise. Rejection sampling applies the bias, so no
second-order transition table is stored.
"""

import numpy as np

from fastw2v.corpus.graphs.graph import Graph
from fastw2v.corpus.token_table import LINE_ID
from fastw2v.jit.compile import inline, jit_function, kernel
from fastw2v.jit.simd.bytes import select_branchless
from fastw2v.jit.simd.memory import get_address, get_pointer, prefetch
from fastw2v.jit.simd.threads import atomic_load
from fastw2v.sampling.random import generate_random_bits

_INTERLEAVED_WALKS = 64  # walks that advance in lockstep, so that their cache misses overlap
_EXTRA_TRIALS = 8  # rejection sampling makes at most degree + _EXTRA_TRIALS trials


@kernel
def sample_walks(
    graph: Graph,
    p: float,
    q: float,
    seed: int,
    first_walk: int,
    walks: np.ndarray,
    cancel_flag: np.ndarray,
) -> None:
    """Fill each row of `walks` with a walk from the node in its first column.

    The last column, and all columns after a sink node, are LINE_ID. The random numbers of row i
    depend only on `seed` and `first_walk + i`. Another thread may set `cancel_flag[0]` to abort,
    since a biased step can cost O(degree).
    """
    for first_row in range(0, len(walks), _INTERLEAVED_WALKS):
        for step in range(1, walks.shape[1] - 1):
            rows = range(first_row, min(first_row + _INTERLEAVED_WALKS, len(walks)))
            for i in rows:
                _prefetch_edges(graph, walks[i, step - 1])
            for i in rows:
                node = walks[i, step - 1]
                if graph.offsets[node] == graph.offsets[node + 1]:
                    walks[i, step] = LINE_ID
                    continue
                key = generate_random_bits(generate_random_bits(seed, first_walk + i), step)
                if step == 1 or p == q == 1:
                    walks[i, step] = _sample_by_weight(graph, node, _convert_to_uniform(key))
                elif atomic_load(get_pointer(cancel_flag, 0)):
                    return
                else:
                    previous = walks[i, step - 2]
                    walks[i, step] = _sample_by_rejection(graph, previous, node, 1 / p, 1 / q, key)


@inline
def _prefetch_edges(graph: Graph, node: int) -> None:
    """Prefetch the first and last edges of `node`, whose cache lines hold most nodes' edges."""
    for edge in (graph.offsets[node], graph.offsets[node + 1] - 1):
        prefetch(get_address(graph.targets) + 4 * edge)
        if len(graph.cumulative_weights):
            prefetch(get_address(graph.cumulative_weights) + 8 * edge)


@inline
def _convert_to_uniform(bits: int) -> float:
    """Map 64 random bits to [0, 1)."""
    return ((bits >> 11) & (2**53 - 1)) * 2.0**-53


@inline
def _sample_uniform(key: int, counter: int) -> float:
    return _convert_to_uniform(generate_random_bits(key, counter))


@inline
def _find_upper_bound(values: np.ndarray, start: int, stop: int, value: float) -> int:
    """Return the first index in [start, stop) whose element exceeds `value`, or else `stop - 1`."""
    elements, size = get_pointer(values, 0), stop - start
    while size > 1:
        half = size >> 1
        start = select_branchless(elements[start + half - 1] <= value, start + half, start)
        size -= half
    return start


@inline
def _find_edge(graph: Graph, source: int, target: int) -> int:
    """Return the index of the edge from `source` to `target`, or -1. `source` is not a sink."""
    start, stop = graph.offsets[source], graph.offsets[source + 1]
    edge = _find_upper_bound(graph.targets, start, stop, target - 1)
    return edge if graph.targets[edge] == target else -1


@inline
def _get_cumulative_weight(graph: Graph, node: int, edge: int) -> float:
    """Return the total weight of the edges of `node` that precede index `edge`."""
    if len(graph.cumulative_weights) and edge > graph.offsets[node]:
        return graph.cumulative_weights[edge - 1]
    return float(edge - graph.offsets[node])


@inline
def _get_edge_weight(graph: Graph, node: int, edge: int) -> float:
    return _get_cumulative_weight(graph, node, edge + 1) - _get_cumulative_weight(graph, node, edge)


@inline
def _sample_by_weight(graph: Graph, node: int, uniform: float) -> int:
    """Return a neighbor of `node` by inverse transform sampling of `uniform`."""
    start, stop = graph.offsets[node], graph.offsets[node + 1]
    if len(graph.cumulative_weights):
        weight = uniform * graph.cumulative_weights[stop - 1]
        return graph.targets[_find_upper_bound(graph.cumulative_weights, start, stop, weight)]
    return graph.targets[start + int(uniform * (stop - start))]


@inline
def _compute_bias(
    graph: Graph, previous: int, target: int, return_bias: float, outward_bias: float
) -> float:
    if target == previous:
        return return_bias
    return 1.0 if outward_bias == 1 or _find_edge(graph, previous, target) >= 0 else outward_bias


@inline
def _sample_by_rejection(
    graph: Graph, previous: int, node: int, return_bias: float, outward_bias: float, key: int
) -> int:
    """Return the next node after `node`, proposed by edge weight and accepted by bias."""
    start, stop = graph.offsets[node], graph.offsets[node + 1]
    min_bias, envelope = min(return_bias, 1.0, outward_bias), max(1.0, outward_bias)
    # The return edge's mass above the envelope is sampled separately. Otherwise a small p would
    # raise the envelope, and nearly every other proposal would be rejected.
    excess_probability = 0.0
    return_edge = _find_edge(graph, node, previous) if return_bias > envelope else -1
    if return_edge >= 0:
        excess = (return_bias - envelope) * _get_edge_weight(graph, node, return_edge)
        total_weight = _get_cumulative_weight(graph, node, stop)
        excess_probability = excess / (excess + envelope * total_weight)
    # Once the trials have cost as much as a scan of all edges, fall back to that scan.
    for trial in range(stop - start + _EXTRA_TRIALS):
        if excess_probability and _sample_uniform(key, 3 * trial + 1) < excess_probability:
            return previous
        target = _sample_by_weight(graph, node, _sample_uniform(key, 3 * trial + 2))
        threshold = envelope * _sample_uniform(key, 3 * trial + 3)
        if threshold < min_bias:  # accepted without an edge search
            return target
        if threshold < _compute_bias(graph, previous, target, return_bias, outward_bias):
            return target
    return _sample_by_reservoir(graph, previous, node, return_bias, outward_bias, ~key)


@jit_function
def _sample_by_reservoir(
    graph: Graph, previous: int, node: int, return_bias: float, outward_bias: float, key: int
) -> int:
    """Return the next node by weighted reservoir sampling over all edges of `node`."""
    selected, total_weight = LINE_ID, 0.0
    for edge in range(graph.offsets[node], graph.offsets[node + 1]):
        target = graph.targets[edge]
        bias = _compute_bias(graph, previous, target, return_bias, outward_bias)
        weight = _get_edge_weight(graph, node, edge) * bias
        total_weight += weight
        if total_weight * _sample_uniform(key, edge) <= weight:
            selected = target
    return selected
