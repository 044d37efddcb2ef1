"""Reading a corpus in one pass: files → text → token bytes → table ids → word ids."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import islice
from typing import Any

import numpy as np

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.phrases import Phrases
from fastw2v.corpus import sharding
from fastw2v.corpus.counted import CountedCorpus
from fastw2v.corpus.counting import count_blocks
from fastw2v.corpus.encoded import EncodedCorpus
from fastw2v.corpus.selection import build_vocabulary, read_listed_counts
from fastw2v.corpus.sources.files import Source, resolve_source
from fastw2v.corpus.sources.texts import Texts
from fastw2v.corpus.sources.tokenization import tokenize_source
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.token_table import LINE_ID, OUT_OF_MEMORY_HINT, TokenTable
from fastw2v.corpus.vocabulary import Vocabulary
from fastw2v.errors import CorpusError, EmptyCorpusError
from fastw2v.progress import Progress, ProgressCallback, ignore_progress
from fastw2v.system.communicator import SINGLE_PROCESS, Communicator
from fastw2v.system.paths import StrPath
from fastw2v.tokenizers.diagnostics import warn_if_edge_list
from fastw2v.tokenizers.registry import warn_overlong_tokens
from fastw2v.tokenizers.stop_words import list_removed_tokens, warn_split_stop_words


def read_corpus(
    source: Source,
    text: TextSettings,
    vocabulary: VocabularySettings,
    *,
    temp_dir: StrPath | None = None,
    threads: int = 2,
    progress: ProgressCallback = ignore_progress,
    communicator: Communicator = SINGLE_PROCESS,
    marks_phrases: bool = False,
    **options: Any,
) -> EncodedCorpus:
    """Tokenize and encode `source`. `options` are those of `build_corpus`.

    With a distributed `communicator`, each rank reads and stores one shard of the files that
    rank 0 listed. See `count_corpus` for `marks_phrases`.
    """
    source = resolve_source(source)

    def count_shard() -> CountedCorpus:
        shard = source
        reading: AbstractContextManager[ProgressCallback] = nullcontext(progress)
        if communicator.is_distributed:
            files = sharding.list_shardable_files(source)
            shard = sharding.get_local_shard(communicator, files, text)
            size = sum(file.size or 0 for file in files)
            reading = sharding.aggregate_progress(communicator, progress, "reading", size, "B")
        with ExitStack() as on_failure:
            with reading as report:
                counted = count_corpus(
                    shard,
                    text,
                    temp_dir=temp_dir,
                    threads=threads,
                    progress=report,
                    marks_phrases=marks_phrases,
                )
                on_failure.callback(counted.id_file.close)
            if text.tokenizer is None and text.group_by is None:
                _warn_if_first_block_is_edge_list(counted, text)
            on_failure.pop_all()
        return counted

    with _translate_memory_errors():
        corpus = build_corpus(count_shard, text, vocabulary, progress, communicator, **options)
    corpus.is_from_text = is_raw_text(source, text)
    return corpus


def build_corpus(
    count_tokens: Callable[[], CountedCorpus],
    text: TextSettings,
    vocabulary: VocabularySettings,
    progress: ProgressCallback,
    communicator: Communicator = SINGLE_PROCESS,
    *,
    required_words: Collection[str] = (),
    dropped: Vocabulary | None = None,
    fixed_vocabulary: Vocabulary | None = None,
    join_phrases: Callable[[CountedCorpus], Phrases] = lambda counted: (),
) -> EncodedCorpus:
    """Call `count_tokens`, select a vocabulary and encode; raise if there is no training pair.

    `join_phrases` may rewrite the corpus before the vocabulary is selected. `fixed_vocabulary`,
    such as a checkpoint's, replaces the selection; see `build_vocabulary` for `required_words` and
    `dropped`.
    """
    selects_vocabulary = communicator.is_root and not fixed_vocabulary
    listed = read_listed_counts(vocabulary) if selects_vocabulary else None
    with ExitStack() as on_failure:
        counted = count_tokens()
        on_failure.callback(counted.id_file.close)
        phrases = join_phrases(counted)
        counted.remove_words(list_removed_tokens(text), progress)
        length = sharding.reduce_counts(communicator, counted)
        check_not_empty(counted)
        selected = fixed_vocabulary or communicator.broadcast(
            lambda: build_vocabulary(counted, text, vocabulary, listed, required_words, dropped)
        )
        encoding = sharding.aggregate_progress(communicator, progress, "encoding", length, "words")
        with encoding as report_progress:
            corpus = counted.encode(selected, report_progress)
        if communicator.is_distributed:
            corpus = sharding.combine_shards(communicator, corpus)
        corpus.phrases = phrases
        _check_has_context(corpus, vocabulary)
        on_failure.pop_all()
    return corpus


def is_raw_text(source: Source | None, text: TextSettings) -> bool:
    """Whether the resolved `source` needs a tokenizer, unlike token lists or grouped rows."""
    return isinstance(source, list | Texts) and text.group_by is None


def count_corpus(
    source: Source,
    text: TextSettings,
    *,
    temp_dir: StrPath | None = None,
    threads: int = 2,
    progress: ProgressCallback = ignore_progress,
    marks_phrases: bool = False,
) -> CountedCorpus:
    """Read a corpus, which may be empty, and count its tokens.

    Set `marks_phrases` if phrases will be joined. The caller must then, and with stop words or
    --pos, remove the tokens of `list_removed_tokens`.
    """
    source = resolve_source(source)
    with ExitStack() as on_failure, _translate_memory_errors():
        id_file = on_failure.enter_context(closing(TokenIdFile.create_temporary(temp_dir)))
        table = TokenTable()
        blocks, decoder = tokenize_source(source, text, threads, temp_dir, marks_phrases)
        with closing(blocks), closing(count_blocks(blocks, table, id_file, threads)) as counting:
            for _ in counting:
                if decoder:
                    done, total, unit = decoder.bytes_read, decoder.total_bytes, "B"
                else:
                    done, total, unit = id_file.length, None, "words"
                progress(Progress("reading", done, total, unit, id_file.length))
        warn_overlong_tokens(table.overlong_count)
        if is_raw_text(source, text):
            warn_split_stop_words(text)
        on_failure.pop_all()
    return CountedCorpus(table, id_file, id_file.length - int(table.counts[LINE_ID]))


def _warn_if_first_block_is_edge_list(counted: CountedCorpus, text: TextSettings) -> None:
    for block in islice(counted.id_file.iter_blocks(), 1):
        lengths = np.diff(np.flatnonzero(block == LINE_ID), prepend=-1) - 1
        warn_if_edge_list(lengths, len(block) - len(lengths), text.delimiter)


@contextmanager
def _translate_memory_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise CorpusError(
            "out of memory while counting the corpus: each distinct token takes up to 64 bytes;\n"
            + OUT_OF_MEMORY_HINT
        ) from error


def check_not_empty(counted: CountedCorpus) -> None:
    if counted.corpus_tokens == 0:
        raise EmptyCorpusError("the corpus is empty: it has no tokens")


def _check_has_context(corpus: EncodedCorpus, settings: VocabularySettings) -> None:
    """Raise CorpusError unless some line of `corpus` has two in-vocabulary words."""
    if corpus.max_line_length >= 2:
        return
    if corpus.length == 0:
        raise CorpusError(
            "no word of the vocabulary occurs in the corpus; check --read-vocab and --min-count"
        )
    if corpus.length - corpus.line_count == corpus.corpus_tokens:
        raise CorpusError(
            "every line has only one word, so no word has a context.\nPut a sentence on each "
            "line; if its items are separated by commas or the like, check --delimiter, "
            "or for edges use train --graph"
        )
    raise CorpusError(
        "no line has two words of the vocabulary, so no word has a context.\nPut a sentence on "
        f"each line, lower --min-count (now {settings.min_count}), or check --delimiter"
    )
