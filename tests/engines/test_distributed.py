"""Training on the ranks of real MPI jobs."""

import gzip
import json
import os
import pty
import re
import signal
import sys
import termios
import time
from contextlib import nullcontext, suppress
from pathlib import Path

import mpi_checks as on_ranks
import numpy as np
import psutil
import pytest
from conftest import COMMAND
from mpi_jobs import LOOPBACK_ENVIRONMENT, run_mpi_job, start_mpi_job

import fastw2v
from fastw2v.errors import SettingError
from fastw2v.system.launcher import CpuAffinity, reject_uncoordinated_ranks, warn_about_cpu_binding

TRAIN_COMMAND = [*COMMAND, "train", "--dim", 16, "--sample", 0, "--threads", 1]


def generate_topic_text(line_count):
    """Six topics of ten words, in sorted order, so that each rank's shard has different topics."""
    numbers = np.random.default_rng(0).integers(10, size=(6, line_count // 6, 10))
    return "".join(
        " ".join(f"{topic}{number}" for number in line) + "\n"
        for topic, part in zip("abcdef", numbers.tolist(), strict=True)
        for line in part
    )


def wait_for_file_and_get_last_rank(path, launcher):
    deadline = time.monotonic() + 300
    while not path.exists():
        assert launcher.poll() is None, launcher.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.002)
    processes = psutil.Process(launcher.pid).children(recursive=True)
    return max(processes, key=lambda process: process.environ().get("PMI_RANK", ""))


@pytest.fixture(scope="module")
def check_results(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ranks")
    (directory / "topics.txt").write_text(generate_topic_text(6000))
    (directory / "tiny.txt").write_text("a b\n")
    (directory / "listed.txt").write_text("w1 50\nw2 40\nabsent 30\n")
    # Each shard has more than one block of distinct words; many are frequent only in total.
    numbers = np.random.default_rng(0).integers(20_000, size=(3, 1000, 10)).tolist()
    (directory / "rare").mkdir()
    for name, part in zip("abc", numbers, strict=True):
        text = "".join(" ".join(f"{'é' * 90}{n}" for n in line) + "\n" for line in part)
        (directory / "rare" / name).write_text(text + "w1 w2\n" * 100 * "abc".index(name), "utf-8")
    (directory / "passed.json").write_text("[]")
    _, stderr = run_mpi_job(3, sys.executable, on_ranks.__file__, cwd=directory)
    return json.loads((directory / "passed.json").read_text()), stderr


@pytest.mark.parametrize("name", [check.__name__ for check in on_ranks.CHECKS])
def test_check_passes_on_three_ranks(check_results, name):
    passed, stderr = check_results
    assert name in passed, stderr


def test_uneven_and_empty_shards_produce_one_output_and_one_report(workdir):
    Path("big.gz").write_bytes(gzip.compress(generate_topic_text(6000).encode()))
    Path("small.txt").write_text("x y z\n" * 10)
    options = ["--distributed", "--epochs", 2, "--report", "report.json"]
    exit_code, stderr = run_mpi_job(3, *TRAIN_COMMAND, "big.gz", "small.txt", *options)
    assert exit_code == 0, stderr
    assert stderr.count("one of the 3 ranks has 100% of the corpus") == 1
    assert stderr.count("epoch 2 of 2") == stderr.count(".fastw2v: 63 words") == 1
    assert "left" not in stderr  # no bar without a terminal
    assert set(os.listdir()) == {
        "big.gz",
        "small.txt",
        "report.json",
        "vectors.bin",
        "vectors.bin.fastw2v",
    }
    report = json.loads(Path("report.json").read_text())
    assert report["corpus_tokens"] == 60_030
    assert [epoch["tokens"] for epoch in report["epochs"]] == [60_030, 60_030]
    assert report["settings"]["ranks"] == 3
    assert report["traffic"]["bytes_sent"] > 63 * 16 * 4
    assert fastw2v.load("vectors.bin").similar("c1", top=1)[0][0].startswith("c")


def test_ranks_synchronize_subword_vectors(workdir):
    Path("topics.txt").write_text(re.sub(r"([a-f])", r"\1\1\1", generate_topic_text(6000)))
    options = ["--distributed", "--subwords", "--checkpoint-every", 0.05]
    exit_code, stderr = run_mpi_job(2, *TRAIN_COMMAND, "topics.txt", *options)
    assert exit_code == 0, stderr
    vectors = fastw2v.load("vectors.bin")
    for topic in "abcdef":  # each rank has seen only half of them
        for word in (f"{topic * 3}1", f"{topic * 3}x"):
            assert {neighbor[0] for neighbor, _ in vectors.similar(word, 9)} == {topic}


def test_error_on_one_rank_ends_job_with_one_message(workdir):
    Path("a.txt").write_text(generate_topic_text(600))
    Path("b.txt").write_bytes(b"fine\ncaf\xe9 au lait\n")
    exit_code, stderr = run_mpi_job(2, *TRAIN_COMMAND, "a.txt", "b.txt", "--distributed")
    assert exit_code == 1
    assert "error: rank 1: b.txt, line 2: this is not utf-8" in stderr
    assert stderr.count("error:") == 1
    assert "Traceback" not in stderr
    assert not Path("vectors.bin").exists()


def test_resume_after_killed_rank_equals_uninterrupted_output(workdir):
    Path("corpus.txt").write_text(generate_topic_text(6000))
    command = [
        *TRAIN_COMMAND,
        "corpus.txt",
        "--distributed",
        "--checkpoint-every",
        0,
        "--epochs",
        4,
    ]
    with start_mpi_job(2, *command) as launcher:
        wait_for_file_and_get_last_rank(Path("vectors.bin.checkpoint"), launcher).kill()
        launcher.communicate(timeout=60)
    assert launcher.returncode != 0
    assert not Path("vectors.bin").exists()

    exit_code, stderr = run_mpi_job(1, *command, "--resume")
    assert exit_code == 1
    assert "trained on 2 ranks, not 1" in stderr
    exit_code, stderr = run_mpi_job(2, *command, "--resume")
    assert exit_code == 0, stderr
    assert stderr.count("resuming at") == 1
    assert not Path("vectors.bin.checkpoint").exists()
    assert run_mpi_job(2, *command, "-o", "unbroken.bin")[0] == 0
    assert Path("vectors.bin").read_bytes() == Path("unbroken.bin").read_bytes()


def test_sigterm_to_one_rank_stops_all_ranks_with_checkpoint(workdir):
    Path("corpus.txt").write_text(generate_topic_text(6000))
    options = ["--distributed", "--checkpoint-every", 0.1, "--epochs", 100_000]
    with start_mpi_job(2, *TRAIN_COMMAND, "corpus.txt", *options) as launcher:
        wait_for_file_and_get_last_rank(Path("vectors.bin.checkpoint"), launcher).terminate()
        _, stderr = launcher.communicate(timeout=60)
    assert launcher.returncode == 128 + signal.SIGTERM
    assert stderr.count("writing a checkpoint") == stderr.count("--resume") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="the launcher's terminal is found in /proc")
def test_progress_bar_is_written_to_launcher_terminal(workdir):
    Path("corpus.txt").write_text(generate_topic_text(600))
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (24, 100))
    with start_mpi_job(
        2, *TRAIN_COMMAND, "corpus.txt", "--distributed", stderr=slave_fd
    ) as launcher:
        os.close(slave_fd)
        output = b""
        with suppress(OSError), open(master_fd, "rb", buffering=0) as stream:  # noqa: PTH123
            while chunk := stream.read(4096):
                output += chunk
        assert launcher.wait(60) == 0
    assert output.count(b"training   0%|") == 1


