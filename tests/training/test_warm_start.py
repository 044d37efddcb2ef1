"""What --init takes from the pretrained model, and how far it moves that model's words."""

import json
import logging
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from interruption import interrupt_training
from planted import compute_purity, generate_grouped_lines, write_lines

import fastw2v
from fastw2v.corpus import selection
from fastw2v.errors import Interrupted, SettingError, TrainingError

pytestmark = pytest.mark.usefixtures("workdir")

OPTIONS = {"dim": 8, "epochs": 2, "threads": 1}
SOURCES = ["old.bin", "old.checkpoint"]


def train_pretrained_model(corpus, **options):
    return fastw2v.train(corpus, "old.bin", checkpoint="old.checkpoint", **OPTIONS | options)


def train_with_interruption(corpus, resumed_corpus=None, **options):
    with pytest.raises(Interrupted):
        fastw2v.train(corpus, "new.bin", progress=interrupt_training, **options)
    corpus = corpus if resumed_corpus is None else resumed_corpus
    return fastw2v.train(corpus, "new.bin", resume=True, **options)


def compute_cosines(first, second):
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / norms


def get_settings(vectors, names):
    return {name: vectors.info.settings[name] for name in names}


def test_init_from_vectors_equals_init_from_their_file():
    pretrained = train_pretrained_model(generate_grouped_lines(300), window=3)
    lines, options = generate_grouped_lines(300, groups=11, seed=1), {"threads": 1, "seed": 1}
    expected = fastw2v.train(lines, init="old.bin", **options)
    actual = fastw2v.train(lines, "new.bin", init=pretrained, **options)
    assert actual.words == expected.words
    np.testing.assert_array_equal(actual.matrix, expected.matrix)


@pytest.mark.parametrize("source", SOURCES)
def test_model_options_are_inherited_unless_given(source):
    lines = generate_grouped_lines(300)
    recorded = {"arch": "cbow", "window": 3, "window_mode": "fixed", "negative": 2, "export": "sum"}
    train_pretrained_model(lines, **recorded)
    extended = train_with_interruption(lines, init=source, threads=1)
    assert get_settings(extended, recorded) == recorded
    overrides = {"arch": "skipgram", "window": 5, "export": "input"}
    extended = fastw2v.train(lines, init=source, threads=1, **overrides)
    assert get_settings(extended, recorded) == recorded | overrides


def test_explicit_options_override_conflicting_recorded_options():
    lines = generate_grouped_lines(300)
    train_pretrained_model(lines, window_mode="line", negative=9)
    extended = fastw2v.train(lines, init="old.bin", window=2, loss="hierarchical", threads=1)
    expected = {"window_mode": "shrink", "negative": 5}
    assert get_settings(extended, expected) == expected


@pytest.mark.parametrize("source", SOURCES)
def test_columns_are_inherited_only_for_a_table(source):
    lines = generate_grouped_lines(100)
    rows = (f"{number},{item}\n" for number, line in enumerate(lines) for item in line)
    Path("orders.csv").write_text("order,item\n" + "".join(rows))
    pretrained = train_pretrained_model("orders.csv", field="item", group_by="order", min_count=1)
    extended = train_with_interruption("orders.csv", init=source, threads=1, min_count=1)
    assert (
        extended.words == pretrained.words
        and extended.info.corpus_tokens == pretrained.info.corpus_tokens
    )
    write_lines(Path("plain.txt"), [["order", "item", "g0w0"], *lines])
    assert fastw2v.train("plain.txt", init=source, threads=1).info.settings["field"] is None


def test_walk_options_are_inherited():
    edges = [(node, (node * 3 + step) % 20) for node in range(20) for step in (1, 2)]
    recorded = {"directed": True, "q": 2.0, "walk_length": 10}
    train_pretrained_model(edges, graph=True, **recorded)
    extended = fastw2v.train(edges, graph=True, init="old.bin", threads=1)
    assert get_settings(extended, recorded) == recorded


@pytest.mark.parametrize("source", SOURCES)
def test_repeated_warm_start_preserves_hit_rate(source):
    def generate_baskets(count, seed):
        return generate_grouped_lines(
            count, groups=20, size=30, lengths=(3, 8), stray=0.4, seed=seed
        )

    test_baskets = generate_baskets(3000, seed=9)
    pretrained = train_pretrained_model(
        generate_baskets(5000, seed=0), window_mode="line", dim=32, epochs=10
    )
    for seed in range(1, 5):
        options = {"init": source, "checkpoint": "old.checkpoint", "threads": 1}
        extended = fastw2v.train(generate_baskets(1000, seed), "old.bin", **options)
    assert extended.info.settings["export"] == "recommend"
    assert np.allclose(np.linalg.norm(extended.matrix, axis=1), 1, atol=1e-5)
    assert (
        extended.evaluate(baskets=test_baskets).hit_rate
        > pretrained.evaluate(baskets=test_baskets).hit_rate - 0.01
    )
    assert np.array_equal(fastw2v.load("old.checkpoint").matrix, extended.matrix)
    if source == "old.bin":
        assert compute_cosines(extended[pretrained.words], pretrained.matrix).mean() > 0.95


