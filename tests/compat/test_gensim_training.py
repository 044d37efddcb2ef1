"""Training through `fastw2v.compat.gensim`."""

import copy
import json
import math
import pickle

import numpy as np
import pytest
from peers import PEER_DIRECTORY
from planted import compute_purity, generate_grouped_lines

import fastw2v
from fastw2v.compat.gensim import CallbackAny2Vec, FastText, Phrases, Word2Vec, load_facebook_model
from fastw2v.model.schedule import Schedule
from fastw2v.sampling.subsampling import compute_keep_probabilities

LINES = generate_grouped_lines(2000)
NEW_LINES = [[word.replace("g3w0", "g3w99") for word in line] for line in LINES]
OPTIONS = {"vector_size": 16, "sample": 0, "workers": 1}


def measure_purity(model):
    return compute_purity(model.wv.index_to_key, model.wv.vectors)


def continue_training(model, lines=LINES, **options):
    return model.train(lines, total_examples=len(lines), **{"epochs": 1} | options)


@pytest.mark.parametrize("options", [{}, {"sg": 1}, {"hs": 1, "negative": 0}, {"sorted_vocab": 0}])
def test_training_recovers_planted_groups(options):
    assert measure_purity(Word2Vec(LINES, **OPTIONS | options | {"workers": 2})) > 0.95


def test_separate_steps_equal_the_constructor():
    model = Word2Vec(**OPTIONS)
    model.build_vocab(LINES)
    assert measure_purity(model) < 0.3
    continue_training(model, epochs=model.epochs)
    np.testing.assert_array_equal(model.wv.vectors, Word2Vec(LINES, **OPTIONS).wv.vectors)
    assert not np.array_equal(model.wv.vectors, Word2Vec(LINES, seed=2, **OPTIONS).wv.vectors)


@pytest.mark.parametrize("model_class", [Word2Vec, FastText])
def test_update_appends_and_trains_new_words(model_class):
    model = model_class(LINES, sg=1, **OPTIONS)
    keys, vectors = list(model.wv.index_to_key), model.wv.vectors.copy()
    model.build_vocab(NEW_LINES, update=True)
    assert model.wv.index_to_key == [*keys, "g3w99"]
    np.testing.assert_array_equal(model.wv[keys], vectors)
    continue_training(model, NEW_LINES, start_alpha=1e-9, end_alpha=1e-9)
    np.testing.assert_allclose(model.wv[keys], vectors, atol=1e-4)
    continue_training(model, NEW_LINES, start_alpha=0.025)
    assert model.wv.most_similar("g3w99")[0][0].startswith("g3")


@pytest.mark.parametrize("model_class", [Word2Vec, FastText])
def test_saved_and_pickled_models_continue_like_the_original(model_class, tmp_path):
    model = model_class(LINES, hs=1, window=3, epochs=1, **OPTIONS)
    model.save(tmp_path / "a.model")
    np.testing.assert_array_equal(fastw2v.load(tmp_path / "a.model").matrix, model.wv.vectors)
    copies = [Word2Vec.load(tmp_path / "a.model"), pickle.loads(pickle.dumps(model))]
    continue_training(model)
    for other in copies:
        assert type(other) is model_class
        continue_training(other)
        np.testing.assert_array_equal(other.wv.vectors, model.wv.vectors)


def test_learning_rate_decays_from_alpha_to_min_alpha(monkeypatch):
    tables, create_job_table = [], Schedule.create_job_table

    def record_table(*arguments):
        tables.append(create_job_table(*arguments))
        return tables[-1]

    monkeypatch.setattr(Schedule, "create_job_table", record_table)
    Word2Vec(LINES, alpha=0.03, min_alpha=0.02, **OPTIONS)
    jobs = np.concatenate(tables)
    rates = [*jobs["first_rate"], jobs["last_rate"][-1]]
    np.testing.assert_allclose(rates, np.linspace(0.03, 0.02, len(rates)))


def test_sample_of_one_or_more_is_a_count():
    """The expected probabilities are gensim 4.4's."""
    model = Word2Vec(sample=100)
    model.build_vocab_from_freq({"a": 10_000, "b": 700, "c": 670})
    probabilities = compute_keep_probabilities(
        model.wv.expandos["count"], model._create_settings().sample
    )
    np.testing.assert_allclose(probabilities, [0.1877, 0.9835, 1], atol=0.003)


