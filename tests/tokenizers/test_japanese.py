import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from corpora import compute_expected_corpus, read_unvalidated_corpus
from hypothesis import given
from hypothesis import strategies as st

from fastw2v import Error, texts
from fastw2v.config.corpus import TextSettings
from fastw2v.errors import SettingError
from fastw2v.tokenizers import analyzers, backends, segmentation
from fastw2v.tokenizers.registry import build_line_tokenizer, drop_overlong_tokens, get_tokenizer

STORY = "吾輩は猫である。名前はまだ無い。父は東京へ行った。"
each_analyzer = pytest.mark.parametrize("tokenizer", ["japanese", "mecab"])


def tokenize_and_verify(line, **options):
    """Return the tokens of `line`, after checking that queries and training agree on them."""
    tokens = build_line_tokenizer(TextSettings(**options))(line)
    assert read_unvalidated_corpus(texts([line]), **options) == compute_expected_corpus([tokens])
    return " ".join(tokens)


def segment_text(blocks, max_processes, batch_length, **options):
    settings = TextSettings(**options)
    analyzer = get_tokenizer(settings).analyzer
    return "".join(
        segmentation.segment_blocks(blocks, analyzer, settings, max_processes, batch_length)
    )


@pytest.mark.parametrize(
    ("options", "expected_tokens"),
    [
        ({"tokenizer": "japanese"}, "日本人 が 図書館 で パン を 食べ た 。"),
        ({"lemma": True}, "日本人 が 図書館 で パン を 食べる た 。"),
        ({"tokenizer": "mecab"}, "日本 人 が 図書 館 で パン を 食べ た 。"),
        ({"tokenizer": "mecab", "lemma": True}, "日本 人 が 図書 館 で パン を 食べる た 。"),
    ],
)
def test_analyzer_segments_sentence(options, expected_tokens):
    assert (
        tokenize_and_verify("\ufeff日本人が図書館で\u3000パンを食べた。", **options)
        == expected_tokens
    )


def test_sudachi_splits_bracketed_reading_from_word():
    assert tokenize_and_verify("京都（きょう）へ", tokenizer="japanese").startswith("京都 （")


@each_analyzer
@given(
    st.text("猫は食べた。、ＡｶﾞΣa1,.-ー㍿ﷺ¨😀\u0301 \0\r\n\x85\ufeff\udc80"),
    st.booleans(),
    st.booleans(),
)
def test_line_tokenizer_matches_corpus_reader(tokenizer, line, lemma, fold_case):
    form = "nfkc" if fold_case else None
    tokenize_and_verify(line, tokenizer=tokenizer, lemma=lemma, lowercase=fold_case, normalize=form)


@each_analyzer
@pytest.mark.parametrize("batch_length", [53, 1 << 15])
def test_long_line_tokens_are_independent_of_batch_length(tokenizer, batch_length):
    overlong_token = "Ab9+" * 2000
    text = STORY * 100 + STORY.replace("。", "") * 900 + "猫" * 2500 + "は" + overlong_token + STORY
    blocks = [text[start : start + 997] for start in range(0, len(text), 997)]
    segmented = segment_text([*blocks, "\n"], 1, batch_length, tokenizer=tokenizer)
    tokens = drop_overlong_tokens(segmented.split())
    assert tokens == tokenize_and_verify(text, tokenizer=tokenizer).split()
    assert "".join(tokens) == text.replace(overlong_token, "")
    assert tokens.count("東京") == 1001


def test_longest_nfkc_expansion_fits_sudachi_input_limit():
    assert tokenize_and_verify("ﷺ" * 3000 + "東京", tokenizer="japanese").endswith("東京")


@each_analyzer
def test_worker_processes_match_single_thread(tokenizer):
    blocks = [f"{i}{STORY}\n" for i in range(800)]
    options = {"tokenizer": tokenizer, "lemma": True}
    assert segment_text(["".join(blocks)], 2, 1 << 10, **options) == segment_text(
        blocks, 1, 1 << 10, **options
    )


@each_analyzer
def test_line_tokenizer_is_thread_safe(tokenizer):
    tokenize = build_line_tokenizer(TextSettings(tokenizer=tokenizer))
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(tokenize, [STORY * 9] * 60)) == [tokenize(STORY * 9)] * 60


@pytest.mark.parametrize(("tokenizer", "module"), [("japanese", "sudachipy"), ("mecab", "fugashi")])
def test_missing_analyzer_error_names_extra(monkeypatch, tokenizer, module):
    monkeypatch.setattr(segmentation, "_thread_state", threading.local())
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(Error, match=re.escape(f'pip install ".[{tokenizer}]"')):
        build_line_tokenizer(TextSettings(tokenizer=tokenizer))


@pytest.mark.parametrize("option", [{"lemma": True}, {"user_dictionary": "words"}])
def test_japanese_options_require_japanese_tokenizer(option):
    with pytest.raises(SettingError, match="needs --tokenizer japanese or mecab"):
        TextSettings(tokenizer="words", **option)


@each_analyzer
@pytest.mark.parametrize("lemma", [False, True])
def test_settings_embed_user_dictionary(tmp_path, tokenizer, lemma):
    (path := tmp_path / "words").write_bytes("\ufeff鬼滅の刃\r\n\r\n清水寺\r\nＸ線Lab".encode())
    stored = asdict(TextSettings(tokenizer=tokenizer, lemma=lemma, user_dictionary=path))
    path.unlink()
    assert (
        tokenize_and_verify("清水寺で鬼滅の刃とＸ線Labの本", **stored)
        == "清水寺 で 鬼滅の刃 と Ｘ線Lab の 本"
    )

    compiled = analyzers.compile_user_dictionary(
        backends.MECAB if tokenizer == "mecab" else backends.SUDACHI, stored["user_dictionary"], 2
    )
    options = {
        "tokenizer": tokenizer,
        "user_dictionary": shutil.copy(compiled, tmp_path / "my.dic"),
    }
    assert tokenize_and_verify("清水寺へ", **options) == "清水寺 へ"


@each_analyzer
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.dic", None, "missing.dic does not exist"),
        ("missing.txt", None, "cannot read the user dictionary"),
        ("bad.dic", b"\0" * 999, "cannot load"),
        ("words", "清水寺".encode("cp932"), "not UTF-8"),
        ("words", b"\n", "has no words"),
        ("words", b"a\nNew York\n", "line 2: 'New York' has a space"),
        ("words", "君の名は。展".encode(), "line 1: .* continues after 。"),
        ("words", b"a,b\n", "cannot compile"),
    ],
)
def test_invalid_user_dictionary_is_rejected(tmp_path, tokenizer, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(Error, match=message):
        build_line_tokenizer(TextSettings(tokenizer=tokenizer, user_dictionary=tmp_path / name))
