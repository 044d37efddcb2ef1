"""Queries, `embed`, `tokenize` and --init tokenize new text with the training settings."""

import json
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.errors import SettingError, WordError
from fastw2v.queries.embedding import Embedder, EmbedderLimits

TEXT_FRAGMENTS = [
    *["New York City", "The cat's", "ﬁne dog,", "ΟΔΟΣ x", '"a, b"', "it. It", "</s>", "\ufeffbom"],
    *["京都の清水寺に行った。", "図書館で食べた", "x" * 1001, *(f"w{n}" for n in range(30))],
]
FAST_OPTIONS = {"dim": 8, "epochs": 1, "min_count": 1, "threads": 1}
PHRASE_OPTIONS = {"phrases": True, "phrase_threshold": 2, "phrase_passes": 2}
WORD_TOKENIZER = {"tokenizer": "words", "lowercase": True}


def embed_with_limits(vectors, texts, limits, **options):
    return Embedder(vectors._resolver, options, limits).embed_texts(texts)


@pytest.fixture
def lines(workdir):
    rng = np.random.default_rng(0)
    lines = [" ".join(rng.choice(TEXT_FRAGMENTS, rng.integers(8))) for _ in range(300)]
    Path("text").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return lines


@pytest.fixture
def model(lines):
    fastw2v.train("text", "vectors.bin", **FAST_OPTIONS, **WORD_TOKENIZER, **PHRASE_OPTIONS)
    return fastw2v.load("vectors.bin")


@pytest.mark.parametrize("phrases", [{}, PHRASE_OPTIONS])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"tokenizer": "words", "lowercase": True, "normalize": "nfkc"},
        {"delimiter": " "},
        {"tokenizer": "japanese", "lemma": True},
        {"tokenizer": "mecab"},
    ],
)
def test_tokenize_and_embed_match_training_tokens(lines, options, phrases):
    fastw2v.train("text", "m.bin", **FAST_OPTIONS, **options, **phrases)
    Path("text").unlink()
    vectors = fastw2v.load("m.bin")
    tokens = list(map(vectors.tokenize, lines))
    counts = dict(zip(vectors.words, vectors.counts.tolist(), strict=True))
    assert Counter(token for line in tokens for token in line) == counts
    assert bool(vectors.info.phrases) == bool(phrases)
    rows = [[vectors.words.index(token) for token in line] for line in tokens]
    means = [vectors.matrix[line].mean(axis=0) if line else np.zeros(8) for line in rows]
    np.testing.assert_allclose(vectors.embed(lines), means, atol=1e-6)
    limits = EmbedderLimits(compile_threshold=0, batch_values=100, max_cached_values=200)
    for texts in (lines, tokens):
        np.testing.assert_allclose(embed_with_limits(vectors, texts, limits), means, atol=1e-6)


@pytest.mark.parametrize("compile_threshold", [0, 10**6])
def test_embed_applies_sif_weights_and_unit_norm(model, compile_threshold):
    limits = EmbedderLimits(compile_threshold)
    rows = [model.index("w1"), model.index("new_york_city")]
    weights = 1e-3 / (1e-3 + model.counts[rows] / model.counts.sum())
    mean, text = weights @ model.matrix[rows] / 2, "W1 unknown New\nYork City"
    weighted = embed_with_limits(model, text, limits, weighting="sif")
    np.testing.assert_allclose(weighted, mean, atol=1e-7)
    np.testing.assert_allclose(model.embed(text, weighting="sif"), mean, atol=1e-7)
    unit = embed_with_limits(model, [text, ""], limits, weighting="sif", unit=True)
    np.testing.assert_allclose(unit, [mean / np.linalg.norm(mean), [0] * 8], atol=1e-6)


@pytest.mark.parametrize("trainer", [fastw2v.train, fastw2v.glove])
def test_phrases_option_matches_separate_phrases_command(lines, trainer):
    fastw2v.phrases("text", "joined", threshold=2, passes=2, **WORD_TOKENIZER)
    trainer("joined", "two.bin", **FAST_OPTIONS)
    trainer("text", "one.bin", **FAST_OPTIONS, **WORD_TOKENIZER, **PHRASE_OPTIONS)
    assert Path("one.bin").read_bytes() == Path("two.bin").read_bytes()


def test_checkpoint_preserves_phrases(model):
    def interrupt_training(progress):
        if progress.epoch and progress.done:
            raise KeyboardInterrupt

    options = FAST_OPTIONS | WORD_TOKENIZER | PHRASE_OPTIONS
    with pytest.raises(KeyboardInterrupt):
        fastw2v.train("text", "m.bin", progress=interrupt_training, **options)
    assert fastw2v.load("m.bin.checkpoint").tokenize("New York City") == ["new_york_city"]
    resumed = fastw2v.train("text", "m.bin", resume=True, **options)
    assert resumed.info.phrases == model.info.phrases
    np.testing.assert_array_equal(resumed.matrix, model.matrix)