def test_callbacks_see_current_weights_and_cumulative_loss():
    events, losses, snapshots = [], [], []

    class Recorder(CallbackAny2Vec):
        def on_train_begin(self, model):
            events.append("begin")

        def on_epoch_end(self, model):
            events.append("epoch")
            losses.append(model.get_latest_training_loss())
            snapshots.append(model.wv.vectors.copy())

        def on_train_end(self, model):
            events.append("end")

    model = Word2Vec(LINES, epochs=3, compute_loss=True, callbacks=[Recorder()], **OPTIONS)
    assert events == ["begin", "epoch", "epoch", "epoch", "end"]
    first, second, third = np.diff(losses, prepend=0)
    untrained_loss = model.corpus_total_words * 6 * math.log(2)
    assert untrained_loss > first > second > third > untrained_loss / 4
    assert not np.array_equal(snapshots[0], snapshots[1])
    np.testing.assert_array_equal(snapshots[-1], Word2Vec(LINES, epochs=3, **OPTIONS).wv.vectors)


def test_integer_tokens_stay_integers():
    lines = [[1000 + 100 * int(word[1]) + int(word[3:]) for word in line] for line in LINES]
    model = Word2Vec(lines, **OPTIONS)
    assert {key // 100 for key, _ in model.wv.most_similar(1300)} == {13}


def test_predict_output_word_ranks_the_group_of_the_context():
    predictions = Word2Vec(LINES, **OPTIONS).predict_output_word(["g3w1", "g3w2"], topn=200)
    assert {word[:2] for word, _ in predictions[:10]} == {"g3"}
    assert sum(probability for _, probability in predictions) == pytest.approx(1, abs=1e-5)


def test_intersected_vectors_are_locked(tmp_path):
    fastw2v.Vectors(["g3w5", "other"], np.eye(2, 16)).save(tmp_path / "v.bin")
    model = Word2Vec(**OPTIONS)
    model.build_vocab(LINES)
    model.wv.intersect_word2vec_format(tmp_path / "v.bin", binary=True)
    continue_training(model, epochs=5)
    assert model.wv["g3w5"].tolist() == np.eye(16)[0].tolist()
    assert measure_purity(model) > 0.9


def test_fasttext_composes_unseen_words():
    wv = FastText(LINES, sg=1, **OPTIONS).wv
    assert "g3w1x" in wv
    assert "g3w1x" not in wv.key_to_index
    assert {word[:2] for word, _ in wv.most_similar("g3w1x")} == {"g3"}
    with pytest.raises(KeyError):
        FastText(LINES, max_n=0, epochs=1, **OPTIONS).wv["g3w1x"]


def test_fasttext_rejects_locked_ngrams():
    model = FastText(**OPTIONS)
    model.build_vocab(LINES)
    model.wv.vectors_ngrams_lockf = np.zeros(1)
    with pytest.raises(NotImplementedError, match="vectors_ngrams_lockf"):
        continue_training(model)


def test_facebook_model_answers_and_continues():
    model = load_facebook_model(PEER_DIRECTORY / "toy.bin")
    expected = fastw2v.load(PEER_DIRECTORY / "toy.vec")
    np.testing.assert_allclose(model.wv[expected.words], expected.matrix, atol=1e-4)
    before = copy.deepcopy(model.wv)
    model.build_vocab(LINES, update=True)
    model.sample, model.workers = 0, 1
    continue_training(model, epochs=5)
    assert len(model.wv) == len(before) + 200
    assert model.wv.similarity("g3w1", "g3w2") > model.wv.similarity("g3w1", "g4w2")


@pytest.mark.parametrize(
    "options", [{"cbow_mean": 0}, {"null_word": 1}, {"word_ngrams": 2}, {"alpha": -1}]
)
def test_unsupported_parameter_is_named(options):
    with pytest.raises((NotImplementedError, ValueError), match=next(iter(options))):
        FastText(LINES, **options)


@pytest.mark.parametrize("version", ["3", "4"])
def test_models_saved_by_gensim_continue_training(version):
    directory = PEER_DIRECTORY.parent / "gensim" / version
    expected = json.loads((directory / "expected.json").read_text())
    for name, model_class in (("word2vec", Word2Vec), ("fasttext", FastText)):
        model, words = Word2Vec.load(directory / f"{name}-separate.model"), expected[name]["words"]
        assert (type(model), model.corpus_count) == (model_class, 200)
        assert model.syn1neg.any()
        continue_training(model, [words] * 9, start_alpha=1e-9, end_alpha=1e-9)
        np.testing.assert_allclose(model.wv[words], expected[name]["vectors"], atol=1e-4)
    phrases = Phrases.load(directory / "phrases.model")
    assert phrases[["in", "new", "york"]] == ["in", "new_york"]
