"""--deterministic: identical output for any scheduling, and the quality of one thread."""

import json

import numpy as np
import pytest
from planted import build_model, compute_purity, generate_grouped_lines

import fastw2v
from fastw2v.engines.deterministic.engine import DeterministicEngine
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.errors import DivergedError, Interrupted
from fastw2v.training.trainer import Trainer

LINES = generate_grouped_lines(3000)
OPTIONS = {"seed": 5, "threads": 6, "dim": 24, "epochs": 30}


def call_with_core_count(core_count, train, *arguments, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fastw2v.engines.deterministic.engine.count_usable_cores", lambda: core_count)
        return train(*arguments, **options)


@pytest.mark.parametrize(
    "train, options",
    [
        (fastw2v.train, {}),
        (fastw2v.train, {"arch": "cbow", "loss": "hierarchical"}),
        (fastw2v.train, {"arch": "cbow", "loss": "softmax", "window": 2}),
        (fastw2v.glove, {}),
    ],
)
def test_output_is_identical_for_any_core_count(train, options, tmp_path):
    lines = LINES if train is fastw2v.train else generate_grouped_lines(8000, size=100)
    options = OPTIONS | options | {"report": tmp_path / "r.json"}
    first, *others = (
        call_with_core_count(core_count, train, lines, **options) for core_count in (1, 2, 5)
    )
    assert all(first.matrix.tobytes() == other.matrix.tobytes() for other in others)
    assert json.loads((tmp_path / "r.json").read_text())["settings"]["threads"] == 6
    assert compute_purity(first.words, first.matrix) > 0.95


@pytest.mark.parametrize("thread_count, loss", [(2, "negative"), (3, "hierarchical+negative")])
def test_output_is_identical_for_any_stop_interval(thread_count, loss):
    lines = generate_grouped_lines(4000, groups=200, size=50)

    def train_matrices(core_count, rounds_per_call):
        model = build_model(lines, dim=8, epochs=20, loss=loss, seed=3)
        engine = DeterministicEngine(model, thread_count, core_count)
        trainer, job_count = Trainer(model, engine), model.state.schedule.job_count
        assert engine.jobs_per_round >= 8  # several rounds
        for stop in [*range(0, job_count, rounds_per_call * engine.jobs_per_round), job_count]:
            trainer.run_jobs(stop)
        return b"".join(matrix.tobytes() for matrix in model.state.matrices.values())

    assert train_matrices(1, 1000) == train_matrices(2, 1) == train_matrices(5, 7)


def test_warm_start_is_reproducible_and_keeps_frozen_vectors(tmp_path):
    old = fastw2v.train(LINES, tmp_path / "old.bin", dim=24)
    text = generate_grouped_lines(3000, size=25)
    options = {"init": tmp_path / "old.bin", "freeze": True}
    first, second = (
        call_with_core_count(core_count, fastw2v.train, text, **OPTIONS, **options)
        for core_count in (1, 3)
    )
    assert first.matrix.tobytes() == second.matrix.tobytes()
    assert np.array_equal(first[old.words], old.matrix)
    assert compute_purity(first.words, first.matrix) > 0.95


def test_resumed_output_equals_uninterrupted_output(tmp_path):
    def interrupt(progress):
        if progress.phase == "training" and progress.done:
            raise KeyboardInterrupt

    options, output = OPTIONS | {"epochs": 400, "dim": 12}, tmp_path / "v.bin"
    with pytest.raises(Interrupted):
        fastw2v.train(LINES, output, progress=interrupt, **options)
    resumed = fastw2v.train(LINES, output, resume=True, checkpoint_every=0, **options)
    assert resumed.matrix.tobytes() == fastw2v.train(LINES, **options).matrix.tobytes()


@pytest.mark.parametrize(
    "options, is_deterministic",
    [
        ([], False),
        (["--seed", 1], True),
        (["--deterministic"], True),
        (["--seed", 1, "--no-deterministic"], False),
    ],
)
def test_seed_option_selects_deterministic_engine(
    invoke_cli, monkeypatch, options, is_deterministic
):
    calls = []
    monkeypatch.setattr(
        "fastw2v.engines.deterministic.engine.DeterministicEngine",
        lambda *arguments: calls.append(arguments) or DeterministicEngine(*arguments),
    )
    text = "".join(" ".join(line) + "\n" for line in LINES)
    result = invoke_cli(
        "train", "-", "--threads", 2, "--dim", 4, "--epochs", 10, *options, input=text
    )
    assert result.exit_code == 0 and bool(calls) == is_deterministic


def compute_final_loss(engine_class, thread_count, **settings):
    model = build_model(generate_grouped_lines(20_000), dim=16, epochs=5, **settings)
    model.max_threads = thread_count
    Trainer(model, engine_class(model, thread_count)).run_jobs(model.state.schedule.job_count)
    assert compute_purity(model.corpus.vocabulary.words, model.state.matrices["input"]) > 0.99
    return model.state.epochs[-1].training_loss


@pytest.mark.parametrize("arch, loss", [("skipgram", "negative"), ("cbow", "hierarchical")])
def test_many_workers_reach_single_thread_loss(arch, loss):
    baseline_loss = compute_final_loss(HogwildEngine, 1, arch=arch, loss=loss)
    for thread_count in (2, 4, 16, 64):
        final_loss = compute_final_loss(DeterministicEngine, thread_count, arch=arch, loss=loss)
        assert final_loss < 1.02 * baseline_loss


def test_training_diverges_when_deltas_are_summed_without_damping(monkeypatch):
    """The control for the previous test: its 64 workers do need the merge rule."""
    monkeypatch.setattr("fastw2v.engines.merge.DAMPING", 0.0)
    monkeypatch.setattr("fastw2v.engines.merge.MAX_AMPLIFICATION", 1e9)
    monkeypatch.setattr("fastw2v.engines.principal_axes.MAX_SAMPLE_ROWS", 0)
    with pytest.raises(DivergedError, match="training diverged in epoch"):
        compute_final_loss(DeterministicEngine, 64)
