"""`Phrases` and `FrozenPhrases`: gensim's scores and connector words, over fastw2v's counter."""

import inspect
import json
import math
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import numpy as np

from fastw2v.compat.gensim.models.word2vec import Sentences, compute_min_count
from fastw2v.compat.gensim.storage import to_json_value, translate_errors
from fastw2v.compat.gensim.utils import to_unicode
from fastw2v.formats.pickles import is_pickle, read_pickle
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import FileType, Output, StrPath, open_output
from fastw2v.system.resources import count_usable_cores

ENGLISH_CONNECTOR_WORDS = frozenset(
    {"a", "an", "and", "at", "by", "for", "from", "in", "of", "on", "or", "the", "to"}
    | {"with", "without"}
)


def original_scorer(
    worda_count: int,
    wordb_count: int,
    bigram_count: int,
    len_vocab: int,
    min_count: int,
    corpus_word_count: int,
) -> float:
    """Return the score of Mikolov et al. 2013, times the number of distinct words and pairs."""
    product = worda_count * wordb_count
    return (bigram_count - min_count) / product * len_vocab if product else -math.inf


def npmi_scorer(
    worda_count: int,
    wordb_count: int,
    bigram_count: int,
    len_vocab: int,
    min_count: int,
    corpus_word_count: int,
) -> float:
    """Return the normalized pointwise mutual information (Bouma 2009), or -inf for a rare pair."""
    if bigram_count < min_count or not worda_count * wordb_count:
        return -math.inf
    information = math.log(bigram_count * corpus_word_count / (worda_count * wordb_count))
    return information / math.log(corpus_word_count / bigram_count)


_SCORERS: dict[str, Callable[..., float]] = {"default": original_scorer, "npmi": npmi_scorer}


class _PhraseTransformation:
    """Joins phrases greedily from the left. `model[x]` takes a sentence or a corpus."""

    threshold: float
    delimiter: str
    connector_words: frozenset[str]

    def _score_phrase(self, tokens: list[str], phrase: str) -> float | None:
        raise NotImplementedError

    def analyze_sentence(self, sentence: Iterable[str]) -> Iterator[tuple[str, float | None]]:
        """Yield (phrase, score) for each phrase, and (token, None) for each other token."""
        pending: list[str] = []  # a word, and the connector words after it
        for token in sentence:
            if token in self.connector_words:
                if pending:
                    pending.append(token)
                else:
                    yield token, None
                continue
            if pending:
                phrase = self.delimiter.join(tokens := [*pending, token])
                score = self._score_phrase(tokens, phrase)
                if score is not None and score > self.threshold:
                    yield phrase, score
                    pending = []
                    continue
                for previous in pending:
                    yield previous, None
            pending = [token]
        for previous in pending:
            yield previous, None

    def __getitem__(self, items: Iterable[Any]) -> Any:
        iterator = iter(items)
        for first in iterator:
            if isinstance(first, str):
                return [token for token, _ in self.analyze_sentence(chain([first], iterator))]
            return _TransformedCorpus(
                self, chain([first], iterator) if iterator is items else items
            )
        return []

    def find_phrases(self, sentences: Iterable[Iterable[str]]) -> dict[str, float]:
        """Return the score of each phrase that is joined in `sentences`."""
        items = chain.from_iterable(map(self.analyze_sentence, sentences))
        return {phrase: score for phrase, score in items if score is not None}

    def save(self, fname_or_handle: StrPath) -> None:
        """Write the model as JSON."""
        state: dict[str, Any] = vars(self) | {"connector_words": sorted(self.connector_words)}
        if scoring := state.get("scoring"):
            if scoring not in _SCORERS.values():
                raise ValueError("a custom scoring function cannot be saved; save freeze() instead")
            state["scoring"] = scoring.__name__
        output = Output(fname_or_handle, FileType("phrase model"), True)
        with translate_errors(), open_output(output) as stream:
            stream.write(json.dumps(state, default=to_json_value).encode())

    @classmethod
    def load(cls, fname: StrPath, mmap: str | None = None) -> Any:
        """Read a file from this `save` or from gensim's, as the class that wrote it."""
        with translate_errors():
            if is_pickle(fname):
                state = _convert_pickled_state(read_pickle(fname).attributes)
            else:
                with open_input(fname) as stream:
                    state = json.load(stream)
        if not (isinstance(state, dict) and state.keys() & {"vocab", "phrasegrams"}):
            raise ValueError(f"{fname} is not a phrase model")
        model: Any = FrozenPhrases(Phrases()) if "phrasegrams" in state else Phrases()
        vars(model).update({name: state[name] for name in vars(model).keys() & state})
        model.connector_words = frozenset(model.connector_words)
        if isinstance(model, Phrases):
            name = str(state.get("scoring", "default"))
            scorers = _SCORERS | {scorer.__name__: scorer for scorer in _SCORERS.values()}
            if name not in scorers:
                raise ValueError(f"{fname} needs the scoring function {name}, which is code")
            model.scoring = scorers[name]
        return model


