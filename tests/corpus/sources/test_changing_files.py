"""Corpus files that change while they are read."""

import gzip
import os
import sys
from pathlib import Path

import pytest
from corpora import read_decoded_corpus

from fastw2v.config.corpus import TextSettings
from fastw2v.corpus.sources.files import resolve_source
from fastw2v.corpus.sources.text_files import TextFileReader
from fastw2v.errors import CorpusError

LINE = "猫 and dog\n".encode()
LINE_COUNT = 100_000  # several blocks
CORPUS = Path("corpus")


def write_corpus(content):
    CORPUS.write_bytes(content)
    os.utime(CORPUS, (1, 1))  # the clock may not tick before the change
    corpus_ctime = CORPUS.stat().st_ctime_ns
    Path("other").write_bytes(content.upper())
    while Path("other").stat().st_ctime_ns == corpus_ctime:
        os.utime("other", (1, 1))


CHANGES = {
    "emptied": lambda: os.truncate(CORPUS, 0),
    "a line shorter": lambda: os.truncate(CORPUS, CORPUS.stat().st_size - len(LINE)),
    "cut in a character": lambda: os.truncate(CORPUS, CORPUS.stat().st_size - len(LINE) + 1),
    "rewritten": lambda: CORPUS.write_bytes(CORPUS.read_bytes().upper()),
    "replaced": lambda: Path("other").replace(CORPUS),
    "rewritten longer": lambda: CORPUS.write_bytes(CORPUS.read_bytes().upper() * 2),
}


def read_during_change(change, source=CORPUS):
    blocks = iter(TextFileReader(resolve_source(source), TextSettings()))
    first_block = next(blocks)
    change()
    return first_block + "".join(blocks)


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize(
    "compress", [bytes, lambda text: gzip.compress(text, 0)], ids=["plain", "gz"]
)
def test_change_during_read_is_rejected(workdir, change, compress):
    write_corpus(compress(LINE * LINE_COUNT))
    with pytest.raises(CorpusError, match="corpus was cut short, rewritten or replaced"):
        read_during_change(CHANGES[change])


@pytest.mark.parametrize("change", list(CHANGES)[:-1])
@pytest.mark.parametrize("lines", [10, LINE_COUNT])
def test_change_between_listing_and_read_is_rejected(workdir, change, lines):
    write_corpus(LINE * lines)
    files = resolve_source(".")[:1]
    CHANGES[change]()
    with pytest.raises(CorpusError, match="corpus was cut short"):
        read_decoded_corpus(files)


def test_change_to_redirected_stdin_is_rejected(workdir, monkeypatch):
    write_corpus(LINE * LINE_COUNT)
    with CORPUS.open() as stream, pytest.raises(CorpusError, match="standard input was cut short"):
        monkeypatch.setattr(sys, "stdin", stream)
        read_during_change(CHANGES["emptied"], "-")


def append_line():
    with CORPUS.open("ab") as stream:
        stream.write(LINE)


@pytest.mark.parametrize(
    ("change", "appended_line_count"),
    [(append_line, 1), (CORPUS.unlink, 0), (lambda: CORPUS.chmod(0o400), 0)],
)
def test_append_unlink_and_chmod_are_accepted(workdir, change, appended_line_count):
    write_corpus(LINE * LINE_COUNT)
    assert read_during_change(change).encode() == LINE * (LINE_COUNT + appended_line_count)
