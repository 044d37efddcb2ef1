"""Recovery from errors, signals and broken pipes: progress is saved, and no stray file remains."""

import io
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from interruption import wait_for_file
from mpi_jobs import run_mpi_job
from planted import generate_grouped_lines, write_lines

import fastw2v
from fastw2v.errors import FileError, FormatError, Interrupted, TrainingError
from fastw2v.formats.checkpoint import Checkpoint
from fastw2v.system.signals import STOP_SIGNALS

LINES = generate_grouped_lines(500)
OPTIONS = {"threads": 1, "dim": 8, "epochs": 3}
ARGUMENTS = [f"--{name}={value}" for name, value in OPTIONS.items()]


@pytest.fixture(scope="module")
def uninterrupted_matrix():
    return fastw2v.train(LINES, **OPTIONS).matrix


@pytest.fixture
def corpus(workdir):
    return write_lines(workdir / "corpus.txt", LINES).name


def interrupt_run(source, output="v.bin", error=KeyboardInterrupt, expected_error=None, **options):
    """Train until the progress callback raises `error`, and return the resulting exception."""

    def raise_error(update):
        if update.phase == "training" and update.done:
            raise error

    with pytest.raises(expected_error or error) as raised:
        fastw2v.train(source, output, progress=raise_error, **OPTIONS | options)
    return raised.value


def resume_run(source, output="v.bin", **options):
    """Resume, assert that training did not restart from job 0, and return the matrix."""
    updates = []
    vectors = fastw2v.train(
        source, output, resume=True, progress=updates.append, **OPTIONS | options
    )
    assert next(update for update in updates if update.phase == "training").done
    return vectors.matrix


@pytest.mark.parametrize("error", [ZeroDivisionError, SystemExit, OSError, RuntimeError])
def test_exception_in_progress_callback_saves_checkpoint(corpus, uninterrupted_matrix, error):
    interrupt_run(corpus, error=error)
    assert np.array_equal(resume_run(corpus), uninterrupted_matrix)
    assert sorted(os.listdir()) == ["corpus.txt", "v.bin", "v.bin.fastw2v"]


def test_resume_opens_checkpoint_once(corpus):
    interrupt_run(corpus, checkpoint="kept")
    with patch.object(
        Checkpoint, "__init__", autospec=True, side_effect=Checkpoint.__init__
    ) as spy:
        interrupt_run(corpus, checkpoint="kept", resume=True)
    assert spy.call_count == 1


