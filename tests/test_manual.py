"""Run every example in the README files and the manual, and check its answers.

A page's `sh` and `python` blocks run in order in one directory. Each block has one check, which is
selected by a substring of the block's code.
"""

import gzip
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from manual_inputs import STORY, TOPICS, write_manual_inputs

import fastw2v

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", "README.ja.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
# Installation and benchmark commands need the network or peers.
SETUP_COMMAND = re.compile(r"^(make|git|pip|pipx|python3\.1\d|python|cd|\.) ", re.MULTILINE)
# These pages query a model without training one.
QUERY_PAGES = {"docs/queries.md", "docs/formats.md"}
CHECKS = {}


def register_check(*substrings):
    def register(check):
        CHECKS.update(dict.fromkeys(substrings, check))
        return check

    return register


def read_examples(page):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [(language, code) for language, code in blocks if not SETUP_COMMAND.search(code)]


def parse_rows(stdout):
    return [line.split("\t") for line in stdout.splitlines()]


def parse_answers(stdout):
    """Map each query in the output of `similar` or `analogy` to its result words."""
    answers = {}
    for query, word, *_ in (row for row in parse_rows(stdout) if len(row) in (3, 4)):
        answers.setdefault(query, []).append(word)
    return answers


def assert_learned_topics(path, dim=100):
    vectors = fastw2v.load(path)
    assert vectors.dim == dim
    for topic in TOPICS[:2]:
        assert {word for word, _ in vectors.similar(topic[0], top=3)} <= set(topic)
    return vectors


@register_check("# writes vectors.bin and")
def check_quick_start(stdout):
    answers = parse_answers(stdout)
    assert len(answers) == 2
    assert all(words[0] in TOPICS[0] for words in answers.values())


@register_check('vectors.save("vectors.txt")')
def check_python_quick_start(stdout):
    assert_learned_topics("vectors.txt", 200)


@register_check("--report report.json")
def check_training_options(stdout):
    assert_learned_topics("vectors.bin")
    assert_learned_topics("cbow.vec", 50)
    assert json.loads(Path("report.json").read_text())["settings"]["arch"] == "cbow"


@register_check('"model.bin", dim=200')
def check_python_training(stdout):
    assert_learned_topics("model.bin", 200)


@register_check("-o subwords.bin")
def check_subwords(stdout):
    assert "government" in parse_answers(stdout)["governmnet"]


@register_check("fastw2v glove")
def check_glove(stdout):
    vectors = fastw2v.load("glove.txt")
    assert all(vectors.similar(topic[0])[0][0] in topic for topic in TOPICS[:2])


@register_check("--init old.checkpoint")
def check_warm_start(stdout):
    old, extended, frozen = (fastw2v.load(f"{name}.bin") for name in ("old", "extended", "frozen"))
    assert set(extended.words) == set(frozen.words) == {*old.words, "prince"}
    assert extended.similar("prince")[0][0] in TOPICS[0]
    np.testing.assert_array_equal(frozen[list(old.words)], old.matrix)


@register_check("-o piped.bin")
def check_pipe(stdout):
    assert assert_learned_topics("piped.bin").words == assert_learned_topics("vectors.bin").words


@register_check("--group-by basket_id --order-by")
def check_tables(stdout):
    assert_learned_topics("vectors.bin")
    assert_learned_topics("orders.bin")


@register_check("-o joined.txt")
def check_phrases(stdout):
    assert stdout == "she moved to new_york\n"
    assert Path("joined.txt").read_text().count("new_york") == 30


@register_check("-o walks.txt")
def check_graph(stdout):
    assert all(int(node) < 20 for node in parse_answers(stdout)["7"])
    assert np.loadtxt("walks.txt").shape == (40 * 10, 80)


@register_check("fastw2v similarity cat dog")
def check_queries(stdout):
    vectors = fastw2v.load("vectors.bin")
    answers = list(parse_answers(stdout).values())
    assert answers[0] == [word for word, _ in vectors.similar("king")]
    assert answers[1][0] in TOPICS[0] and answers[-1][:10] == answers[1][:10]
    cat, dog = vectors["cat"], vectors["dog"]
    expected = cat @ dog / np.linalg.norm(cat) / np.linalg.norm(dog)
    assert float(stdout.splitlines()[-1]) == pytest.approx(expected, abs=1e-5)


@register_check("-o features.npy")
def check_embedding(stdout):
    features = np.load("features.npy")
    assert len(features) == Path("corpus.txt").read_text().count("\n")
    np.testing.assert_allclose(np.linalg.norm(features, axis=1), 1, rtol=1e-5)
    assert stdout == "the cat the dog\n"


