import gzip
import io
import math
import pickle
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from corpora import generate_zipf_lines, join_lines
from hypothesis import given
from hypothesis import strategies as st

import fastw2v
from fastw2v.config.corpus import TextSettings
from fastw2v.config.phrases import PhraseSettings
from fastw2v.corpus.phrases.joining import join_phrases
from fastw2v.corpus.phrases.pair_counts import count_pairs
from fastw2v.corpus.reader import count_corpus
from fastw2v.corpus.writer import write_ids_as_text
from fastw2v.errors import SettingError
from fastw2v.progress import ignore_progress

CITY_TEXT = "".join(f"new york a{i} b{i}\n" for i in range(20)) + "\nnew\nyork\n"
JOINED_CITY_TEXT = CITY_TEXT.replace("new york", "new_york")


def join_by_brute_force(lines, threshold, min_count=5, scoring="count", passes=1):
    """Return the joined lines and the score of each phrase."""
    phrase_scores = {}
    for _ in range(passes):
        words = Counter(word for line in lines for word in line)
        total, accepted = words.total(), {}
        pair_counts = Counter(pair for line in lines for pair in pairwise(line))
        for (a, b), pair_count in pair_counts.items():
            product = words[a] * words[b]
            if scoring == "count":
                score = (pair_count - min_count) * total / product
            else:
                score = math.log(pair_count * total / product) / math.log(total / pair_count)
            if pair_count >= min_count and score > threshold:
                accepted[a, b] = score
        joined = []
        for line in lines:
            joined.append([])
            i = 0
            while i < len(line):
                width = 2 if tuple(line[i : i + 2]) in accepted else 1
                joined[-1].append("_".join(line[i : i + width]))
                i += width
        lines = joined
        phrase_scores = {"_".join(pair): score for pair, score in accepted.items()} | phrase_scores
    return lines, phrase_scores


@pytest.fixture(scope="module")
def lines():
    """Random text with inserted phrases of two to four words."""
    rng, lines = np.random.default_rng(1), generate_zipf_lines(30_000)
    for line in lines:
        index, phrase_id = rng.integers(len(line) + 1), rng.integers(40)
        line[index:index] = [f"p{phrase_id}{letter}" for letter in "abcd"[: 2 + phrase_id % 3]]
    return [*lines[:50], [], [], *lines[50:]]


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 100},
        {"threshold": 0.7, "min_count": 1},
        {"threshold": 10, "passes": 3},
        {"threshold": 0.5, "scoring": "npmi", "passes": 2},
        {"threshold": -0.01, "scoring": "npmi", "min_count": 2},
    ],
)
@pytest.mark.parametrize("thread_count", [1, 3])
def test_phrases_match_brute_force(tmp_path, lines, options, thread_count):
    (tmp_path / "in").write_text(join_lines(lines), encoding="utf-8")
    scores = fastw2v.phrases(tmp_path / "in", tmp_path / "out", threads=thread_count, **options)
    joined, expected = join_by_brute_force(lines, **options)
    assert len(expected) >= 40
    assert (tmp_path / "out").read_text(encoding="utf-8") == join_lines(joined)
    assert scores == pytest.approx(expected)
    assert list(scores.values()) == sorted(scores.values(), reverse=True)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_count_pairs_is_exact_when_table_overflows(lines, thread_count):
    expected = Counter(pair for line in lines for pair in pairwise(line))
    scanned_counts = []
    with count_corpus(lines, TextSettings()) as counted:
        mask = counted.table.create_token_mask()
        words = np.array(["", *counted.table.iter_words(mask)], object)
        limits = {"max_rows": 2048, "block_entries": 1001}
        batches = count_pairs(
            counted.id_file, mask, 1, thread_count, scanned_counts.append, **limits
        )
        first, second, counts = map(np.concatenate, zip(*batches, strict=True))
    assert sorted(zip(words[first], words[second], counts.tolist(), strict=True)) == sorted(
        (*pair, count) for pair, count in expected.items()
    )
    assert scanned_counts.count(1001) > 1  # more than one pass


def test_joining_and_writing_handle_phrases_that_span_blocks(lines):
    options, stream = {"threshold": 10, "passes": 3}, io.BytesIO()
    with count_corpus(lines, TextSettings()) as counted:
        counted.id_file.block_entries = 101
        join_phrases(counted, (), PhraseSettings.from_options(options), 1, ignore_progress)
        blocks = counted.id_file.iter_blocks()
        write_ids_as_text(counted.table, blocks, stream, sanitize=False, buffer_bytes=100)
    assert stream.getvalue().decode() == join_lines(join_by_brute_force(lines, **options)[0])


