"""`fastw2v.compat.gensim` against gensim 4.4's recorded results, and its files."""

import gzip
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from gensim_cases import EXPRESSIONS, create_namespace, evaluate_expression
from peers import PEER_DIRECTORY, serialize_binary

import fastw2v
from fastw2v.compat import gensim
from fastw2v.compat.gensim import KeyedVectors, LineSentence, Phrases

RESULTS = json.loads((PEER_DIRECTORY / "interface.json").read_text())


def assert_same_data(actual, expected):
    if isinstance(expected, dict):
        assert_same_data(sorted(map(list, actual.items())), sorted(map(list, expected.items())))
    elif isinstance(expected, list):
        assert isinstance(actual, list), actual
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_same_data(actual_item, expected_item)
    else:
        assert actual == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def kv(tmp_path):
    return create_namespace(gensim, tmp_path)["kv"]


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_expression_gives_the_result_of_gensim(expression, tmp_path):
    assert_same_data(evaluate_expression(expression, gensim, tmp_path), RESULTS[expression])


def test_cosmul_applies_restrict_vocab(kv):
    """gensim documents this parameter, but ignores it."""
    results = kv.most_similar_cosmul("w1", restrict_vocab=4)
    assert {key for key, _ in results} == {"w0", "w2", "w3"}


@pytest.mark.parametrize("name", ["vectors.kv", "vectors.kv.gz"])
def test_save_keeps_keys_and_attributes_without_a_pickle(kv, tmp_path, name):
    kv.add_vectors([np.int64(700), (1, "a"), "", "two words\n"], np.eye(4))
    kv.set_vecattr(700, "weight", 0.5)
    kv.set_vecattr("w1", "tag", "noun")
    (path := tmp_path / name).write_text("an earlier file")
    kv.save(path)
    assert (gzip.open if name.endswith("gz") else open)(path, "rb").read(2) == b"PK"
    for loaded in (KeyedVectors.load(path), pickle.loads(pickle.dumps(kv))):
        assert loaded.index_to_key == kv.index_to_key
        np.testing.assert_array_equal(loaded.vectors, kv.vectors)
        assert loaded.get_vecattr(700, "weight") == 0.5
        assert loaded.get_vecattr("w1", "tag") == "noun"
        assert loaded.get_vecattr("w1", "count") == 99
        loaded["w1"] = np.ones(4)
    np.testing.assert_array_equal(fastw2v.load(path)["w1"], kv["w1"])


@pytest.mark.parametrize("options", [{"binary": True}, {}, {"write_header": False}])
def test_word2vec_format_round_trips_in_count_order(kv, tmp_path, options):
    kv.set_vecattr("w9", "count", 1000)
    kv.save_word2vec_format(tmp_path / "v.gz", tmp_path / "counts", **options)
    loaded = KeyedVectors.load_word2vec_format(tmp_path / "v.gz", tmp_path / "counts", limit=3)
    assert loaded.index_to_key == ["w9", "w0", "w1"]
    assert loaded.get_vecattr("w9", "count") == 1000
    np.testing.assert_array_equal(loaded.vectors, kv[loaded.index_to_key])


def test_unicode_errors_applies_to_a_truncated_word(tmp_path):
    (path := tmp_path / "v.bin").write_bytes(serialize_binary(["a", "b\udcc3"], np.eye(2)))
    with pytest.raises(UnicodeDecodeError):
        KeyedVectors.load_word2vec_format(path, binary=True)
    loaded = KeyedVectors.load_word2vec_format(path, binary=True, unicode_errors="ignore")
    assert loaded.index_to_key == ["a", "b"]


def test_zero_and_nan_rows_are_never_neighbors(kv):
    kv[["w3", "w4"]] = [[0] * 4, [np.nan] * 4]
    assert {key for key, _ in kv.most_similar("w1", topn=99)} == {*kv.key_to_index} - {
        "w1",
        "w3",
        "w4",
    }


def test_add_vector_fills_preallocated_rows():
    kv = KeyedVectors(2, count=2)
    assert [kv.add_vector(key, [row, 1]) for row, key in enumerate("abc")] == [0, 1, 2]
    assert kv.vectors.tolist() == [[0, 1], [1, 1], [2, 1]]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_phrases_round_trip(tmp_path, is_frozen):
    lines = create_namespace(gensim, tmp_path)["lines"]
    model = Phrases(lines, 2, 0.1, scoring="npmi", connector_words={"of", "the"})
    model = model.freeze() if is_frozen else model
    model.save(tmp_path / "phrases.pkl")
    for loaded in (Phrases.load(tmp_path / "phrases.pkl"), pickle.loads(pickle.dumps(model))):
        assert type(loaded) is type(model)
        assert loaded.find_phrases(lines) == model.find_phrases(lines)
        assert loaded[["bank", "of", "the", "west"]] == ["bank_of_the_west"]


def test_line_sentence_is_counted_as_it_iterates(tmp_path):
    text = "a b\u3000c\r\n\n \n" + "d e " * 80_000 + "\nf\xa0g"
    (path := tmp_path / "corpus.gz").write_bytes(gzip.compress(text.encode()))
    models = [gensim.Word2Vec(min_count=1) for _ in range(2)]
    models[0].build_vocab(LineSentence(path))
    models[1].build_vocab(list(LineSentence(path)))
    assert models[0].wv.index_to_key == models[1].wv.index_to_key == list("edgfcba")
    assert models[0].corpus_count == models[1].corpus_count == 18


def test_text8_corpus_ignores_line_ends_and_block_boundaries(tmp_path):
    tokens = [f"é{index}" for index in range(25_000)]
    (path := tmp_path / "text8").write_text(" ".join(tokens).replace("7 ", "7\n"), "utf-8")
    assert list(gensim.Text8Corpus(path)) == [
        tokens[:10_000],
        tokens[10_000:20_000],
        tokens[20_000:],
    ]


def test_queries_do_not_import_numba(kv, workdir):
    kv.save("vectors.kv")
    program = (
        "import sys; from fastw2v.compat.gensim import KeyedVectors;"
        "KeyedVectors.load('vectors.kv').most_similar('w1'); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
