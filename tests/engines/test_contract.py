"""The engines' contract, on CPU threads and GPUs. mpi_checks.py applies it to MPI."""

from functools import partial

import contract
import pytest

from fastw2v.engines.cuda.engine import CudaEngine
from fastw2v.engines.deterministic.engine import DeterministicEngine
from fastw2v.engines.hogwild import HogwildEngine

ENGINES = [HogwildEngine, DeterministicEngine]
ARCHITECTURES = ["skipgram", "cbow"]
SIZES = [(1, 1, 1), (7, 5, 2), (100, 6, 5), (301, 20, 8)]  # dim, negative, window


@pytest.mark.parametrize("sizes", SIZES)
@pytest.mark.parametrize("loss", contract.LOSSES)
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_hogwild_small_steps_match_reference(arch, loss, sizes):
    contract.assert_small_steps_match_reference(
        partial(HogwildEngine, thread_count=1), arch, loss, *sizes
    )


@pytest.mark.parametrize("arch, loss", [("skipgram", "negative"), ("cbow", "hierarchical")])
def test_deterministic_small_steps_match_reference(arch, loss):
    contract.assert_small_steps_match_reference(
        partial(DeterministicEngine, thread_count=1), arch, loss, 100, 6, 5
    )


@pytest.mark.parametrize("loss", ["negative", "hierarchical", "softmax"])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_clipped_steps_match_reference(arch, loss, monkeypatch):
    monkeypatch.setattr("fastw2v.algorithms.word2vec.gradient_clipping.MAX_STEP_NORM", 1e-4)
    contract.assert_small_steps_match_reference(
        partial(HogwildEngine, thread_count=1), arch, loss, 20, 5, 4, max_step_norm=1e-4
    )


@pytest.mark.parametrize("sizes", SIZES[1:])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_per_row_learning_rates_match_reference(arch, sizes):
    contract.assert_small_steps_match_reference(
        partial(HogwildEngine, thread_count=1),
        arch,
        "negative",
        *sizes,
        learning_rate=3e-5,
        lr_exponent=0.3,
        loss_options={"noise_weight": 1, "score_offset": 0},
    )


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_noise_weight_and_score_offset_match_reference(arch):
    options = {"noise_weight": 0.4, "score_offset": -1}
    contract.assert_small_steps_match_reference(
        partial(HogwildEngine, thread_count=1), arch, "negative", 20, 9, 4, loss_options=options
    )


def test_cuda_per_row_learning_rates_and_loss_options_match_reference(device):
    options = {"learning_rate": 3e-5, "lr_exponent": 0.3}
    options["loss_options"] = {"noise_weight": 2, "score_offset": -1}
    contract.assert_small_steps_match_reference(
        partial(CudaEngine, device=device), "skipgram", "negative", *SIZES[1], **options
    )


@pytest.mark.parametrize("thread_count", [1, 2, 4])
@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("engine_class", ENGINES)
def test_cpu_engine_converges_to_reference_loss(engine_class, arch, thread_count):
    engine = contract.assert_training_matches_reference(
        partial(engine_class, thread_count=thread_count), arch
    )
    assert engine.thread_count == thread_count


@pytest.mark.parametrize("sizes", [*SIZES, (1024, 2, 1)])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_cuda_small_steps_match_reference(device, arch, sizes):
    # The kernel takes the steps in another order, which shows in the loss at 20 equal negatives.
    learning_rate = 3e-5 if sizes[1] == 20 else 1e-4
    contract.assert_small_steps_match_reference(
        partial(CudaEngine, device=device), arch, "negative", *sizes, learning_rate=learning_rate
    )


@pytest.mark.parametrize("dim", [7, 100])
@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_cuda_small_steps_match_reference_without_vector_atomics(device, arch, dim, monkeypatch):
    monkeypatch.setattr("fastw2v.engines.cuda.step.VECTOR_ATOMICS_CAPABILITY", (99, 0))
    contract.assert_small_steps_match_reference(
        partial(CudaEngine, device=device), arch, "negative", dim, 5, 2
    )


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_cuda_short_run_matches_reference(device, arch):
    contract.assert_short_run_matches_reference(partial(CudaEngine, device=device), arch)


@pytest.mark.parametrize("arch", ARCHITECTURES)
def test_cuda_engine_converges_to_reference_loss(gpu, arch):
    contract.assert_training_matches_reference(partial(CudaEngine, device=gpu), arch)
