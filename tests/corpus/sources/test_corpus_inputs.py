"""Corpus input formats, and the errors for corpora that cannot be trained on."""

import base64
import bz2
import fcntl
import gzip
import lzma
import os
import signal
import subprocess
import sys
import termios
import threading
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from corpora import (
    compute_expected_corpus,
    generate_zipf_lines,
    join_lines,
    read_decoded_corpus,
    split_lines,
)

from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.corpus import token_table
from fastw2v.corpus.reader import read_corpus
from fastw2v.corpus.sources.files import resolve_source
from fastw2v.corpus.sources.token_lists import serialize_token_lists
from fastw2v.corpus.vocabulary import Vocabulary, read_vocabulary, write_vocabulary
from fastw2v.errors import CorpusError, FileError, FormatError
from fastw2v.io.outputs import open_output
from fastw2v.tokenizers.diagnostics import reject_unsegmented_text

CLEAN_TEXT = "the cat sat\n猫 が 座っ た 表\nthe </s> nan 123 a_b\n"
EXPECTED_CORPUS = compute_expected_corpus(split_lines(CLEAN_TEXT))
RAW_JAPANESE = (
    "吾輩は猫である。名前はまだ無い。\n第 1 章\nどこで生れたかとんと見当がつかぬ。\n" * 50
)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def list_files(source, chunk_size):
    return [replace(file, chunk_size=chunk_size) for file in resolve_source(source)]


@pytest.fixture
def write_file(workdir):
    def write(content, name="corpus.txt"):
        (workdir / name).parent.mkdir(parents=True, exist_ok=True)
        (workdir / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    return write


@pytest.mark.parametrize("chunk_size", [1, 2, 3, 1 << 19])
@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN_TEXT,
        CLEAN_TEXT.replace("\n", "\n\ufeff"),
        CLEAN_TEXT.replace("\n", "\r\n"),
        CLEAN_TEXT.replace("\n", "\r"),
        CLEAN_TEXT.replace("\n", " \n\n \t\n"),
        CLEAN_TEXT.rstrip(),
        *(
            CLEAN_TEXT.replace(" ", space)
            for space in ["\t", "   ", "\xa0", "\u3000", "\u2028", "\x85"]
        ),
    ],
)
def test_whitespace_and_bom_variants_yield_same_corpus(write_file, text, chunk_size):
    assert (
        read_decoded_corpus(list_files(write_file(text), chunk_size), threads=1) == EXPECTED_CORPUS
    )


def test_directory_files_are_sorted_and_newline_terminated(write_file, workdir):
    first, second, third = ("\ufeff" + line for line in CLEAN_TEXT.splitlines())
    write_file(third, "last.txt")
    write_file(gzip.compress(second.encode()), "in/b/c/d.gz")
    write_file(first, "in/a.txt")
    write_file("", "in/empty")
    write_file(b"\xff\xfe", "in/.DS_Store")
    write_file("hidden words", "in/.git/config")
    (workdir / "in/b/loop").symlink_to(workdir / "in")
    assert read_decoded_corpus(["in", workdir / "last.txt"]) == EXPECTED_CORPUS


def test_reader_concatenates_many_small_files(write_file):
    lines = generate_zipf_lines(10_000)
    for number, line in enumerate(lines):
        write_file(" ".join(line), f"in/{number:05}")
    assert read_decoded_corpus("in") == compute_expected_corpus(lines)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compressed_file_is_read_unless_truncated(write_file, workdir, suffix):
    lines = generate_zipf_lines(5000)
    with open_output(f"whole.{suffix}") as stream:
        stream.write(join_lines(lines).encode())
    assert read_decoded_corpus(f"whole.{suffix}") == compute_expected_corpus(lines)
    with pytest.raises(FileError, match="cut off"):
        read_decoded_corpus(write_file((workdir / f"whole.{suffix}").read_bytes()[:-9]))


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress])
def test_reader_accepts_fifo(workdir, compress):
    os.mkfifo("fifo")
    data = compress(CLEAN_TEXT.encode())
    threading.Thread(target=(workdir / "fifo").write_bytes, args=[data], daemon=True).start()
    assert read_decoded_corpus("fifo") == EXPECTED_CORPUS


