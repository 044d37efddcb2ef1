"""The `Vectors` class, against plain NumPy and gensim."""

import logging
import pickle
import subprocess
import sys
import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from peers import get_peer_result, make_query_vectors

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import FormatError, SettingError, WordError
from fastw2v.queries.normalized_matrix import NormalizedMatrix
from fastw2v.queries.syntax import join_sums, split_sum


def build_vectors(words, dim=8, seed=0):
    words = [f"w{row}" for row in range(words)] if isinstance(words, int) else words
    return Vectors(words, np.random.default_rng(seed).standard_normal((len(words), dim), "f4"))


def assert_neighbors_match(actual, expected):
    assert [word for word, _ in actual] == [word for word, _ in expected]
    np.testing.assert_allclose(
        [s for _, s in actual], [s for _, s in expected], rtol=1e-4, atol=1e-5
    )


def test_vectors_implements_container_protocol():
    vectors = Vectors(["a", "b"], [[1, 2], [3, 4]])
    assert (len(vectors), vectors.dim, list(vectors)) == (2, 2, ["a", "b"])
    assert "a" in vectors and "c" not in vectors and 0 not in vectors
    assert vectors["b"].tolist() == [3, 4] and vectors["b"].dtype == np.float32
    assert vectors[["b", "a"]].tolist() == [[3, 4], [1, 2]]
    vectors["a"][0] = 9
    assert pickle.loads(pickle.dumps(vectors))["a"].tolist() == [1, 2]
    with pytest.raises(KeyError, match=r"^unknown word 'c'$") as error_info:
        vectors["c"]
    assert isinstance(error_info.value, fastw2v.Error)


@pytest.mark.parametrize(
    ("words", "matrix"),
    [("ab", [[1]]), ("aa", [[1], [2]]), ("a", [1]), ([0.5], [[1]]), ("a", [[]])],
)
def test_constructor_rejects_invalid_words_or_matrix(words, matrix):
    with pytest.raises(FormatError):
        Vectors(words, matrix)


def test_index_works_after_unpickling_in_another_process(workdir):
    vectors = build_vectors(500)
    assert list(map(vectors.index, vectors.words[:400])) == list(range(400))
    script = "import pickle, sys; v = pickle.load(sys.stdin.buffer); print(*map(v.index, v))"
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(vectors))
    assert list(map(int, output.split())) == list(range(500))


def test_index_normalizes_only_unambiguous_variants():
    decomposed = unicodedata.normalize("NFD", "がっこう")
    lower, mixed = (
        build_vectors(["café", decomposed, "new_york", "ab"]),
        build_vectors(["aB3", "paris"]),
    )
    assert lower.index("CAFE\u0301") == 0
    assert lower.index("がっこう") == 1
    assert lower.index("New York") == 2
    assert "ａｂ" not in lower and "cafe" not in lower
    assert "Ab3" not in mixed and "ab3" not in mixed and "Paris" not in mixed


def test_suggest_orders_by_edit_distance_then_frequency():
    vectors = build_vectors(["kind", "King", "kings", "queen", "cut\udce3"])
    assert vectors.suggest("king") == ["King", "kind", "kings"]
    assert vectors.suggest("qeuen") == ["queen"]
    assert vectors.suggest("zebra") == []


@pytest.mark.parametrize(
    ("text", "plus", "minus"),
    [
        ("king - man + woman", ["king", "woman"], ["man"]),
        ("new york - usa", ["new york"], ["usa"]),
        ("e-mail + c++", ["e-mail", "c++"], []),
        ("- - +", ["-"], ["+"]),
        ("-", ["-"], []),
        ("a -", ["a -"], []),
    ],
)
def test_split_sum_returns_added_and_subtracted_operands(text, plus, minus):
    assert split_sum(text) == (plus, minus)


def test_join_sums_merges_arguments_around_operators():
    assert join_sums(["-", "a", "-", "b", "+", "+", "c", "+"]) == ["-", "a - b + +", "c", "+"]


def test_vocabulary_entry_takes_precedence_over_sum():
    vectors = build_vectors(["a", "b", "a_-_b"])
    assert {word for word, _ in vectors.similar("a - b")} == {"a", "b"}