def test_repeated_signal_does_not_abort_checkpoint(corpus, uninterrupted_matrix):
    program = f"""
import logging, signal, fastw2v
from fastw2v.system.signals import STOP_SIGNALS

class RepeatSignal(logging.Handler):
    def emit(self, record):  # just before the checkpoint is written
        signal.raise_signal(number)

logging.getLogger("fastw2v.training.checkpoints.manager").addHandler(RepeatSignal())
for number in STOP_SIGNALS:
    signal.signal(number, signal.SIG_DFL)
    progress = lambda p: p.phase == "training" and p.done and signal.raise_signal(number)
    try:
        fastw2v.train("corpus.txt", number.name, progress=progress, **{OPTIONS})
    except KeyboardInterrupt as interruption:
        assert interruption.signal == number
    assert signal.getsignal(number) == signal.SIG_DFL
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    for number in STOP_SIGNALS:
        assert np.array_equal(resume_run(corpus, number.name), uninterrupted_matrix)


def test_train_preserves_caller_signal_handler(corpus):
    received_signals = []
    previous = signal.signal(signal.SIGUSR1, lambda *_: received_signals.append(1))
    try:
        fastw2v.train(
            corpus, "v", progress=lambda _: signal.raise_signal(signal.SIGUSR1), **OPTIONS
        )
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert received_signals


@pytest.mark.parametrize("checkpoint_flags", [[], ["--checkpoint", "k.ck"]])
def test_broken_pipe_saves_checkpoint_silently(
    start_cli, invoke_cli, corpus, uninterrupted_matrix, checkpoint_flags
):
    command = ["train", corpus, "-o", "-", *ARGUMENTS, *checkpoint_flags]
    for _ in range(1 if checkpoint_flags else 2):  # as in running `| head` twice
        process = start_cli(*command, "-q")
        process.stdout.close()
        assert (process.wait(), process.stderr.read()) == (128 + signal.SIGPIPE, b"")
    result = invoke_cli(*command, "--resume")
    assert "resuming at 100%" in result.stderr
    assert uninterrupted_matrix[0].tobytes() in result.stdout_bytes
    assert sorted(os.listdir()) == ["corpus.txt", *checkpoint_flags[1:]]


def test_streamed_runs_use_separate_checkpoints(corpus, uninterrupted_matrix, capfdbinary):
    other = write_lines(Path("other.txt"), LINES[::-1])
    interrupt_run(other, "-"), interrupt_run(corpus, "-", seed=2), interrupt_run(corpus, "-")
    assert np.array_equal(resume_run(corpus, "-"), uninterrupted_matrix)
    resume_run(corpus, "-", seed=2), resume_run(other, "-")
    resume_arguments = [
        interrupt_run(lines, "-", expected_error=Interrupted).resume_arguments
        for lines in (LINES[::-1], LINES)
    ]
    with pytest.raises(TrainingError, match="several runs"):
        resume_run([], "-")
    assert np.array_equal(
        resume_run([], "-", checkpoint=resume_arguments[1][-1]), uninterrupted_matrix
    )
    resume_run([], "-")
    assert sorted(os.listdir()) == ["corpus.txt", "other.txt"]


def test_streamed_run_resumes_from_version_1_checkpoint(workdir, capfdbinary):
    fixture = Path(__file__).parents[1] / "data" / "version-1.checkpoint"
    Path("fastw2v.checkpoint").write_bytes(fixture.read_bytes())
    interrupt_run([], "-", epochs=20, resume=True)
    resume_run([], "-", epochs=20)
    assert os.listdir() == []


def test_resume_waits_for_delayed_stdin_and_verifies_it(start_cli, workdir):
    interrupt_run(LINES)
    process = start_cli("train", "-", "-o", "v.bin", "--resume", *ARGUMENTS)
    wait_for_file(".v.bin.checkpoint.lock", process)
    with pytest.raises(subprocess.TimeoutExpired):  # it must not fall back to the token file
        process.wait(timeout=2.5)
    assert b"another corpus" in process.communicate(b"a b\n" * 9)[1]


def test_resume_verifies_named_pipe_unless_empty(workdir, uninterrupted_matrix):
    interrupt_run(LINES)
    os.mkfifo("pipe")
    with subprocess.Popen(["sh", "-c", "yes a b | head -9 > pipe"]):  # noqa: SIM117
        with pytest.raises(TrainingError, match="another corpus"):
            resume_run("pipe")
    with subprocess.Popen(["sh", "-c", ": > pipe"]):
        assert np.array_equal(resume_run("pipe"), uninterrupted_matrix)


def rewrite_header(path, modify_header):
    original = io.BytesIO(Path(path).read_bytes())
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            content = source.read(name)
            if name == "fastw2v-checkpoint.json":
                modify_header(header := json.loads(content))
                content = json.dumps(header)
            target.writestr(name, content)


@pytest.mark.parametrize("resume_options", [{}, {"resume": True}])
def test_divergence_removes_checkpoint(corpus, uninterrupted_matrix, resume_options):
    def set_divergent_learning_rate(header):
        header["done"], header["epochs"] = 0, []
        header["settings"]["lr"] = header["chosen"]["lr"] = header["schedule"]["rate"] = 1000.0

    interrupt_run(corpus)
    rewrite_header("v.bin.checkpoint", set_divergent_learning_rate)
    with pytest.raises(TrainingError, match="lower --lr"):
        fastw2v.train(corpus, "v.bin", resume=True, lr=1000, **OPTIONS)
    assert np.array_equal(
        fastw2v.train(corpus, "v.bin", **resume_options, **OPTIONS).matrix, uninterrupted_matrix
    )


def test_resume_assumes_default_for_missing_setting(corpus, uninterrupted_matrix):
    interrupt_run(corpus)
    rewrite_header("v.bin.checkpoint", lambda header: header["settings"].pop("negative"))
    with pytest.raises(TrainingError, match="--negative was 5, not 2"):
        resume_run(corpus, negative=2)
    assert np.array_equal(resume_run(corpus), uninterrupted_matrix)


def test_token_file_is_written_once(workdir):
    modification_times = set()

    def record_modification_time(_):
        if Path("v.checkpoint").exists():
            modification_times.add(Path("v.checkpoint.tokens").stat().st_mtime_ns)

    fastw2v.train(
        LINES,
        "v",
        checkpoint_every=0,
        progress=record_modification_time,
        **OPTIONS | {"epochs": 2000},
    )
    assert len(modification_times) == 1 and sorted(os.listdir()) == ["v", "v.fastw2v"]


def test_disk_space_check_includes_token_file(corpus, monkeypatch):
    usage = type("Usage", (), {"total": 10**9, "free": 4 * sum(map(len, LINES))})
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    fastw2v.train(corpus, "v", **OPTIONS)
    with pytest.raises(FileError, match="of disk"):
        fastw2v.train(LINES, "v", **OPTIONS)


def test_finished_checkpoint_is_preserved_until_next_run_completes(corpus):
    fastw2v.train(LINES[::-1], checkpoint="m.ck", **OPTIONS)
    previous, options = Path("m.ck").read_bytes(), {"init": "m.ck", "checkpoint": "m.ck"}
    expected = fastw2v.train(corpus, init="m.ck", **OPTIONS).matrix
    interrupt_run(corpus, None, **options)
    assert Path("m.ck").read_bytes() == previous
    with pytest.raises(TrainingError, match="unfinished run"):
        fastw2v.train(corpus, **options, **OPTIONS)
    assert np.array_equal(resume_run(corpus, None, **options), expected)
    assert sorted(os.listdir()) == ["corpus.txt", "m.ck"] and Path("m.ck").read_bytes() != previous


@pytest.mark.parametrize("checkpoint_path", [None, "out/kept"])
def test_fallback_checkpoint_is_removed_after_resume(
    workdir, monkeypatch, uninterrupted_matrix, checkpoint_path
):
    def raise_no_home():
        raise RuntimeError("Could not determine home directory.")

    def remove_output_directory(update):
        if update.phase == "training" and update.done and Path("out").exists():
            Path("out").rename("moved")

    Path("out").mkdir(), Path("fallback").mkdir()
    monkeypatch.setattr(Path, "home", raise_no_home)
    monkeypatch.setattr(tempfile, "tempdir", str(workdir / "fallback"))
    interrupt_run(LINES, "out/v", checkpoint=checkpoint_path)
    with pytest.raises(FileError, match="weights are safe") as raised:
        fastw2v.train(
            LINES,
            "out/v",
            checkpoint=checkpoint_path,
            resume=True,
            progress=remove_output_directory,
            **OPTIONS,
        )
    Path("moved").rename("out")
    fallback_path = shlex.split(str(raised.value).split("again with")[1])[-1]
    assert np.array_equal(resume_run([], "out/v", checkpoint=fallback_path), uninterrupted_matrix)
    assert os.listdir("fallback") == []
    names = {name for name in os.listdir("out") if "lock" not in name}
    assert names == {"v", "v.fastw2v"} | ({"kept"} if checkpoint_path else set())


def test_resume_excludes_run_outputs_from_corpus_directory(corpus, uninterrupted_matrix):
    interrupt_run(".", save_vocab="vocab", checkpoint="state")
    assert np.array_equal(
        resume_run(".", save_vocab="vocab", checkpoint="state"), uninterrupted_matrix
    )


def test_distributed_run_saves_on_exception_and_resumes(corpus):
    program = f"""