def test_long_line_is_read_in_bounded_memory(write_file):
    name = write_file("alpha béta gamma " * 2_000_000)
    read_decoded_corpus([["a", "b"]])  # compile before measuring
    tracemalloc.start()
    with read_corpus(name, TextSettings(), VocabularySettings()) as corpus:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert corpus.vocabulary.counts.tolist() == [2_000_000] * 3
        assert (corpus.length, corpus.line_count) == (6_000_001, 1)
    assert peak < 24e6


@pytest.mark.parametrize("chunk_size", [1, 5, 1 << 19])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("encoding", "word"), [("shift_jis", "猫表"), ("euc-jp", "猫は"), ("latin-1", "été")]
)
def test_legacy_encodings_require_encoding_option(write_file, encoding, word, newline, chunk_size):
    text = newline.join(["a b", "", "c d", f"{word} a", "e f"])
    name = write_file(text.encode(encoding))
    assert read_decoded_corpus(
        list_files(name, chunk_size), threads=1, encoding=encoding
    ) == compute_expected_corpus(split_lines(text))
    with pytest.raises(CorpusError, match=r"(?s)corpus\.txt, line 4: .*--encoding"):
        read_decoded_corpus(
            list_files([write_file("fine text\n", "first.txt"), name], chunk_size), threads=1
        )


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", [CLEAN_TEXT, "plain ascii\nonly here\n"])
def test_utf16_and_utf32_require_encoding_option(write_file, encoding, text):
    name = write_file(text.encode(encoding))
    assert read_decoded_corpus(name, encoding=encoding) == compute_expected_corpus(
        split_lines(text)
    )
    with pytest.raises(CorpusError, match=r"(?s)corpus\.txt, line \d: .*--encoding"):
        read_decoded_corpus(name)


def test_utf16_decode_error_reports_line_number(write_file):
    name = write_file("a\u0a0a b\nc d\n".encode("utf-16") + b"\x00\xd8a\x00")
    with pytest.raises(CorpusError, match="line 3"):
        read_decoded_corpus(name, encoding="utf-16")


@pytest.mark.parametrize(
    ("handler", "word"), [("replace", "b\ufffd"), ("ignore", "b"), ("surrogateescape", "b\udce7")]
)
def test_truncated_character_uses_error_handler(write_file, handler, word):
    name = write_file(b"x y\na b\xe7")
    with pytest.raises(CorpusError, match="line 2"):
        read_decoded_corpus(name)
    assert read_decoded_corpus(name, encoding_errors=handler)[1] == [["x", "y"], ["a", word]]


@pytest.mark.parametrize(
    "text", [RAW_JAPANESE, RAW_JAPANESE.replace("\n", ""), "我们今天去北京，天气很好。\n" * 9]
)
@pytest.mark.parametrize("tokenizer", [None, "words"])
def test_unsegmented_text_is_rejected(write_file, text, tokenizer):
    with pytest.raises(CorpusError, match=r"(?s)no spaces.*--tokenizer"):
        read_decoded_corpus(write_file(text), tokenizer=tokenizer)


def test_unsegmented_text_is_rejected_before_eof():
    blocks = iter([RAW_JAPANESE] * 3)
    with pytest.raises(CorpusError, match="no spaces"):
        list(reject_unsegmented_text(blocks, min_length=500))
    assert len(list(blocks)) == 2


def test_token_list_bytes_are_independent_of_batch_size():
    def serialize(**options):
        lines = [("1", "2"), np.arange(9), map(str, range(8)), [np.int64(3), "x", 4], []]
        return b"".join(serialize_token_lists(lines, TextSettings(), **options))

    assert serialize(batch_size=4) == serialize(batch_size=1) == serialize()


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RAW_JAPANESE, {"tokenizer": "whitespace"}),
        (RAW_JAPANESE + "mostly other words\n" * 1000, {}),
        ("吾輩 は 猫 で ある 。 インターナショナル な 名前 は まだ 無い 。\n" * 50, {}),
    ],
)
def test_segmented_or_minority_japanese_is_accepted(write_file, text, options):
    assert read_decoded_corpus(write_file(text), **options) == compute_expected_corpus(
        split_lines(text)
    )


def test_overlong_token_is_skipped_with_warning(write_file, caplog):
    overlong_token = base64.b64encode(bytes(range(256)) * 15_000).decode()
    assert (
        read_decoded_corpus(write_file(CLEAN_TEXT.replace("cat", f"cat {overlong_token}")))
        == EXPECTED_CORPUS
    )
    assert caplog.messages == ["skipped 1 token of over 1,000 bytes"]


