"""The word vector classes of `gensim.models`."""

from fastw2v.compat.gensim.models.fasttext import FastText
from fastw2v.compat.gensim.models.keyedvectors import KeyedVectors
from fastw2v.compat.gensim.models.phrases import Phrases
from fastw2v.compat.gensim.models.word2vec import Word2Vec

__all__ = ["FastText", "KeyedVectors", "Phrases", "Word2Vec"]
