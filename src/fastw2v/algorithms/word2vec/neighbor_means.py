"""For --export recommend: the mean vector of the items that share a basket with each item.

Training fits log probabilities, whose sum over a basket dilutes one item's few strong partners.
Their mean is linear in the probabilities, so adding it to the item's vector restores them.
"""

import numpy as np

from fastw2v.corpus.encoded import LINE_END, EncodedCorpus
from fastw2v.jit.compile import kernel
from fastw2v.system.communicator import Communicator

# A basket of n other items gives each the weight 1 / max(n, MIN_BASKET_DIVISOR), and PRIOR_WEIGHT
# shrinks the means of rare items. Both are chosen by the hit rates of benchmarks/recommender.py.
MIN_BASKET_DIVISOR, PRIOR_WEIGHT = 2, 3.0
_REDUCED_VALUE_COUNT = 1 << 18  # per rank and collective operation


def compute_neighbor_means(
    vectors: np.ndarray, corpus: EncodedCorpus, communicator: Communicator
) -> np.ndarray:
    """Return each item's weighted mean of the `vectors` of its baskets' other items.

    Both `vectors`, which is modified, and the result are centered with the items' counts.
    """
    counts = corpus.vocabulary.counts
    frequencies = (counts / counts.sum()).astype(np.float32)
    vectors -= np.einsum("i,ij->j", frequencies, vectors)  # unlike BLAS, independent of threads
    sums, weights = np.zeros_like(vectors), np.zeros(len(vectors))
    is_in_basket, basket_sum = np.zeros(len(vectors), np.uint8), np.empty_like(vectors[0])
    remainder = np.empty(0, np.int32)
    for block in corpus.id_file.iter_blocks():
        entries = np.concatenate([remainder, block])
        end = _add_baskets(
            entries, vectors, MIN_BASKET_DIVISOR, sums, weights, is_in_basket, basket_sum
        )
        remainder = entries[end:]
    for totals in (sums, weights) if communicator.is_distributed else ():
        for part in np.array_split(totals, 1 + totals.size // _REDUCED_VALUE_COUNT):
            part[:] = np.sum(communicator.all_gather(part), axis=0)
    sums /= weights[:, None] + PRIOR_WEIGHT
    sums -= np.einsum("i,ij->j", frequencies, sums)
    return sums


@kernel
def _add_baskets(
    entries: np.ndarray,
    vectors: np.ndarray,
    min_divisor: int,
    sums: np.ndarray,
    weights: np.ndarray,
    is_in_basket: np.ndarray,
    basket_sum: np.ndarray,
) -> int:
    """Add the complete lines of `entries` to `sums` and `weights`; return the index after them.

    A repeated item counts once. `is_in_basket`, which is all zeros, and `basket_sum` are scratch.
    """
    start, dim = 0, len(basket_sum)
    for end in range(len(entries)):
        if entries[end] != LINE_END:
            continue
        other_count = -1
        for j in range(dim):
            basket_sum[j] = 0
        for i in range(start, end):
            item = entries[i]
            if not is_in_basket[item]:
                is_in_basket[item] = 1
                other_count += 1
                for j in range(dim):
                    basket_sum[j] += vectors[item, j]
        weight = np.float32(1 / max(other_count, min_divisor))
        for i in range(start, end):
            item = entries[i]
            if is_in_basket[item]:
                is_in_basket[item] = 0
                weights[item] += weight * other_count
                for j in range(dim):
                    sums[item, j] += weight * (basket_sum[j] - vectors[item, j])
        start = end + 1
    return start