def test_query_results_match_gensim():
    vectors, expected = make_query_vectors(), get_peer_result("queries")
    results = vectors.similar_many(vectors.words[::10])
    for result, neighbors in zip(results, expected["neighbours"], strict=True):
        assert_neighbors_match(result, neighbors)
    assert_neighbors_match(vectors.analogy("w1", "w2", "w3"), expected["add"])
    assert_neighbors_match(vectors.similar("w2 - w1 + w3"), expected["add"])
    assert_neighbors_match(vectors.analogy("w1", "w2", "w3", method="mul"), expected["mul"])
    assert_neighbors_match(vectors.similar(vectors["w5"] * 3), expected["by_vector"])
    assert vectors.similarity("w1", "w2") == pytest.approx(expected["similarity"], abs=1e-6)
    np.testing.assert_allclose(vectors.embed("w1 w2 unknown w1"), expected["mean"], atol=1e-6)


def test_batch_scores_equal_single_query_scores():
    vectors = make_query_vectors()
    sums = ["w1", "w1 + w2", "w3 - w4", "w5 + w6", *vectors.words[:200]]
    for method in ("add", "mul"):
        single_results = [vectors.similar_many([query], method=method)[0] for query in sums]
        assert vectors.similar_many(sums, method=method) == single_results


@given(
    count=st.integers(2, 400),
    dim=st.sampled_from([2, 7, 33]),
    top=st.sampled_from([1, 3, 10, 1000]),
    tile_size=st.sampled_from([64, 2048, 1 << 20]),
    dtype=st.sampled_from(["f2", "f4"]),
    is_ascending=st.booleans(),
)
def test_search_is_exact_for_any_tiling(count, dim, top, tile_size, dtype, is_ascending):
    rng = np.random.default_rng(count)
    matrix, queries = rng.standard_normal((count, dim)), rng.standard_normal((9, dim))
    if is_ascending:  # each tile scores higher than the previous one
        matrix = matrix[np.argsort(matrix @ queries[0] / np.linalg.norm(matrix, axis=1))]
    vectors = Vectors(map(str, range(count)), matrix.astype(dtype))
    vectors._resolver.matrix = NormalizedMatrix(vectors.matrix, tile_size)
    results = vectors.similar_many(queries, top)
    matrix = vectors.matrix.astype(float)
    for query, result in zip(queries, results, strict=True):
        cosines = matrix @ query / np.linalg.norm(matrix, axis=1) / np.linalg.norm(query)
        rows = [int(word) for word, _ in result]
        assert len(set(rows)) == min(top, count)
        np.testing.assert_allclose(cosines[rows], np.sort(cosines)[::-1][:top], atol=1e-6)
        np.testing.assert_allclose(cosines[rows], [score for _, score in result], atol=1e-12)


def test_search_breaks_ties_by_row_order():
    vectors = Vectors(map(str, range(5000)), np.tile([1.0, 0.0], (5000, 1)))
    assert vectors.similar_many(["1"] * 300, 3) == [[("0", 1), ("2", 1), ("3", 1)]] * 300


def test_search_does_not_copy_matrix():
    vectors = build_vectors(40_000, 400)
    tracemalloc.start()
    vectors.similar_many(vectors.words[:100])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < vectors.matrix.nbytes / 4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch", [1, 300])
@pytest.mark.parametrize("method", ["add", "mul"])
def test_search_excludes_zero_and_non_finite_rows(batch, method):
    matrix = [[0, 0], [np.nan, 1], [np.inf, 1], [1, 0], [-1, 1], [-1, 0]]
    vectors = Vectors(["zero", "nan", "inf", "a", "b", "c"], matrix)
    for result in vectors.similar_many(["a"] * batch, method=method):
        assert [word for word, _ in result] == ["b", "c"]
        assert np.isfinite([score for _, score in result]).all()
    for word in ("zero", "nan", "inf"):
        with pytest.raises(WordError, match="all zeros or not finite"):
            vectors.similarity("a", word)
    assert vectors.embed("a nan inf").tolist() == [1, 0]


def test_similar_rejects_invalid_queries():
    vectors = build_vectors(5)
    with pytest.raises(WordError, match="cancel out"):
        vectors.similar("w1 - w1")
    with pytest.raises(WordError, match="'x', 'y'"):
        vectors.analogy("x", "x", "y")
    for query in (np.zeros(8), np.ones(3), [["w1", "w2"]], []):
        with pytest.raises(SettingError):
            vectors.similar(query)
    with pytest.raises(SettingError, match="--top"):
        vectors.similar("w1", top=0)


def test_list_of_words_is_the_sum_of_their_unit_vectors():
    vectors = build_vectors(30)
    unit = vectors.matrix / np.linalg.norm(vectors.matrix, axis=1, keepdims=True)
    rows = [row for row in np.argsort(-unit @ (unit[1] + unit[2])) if row not in (1, 2)]
    for query in (["w1", "w2"], pd.Series(["w1", "w2"])):
        assert [word for word, _ in vectors.similar(query)] == [f"w{row}" for row in rows[:10]]