def test_multi_token_query_resolves_to_weighted_mean(invoke_cli, model):
    rows = [model.index("w1"), model.index("w2")]
    weights = 1e-3 / (1e-3 + model.counts[rows] / model.counts.sum())
    mean = weights @ model.matrix[rows] / weights.sum()
    without_counts = Vectors(model.words, model.matrix)
    np.testing.assert_allclose(without_counts["w1 w2"], model.matrix[rows].mean(axis=0), atol=1e-7)
    unit = model.matrix / np.linalg.norm(model.matrix, axis=1, keepdims=True)
    cosines = dict(zip(model.words, unit @ mean / np.linalg.norm(mean), strict=True))
    result = invoke_cli("similar", "W1, w2!", "--json", "-n", 999)
    response = json.loads(result.stdout)
    assert (
        response["composed"] == {"W1, w2!": ["w1", "w2"]} and "mean of 'w1', 'w2'" in result.stderr
    )
    expected_scores = {word: cosine for word, cosine in cosines.items() if word not in ("w1", "w2")}
    assert {r["word"]: r["score"] for r in response["results"]} == pytest.approx(
        expected_scores, abs=1e-5
    )
    score = invoke_cli("similarity", input="w1-w2 w3\n" * 99).stdout.split()[-1]
    assert float(score) == pytest.approx(cosines["w3"], abs=1e-5)
    np.testing.assert_allclose(model["w1-w2"], mean, atol=1e-7)
    plain = Vectors([*model.words, "both"], [*model.matrix, mean])
    for method in ("add", "mul"):
        actual = dict(model.analogy("w3", "w1 w2", "w4", 999, method=method))
        expected = dict(plain.analogy("w3", "both", "w4", 999, method=method))
        assert actual["w5"] == pytest.approx(expected["w5"], abs=1e-5)
    assert "w1 w2" in [text.get_text() for text in model.plot(["w1 w2", "w3"]).axes[0].texts]
    with pytest.raises(WordError, match="unknown word 'w1 nothing'"):
        model.similar("w1 nothing")


def test_evaluate_composes_words_only_with_companion(model):
    Path("pairs").write_text("W1!\tw2\t1\nw1-w2\tw3\t2\nw4\tw5\t3\nw1 nothing\tw5\t3\n")
    assert model.evaluate("pairs").covered == 3
    assert Vectors(model.words, model.matrix).evaluate("pairs").covered == 1


def test_index_finds_japanese_phrase_without_underscore():
    vectors = Vectors(["清水_寺", "a_b"], np.eye(2))
    assert vectors.index("清水寺") == 0 and "ab" not in vectors


def test_commands_reject_tokenizer_option_that_contradicts_model(invoke_cli, model):
    assert invoke_cli("embed", "w1", "--tokenizer", "words").exit_code == 0
    for command in ("embed w1", "tokenize w1 -m vectors.bin", "train text --init vectors.bin"):
        result = invoke_cli(*command.split(), "--tokenizer", "whitespace")
        assert result.exit_code == 2
        assert "trained with --tokenizer words --lowercase" in result.stderr
    with pytest.raises(SettingError, match="lowercase=False"):
        model.embed("w1", lowercase=False)


def test_model_trained_on_token_lists_accepts_any_tokenizer():
    vectors = fastw2v.train([["A", "b"]] * 9, lowercase=True, **FAST_OPTIONS)
    assert vectors.tokenize("A, b", tokenizer="words") == ["a", "b"]


def test_init_inherits_tokenizer_phrases_and_counts(model):
    extended = fastw2v.train(
        fastw2v.texts(["New York City, W1!"] * 7), init="vectors.bin", **FAST_OPTIONS
    )
    assert sorted(extended.words) == sorted(model.words)
    for word, added in (("new_york_city", 7), ("w1", 7), ("w2", 0)):
        assert extended.counts[extended.index(word)] == model.counts[model.index(word)] + added
    assert extended.tokenize("New York City") == ["new_york_city"]
    assert "W1" not in fastw2v.train([["W1", "w2"]] * 9, init="vectors.bin", **FAST_OPTIONS).words


def test_low_coverage_warning_suggests_options_without_companion(invoke_cli, model):
    assert "coverage 100.0%" in invoke_cli("embed", "W1, w2!").stderr
    Path("vectors.bin.fastw2v").unlink()
    warning = invoke_cli("embed", "W1, w2! w3").stderr
    assert "warning: coverage 33.3%" in warning and "--tokenizer words --lowercase" in warning