def test_train_rejects_multiple_ranks_without_distributed_option(workdir):
    Path("corpus.txt").write_text(generate_topic_text(600))
    exit_code, stderr = run_mpi_job(2, *TRAIN_COMMAND, "corpus.txt")
    assert exit_code == 2
    assert "started as one of 2 ranks" in stderr
    assert "--distributed" in stderr
    assert not Path("vectors.bin").exists()


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
@pytest.mark.parametrize("command", ["train", "glove"])
def test_open_mpi_and_slurm_launchers_are_detected(invoke_cli, command, variable):
    result = invoke_cli(command, "corpus.txt", env={variable: "4"})
    assert result.exit_code == 2
    assert f"{variable}=1" in result.stderr


SRUN_SHELL_ENVIRONMENT = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PTY_PORT": "1", "SLURM_PROCID": "0"}


@pytest.mark.parametrize(
    ("variables", "expected_error"),
    [
        (SRUN_SHELL_ENVIRONMENT, None),
        (SRUN_SHELL_ENVIRONMENT | {"PMIX_RANK": "0"}, None),
        (SRUN_SHELL_ENVIRONMENT | {"PMI_SIZE": "4", "PMI_JOBID": "7.0"}, None),
        (SRUN_SHELL_ENVIRONMENT | {"PMI_SIZE": "2"}, "2 ranks.*PMI_SIZE=1"),
        (SRUN_SHELL_ENVIRONMENT | {"SLURM_PROCID": "3"}, "4 ranks.*SLURM_STEP_NUM_TASKS=1"),
        ({"PMIX_RANK": "2"}, "3 or more ranks.*PMIX_RANK=0"),
        ({"PMI_ID": "1"}, "2 or more ranks.*PMI_ID=0"),
        ({"PMIX_RANK": "2", "OMPI_COMM_WORLD_SIZE": "1"}, None),
    ],
)
def test_launch_detection_ignores_interactive_srun_shell(monkeypatch, variables, expected_error):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with (
        pytest.raises(SettingError, match=f"(?s){expected_error}")
        if expected_error
        else nullcontext()
    ):
        reject_uncoordinated_ranks()


