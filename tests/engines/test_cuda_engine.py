"""What the GPU engine must do besides the contract: windows, noise, streaming and --init."""

import numpy as np
import pytest
from planted import build_model, generate_grouped_lines

from fastw2v.engines.cuda.engine import CudaEngine
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.errors import TrainingError
from fastw2v.sampling.noise import compute_noise_distribution
from fastw2v.training.trainer import Trainer

LINES = generate_grouped_lines(200, groups=3, size=4, lengths=(1, 20))
ONE_LINE = [[word for line in LINES for word in line]]


def make_model(lines, **settings):
    """Both matrices are random, so that every score and gradient differs."""
    model, rng = build_model(lines, dim=8, **settings), np.random.default_rng(0)
    for matrix in model.state.matrices.values():
        matrix[:] = rng.uniform(-0.5, 0.5, matrix.shape)
    return model


def train_first_epoch(engine_class, model, *arguments, **options):
    """Return the engine and the change of each matrix."""
    state = model.state
    before = {name: matrix.copy() for name, matrix in state.matrices.items()}
    engine = engine_class(model, *arguments, **options)
    Trainer(model, engine).run_jobs(state.schedule.chunk_count)
    return engine, {name: state.matrices[name] - before[name] for name in before}


def assert_same_as_cpu(device, create_model, **options):
    """The settings must make every negative the same word, and the rate low."""
    cpu_model, gpu_model = create_model(), create_model()
    _, expected = train_first_epoch(HogwildEngine, cpu_model, 1)
    engine, actual = train_first_epoch(CudaEngine, gpu_model, device, **options)
    for name, change in expected.items():
        np.testing.assert_allclose(actual[name], change, atol=0.02 * np.abs(change).max())
    cpu_epoch, gpu_epoch = cpu_model.state.epochs[0], gpu_model.state.epochs[0]
    assert (gpu_epoch.tokens, gpu_epoch.predictions) == (cpu_epoch.tokens, cpu_epoch.predictions)
    assert gpu_epoch.training_loss == pytest.approx(cpu_epoch.training_loss, rel=2e-3)
    return engine, actual


def add_noise_word(lines):
    return [*lines, *[["z"]] * 1500]


EXACT_SETTINGS = {"noise_exponent": 10, "negative": 1, "lr": 2e-5, "epochs": 10**6}


@pytest.mark.parametrize("lines", [LINES, ONE_LINE], ids=["short lines", "one line"])
def test_subsampled_windows_match_cpu_in_every_job(device, lines):
    model = make_model(lines, sample=0.001, window=3, seed=2**63 - 1, epochs=3)
    assert model.state.schedule.chunk_count > 1
    expected = model.state.schedule.create_job_table(0, model.state.schedule.job_count)
    actual = expected.copy()
    HogwildEngine(model, 1).run_job_table(expected)
    CudaEngine(model, device).run_job_table(actual)
    columns = ["tokens", "predictions", "done"]
    assert actual[columns].tolist() == expected[columns].tolist()


def test_long_line_weights_match_cpu(device):
    lines = add_noise_word(generate_grouped_lines(4, groups=5, size=20, lengths=(2, 40), seed=3))
    assert max(map(len, lines)) > 32
    assert_same_as_cpu(
        device, lambda: make_model(lines, window_mode="line", sample=0, **EXACT_SETTINGS)
    )


@pytest.mark.parametrize("has_earlier_outputs", [False, True])
@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_pretrained_row_scaling_and_damping_match_cpu(device, arch, has_earlier_outputs):
    lines = add_noise_word([[f"w{index}" for index in range(start, 30)] for start in (0, 10)])

    def create_model():
        model = make_model(lines, arch=arch, sample=0, **EXACT_SETTINGS | {"lr": 1e-3})
        model.update_scale = np.resize(np.float32([1, 0, 0.3]), 31)
        model.state.has_pretrained_outputs = has_earlier_outputs
        model.state.input_scales = (
            None if has_earlier_outputs else np.linspace(0.2, 1, 31, dtype="f4")
        )
        return model

    _, changes = assert_same_as_cpu(device, create_model)
    assert not changes["input"][1::3].any()
    assert changes["output"][1::3].any() != has_earlier_outputs


def test_negatives_follow_the_noise_distribution(device):
    """With equal inputs and zero outputs, an output row moves by its centers less its negatives."""
    lines = [[f"w{word}", f"w{word}"] for word in range(8) for _ in range(3 + word**2 * 4)]
    model = build_model(lines, arch="cbow", dim=1, negative=7, sample=0, lr=1e-6, epochs=10**6)
    model.state.matrices["input"][:] = 1
    engine, changes = train_first_epoch(CudaEngine, model, device)
    counts, learning_rates = (
        model.corpus.vocabulary.counts,
        1e-6 * engine.concurrency.output_damping,
    )
    draw_counts = counts - changes["output"][:, 0] / (0.5 * learning_rates)
    expected = 7 * (counts.sum() - counts) * compute_noise_distribution(counts, 0.75)
    deviations = np.sqrt(expected * engine.concurrency.reuse_count)
    assert (np.abs(draw_counts - expected) < 4 * deviations).all()


def limit_free_memory(device, monkeypatch, byte_count):
    monkeypatch.setattr(device, "get_free_bytes", lambda: (64 << 20) + byte_count)


def test_corpus_larger_than_device_memory_is_streamed(device, monkeypatch):
    lines = [*LINES, *[["z"]] * 60_000]
    limit_free_memory(device, monkeypatch, 400_000)  # the corpus takes 490,000
    engine, _ = assert_same_as_cpu(
        device, lambda: make_model(lines, sample=1e-4, **EXACT_SETTINGS), max_launch_entries=17_000
    )
    assert engine.get_report_fields()["streamed"]


def test_engine_rejects_model_larger_than_device_memory(device, monkeypatch):
    limit_free_memory(device, monkeypatch, 100)
    with pytest.raises(TrainingError, match=r"the model needs .* GB free; lower --dim"):
        CudaEngine(make_model(LINES), device)


def test_sync_from_host_uploads_modified_matrices(device):
    model = make_model(LINES)
    engine, table = CudaEngine(model, device), model.state.schedule.create_job_table(0, 1)
    table["first_rate"] = table["last_rate"] = 0
    random_loss = engine.evaluate_loss(table).total_loss
    model.state.matrices["output"][:] = 0
    assert engine.evaluate_loss(table).total_loss == pytest.approx(random_loss)
    engine.sync_from_host()
    assert engine.evaluate_loss(table).total_loss < 0.999 * random_loss
