"""The warp count and damping that keep concurrent warps from overshooting."""

import numpy as np
import pytest
from planted import build_model, compute_purity, generate_grouped_lines

from fastw2v.engines.cuda.concurrency import plan_concurrency
from fastw2v.engines.cuda.engine import CudaEngine
from fastw2v.engines.hogwild import HogwildEngine
from fastw2v.training.trainer import Trainer

RESIDENT_WARPS = 2112


def plan_for_corpus(lines, **settings):
    model = build_model(lines, **{"lr": 0.04} | settings)
    return plan_concurrency(model.get_spec(), model.state.schedule.rate, 5, RESIDENT_WARPS)


def make_uniform_lines(word_count):
    return np.arange(word_count).astype(str).reshape(-1, 10).tolist()


def test_warp_count_grows_with_vocabulary_and_falls_with_learning_rate():
    small, large = make_uniform_lines(100), make_uniform_lines(400)
    warp_count = plan_for_corpus(small).warp_count
    assert 1 < warp_count < RESIDENT_WARPS / 4 and plan_for_corpus(small).reuse_count == 1
    assert plan_for_corpus(large).warp_count == pytest.approx(4 * warp_count, abs=4)
    assert plan_for_corpus(small, lr=0.08).warp_count == pytest.approx(warp_count / 2, abs=1)
    assert plan_for_corpus(small, lr=1000).warp_count == 1


def test_large_vocabulary_fills_the_gpu_and_only_frequent_rows_are_damped():
    lines = [[*line, "the"] for line in make_uniform_lines(50_000)]
    concurrency = plan_for_corpus(lines, sample=0)
    assert concurrency.warp_count == RESIDENT_WARPS and concurrency.reuse_count > 1
    for damping in concurrency.input_damping, concurrency.output_damping:
        assert 0 < damping[0] < 0.5 and (damping[1:] == 1).all()


def repeat_tokens(lines):
    rng = np.random.default_rng(0)
    return [np.repeat(line, rng.integers(1, 8, len(line))).tolist() for line in lines]


CONTENDED_CORPORA = {
    "12 words": lambda: generate_grouped_lines(5000, groups=3, size=4),
    "200 words": lambda: generate_grouped_lines(2000),
    "repeated tokens": lambda: repeat_tokens(generate_grouped_lines(5000, size=4, stray=0.1)),
    "hub": lambda: [" g99w0 ".join(line).split() for line in generate_grouped_lines(3000)],
    "padding": lambda: [line + ["g99w0"] * 20 for line in generate_grouped_lines(5000, size=4)],
}


@pytest.mark.parametrize(
    "name, negative", [*((name, 5) for name in CONTENDED_CORPORA), ("200 words", 200)]
)
@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
def test_contended_rows_reach_cpu_loss_and_purity(gpu, arch, name, negative):
    results = []
    for create_engine in (
        lambda model: HogwildEngine(model, 1),
        lambda model: CudaEngine(model, gpu),
    ):
        model = build_model(CONTENDED_CORPORA[name](), arch=arch, negative=negative, sample=0)
        engine, state = create_engine(model), model.state
        Trainer(model, engine).run_jobs(state.schedule.job_count)
        words = model.corpus.vocabulary.words
        results.append(
            (state.epochs[-1].training_loss, compute_purity(words, state.matrices["input"], top=3))
        )
    (cpu_loss, cpu_purity), (gpu_loss, gpu_purity) = results
    assert gpu_loss < 1.1 * cpu_loss and gpu_purity > cpu_purity - 0.05
