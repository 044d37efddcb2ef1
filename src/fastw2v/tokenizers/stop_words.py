"""The tokens that are removed from a corpus or a query: stop words and `PHRASE_BREAK`.

They are removed after phrases are joined, so that no phrase spans the gap that one leaves.
"""

import functools
import logging
from dataclasses import replace

from fastw2v.config.corpus import TextSettings
from fastw2v.escapes import quote_text
from fastw2v.tokenizers.characters import PHRASE_BREAK
from fastw2v.tokenizers.registry import (
    build_line_tokenizer,
    drop_overlong_tokens,
    get_tokenizer,
    normalize_token,
)

log = logging.getLogger(__name__)


@functools.lru_cache(maxsize=8)
def _tokenize_stop_words(settings: TextSettings) -> dict[str, list[str]]:
    if settings.stop_words is None:
        return {}
    tokenize = build_line_tokenizer(replace(settings, pos=None))
    return {word: tokenize(word) for word in settings.stop_words.split("\n") if word}


def list_removed_tokens(settings: TextSettings) -> list[str]:
    """Return the tokens to remove. A stop word also matches its token, such as its lemma."""
    removed = {PHRASE_BREAK} if get_tokenizer(settings).emits_phrase_breaks else set()
    for word, tokens in _tokenize_stop_words(settings).items():
        normalized = normalize_token(word, settings)
        removed |= {normalized, "_".join(normalized.split())}  # as in a --group-by item
        if len(tokens) == 1:
            removed.update(tokens)
    return drop_overlong_tokens(sorted(removed))


def warn_split_stop_words(settings: TextSettings) -> None:
    """Warn about stop words that cannot match because the tokenizer splits them."""
    if words := [word for word, tokens in _tokenize_stop_words(settings).items() if tokens[1:]]:
        log.warning(
            "--stop-words takes one token on each line; the tokenizer splits %s of its lines, "
            "such as %s",
            f"{len(words):,}",
            quote_text(words[0], 40),
        )
