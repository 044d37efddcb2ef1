"""Default learning rates never diverge, and training recovers the planted groups."""

import logging
from itertools import combinations

import numpy as np
import pytest
from peers import get_peer_result, make_repeated_ids, serialize_lines
from planted import build_model, compute_purity, generate_grouped_lines, generate_prose

import fastw2v
from fastw2v.errors import DivergedError, SettingError, TrainingError
from fastw2v.model.state import EpochMetrics
from fastw2v.training.trainer import check_convergence

LOSSES = ["negative", "hierarchical", "hierarchical+negative", "nce", "softmax"]


def repeat_tokens(lines, max_repeats, rng):
    return [
        np.repeat(line, rng.integers(max_repeats, size=len(line)) + 1).tolist() for line in lines
    ]


def compute_group_purity(vectors, top=5):
    words = [word for word in vectors.words if word.startswith("g")]
    return compute_purity(words, vectors[words], top)


def compute_group_separation(vectors):
    """Return the mean within-group minus between-group cosine of the centered vectors."""
    words = [word for word in vectors.words if word.startswith("g")]
    centered = fastw2v.Vectors(words, vectors[words] - vectors[words].mean(axis=0))
    within, between = [], []
    for a, b in combinations(words, 2):
        (within if a[:2] == b[:2] else between).append(centered.similarity(a, b))
    return np.mean(within) - np.mean(between)


