"""Co-occurrence counts against a count of every pair in plain Python."""

import errno
import os
import tracemalloc
from collections import Counter
from contextlib import closing
from unittest.mock import patch

import numpy as np
import psutil
import pytest
from corpora import decode_corpus, generate_zipf_lines
from hypothesis import given
from hypothesis import strategies as st

from fastw2v.algorithms.glove.cooccurrence import (
    BufferSizes,
    count_cooccurrences,
    create_pair_codec,
)
from fastw2v.algorithms.glove.external_sort import ENTRY_DTYPE
from fastw2v.config.corpus import TextSettings, VocabularySettings
from fastw2v.corpus.reader import read_corpus
from fastw2v.errors import FileError


def encode_corpus(lines, min_count=1):
    return read_corpus(lines, TextSettings(), VocabularySettings(min_count=min_count))


def create_buffer_sizes(events_per_run, merge_fan_in, merge_batch_size):
    return BufferSizes(events_per_run, events_per_run // 4, merge_fan_in, merge_batch_size)


def count_entries(corpus, window, **options):
    with closing(count_cooccurrences(corpus, window, **options)) as counts:
        return counts.read(0, np.empty(len(counts), ENTRY_DTYPE))


def assert_counts_match_reference(corpus, window, buffer_sizes):
    expected = Counter()
    for line in decode_corpus(corpus)[1]:
        for index, word in enumerate(line):
            for distance, other in enumerate(line[index + 1 :][:window], 1):
                expected[word, other] += 1 / distance
                expected[other, word] += 1 / distance
    words, actual = corpus.vocabulary.words, {}
    entries = count_entries(corpus, window, buffer_sizes=buffer_sizes)
    assert (np.diff(entries["key"]) > 0).all()
    for key, count in entries.tolist():
        i, j = create_pair_codec(len(words)).decode_pair(key)
        actual[words[i], words[j]] = actual[words[j], words[i]] = count
    assert actual.keys() == expected.keys()
    np.testing.assert_allclose([actual[pair] for pair in expected], [*expected.values()], 1e-5)


@given(st.lists(st.lists(st.sampled_from("abcdefg"), max_size=20), max_size=6), st.integers(1, 25))
def test_counts_match_reference_with_many_sorted_runs(lines, window):
    with encode_corpus([*lines, ["a", "b"]]) as corpus:
        assert_counts_match_reference(corpus, window, create_buffer_sizes(40, 3, 8))


@pytest.mark.parametrize("has_small_buffers", [False, True])
@pytest.mark.parametrize("is_single_line", [False, True])
def test_windows_skip_rare_words_and_stop_at_line_ends(has_small_buffers, is_single_line):
    lines = generate_zipf_lines(8000)
    lines = [[word for line in lines for word in line]] if is_single_line else lines
    sizes = create_buffer_sizes(2000, 4, 1000) if has_small_buffers else BufferSizes()
    with encode_corpus(lines, min_count=2) as corpus:
        assert_counts_match_reference(corpus, 10, sizes)


def test_counts_are_independent_of_thread_count():
    sizes = create_buffer_sizes(5000, 8, 3000)
    with encode_corpus(generate_zipf_lines(20_000)) as corpus:
        one, many = (count_entries(corpus, 7, threads=n, buffer_sizes=sizes) for n in (1, 5))
    assert one.tobytes() == many.tobytes()


@given(st.integers(2, 2**31), st.data())
def test_pair_codec_round_trips(words, data):
    pair = data.draw(st.tuples(*[st.integers(0, words - 1)] * 2))
    codec = create_pair_codec(words)
    assert codec.decode_pair(codec.encode_pair(*pair)) == (max(pair), min(pair))
    assert codec.encode_pair(*pair) < 4 ** sum(codec)


def test_memory_and_open_files_are_independent_of_corpus_size():
    process, peaks, descriptor_counts = psutil.Process(), [], []

    def count_files(progress):
        descriptor_counts.append(process.num_fds())

    sizes = create_buffer_sizes(1 << 15, 4, 1 << 14)
    options = {"threads": 1, "progress": count_files, "buffer_sizes": sizes}
    for token_count in (100, 40_000, 400_000):  # the first only loads the kernels
        words = np.random.default_rng(0).integers(5000, size=token_count)
        with encode_corpus([words.astype(str).tolist()]) as corpus:
            initial_descriptor_count = process.num_fds()
            tracemalloc.start()
            with closing(count_cooccurrences(corpus, 10, **options)) as counts:
                peaks.append(tracemalloc.get_traced_memory()[1])
                size = len(counts) * ENTRY_DTYPE.itemsize
            tracemalloc.stop()
            assert process.num_fds() == initial_descriptor_count
    assert peaks[2] < 2 * peaks[1] and peaks[2] < size / 15
    assert max(descriptor_counts) < initial_descriptor_count + 20


def test_counting_reports_full_temp_dir(tmp_path):
    full = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    message = "co-occurrence counts in .*No space.*--temp-dir"
    with (
        encode_corpus(generate_zipf_lines(100)) as corpus,
        patch("os.pwrite", side_effect=full),
        pytest.raises(FileError, match=message),
    ):
        count_cooccurrences(corpus, 10, temp_dir=tmp_path)
    assert not os.listdir(tmp_path)
