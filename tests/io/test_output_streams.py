"""Standard output receives all of a result or the command fails; a terminal gets no escapes."""

import io
import os
import pty
import resource
import subprocess
import sys
import tty
from pathlib import Path

import numpy as np
import pytest

import fastw2v
from fastw2v import Vectors
from fastw2v.io.outputs import open_output

WORDS = [f"word{index}" for index in range(900)]
VECTORS = Vectors(WORDS, np.random.default_rng(0).standard_normal((900, 4)))
CONTROL_WORD = "é\x1b[2J\x9b"
FILE_SIZE_LIMIT = 1024


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_SIZE_LIMIT, FILE_SIZE_LIMIT))


@pytest.mark.parametrize(
    "arguments",
    [
        ["-m", "fastw2v", "cluster", "-k", "3"],
        ["-m", "fastw2v", "similar", "word1", "--top", "800"],
        ["-m", "fastw2v", "tokenize", *WORDS],
        ["-m", "fastw2v", "embed", *WORDS],
        ["-c", "import fastw2v; fastw2v.load('vectors.bin').save('-', 'text')"],
    ],
    ids=["cluster", "similar", "tokenize", "embed", "save"],
)
def test_short_write_to_unbuffered_stdout_is_an_error(workdir, arguments):
    VECTORS.save("vectors.bin")
    with Path("out").open("wb") as output:
        result = subprocess.run(
            [sys.executable, "-B", "-u", *arguments],
            stdout=output,
            stderr=subprocess.PIPE,
            preexec_fn=limit_file_size,
            timeout=300,
        )
    assert result.returncode == 1 and b"File too large" in result.stderr


@pytest.fixture
def read_terminal(workdir, monkeypatch):
    """`read_terminal(write)` calls `write` with stdout on a terminal, and returns its text."""

    def read_terminal(write):
        controller, terminal = pty.openpty()
        tty.setraw(terminal)
        with io.FileIO(controller) as source, io.TextIOWrapper(io.FileIO(terminal, "w")) as stdout:
            with monkeypatch.context() as patch:
                patch.setattr(sys, "stdout", stdout)
                write()
            os.write(terminal, b"\0")
            return b"".join(iter(lambda: source.read(1), b"\0")).decode()

    return read_terminal


@pytest.mark.parametrize(
    "write",
    [
        lambda: fastw2v.walk([(CONTROL_WORD, "b")], "-", walks=1, walk_length=2),
        lambda: fastw2v.phrases([[CONTROL_WORD, "b"]], "-"),
        lambda: Vectors([CONTROL_WORD], [[0.5]]).save("-", "text"),
        lambda: fastw2v.train([[CONTROL_WORD, "b"]] * 9, save_vocab="-", threads=1, dim=4),
    ],
    ids=["walk", "phrases", "convert", "save-vocab"],
)
def test_control_characters_are_escaped_only_on_a_terminal(read_terminal, capfd, write):
    text = read_terminal(write)
    assert r"é\x1b[2J\x9b" in text and "\x1b" not in text and text.endswith("\n")
    write()
    assert CONTROL_WORD in capfd.readouterr().out


def test_terminal_escaping_spans_writes(read_terminal):
    def write():
        with open_output("-") as stream:
            for byte in "猫\t\x9b\n".encode() + b"\xe3":
                stream.write(bytes([byte]))

    assert read_terminal(write) == "猫\t\\x9b\n\\xe3"
