"""`Word2Vec`: gensim's parameters and vocabulary rules, over fastw2v's reader and engine.

The modules that use Numba are imported on demand, since a script may only load and query.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from types import GeneratorType
from typing import TYPE_CHECKING, Any

import numpy as np

from fastw2v.compat.gensim.keyed_matrix import pad_rows
from fastw2v.compat.gensim.models.callbacks import CallbackAny2Vec
from fastw2v.compat.gensim.models.keyedvectors import KeyedVectors
from fastw2v.compat.gensim.sentences import (
    MAX_WORDS_IN_BATCH,
    LineSentence,
    PathLineSentences,
    Text8Corpus,
)
from fastw2v.compat.gensim.storage import ModelData, SaveLoad, reject_parameters, to_json_value
from fastw2v.compat.gensim.utils import RULE_DEFAULT, RULE_KEEP
from fastw2v.config.training import SubwordSettings
from fastw2v.errors import SettingError
from fastw2v.io.outputs import StrPath
from fastw2v.system.parallel import limit_threads
from fastw2v.system.resources import count_usable_cores

if TYPE_CHECKING:
    from fastw2v.compat.gensim.counting import CountedSentences

__all__ = ["MAX_WORDS_IN_BATCH", "LineSentence", "PathLineSentences", "Text8Corpus", "Word2Vec"]

log = logging.getLogger(__name__)

FAST_VERSION = 1  # scripts assert that it is not -1, which means that training is not compiled

type Sentences = Iterable[Iterable[Any]]
type TrimRule = Callable[[Any, int, int], int | None]

_OPTION_NAMES = {
    "vector_size": "dim",
    "window": "window",
    "negative": "negative",
    "ns_exponent": "noise_exponent",
    "epochs": "epochs",
    "alpha": "lr",
}
_SCALAR_TYPES = (int, float, str, type(None))  # of the attributes that `save` stores
# gensim converts a `sample` of 1 or more, a count, to a threshold of this multiple of it.
_SAMPLE_COUNT_FACTOR = (3 + 5**0.5) / 2


class Word2Vec(SaveLoad):
    """A word2vec model. `wv` has the input vectors, and `syn1neg` the output vectors.

    The parameters have gensim's meanings and defaults. `batch_words` and `hashfxn` have no effect,
    and `workers` is limited to the usable cores. A `seed` is reproducible with `workers=1`.
    """

    def __init__(
        self,
        sentences: Sentences | None = None,
        corpus_file: StrPath | None = None,
        vector_size: int = 100,
        alpha: float = 0.025,
        window: int = 5,
        min_count: int = 5,
        max_vocab_size: int | None = None,
        sample: float = 1e-3,
        seed: int | None = 1,
        workers: int = 3,
        min_alpha: float = 1e-4,
        sg: int = 0,
        hs: int = 0,
        negative: int = 5,
        ns_exponent: float = 0.75,
        cbow_mean: int = 1,
        hashfxn: Any = hash,
        epochs: int = 5,
        null_word: int = 0,
        trim_rule: TrimRule | None = None,
        sorted_vocab: int = 1,
        batch_words: int = MAX_WORDS_IN_BATCH,
        compute_loss: bool = False,
        callbacks: Iterable[CallbackAny2Vec] = (),
        comment: Any = None,
        max_final_vocab: int | None = None,
        shrink_windows: bool = True,
    ) -> None:
        reject_parameters(null_word=null_word, cbow_mean=not (sg or cbow_mean))
        self.vector_size = self.layer1_size = int(vector_size)
        self.alpha, self.min_alpha, self.epochs = float(alpha), float(min_alpha), epochs
        self.sg, self.hs, self.negative, self.ns_exponent = sg, hs, int(negative), ns_exponent
        self.window, self.shrink_windows, self.cbow_mean = int(window), shrink_windows, cbow_mean
        self.min_count = self.effective_min_count = min_count
        self.max_vocab_size, self.max_final_vocab = max_vocab_size, max_final_vocab
        self.sample, self.sorted_vocab, self.null_word = sample, sorted_vocab, null_word
        self.seed, self.workers, self.batch_words = seed, workers, batch_words
        self.compute_loss, self.comment = compute_loss, comment
        self.corpus_count = self.corpus_total_words = self.train_count = 0
        self.running_training_loss = self.total_train_time = 0.0
        self.raw_vocab: dict[Any, int] = {}
        self.wv = self._create_keyed_vectors()
        self.syn1neg, self.syn1 = np.zeros((2, 0, self.vector_size), np.float32)
        if sentences is not None or corpus_file is not None:
            self._create_settings()  # validates the parameters before the corpus is read
            counted = self._count_corpus(sentences, corpus_file, pass_count=epochs + 1)
            self._build_vocabulary(counted, trim_rule=trim_rule)
            self._train_corpus(counted, callbacks)

    def __str__(self) -> str:
        details = f"vocab={len(self.wv)}, vector_size={self.vector_size}, alpha={self.alpha}"
        return f"{type(self).__name__}<{details}>"

    def build_vocab(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: StrPath | None = None,
        update: bool = False,
        progress_per: int = 10_000,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        min_count: int | None = None,
    ) -> None:
        """Select the vocabulary and initialize its vectors. With `update`, extend it instead."""
        self.min_count = min_count or self.min_count
        counted = self._count_corpus(corpus_iterable, corpus_file, pass_count=1)
        self._build_vocabulary(counted, keep_raw_vocab, trim_rule, update)

    def build_vocab_from_freq(
        self,
        word_freq: Mapping[Any, int],
        keep_raw_vocab: bool = False,
        corpus_count: int | None = None,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        """Like `build_vocab`, from the count of each key."""
        from fastw2v.compat.gensim.training import create_random_vectors

        if update and not len(self.wv):
            raise RuntimeError("update=True needs a vocabulary; call build_vocab without it first")
        self.corpus_count = corpus_count or 0
        self.raw_vocab = dict(word_freq) if keep_raw_vocab else {}
        selected, wv = self._select_keys(word_freq, trim_rule), self.wv
        if not update:
            if self.sorted_vocab:  # among equal counts, the key that was seen last is first
                selected = {
                    key: selected[key] for key in sorted(selected, key=selected.__getitem__)[::-1]
                }
            wv._set_rows([], wv.vectors[:0], [])
            wv.ngrams, self.syn1neg = self._create_keyed_vectors().ngrams, self.syn1neg[:0]
        new_keys = [key for key in selected if key not in wv.key_to_index]
        vectors = create_random_vectors(len(new_keys), self.vector_size, self._derive_seed(len(wv)))
        if wv.ngrams and wv.ngrams.values.size:
            vectors += wv.ngrams.compose_vectors(new_keys)[0]
        wv.add_vectors(new_keys, vectors)
        rows = [wv.key_to_index[key] for key in selected]
        wv.expandos["count"][rows] += np.fromiter(selected.values(), np.int64)
        self.syn1 = self.syn1[:0]  # the new counts give a new Huffman tree
        self._allocate_outputs()

    def train(
        self,
        corpus_iterable: Sentences | None = None,
        corpus_file: StrPath | None = None,
        total_examples: int | None = None,
        total_words: int | None = None,
        epochs: int | None = None,
        start_alpha: float | None = None,
        end_alpha: float | None = None,
        word_count: int = 0,
        queue_factor: int = 2,
        report_delay: float = 1.0,
        compute_loss: bool = False,
        callbacks: Iterable[CallbackAny2Vec] = (),
    ) -> tuple[int, int]:
        """Train on the corpus; return the expected number of tokens kept, and the number read.

        The corpus is read once. The learning rate decays over its actual length, whatever
        `total_examples` and `total_words` state.
        """
        reject_parameters(word_count=word_count)
        self._check_vocabulary()
        if total_examples is None and total_words is None:
            raise ValueError("train needs total_examples, such as corpus_count, or total_words")
        if epochs is None or epochs < 1:
            raise ValueError(f"epochs must be 1 or more, not {epochs}")
        self.alpha, self.min_alpha = start_alpha or self.alpha, end_alpha or self.min_alpha
        self.epochs, self.compute_loss = epochs, compute_loss
        return self._train_corpus(
            self._count_corpus(corpus_iterable, corpus_file, epochs), callbacks
        )

    def get_latest_training_loss(self) -> float:
        """Return the loss summed since the last `train` began; 0 without `compute_loss`."""
        return self.running_training_loss

    def predict_output_word(self, context_words_list: Iterable[Any], topn: int = 10) -> Any:
        """Return the `topn` (center word, probability); None if no context word is known."""
        if not (self.negative and len(self.syn1neg)):
            raise RuntimeError("predict_output_word needs a model trained with negative > 0")
        if not (rows := self.wv._find_rows(list(context_words_list))):
            return None
        hidden = self.wv.vectors[rows].sum(axis=0) / (len(rows) if self.cbow_mean else 1)
        logits = self.syn1neg @ hidden
        weights = np.exp(logits - logits.max())
        return self.wv._select_top(weights / weights.sum(), topn, [])

    def init_sims(self, replace: bool = False) -> None:
        self.wv.init_sims(replace)

    def _create_keyed_vectors(self) -> KeyedVectors:
        return KeyedVectors(self.vector_size)

    def _create_settings(self) -> SubwordSettings:
        """Return the current attributes as fastw2v's settings, with no adaptive default left."""
        if not (self.hs or self.negative > 0):
            raise ValueError("training needs hs=1 or a positive negative")
        specs = {item.name: item.metadata["spec"] for item in fields(SubwordSettings)}
        options: dict[str, Any] = {}
        for name, option in _OPTION_NAMES.items():
            try:
                options[option] = specs[option].validate_value(option, getattr(self, name))
            except SettingError as error:
                raise ValueError(f"{name} is out of range: {error}") from None
        if (sample := self.sample or 0) >= 1:
            total_count = self.wv.expandos.get("count", np.zeros(0)).sum()
            sample = min(sample * _SAMPLE_COUNT_FACTOR / max(total_count, 1), 1)
        return SubwordSettings(
            arch="skipgram" if self.sg else "cbow",
            loss="+".join(["hierarchical"] * bool(self.hs) + ["negative"] * bool(self.negative)),
            window_mode="shrink" if self.shrink_windows else "fixed",
            sample=sample,
            export="input",
            seed=self._derive_seed(self.train_count),
            **options,
        )

    def _derive_seed(self, stream_index: int) -> int:
        entropy = None if self.seed is None else [self.seed, stream_index]
        return int(np.random.default_rng(entropy).integers(1 << 63))

    def _get_thread_count(self) -> int:
        core_count = count_usable_cores()
        return min(int(self.workers), core_count) if self.workers >= 1 else core_count

    def _check_vocabulary(self) -> None:
        if not len(self.wv):
            raise RuntimeError("the vocabulary is empty; call build_vocab, or lower min_count")

    def _count_corpus(self, sentences: Any, path: Any, pass_count: int) -> CountedSentences:
        from fastw2v.compat.gensim.counting import CountedSentences

        if (sentences is None) == (path is None):
            raise TypeError("exactly one of corpus_file and the iterable of sentences is required")
        if path is not None and not Path(path).is_file():
            raise TypeError(f"corpus_file must be the path of a file, not {path!r}")
        if pass_count > 1 and isinstance(sentences, GeneratorType):
            raise TypeError("the sentences must be re-iterable, such as a list, not a generator")
        source = sentences if path is None else LineSentence(path)
        return CountedSentences(source, self._get_thread_count())

    def _build_vocabulary(
        self,
        counted: CountedSentences,
        keep_raw_vocab: bool = False,
        trim_rule: TrimRule | None = None,
        update: bool = False,
    ) -> None:
        key_counts, self.corpus_total_words = counted.get_key_counts(), counted.corpus.corpus_tokens
        self.build_vocab_from_freq(
            key_counts, keep_raw_vocab, counted.sentence_count, trim_rule, update
        )

    def _select_keys(self, counts: Mapping[Any, int], trim_rule: TrimRule | None) -> dict[Any, int]:
        limits = filter(None, (self.max_final_vocab, self.max_vocab_size))
        min_count = max([self.min_count, *(compute_min_count(counts, n) for n in limits)])
        self.effective_min_count = min_count
        if trim_rule is None:
            return {key: count for key, count in counts.items() if count >= min_count}
        return {
            key: count
            for key, count in counts.items()
            if (rule := trim_rule(key, count, min_count)) == RULE_KEEP
            or (rule in (None, RULE_DEFAULT) and count >= min_count)
        }

    def _allocate_outputs(self) -> None:
        """Extend the output matrices that the losses need with zeros, to one row per key."""
        if self.negative and len(self.syn1neg) < len(self.wv):
            self.syn1neg = pad_rows(self.syn1neg, len(self.wv))
        if self.hs and len(self.syn1) < len(self.wv):
            self.syn1 = pad_rows(self.syn1, len(self.wv))

    def _train_corpus(
        self, counted: CountedSentences, callbacks: Iterable[CallbackAny2Vec]
    ) -> tuple[int, int]:
        from fastw2v.compat.gensim.training import TrainingSession

        def notify_callbacks(method_name: str) -> None:
            for callback in callbacks:
                getattr(callback, method_name)(self)

        reject_parameters(cbow_mean=not (self.sg or self.cbow_mean))  # of a loaded model
        self._check_vocabulary()
        self._allocate_outputs()
        self.wv.vectors = np.require(self.wv.vectors, None, "W")
        callbacks, start_time, self.running_training_loss = (
            list(callbacks),
            time.perf_counter(),
            0.0,
        )
        notify_callbacks("on_train_begin")
        epochs, thread_count = self.epochs, self._get_thread_count()
        with limit_threads(thread_count):
            session = TrainingSession(self, counted, self._create_settings(), thread_count)
            previous_loss = 0.0
            for epoch_count in range(1, epochs + 1) if callbacks else [epochs]:
                notify_callbacks("on_epoch_begin")
                loss = session.train_until(epoch_count)
                self.running_training_loss += loss - previous_loss if self.compute_loss else 0
                previous_loss = loss
                log.info("finished epoch %d of %d", epoch_count, epochs)
                notify_callbacks("on_epoch_end")
        self.train_count += 1
        self.total_train_time += time.perf_counter() - start_time
        notify_callbacks("on_train_end")
        return epochs * session.kept_token_count, epochs * counted.corpus.corpus_tokens

    def _export_data(self) -> ModelData:
        data = self.wv._export_data()
        values = {name: to_json_value(value) for name, value in vars(self).items()}
        scalars = {k: v for k, v in values.items() if isinstance(v, _SCALAR_TYPES)}
        outputs = {"output": self.syn1neg, "nodes": self.syn1}
        assert data.info is not None
        with suppress(ValueError, NotImplementedError):  # an untrainable model is still saved
            data.info.settings.update(
                asdict(self._create_settings()), min_count=int(self.min_count)
            )
        return data._replace(
            attributes={**data.attributes, **scalars},
            arrays=dict(data.arrays)
            | {name: array for name, array in outputs.items() if len(array)},
        )

    def _import_data(self, data: ModelData) -> None:
        Word2Vec.__init__(self, vector_size=data.matrix.shape[1])
        for name, value in data.attributes.items():
            if isinstance(value, _SCALAR_TYPES) and isinstance(
                getattr(self, name, 0), _SCALAR_TYPES
            ):
                setattr(self, name, value)
        self.wv._import_data(data)
        self.syn1neg = np.array(data.arrays.get("output", self.syn1neg))
        self.syn1 = np.array(data.arrays.get("nodes", self.syn1))


def compute_min_count(counts: Mapping[Any, int], max_size: int) -> int:
    """Return the lowest minimum count that at most `max_size` keys reach."""
    return 0 if len(counts) <= max_size else sorted(counts.values(), reverse=True)[max_size] + 1
