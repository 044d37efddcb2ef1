"""Speed and scores of `--device cuda`, beside the CPU engine on the same machine.

Every row trains with default settings unless its name says otherwise. Speed is that of the
training phase, in corpus tokens before subsampling, with compiled code cached. The GPU's includes
the download of the result.

Each --change adds GPU rows with other constants of engines/cuda/concurrency.py, such as
`--change MAX_REUSE_COUNT=4,MAX_OUTPUT_EXPOSURE=1e9`.
"""

import json
import multiprocessing
import re
import shutil
import statistics
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import click
import numpy as np
from gpu_simulation import SimulatedDevice
from graphs import compute_f1_scores
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row
from threadpoolctl import threadpool_limits
from trainers import FASTW2V_COMMAND, measure_process

import fastw2v
from fastw2v.engines.cuda import concurrency
from fastw2v.errors import DivergedError
from fastw2v.training import gpu as gpu_runs

TEXT_OPTIONS = [{}, {"arch": "cbow"}, {"sample": 0}, {"dim": 300}]
LINE_MODE = {"window_mode": "line"}


class Topics(NamedTuple):
    """A corpus whose lines each have one topic. Word `3_17` is the 17th of topic 3."""

    weights: tuple[float, ...]
    stray_probability: float = 0.1  # that a token's topic is drawn anew
    zipf_exponent: float = 0.0
    word_count: int = 2000
    line_count: int = 12_500
    line_length: int = 12
    max_run_length: int = 1  # each token is repeated up to this many times
    has_hub: bool = False  # whether every second token is one word, which has no topic


HUB_TOPICS = Topics((1,) * 10, 0.2, 1, 200, 5000, has_hub=True)
SYNTHETIC_CASES = {
    "2 topics": (Topics((1, 1), 0.2), {}),
    "2 topics, 4 to 1": (Topics((4, 1)), {}),
    "2 topics, 4 to 1, CBOW": (Topics((4, 1)), {"arch": "cbow"}),
    "4 topics, 8 to 1": (Topics((8, 4, 2, 1), 0.1, 0.5), {}),
    "3 topics, Zipf": (Topics((1,) * 3, 0.5, 1), {}),
    "20 topics, Zipf": (Topics((1,) * 20, 0.5, 1), {}),
    "20 topics, Zipf, sample 0": (Topics((1,) * 20, 0.5, 1), {"sample": 0}),
    "20 topics, 20 to 1": (Topics(tuple(1 / rank for rank in range(1, 21)), 0.2), {}),
    "baskets, 2 topics": (Topics((4, 1), 0.1, 0, 400, 10_000, 6), LINE_MODE),
    "baskets, 4 topics": (Topics((8, 4, 2, 1), 0.1, 0.5, 400, 10_000, 6), LINE_MODE),
    "baskets, 50 topics": (Topics((1,) * 50, 0.2, 1, 2000, 25_000, 6), LINE_MODE),
    "200 negatives": (Topics((1,) * 20, 0.5, 1, line_count=5000), {"negative": 200, "epochs": 5}),
    "60 words": (Topics((1,) * 4, 0.5, 1, 60), {}),
    "repeated tokens": (Topics((1,) * 10, 0.3, 1, 400, 5000, 12, 8), {}),
    "hub word, sample 0": (HUB_TOPICS, {"sample": 0}),
    "hub word, sample 0, CBOW": (HUB_TOPICS, {"sample": 0, "arch": "cbow"}),
}


class Case(NamedTuple):
    name: str
    corpus: Path
    options: dict
    score: Callable[[Path], list[float]]  # of a vector file