@register_check("fastw2v evaluate analogies.txt")
def check_evaluation(stdout):
    scores = {measure: float(value) for _, _, measure, value, *_ in parse_rows(stdout)}
    assert scores["pearson"] > 0.9 and "accuracy" in scores


@register_check("fastw2v cluster -k 20")
def check_clusters_and_plot(stdout):
    clusters = dict(parse_rows(Path("clusters.tsv").read_text()))
    assert clusters["king"] == clusters["queen"] != clusters["cat"]
    assert "king" in Path("plot.svg").read_text()


@register_check("csv.QUOTE_NONE")
def check_pandas_reader(stdout):
    assert int(stdout) == len(fastw2v.load("vectors.bin"))


@register_check("fastw2v similar 図書館")
def check_japanese_quick_start(stdout):
    vectors = fastw2v.load("vectors.bin")
    assert parse_answers(stdout) == {"図書館": [word for word, _ in vectors.similar("図書館")]}
    expected = vectors.similarity("東京", "日本人")
    assert float(stdout.splitlines()[-1]) == pytest.approx(expected, abs=1e-5)


@register_check("fastw2v.texts(reviews.text)")
def check_japanese_python_example(stdout):
    assert "パン" in stdout and "食べる" not in stdout


@register_check("vectors.similarity_many")
def check_python_queries(stdout):
    expected = fastw2v.load("vectors.bin").matrix
    np.testing.assert_allclose(np.load("vectors.npy"), expected, atol=2e-3)
    assert Path("plot.png").read_bytes().startswith(b"\x89PNG")


@register_check("fastw2v info small.npy")
def check_conversion(stdout):
    vectors = fastw2v.load("vectors.bin")
    assert gzip.decompress(Path("vectors.txt.gz").read_bytes()).startswith(b"%d 100" % len(vectors))
    np.testing.assert_array_equal(np.load("small.npy"), vectors.matrix[:100].astype(np.float16))
    assert "float16" in stdout


@register_check("mpiexec -n 2", "--export input --sample 1e-3")
def check_default_output(stdout):
    assert_learned_topics("vectors.bin")


@register_check("--buckets 2000000")
def check_fasttext_defaults(stdout):
    # As `fasttext skipgram` 0.9.2 prints them. It exports input vectors, and its exponent is fixed.
    expected = {
        **{"arch": "skipgram", "loss": "negative", "min_count": 5, "buckets": 2_000_000},
        **{"ngrams": "3-6", "sample": 1e-4, "lr": 0.05, "dim": 100, "window": 5, "epochs": 5},
        **{"negative": 5, "noise_exponent": 0.5, "export": "input"},
    }
    settings = fastw2v.load("vectors.bin").info.settings
    assert {name: settings[name] for name in expected} == expected


@register_check("fastw2v word2vec -train")
def check_word2vec_c(stdout):
    assert assert_learned_topics("vectors.bin", 200).words[0] == "</s>"


@register_check("I like sharks")
def check_toy_corpus(stdout):
    assert set(parse_answers(stdout)["He"]) == {"You", "She"}


@register_check("train extracted")
def check_wikipedia_recipe(stdout):
    vectors = assert_learned_topics("wiki.bin", 300)
    assert vectors.tokenize("New York.") == ["new_york"]
    assert parse_answers(stdout) == {"new york": [w for w, _ in vectors.similar("new_york")]}


@register_check("--user-dictionary names.txt")
def check_japanese_recipe(stdout):
    assert list(parse_answers(stdout)) == ["東京", "猫", "清水寺"]
    assert fastw2v.load("ja.bin").tokenize("清水寺で食べた") == ["清水寺", "で", "食べる", "た"]


@register_check("aozora.bin")
def check_aozora_recipe(stdout):
    vectors = fastw2v.load("aozora.bin")
    assert set(vectors.words) == set(vectors.tokenize(STORY))


@register_check("rolls + butter")
def check_recommender_recipe(stdout):
    assert set(parse_answers(stdout)["rolls + butter + new-item"][:2]) == {"whole_milk", "tea"}
    assert "Earl Grey" in stdout
    table = pd.read_csv("neighbours.csv")
    assert table["query"].nunique() == len(fastw2v.load("items.bin"))
    neighbors = table[table.query_label == "Rolls"]
    assert set(neighbors.word) == {"whole_milk", "tea", "butter"}
    assert set(neighbors.label.dropna()) == {"Earl Grey", "Butter"}


