"""Tokenization and phrase joining of query text, with a model's training settings."""

from collections.abc import Iterable, Set

from fastw2v.config.corpus import TextSettings
from fastw2v.config.phrases import Phrases
from fastw2v.queries.arguments import Text
from fastw2v.tokenizers.registry import (
    build_unfiltered_tokenizer,
    drop_overlong_tokens,
    normalize_token,
    warn_overlong_tokens,
)
from fastw2v.tokenizers.stop_words import list_removed_tokens


class QueryTokenizer:
    """A callable that tokenizes one text with `settings`, joins `phrases` and drops stop words."""

    def __init__(self, settings: TextSettings, phrases: Phrases = ()) -> None:
        self.settings, self.phrases = settings, phrases
        self._tokenize = build_unfiltered_tokenizer(settings)
        self.overlong_count = 0  # tokens dropped so far for exceeding MAX_TOKEN_BYTES
        self._phrase_sets = [set(pairs) for pairs in phrases]
        self.removed_tokens = frozenset(list_removed_tokens(settings))

    def __call__(self, text: Text) -> list[str]:
        tokens = self.split_tokens(text)
        for pairs in self._phrase_sets:
            tokens = _join_phrases(tokens, pairs)
        removed = self.removed_tokens
        return [token for token in tokens if token not in removed] if removed else tokens

    def tokenize_texts(self, texts: Iterable[Text]) -> list[list[str]]:
        """Return the tokens of each of `texts`, and warn once if overlong tokens were dropped."""
        initial_overlong_count = self.overlong_count
        token_lists = list(map(self, texts))
        warn_overlong_tokens(self.overlong_count - initial_overlong_count)
        return token_lists

    def split_tokens(self, text: Text) -> list[str]:
        """Return the normalized tokens of `text`, before phrase joining and stop word removal."""
        if isinstance(text, str):
            tokens = self._tokenize(replace_newlines(text))
        elif self.settings.unicode_form or self.settings.lowercase:
            tokens = [normalize_token(token, self.settings) for token in text]
        else:
            tokens = text
        valid_tokens = drop_overlong_tokens(tokens)
        self.overlong_count += len(tokens) - len(valid_tokens)
        return valid_tokens


def replace_newlines(text: str) -> str:
    """Return `text` with spaces for its line breaks, so that it is tokenized as one sentence."""
    return text.replace("\n", " ").replace("\r", " ")


def _join_phrases(tokens: list[str], pairs: Set[tuple[str, str]]) -> list[str]:
    """Return `tokens` with each of `pairs` joined by `_`, greedily from the left."""
    joined: list[str] = []
    can_join = False  # whether the last token can still start a phrase
    for token in tokens:
        if can_join and (joined[-1], token) in pairs:
            joined[-1], can_join = f"{joined[-1]}_{token}", False
        else:
            joined.append(token)
            can_join = True
    return joined
