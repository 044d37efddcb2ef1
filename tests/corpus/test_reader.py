import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import batched

import numpy as np
import pytest
from corpora import (
    compute_expected_corpus,
    decode_corpus,
    generate_zipf_lines,
    join_lines,
    read_decoded_corpus,
    read_unvalidated_corpus,
)
from hypothesis import given
from hypothesis import strategies as st

from fastw2v.config.corpus import MAX_TOKEN_BYTES, TextSettings, VocabularySettings
from fastw2v.corpus.counting import count_blocks
from fastw2v.corpus.reader import count_corpus, read_corpus
from fastw2v.corpus.sources.files import resolve_source, select_shard
from fastw2v.corpus.token_id_file import TokenIdFile
from fastw2v.corpus.token_table import TokenTable
from fastw2v.corpus.vocabulary import Vocabulary
from fastw2v.errors import CorpusError, SettingError
from fastw2v.tokenizers.compiled import LINE_END_BYTE, TOKEN_END_BYTE

LINES = generate_zipf_lines(150_000)
DEFAULT_SETTINGS = TextSettings(), VocabularySettings()


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / "corpus.txt"
    path.write_text(join_lines(LINES), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("threads", "min_count", "max_vocab"),
    [(1, 1, None), (2, 5, None), (8, 1, 2), (2, 1, 777), (2, 1, 20_000), (2, 3, 10**6)],
)
def test_counts_and_ids_match_reference(path, threads, min_count, max_vocab):
    actual = read_decoded_corpus(path, threads, min_count=min_count, max_vocab=max_vocab)
    assert actual == compute_expected_corpus(LINES, min_count, max_vocab)


def split_into_chunks(path, chunk_size):
    return [replace(file, chunk_size=chunk_size) for file in resolve_source(path)]


def test_token_table_preserves_ids_when_resized():
    table = TokenTable(max_doubling_slots=1 << 13, kernel_step=1 << 12)
    tokens = [token for line in LINES for token in line]
    expected_ids = {token: index for index, token in enumerate(dict.fromkeys(tokens), 1)}
    assert len(expected_ids) > 1 << 13
    assert table.intern_words(tokens).tolist() == [expected_ids[token] for token in tokens]
    assert list(table.iter_words(table.create_token_mask())) == list(expected_ids)


@pytest.mark.parametrize("max_snapshot_size", [16, 1 << 14, 1 << 19])
def test_count_blocks_is_independent_of_thread_count(tmp_path, max_snapshot_size):
    token_end, line_end = bytes([TOKEN_END_BYTE]), bytes([LINE_END_BYTE])
    lines = [["x" * (MAX_TOKEN_BYTES + 1)], *LINES] * 2
    encoded_lines = [token_end.join(map(str.encode, line)) + line_end for line in lines]
    blocks = [b"".join(batch) for batch in batched(encoded_lines, 50, strict=False)]

    def count_with_threads(thread_count):
        table = TokenTable()
        with closing(TokenIdFile.create_temporary(tmp_path)) as id_file:
            list(count_blocks(iter(blocks), table, id_file, thread_count, max_snapshot_size))
            ids = [block.tobytes() for block in id_file.iter_blocks()]
        assert table.overlong_count == 2
        return list(table.iter_words(table.create_token_mask())), table.counts.tolist(), ids

    assert count_with_threads(1) == count_with_threads(3) == count_with_threads(16)


def test_late_decoding_error_stops_all_threads(tmp_path):
    (path := tmp_path / "corpus").write_bytes("né à\n".encode() * 9999 + b"\xff")
    threads_before = set(threading.enumerate())
    with pytest.raises(CorpusError, match=r"line 10000: .*utf-8"):
        count_corpus(split_into_chunks(path, 100), TextSettings(), threads=16)
    assert all(thread.daemon for thread in set(threading.enumerate()) - threads_before)


@given(st.lists(st.lists(st.sampled_from("abx"), max_size=9), max_size=9), st.integers(1, 7))
def test_encode_handles_lines_that_span_blocks(lines, block_entries):
    expected = list(filter(None, ([word for word in line if word != "x"] for line in lines)))
    with count_corpus(lines, TextSettings()) as counted:
        counted.id_file.block_entries = block_entries
        with counted.encode(Vocabulary(["a", "b"], np.array([2, 1]))) as corpus:
            assert decode_corpus(corpus)[1] == expected
            assert corpus.line_count == len(expected) == corpus.length - sum(map(len, expected))
            assert corpus.max_line_length == max(map(len, expected), default=0)
            recomputed = replace(corpus, cached_fingerprint="").get_fingerprint()
            assert corpus.get_fingerprint() == recomputed


