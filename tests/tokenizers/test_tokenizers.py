import csv
import re
import subprocess
import sys
import unicodedata
from dataclasses import replace

import pytest
from corpora import compute_expected_corpus, read_unvalidated_corpus, split_lines
from hypothesis import given
from hypothesis import strategies as st

import fastw2v
from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.files import resolve_source
from fastw2v.errors import SettingError
from fastw2v.tokenizers.registry import build_line_tokenizer, normalize_text

EDGE_CASE_CHARACTERS = "aB1 \t\n\r\x1c\x85\xa0\u2028\u3000\ufeff\xad"
EDGE_CASE_CHARACTERS += ",，\"'’_.ΣİẞＡｶﾞe\u0301\u0323\u1100\u1161\u11a8語😀¨l-#\u200d\u20e3\u202fא🇯"


@pytest.fixture(scope="module")
def read_text(tmp_path_factory):
    """Return a function that reads `text` as training does, `chunk_size` bytes at a time."""
    path = tmp_path_factory.mktemp("tokenizers") / "text"

    def read_text(text, chunk_size=1 << 19, **options):
        path.write_bytes(text.encode())
        files = [replace(file, chunk_size=chunk_size) for file in resolve_source(path)]
        return read_unvalidated_corpus(files, **options)

    return read_text


def tokenize_by_line(text, **options):
    return compute_expected_corpus(
        list(map(build_line_tokenizer(TextSettings(**options)), re.split("[\r\n]", text)))
    )


@pytest.mark.parametrize(
    ("options", "line", "tokens"),
    [
        ({}, "</s> nan 123 a_b, É", "</s>|nan|123|a_b,|É"),
        ({"lowercase": True}, "THE @AZ[ `az{", "the|@az[|`az{"),
        ({"lowercase": True}, "İz ΟΔΟΣ ΣΑΣ Σ ẞ", "i̇z|οδος|σας|σ|ß"),
        ({"normalize": "nfc"}, "e\u0301 Ａ", "é|Ａ"),
        ({"normalize": "nfkc"}, "e\u0301 Ａ ｶﾞ ﬁ", "é|A|ガ|fi"),
        ({"tokenizer": "words"}, "“Well,” (she said)—it’s 3.", "Well|she|said|it's|3"),
        ({"tokenizer": "words"}, "'don't' _a_b_ e-mail co\xadop ❤️", "don't|a_b|e|mail|coop|❤️"),
        ({"tokenizer": "words"}, "हिन्दी भाषा। كَتَبَ، می\u200cرود", "हिन्दी|भाषा|كَتَبَ|می\u200cرود"),
        ({"delimiter": ","}, "whole milk,rolls/buns, a \t b ,,", "whole_milk|rolls/buns|a_b"),
        ({"delimiter": ","}, '"a, b", "12"" pie",7" single', 'a,_b|12"_pie|7"_single'),
        ({"delimiter": "\\t"}, "a b\tc,d", "a_b|c,d"),
        ({"delimiter": "，", "normalize": "nfkc"}, "牛乳，食 パン", "牛乳|食_パン"),
        ({"delimiter": "X", "lowercase": True}, "AXbxC", "a|bxc"),
    ],
)
def test_tokenizers_split_example_lines(read_text, options, line, tokens):
    assert build_line_tokenizer(TextSettings(**options))(line) == tokens.split("|")
    assert read_text(line, **options)[1] == [tokens.split("|")]


def test_every_character_splits_as_in_str_split(read_text):
    code_points = [*range(0xD800), *range(0xE000, 0xFEFF), *range(0xFF00, 0x110000, 61)]
    text = "".join(f"a{chr(code)}b" + " " * (code % 50 == 0) for code in code_points)
    assert read_text(text, tokenizer="whitespace") == compute_expected_corpus(split_lines(text))
    lowered = read_text(text, tokenizer="whitespace", lowercase=True)
    assert lowered == compute_expected_corpus(split_lines(text.lower()))


PIECES = [*"aÉ \t\n\r\v\f\x1c\x85\xa0\u3000\ufeff<", "</s>", " </s> ", " </s>", "</\rs>", "</s"]


@given(st.lists(st.sampled_from(PIECES), min_size=9), st.sampled_from([1, 3, 999]), st.booleans())
def test_word2vec_splits_at_space_tab_and_line_feed(read_text, pieces, chunk_size, lowercase):
    text, lines = "".join(pieces), [[]]
    normalized = (text.lower() if lowercase else text).replace("\r", "").replace("\t", " ")
    normalized = normalized.removeprefix("\ufeff")
    for word in filter(None, normalized.replace("\n", " </s> ").split(" ")):
        lines.append([]) if word == "</s>" else lines[-1].append(word)
    options = {"tokenizer": "word2vec", "lowercase": lowercase}
    assert read_text(text, chunk_size, **options) == compute_expected_corpus(lines)
    assert build_line_tokenizer(TextSettings(**options))(normalized) == [
        w for line in lines for w in line
    ]


@pytest.mark.parametrize("line_count", [1, 30_000])
def test_word2vec_strips_leading_byte_order_mark_at_any_file_size(read_text, line_count):
    vocabulary, _ = read_text("\ufeff" + "a b\n" * line_count, tokenizer="word2vec")
    assert vocabulary == [("a", line_count), ("b", line_count)]


