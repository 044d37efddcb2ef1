import bz2
import gzip
import lzma
import os
import subprocess
import sys
import threading

import pytest

from fastw2v.errors import FileError
from fastw2v.io.inputs import open_input
from fastw2v.io.outputs import FileType, Output, lock_outputs, open_output

CONTENT = b"".join(b"line %d of the text\n" % number for number in range(5000))
SUFFIXES = [".gz", ".bz2", ".xz", ".zst"]
TEST_FILE_TYPE = FileType("test")


def write_output(path, content=CONTENT):
    with open_output(Output(path, TEST_FILE_TYPE)) as stream:
        stream.write(content)
    return path


def read_input(path):
    with open_input(path) as stream:
        return stream.read()


@pytest.mark.parametrize("suffix", ["", *SUFFIXES])
def test_compression_is_detected_from_content(tmp_path, suffix):
    path = write_output(tmp_path / f"a{suffix}").rename(tmp_path / "misnamed.gz")
    with open_input(path) as stream:
        assert stream.read() == CONTENT
        assert stream.bytes_read == stream.size == path.stat().st_size
        assert stream.compression == (suffix[1:] or None)


@pytest.mark.parametrize(("suffix", "module"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files_interoperate_with_standard_library(tmp_path, suffix, module):
    assert module.decompress(write_output(tmp_path / f"a{suffix}").read_bytes()) == CONTENT
    (tmp_path / "b").write_bytes(module.compress(b"one ") + module.compress(b"two"))
    assert read_input(tmp_path / "b") == b"one two"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_compressed_output_is_reproducible(tmp_path, suffix):
    first, second = write_output(tmp_path / f"a{suffix}"), write_output(tmp_path / f"b{suffix}")
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_open_input_rejects_truncated_archive(tmp_path, suffix):
    path = write_output(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(FileError, match=f"a{suffix} is cut off or corrupt"):
        read_input(path)


@pytest.mark.parametrize("content", [b"", b"a", b"BZh is how this text starts"])
def test_short_files_and_partial_magic_are_read_uncompressed(tmp_path, content):
    assert read_input(write_output(tmp_path / "a", content)) == content


def test_fifo_with_single_byte_writes_is_decompressed(tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")

    def write_single_bytes():
        with fifo.open("wb", buffering=0) as pipe:
            for byte in gzip.compress(b"slow text"):
                pipe.write(bytes([byte]))

    threading.Thread(target=write_single_bytes, daemon=True).start()
    assert read_input(fifo) == b"slow text"


def test_open_input_names_missing_file(tmp_path):
    with pytest.raises(FileError, match="absent: No such file"):
        read_input(tmp_path / "absent")


def test_failed_write_leaves_only_previous_file(tmp_path):
    path = write_output(tmp_path / "a")
    with pytest.raises(KeyboardInterrupt), open_output(Output(path, TEST_FILE_TYPE)) as stream:
        stream.write(b"half")
        raise KeyboardInterrupt
    assert path.read_bytes() == CONTENT
    assert list(tmp_path.iterdir()) == [path]


def test_replacement_preserves_symlink_and_permissions(tmp_path):
    target = write_output(tmp_path / "a")
    target.chmod(0o600)
    (tmp_path / "link").symlink_to(target)
    write_output(tmp_path / "link", b"new")
    assert (target.read_bytes(), target.stat().st_mode & 0o777) == (b"new", 0o600)


def test_unwritable_output_is_rejected_before_writing(tmp_path):
    corpus = write_output(tmp_path / "corpus")
    (tmp_path / "link").symlink_to(corpus)
    for path, cause in [
        (tmp_path / "link", "also an input"),
        (tmp_path, "directory"),
        (tmp_path / "no" / "folder", "No such file"),
    ]:
        with (
            pytest.raises(FileError, match=cause),
            lock_outputs(output := Output(path, TEST_FILE_TYPE)),
        ):
            output.check_writable([corpus])
    with lock_outputs(output := Output(tmp_path / "fine", TEST_FILE_TYPE)):
        output.check_writable([corpus])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "link"]


def test_commit_rechecks_target_before_rename(tmp_path):
    path = tmp_path / "a"
    with pytest.raises(FileError, match="--force"), open_output(path) as stream:
        stream.write(b"ours")
        path.write_text("theirs")
    assert path.read_text() == "theirs" and os.listdir(tmp_path) == ["a"]


def test_lock_excludes_second_writer_through_symlink(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")
    with lock_outputs(Output(tmp_path / "a", TEST_FILE_TYPE)):
        for name in ("a", "link"):
            with pytest.raises(FileError, match="another run is writing"):
                write_output(tmp_path / name)
    assert read_input(write_output(tmp_path / "link")) == CONTENT


def test_long_names_with_common_prefix_have_distinct_locks(tmp_path):
    one, other = (tmp_path / ("x" * 250 + end) for end in "ab")
    with open_output(one):
        write_output(other)
    assert sorted(tmp_path.iterdir()) == [one, other]


@pytest.mark.parametrize("unnamed", [True, False])
def test_next_write_removes_killed_writers_draft(workdir, unnamed):
    program = f"""
import os
from fastw2v.io.outputs import open_output
if not {unnamed}:
    vars(os).pop("O_TMPFILE", None)
with open_output("a") as stream:
    stream.write(bytes(100_000))
    stream.flush()
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    leftover_bytes = sum(path.stat().st_size for path in workdir.iterdir())
    assert (leftover_bytes < 1000) == (unnamed and hasattr(os, "O_TMPFILE"))
    write_output("a")
    assert os.listdir() == ["a"]
