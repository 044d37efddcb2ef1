"""Models that gensim saved, against gensim's own vectors (tests/data/record_gensim_models.py)."""

import gzip
import json
import pickle
import shutil
from collections import Counter
from itertools import chain
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from peers import PEER_DIRECTORY

import fastw2v
from fastw2v.errors import FormatError
from fastw2v.formats.pickles import read_pickle
from fastw2v.formats.reading import read_vectors
from fastw2v.model.ngrams import hash_ngrams

MODEL_DIRECTORY = PEER_DIRECTORY.parent / "gensim"


@pytest.fixture(params=["3", "4"])
def expected(request, workdir):
    """Copies the files of one gensim version to `workdir`, and returns gensim's results."""
    shutil.copytree(MODEL_DIRECTORY / request.param, workdir, dirs_exist_ok=True)
    return json.loads(Path("expected.json").read_text())


def write_object(**attributes):
    Path("m").write_bytes(pickle.dumps(SimpleNamespace(**attributes)))


@pytest.mark.parametrize("suffix", [".model", "-separate.model", ".kv.gz"])
@pytest.mark.parametrize("name", ["word2vec", "fasttext"])
def test_load_gives_gensim_vectors_and_counts(expected, name, suffix):
    vectors, counts = fastw2v.load(name + suffix), Counter(chain(*expected["sentences"]))
    assert vectors.words == expected[name]["words"]
    np.testing.assert_allclose(vectors.matrix, expected[name]["vectors"], atol=1e-6)
    assert vectors.counts.tolist() == [counts[word] for word in vectors]
    for word, vector in expected[name]["unknown"].items():
        np.testing.assert_allclose(vectors[word], vector, atol=1e-6)
    first = fastw2v.load(name + suffix, limit=2)
    assert (first.words, len(first.counts)) == (vectors.words[:2], 2)
    assert np.array_equal(first.matrix, vectors.matrix[:2])


def test_commands_read_saved_model(expected, invoke_cli):
    fields = json.loads(invoke_cli("info", "word2vec.model", "--json").stdout)
    assert fields["format"] == "gensim"
    assert {"arch": "skipgram", "window": 3, "negative": 7}.items() <= fields["settings"].items()
    assert invoke_cli("convert", "fasttext.kv.gz", "m.fastw2v").exit_code == 0
    assert invoke_cli("similar", "cats", "-m", "m.fastw2v").exit_code == 0
    piped = invoke_cli("similar", "cat", "-m", "-", input=Path("word2vec.model").read_bytes())
    assert piped.stdout == invoke_cli("similar", "cat", "-m", "word2vec.kv.gz").stdout != ""


@pytest.mark.parametrize("name", ["word2vec", "fasttext"])
def test_init_continues_from_both_matrices(expected, name):
    options = {"min_count": 1, "lr": 1e-6, "epochs": 1, "threads": 1}
    vectors = fastw2v.train(
        [["cat", "zebra"]], init=f"{name}-separate.model", checkpoint="kept", **options
    )
    assert vectors.info.settings["arch"] == ("skipgram" if name == "word2vec" else "cbow")
    words = expected[name]["words"]
    np.testing.assert_allclose(vectors[words], expected[name]["vectors"], atol=1e-4)
    with np.load("kept") as checkpoint:
        rows = list(map(json.loads(checkpoint["words.json"]).index, words))
        np.testing.assert_allclose(checkpoint["output"][rows], expected[name]["outputs"], atol=1e-4)


def test_missing_or_truncated_side_file_is_named(expected, invoke_cli):
    next(Path().glob("word2vec-separate.*.syn1neg.npy")).unlink()
    assert len(fastw2v.load("word2vec-separate.model")) == 10  # only --init needs that file
    side_file = Path("word2vec-separate.model.wv.vectors.npy")
    side_file.write_bytes(side_file.read_bytes()[:-1])
    with pytest.raises(FormatError, match=f"{side_file} is truncated"):
        fastw2v.load("word2vec-separate.model")
    side_file.unlink()
    with pytest.raises(FormatError, match=f"{side_file}, which is missing"):
        fastw2v.load("word2vec-separate.model")
    result = invoke_cli("info", "-", input=Path("word2vec-separate.model").read_bytes())
    assert "cannot be piped" in result.stderr


def test_side_files_are_found_after_gunzip(expected):
    Path("word2vec.kv").write_bytes(gzip.decompress(Path("word2vec.kv.gz").read_bytes()))
    assert fastw2v.load("word2vec.kv").matrix.tolist() == expected["word2vec"]["vectors"]


def test_hyperparameters_and_phrases_are_exposed(expected):
    header = read_vectors("word2vec.model").read_extras().header
    assert header["class"] == "Word2Vec"
    assert {"sg": 1, "epochs": 5, "corpus_count": 200}.items() <= header["attributes"].items()
    phrases = read_pickle("phrases.model").attributes
    assert (phrases["threshold"], phrases["scoring"].class_name) == (0.1, "original_scorer")
    assert list(phrases["vocab"].values()) == [5, 5, 5]
    with pytest.raises(FormatError, match="pickle of 'Phrases'; expected gensim's Word2Vec"):
        fastw2v.load("phrases.model")


def test_other_protocols_and_integer_keys():
    directory = MODEL_DIRECTORY / "4"
    matrices = [fastw2v.load(directory / f"word2vec.{end}").matrix for end in ("pickle", "model")]
    assert np.array_equal(*matrices)
    assert fastw2v.load(directory / "integers.model").words == ["30", "7"]
    assert read_vectors(directory / "integers.model").read_extras().arrays["is_literal"].all()
    assert fastw2v.load(PEER_DIRECTORY / "gensim.pickle").words


def test_padding_and_repeated_keys_are_skipped(workdir, caplog):
    counts = {"count": np.array([9, 5, 3, 0])}
    write_object(index_to_key=["a", "b", "a", None], vectors=np.eye(4), expandos=counts)
    vectors = fastw2v.load("m")
    assert (vectors.words, vectors.counts.tolist()) == (["b", "a"], [5, 3])
    assert vectors.matrix.tolist() == np.eye(4)[1:3].tolist()
    assert "skipped 1 row" in caplog.text


def test_ranks_are_not_taken_for_counts(workdir):
    write_object(index_to_key=list("abc"), vectors=np.eye(3), expandos={"count": np.r_[3, 2, 1]})
    assert fastw2v.load("m").counts is None


def test_compacted_ngram_table_of_early_version_3(workdir, caplog):
    [bucket] = (hash_ngrams(["ab"], range(3, 4)).values[:1] % 1000).tolist()  # of "<ab"
    table = {"vectors_ngrams": np.eye(2), "hash2index": {bucket: 1}, "bucket": 1000}
    write_object(index2word=["ab", "é"], vectors=np.eye(2), min_n=3, max_n=3, **table)
    np.testing.assert_allclose(fastw2v.load("m")["abc"], [0, 1 / 3])
    assert "ASCII n-grams only" in caplog.text


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"vectors": np.eye(1)}, "vectors has 1 rows for 2 words"),
        ({"vectors": np.ones(2)}, "vectors is not a matrix"),
        ({"vectors": None}, "contains no vectors"),
        ({"index_to_key": [("a", 1), "b"]}, "key of type tuple"),
        ({"sg": 1, "dbow_words": 0}, "word vectors are untrained"),
    ],
)
def test_unusable_model_is_rejected(workdir, attributes, message):
    write_object(**{"index_to_key": ["a", "b"], "vectors": np.eye(2)} | attributes)
    with pytest.raises(FormatError, match=message):
        fastw2v.load("m")
