"""Warnings about a corpus that is probably tokenized with the wrong options."""

from pathlib import Path

import pytest

import fastw2v

OPTIONS = {"dim": 4, "epochs": 1, "threads": 1}
CASES = [
    ("reviews.csv", "1,the cat sat on it\n", "--field NAME"),
    ("edges.txt", "a b\nb c\n", "train --graph"),
    ("novel.txt", "Well, the cat sat. It purred, too.\n", "--tokenizer words"),
]


@pytest.mark.parametrize(("name", "lines", "suggestion"), CASES)
def test_suggestion_is_logged_as_warning_and_printed_last(
    invoke_cli, caplog, name, lines, suggestion
):
    Path(name).write_text(lines * 20)
    fastw2v.train(name, **OPTIONS)
    assert [r.levelname for r in caplog.records if suggestion in r.getMessage()] == ["WARNING"]
    arguments = ["train", name, "--dim", 4, "--epochs", 1, "--threads", 1]
    last_line = invoke_cli(*arguments).stderr.splitlines()[-1]
    assert last_line.startswith("warning: ") and suggestion in last_line
    assert invoke_cli(*arguments, "--quiet").stderr == f"{last_line}\n"
    assert invoke_cli(*arguments, "--quiet", "--tokenizer", "whitespace").stderr == ""
