"""Interrupting, resuming and extending runs."""

import functools
import json
import os
import shlex
import signal
import zipfile
from pathlib import Path

import numpy as np
import pytest
from interruption import interrupt_training, wait_for_file
from planted import compute_purity, generate_grouped_lines, write_lines

import fastw2v
from fastw2v.errors import FormatError, Interrupted, SettingError, TrainingError

LINES = generate_grouped_lines(3000)
LONG_RUN_OPTIONS = {"threads": 1, "dim": 16, "epochs": 200}
ARGUMENTS = [word for name, value in LONG_RUN_OPTIONS.items() for word in (f"--{name}", value)]
DATA_DIRECTORY = Path(__file__).parents[1] / "data"


@pytest.fixture(scope="module")
def uninterrupted_matrix():
    return fastw2v.train(LINES, **LONG_RUN_OPTIONS).matrix


@pytest.fixture
def corpus(workdir):
    return write_lines(workdir / "corpus.txt", LINES).name


@pytest.fixture
def interrupted_checkpoint(corpus):
    with pytest.raises(Interrupted):
        fastw2v.train(corpus, "v.bin", progress=interrupt_training, **LONG_RUN_OPTIONS)
    return Path("v.bin.checkpoint")


def wait_for_training(process):
    while not process.stderr.readline().startswith(b"epoch"):
        assert process.poll() is None


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1])
def test_signal_saves_checkpoint_and_prints_resume_command(
    start_cli, run_cli, corpus, uninterrupted_matrix, signal_number
):
    # A shell starts background jobs with SIGINT ignored, and the child would inherit that.
    reset_handler = functools.partial(signal.signal, signal_number, signal.SIG_DFL)
    process = start_cli("train", corpus, *ARGUMENTS, preexec_fn=reset_handler)
    wait_for_training(process)
    process.send_signal(signal_number)
    assert process.wait() == 128 + signal_number
    assert sorted(os.listdir()) == ["corpus.txt", "vectors.bin.checkpoint"]
    command = shlex.split(process.stderr.read().decode().split("run: ")[-1])
    resumed = run_cli(*command[1:])
    assert command[0] == "fastw2v" and "resuming at" in resumed.stderr
    assert np.array_equal(fastw2v.load("vectors.bin").matrix, uninterrupted_matrix)
    assert sorted(os.listdir()) == ["corpus.txt", "vectors.bin", "vectors.bin.fastw2v"]


def test_killed_run_resumes_from_last_checkpoint(start_cli, run_cli, corpus, uninterrupted_matrix):
    command = ["train", corpus, *ARGUMENTS, "--checkpoint-every", 0, "--report", "r.json"]
    process = start_cli(*command)
    wait_for_file("vectors.bin.checkpoint", process)
    process.kill()
    process.wait()
    assert "resuming at" in run_cli(*command, "--resume").stderr
    assert np.array_equal(fastw2v.load("vectors.bin").matrix, uninterrupted_matrix)
    epochs = json.loads(Path("r.json").read_text())["epochs"]
    assert [epoch["tokens"] for epoch in epochs] == [sum(map(len, LINES))] * 200
    assert sorted(os.listdir()) == ["corpus.txt", "r.json", "vectors.bin", "vectors.bin.fastw2v"]


def test_checkpoint_stores_piped_corpus(start_cli, run_cli, corpus, uninterrupted_matrix):
    command = ["train", "-", *ARGUMENTS, "--checkpoint", "kept"]
    process = start_cli(*command)
    process.stdin.write(Path(corpus).read_bytes())
    process.stdin.close()
    wait_for_training(process)
    process.terminate()
    process.wait()
    assert "tokens" not in np.load("kept") and "tokens" in np.load("kept.tokens")
    assert Path("kept.tokens").stat().st_mode & 0o777 == 0o600
    assert "another corpus" in run_cli(*command, "--resume", input="a b\n" * 9).stderr
    assert run_cli(*command, "--resume", input="").returncode == 0
    assert np.array_equal(fastw2v.load("vectors.bin").matrix, uninterrupted_matrix)
    final_checkpoint = np.load("kept", allow_pickle=False)
    assert (
        np.array_equal(final_checkpoint["input"], uninterrupted_matrix)
        and not Path("kept.tokens").exists()
    )


def test_resume_ignores_checkpoint_in_corpus_directory(
    interrupted_checkpoint, uninterrupted_matrix
):
    assert np.array_equal(
        fastw2v.train(".", "v.bin", resume=True, **LONG_RUN_OPTIONS).matrix, uninterrupted_matrix
    )


def test_resume_accepts_different_thread_count(interrupted_checkpoint, corpus):
    vectors = fastw2v.train(corpus, "v.bin", resume=True, **LONG_RUN_OPTIONS | {"threads": 2})
    assert compute_purity(vectors.words, vectors.matrix) > 0.99


def test_checkpoint_rejects_changed_settings_changed_corpus_and_new_run(
    interrupted_checkpoint, corpus
):
    before = interrupted_checkpoint.read_bytes()
    with pytest.raises(TrainingError, match="--dim was 16, not 8; --lowercase was off, not on"):
        fastw2v.train(
            corpus, "v.bin", resume=True, **LONG_RUN_OPTIONS | {"dim": 8, "lowercase": True}
        )
    with pytest.raises(TrainingError, match="another corpus"):
        fastw2v.train(LINES[::-1], "v.bin", resume=True, **LONG_RUN_OPTIONS)
    with pytest.raises(TrainingError, match=r"unfinished run.*--resume"):
        fastw2v.train(corpus, "v.bin", force=True, **LONG_RUN_OPTIONS)
    assert interrupted_checkpoint.read_bytes() == before


