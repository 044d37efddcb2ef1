"""Hierarchical softmax over a Huffman tree (Morin and Bengio 2005)."""

import math
from typing import Any, NamedTuple

import numpy as np

from fastw2v.algorithms.word2vec.losses.base import Loss
from fastw2v.algorithms.word2vec.losses.logistic import compute_logistic_gradients
from fastw2v.algorithms.word2vec.multipliers import NO_WORD
from fastw2v.algorithms.word2vec.step import Step
from fastw2v.config.training import Word2VecSettings
from fastw2v.jit.compile import jit_methods
from fastw2v.jit.rows import MatrixView, prefetch_row_start
from fastw2v.jit.simd.memory import Pointer, get_pointer
from fastw2v.sampling.huffman import HuffmanTree, build_huffman_tree, compute_node_weights

_PREFETCHED_NODES = 6  # at the leaf end of a path; nodes nearer the root are already cached


class HierarchicalSoftmaxLoss(Loss):
    matrix_name = "nodes"

    def __init__(self, counts: np.ndarray, settings: Word2VecSettings) -> None:
        self._tree = build_huffman_tree(counts)
        self.row_count, self.max_targets = len(counts) - 1, int(self._tree.code_lengths[-1])
        self.untrained_loss = self.max_targets * math.log(2)

    def estimate_target_counts(self, center_counts: np.ndarray) -> np.ndarray:
        return compute_node_weights(self._tree, center_counts)

    def create_kernel(self, outputs: MatrixView) -> Any:
        return HierarchicalSoftmaxKernel(outputs, self._tree)


@jit_methods
class HierarchicalSoftmaxKernel(NamedTuple):
    """Predicts the branch at each inner node on the path from the root to the center word."""

    outputs: MatrixView  # a row per inner node
    tree: HuffmanTree

    def add_targets(
        self, word: int, key: int, step_index: int, rows: Pointer, labels: Pointer, ids: Pointer
    ) -> int:
        length = int(get_pointer(self.tree.code_lengths, word)[0])
        code = (get_pointer(self.tree.code_offsets, length)[0] - word) << (62 - length)
        first_nodes = get_pointer(self.tree.first_nodes, 0)
        # Every path is padded to the maximum depth, so that LLVM vectorizes the loop.
        for depth in range(len(self.tree.first_nodes)):
            prefix = code >> (61 - depth)
            labels[depth] = np.int32(1 - 2 * (prefix & 1))
            node = first_nodes[depth] + (prefix >> 1)
            rows[depth] = self.outputs.get_row_address(node if depth < length else 0)
            ids[depth] = NO_WORD
        for height in range(1, _PREFETCHED_NODES + 1):
            prefetch_row_start(rows[max(length - height, 0)])
        return length

    def compute_gradients(self, step: Step) -> Any:
        return compute_logistic_gradients(step, 1.0, 0.0)
