"""--tokenizer chinese, and the defaults that depend on the script."""

import sys
import threading
from pathlib import Path

import pytest

import fastw2v
from fastw2v.config.corpus import TextSettings
from fastw2v.errors import CorpusError
from fastw2v.tokenizers import segmentation
from fastw2v.tokenizers.registry import build_line_tokenizer

OPTIONS = {"dim": 8, "epochs": 1, "threads": 1}
SENTENCE = "我们在图书馆学习数学。"


def tokenize_line(line, **options):
    return " ".join(build_line_tokenizer(TextSettings(tokenizer="chinese", **options))(line))


def test_model_segments_queries_as_in_training(workdir):
    fastw2v.train(fastw2v.texts([SENTENCE] * 5), "m.bin", tokenizer="chinese", **OPTIONS)
    vectors = fastw2v.load("m.bin")
    assert set(vectors.words) == {"我们", "在", "图书馆", "学习", "数学", "。"}
    assert vectors.tokenize("他们学习Python 3") == ["他们", "学习", "Python", "3"]


def test_word_in_another_script_is_one_token():
    assert tokenize_line("我喝café，说Привет👍🏽") == "我 喝 café ， 说 Привет 👍🏽"


def test_user_word_is_whole_and_is_a_noun(workdir):
    Path("words").write_text("学习数学\n", encoding="utf-8")
    assert tokenize_line(SENTENCE, user_dictionary="words") == "我们 在 图书馆 学习数学 。"
    assert tokenize_line(SENTENCE, user_dictionary="words", pos="n") == "图书馆 学习数学"
    assert tokenize_line(SENTENCE, user_dictionary="words", pos="r,v") == "我们"
    assert tokenize_line(SENTENCE) == "我们 在 图书馆 学习 数学 。"


@pytest.mark.parametrize("tokenizer", [None, "words"])
@pytest.mark.parametrize(
    ("line", "language"), [(SENTENCE, "chinese"), ("京都府京都市東山区の寺院。", "japanese")]
)
def test_unsegmented_text_error_names_its_tokenizer(tokenizer, line, language):
    with pytest.raises(CorpusError, match=f"(?s){language.title()} .*--tokenizer {language},"):
        fastw2v.train(fastw2v.texts([line] * 5), tokenizer=tokenizer, **OPTIONS)


def test_missing_library_error_names_the_extra(monkeypatch):
    monkeypatch.setattr(segmentation, "_thread_state", threading.local())
    monkeypatch.setitem(sys.modules, "rjieba", None)
    with pytest.raises(CorpusError, match=r'pip install "\.\[chinese\]"'):
        tokenize_line(SENTENCE)


def test_korean_subwords_compose_an_unseen_inflection():
    corpus = [["밥을", "먹는다"], ["밥을", "먹었다"], ["학교에", "간다"], ["학교에", "갔다"]] * 200
    vectors = fastw2v.train(corpus, subwords=True, dim=16, threads=1, seed=1, sample=0)
    assert {word for word, _ in vectors.similar("먹고", top=2)} == {"먹는다", "먹었다"}