class _TransformedCorpus:
    """A lazy view of `corpus` with its phrases joined."""

    def __init__(self, model: _PhraseTransformation, corpus: Any) -> None:
        self._model, self.corpus = model, corpus

    def __iter__(self) -> Iterator[list[str]]:
        return map(self._model.__getitem__, self.corpus)

    def __len__(self) -> int:
        return len(self.corpus)

    def __getitem__(self, index: Any) -> Any:
        return self._model[self.corpus[index]]


class Phrases(_PhraseTransformation):
    """`vocab` has the count of each word and each candidate phrase, which are scored on use."""

    def __init__(
        self,
        sentences: Sentences | None = None,
        min_count: int = 5,
        threshold: float = 10.0,
        max_vocab_size: int = 40_000_000,
        delimiter: str = "_",
        progress_per: int = 10_000,
        scoring: str | Callable[..., float] = "default",
        connector_words: Iterable[str] = frozenset(),
    ) -> None:
        if min_count < 1:
            raise ValueError(f"min_count must be 1 or more, not {min_count}")
        if not {"default": threshold > 0, "npmi": abs(threshold) <= 1}.get(str(scoring), True):
            raise ValueError(f"threshold={threshold} is out of range for scoring={scoring!r}")
        scorer = scoring if callable(scoring) else _SCORERS.get(scoring)
        names = inspect.signature(original_scorer).parameters.keys()
        if scorer is None or names - inspect.signature(scorer).parameters.keys():
            raise ValueError(
                f"scoring must be 'default', 'npmi' or a function of {', '.join(names)}"
            )
        self.min_count, self.threshold, self.max_vocab_size = min_count, threshold, max_vocab_size
        self.delimiter, self.scoring = delimiter, scorer
        self.connector_words, self.corpus_word_count = frozenset(connector_words), 0
        self.vocab: dict[str, int] = {}
        if sentences is not None:
            self.add_vocab(sentences)

    def __str__(self) -> str:
        return (
            f"Phrases<{len(self.vocab)} vocab, min_count={self.min_count}, "
            f"threshold={self.threshold}, max_vocab_size={self.max_vocab_size}>"
        )

    def add_vocab(self, sentences: Sentences) -> None:
        """Add the counts of `sentences`; then drop the rarest entries beyond `max_vocab_size`."""
        from fastw2v.compat.gensim.counting import CountedSentences
        from fastw2v.corpus.phrases.pair_counts import count_pairs

        thread_count, vocab, delimiter = count_usable_cores(), self.vocab, self.delimiter
        segments = self._split_at_connectors(sentences) if self.connector_words else sentences
        counted = CountedSentences(segments, thread_count)
        texts = [""]  # by token id, of which 0 is the line end
        for key, count in counted.get_key_counts().items():
            if isinstance(key, tuple):
                texts.append(delimiter.join(key))
            else:
                texts.append(key)
                vocab[key] = vocab.get(key, 0) + count
                self.corpus_word_count += count
        id_file, mask = counted.corpus.id_file, counted.corpus.table.create_token_mask()
        for arrays in count_pairs(id_file, mask, 1, thread_count, lambda _: None):
            for first, second, count in zip(*map(np.ndarray.tolist, arrays), strict=True):
                phrase = texts[first] + delimiter + texts[second]
                vocab[phrase] = vocab.get(phrase, 0) + count
        if min_count := compute_min_count(vocab, self.max_vocab_size):
            self.vocab = {text: count for text, count in vocab.items() if count >= min_count}

    def export_phrases(self) -> dict[str, float]:
        """Return the score of each entry of `vocab` that exceeds `threshold`."""
        min_count = self.min_count if self.scoring in _SCORERS.values() else 0
        scores = (
            (phrase, self._score_phrase(tokens, phrase))
            for phrase, count in self.vocab.items()
            if count >= min_count and len(tokens := phrase.split(self.delimiter)) > 1
        )
        return {key: score for key, score in scores if score is not None and score > self.threshold}

    def freeze(self) -> FrozenPhrases:
        return FrozenPhrases(self)

    def _score_phrase(self, tokens: list[str], phrase: str) -> float | None:
        vocab = self.vocab
        if not (phrase in vocab and tokens[0] in vocab and tokens[-1] in vocab):
            return None
        return self.scoring(
            worda_count=vocab[tokens[0]],
            wordb_count=vocab[tokens[-1]],
            bigram_count=vocab[phrase],
            len_vocab=len(vocab),
            min_count=self.min_count,
            corpus_word_count=self.corpus_word_count,
        )

    def _split_at_connectors(self, sentences: Sentences) -> Iterator[list[Any]]:
        """Yield segments whose adjacent pairs are the candidates, and count the connector words.

        `x bank of the west y` gives `[x, bank, (of, the, west)]` and `[west, y]`.
        """
        for sentence in sentences:
            segment: list[Any] = []
            connectors = []
            for token in sentence:
                if token in self.connector_words:
                    self.corpus_word_count += 1
                    connectors.append(token)
                    continue
                if connectors and segment:
                    yield [*segment, (*connectors, token)]
                    segment = []
                connectors.clear()
                segment.append(token)
            yield segment