def test_embed_writes_npy_from_lines_and_from_records(invoke_cli, model, lines):
    Path("t.jsonl").write_text("".join(json.dumps({"t": line or None}) + "\n" for line in lines))
    expected = model.embed(lines)
    invoke_cli("embed", "-o", "f.npy", input=Path("text").read_bytes())
    np.testing.assert_array_equal(np.load("f.npy"), expected)
    invoke_cli("embed", "-o", "f.npy", input="")
    assert np.load("f.npy").shape == (0, 8)
    invoke_cli("embed", "t.jsonl", "--field", "t", "-o", "f.npy")
    np.testing.assert_array_equal(np.load("f.npy"), expected)
    np.testing.assert_array_equal(model.embed("t.jsonl", field="t"), expected)


@pytest.mark.parametrize("name", ["f.npy", "f.txt"])
def test_embed_overwrites_only_previous_embed_output(invoke_cli, model, name):
    assert [invoke_cli("embed", "w1", "-o", name).exit_code for _ in range(2)] == [0, 0]
    model.save(name, force=True)
    for other in (name, "text"):
        assert "--force" in invoke_cli("embed", "w1", "-o", other).stderr


def test_tokenize_uses_model_settings_or_explicit_options(invoke_cli, model):
    assert invoke_cli("tokenize", input="New York City, No!\n\n").stdout == "new_york_city no\n\n"
    assert invoke_cli("tokenize", "--tokenizer", "words", "New York!").stdout == "New York\n"


@pytest.mark.parametrize("options", [{}, {"lowercase": True}, {"tokenizer": "word2vec"}])
def test_presegmented_model_accepts_tokenizer_options(invoke_cli, options):
    fastw2v.train(fastw2v.texts(["the cat sat"] * 9), "vectors.bin", **FAST_OPTIONS, **options)
    result = invoke_cli("embed", "The cat, sat.", "--tokenizer", "words", "--lowercase")
    assert result.exit_code == 0 and "coverage 100.0%" in result.stderr
    assert "coverage 100.0%" in invoke_cli("embed", "the,cat", "--delimiter", ",").stderr
    if not options:
        assert "--tokenizer words" in invoke_cli("embed", "the cat, sat.").stderr
        assert "warning" not in invoke_cli("embed", "the dog barked").stderr
    extended = fastw2v.train(
        fastw2v.texts(["The cat, sat."] * 9), init="vectors.bin", **WORD_TOKENIZER
    )
    assert sorted(extended.words) == ["cat", "sat", "the"]


def test_tokenize_returns_a_token_list_for_each_text(model):
    texts = ["W1 w2", None, ["New", "York", "City"]]
    assert model.tokenize(texts) == [["w1", "w2"], [], ["new_york_city"]]
    assert model.tokenize(pd.Series(["W1 w2"])) == [["w1", "w2"]]


@pytest.mark.parametrize(
    "build_corpus",
    [
        lambda texts: pd.Series(texts).str.split(),
        lambda texts: pd.Series(texts, dtype="string").str.split(),
        lambda texts: [text and text.split() for text in texts],
        fastw2v.texts,
        lambda texts: fastw2v.texts(pa.array(texts)),
    ],
)
def test_missing_sentences_are_skipped_and_counted(caplog, build_corpus):
    vectors = fastw2v.train(build_corpus([None, "a b c nan", "None", None]), **FAST_OPTIONS)
    assert sorted(vectors.words) == ["None", "a", "b", "c", "nan"]
    assert "skipped 2 missing values" in caplog.text


def test_overlong_tokens_are_counted(invoke_cli, model, caplog):
    embed_compiled = partial(embed_with_limits, model, limits=EmbedderLimits(compile_threshold=0))
    text, warning = "w1 " + "x" * 1200, "skipped 1 token of over 1,000 bytes"
    assert warning in invoke_cli("tokenize", text).stderr
    stderr = invoke_cli("embed", text).stderr
    assert warning in stderr and "coverage 50.0%" in stderr
    for method in (model.tokenize, model.embed, embed_compiled):
        for argument in (text, [text.split()]):
            caplog.clear()
            method(argument)
            assert warning in caplog.text
    with pytest.raises(WordError):
        model[text]


def test_text_argument_that_names_a_file_is_rejected(invoke_cli, model):
    Path("news.csv").write_text("text\nw1\n")
    for command in ("embed news.csv -o f.npy", "tokenize news.csv", "embed w1 text"):
        result = invoke_cli(*command.split())
        assert result.exit_code == 2 and "--field" in result.stderr
    assert not Path("f.npy").exists()
    with pytest.raises(SettingError, match="field="):
        model.embed("news.csv")
    assert invoke_cli("tokenize", "-", input="W1!\n").stdout == "w1\n"


def test_progress_true_displays_progress_bar(lines, capsys):
    fastw2v.train("text", progress=True, **FAST_OPTIONS)
    assert "reading" in capsys.readouterr().err


@pytest.mark.parametrize("command", ["embed W1", "tokenize W1", "similar W1-w2", "info"])
def test_short_queries_do_not_import_numba(run_cli, model, command):
    result = run_cli(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert result.returncode == 0 and "numpy" in result.stderr and "numba" not in result.stderr