def generate_random_case(seed):
    """Return lines of 2 or 3 groups with repeats or padding, the group size, and options."""
    rng = np.random.default_rng(seed)

    def sample_log_uniform(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    options = {"arch": ["skipgram", "cbow"][seed % 2], "loss": LOSSES[seed // 2 % 5]}
    options |= {
        "negative": sample_log_uniform(1, 1000),
        "window": sample_log_uniform(1, 10_000),
        "dim": sample_log_uniform(8, 64),
    }
    options["window_mode"] = rng.choice(["shrink", "fixed", "line"]).item()
    options["threads"] = sample_log_uniform(1, 4)
    size = sample_log_uniform(2, 6)
    lines = generate_grouped_lines(
        700, sample_log_uniform(2, 3), size, (4, 8), stray=0.05, seed=seed
    )
    # In a window no wider than a run of repeats, CBOW's context is mostly the center word.
    if rng.random() < 0.6 and (options["arch"] == "skipgram" or options["window"] > 2):
        lines = repeat_tokens(lines, sample_log_uniform(2, 4), rng)
    if rng.random() < 0.3 and options["window"] > 2:
        lines = [[token for word in line for token in (word, "hub")] for line in lines]
    if rng.random() < 0.3:
        lines = [line + ["pad"] * sample_log_uniform(5, 40) for line in lines]
    return lines, size, options


@pytest.mark.parametrize("seed", range(60))
def test_train_learns_groups_with_random_corpus_and_options(seed):
    lines, size, options = generate_random_case(seed)
    vectors = fastw2v.train(lines, **options)
    if options["arch"] == "skipgram":
        assert compute_group_purity(vectors, top=size // 2) > 0.95, options
    else:  # CBOW mostly learns to predict a word from its repeats, as in gensim
        assert compute_group_separation(vectors) > 0.1, options


@pytest.mark.parametrize("seed", range(6))
def test_train_learns_prose_with_many_noise_words(seed):
    rng = np.random.default_rng(seed)
    options = {
        "arch": "cbow" if seed == 4 else "skipgram",
        "loss": "nce" if seed == 5 else "negative",
        "negative": int(rng.integers(100, 500)),
        "window": int(rng.integers(3, 8)),
        "dim": int(rng.integers(16, 40)),
        "threads": int(rng.integers(1, 3)),
    }
    lines = generate_prose(1500, size=int(rng.integers(200, 400)), seed=seed)
    vectors = fastw2v.train(lines, epochs=4, min_count=1, export="input", **options)
    # Equal scores for all words give a loss of about 1 + log(negative). Chance purity is 0.1.
    assert vectors.info.losses[-1] < 2 + np.log(options["negative"]), options
    assert compute_group_purity(vectors) > 0.4, options


def test_final_loss_far_above_minimum_raises_diverged_error():
    def check_losses(*losses):
        model = build_model([list("abc")], negative=200)  # the untrained loss is 139
        model.state.epochs = [EpochMetrics(loss, predictions=1) for loss in losses]
        check_convergence(model)

    check_losses(47.0, 6.0, 9.0)
    check_losses(1.0, 0.01, 0.1)
    with pytest.raises(DivergedError, match="diverged in epoch 3"):
        check_losses(12.0, 9.0, 47.0)


@pytest.mark.parametrize("exponent", [-10, 10])
@pytest.mark.parametrize("loss", ["negative", "nce"])
def test_train_learns_groups_when_one_word_dominates_noise(exponent, loss):
    lines = repeat_tokens(generate_grouped_lines(1000, 3, 6), 3, np.random.default_rng(0))
    assert (
        compute_group_purity(
            fastw2v.train(lines, loss=loss, negative=100, noise_exponent=exponent, epochs=5), 3
        )
        > 0.85
    )


@pytest.mark.parametrize("loss", ["negative", "nce"])
def test_gradient_clipping_matches_gensim_purity_on_repeated_ids(loss, monkeypatch):
    lines = make_repeated_ids()
    vectors = fastw2v.train(lines, loss=loss, dim=50, threads=1, epochs=5)
    assert (
        compute_group_purity(vectors)
        > get_peer_result("repeated ids", serialize_lines(lines))["purity"] - 0.03
    )
    monkeypatch.setattr("fastw2v.algorithms.word2vec.gradient_clipping.MAX_STEP_NORM", np.inf)
    with pytest.raises(TrainingError, match="diverged"):
        fastw2v.train(lines, loss=loss, dim=50, threads=1, epochs=5, lr=0.08)


@pytest.fixture(scope="module")
def pretrained():
    vectors = fastw2v.train(generate_grouped_lines(3000), dim=24, threads=1, epochs=5)
    return vectors.words, vectors.matrix / np.linalg.norm(vectors.matrix, axis=1, keepdims=True)


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
@pytest.mark.parametrize("length, outliers", [(20, 20), (10**5, 10**5), (3, 3000)])
def test_warm_start_is_stable_with_large_pretrained_norms(
    tmp_path, pretrained, length, outliers, arch, freeze
):
    words, unit = pretrained
    matrix = unit * np.where(np.arange(len(unit)) % 9, length, outliers)[:, None].astype("f4")
    fastw2v.Vectors(words, matrix).save(tmp_path / "old.bin")
    text = generate_grouped_lines(2000, size=25, seed=1)
    new = fastw2v.train(text, init=tmp_path / "old.bin", arch=arch, freeze=freeze, epochs=10)
    assert compute_group_purity(new) > (0.97 if arch == "skipgram" else 0.9)
    assert np.array_equal(new[words], matrix) == freeze
    added = np.linalg.norm(new[sorted(set(new.words) - set(words))], axis=1)
    assert length / 8 < np.median(added) < 4 * length


@pytest.mark.parametrize("export", ["sum", "output"])
def test_freeze_rejects_sum_and_output_exports(export):
    with pytest.raises(SettingError, match=f"--freeze.*--export {export}"):
        fastw2v.train([["a", "b"]], init="old.bin", freeze=True, export=export)


def test_defaults_use_corpus_size_instead_of_read_vocab_counts(tmp_path, caplog):
    lines = generate_grouped_lines(500)
    words = {word for line in lines for word in line}
    (tmp_path / "listed").write_text("".join(f"{word} {10**9}\n" for word in words))
    with caplog.at_level(logging.INFO, "fastw2v"):
        fastw2v.train(lines, read_vocab=tmp_path / "listed", dim=4)
    assert "epochs 30, lr 0.044," in caplog.text