def test_word2vec_command_uses_word2vec_tokenizer(invoke_cli, workdir):
    (workdir / "text").write_bytes("a\xa0b c\rd </s> e\u3000\tf\vg\r\n".encode() * 5)
    flags = ["-train", "text", "-output", "v", "-save-vocab", "vocab", "-sample", 0]
    assert invoke_cli("word2vec", *flags).exit_code == 0
    expected_vocabulary = "</s> 10\na\xa0b 5\ncd 5\ne\u3000 5\nf\vg 5\n"
    assert (workdir / "vocab").read_bytes() == expected_vocabulary.encode()
    assert fastw2v.load("v").words == ["</s>", "a\xa0b", "cd", "e\u3000", "f\vg"]


@given(
    st.text(EDGE_CASE_CHARACTERS),
    st.integers(1, 20),
    st.booleans(),
    st.sampled_from([None, "nfc", "nfkc"]),
)
def test_whitespace_tokenizer_matches_str_methods(read_text, text, chunk_size, lowercase, form):
    normalized = (unicodedata.normalize(form.upper(), text) if form else text).replace("\ufeff", "")
    options = {"tokenizer": "whitespace", "lowercase": lowercase, "normalize": form}
    expected_corpus = compute_expected_corpus(
        split_lines(normalized.lower() if lowercase else normalized)
    )
    assert (
        read_text(text, chunk_size, **options)
        == expected_corpus
        == tokenize_by_line(text, **options)
    )


@given(st.text("aZ9é語\u0301\u093f '_.-\n"), st.integers(1, 20))
def test_words_version_1_matches_regular_expression(read_text, text, chunk_size):
    word = re.compile("[aáZŹ9é語](?:['_]*[aáZŹ9é語\u0301\u093f])*")
    expected_corpus = compute_expected_corpus([word.findall(line) for line in text.split("\n")])
    assert read_text(text, chunk_size, tokenizer="words", tokenizer_version=1) == expected_corpus


@given(
    st.lists(st.lists(st.text('aé ;"', max_size=6), max_size=5), max_size=5),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_items_round_trip_through_csv_writer(tmp_path_factory, rows, quoting):
    path = tmp_path_factory.getbasetemp() / "baskets.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";", quoting=quoting).writerows(rows)
    expected_corpus = [["_".join(item.split()) for item in row if item.strip()] for row in rows]
    assert read_unvalidated_corpus(path, delimiter=";") == compute_expected_corpus(expected_corpus)


@pytest.mark.parametrize("options", [{"tokenizer": "words"}, {"delimiter": ","}])
@given(
    st.text(EDGE_CASE_CHARACTERS),
    st.integers(1, 20),
    st.booleans(),
    st.sampled_from([None, "nfkc"]),
)
def test_line_tokenizer_matches_corpus_reader(
    read_text, options, text, chunk_size, lowercase, form
):
    options = options | {"lowercase": lowercase, "normalize": form}
    assert read_text(text, chunk_size, **options) == tokenize_by_line(text, **options)


@pytest.mark.parametrize("chunk_size", [7, 1000, 1 << 19])
@pytest.mark.parametrize("options", [{}, {"tokenizer": "words", "normalize": "nfc"}])
def test_only_overlong_tokens_are_skipped(read_text, caplog, chunk_size, options):
    text = f"a {'x' * 1000} {'y' * 1001} {'é' * 500} {'é' * 501}\n{'z' * 5000} b"
    expected_corpus = compute_expected_corpus([["a", "x" * 1000, "é" * 500], ["b"]])
    assert (
        read_text(text, chunk_size, **options)
        == expected_corpus
        == tokenize_by_line(text, **options)
    )
    assert caplog.messages == ["skipped 3 tokens of over 1,000 bytes"]


def test_long_text_is_normalized_at_any_offset():
    for offset in [0, *range(2040, 2056), 5999]:
        prefix, suffix = ("ab " * 2000)[:offset], " ab" * (2000 - offset // 3)
        normalized = normalize_text(f"{prefix}e\u0301{suffix}", TextSettings(normalize="nfc"))
        assert normalized == f"{prefix}\u00e9{suffix}"


def test_word_before_long_joiner_run_is_kept(read_text):
    text = f"name{'_' * 3000} a{'_' * 3000}b date"
    assert read_text(text, 100, tokenizer="words")[1] == [["name", "date"]]


@pytest.mark.parametrize(
    "options",
    [
        {"delimiter": ", "},
        {"delimiter": ""},
        {"delimiter": "\n"},
        {"delimiter": ",", "tokenizer": "words"},
        {"encoding": "utf-9"},
        {"encoding": "base64"},
        {"encoding_errors": "skip"},
    ],
)
def test_invalid_setting_error_names_option(options):
    with pytest.raises(SettingError, match="--" + next(iter(options)).replace("_", "-")):
        TextSettings(**options)


def test_line_tokenizer_does_not_import_numba(workdir):
    code = "import sys, fastw2v.tokenizers.registry; print(*sys.modules)"
    assert "numba" not in subprocess.check_output([sys.executable, "-c", code], text=True).split()