class FrozenPhrases(_PhraseTransformation):
    """Only the phrases of `phrases_model` that exceed its threshold: smaller and faster."""

    def __init__(self, phrases_model: Phrases) -> None:
        self.threshold, self.min_count = phrases_model.threshold, phrases_model.min_count
        self.delimiter, self.connector_words = (
            phrases_model.delimiter,
            phrases_model.connector_words,
        )
        self.phrasegrams = phrases_model.export_phrases()

    def __str__(self) -> str:
        return (
            f"FrozenPhrases<{len(self.phrasegrams)} phrases, min_count={self.min_count}, "
            f"threshold={self.threshold}>"
        )

    def _score_phrase(self, tokens: list[str], phrase: str) -> float | None:
        return self.phrasegrams.get(phrase)


Phraser = FrozenPhrases


def _convert_pickled_state(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return gensim 4's attributes. gensim 3 has bytes, tuple keys and (count, score) values."""
    state, delimiter = dict(attributes), to_unicode(attributes.get("delimiter", "_"))
    connector_words = state.get("connector_words", state.get("common_terms", ()))
    state |= {"delimiter": delimiter, "connector_words": list(map(to_unicode, connector_words))}
    if "scoring" in state:
        state["scoring"] = getattr(state["scoring"], "class_name", state["scoring"])
    for name in state.keys() & {"vocab", "phrasegrams"}:
        state[name] = {
            delimiter.join(map(to_unicode, key if isinstance(key, tuple) else [key])): (
                value[1] if isinstance(value, tuple) else value
            )
            for key, value in state[name].items()
        }
    return state
