"""`fastw2v train` and `fastw2v word2vec`, mostly as subprocesses."""

import gzip
import json
import os
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest
from peers import serialize_binary
from planted import compute_purity, generate_grouped_lines, write_lines

import fastw2v

SMALL_RUN_OPTIONS = ["--dim", 8, "--threads", 1, "--epochs", 2]


@pytest.fixture
def corpus(workdir):
    return write_lines(workdir / "corpus.txt", generate_grouped_lines(2000))


def test_train_writes_queryable_vectors_and_report(run_cli, corpus, workdir):
    trained = run_cli("train", "corpus.txt", "--report", "report.json")
    assert (trained.returncode, trained.stdout) == (0, "")
    summary = trained.stderr.splitlines()[-1]
    assert summary.startswith("vectors.bin and vectors.bin.fastw2v: 200 words x 100 from ")
    assert sorted(os.listdir(workdir)) == [
        "corpus.txt",
        "report.json",
        "vectors.bin",
        "vectors.bin.fastw2v",
    ]
    assert run_cli("similar", "g3w0", "-n", 1).stdout.split("\t")[1].startswith("g3w")
    assert (
        run_cli("analogy", "g1w0", "g2w0", "g1w1", "-n", 1).stdout.split("\t")[1].startswith("g2w")
    )
    vectors = fastw2v.load("vectors.bin")
    assert Path("vectors.bin").read_bytes() == serialize_binary(vectors.words, vectors.matrix)

    report = json.loads(Path("report.json").read_text())
    assert (report["vocab_size"], len(report["epochs"])) == (200, 16)
    assert report["corpus_tokens"] == len(corpus.read_text().split())
    assert report["settings"]["lr"] > 0 and set(report["seconds"]) >= {"read", "train", "write"}


def test_train_writes_identical_bytes_for_pipes_and_files(run_cli, corpus):
    assert run_cli("train", corpus, "-q", *SMALL_RUN_OPTIONS).returncode == 0
    compressed = gzip.compress(corpus.read_bytes())
    piped = run_cli("train", "-", "-o", "-", "-q", *SMALL_RUN_OPTIONS, input=compressed, text=False)
    assert (piped.stdout, piped.stderr) == (Path("vectors.bin").read_bytes(), b"")


def test_train_backs_up_previous_default_output(invoke_cli, corpus):
    invoke_cli("train", corpus, *SMALL_RUN_OPTIONS)
    first = Path("vectors.bin").read_bytes()
    invoke_cli("train", corpus, *SMALL_RUN_OPTIONS, "--seed", 2)
    assert Path("vectors.bin.bak").read_bytes() == first != Path("vectors.bin").read_bytes()


@pytest.mark.parametrize(
    "option, value",
    [("--dim", 0), ("--window", -1), ("--lr", "nan"), ("--threads", 0), ("--window", 10**9)],
)
def test_train_rejects_out_of_range_option(invoke_cli, corpus, option, value):
    result = invoke_cli("train", corpus, option, value)
    assert result.exit_code == 2 and f"{option} must be" in result.stderr
    assert " from " in result.stderr


@pytest.mark.parametrize(
    "arguments, expected_message",
    [
        (["-o", "corpus.txt"], "also an input"),
        (["--report", "corpus.txt"], "also an input"),
        (["--checkpoint", "notes.txt"], "not an unmodified checkpoint file"),
        (["-o", "notes.txt"], "--force"),
        (["-o", "missing/v.bin"], "cannot write"),
        (["-o", "v.bin", "--report", "v.bin"], "two outputs"),
    ],
)
def test_train_rejects_invalid_output_before_reading_corpus(
    invoke_cli, workdir, arguments, expected_message
):
    Path("corpus.txt").write_bytes(b"\xff not UTF-8, which only reading would find")
    Path("notes.txt").write_text("Dear diary\n")
    result = invoke_cli("train", "corpus.txt", *arguments)
    assert result.exit_code == 1 and expected_message in result.stderr
    assert Path("notes.txt").read_text() == "Dear diary\n"


def test_train_checks_disk_space_before_training(invoke_cli, corpus, monkeypatch):
    usage = type("Usage", (), {"total": 10**9, "free": 100_000})
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    result = invoke_cli("train", corpus, "--dim", 1000)
    assert result.exit_code == 1 and "needs 0.8 MB of disk" in result.stderr
    assert "epoch" not in result.stderr


def test_train_resumes_after_failed_output_write(run_cli, corpus):
    run_cli("train", corpus, "-o", "expected.txt", "--dim", 200, "--threads", 1)
    fastw2v.Vectors(["old"], [[0.5, 0.25]]).save("v.txt")
    command = ["train", corpus, "-o", "v.txt", "--dim", 200, "--threads", 1]
    # The limit admits the checkpoint's two float32 matrices, but not one matrix as text.
    limit = (400_000, 400_000)
    failed = run_cli(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit))
    assert failed.returncode == 1 and "--resume" in failed.stderr
    assert fastw2v.load("v.txt").words == ["old"]
    assert run_cli(*command, "--resume").returncode == 0
    assert Path("v.txt").read_bytes() == Path("expected.txt").read_bytes()