@pytest.mark.parametrize(
    ("bindings", "thread_count", "expected_warning"),
    [
        ([("a", {0}), ("b", {0})], None, "rank 0 may use only 1 of its host's 4"),
        ([("a", {0, 1, 2, 3}), ("b", {0, 1})], 4, "rank 1 may use only 2 of its host's 4"),
        ([("a", {0}), ("b", {0})], 1, None),
        ([("a", {0, 1}), ("a", {2, 3})], None, None),
    ],
)
def test_binding_warning_names_rank_with_few_cores(
    caplog, bindings, thread_count, expected_warning
):
    warn_about_cpu_binding(
        [CpuAffinity(host, 4, frozenset(cores)) for host, cores in bindings], thread_count
    )
    assert len(caplog.messages) == bool(expected_warning)
    assert all(expected_warning in text and "--bind-to none" in text for text in caplog.messages)


def test_train_rejects_launcher_of_another_mpi(run_cli):
    result = run_cli(
        "train", "x", "--distributed", env=LOOPBACK_ENVIRONMENT | {"SLURM_STEP_NUM_TASKS": "4"}
    )
    assert result.returncode == 1
    assert "4 ranks were started, but MPI sees only one" in result.stderr


def test_mpi4py_is_required_only_with_distributed_option(run_cli):
    Path("corpus.txt").write_text(generate_topic_text(60))
    Path("mpi4py.py").write_text("raise ImportError('absent')")
    assert run_cli("train", "corpus.txt", env={"SLURM_NTASKS": "4"}).returncode == 0
    result = run_cli("train", "corpus.txt", "--distributed")
    assert result.returncode == 1
    assert 'pip install ".[mpi]"' in result.stderr
    assert len(result.stderr.splitlines()) == 2
