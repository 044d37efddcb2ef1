"""Benchmark `train --graph` against PecanPy, and score alternatives to its defaults."""

import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import click
from quality import EXISTING_FILE, print_header, print_row
from trainers import FASTW2V_COMMAND, measure_peer_process, measure_process

DIM = 128
# PecanPy's fastest mode without per-edge alias tables, keyed by the value of p and q.
PECANPY_MODES = {1: "FirstOrderUnweighted", 0.25: "SparseOTF"}
CHANGES = ["", "--lr 0.02", "--lr 0.04", "--epochs 2", "--window 10", "--sample 0"]


def compute_f1_scores(model: Path, labels: Path, splits: int) -> list[float]:
    """Return micro and macro F1 of logistic regression trained on half the nodes (DeepWalk)."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import f1_score

    import fastw2v

    vectors = fastw2v.load(model)
    members = defaultdict(set)
    for node, label in map(str.split, labels.read_text().splitlines()):
        members[label].add(node)
    nodes = sorted(set().union(*members.values()).intersection(vectors.words))
    x, y = (
        vectors[nodes],
        np.array([[n in label_set for label_set in members.values()] for n in nodes]),
    )
    scores = []
    for split in range(splits):
        is_train = np.random.default_rng(split).permutation(len(nodes)) % 2 == 0
        classifiers = (LogisticRegression().fit(x[is_train], column) for column in y[is_train].T)
        logits = np.column_stack(
            [classifier.decision_function(x[~is_train]) for classifier in classifiers]
        )
        # Each node is given as many labels as it truly has.
        counts = y[~is_train].sum(axis=1, keepdims=True)
        predicted = logits >= np.take_along_axis(np.sort(logits), -counts, axis=1)
        scores.append(
            [f1_score(y[~is_train], predicted, average=average) for average in ("micro", "macro")]
        )
    return (100 * np.mean(scores, axis=0)).tolist()


def score_in_subprocess(model: Path, labels: Path, splits: int = 3) -> list[float]:
    """Run `compute_f1_scores` in a subprocess, so that it does not inflate the next peak RSS."""
    command = [sys.executable, __file__, "score", model, labels, "--splits", str(splits)]
    return json.loads(subprocess.check_output(command))


def build_train_command(edges: Path, output: Path, *options: object) -> list:
    return [*FASTW2V_COMMAND, "train", edges, "--graph", "-o", output, "--dim", DIM, *options]


def compare_with_pecanpy(
    edges: Path, labels: Path, pecanpy: Path | None, threads: int, repeats: int
) -> None:
    """Time both trainers with 10 walks of length 80 per node, one epoch and window 10."""
    print_header("p and q", "trainer", "seconds", "ratio", "MB", "micro F1", "macro F1")
    with tempfile.TemporaryDirectory() as directory:
        model, peer_output = Path(directory, "ours.bin"), Path(directory, "peer.txt")
        for bias, mode in PECANPY_MODES.items():
            biases = "--p", bias, "--q", bias
            command = build_train_command(edges, model, *biases, "--window", 10, "--epochs", 1)
            command += ["--threads", threads]
            measure_process([*command, "--walks", 1])  # the first run compiles
            runs = [
                (*measure_process(command), *score_in_subprocess(model, labels))
                for _ in range(repeats)
            ]
            rows = {"fastw2v": list(map(statistics.median, zip(*runs, strict=True)))}
            if pecanpy:
                files = "--input", edges, "--output", peer_output
                cost = measure_peer_process(
                    [pecanpy, *files, "--mode", mode, *biases, "--workers", threads]
                )
                rows["PecanPy"] = [*cost, *score_in_subprocess(peer_output, labels)]
            for name, (seconds, peak, *scores) in rows.items():
                figures = seconds, seconds / rows["fastw2v"][0], peak / 1e6, *scores
                print_row(bias, name, *(f"{figure:.1f}" for figure in figures))


def write_planted_graph(edges: Path, labels: Path, nodes: int = 5000, groups: int = 25) -> None:
    """Write a sparse graph with skewed degrees, in which 60% of the edges are within a group."""
    import numpy as np

    random = np.random.default_rng(0)
    node_weights = random.pareto(2, (nodes // groups, groups)) + 1  # node n is in group n % groups
    sources = random.choice(nodes, 4 * nodes, p=node_weights.ravel() / node_weights.sum())
    is_intra_group = random.random(len(sources)) < 0.6
    target_groups = np.where(
        is_intra_group, sources % groups, random.integers(groups, size=len(sources))
    )
    probabilities = (node_weights / node_weights.sum(axis=0)).T
    targets = [
        random.choice(len(node_weights), p=probabilities[group]) * groups + group
        for group in target_groups
    ]
    np.savetxt(edges, np.column_stack([sources, targets]), "%d", "\t")
    np.savetxt(labels, [(node, node % groups) for node in range(nodes)], "%d", "\t")


@click.group(context_settings={"show_default": True})
def main():
    """EDGES has two nodes on each line, with a tab between; LABELS has a node and a label."""


@main.command("peer")
@click.argument("edges", type=EXISTING_FILE)
@click.argument("labels", type=EXISTING_FILE)
@click.option("--pecanpy", type=EXISTING_FILE, help="Path of the PecanPy executable.")
@click.option("--threads", default=2)
@click.option("--repeats", default=3, help="Runs of fastw2v per row; the median is reported.")
def run_peer_comparison(**arguments):
    """Time and score both trainers, as whole processes."""
    compare_with_pecanpy(**arguments)


@main.command("defaults")
@click.argument("edges", type=EXISTING_FILE)
@click.argument("labels", type=EXISTING_FILE)
@click.option("--change", "changes", multiple=True, default=CHANGES, help="Options of train.")
@click.option("--seeds", default=3)
@click.option("--splits", default=3)
def score_defaults(edges, labels, changes, seeds, splits):
    """Score changes to the defaults, on EDGES and on a planted graph."""
    print_header("options", "micro F1", "macro F1", "planted: micro F1", "macro F1")
    with tempfile.TemporaryDirectory() as directory:
        model, *planted = (Path(directory, name) for name in ("ours.bin", "edges", "labels"))
        write_planted_graph(*planted)
        for change in changes:
            means = []
            for graph, label_path in (edges, labels), planted:
                runs = []
                for seed in range(1, seeds + 1):
                    measure_process(
                        build_train_command(graph, model, "--seed", seed, *change.split())
                    )
                    runs.append(compute_f1_scores(model, label_path, splits))
                means += map(statistics.mean, zip(*runs, strict=True))
            print_row(change or "the defaults", *(f"{mean:.1f}" for mean in means))


@main.command("score")
@click.argument("model", type=EXISTING_FILE)
@click.argument("labels", type=EXISTING_FILE)
@click.option("--splits", default=3)
def print_scores(model, labels, splits):
    """Print the micro and macro F1 of a word2vec file."""
    print(json.dumps(compute_f1_scores(model, labels, splits)))


if __name__ == "__main__":
    main()