@given(
    st.lists(st.lists(st.sampled_from(["a", "b", "c", "a_b"]), min_size=1), min_size=1),
    st.sampled_from([("count", 0.317), ("npmi", -0.913), ("npmi", 0.213)]),
)
def test_phrases_handle_overlaps_and_prejoined_tokens(tmp_path_factory, lines, choice):
    out = tmp_path_factory.getbasetemp() / "joined"
    options = {"scoring": choice[0], "threshold": choice[1], "min_count": 1, "passes": 2}
    scores = fastw2v.phrases(lines, out, **options)
    assert out.read_text() == join_lines(join_by_brute_force(lines, **options)[0])
    assert choice[0] == "count" or all(-1 <= score <= 1 for score in scores.values())


def test_no_phrase_spans_two_lines_or_files(tmp_path):
    for i in range(10):
        (tmp_path / f"{i}.txt").write_text("a\nb")
    assert fastw2v.phrases(tmp_path, tmp_path / ".out", threshold=0, min_count=1) == {}
    assert (tmp_path / ".out").read_text() == "a\nb\n" * 10


def test_phrases_skip_pairs_over_token_length_limit(tmp_path):
    lines = [["a" * 500, "b" * 500], ["c" * 500, "d" * 499]] * 2
    scores = fastw2v.phrases(lines, tmp_path / "out", threshold=0, min_count=1)
    assert list(scores) == ["_".join(lines[1])]
    assert (tmp_path / "out").read_text() == join_lines([lines[0], list(scores)] * 2)


def test_phrases_replace_whitespace_inside_tokens(tmp_path):
    fastw2v.phrases([["whole milk", "a\nb"]], tmp_path / "out")
    assert (tmp_path / "out").read_text() == "whole_milk a_b\n"


def test_phrases_reject_unknown_option(tmp_path):
    with pytest.raises(SettingError, match="treshold"):
        fastw2v.phrases([["a"]], tmp_path / "out", treshold=3)


def test_phrases_command_filters_stdin_to_stdout(run_cli):
    text = CITY_TEXT.title().replace(" A", ", A").replace("\n", "\r\n").encode("utf-16")
    options = ["--tokenizer", "words", "--lowercase", "--encoding", "utf-16", "--threshold", "2"]
    result = run_cli("phrases", "-", "-o", "-", *options, input=text)
    assert (result.returncode, result.stdout) == (0, JOINED_CITY_TEXT)
    assert result.stderr.endswith("found 1 phrase\n")


def test_phrases_preserve_undecodable_bytes_in_compressed_output(invoke_cli, workdir):
    (workdir / "in").write_bytes(b"caf\xe9 \xff " + CITY_TEXT.encode())
    result = invoke_cli(
        "phrases", "in", "-o", "out.gz", "--threshold=2", "--encoding-errors=surrogateescape"
    )
    assert result.exit_code == 0
    assert (
        gzip.decompress((workdir / "out.gz").read_bytes())
        == b"caf\xe9 \xff " + JOINED_CITY_TEXT.encode()
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("in -o in", 1, "also an input"),
        ("in -o missing/out", 1, "cannot write"),
        ("empty -o out", 1, "empty"),
        ("in -o out --scoring npmi --threshold 100", 2, "--threshold must be from -1 to below 1"),
        ("in -o out --threshold nan", 2, "--threshold"),
        ("in -o out --passes 0", 2, "--passes"),
    ],
)
def test_phrases_command_writes_nothing_on_invalid_arguments(
    invoke_cli, workdir, arguments, code, message
):
    (workdir / "in").write_text(CITY_TEXT)
    (workdir / "empty").touch()
    result = invoke_cli("phrases", *arguments.split())
    assert (result.exit_code, message in result.stderr) == (code, True)
    assert {path.name: path.read_text() for path in workdir.iterdir()} == {
        "in": CITY_TEXT,
        "empty": "",
    }


def test_phrase_list_contains_count_and_score(invoke_cli, workdir):
    (workdir / "in").write_text(CITY_TEXT)
    score = (20 - 5) * 82 / (21 * 21)
    for _ in range(2):  # a list replaces an earlier one
        assert invoke_cli("phrases", "in", "--list", "--threshold", 2, "-o", "out").exit_code == 0
    assert (workdir / "out").read_text() == f"new_york\t20\t{score:.6f}\n"


def test_phrases_are_learned_and_applied_without_a_file(workdir):
    corpus = fastw2v.texts(CITY_TEXT.title().splitlines())
    scores = fastw2v.phrases(corpus, threshold=1, lowercase=True)
    assert list(scores) == ["new_york"]
    assert not list(workdir.iterdir())
    assert scores.tokenize("In New York") == ["in", "new_york"]
    copied = pickle.loads(pickle.dumps(scores))
    assert copied.tokenize([["york", "new", "york"], "new"]) == [["york", "new_york"], ["new"]]