def test_compile_cache_is_reused_until_source_changes(run_cli, corpus, workdir):
    package = shutil.copytree(Path(fastw2v.__file__).parent, workdir / "copy" / "fastw2v")
    env = {"PYTHONPATH": str(package.parent), "FASTW2V_CACHE": str(workdir / "cache")}

    def run_training():
        result = run_cli(
            "train", corpus, "-o", "-", "--format", "text", *SMALL_RUN_OPTIONS, env=env
        )
        assert result.returncode == 0
        return "compiling" in result.stderr, result.stdout

    (compiled, first), second = run_training(), run_training()
    assert compiled and second == (False, first)
    callee = package / "sampling" / "noise.py"
    callee.write_text(callee.read_text() + "REUSE_COUNT = 3\n")
    # Training must still work with a read-only cache directory.
    (workdir / "cache").chmod(0o500)
    compiled, edited = run_training()
    assert compiled and edited != first


def test_phrases_runs_with_unusable_cache_directory(run_cli, workdir):
    Path("file").touch()
    result = run_cli(
        "phrases", "-", input="a b\n", env={"FASTW2V_CACHE": str(workdir / "file" / "x")}
    )
    assert (result.returncode, result.stdout) == (0, "a b\n")


def test_word2vec_flags_match_equivalent_train_options(invoke_cli, corpus):
    flags = ["-size", 8, "-threads", 1, "-iter", 2, "-size", 99, "-debug", 0]
    result = invoke_cli(
        "word2vec", "-train", corpus, "-output", "c.bin", *flags, "-save-vocab", "vocab"
    )
    assert (result.exit_code, result.stderr) == (0, "")
    assert Path("c.bin").read_text().startswith("201 8\n</s> ")
    assert Path("vocab").read_text().startswith("</s> 2000\n")
    expected = fastw2v.train(corpus, arch="cbow", lr=0.05, sample=1e-3, dim=8, threads=1, epochs=2)
    assert np.array_equal(fastw2v.load("c.bin").matrix[1:], expected.matrix)

    flags += ["-cbow", 0, "-hs", 1, "-binary", 1, "-read-vocab", "vocab"]
    assert invoke_cli("word2vec", "-train", corpus, "-output", "c.bin", *flags).exit_code == 0
    options = {"loss": "hierarchical+negative", "lr": 0.025, "sample": 1e-3}
    expected = fastw2v.train(corpus, **options, dim=8, threads=1, epochs=2)
    matrix = np.vstack([fastw2v.load("c.bin").matrix[:1], expected.matrix])
    assert Path("c.bin").read_bytes() == serialize_binary(["</s>", *expected.words], matrix)
    assert compute_purity(expected.words, expected.matrix) > 0.8


@pytest.mark.parametrize("sample", [2, -1])
def test_word2vec_sample_outside_0_to_1_keeps_every_token(invoke_cli, corpus, sample):
    flags = ["-train", corpus, "-size", 8, "-threads", 1, "-iter", 1, "-binary", 1]
    assert invoke_cli("word2vec", *flags, "-output", "actual", "-sample", sample).exit_code == 0
    assert invoke_cli("word2vec", *flags, "-output", "expected", "-sample", 0).exit_code == 0
    assert Path("actual").read_bytes() == Path("expected").read_bytes()


def test_word2vec_classes_writes_cluster_labels(invoke_cli, corpus):
    invoke_cli("word2vec", "-train", corpus, "-output", "classes", "-classes", 12, "-iter", 30)
    rows = [line.split(" ") for line in Path("classes").read_text().splitlines()]
    assert rows[0][0] == "</s>" and len(rows) == 201
    assert len({(word.split("w")[0], label) for word, label in rows[1:]}) <= 14


def test_word2vec_accepts_invalid_utf8_and_vocabulary_only_run(invoke_cli, workdir):
    Path("latin").write_bytes(b"caf\xe9 th\xe9 </s> caf\xe9 th\xe9\n" * 5)
    assert invoke_cli("word2vec", "-train", "latin", "-save-vocab", "vocab").exit_code == 0
    assert Path("vocab").read_bytes() == b"</s> 10\ncaf\xe9 10\nth\xe9 10\n"
    assert invoke_cli("word2vec", "-train", "latin", "-output", "v", "-sample", 0).exit_code == 0
    first_fields = [line.split()[0] for line in Path("v").read_bytes().splitlines()]
    assert first_fields == [b"3", b"</s>", b"caf\xe9", b"th\xe9"]
    assert invoke_cli("word2vec", "-train", "latin", "-output", "v", "-negative", 0).exit_code == 2