@register_check("--baseline baskets.csv")
def check_recommender_scores(stdout):
    vectors, small, popular, counts = parse_rows(stdout)
    assert (vectors[6], small[6], counts[1]) == ("items.bin", "small.bin", "co-occurrence counts")
    assert float(vectors[3]) == float(counts[3]) == 1 and float(popular[11]) < 0
    assert float(small[9]) == pytest.approx(float(small[3]) - 1, abs=1e-5)


@register_check("fastw2v compare old.bin")
def check_comparison_recipe(stdout):
    rows = {row[0]: row for row in parse_rows(stdout)[:2]}
    assert set(rows) == {"mouse", "palace"}
    old_neighbors, new_neighbors = (set(cell.split()) for cell in rows["mouse"][4:])
    assert old_neighbors <= set(TOPICS[1]) and new_neighbors <= set(TOPICS[0])
    old, aligned = fastw2v.load("old.bin"), fastw2v.load("aligned.bin")
    assert all(old.similar(aligned[topic[0]])[0][0] in topic for topic in TOPICS)


@register_check("-o map.html")
def check_map_recipe(stdout):
    page = Path("map.html").read_text()
    assert page.count("<li><i ") == 20
    assert all(f'"{word}"' in page for word in fastw2v.load("new.bin"))


@register_check("GridSearchCV")
def check_sklearn_recipe(stdout):
    parameters, score = stdout.rsplit(maxsplit=1)
    assert parameters == "{'textvectorizer__dim': 50}" and float(score) > 0.99


@register_check("torch.nn.Embedding")
def check_pytorch_recipe(stdout):
    vectors, layer = fastw2v.load("new.bin"), np.load("layer.npz")
    the, king, cat = map(vectors.words.index, ["the", "king", "cat"])
    assert layer["ids"].tolist() == [[the, king], [cat, layer["padding_idx"]]]
    assert layer["weights"].dtype == np.float32
    np.testing.assert_array_equal(layer["weights"], [*vectors.matrix, np.zeros(vectors.dim)])


@register_check("--id article --weighting sif")
def check_analyst_search(stdout):
    assert [int(article[1:]) % 4 for article in parse_answers(stdout)["crown palace"]] == [0] * 3


@register_check("--describe 3 --in words.bin")
def check_analyst_clusters_and_classifier(stdout):
    *clusters, micro, macro, majority = parse_rows(stdout)
    for (_, size, words), topic in zip(clusters, TOPICS[:4], strict=True):
        assert size == "200" and set(words.split(", ")) < set(topic)
    assert pd.read_csv("topics.csv").cluster.tolist() == [0, 1, 2, 3] * 200
    assert [float(row[3]) for row in (micro, macro, majority)] == [1, 1, 0.25]


@register_check("> closest.tsv")
def check_pipelines_recipe(stdout):
    vectors = fastw2v.load("vectors.bin")
    rows = parse_rows(Path("closest.tsv").read_text())
    scores = [float(score) for _, _, score in rows]
    assert len(rows) == 300 and scores == sorted(scores, reverse=True)
    assert vectors.similarity(*rows[0][:2]) == pytest.approx(scores[0], abs=1e-5)
    expected = vectors.embed(Path("corpus.txt").read_text().splitlines())
    np.testing.assert_allclose(np.loadtxt("sentences.tsv"), expected, atol=1e-5)


@pytest.fixture
def manual_inputs(workdir, monkeypatch):
    write_manual_inputs(workdir)
    launcher = workdir / "bin" / "fastw2v"
    launcher.parent.mkdir()
    launcher.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m fastw2v "$@"\n')
    launcher.chmod(0o755)
    directories = os.pathsep.join([str(launcher.parent), str(Path(sys.executable).parent)])
    monkeypatch.setenv("PATH", directories, prepend=os.pathsep)


@pytest.mark.parametrize("page", [page for page in PAGES if read_examples(page)])
def test_page_examples_give_expected_answers(manual_inputs, page):
    if page in QUERY_PAGES:
        fastw2v.train("corpus.txt", "vectors.bin")
    for language, code in read_examples(page):
        checks = [check for substring, check in CHECKS.items() if substring in code]
        assert len(checks) == 1, f"{len(checks)} checks match this example:\n{code}"
        program = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        result = subprocess.run([*program, "-c", code], capture_output=True, text=True)
        assert result.returncode == 0, f"{code}\n{result.stderr}"
        checks[0](result.stdout)


def test_every_check_matches_an_example():
    examples = "".join(code for page in PAGES for _, code in read_examples(page))
    assert [substring for substring in CHECKS if substring not in examples] == []


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_page_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
