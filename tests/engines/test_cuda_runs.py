"""`--device cuda` end to end: options, errors, checkpoints and the report."""

import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from planted import compute_purity, generate_grouped_lines, write_lines

import fastw2v
from fastw2v.errors import DivergedError, SettingError, TrainingError

LINES = generate_grouped_lines(60, groups=2, size=4, stray=0)
OPTIONS = {"dim": 8, "window": 1, "negative": 2, "sample": 0, "lr": 0.05, "epochs": 3}


@pytest.fixture
def corpus(device, workdir, monkeypatch):
    """A corpus file. Runs with `device="cuda"` get the `device` fixture."""
    monkeypatch.setattr("fastw2v.training.gpu.Device", lambda: device)
    return write_lines(workdir / "corpus.txt", LINES)


def test_command_writes_vectors_and_report(corpus, device, invoke_cli):
    flags = [f"--{name}={value}" for name, value in OPTIONS.items()]
    result = invoke_cli(
        "train", corpus, "--device", "cuda", "--report", "report.json", "--seed=1", *flags
    )
    assert result.exit_code == 0 and "--seed fixes the random choices but not" in result.stderr
    vectors = fastw2v.load("vectors.bin")
    assert compute_purity(vectors.words, vectors.matrix, top=3) == 1
    report = json.loads((corpus.parent / "report.json").read_text())
    assert report["device"] == device.name
    expected = fastw2v.train(corpus, threads=1, **OPTIONS).info.losses
    assert report["epochs"][-1]["loss"] == pytest.approx(expected[-1], rel=0.1)


def interrupt_after_first_epoch(progress):
    if progress.phase == "training" and progress.done >= progress.total // 3:
        raise KeyboardInterrupt


@pytest.mark.parametrize("first, second", [("cuda", "cpu"), ("cpu", "cuda")])
def test_checkpoint_resumes_on_another_device(corpus, first, second):
    with pytest.raises(KeyboardInterrupt):
        fastw2v.train(
            corpus, "v.bin", device=first, progress=interrupt_after_first_epoch, **OPTIONS
        )
    saved = fastw2v.load("v.bin.checkpoint")
    assert len(saved.info.losses) < 3 and compute_purity(saved.words, saved.matrix, top=3) == 1
    vectors = fastw2v.train(corpus, "v.bin", device=second, resume=True, **OPTIONS)
    assert len(vectors.info.losses) == 3 and vectors.info.losses[0] == saved.info.losses[0]
    assert compute_purity(vectors.words, vectors.matrix, top=3) == 1


def test_freeze_keeps_pretrained_vectors_and_trains_new_words(corpus):
    old = fastw2v.train([[w for w in line if w[-1] != "3"] for line in LINES], "old.bin", **OPTIONS)
    new = fastw2v.train(corpus, device="cuda", init="old.bin", freeze=True, **OPTIONS)
    assert np.array_equal(new[old.words], old.matrix)
    assert len(new) == 8 and compute_purity(new.words, new.matrix, top=3) == 1


def test_divergence_is_reported_and_nothing_is_written(corpus):
    with pytest.raises(DivergedError, match="lower --lr"):
        fastw2v.train(corpus, "v.bin", device="cuda", **OPTIONS | {"lr": 1000})
    assert not list(corpus.parent.glob("v.bin*"))


def test_train_rejects_subwords_inherited_from_init(corpus):
    fastw2v.train(corpus, "old.bin", subwords=True, **OPTIONS)
    with pytest.raises(SettingError, match="--device cuda does not support --subwords"):
        fastw2v.train(corpus, device="cuda", init="old.bin")


@pytest.mark.parametrize(
    "options, name",
    [
        ({"loss": "hierarchical"}, "--loss hierarchical"),
        ({"loss": "nce"}, "--loss nce"),
        ({"subwords": True}, "--subwords"),
        ({"distributed": True}, "--distributed"),
        ({"deterministic": True}, "--deterministic"),
        ({"dim": 1025}, "--dim 1025"),
    ],
)
def test_train_rejects_unsupported_option_before_reading_corpus(options, name):
    with pytest.raises(SettingError, match=f"--device cuda does not support {name}"):
        fastw2v.train("missing.txt", device="cuda", **options)


def test_missing_gpu_or_driver_prints_one_line_error(run_cli):
    result = run_cli("train", "-", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "--device cuda" in line and "install" in line


def test_missing_extra_error_names_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "numba_cuda_mlir", None)
    with pytest.raises(TrainingError, match=r'pip install "\.\[cuda\]"'):
        fastw2v.train(LINES, device="cuda")


@pytest.mark.parametrize(
    "version, message", [(12_040, "the driver has 12; install"), (13_000, "no usable NVIDIA GPU")]
)
def test_error_distinguishes_old_driver_from_missing_gpu(monkeypatch, version, message):
    driver = pytest.importorskip("cuda.bindings.driver")
    stub = SimpleNamespace(
        cuDriverGetVersion=lambda: (driver.CUresult.CUDA_SUCCESS, version),
        cuInit=lambda _: (driver.CUresult.CUDA_ERROR_NO_DEVICE,),
    )
    monkeypatch.setattr("cuda.bindings.driver", stub)
    with pytest.raises(TrainingError, match=message):
        fastw2v.train(LINES, device="cuda")
