"""The contract of every engine, checked against reference.py. `create_engine` takes a model."""

import functools

import numpy as np
import pytest
from planted import build_model, compute_purity, generate_grouped_lines

from fastw2v.algorithms.word2vec import reference
from fastw2v.sampling.huffman import build_huffman_tree
from fastw2v.sampling.subsampling import compute_keep_probabilities
from fastw2v.training.trainer import Trainer

# Repeated words in one window, a one-word line, and a line longer than one step's inputs.
# At a noise exponent of 10, the one-word lines make every noise word a z.
LINES = [list("abacab"), ["d"], list("ef"), list("ghijkalmnobpqrstuz"), *[["z"]] * 60]
LOSSES = ["negative", "hierarchical", "hierarchical+negative", "nce", "softmax"]
GROUPED_LINES = generate_grouped_lines(1500, groups=5, size=10)


def compute_softmax_loss(scores, labels):
    exponentials = np.exp(scores)
    probabilities = exponentials / exponentials.sum(axis=1, keepdims=True)
    return -np.log(probabilities[:, labels]).sum(), labels - probabilities


def get_huffman_path(counts, center):
    tree = build_huffman_tree(counts)
    length = tree.code_lengths[center]
    code = format(tree.code_offsets[length] - center, f"0{length}b")
    nodes = [tree.first_nodes[depth] + int("0" + code[:depth], 2) for depth in range(length)]
    return np.array(nodes), np.array(list(code)) == "0"


def create_reference_loss(name, counts, negative):
    """Return the target sampler and loss function, for output matrices stacked in `name` order."""
    word_count, noise_word = len(counts), counts.argmax()
    sample_noise = reference.create_negative_sampler(
        counts, negative, np.random.default_rng(0), exponent=10
    )
    if name == "negative":
        return sample_noise, reference.compute_logistic_loss
    if name == "hierarchical":
        return functools.partial(get_huffman_path, counts), reference.compute_logistic_loss
    if name == "softmax":
        return lambda center: (
            np.arange(word_count),
            np.arange(word_count) == center,
        ), compute_softmax_loss
    if name == "hierarchical+negative":

        def sample_combined_targets(center):
            (nodes, branches), (rows, labels) = (
                get_huffman_path(counts, center),
                sample_noise(center),
            )
            return np.append(nodes, rows + word_count - 1), np.append(branches, labels)

        return sample_combined_targets, reference.compute_logistic_loss
    probabilities, last_targets = counts**10.0 / (counts**10.0).sum(), []

    def sample_nce_targets(center):
        last_targets[:] = [center] + [noise_word] * negative
        return np.array(last_targets), np.arange(1 + negative) == 0

    def compute_nce_loss(scores, labels):
        return reference.compute_logistic_loss(
            scores - np.log(word_count * negative * probabilities[last_targets]), labels
        )

    return sample_nce_targets, compute_nce_loss


def list_windows(model, lines, keep_probabilities, radii, epochs=1):
    ids = {word: row for row, word in enumerate(model.corpus.vocabulary.words)}
    rng = np.random.default_rng(0)
    encoded = [np.array([ids[word] for word in line]) for line in lines] * epochs
    return [
        step
        for line in encoded
        for step in reference.iter_windows(line, keep_probabilities, radii, rng)
    ]


def assert_small_steps_match_reference(
    create_engine,
    arch,
    loss,
    dim,
    negative,
    window,
    max_step_norm=None,
    source=LINES,
    learning_rate=1e-4,
    lr_exponent=0,
    loss_options=None,
    **corpus_options,
):
    """Compare one epoch at a learning rate so low that the order of updates is negligible."""
    # NCE's noise gradients are tiny here, and at a lower rate float32 would round them away.
    learning_rate = 2e-3 if loss == "nce" else learning_rate
    sizes = {"dim": dim, "negative": negative, "window": window}
    settings = {
        "window_mode": "fixed",
        "sample": 0,
        "noise_exponent": 10,
        "epochs": 10**6,
        "lr": learning_rate,
        "lr_exponent": lr_exponent,
    } | (loss_options or {})
    model = build_model(source, arch=arch, loss=loss, **sizes, **settings, **corpus_options)
    counts, state, rng = model.corpus.vocabulary.counts, model.state, np.random.default_rng(dim)
    for matrix in state.matrices.values():
        matrix[:] = rng.uniform(-1, 1, matrix.shape) * dim**-0.25
    before = np.concatenate(list(state.matrices.values()), dtype=float)
    engine = create_engine(model)
    engine.jobs_per_round = min(engine.jobs_per_round, state.schedule.chunk_count)
    Trainer(model, engine).run_jobs(state.schedule.chunk_count)

    expected, total = before.copy(), 0
    targets, loss_function = create_reference_loss(loss, counts, negative)
    loss_function = functools.partial(loss_function, **loss_options or {})
    options = {"is_cbow": arch == "cbow", "loss_function": loss_function}
    if max_step_norm:  # every noise word is the same, so it is listed `negative` times
        options["max_step_norm"] = max_step_norm / (negative if "negative" in loss else 1) ** 0.5
    if lr_exponent:
        noise_counts = negative * counts.sum() * counts**10.0 / (counts**10.0).sum()
        options["multipliers"] = [
            np.minimum(
                (np.median(np.repeat(values, values.astype(int))) / values) ** lr_exponent, 6
            )
            for values in (counts, counts + noise_counts)
        ]
    steps = list_windows(model, LINES, np.ones(len(counts)), range(window, window + 1))
    for step in steps:
        total += reference.train_vectors(
            *np.split(expected, [len(counts)]), [step], targets, learning_rate, **options
        )[0]
    delta = np.concatenate(list(state.matrices.values())) - before
    max_delta = np.abs(expected - before).max()
    assert max_delta > learning_rate / 10
    tolerance = 0.01 * max_delta + 1e-6  # the constant allows for float32 rounding
    np.testing.assert_allclose(delta, expected - before, atol=tolerance)
    epoch = state.epochs[0]
    assert epoch.total_loss == pytest.approx(total, rel=2e-3)
    assert epoch.tokens == sum(map(len, LINES))
    assert epoch.predictions == sum(1 if arch == "cbow" else len(words) for _, words in steps)