def test_token_table_distinguishes_tokens_by_one_byte_or_length():
    lengths = [*range(1, 42), 64, 65, MAX_TOKEN_BYTES]
    tokens = ["\0" * n for n in lengths]
    tokens += ["\0" * i + "a" + "\0" * (n - i - 1) for n in lengths for i in range(n)]
    assert read_decoded_corpus([tokens, tokens]) == compute_expected_corpus([tokens, tokens])


@pytest.mark.parametrize("length", [1, 8, 9, 16, 17, 24, 25, 40])
def test_token_table_compares_bytes_on_tag_collision(length):
    for index in range(length):
        one, other = b"a" * length + b"\xff", b"a" * index + b"b" + b"a" * (length - index - 1)
        tokens = TokenTable()
        assert tokens.intern_tokens(one).tolist() == [1]
        # Overwrite the record's bytes, to simulate another token with the same hash.
        record = tokens._table.arena[: tokens.arena_end].view(np.uint8)
        start = record.tobytes().index(one[:-1])
        record[start : start + length] = list(other)
        assert tokens.intern_tokens(one).tolist() == [2]


def test_read_corpus_reports_totals_and_progress(path):
    events = []
    with read_corpus(path, *DEFAULT_SETTINGS, progress=events.append) as corpus:
        lines = compute_expected_corpus(LINES, 5)[1]
        assert corpus.corpus_tokens == sum(map(len, LINES))
        assert (corpus.line_count, corpus.max_line_length) == (len(lines), max(map(len, lines)))
    reading = [progress for progress in events if progress.phase == "reading"]
    assert reading[-1].done == reading[-1].total == path.stat().st_size


def test_encoded_corpus_supports_concurrent_reads(path):
    with read_corpus(path, *DEFAULT_SETTINGS) as corpus, ThreadPoolExecutor(4) as pool:
        all_entries = np.empty(corpus.length, np.int32)
        corpus.read_entries(0, all_entries)

        def check_range(start):
            out = np.empty(1000, np.int32)
            assert (
                out[: corpus.read_entries(start, out)].tolist()
                == all_entries[start : start + 1000].tolist()
            )

        list(pool.map(check_range, range(0, corpus.length + 2000, 997)))


def test_fingerprint_depends_on_words_order_and_line_breaks():
    def compute_fingerprint(*lines):
        with read_corpus(map(str.split, lines), TextSettings(), VocabularySettings(1)) as corpus:
            return corpus.get_fingerprint()

    variants = [("a b", "c d"), ("a b c d",), ("b a", "c d"), ("a b", "c e"), ("a b", "c dd")]
    assert len({compute_fingerprint(*lines) for lines in variants}) == len(variants)
    assert compute_fingerprint("a b", "", "c d") == compute_fingerprint("a b", "c d")


def test_token_id_file_has_no_directory_entry(path, tmp_path):
    with read_corpus(path, *DEFAULT_SETTINGS, temp_dir=tmp_path):
        assert list(tmp_path.iterdir()) == []


def test_encode_accepts_arbitrary_vocabulary():
    with count_corpus([["a", "b", "c"], ["b"], ["c", "a"]], TextSettings()) as counted:
        words = ["c", "x" * 5000, "new", "", "a"]
        counts = counted.get_counts(words)
        assert counts.tolist() == [2, 0, 0, 0, 2]
        with counted.encode(Vocabulary(words, counts)) as corpus:
            assert decode_corpus(corpus)[1] == [["a", "c"], ["c", "a"]]


def test_required_words_are_kept_below_min_count():
    lines = [["a", "b", "old", "rare"], ["a", "b"]]
    ranked, actual = read_decoded_corpus(lines, min_count=2, required_words=["gone", "old", "a"])
    assert ranked == [("a", 2), ("b", 2), ("old", 1), ("gone", 0)]
    assert actual == [["a", "b", "old"], ["a", "b"]]


def test_counts_exceed_int32_range():
    with count_corpus([["a", "b"]], TextSettings()) as counted:
        counted.table.counts[counted.table.intern_words(["b"])] = 2**32 - 1
        counted.table.count_tokens(counted.table.intern_words(["b", "b"]))
        vocabulary = counted.select_frequent_words(VocabularySettings(1))
        assert (vocabulary.words, vocabulary.counts.tolist()) == (["b", "a"], [2**32 + 1, 1])


