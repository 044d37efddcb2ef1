"""A query resolves to the same vector in every command and every method."""

import json
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import WordError
from fastw2v.model.info import ModelInfo
from fastw2v.queries.syntax import parse_sum
from fastw2v.tokenizers import segmentation

ENGLISH = ["rich", "poor", "money", "king", "man", "woman", "gold", "well", "known"]
JAPANESE = ["為る", "成る", "-", "+", "天皇", "男", "女", "皇后", "寺", "年", "歳", "する"]


def save_model(words, **settings):
    matrix = np.random.default_rng(0).standard_normal((len(words), 8))
    counts = 3 ** np.arange(len(words), 0, -1)
    Vectors(words, matrix, ModelInfo("0.2.0", settings, "", 0, [], counts)).save("vectors.bin")
    return fastw2v.load("vectors.bin")


def get_unit_vector(vectors, word):
    vector = vectors.matrix[vectors.index(word)]
    return vector / np.linalg.norm(vector)


def assert_query_resolves_to(invoke_cli, vectors, query, expected, other, *options):
    """Check `query` against the vector `expected`; `other` is any entry outside the query."""
    indexed = vectors.matrix[vectors.index(query)] if query in vectors else expected
    cosine = pytest.approx(
        expected @ get_unit_vector(vectors, other) / np.linalg.norm(expected), abs=1e-5
    )
    np.testing.assert_allclose(vectors[query], indexed, atol=1e-6)
    np.testing.assert_allclose(vectors[[query, other]][0], indexed, atol=1e-6)
    assert vectors.similarity(query, other) == cosine
    assert vectors.similarity_many([(query, other)] * 40)[-1] == cosine
    assert dict(vectors.similar(query, 99))[other] == cosine
    assert dict(vectors.similar(vectors.query([query]), 99))[other] == cosine
    assert float(invoke_cli("similarity", query, other, *options).stdout) == cosine
    piped = invoke_cli("similarity", "--json", *options, input=f"{query}\t{other}\n")
    assert json.loads(piped.stdout)["score"] == cosine
    results = json.loads(invoke_cli("similar", query, "--json", "-n", 99, *options).stdout)[
        "results"
    ]
    assert {result["word"]: result["score"] for result in results}[other] == cosine


@pytest.mark.parametrize(
    ("text", "added", "subtracted"),
    [
        ("king-man+woman", ["king", "woman"], ["man"]),
        ("king -man +woman", ["king", "woman"], ["man"]),
        ("king – man", ["king"], ["man"]),
        ("天皇-男", ["天皇"], ["男"]),
        ("天皇－男＋女", ["天皇", "女"], ["男"]),
        ("天皇　−　男+女", ["天皇", "女"], ["男"]),
        ("e-mail+letter", ["e-mail", "letter"], []),
        ("well-known + c++", ["well-known", "c++"], []),
        ("a - -b", ["a"], ["-b"]),
        ("well-known", ["well-known"], []),
        ("the -lrb-", ["the -lrb-"], []),
        ("pre- and post-war", ["pre- and post-war"], []),
        ("Wi-Fi接続", ["Wi-Fi接続"], []),
    ],
)
def test_parse_sum_distinguishes_operators_from_hyphens(text, added, subtracted):
    assert parse_sum(text, {"e-mail", "-lrb-"}.__contains__) == (added, subtracted)


@pytest.mark.parametrize(
    ("query", "words", "tokenizer"),
    [
        ("king - man + woman", ENGLISH, "words"),
        ("king-man+woman", ENGLISH, "words"),
        ("king -man +woman", ENGLISH, "words"),
        ("king - man + woman", ENGLISH, None),
        ("天皇-男+女", JAPANESE, "japanese"),
        ("天皇－男＋女", JAPANESE, "mecab"),
    ],
)
def test_sum_is_arithmetic_in_every_interface(invoke_cli, query, words, tokenizer):
    vectors = save_model(words, tokenizer=tokenizer)
    operands = ["king", "man", "woman"] if words is ENGLISH else ["天皇", "男", "女"]
    b, a, c = operands
    expected = np.array([1, -1, 1]) @ [get_unit_vector(vectors, word) for word in operands]
    assert_query_resolves_to(invoke_cli, vectors, query, expected, words[0])
    for method in ("add", "mul"):
        analogy = vectors.analogy(a, b, c, method=method)
        assert vectors.similar_many([query], method=method) == [analogy]
        for result in (
            invoke_cli("analogy", query, "--json", "--method", method),
            invoke_cli("analogy", "--json", "--method", method, input=query),
        ):
            result_words = [neighbor["word"] for neighbor in json.loads(result.stdout)["results"]]
            assert result_words == [word for word, _ in analogy]