def get_grouped_corpus_settings(arch):
    return {"arch": arch, "dim": 12, "sample": 0.01, "lr": 0.025, "epochs": 30}


@functools.cache
def compute_converged_reference_loss(arch):
    """Return the mean loss per prediction in the second epoch, by which it has converged."""
    model = build_model(GROUPED_LINES, **get_grouped_corpus_settings(arch))
    counts, is_cbow = model.corpus.vocabulary.counts, arch == "cbow"
    steps = list_windows(
        model, GROUPED_LINES, compute_keep_probabilities(counts, 0.01), range(1, 6), epochs=2
    )
    targets = reference.create_negative_sampler(counts, 5, np.random.default_rng(0))
    matrices = [matrix.astype(float) for matrix in model.state.matrices.values()]
    losses = reference.train_vectors(*matrices, steps, targets, 0.05, is_cbow=is_cbow)[
        len(steps) // 2 :
    ]
    assert compute_purity(model.corpus.vocabulary.words, matrices[0]) > 0.99
    return sum(losses) / sum(1 if is_cbow else len(words) for _, words in steps[len(steps) // 2 :])


def assert_training_matches_reference(create_engine, arch, source=GROUPED_LINES, **corpus_options):
    """Compare a full run with noise words, subsampling, shrinking windows and one pause."""
    model = build_model(source, **get_grouped_corpus_settings(arch), **corpus_options)
    engine, state = create_engine(model), model.state
    Trainer(model, engine).run_jobs(state.schedule.job_count // 3)
    assert (
        state.is_consistent
        and state.schedule.job_count // 3 <= state.completed_jobs < state.schedule.job_count // 2
    )
    Trainer(model, engine).run_jobs(state.schedule.job_count)
    assert state.is_consistent and state.is_finished
    assert [epoch.tokens for epoch in state.epochs] == [sum(map(len, GROUPED_LINES))] * 30
    assert state.epochs[-1].training_loss == pytest.approx(
        compute_converged_reference_loss(arch), rel=0.03
    )
    assert compute_purity(model.corpus.vocabulary.words, state.matrices["input"]) > 0.99
    return engine


def assert_short_run_matches_reference(create_engine, arch):
    """Compare a full run on a corpus that is small enough for an emulated GPU."""
    lines, epochs = generate_grouped_lines(110, groups=3, size=4, stray=0.1), 3
    model = build_model(lines, arch=arch, dim=12, window=3, sample=0.02, lr=0.06, epochs=epochs)
    counts, state, is_cbow = model.corpus.vocabulary.counts, model.state, arch == "cbow"
    matrices = [matrix.astype(float) for matrix in state.matrices.values()]
    steps = list_windows(
        model, lines, compute_keep_probabilities(counts, 0.02), range(1, 4), epochs
    )
    targets = reference.create_negative_sampler(counts, 5, np.random.default_rng(0))
    first_index = len(steps) - len(steps) // epochs
    losses = reference.train_vectors(*matrices, steps, targets, 0.06, is_cbow=is_cbow)[first_index:]
    prediction_count = sum(1 if is_cbow else len(words) for _, words in steps[first_index:])

    engine = create_engine(model)
    Trainer(model, engine).run_jobs(state.schedule.job_count)
    assert state.epochs[-1].training_loss == pytest.approx(sum(losses) / prediction_count, rel=0.05)
    assert state.epochs[-1].predictions == pytest.approx(prediction_count, rel=0.1)
    assert compute_purity(model.corpus.vocabulary.words, state.matrices["input"], top=3) == 1
