"""A corpus stored as word ids on disk, which training reads in every epoch."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import xxhash

from fastw2v.config.phrases import Phrases
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.vocabulary import PackedWords, Vocabulary, iter_word_batches
from fastw2v.system.resources import release_freed_memory
from fastw2v.tokenizers.registry import encode_utf8

LINE_END = -1


def hash_vocabulary(vocabulary: Vocabulary) -> xxhash.xxh3_128:
    """Return a hash of the words and counts. Adding the entries makes it a corpus fingerprint."""
    digest, words = xxhash.xxh3_128(), vocabulary.words
    digest.update(np.fromiter(chain([len(words)], map(len, words)), np.int64).data)
    for batch in iter_word_batches(words):
        digest.update(encode_utf8("".join(batch)))
    digest.update(np.ascontiguousarray(vocabulary.counts, np.int64).data)
    return digest


@dataclass(eq=False)
class EncodedCorpus:
    """The ids of the corpus's in-vocabulary words, with LINE_END after each nonempty line.

    It is independent of how the text was split into files, encoded or read.
    """

    id_file: TokenIdFile
    vocabulary: Vocabulary
    corpus_tokens: int  # including out-of-vocabulary tokens
    line_count: int = 0  # the number of LINE_END entries
    max_line_length: int = 0  # counting only in-vocabulary words
    # In a distributed run, `id_file` holds one shard, which starts at this global index.
    shard_offset: int = 0
    global_length: int | None = None
    cached_fingerprint: str = ""
    phrases: Phrases = ()  # the phrases that were joined
    is_from_text: bool = False  # whether a fastw2v tokenizer produced the tokens

    @property
    def length(self) -> int:
        """The number of entries in all shards, including line ends."""
        return self.global_length or self.id_file.length

    def read_entries(self, start: int, out: np.ndarray) -> int:
        """Fill an int32 array from entry `start` on; return the number of entries read.

        Thread-safe, and releases the GIL.
        """
        return self.id_file.read_entries(start - self.shard_offset, out)

    def pack_words(self) -> None:
        """Pack the words, which training does not access, to free memory for the model."""
        self.vocabulary = replace(self.vocabulary, words=PackedWords(self.vocabulary.words))
        release_freed_memory()

    def get_fingerprint(self) -> str:
        """Return a hash of the words, their counts and the entries, computing it on first use."""
        if not self.cached_fingerprint:
            digest = hash_vocabulary(self.vocabulary)
            for block in self.id_file.iter_blocks():
                digest.update(block.data)
            self.cached_fingerprint = digest.hexdigest()
        return self.cached_fingerprint

    def close(self) -> None:
        self.id_file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
