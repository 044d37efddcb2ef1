"""`fastw2v.phrases`: joining or listing the phrases of a corpus."""

import logging
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cached_property
from typing import Any

from fastw2v.config.base import validate_keywords
from fastw2v.config.corpus import TextSettings
from fastw2v.config.phrases import PhraseListSettings, Phrases, PhraseSettings
from fastw2v.config.run import OverwriteSettings, ResourceSettings
from fastw2v.corpus.phrases.joining import ScoredPair, join_phrases
from fastw2v.corpus.reader import check_not_empty, count_corpus
from fastw2v.corpus.sources.files import Source, is_in_source_directory, resolve_source
from fastw2v.corpus.writer import write_corpus_text
from fastw2v.escapes import escape_field
from fastw2v.io.outputs import FileType, Output, StrPath, lock_outputs, open_output
from fastw2v.progress import ProgressCallback
from fastw2v.queries.arguments import is_scalar, to_list, to_text
from fastw2v.queries.tokenization import QueryTokenizer
from fastw2v.system.progress_bars import open_progress_callback
from fastw2v.system.resources import count_usable_cores, get_work_directory
from fastw2v.tokenizers.stop_words import list_removed_tokens

log = logging.getLogger(__name__)


class PhraseScores(dict[str, float]):
    """The score of each phrase, highest first. It also joins the phrases in new text."""

    def __init__(self, scores: dict[str, float], text: TextSettings, passes: Phrases) -> None:
        super().__init__(scores)
        self._text, self._passes = text, passes

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return PhraseScores, (dict(self), self._text, self._passes)

    def tokenize(self, text: str | Iterable[str | Iterable[str] | None]) -> Any:
        """Return the tokens of `text`, split as the corpus was and with phrases joined.

        For several texts or token lists, return a list for each.
        """
        token_lists = self._tokenizer.tokenize_texts(map(to_text, to_list(text)))
        return token_lists[0] if is_scalar(text) else token_lists

    @cached_property
    def _tokenizer(self) -> QueryTokenizer:
        return QueryTokenizer(self._text, self._passes)


@validate_keywords(
    TextSettings, PhraseSettings, PhraseListSettings, ResourceSettings, OverwriteSettings
)
def phrases(
    corpus: Source,
    output: StrPath | None = None,
    *,
    progress: ProgressCallback | bool = False,
    **options: Any,
) -> PhraseScores:
    """Find the collocations of `corpus`, such as `new_york`; with `output`, write it joined.

    `corpus` is a path, paths or an iterable of token lists, and is read once. `options` are those
    of `fastw2v phrases`, such as `threshold=50`, `scoring="npmi"` and `passes=2`. Returns the
    score of each phrase that passed the threshold, in a dict whose `tokenize` joins them.
    """
    text, settings = TextSettings.from_options(options), PhraseSettings.from_options(options)
    resources = ResourceSettings.from_options(options)
    threads = resources.threads or count_usable_cores()
    temp_dir = resources.temp_dir or get_work_directory(output)
    source = resolve_source(corpus)
    is_list = PhraseListSettings.from_options(options).list
    with ExitStack() as stack:
        if output is not None:
            output = Output(
                output,
                FileType("phrase list" if is_list else "joined text"),
                OverwriteSettings.from_options(options).force,
                is_corpus=not (is_list or is_in_source_directory(output, source)),
            )
            stack.enter_context(lock_outputs(output))
            output.check_writable(source if isinstance(source, list) else ())
        callback = stack.enter_context(open_progress_callback(progress))
        counted = count_corpus(
            source, text, temp_dir=temp_dir, threads=threads, progress=callback, marks_phrases=True
        )
        check_not_empty(stack.enter_context(counted))
        removed_tokens = list_removed_tokens(text)
        passes, detected = join_phrases(counted, (), settings, threads, callback, removed_tokens)
        scores, counts = _merge_pairs(detected)
        if output is not None:
            with open_output(output) as stream:
                if is_list:
                    stream.write(_format_phrase_list(scores, counts).encode())
                else:
                    counted.remove_words(removed_tokens, callback)
                    # No other input can put whitespace or undecodable bytes in a token.
                    has_escapes = text.encoding_errors == "surrogateescape"
                    sanitize = has_escapes or not isinstance(source, list)
                    write_corpus_text(counted, stream, sanitize, callback)
    if not scores:
        log.warning("no pair was joined; a lower --threshold or --min-count finds more")
    return PhraseScores(scores, text, passes)


def _merge_pairs(pairs: list[ScoredPair]) -> tuple[dict[str, float], Counter[str]]:
    """Return the score of each phrase, highest first, and its count."""
    scores, counts = dict[str, float](), Counter[str]()
    for pair, count, score in pairs:
        phrase = "_".join(pair)  # (a_b, c) and (a, b_c) are the same phrase
        scores.setdefault(phrase, score)
        counts[phrase] += count
    return dict(sorted(scores.items(), key=lambda item: (-item[1], item[0]))), counts


def _format_phrase_list(scores: dict[str, float], counts: Counter[str]) -> str:
    return "".join(
        f"{escape_field(phrase)}\t{counts[phrase]}\t{score:.6f}\n"
        for phrase, score in scores.items()
    )