def test_token_id_file_offsets_exceed_int32_range(tmp_path):
    id_file, out = TokenIdFile.create_temporary(tmp_path), np.empty(5, np.int32)
    id_file.write_entries(2**31 + 5, np.array([7, 8], np.int32))  # a sparse file
    assert out[: id_file.read_entries(2**31 + 5, out)].tolist() == [7, 8]
    id_file.close()


@pytest.mark.parametrize("rank_count", [2, 7])
def test_shards_contain_every_line_once(path, tmp_path, rank_count):
    (tmp_path / "small").write_text("x y\nz")
    files = resolve_source([tmp_path / "small", path, tmp_path / "small"])
    shards = [select_shard(files, rank, rank_count, TextSettings()) for rank in range(rank_count)]
    lines = [line for shard in shards for line in read_unvalidated_corpus(shard)[1]]
    assert lines == [["x", "y"], ["z"], *LINES, ["x", "y"], ["z"]]
    sizes = [sum(file.size for file in shard) for shard in shards]
    assert max(sizes) < 1.01 * min(sizes)


def test_single_line_is_sharded_at_token_boundaries(tmp_path):
    tokens = [f"w{i}" for i in range(1000)]
    (tmp_path / "line").write_text(" ".join(tokens))
    files = split_into_chunks(tmp_path / "line", 8)
    shards = [select_shard(files, rank, 4, TextSettings()) for rank in range(4)]
    shard_lines = [read_unvalidated_corpus(shard)[1] for shard in shards]
    assert [token for (line,) in shard_lines for token in line] == tokens


class TestTokenLists:
    def test_result_matches_text_file(self, path):
        assert read_decoded_corpus(iter(LINES), min_count=2) == read_decoded_corpus(
            path, min_count=2
        )

    @given(st.lists(st.lists(st.text("ab \n\r\0\x1e\x1f\u3000語\udc80", max_size=3))))
    def test_tokens_are_not_split(self, lines):
        assert read_unvalidated_corpus(lines) == compute_expected_corpus(
            [list(filter(None, line)) for line in lines]
        )

    def test_line_can_be_any_iterable(self):
        lines = [("1", "2"), np.arange(9), (str(i) for i in range(8)), [np.int64(3), "x", 4], []]
        digits = list("012345678")
        assert read_decoded_corpus(lines) == compute_expected_corpus(
            [["1", "2"], digits, digits[:8], ["3", "x", "4"]]
        )

    def test_caller_can_reuse_line_list(self):
        def iter_lines():
            line = []
            for word in "abc":
                line[:] = [word, "x"]
                yield line

        assert read_decoded_corpus(iter_lines())[1] == [["a", "x"], ["b", "x"], ["c", "x"]]

    def test_iterator_is_consumed_on_calling_thread(self):
        database = sqlite3.connect(":memory:")  # raises on any other thread
        cursor = database.execute("select 'a', 'b' union select 'c', 'd'")
        assert read_decoded_corpus(cursor)[1] == [["a", "b"], ["c", "d"]]
        database.close()

    def test_lowercase_and_normalize_apply(self):
        lines = [["ＡB", "ΟΔΟΣ", "New York"], ["ab", "\x1fX"]]
        actual = read_decoded_corpus(lines, lowercase=True, normalize="nfkc")
        assert actual == compute_expected_corpus([["ab", "οδος", "new york"], ["ab", "\x1fx"]])

    @pytest.mark.parametrize(
        ("source", "message"),
        [
            (["the cat sat", "on the mat."], "list of tokens"),
            (["It cost 3.50", "or less"], "list of tokens"),
            ([["a", "b"], "the cat"], "list of tokens"),
            ([["a", None]], "string or a whole number, not None"),
            ([[b"a", b"b"]], "string or a whole number"),
            (42, "a path, paths or token lists"),
        ],
    )
    def test_invalid_source_raises_descriptive_error(self, source, message):
        with pytest.raises(CorpusError, match=message):
            read_decoded_corpus(source)

    def test_tokenizer_option_is_rejected(self):
        with pytest.raises(SettingError, match="split already"):
            read_decoded_corpus([["a", "b"]], tokenizer="words")

    def test_iterator_exception_propagates_without_leaking_threads(self):
        def iter_lines():
            yield from LINES * 4
            raise KeyError("mine")

        threads_before = threading.active_count()
        with pytest.raises(KeyError, match="mine"):
            read_decoded_corpus(iter_lines())
        assert threading.active_count() == threads_before