def test_asarray_returns_the_matrix():
    vectors = build_vectors(5)
    assert np.shares_memory(np.asarray(vectors), vectors.matrix)
    np.array(vectors)[:] = 0
    np.testing.assert_array_equal(np.asarray(vectors, float), build_vectors(5).matrix)


def test_gensim_attribute_error_names_the_equivalent():
    with pytest.raises(AttributeError, match=r"use vectors\.similar,"):
        build_vectors(5).most_similar("w1")
    with pytest.raises(AttributeError, match="no attribute 'other'"):
        build_vectors(5).other()


def test_embed_accepts_texts_token_lists_and_tokenizer_options(caplog):
    vectors = Vectors(["cat", "dog", "Up"], [[1, 0], [0, 1], [5, 5]])
    means = vectors.embed(["Cat, dog!", ["dog"], "none"], tokenizer="words", lowercase=True)
    assert means.tolist() == [[0.5, 0.5], [0, 1], [0, 0]]
    assert [record.levelno for record in caplog.records] == [logging.WARNING]


def test_cluster_recovers_planted_groups():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(12), 750)
    matrix = rng.standard_normal((12, 30))[groups] + 0.3 * rng.standard_normal((9000, 30))
    matrix *= rng.uniform(0.01, 100, (9000, 1))  # norms must not affect the result
    vectors, progress_events = Vectors(map(str, range(9000)), matrix), []
    np.testing.assert_array_equal(vectors.cluster(12, progress=progress_events.append), groups)
    assert {event.total for event in progress_events} == {30 * 9000}


def test_cluster_converges_and_is_determined_by_seed():
    vectors = build_vectors(300)
    labels = vectors.cluster(7, iterations=500)
    unit = vectors.matrix / np.linalg.norm(vectors.matrix, axis=1, keepdims=True)
    centers = np.array([unit[labels == label].sum(axis=0) for label in range(7)])
    centers /= np.linalg.norm(centers, axis=1, keepdims=True)
    np.testing.assert_array_equal((unit @ centers.T).argmax(axis=1), labels)
    np.testing.assert_array_equal(vectors.cluster(7, iterations=500), labels)
    assert (vectors.cluster(7, seed=2) != labels).any()


@pytest.mark.filterwarnings("error")
def test_cluster_returns_no_empty_cluster():
    vectors = Vectors("abcdef", [[1, 0]] * 4 + [[0, 0], [np.nan, 0]])
    assert vectors.cluster(4).tolist() == [0, 1, 2, 3, 0, 0]
    with pytest.raises(SettingError, match="from 1 to 4"):
        vectors.cluster(5)


@pytest.mark.parametrize("dim", [8, 50, 300])
@pytest.mark.parametrize("batch", [1, 40])
def test_equal_vectors_tie_despite_rounding_errors(dim, batch):
    for count in (5, 13, 30, 1003):
        vectors = Vectors(range(count), np.tile(build_vectors(1, dim, count).matrix, (count, 1)))
        assert {result[0][0] for result in vectors.similar_many([0] * batch, 1)} == {"1"}


@pytest.mark.parametrize("integer_type", [int, np.int64, np.uint8])
def test_integer_is_converted_to_decimal_word(integer_type):
    vectors, (a, b, c) = build_vectors([9, 7, 1, 2, 0], dim=3), map(integer_type, (7, 1, 2))
    assert a in vectors and integer_type(3) not in vectors and 7.5 not in vectors
    assert vectors.index(a) == 1 and vectors[a].tolist() == vectors.matrix[1].tolist()
    assert vectors.similarity(a, b) == vectors.similarity("7", "1")
    assert vectors.similar(a) == vectors.similar("7")
    assert vectors.analogy(a, b, c) == vectors.analogy("7", "1", "2")
    assert vectors.query(a, b) == vectors.query([a], [b]) == vectors.query("7 - 1")
    assert vectors.suggest(integer_type(77)) == ["7"]
    assert vectors.embed(a).tolist() == vectors["7"].tolist()
    with pytest.raises(WordError, match="unknown word '3'"):
        vectors[integer_type(3)]