@pytest.mark.parametrize("corrupt", [lambda b: b[:-999], lambda b: b[:-9999] + b"xy" + b[-9997:]])
def test_resume_rejects_corrupt_checkpoint(interrupted_checkpoint, corpus, corrupt):
    interrupted_checkpoint.write_bytes(corrupt(interrupted_checkpoint.read_bytes()))
    with pytest.raises(FormatError, match="truncated or corrupt"):
        fastw2v.train(corpus, "v.bin", resume=True, **LONG_RUN_OPTIONS)


def test_resume_rejects_newer_checkpoint_version(corpus):
    with zipfile.ZipFile("later", "w") as archive:
        archive.writestr("fastw2v-checkpoint.json", '{"version": 99}')
    with pytest.raises(FormatError, match="version 99; upgrade"):
        fastw2v.train(corpus, checkpoint="later", resume=True)


def test_version_1_checkpoint_resumes(workdir):
    """The file is an interrupted run on token lists, so it also stores the corpus."""
    Path("old").write_bytes((DATA_DIRECTORY / "version-1.checkpoint").read_bytes())
    options = {"dim": 8, "epochs": 20, "checkpoint": "old", "resume": True, "threads": 1}
    vectors = fastw2v.train([], **options)
    stored = np.load(DATA_DIRECTORY / "version-1.checkpoint")
    assert vectors.words == json.loads(stored["words.json"])
    assert 0.9 < compute_mean_cosine(vectors.matrix, stored["input"]) < 0.9999


def test_checkpoint_loads_as_exported_vectors(workdir):
    vectors = fastw2v.train(LINES, dim=8, export="sum", checkpoint="kept")
    assert np.array_equal(fastw2v.load("kept").matrix, vectors.matrix)


def compute_mean_cosine(first, second):
    """Return the mean cosine between rows with the same index."""
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return ((first * second).sum(axis=1) / norms).mean()


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize(
    "source, arch, loss",
    [
        ("old.bin", "skipgram", "negative"),
        ("old.checkpoint", "skipgram", "negative"),
        ("old.checkpoint", "cbow", "hierarchical"),
    ],
)
def test_init_adds_words_and_preserves_pretrained_neighbors(workdir, source, arch, loss, freeze):
    mode = {"arch": arch, "loss": loss}
    pretrained = fastw2v.train(LINES, "old.bin", dim=24, checkpoint="old.checkpoint", **mode)
    # The new corpus has half of the groups, each with additional words.
    text = generate_grouped_lines(1000, groups=5, size=25, seed=1)
    extended = fastw2v.train(text, init=source, freeze=freeze, epochs=10, **mode)
    assert set(extended.words) == set(pretrained.words) | {word for line in text for word in line}
    assert np.array_equal(extended[pretrained.words], pretrained.matrix) == freeze
    assert compute_purity(extended.words, extended.matrix) > 0.97
    assert compute_mean_cosine(pretrained.matrix, extended[pretrained.words]) > 0.85


def test_init_with_small_corpus_limits_output_vector_change(workdir):
    options = {"dim": 24, "threads": 1, "epochs": 10}
    pretrained = fastw2v.train(LINES, checkpoint="old", export="output", **options)
    dissimilar_lines = generate_grouped_lines(60, stray=1.0, seed=1)
    extended = fastw2v.train(dissimilar_lines, init="old", export="output", **options)
    relative_change = np.linalg.norm(
        extended[pretrained.words] - pretrained.matrix
    ) / np.linalg.norm(pretrained.matrix)
    assert 0 < relative_change < 0.1


@pytest.mark.parametrize("scale", [1, 50])
def test_warm_start_resumes_without_init_file(workdir, scale):
    pretrained = fastw2v.train(LINES, dim=16)
    fastw2v.Vectors(pretrained.words, pretrained.matrix * scale).save("old.bin")
    text, options = generate_grouped_lines(3000, groups=5, size=25), {"threads": 1, "epochs": 100}
    expected = fastw2v.train(text, init="old.bin", **options)
    with pytest.raises(Interrupted):
        fastw2v.train(text, "new.bin", init="old.bin", progress=interrupt_training, **options)
    Path("old.bin").unlink()
    resumed = fastw2v.train(text, "new.bin", init="old.bin", resume=True, **options)
    assert resumed.words == expected.words and np.array_equal(resumed.matrix, expected.matrix)


def test_init_rejects_non_finite_vectors_and_dim_mismatch(workdir):
    Path("old.txt").write_text("2 2\ng0w0 1 2\nb nan 1\n")
    with pytest.raises(FormatError, match=r"'b'.* not finite"):
        fastw2v.train(LINES, init="old.txt")
    Path("old.txt").write_text("1 2\ng0w0 1 2\n")
    with pytest.raises(SettingError, match=r"--dim is 3, but .* have 2"):
        fastw2v.train(LINES, init="old.txt", dim=3)