def test_separate_arguments_form_a_sum(invoke_cli):
    save_model(ENGLISH, tokenizer="words")
    expected = invoke_cli("similarity", "rich - poor", "money").stdout
    assert invoke_cli("similarity", "rich", "-", "poor", "money").stdout == expected
    assert invoke_cli("similarity", input="rich - poor money").stdout.endswith(f"\t{expected}")
    assert (
        invoke_cli("plot", "rich", "-", "poor", "poor - rich", "gold", "-o", "p.svg").exit_code == 0
    )
    assert all(
        f">{label}<" in Path("p.svg").read_text() for label in ("rich - poor", "poor - rich")
    )


def test_subtracted_sum_is_negated(workdir):
    vectors = save_model(ENGLISH)
    expected = vectors.similar("king + gold + poor - rich")
    assert vectors.analogy("rich - poor", "king", "gold") == expected


def test_invalid_sum_raises_word_error(workdir):
    vectors = save_model(ENGLISH, tokenizer="words")
    for query, message in {
        "rich - por": "unknown word 'por'",
        "rich - (poor + gold)": "parentheses",
        "rich - rich": "cancel out",
        "- rich + poor": "without an operand",
    }.items():
        with pytest.raises(WordError, match=message):
            vectors[query]
        assert np.isnan(vectors.similarity_many([(query, "gold")])).all()
    np.testing.assert_array_equal(vectors[fastw2v.literal("rich - poor")], vectors["rich poor"])


def test_rare_entry_resolves_to_its_lemma_unless_literal(invoke_cli):
    vectors = save_model(JAPANESE, tokenizer="japanese", lemma=True)
    assert_query_resolves_to(invoke_cli, vectors, "する", vectors.matrix[0], "寺")
    assert "'する' is read as '為る'" in invoke_cli("similar", "する").stderr
    # The analyser maps 為る to 成る, which is rarer.
    assert_query_resolves_to(invoke_cli, vectors, "為る", vectors.matrix[0], "寺")
    # It maps 歳 to 年, which is only three times as frequent.
    assert_query_resolves_to(invoke_cli, vectors, "歳", vectors.matrix[-2], "寺")
    np.testing.assert_array_equal(vectors[vectors.words], vectors.matrix)
    entry = fastw2v.literal("する")
    assert_query_resolves_to(invoke_cli, vectors, entry, vectors.matrix[-1], "寺", "--literal")
    Path("pairs").write_text("する 為る 9\n天皇 寺 5\n男 女 1\n")
    Path("lemmas").write_text("為る 為る 9\n天皇 寺 5\n男 女 1\n")
    assert vectors.evaluate("pairs") == vectors.evaluate("lemmas")


def test_entries_resolve_without_the_analyser(workdir, monkeypatch, caplog):
    vectors = save_model(JAPANESE, tokenizer="japanese", lemma=True)
    monkeypatch.setattr(segmentation, "_thread_state", threading.local())
    monkeypatch.setitem(sys.modules, "sudachipy", None)
    cosine = get_unit_vector(vectors, "する") @ get_unit_vector(vectors, "男")
    assert vectors.similarity("する", "男") == pytest.approx(cosine, abs=1e-5)
    assert caplog.text.count("not lemmatized") == 1


def test_misspelling_is_composed_although_one_fragment_has_no_ngram(invoke_cli):
    corpus = fastw2v.texts(["新幹線で京都へ行く。", "父は寺を見た。"] * 20)
    fastw2v.train(corpus, "vectors.bin", tokenizer="japanese", subwords=True, dim=8, threads=1)
    result = invoke_cli("similar", "新幹腺")
    assert result.exit_code == 0 and result.stdout
    assert "character n-grams; close spellings: '新幹線'" in result.stderr


def test_recorded_tokenizer_applies_to_external_vectors(invoke_cli):
    external = Vectors(["食べる", "パン", "寺"], [[1, 0], [1, 1], [0, 3]])
    external.save("foreign.txt")
    assert invoke_cli("convert", "foreign.txt", "-", "--lemma").exit_code == 2
    assert invoke_cli("convert", "foreign.txt", "vectors.bin", "--lemma").exit_code == 0
    assert (
        "contradicts"
        in invoke_cli("convert", "vectors.bin", "b.bin", "--tokenizer", "words").stderr
    )
    vectors = fastw2v.load("vectors.bin")
    assert_query_resolves_to(invoke_cli, vectors, "たべる", external["食べる"], "寺")
    assert external.info is None and vectors.counts is None
    np.testing.assert_allclose(vectors["パン 寺"], [0.5, 2])
    np.testing.assert_array_equal(*(v.embed("寺", weighting="sif") for v in (vectors, external)))
    assert "needs the words' counts" in invoke_cli("similar", "寺", "--min-count", 1).stderr
