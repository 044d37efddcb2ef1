"""Tokenizer version 2, and models and checkpoints that predate the `tokenizer_version` setting."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest

import fastw2v
from fastw2v.config.corpus import TextSettings
from fastw2v.tokenizers.registry import build_line_tokenizer

COMPOSED, DECOMPOSED = "caf\u00e9", "cafe\u0301"
CORPUS = fastw2v.texts([f"{COMPOSED} au lait noir", f"{DECOMPOSED} au lait noir"] * 50)
OPTIONS = {"tokenizer": "words", "dim": 8, "epochs": 2, "seed": 1, "threads": 1}


def tokenize_line(text, **options):
    return build_line_tokenizer(TextSettings(**options))(text)


def remove_version_setting(path):
    """Rewrite the checkpoint or companion at `path` with the settings that 0.2.0 stored."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header_name = next(iter(members))
    header = json.loads(members[header_name])
    assert header["settings"].pop("tokenizer_version") == 1
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {header_name: json.dumps(header)}).items():
            archive.writestr(name, content)


def test_canonically_equivalent_words_share_an_entry():
    vectors = fastw2v.train(CORPUS, **OPTIONS)
    assert sorted(vectors.words) == ["au", COMPOSED, "lait", "noir"]
    assert vectors.tokenize(DECOMPOSED) == [COMPOSED]
    assert tokenize_line("か\u3099っこう", tokenizer="japanese") == ["がっこう"]
    assert tokenize_line(DECOMPOSED) == [DECOMPOSED]


def test_model_without_a_version_keeps_version_1(workdir):
    fastw2v.train(CORPUS, "m.bin", tokenizer_version=1, **OPTIONS)
    remove_version_setting("m.bin.fastw2v")
    vectors = fastw2v.load("m.bin")
    assert vectors.tokenize(DECOMPOSED) == vectors.tokenize(DECOMPOSED, tokenizer="words")
    assert vectors.tokenize(DECOMPOSED) == [DECOMPOSED]
    continued = fastw2v.train(CORPUS, init="m.bin", **OPTIONS)
    assert continued.counts[continued.words.index(DECOMPOSED)] == 100
    assert continued.tokenize(DECOMPOSED) == [DECOMPOSED]


def interrupt_training(progress):
    if progress.epoch and progress.done:
        raise KeyboardInterrupt


def resume_version_1_run(corpus, options):
    """Return the result of resuming a 0.2.0 run, after comparing it with an uninterrupted one."""
    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(corpus, "m.bin", progress=interrupt_training, tokenizer_version=1, **options)
    remove_version_setting("m.bin.checkpoint")
    resumed = fastw2v.train(corpus, "m.bin", resume=True, **options)
    expected = fastw2v.train(corpus, tokenizer_version=1, **options)
    np.testing.assert_array_equal(resumed.matrix, expected.matrix)
    return resumed


def test_checkpoint_without_a_version_resumes_with_version_1(workdir):
    assert resume_version_1_run(CORPUS, OPTIONS).tokenize(DECOMPOSED) == [DECOMPOSED]


@pytest.mark.parametrize(
    ("tokenizer", "text", "word"),
    [
        ("whitespace", '<doc id="1" url="u" title="A">\nA\n\nb c\n</doc>\n', "<doc"),
        ("word2vec", "\ufeffa b c\n", "\ufeffa"),
    ],
)
def test_checkpoint_without_a_version_rereads_its_markup(workdir, tokenizer, text, word):
    Path("text").write_text(text * 50, encoding="utf-8")
    resumed = resume_version_1_run("text", OPTIONS | {"tokenizer": tokenizer})
    assert resumed.counts[resumed.words.index(word)] == 50


def test_lemma_with_a_space_is_one_token():
    assert tokenize_line("マシンラーニングの本", lemma=True) == ["machine_learning", "の", "本"]
    assert tokenize_line("マシンラーニング", lemma=True, tokenizer_version=1) == [
        "machine",
        "learning",
    ]


@pytest.mark.parametrize("lemma", [False, True])
@pytest.mark.parametrize("tokenizer", ["japanese", "mecab"])
def test_user_dictionary_word_is_never_split(workdir, tokenizer, lemma):
    Path("words").write_text("３丁目\nわーーい堂\n100円\n", encoding="utf-8")
    options = {"tokenizer": tokenizer, "lemma": lemma, "normalize": "nfkc"}
    tokens = tokenize_line("３丁目のわーーい堂は100円の店", user_dictionary="words", **options)
    assert tokens == ["3丁目", "の", "わーーい堂", "は", "100円", "の", "店"]
    assert "100円" not in tokenize_line("1100円", user_dictionary="words", **options)