@pytest.mark.parametrize("container_type", [list, tuple, iter, np.array, pd.Series])
def test_methods_accept_integer_ids_in_any_container(container_type):
    vectors, ids, words = build_vectors([9, 7, 1, 2, 0], dim=3), [7, 1, 2], ["7", "1", "2"]
    assert vectors.similar_many(container_type(ids)) == vectors.similar_many(words)
    np.testing.assert_array_equal(vectors[container_type(ids)], vectors.matrix[1:4])
    np.testing.assert_array_equal(vectors.mean(container_type(ids)), vectors.mean(words))
    np.testing.assert_array_equal(vectors.embed([container_type(ids)]), vectors.embed([words]))
    assert vectors.similar(ids) == vectors.similar(np.array(ids, float))  # read as one vector


@pytest.mark.parametrize("word", [None, 7.0, b"\x07", slice(2), [[7]]])
def test_getitem_rejects_invalid_word_type(word):
    with pytest.raises(WordError, match="a string or an integer"):
        build_vectors([7, 8])[word]


def test_embed_accepts_column_and_rejects_dataframe(caplog):
    vectors, table = build_vectors(["text", "cat"]), pd.DataFrame({"text": ["cat", "text cat"]})
    np.testing.assert_array_equal(vectors.embed(table.text), vectors.embed(["cat", "text cat"]))
    for method in (vectors.embed, vectors.mean, vectors.__getitem__):
        with pytest.raises(fastw2v.Error, match="one column"):
            method(table[["text"]])
    for text in (b"cat", 0.5, {"text": "cat"}):
        with pytest.raises(fastw2v.Error, match="a text must be"):
            vectors.embed([text])


@pytest.mark.parametrize("missing", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT])
def test_embed_returns_zeros_and_warns_once_for_missing_texts(caplog, missing):
    means = Vectors(["cat"], [[1, 2]]).embed(["cat", missing, ["cat", missing], missing])
    assert means.tolist() == [[1, 2], [0, 0], [1, 2], [0, 0]]
    assert caplog.messages == ["text 1: missing value; its vector is zeros, as for 1 more"]


@pytest.mark.parametrize(
    ("call", "expected_message"),
    [
        (lambda v: fastw2v.train([], vector_size=9), "called 'dim'"),
        (lambda v: fastw2v.glove([], iter=9), "called 'epochs'"),
        (lambda v: fastw2v.load("none", binary=True), "the options are .*limit"),
        (lambda v: v.similar("w1", topn=3), "called 'top'"),
        (lambda v: v.similar(positive=["w1"]), "called 'query'"),
        (lambda v: v.similar_many(["w1"], k=3), "called 'top'"),
        (lambda v: v.analogy("w1", "w2", "w3", topn=3), "called 'top'"),
        (lambda v: v.embed("w1", lower_case=True), "mean 'lowercase'"),
        (lambda v: v.evaluate("none", restrict_vocab=3), "called 'restrict'"),
        (lambda v: v.cluster(n_clusters=2), "called 'k'"),
        (lambda v: v.plot(["w1"], neighbours=2), "mean 'neighbors'"),
        (lambda v: v.save("none", binary=True), "called 'format'"),
    ],
)
def test_unknown_keyword_error_suggests_valid_keyword(call, expected_message):
    with pytest.raises(SettingError, match=expected_message):
        call(build_vectors(5))


def test_warnings_reach_stderr_without_logging_configuration():
    code = "import fastw2v; fastw2v.Vectors('a', [[1]]).embed('b')"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "no known word in 'b'" in result.stderr


def test_single_query_search_matches_batch_search():
    matrix = build_vectors(3000).matrix.copy()
    matrix[5], matrix[6], matrix[100:140] = 0, np.nan, matrix[7]
    vectors, queries = Vectors(range(3000), matrix), ["7", "8", "8 - 9 + 2999"]
    for top in (1, 10, 5000):
        assert vectors.similar_many(queries, top) == [vectors.similar(q, top) for q in queries]


def test_similarity_many_returns_nan_for_invalid_pairs():
    vectors = Vectors(["a", "b", "zero"], [[1, 0], [1, 1], [0, 0]])
    result = vectors.similarity_many([("A", "b"), ("a", "zero"), ("x", "a")] * 200)
    np.testing.assert_allclose(result, [0.5**0.5, np.nan, np.nan] * 200)


def test_cluster_recovers_most_planted_groups_with_large_k():
    rng = np.random.default_rng(0)
    groups = np.tile(np.arange(400), 10)
    matrix = rng.standard_normal((400, 30))[groups] + 0.02 * rng.standard_normal((4000, 30))
    labels = Vectors(range(4000), matrix).cluster(400).reshape(10, 400)
    assert np.mean((labels == labels[0]).all(axis=0)) > 0.95