@pytest.mark.parametrize(
    "options",
    [
        {"export": "blend"},
        {"export": "recommend", "window_mode": "line"},
        {"export": "sum"},
        {"export": "blend", "subwords": True},
    ],
    ids=str,
)
def test_freezing_a_checkpoint_keeps_its_exported_vectors(options):
    pretrained = train_pretrained_model(generate_grouped_lines(3000), dim=24, epochs=10, **options)
    new_lines = generate_grouped_lines(1000, groups=5, size=25, seed=1)
    options = {"init": "old.checkpoint", "freeze": True, "threads": 1, "epochs": 10}
    extended = train_with_interruption(new_lines, checkpoint="new.checkpoint", **options)
    assert (
        len(extended) > len(pretrained) and compute_purity(extended.words, extended.matrix) > 0.95
    )
    assert np.array_equal(extended[pretrained.words], fastw2v.load("old.checkpoint").matrix)
    assert np.array_equal(fastw2v.load("new.checkpoint").matrix, extended.matrix)
    inputs = fastw2v.train(new_lines, export="input", **options)[pretrained.words]
    assert np.array_equal(inputs, np.load("old.checkpoint")["input"])


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("subwords", [False, True])
def test_frequent_word_follows_new_text_despite_a_huge_pretrained_corpus(source, subwords):
    lines = generate_grouped_lines(3000)
    counts = Counter(word for line in lines for word in line)
    Path("counts").write_text("".join(f"{word} {n * 10_000}\n" for word, n in counts.items()))
    pretrained = train_pretrained_model(
        lines, read_vocab="counts", dim=24, epochs=10, subwords=subwords
    )
    swap = {"g0w0": "g1w0", "g1w0": "g0w0"}
    new_lines = [
        [swap.get(word, word) for word in line] for line in generate_grouped_lines(3000, seed=1)
    ]

    def find_group(**options):
        extended = fastw2v.train(new_lines, init=source, threads=1, **options)
        assert (
            compute_purity(extended.words, extended.matrix) > 0.93
        )  # two words have changed groups
        return {word[:2] for word, _ in extended.similar("g0w0", 3)}, extended

    assert find_group()[0] == find_group(init_weight=0)[0] == {"g1"}
    groups, extended = find_group(init_weight=1)
    assert groups == {"g0"} and compute_cosines(extended["g0w0"], pretrained["g0w0"]) > 0.99


@pytest.mark.parametrize("options", [{}, {"init": "old.bin", "freeze": True}], ids=str)
def test_init_weight_is_rejected_without_trainable_pretrained_words(options):
    with pytest.raises(SettingError, match="--init-weight needs --init"):
        fastw2v.train([["a", "b"]], init_weight=0.5, **options)


def create_lines(**counts):
    return [["x", "y"]] * 20 + [["x", word] for word, n in counts.items() for _ in range(n)]


def get_counts(vectors):
    counts = dict(zip(vectors.words, vectors.info.counts.tolist(), strict=True))
    return {word: count for word, count in counts.items() if word not in ("x", "y")}


def test_checkpoint_stores_counts_below_min_count():
    train_pretrained_model(create_lines(early=4, late=2, absent=4))
    assert b"absent" not in Path("old.bin").read_bytes() + Path("old.bin.fastw2v").read_bytes()
    options = {"init": "old.checkpoint", "checkpoint": "next.checkpoint", "threads": 1}
    new_lines = create_lines(early=1, late=2)
    assert get_counts(train_with_interruption(new_lines, resumed_corpus=[], **options)) == {
        "early": 5
    }
    last = fastw2v.train(create_lines(late=1, absent=2), init="next.checkpoint", threads=1)
    assert get_counts(last) == {"early": 5, "late": 5, "absent": 6}


def test_dropped_word_requires_pretrained_min_count_or_new_occurrences():
    train_pretrained_model(create_lines(rare=6, near=9, absent=9, frequent=1), min_count=10)
    new_lines = create_lines(rare=1, near=1, frequent=5)
    extended = train_with_interruption(new_lines, init="old.checkpoint", threads=1)
    assert get_counts(extended) == {"near": 10, "frequent": 6}


def test_checkpoint_keeps_a_bounded_number_of_dropped_words(monkeypatch):
    monkeypatch.setattr(selection, "MAX_DROPPED_WORDS", 3)
    train_pretrained_model(create_lines(a=1, b=1, c=3, d=4))
    assert sorted(json.loads(np.load("old.checkpoint")["dropped_words.json"])) == ["c", "d"]


def test_resumed_warm_start_rejects_corpus_with_added_words():
    train_pretrained_model(create_lines())
    with pytest.raises(TrainingError, match="another corpus"):
        train_with_interruption(create_lines(), create_lines() + [["z"]] * 9, init="old.bin")


def test_init_warns_about_raw_text_for_model_without_companion(caplog):
    lines = generate_grouped_lines(300)
    train_pretrained_model(lines)
    Path("old.bin.fastw2v").unlink()
    Path("raw.txt").write_text("".join(f"{' '.join(line).capitalize()}.\n" for line in lines))
    write_lines(Path("new-words.txt"), generate_grouped_lines(300, groups=20))
    with caplog.at_level(logging.WARNING, "fastw2v"):
        fastw2v.train("new-words.txt", init="old.bin", threads=1)
        fastw2v.train("raw.txt", init="old.bin", tokenizer="words", lowercase=True, threads=1)
        assert "nothing says" not in caplog.text
        fastw2v.train("raw.txt", init="old.bin", threads=1)
    assert "nothing says how" in caplog.text and "--tokenizer words --lowercase" in caplog.text
