"""Counting a corpus whose tokens are any hashable keys, with the compiled reader."""

import os
import weakref
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import numpy as np

from fastw2v.compat.gensim.sentences import MAX_WORDS_IN_BATCH, LineSentence
from fastw2v.compat.gensim.storage import translate_errors
from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.counting import count_blocks
from fastw2v.corpus.reader import count_corpus
from fastw2v.corpus.sources.token_lists import serialize_token_lists
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.token_table import LINE_ID, TokenTable
from fastw2v.tokenizers.registry import warn_overlong_tokens

_ESCAPE_PREFIX = "\udbff"  # an unpaired surrogate, which decoding never produces


class CountedSentences:
    """The token ids and counts of `sentences`, which are read once.

    The token table stores nonempty strings, so every other key is replaced by an escape token.
    """

    def __init__(self, sentences: Iterable[Iterable[Any]], thread_count: int) -> None:
        self._escapes: dict[Any, str] = {}
        if path := _get_text_path(sentences):
            settings = TextSettings(tokenizer="whitespace")
            with translate_errors():
                self.corpus = count_corpus(path, settings, threads=thread_count)
            self.sentence_count = _count_line_sentences(self.corpus.id_file)
        else:
            self.corpus = self._count_token_lists(sentences, thread_count)
            self.sentence_count = int(self.corpus.table.counts[LINE_ID])
        weakref.finalize(self, self.corpus.id_file.close)

    def escape_keys(self, keys: Iterable[Any]) -> list[str]:
        """Return the token that represents each of `keys` in the token table."""
        escapes = self._escapes
        return [
            key
            if isinstance(key, str) and key
            else escapes.get(key) or escapes.setdefault(key, f"{_ESCAPE_PREFIX}{len(escapes)}")
            for key in keys
        ]

    def get_key_counts(self) -> dict[Any, int]:
        """Return the count of each key in order of first occurrence, which is id order."""
        table, keys = self.corpus.table, {token: key for key, token in self._escapes.items()}
        tokens = list(table.iter_words(mask := table.create_token_mask()))
        return dict(
            zip(
                map(keys.get, tokens, tokens, strict=True), table.counts[mask].tolist(), strict=True
            )
        )

    def _count_token_lists(self, sentences: Iterable[Any], thread_count: int) -> CountedCorpus:
        lines = (list(line) if isinstance(line, str) else line for line in sentences)
        blocks = serialize_token_lists(lines, TextSettings(), escape_tokens=self.escape_keys)
        table, id_file = TokenTable(), TokenIdFile.create_temporary(None)
        with closing(count_blocks(blocks, table, id_file, thread_count)) as counting:
            deque(counting, maxlen=0)
        warn_overlong_tokens(table.overlong_count)
        return CountedCorpus(table, id_file, id_file.length - int(table.counts[LINE_ID]))


def _get_text_path(sentences: Any) -> str | None:
    """Return the path of a `LineSentence` with default options, which needs no Python loop."""
    is_default = (
        type(sentences) is LineSentence
        and isinstance(sentences.source, str | os.PathLike)
        and (sentences.limit, sentences.max_sentence_length) == (None, MAX_WORDS_IN_BATCH)
        and os.path.isfile(sentences.source)  # noqa: PTH113
    )
    return os.fspath(sentences.source) if is_default else None


def _count_line_sentences(id_file: TokenIdFile) -> int:
    """Return the number of sentences that `LineSentence` yields for the lines of `id_file`."""
    sentence_count = open_line_length = 0
    for block in id_file.iter_blocks():
        line_ends = np.flatnonzero(block == LINE_ID)
        lengths = np.diff(line_ends, prepend=-1 - open_line_length, append=len(block)) - 1
        sentence_count += int(np.ceil(lengths[:-1] / MAX_WORDS_IN_BATCH).sum())
        open_line_length = lengths[-1]
    return sentence_count
