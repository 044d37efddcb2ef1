"""Training with subwords, and queries for out-of-vocabulary words."""

import json
import logging
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from planted import compute_purity, generate_grouped_lines, write_lines
from test_stability import compute_group_purity, compute_group_separation, generate_random_case

import fastw2v
from fastw2v.algorithms.word2vec.subwords.composer import NgramComposer
from fastw2v.errors import FormatError, SettingError, TrainingError, WordError

STEMS = ["govern", "harvest", "музык", "東京都"]
SUFFIXES = ["", "s", "ed", "ing", "er", "ment", "able", "ly"]


def generate_inflected_lines(count=1500, stems=STEMS, suffixes=SUFFIXES, seed=0):
    """Return lines that each hold inflections of one stem."""
    rng = np.random.default_rng(seed)
    return [
        [stem + suffix for suffix in rng.choice(suffixes, 8)]
        for stem in rng.choice(stems, count).tolist()
    ]


def train_with_subwords(lines, *output, **options):
    return fastw2v.train(lines, *output, **{"subwords": True, "dim": 16, "threads": 1} | options)


def has_stem_neighbors(vectors, stems=STEMS):
    return all(vectors.similar(f"{stem}ish", 1)[0][0].startswith(stem) for stem in stems)


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("subwords") / "model.bin"
    train_with_subwords(
        generate_inflected_lines(), path, checkpoint=path.with_suffix(".checkpoint"), buckets=600
    )
    return path


@pytest.mark.parametrize("arch", ["skipgram", "cbow"])
@pytest.mark.parametrize("loss", ["negative", "hierarchical"])
def test_unseen_inflection_is_nearest_to_its_stem(arch, loss):
    assert has_stem_neighbors(train_with_subwords(generate_inflected_lines(), arch=arch, loss=loss))


