"""Words that training never updates: isolated nodes, and listed words that the corpus lacks.

Their input rows are zeroed. Every export keeps such a row zero, and no search returns a zero row.
"""

from contextlib import closing

import numpy as np

from fastw2v.corpus.encoded import LINE_END, EncodedCorpus
from fastw2v.jit.compile import kernel
from fastw2v.model.base import Model
from fastw2v.system.communicator import Communicator


@kernel
def _mark_adjacent_words(entries: np.ndarray, has_context: np.ndarray) -> None:
    """Mark both words of each adjacent pair. Threads may share `has_context`."""
    previous = LINE_END
    for word in entries:
        if word != LINE_END and previous != LINE_END:
            # A write would move the cache line between threads, and nearly all are redundant.
            first, second = np.uint32(previous), np.uint32(word)
            if not has_context[first] & has_context[second]:
                has_context[first] = has_context[second] = True
        previous = word


def _find_words_with_context(corpus: EncodedCorpus, communicator: Communicator) -> np.ndarray:
    """Return a mask of the words that share a line with another token, on any rank."""
    has_context, previous = np.zeros(len(corpus.vocabulary), np.bool_), LINE_END

    def mark_block(block: np.ndarray) -> tuple[int, int]:
        _mark_adjacent_words(block, has_context)
        return block[0], block[-1]

    mark_block(np.array([LINE_END], np.int32))  # compile on this thread, which receives Ctrl-C
    with closing(corpus.id_file.map_blocks(mark_block)) as block_ends:
        for first, last in block_ends:
            mark_block(np.array([previous, first], np.int32))
            previous = last
            if has_context.all():
                break
    packed = np.bitwise_or.reduce(communicator.all_gather(np.packbits(has_context)))
    return np.unpackbits(packed, count=len(has_context)).view(np.bool_)


def zero_untrained_words(model: Model, communicator: Communicator) -> None:
    """Zero the random input row of each word that has neither context nor a pretrained vector.

    With subwords, such a word keeps what its trained n-grams contribute.
    """
    inputs, pretrained_counts = model.state.matrices["input"], model.state.pretrained_counts
    is_untrained = ~_find_words_with_context(model.corpus, communicator)
    if pretrained_counts is not None:
        is_untrained &= (pretrained_counts == 0) | ~inputs.any(axis=1)
    if not model.composer:
        inputs[is_untrained] = 0
    elif is_untrained.any():
        model.composer.zero_untrained_words(is_untrained)