@pytest.mark.parametrize(
    ("text", "min_count", "message"),
    [
        ("", 1, "is empty"),
        ("\ufeff \n\r\n", 1, "is empty"),
        ("a b c\n", 5, "no word reaches --min-count 5"),
        ("a a b\n", 2, "only the word 'a' reaches --min-count 2"),
        ("a,b\nc,d\n", 5, "check --delimiter"),
        ("a a a\n", 1, "only one distinct word"),
        ("a\nb\na\n", 1, "every line has only one word"),
        ("a x\nb y\na\nb\n", 2, "no line has two words"),
    ],
)
def test_corpus_without_training_pairs_is_rejected(write_file, text, min_count, message):
    with pytest.raises(CorpusError, match=message):
        read_decoded_corpus(write_file(text), min_count=min_count)


def test_missing_input_is_reported_before_reading(write_file, workdir):
    with pytest.raises(FileError, match=r"gone\.txt"):
        read_decoded_corpus([write_file(b"\xff"), "gone.txt"])
    (workdir / "bare").mkdir()
    with pytest.raises(CorpusError, match="bare contains no files"):
        read_decoded_corpus("bare")


def test_too_many_distinct_tokens_are_rejected(monkeypatch):
    monkeypatch.setattr(token_table, "MAX_DISTINCT_TOKENS", 5000)
    with pytest.raises(CorpusError, match="over 5,000 distinct tokens"):
        read_decoded_corpus([range(6000)])


def read_with_resource_limit(limit, source):
    """Return the error message from reading `source` in a subprocess that first runs `limit`."""
    code = f"""
import os, resource, corpora, fastw2v
corpora.read_decoded_corpus([["a", "b"]])
{limit}
try:
    corpora.read_decoded_corpus({source})
except fastw2v.Error as error:
    print(error)
"""
    directory = Path(__file__).parents[2] / "support"
    return subprocess.check_output([sys.executable, "-c", code], cwd=directory, text=True)


def test_full_temporary_disk_error_suggests_temp_dir(workdir):
    message = read_with_resource_limit(
        "resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))", "[range(10**5)]"
    )
    assert "cannot keep the encoded corpus" in message
    assert "--temp-dir" in message


@linux_only
def test_reader_reports_memory_exhaustion(workdir):
    max_bytes = (
        "int(open('/proc/self/statm').read().split()[0]) * os.sysconf('SC_PAGESIZE') + 10**8"
    )
    limit = f"resource.setrlimit(resource.RLIMIT_AS, ({max_bytes},) * 2)"
    assert "memory" in read_with_resource_limit(limit, "([f'{n:0900}'] for n in range(10**6))")


def is_blocked_on_stdin(process):
    unread_bytes = fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4))
    return not any(unread_bytes) and psutil.Process(process.pid).status() == psutil.STATUS_SLEEPING


@linux_only
def test_sigint_interrupts_blocked_pipe_read(start_cli, workdir):
    process = start_cli("phrases", "-", "-o", "out")
    process.stdin.write(b"more than a pipe holds " * 100_000)  # returns once it is being read
    process.stdin.flush()
    deadline = time.monotonic() + 30
    while not is_blocked_on_stdin(process):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 130
    assert b"Traceback" not in process.stderr.read()
    assert list(workdir.iterdir()) == []


