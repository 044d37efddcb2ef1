"""Corpora whose words belong to known groups, and a measure of how well vectors recover them."""

import numpy as np

from fastw2v.algorithms.word2vec.model import Word2Vec
from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.config.training import Word2VecSettings
from fastw2v.corpus.reader import read_corpus
from fastw2v.system.communicator import SINGLE_PROCESS


def generate_grouped_lines(count, groups=10, size=20, lengths=(8, 16), stray=0.2, seed=0):
    """Return lines of one group's Zipf-distributed words (`g3w7`), and `stray` from any group."""
    rng = np.random.default_rng(seed)
    names = np.array([[f"g{g}w{w}" for w in range(size)] for g in range(groups)])
    probabilities = 1 / np.arange(2, size + 2)
    lengths = rng.integers(*lengths, count, endpoint=True)
    line_groups = np.repeat(rng.integers(groups, size=count), lengths)
    token_groups = np.where(
        rng.random(len(line_groups)) < stray,
        rng.integers(groups, size=len(line_groups)),
        line_groups,
    )
    words = names[
        token_groups, rng.choice(size, len(line_groups), p=probabilities / probabilities.sum())
    ]
    return [line.tolist() for line in np.split(words, lengths.cumsum()[:-1])]


def write_lines(path, lines):
    path.write_text("".join(" ".join(line) + "\n" for line in lines))
    return path


def compute_purity(words, matrix, top=5):
    """Return the fraction of the words' `top` nearest neighbors that are in the same group."""
    groups = np.array([word.split("w")[0] for word in words])
    unit = matrix / np.linalg.norm(matrix, axis=1, keepdims=True)
    cosines = unit @ unit.T
    np.fill_diagonal(cosines, -2)
    return (groups[np.argsort(-cosines)[:, :top]] == groups[:, None]).mean()


def build_model(source, ranks=SINGLE_PROCESS, **settings):
    corpus = read_corpus(
        source, TextSettings(), VocabularySettings(min_count=1), communicator=ranks
    )
    model = Word2Vec(corpus, Word2VecSettings(**{"epochs": 5} | settings))
    model.initialize_weights()
    return model


def generate_prose(line_count, groups=10, size=150, seed=0):
    """Return `grouped_lines` with half of the tokens replaced by Zipf-distributed function words.

    As in real text, a few words are in every line and most words are rare.
    """
    rng, ranks = np.random.default_rng(seed), np.arange(1, 51)
    lines = generate_grouped_lines(line_count, groups, size, (20, 40), stray=0.05, seed=seed)
    tokens = np.concatenate(lines)
    function_words = np.char.mod(
        "f%d", rng.choice(ranks, len(tokens), p=1 / ranks / sum(1 / ranks))
    )
    tokens = np.where(rng.random(len(tokens)) < 0.5, function_words, tokens)
    return [line.tolist() for line in np.split(tokens, np.cumsum([*map(len, lines)])[:-1])]
