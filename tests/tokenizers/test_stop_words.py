"""--stop-words and --pos, in training and in every use of the model."""

import logging
from pathlib import Path

import numpy as np
import pytest
from corpora import read_decoded_corpus

import fastw2v
from fastw2v.errors import Error, SettingError

OPTIONS = {"dim": 4, "epochs": 1, "threads": 1}
ARGUMENTS = ["--dim", 4, "--epochs", 1, "--threads", 1]


def read_lines(line, **options):
    return read_decoded_corpus(fastw2v.texts([line]), **options)[1]


def test_model_applies_stop_words_after_the_file_is_deleted(invoke_cli, workdir, caplog):
    Path("stop.txt").write_bytes("\ufeff# cat\r\nThe \r\n\r\nisn’t\r\n".encode())
    Path("text").write_text("The cat isn't on the mat.\n" * 10)
    flags = ["--tokenizer", "words", "--lowercase", "--stop-words", "stop.txt"]
    assert invoke_cli("train", "text", "-o", "m.bin", *flags, *ARGUMENTS).exit_code == 0
    Path("stop.txt").unlink()
    vectors = fastw2v.load("m.bin")
    assert (vectors.words, vectors.info.corpus_tokens) == (["cat", "mat", "on"], 30)
    assert invoke_cli("tokenize", "-m", "m.bin", "THE dog isn't").stdout == "dog\n"
    assert vectors.similar("the cat") == vectors.similar("cat")
    for texts in ["the cat"], ["the cat", " " * 2**20]:  # the second uses the kernels
        with caplog.at_level(logging.INFO, "fastw2v"):
            np.testing.assert_array_equal(vectors.embed(texts)[0], vectors.embed("cat"))
        assert caplog.messages[-1] == "coverage 100.0%: 1 of 1 tokens are known"
    for corpus in fastw2v.texts(["The dog on the mat"] * 10), [["the", "dog", "mat"]] * 10:
        continued = fastw2v.train(corpus, init="m.bin", threads=1)
        assert sorted(continued.words) == ["cat", "dog", "mat", "on"]
    with pytest.raises(SettingError, match=r"--stop-words .* contradicts the model"):
        vectors.tokenize("a", stop_words=["cat"])


@pytest.mark.parametrize(
    ("line", "options", "expected_tokens"),
    [
        ("The the a b", {"stop_words": {"the"}}, "The a b"),
        ("whole_milk a b", {"stop_words": ["whole milk"]}, "a b"),
        ("whole milk,a,b", {"stop_words": ["whole milk"], "delimiter": ","}, "a b"),
        ("猫が勉強した", {"stop_words": ["する", "が"], "lemma": True}, "猫 勉強 た"),
        ("猫が魚を食べた。", {"pos": "名詞,動詞"}, "猫 魚 食べ"),
        ("猫が魚を食べた。", {"pos": "動詞、名詞", "lemma": True}, "猫 魚 食べる"),
        ("猫が魚を食べた。", {"pos": ["名詞", "動詞"], "tokenizer": "mecab"}, "猫 魚 食べ"),
        ("京都の寺と東京", {"pos": "名詞-固有名詞"}, "京都 東京"),
        ("我在北京大学学习数学。", {"pos": "n,v", "tokenizer": "chinese"}, "北京大学 学习 数学"),
    ],
)
def test_training_and_queries_keep_the_same_tokens(workdir, line, options, expected_tokens):
    assert read_lines(line, **options) == [expected_tokens.split()]
    fastw2v.train(fastw2v.texts([line] * 5), "m.bin", **options, **OPTIONS)
    assert fastw2v.load("m.bin").tokenize(line) == expected_tokens.split()
    continued = fastw2v.train(fastw2v.texts([line] * 5), init="m.bin", threads=1)
    assert sorted(continued.words) == sorted(expected_tokens.split())


def test_listed_vocabulary_excludes_stop_words(workdir):
    Path("vocabulary").write_text("the 9\na 5\nb 5\n")
    options = {"stop_words": ["the"], "read_vocab": "vocabulary"}
    assert read_decoded_corpus([["the", "a", "b"]], **options)[0] == [("a", 5), ("b", 5)]


def test_stop_word_line_with_several_tokens_logs_warning(caplog):
    read_lines("a b c", tokenizer="words", stop_words=["a, an, the", "c"])
    assert "splits 1 of its lines, such as 'a, an, the'" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stop_words": "missing.txt"}, "cannot read the stop word list missing.txt"),
        ({"stop_words": "utf16.txt"}, "utf16.txt is not UTF-8"),
        ({"stop_words": [1]}, "--stop-words must be"),
        ({"pos": "noun"}, "--pos 'noun' is not a part of speech .* 名詞"),
        ({"pos": ","}, "--pos needs at least one"),
        ({"pos": "名詞", "tokenizer": "chinese"}, "--tokenizer chinese; choose from a, b"),
        ({"pos": "名詞", "tokenizer": "words"}, "--pos needs --tokenizer"),
        ({"lemma": True, "tokenizer": "chinese"}, "--lemma needs --tokenizer japanese or mecab"),
    ],
)
def test_invalid_option_error_names_the_cause(workdir, options, message):
    Path("utf16.txt").write_text("the\n", encoding="utf-16")
    with pytest.raises(Error, match=message):
        read_lines("a b", **options)