class TestVocabularyFiles:
    def test_vocabulary_round_trips(self, write_file, workdir):
        lines = [["b", "a", "a", "new york", "\u3000", "caf\udce9", "7"]]
        first = read_decoded_corpus(lines)
        words, counts = zip(*first[0], strict=True)
        write_vocabulary(Vocabulary(words, np.array(counts)), "vocab")
        assert (
            (workdir / "vocab").read_bytes().startswith(b"a 2\n7 1\nb 1\ncaf\xe9 1\nnew york 1\n")
        )
        assert read_decoded_corpus(lines * 3, read_vocab="vocab") == (first[0], first[1] * 3)

    def test_file_overrides_corpus_counts(self, write_file):
        name = write_file(
            "\ufeff</s> 99\r\ncat\t7 \r\n\r\nrare 1\r\nthe  8\r\nunseen 9\r\nsat 6", "vocab"
        )
        word_counts, lines = read_decoded_corpus(
            write_file(CLEAN_TEXT.replace("</s>", "")), read_vocab=name, min_count=2, max_vocab=3
        )
        assert word_counts == [("unseen", 9), ("the", 8), ("cat", 7)]
        assert lines == [["the", "cat"], ["the"]]

    @pytest.mark.parametrize(
        ("options", "text", "vocabulary_text", "expected_counts"),
        [
            ({"lowercase": True}, "The the B", "The 2\nthe 1\nTHE 1\nB 3", {"the": 4, "b": 3}),
            ({"normalize": "nfkc"}, "Ａ é", "Ａ 2\nA 2\ne\u0301 3", {"A": 4, "é": 3}),
            ({"tokenizer": "words"}, "it’s b", "it’s 4\nb 3", {"it's": 4, "b": 3}),
            ({"delimiter": ","}, 'a b,"c, d"', "a b 4\nc,_d 3", {"a_b": 4, "c,_d": 3}),
            ({"delimiter": ",", "lowercase": True}, 'a,"B,c"', "A 4\nB,c 3", {"a": 4, "b,c": 3}),
            ({"delimiter": ","}, 'a,"""a"""', 'a 4\n"a" 3', {"a": 4, '"a"': 3}),
        ],
    )
    def test_words_are_normalized_like_tokens(
        self, write_file, caplog, options, text, vocabulary_text, expected_counts
    ):
        word_counts, lines = read_decoded_corpus(
            write_file(text),
            read_vocab=write_file(vocabulary_text, "vocab"),
            min_count=3,
            **options,
        )
        assert word_counts == list(expected_counts.items())
        assert set(lines[0]) == set(expected_counts)
        assert not caplog.records

    def test_warning_counts_words_absent_from_corpus(self, write_file, caplog):
        name = write_file("</s> 9\na 9\nb 8\nx 7\ny 6\nold 5\nrare 1\n", "vocab")
        read_decoded_corpus([["a", "b"]], read_vocab=name, min_count=2, required_words=["old"])
        (message,) = caplog.messages
        assert "lacks 2 of the 5 words taken from vocab ('x', 'y')" in message

    def test_fixed_vocabulary_overrides_file(self, workdir):
        fixed_vocabulary = Vocabulary(["A", "c", "b"], np.array([3, 2, 1]))
        actual = read_decoded_corpus(
            [["A", "b", "c"]], fixed_vocabulary=fixed_vocabulary, read_vocab="gone", lowercase=True
        )
        assert actual == ([("A", 3), ("c", 2), ("b", 1)], [["b", "c"]])

    def test_literal_sentence_marker_is_kept(self, write_file):
        lines = [["</s>", "</s>", "a"]]
        assert read_decoded_corpus(
            lines, read_vocab=write_file("</s> 2\na 1\n")
        ) == compute_expected_corpus(lines)

    def test_sentence_marker_is_written_first_for_word2vec_c(self, workdir):
        word_counts = Vocabulary.from_unsorted(["a", "</s>", "b"], np.array([5, 2, 1]))
        write_vocabulary(word_counts, "vocab", marker_count=10)
        assert (workdir / "vocab").read_text() == "</s> 12\na 5\nb 1\n"

    @pytest.mark.parametrize(
        ("content", "message"),
        [
            ("", "is empty"),
            ("a 1\nb\n", "line 2"),
            ("a 1\n5\n", "line 2"),
            ("a -1\n", "line 1"),
            ("a 0.25\n", "line 1"),
            ("a " + "9" * 30, "line 1"),
            ("a 1\nb 1\na 2\n", "line 3: 'a' is listed twice"),
        ],
    )
    def test_malformed_file_is_rejected(self, write_file, content, message):
        with pytest.raises(CorpusError, match=message):
            read_vocabulary(write_file(content))

    def test_file_disjoint_from_corpus_is_rejected(self, write_file):
        with pytest.raises(CorpusError, match="no word of the vocabulary occurs"):
            read_decoded_corpus([["a", "b"]], read_vocab=write_file("x 1\ny 1\n"))

    def test_word_with_newline_is_rejected(self, workdir):
        with pytest.raises(FormatError, match="cannot hold"):
            write_vocabulary(Vocabulary(["c", "a\nb"], np.ones(2, np.int64)), "vocab")
        assert not list(workdir.iterdir())
