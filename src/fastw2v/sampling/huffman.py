"""The Huffman tree of hierarchical softmax, in canonical form.

In a canonical code, the node at each depth of a word's path can be computed from the code's
leading bits, so no table of paths is stored. Inner nodes are numbered from the root down.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.jit.compile import kernel


class HuffmanTree(NamedTuple):
    code_lengths: np.ndarray  # uint8, per word
    # A word's code is code_offsets[its length] - its id. The highest bit is the branch at the root.
    code_offsets: np.ndarray
    # The node at `depth` on a word's path is first_nodes[depth] + (code >> (length - depth)).
    first_nodes: np.ndarray


def build_huffman_tree(counts: np.ndarray) -> HuffmanTree:
    """Return an optimal prefix code for two or more `counts`, given in descending order."""
    size = len(counts)
    weights, depths = np.empty(size - 1, np.int64), np.empty(size - 1, np.int64)
    _compute_inner_node_depths(np.maximum(counts[::-1], 1).astype(np.int64), weights, depths)
    inner_counts = np.bincount(depths)
    # Of the nodes at one depth, inner nodes take the lowest codes and words the rest.
    inner_child_counts = np.append(inner_counts[1:], 0)
    leaf_counts = 2 * inner_counts - inner_child_counts
    code_lengths = np.repeat(np.arange(1, len(inner_counts) + 1, dtype=np.uint8), leaf_counts)
    code_offsets = np.append(0, inner_child_counts + np.cumsum(leaf_counts) - 1)
    return HuffmanTree(code_lengths, code_offsets, np.cumsum(inner_counts) - inner_counts)


@kernel
def _compute_inner_node_depths(
    leaf_weights: np.ndarray, weights: np.ndarray, depths: np.ndarray
) -> None:
    """Run Huffman's algorithm with two queues: the ascending `leaf_weights`, and merged nodes."""
    leaf = merged = 0
    parents = depths
    for node in range(len(weights)):
        weights[node] = 0
        for _ in range(2):
            if leaf < len(leaf_weights) and (
                merged == node or leaf_weights[leaf] <= weights[merged]
            ):
                weights[node] += leaf_weights[leaf]
                leaf += 1
            else:
                weights[node] += weights[merged]
                parents[merged] = node
                merged += 1
    depths[-1] = 0
    for node in range(len(weights) - 2, -1, -1):
        depths[node] = depths[parents[node]] + 1


def compute_node_weights(tree: HuffmanTree, weights: np.ndarray) -> np.ndarray:
    """Return, for each inner node, the sum of `weights` over the words in its subtree."""
    stops = np.searchsorted(tree.code_lengths, np.arange(len(tree.first_nodes) + 1), side="right")
    levels = [np.empty(0)]
    for depth in range(len(tree.first_nodes), 0, -1):
        children = np.append(levels[-1], weights[stops[depth - 1] : stops[depth]][::-1])
        levels.append(children[::2] + children[1::2])
    return np.concatenate(levels[::-1])