@pytest.mark.parametrize(
    "seed", [seed for seed in range(60) if seed % 10 < 4]
)  # negative, hierarchical
def test_subwords_learn_groups_with_random_corpus_and_options(seed):
    lines, size, options = generate_random_case(seed)
    vectors = fastw2v.train(lines, subwords=True, epochs=5, **options)
    if options["arch"] == "skipgram":
        assert compute_group_purity(vectors, top=size // 2) > 0.95, options
    else:
        assert compute_group_separation(vectors) > 0.1, options


def test_subwords_learn_groups_of_ids_with_long_common_prefix():
    names = [f"g{group}w{word}" for group in range(10) for word in range(20)]
    numbers = np.random.default_rng(0).permutation(len(names))
    identifiers = {name: f"{'a' * 60}-item-{n:09}" for name, n in zip(names, numbers, strict=True)}
    vectors = train_with_subwords(
        [[identifiers[word] for word in line] for line in generate_grouped_lines(4000)], dim=24
    )
    assert compute_purity(names, vectors[list(identifiers.values())]) > 0.9


def test_words_shorter_than_min_ngram_train_as_whole_words(tmp_path):
    train_with_subwords(generate_grouped_lines(1500), tmp_path / "model.bin", ngrams="20-30")
    vectors = fastw2v.load(tmp_path / "model.bin")
    assert compute_group_purity(vectors) > 0.9
    with pytest.raises(WordError):
        vectors["x" * 40]


def test_default_ngram_lengths_are_shorter_for_japanese():
    japanese = train_with_subwords(
        generate_inflected_lines(200, ["東京", "京都"], ["", "駅", "タワー"])
    )
    assert japanese.info.settings["ngrams"] == "1-3"
    assert japanese.similar("東京湾", 1)[0][0].startswith("東京")


def test_seeded_multithreaded_run_is_reproducible():
    one, other = (
        train_with_subwords(generate_inflected_lines(8000), threads=3, seed=5, epochs=8)
        for _ in range(2)
    )
    assert one.info.settings["threads"] > 1 and has_stem_neighbors(one)
    assert np.array_equal(one.matrix, other.matrix)
    assert np.array_equal(one["governish"], other["governish"])


@pytest.mark.parametrize("threads", [1, 2])
def test_resumed_run_is_byte_identical(workdir, monkeypatch, threads):
    corpus = write_lines(workdir / "corpus.txt", generate_inflected_lines(8000))
    options = {"threads": threads, "seed": 2, "epochs": 8}
    train_with_subwords(corpus, "whole.bin", **options)
    propagate_updates = NgramComposer.propagate_updates

    def interrupt_training(self, pool, jobs=None):
        if jobs and 100 in jobs:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        propagate_updates(self, pool, jobs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NgramComposer, "propagate_updates", interrupt_training)
        train_with_subwords(corpus, "parts.bin", **options)
    with pytest.raises(TrainingError, match="--subwords was on"):
        train_with_subwords(corpus, "parts.bin", resume=True, subwords=False, **options)
    train_with_subwords(corpus, "parts.bin", resume=True, **options)
    assert Path("parts.bin").read_bytes() == Path("whole.bin").read_bytes()
    assert np.array_equal(*(fastw2v.load(name)["governish"] for name in ("parts.bin", "whole.bin")))


@pytest.mark.parametrize("freeze", [False, True])
@pytest.mark.parametrize("source", ["companion", "checkpoint", "fasttext", "plain"])
def test_warm_start_keeps_pretrained_stems_and_learns_new_stems(
    model_path, tmp_path, source, freeze
):
    old, init = fastw2v.load(model_path), tmp_path / "old"
    if source == "fasttext":
        old.save(init, "fasttext")
    elif source == "plain":
        fastw2v.Vectors(old.words, old.matrix).save(init)
    else:
        init = model_path if source == "companion" else model_path.with_suffix(".checkpoint")
    lines = generate_inflected_lines(600, ["govern", "paint", "climb"], seed=1)
    new = fastw2v.train(lines, init=init, subwords=True, freeze=freeze, threads=1)
    assert has_stem_neighbors(new, [*STEMS, "paint", "climb"])
    assert np.allclose(new[old.words], old.matrix, atol=1e-5) == freeze
    assert np.allclose(new["harvested"], old["harvested"], atol=1e-5)
    if source != "plain":
        before, after = old["музыкish"], new["музыкish"]
        assert before @ after > 0.95 * np.linalg.norm(before) * np.linalg.norm(after)


def test_checkpoint_and_output_compose_same_vector(model_path):
    saved = fastw2v.load(model_path.with_suffix(".checkpoint"))
    assert np.array_equal(saved["governish"], fastw2v.load(model_path)["governish"])


def test_lookup_rejects_word_with_only_colliding_ngrams(model_path):
    vectors = fastw2v.load(model_path)
    for word in ("zzqqxxyyzzqq", "govern" * 500, "\ud800", "</s>"):
        with pytest.raises(WordError):
            vectors[word]
    assert "governish" not in vectors
    assert np.array_equal(vectors["GOVERNISH"], vectors["governish"])


def test_queries_compose_unseen_words_and_log_notice(model_path, invoke_cli, caplog):
    vectors = fastw2v.load(model_path)
    for query in (
        ["similar", "governmnet"],
        ["similarity", "governmnet", "governs"],
        ["analogy", "harvest", "harvests", "governmnet"],
        ["embed", "governmnet harvests zzqq"],
    ):
        result = invoke_cli(*query, "-m", model_path)
        assert result.exit_code == 0 and result.stdout
        assert "governmnet" in result.stderr and "n-grams" in result.stderr
    mean = vectors[["governmnet", "harvests"]].mean(axis=0)
    with caplog.at_level(logging.ERROR):
        np.testing.assert_allclose(vectors.embed("governmnet harvests zzqq"), mean, atol=1e-6)
    assert invoke_cli("similar", "zzqq", "-m", model_path).exit_code == 1


def test_evaluate_reports_known_and_composed_pairs_separately(model_path, invoke_cli):
    known = ["govern governs 9", "govern harvest 1", "harvests harvested 8"]
    Path("known").write_text("\n".join(known))
    Path("all").write_text(
        "\n".join([*known, "governish govern 1", "governish harvest 7", "a b 1"])
    )
    known_only, combined = (
        json.loads(invoke_cli("evaluate", f, "--json", "-m", model_path).stdout)
        for f in ("known", "all")
    )
    assert "composed" not in known_only
    assert (combined["covered"], combined["known"]["covered"], combined["composed"]["covered"]) == (
        5,
        3,
        2,
    )
    assert combined["known"]["spearman"] == known_only["spearman"] > 0
    assert combined["composed"]["spearman"] == pytest.approx(-1)
    assert (
        "all\tcomposed\tspearman\t-1.000000\t2\t6"
        in invoke_cli("evaluate", "all", "-m", model_path).stdout
    )


def test_evaluate_reports_known_and_composed_analogies_separately(model_path, tmp_path):
    questions = ["govern governs harvest harvests", "governish governs harvested harvests"]
    (tmp_path / "known").write_text(questions[0])
    (tmp_path / "all").write_text("\n".join([*questions, questions[1]]))
    known_only, combined = (
        fastw2v.load(model_path).evaluate(tmp_path / name) for name in ("known", "all")
    )
    assert known_only.composed is None and (combined.known.covered, combined.composed.covered) == (
        1,
        2,
    )
    assert (combined.known.correct, combined.composed.correct) == (
        known_only.correct,
        combined.correct - known_only.correct,
    )


def test_truncated_companion_raises_format_error(model_path, tmp_path):
    (tmp_path / "model.bin").write_bytes(model_path.read_bytes())
    (tmp_path / "model.bin.fastw2v").write_bytes(Path(f"{model_path}.fastw2v").read_bytes()[:-3000])
    with pytest.raises(FormatError, match="truncated"):
        fastw2v.load(tmp_path / "model.bin")["governish"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"ngrams": "3-6"}, "--ngrams needs --subwords"),
        ({"subwords": True, "ngrams": "6-3"}, "such as 3-6"),
        ({"subwords": True, "ngrams": "0"}, "from 1 to 50"),
        ({"subwords": True, "export": "output"}, "--export output"),
    ],
)
def test_train_rejects_invalid_subword_options(options, message):
    with pytest.raises(SettingError, match=message):
        fastw2v.train([["a", "b"]], **options)
