"""The temporary directory of --group-by."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import fastw2v
from fastw2v.errors import CorpusError
from fastw2v.io.locks import create_temporary_directory

KILLED_OWNER_SCRIPT = """
import os
from fastw2v.io.locks import create_temporary_directory
with create_temporary_directory("temp") as directory:
    (directory / "spilled").touch()
    os.kill(os.getpid(), 9)
"""


def group_rows(temp_dir):
    Path("rows.csv").write_text("basket,item\n1,a\n1,b\n")
    fastw2v.phrases("rows.csv", "out", field="item", group_by="basket", temp_dir=temp_dir)


def test_next_run_removes_only_a_killed_owners_directory(workdir):
    Path("temp").mkdir()
    with create_temporary_directory("temp") as active:
        assert (
            subprocess.run([sys.executable, "-c", KILLED_OWNER_SCRIPT], timeout=120).returncode
            == -9
        )
        assert list(Path("temp").glob("*/spilled"))
        group_rows("temp")
        assert list(Path("temp").glob("*.tmp")) == [active]
    assert not os.listdir("temp")


def test_directory_name_that_is_not_utf8_is_a_clear_error(workdir):
    try:
        (directory := Path(os.fsdecode(b"caf\xe9"))).mkdir()
    except OSError:
        pytest.skip("the file system requires UTF-8 names")
    with pytest.raises(CorpusError, match=r"path is UTF-8.* --temp-dir"):
        group_rows(directory)
    assert not os.listdir(directory)
