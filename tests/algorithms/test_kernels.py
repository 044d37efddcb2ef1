"""The reference against numerical gradients, and the compiled step at its limits."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import contract
import numpy as np
import pytest
from planted import build_model

from fastw2v.algorithms.word2vec import reference
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.training.trainer import Trainer


@pytest.mark.parametrize("loss", contract.LOSSES)
@pytest.mark.parametrize("cbow", [False, True])
def test_reference_matches_numerical_gradient(loss, cbow):
    rng, counts, learning_rate = np.random.default_rng(0), np.array([60, 5, 4, 3, 3, 3]), 1e-3
    before = rng.uniform(-0.5, 0.5, (17, 7))
    targets, loss_function = contract.create_reference_loss(loss, counts, 3)

    def apply_step(weights):
        window = [(2, np.array([1, 3, 4]))]
        matrices = np.split(weights, [len(counts)])
        return reference.train_vectors(
            *matrices, window, targets, learning_rate, is_cbow=cbow, loss_function=loss_function
        )[0]

    apply_step(after := before.copy())
    change = (after - before) / learning_rate
    change[: len(counts)] /= 3 if cbow else 1  # each context word gets the mean's full gradient
    for direction in rng.normal(size=(5, *before.shape)):
        derivative = (
            apply_step(before + 1e-6 * direction) - apply_step(before - 1e-6 * direction)
        ) / 2e-6
        assert np.vdot(change, direction) == pytest.approx(-derivative, rel=1e-5)


@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_untiled_steps_match_reference(arch, monkeypatch):
    monkeypatch.setattr("fastw2v.algorithms.word2vec.gradient_clipping.MAX_STEP_NORM", 1e-3)
    contract.assert_small_steps_match_reference(
        lambda model: HogwildEngine(model, 1), arch, "negative", 20, 43, 4, 1e-3
    )


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("loss", ["negative", "hierarchical+negative"])
@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_result_does_not_depend_on_planning_depth_or_wraparound(arch, loss, depth, monkeypatch):
    def train_matrices():
        model = build_model(
            contract.GROUPED_LINES, arch=arch, loss=loss, dim=12, window=9, sample=0
        )
        Trainer(model, HogwildEngine(model, 1)).run_jobs(3)
        return np.concatenate(list(model.state.matrices.values()))

    expected = train_matrices()
    monkeypatch.setattr("fastw2v.algorithms.word2vec.planning.MAX_QUEUED_STEPS", depth)
    monkeypatch.setattr("fastw2v.algorithms.word2vec.planning._MIN_TARGET_CAPACITY", 0)
    assert np.array_equal(train_matrices(), expected)


def test_extreme_scores_give_exact_loss_and_bounded_step():
    model = build_model([list("ab")], loss="hierarchical", dim=1, sample=0, lr=1e-3, epochs=10**6)
    model.state.matrices["input"][:], model.state.matrices["nodes"][:] = 20, 10
    model.untrained_loss = np.inf
    Trainer(model, HogwildEngine(model, 1)).run_jobs(1)
    # One word's margin is 200, and the other's is -200.
    assert model.state.epochs[0].total_loss == pytest.approx(200, rel=1e-4)
    assert sorted(model.state.matrices["input"][:, 0]) == pytest.approx([19.99, 20])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features named are x86's")
def test_avx512_layout_matches_reference_when_lowered_to_sse2():
    """Run the contract test with 16 lanes, as for AVX-512, lowered to SSE2 instructions."""
    features = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "+avx512f,-sse3"}
    suite = str(Path(__file__).parents[1] / "engines" / "test_contract.py")
    keyword_filter = "small_steps and skipgram-hierarchical+"
    code = (
        "import pytest, sys; from fastw2v.jit.simd.floats import LANES; assert LANES == 16;"
        f"sys.exit(pytest.main(['-q', {suite!r}, '-k', {keyword_filter!r}]))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | features, capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode() + result.stderr.decode()
