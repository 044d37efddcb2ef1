"""Shared benchmark helpers: command line options, in-process evaluation and Markdown tables."""

import statistics
import subprocess
from collections.abc import Callable
from pathlib import Path

import click

import fastw2v

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
ANALOGY_VOCABULARY_SIZE = 30_000
OVERLAP_WORDS = slice(100, 1100)


def create_gensim_option(**settings: object) -> Callable:
    return click.option(
        "--gensim-python",
        type=EXISTING_FILE,
        envvar="GENSIM_PYTHON",
        show_envvar=True,
        help="The interpreter of an environment that has gensim.",
        **settings,
    )


def add_sets_option(command: Callable) -> Callable:
    """Add --set to `command`, and --gensim-python to locate its default files."""

    def store_python(context: click.Context, option: click.Option, python: Path | None) -> None:
        context.meta["gensim_python"] = python

    def choose_sets(context: click.Context, option: click.Option, sets: tuple) -> list[Path]:
        if not sets and not context.meta["gensim_python"]:
            raise click.UsageError("give --set, or --gensim-python for the sets that gensim ships")
        return list(sets) or find_gensim_sets(context.meta["gensim_python"])

    command = create_gensim_option(is_eager=True, expose_value=False, callback=store_python)(
        command
    )
    return click.option(
        "--set",
        "sets",
        type=EXISTING_FILE,
        multiple=True,
        callback=choose_sets,
        help="Analogies or word pairs to score on; by default those that gensim ships.",
    )(command)


def find_gensim_sets(python: Path) -> list[Path]:
    program = "import importlib.util; print(importlib.util.find_spec('gensim').origin)"
    result = subprocess.run([python.absolute(), "-c", program], capture_output=True, text=True)
    if result.returncode:
        raise click.UsageError(f"gensim is not installed for --gensim-python {python}")
    data = Path(result.stdout.strip()).parent / "test" / "test_data"
    return [data / name for name in ("questions-words.txt", "wordsim353.tsv", "simlex999.txt")]


def compute_scores(vectors: fastw2v.Vectors, sets: list[Path]) -> list[float]:
    """Return the analogy accuracy or Spearman's rho on each of `sets`, in percent."""
    percentages = []
    for path in sets:
        score = vectors.evaluate(path, restrict=ANALOGY_VOCABULARY_SIZE)
        pairs = hasattr(score, "spearman")
        percentages.append(
            100 * ((vectors.evaluate(path).spearman if pairs else score.accuracy) or 0)
        )
    return percentages


def format_mean_scores(
    corpus: object, sets: list[Path], seeds: int = 3, **options: object
) -> list[str]:
    """Return table cells: each set's score averaged over `seeds` runs, then their mean."""
    runs = [
        compute_scores(fastw2v.train(corpus, seed=seed + 1, **options), sets)
        for seed in range(seeds)
    ]
    means = list(map(statistics.mean, zip(*runs, strict=True)))
    return [f"{score:.1f}" for score in (*means, statistics.mean(means))]


def compute_neighbor_overlap(old: fastw2v.Vectors, new: fastw2v.Vectors) -> float:
    """Return the mean fraction of 10 nearest neighbors that agree, within `old`'s vocabulary."""
    restricted = fastw2v.Vectors(old.words, new[old.words])
    queries = old.words[OVERLAP_WORDS]
    pairs = zip(old.similar_many(queries), restricted.similar_many(queries), strict=True)
    return statistics.mean(len(dict(left).keys() & dict(right)) / 10 for left, right in pairs)


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells: object) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))
