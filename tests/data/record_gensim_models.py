"""Regenerate tests/data/gensim/VERSION: models that gensim saved, and its own reading of them.

    ENV/bin/python tests/data/record_gensim_models.py

It runs in gensim's interpreter. The committed files are from gensim 3.8.3 and 4.4.0.
"""

import json
import os
import pickle
import shutil
from pathlib import Path

import gensim
from gensim.models import FastText, Word2Vec
from gensim.models.phrases import Phrases

IS_VERSION_4 = gensim.__version__.startswith("4")
TOPICS = ["cat dog horse mouse café", "red green blue black 日本語"]
SENTENCES = [
    [words[(index * step) % len(words)] for step in range(1, 4 + index % 3)]
    for index in range(200)
    for words in [TOPICS[index % 2].split()]
]
UNKNOWN_WORDS = ["cats", "cafés", "greenish"]


def train_model(model_class, sentences=SENTENCES, **options):
    options["vector_size" if IS_VERSION_4 else "size"] = 8
    model = model_class(sentences, min_count=1, sample=0, workers=1, **options)
    model.lifecycle_events = model.wv.lifecycle_events = None  # they name the platform
    return model


def describe_model(model, unknown_words=()):
    vectors = model.wv
    keys = vectors.index_to_key if IS_VERSION_4 else vectors.index2word
    outputs = (model if IS_VERSION_4 else model.trainables).syn1neg
    return {
        "words": [str(key) for key in keys],
        "vectors": [vectors[key].tolist() for key in keys],
        "outputs": outputs.tolist(),
        "unknown": {word: vectors[word].tolist() for word in unknown_words},
    }


def main():
    directory = Path(__file__).resolve().parent / "gensim" / gensim.__version__[0]
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    os.chdir(directory)
    word2vec = train_model(Word2Vec, sg=1, window=3, negative=7)
    fasttext = train_model(FastText, bucket=97, min_n=2, max_n=4)
    for name, model in [("word2vec", word2vec), ("fasttext", fasttext)]:
        model.save(f"{name}.model")
        model.save(f"{name}-separate.model", sep_limit=1)
        model.wv.save(f"{name}.kv.gz", sep_limit=1)
    expected = {
        "word2vec": describe_model(word2vec),
        "fasttext": describe_model(fasttext, UNKNOWN_WORDS),
        "sentences": SENTENCES,
    }
    if IS_VERSION_4:
        Path("word2vec.pickle").write_bytes(pickle.dumps(word2vec, protocol=5))
        train_model(Word2Vec, [[7, 30, 30]]).save("integers.model")
    phrases = Phrases([["new", "york"]] * 5, min_count=2, threshold=0.1)
    phrases.lifecycle_events = None
    phrases.save("phrases.model")
    for path in [*Path().glob("*lockf*"), *Path().glob("*cum_table*")]:  # never read
        path.unlink()
    Path("expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    main()