import os, numpy, pytest, fastw2v
from mpi4py import MPI

def raise_error(state):
    if state.phase == "training" and state.done:
        raise ZeroDivisionError

options = {OPTIONS} | {{"distributed": True}}
expected = fastw2v.train(".", **options).matrix
with pytest.raises((ZeroDivisionError, fastw2v.Error)):
    fastw2v.train(".", "v", progress=raise_error, **options)
assert os.path.exists("v.checkpoint")
assert numpy.array_equal(fastw2v.train(".", "v", resume=True, **options).matrix, expected)
with pytest.raises(fastw2v.Error, match="diverged"):
    fastw2v.train("corpus.txt", "v", lr=50, checkpoint_every=0, **options)
"""
    code, errors = run_mpi_job(2, sys.executable, "-c", program)
    assert code == 0 and "from the beginning" not in errors, errors
    assert sorted(os.listdir()) == ["corpus.txt", "v", "v.fastw2v"]


def test_bit_flip_in_zip_directory_never_changes_content_silently(corpus):
    def read_content(path):
        with Checkpoint(path) as checkpoint:
            names = [name for name in ("earlier_counts", "counts") if checkpoint.has_array(name)]
            arrays = [checkpoint.read_array(name).tobytes() for name in (*names, "input", "output")]
            return checkpoint.header, checkpoint.read_vocabulary().words, arrays

    fastw2v.train(corpus, "old", **OPTIONS)
    fastw2v.train(corpus, init="old", checkpoint="intact", **OPTIONS)
    data, expected = Path("intact").read_bytes(), read_content("intact")
    for offset in range(data.rindex(b"fastw2v-checkpoint.json") - 46, len(data)):
        for bit in (0, 3, 6):
            flipped = bytes([data[offset] ^ 1 << bit])
            Path("bad").write_bytes(data[:offset] + flipped + data[offset + 1 :])
            try:
                assert read_content("bad") == expected
            except FormatError as error:
                assert "corrupt" in str(error)
