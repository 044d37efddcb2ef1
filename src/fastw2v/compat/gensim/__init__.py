"""gensim 4's word vector interface: a script replaces `gensim` by this package in its imports.

`models` and `utils` have gensim's module paths. The other modules connect them to fastw2v.
"""

from fastw2v.compat.gensim import models, utils
from fastw2v.compat.gensim.models import FastText, KeyedVectors, Phrases, Word2Vec
from fastw2v.compat.gensim.models.callbacks import CallbackAny2Vec
from fastw2v.compat.gensim.models.fasttext import load_facebook_model, load_facebook_vectors
from fastw2v.compat.gensim.models.phrases import ENGLISH_CONNECTOR_WORDS, FrozenPhrases
from fastw2v.compat.gensim.sentences import LineSentence, PathLineSentences, Text8Corpus
from fastw2v.compat.gensim.utils import simple_preprocess

__all__ = [
    "ENGLISH_CONNECTOR_WORDS",
    "CallbackAny2Vec",
    "FastText",
    "FrozenPhrases",
    "KeyedVectors",
    "LineSentence",
    "PathLineSentences",
    "Phrases",
    "Text8Corpus",
    "Word2Vec",
    "load_facebook_model",
    "load_facebook_vectors",
    "models",
    "simple_preprocess",
    "utils",
]