def write_topics(topics: Topics, path: Path) -> Path:
    rng, shape = np.random.default_rng(0), (topics.line_count, topics.line_length)

    def draw_indices(weights: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return rng.choice(len(weights), size, p=weights / weights.sum())

    line_topics = draw_indices(np.array(topics.weights), (topics.line_count, 1))
    is_stray = rng.random(shape) < topics.stray_probability
    token_topics = np.where(is_stray, draw_indices(np.array(topics.weights), shape), line_topics)
    ranks = np.arange(1.0, 1 + topics.word_count // len(topics.weights))
    words = np.char.mod("%d_", token_topics) + np.char.mod(
        "%d", draw_indices(ranks**-topics.zipf_exponent, shape)
    )
    run_lengths = rng.integers(topics.max_run_length, size=shape) + 1
    lines = map(np.repeat, words, run_lengths, strict=True)
    separator = " hub " if topics.has_hub else " "
    path.write_text("".join(separator.join(line) + "\n" for line in lines))
    return path


def score_topics(model: Path) -> list[float]:
    """The percentage of 10 nearest neighbours in a word's own topic, averaged over the topics."""
    vectors, matches = fastw2v.load(model), {}
    words = [word for word in vectors.words if "_" in word]
    for word, nearest in zip(words, vectors.similar_many(words), strict=True):
        prefix = word[: word.index("_") + 1]
        matches.setdefault(prefix, []).extend(other.startswith(prefix) for other, _ in nearest)
    return [100 * statistics.mean(map(statistics.mean, matches.values()))]


def score_text(model: Path, sets: list[Path]) -> list[float]:
    """Each set's score, and their mean."""
    values = compute_scores(fastw2v.load(model), sets)
    return [*values, statistics.mean(values)]


def score_baskets(model: Path, later_baskets: Path) -> list[float]:
    return [100 * fastw2v.load(model).evaluate(baskets=later_baskets).hit_rate]


def iter_cases(directory, text, sets, graphs, baskets) -> Iterator[Case]:
    for name, (topics, options) in SYNTHETIC_CASES.items():
        yield Case(name, write_topics(topics, directory / name), options, score_topics)
    for edges, labels in graphs:
        yield Case(
            edges.name, edges, {"graph": True}, partial(compute_f1_scores, labels=labels, splits=1)
        )
    if baskets:
        score = partial(score_baskets, later_baskets=baskets[1])
        yield Case(baskets[0].name, baskets[0], {"delimiter": ",", **LINE_MODE}, score)
    for options in TEXT_OPTIONS:
        name = ", ".join([text.name, *(f"{key} {value}" for key, value in options.items())])
        yield Case(name, text, options, partial(score_text, sets=sets))


def train_case(case: Case, output: Path, device: str, change: str, seed: int) -> dict:
    """Return the run's report."""
    constants = {name: json.loads(value) for name, value in re.findall(r"(\w+)=([\d.e]+)", change)}
    report = output.with_suffix(".json")
    options = {"device": device, "seed": seed, "deterministic": False, "report": report}
    with patch.dict(vars(concurrency), constants):
        fastw2v.train(case.corpus, output, **case.options | options)
    return json.loads(report.read_text())


def compute_words_per_second(report: dict) -> float:
    return report["corpus_tokens"] * len(report["epochs"]) / report["seconds"]["train"]


def describe_concurrency(report: dict) -> str:
    if "warps" not in report:
        return f"{report['settings']['threads']} threads"
    return f"{report['warps']:,} warps, reuse {report['centers_per_negative_set']}"


def compare_engines(cases: list[Case], variants: list[tuple], seeds: int, directory: Path) -> None:
    """Scoring waits until all runs have ended, so that it does not slow them."""
    rows = []
    for case in cases:
        for device, change in variants:
            outputs = [directory / f"{len(rows)}-{seed}.bin" for seed in range(seeds)]
            try:
                reports = [
                    train_case(case, output, device, change, seed)
                    for seed, output in enumerate(outputs, 1)
                ]
            except DivergedError:
                reports = outputs = []
            rows.append((case, f"{device} {change}", reports, outputs))

    print_header("corpus", "engine", "concurrency", "million words/s", "loss", "scores")
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(None, context, threadpool_limits, (1,)) as pool:
        futures = [[pool.submit(case.score, path) for path in paths] for case, *_, paths in rows]
        for (case, engine, reports, _), row_futures in zip(rows, futures, strict=True):
            if not reports:
                print_row(case.name, engine, "", "", "diverged", "")
                continue
            means = np.mean([future.result() for future in row_futures], axis=0)
            print_row(
                case.name,
                engine,
                describe_concurrency(reports[0]),
                f"{statistics.median(map(compute_words_per_second, reports)) / 1e6:,.1f}",
                f"{statistics.mean(report['epochs'][-1]['loss'] for report in reports):.3f}",
                ", ".join(f"{value:.1f}" for value in means),
            )


def compare_whole_runs(text: Path, copy_count: int, repeats: int, directory: Path) -> None:
    corpus, report = directory / "copies.txt", directory / "report.json"
    with corpus.open("wb") as target:
        for _ in range(copy_count):
            with text.open("rb") as source:
                shutil.copyfileobj(source, target)
    print_header(f"{copy_count} copies", "whole process, s", "read", "prepare", "train", "write")
    for device in ["cpu", "cuda"] * repeats:
        options = ["-o", directory / "copies.bin", "--device", device, "--report", report]
        seconds, _ = measure_process([*FASTW2V_COMMAND, "train", corpus, *options])
        phases = json.loads(report.read_text())["seconds"].values()
        print_row(device, *(f"{value:.2f}" for value in (seconds, *phases)))


@click.command(help=__doc__)
@click.argument("text", type=EXISTING_FILE)
@add_sets_option
@click.option(
    "--graph",
    "graphs",
    type=(EXISTING_FILE, EXISTING_FILE),
    multiple=True,
    help="Edges and labels.",
)
@click.option(
    "--baskets",
    type=(EXISTING_FILE, EXISTING_FILE),
    help="Earlier and later comma-separated baskets.",
)
@click.option("--only", default="", help="A regular expression that selects rows by name.")
@click.option("--change", "changes", multiple=True, help="NAME=VALUE,...")
@click.option("--cpu/--no-cpu", default=True, show_default=True)
@click.option("--seeds", default=3, show_default=True)
@click.option("--copies", default=10, show_default=True, help="Of TEXT, for whole runs; 0 skips.")
@click.option("--simulate", is_flag=True, help="Model the GPU on the CPU, for scores only.")
def main(text, sets, graphs, baskets, only, changes, cpu, seeds, copies, simulate):
    if simulate:
        gpu_runs.Device, copies = SimulatedDevice, 0
    variants = [("cpu", "")] * cpu + [("cuda", change) for change in ("", *changes)]
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        cases = iter_cases(directory, text, sets, graphs, baskets)
        compare_engines([c for c in cases if re.search(only, c.name)], variants, seeds, directory)
        if copies:
            compare_whole_runs(text, copies, seeds, directory)


if __name__ == "__main__":
    main()
