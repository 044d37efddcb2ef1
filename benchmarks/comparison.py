"""How many planted changes of meaning `compare` finds, beside simpler scores.

The sentences of a corpus are split at random into two halves. In the second half, 25 pairs of words
swap 70% of their uses. A score's precision is the fraction of planted words among its top 50.
"""

import json
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import click
import numpy as np
from quality import EXISTING_FILE, print_header, print_row

import fastw2v
from fastw2v.queries.change_scores import (
    average_runs,
    compute_count_deviation,
    compute_distances,
    standardize_distances,
    weight_components,
)

PAIR_COUNT, SWAP_PROBABILITY, MIN_COUNT, RUN_COUNT = 25, 0.7, 20, 3
YEAR_SPLITS = {"alternate years": lambda year: year % 2, "centuries": lambda year: year >= 1914}


def read_sentences(path, get_side=lambda year: 0, side=0):
    records = map(json.loads, path.read_text().splitlines())
    texts = (record["text"].lower() for record in records if get_side(record["year"]) == side)
    return [re.findall(r"[a-z]+", part) for text in texts for part in re.split(r"[.?!] ", text)]


def plant_changes(halves, random):
    """Return the second half with swaps, and the swapped words.

    The two words of a pair have adjacent frequency ranks, so their counts do not reveal the swap.
    """
    old, new = (Counter(word for sentence in half for word in sentence) for half in halves)
    words = [word for word, _ in new.most_common() if min(old[word], new[word]) >= MIN_COUNT]
    partners = {}
    for index in 2 * random.choice(len(words) // 2, PAIR_COUNT, replace=False):
        partners |= {words[index]: words[index + 1], words[index + 1]: words[index]}
    sentences = [
        [partners[w] if w in partners and random.random() < SWAP_PROBABILITY else w for w in tokens]
        for tokens in halves[1]
    ]
    return sentences, set(partners)


def train_runs(sentences, directory, name, first_seed, run_count):
    """Return `run_count` models of `sentences`, reusing those already in `directory`."""
    paths = [directory / f"{name}-{run}.bin" for run in range(run_count)]
    for seed, path in enumerate(paths, first_seed):
        if not path.exists():
            fastw2v.train(sentences, seed=seed).save(path)
    return list(map(fastw2v.load, paths))


def train_split(sentences, directory, split):
    """Return the runs of one half, of the other and of the other with swaps; and swapped words."""
    random = np.random.default_rng(split)
    mask = random.random(len(sentences)) < 0.5
    halves = [[sentences[index] for index in np.flatnonzero(side)] for side in (mask, ~mask)]
    changed, planted_words = plant_changes(halves, random)
    corpora = [
        ("old", halves[0], RUN_COUNT),
        ("unchanged", halves[1], 1),
        ("changed", changed, RUN_COUNT),
    ]
    runs = [
        train_runs(corpus, directory, f"{split}-{name}", 1 + RUN_COUNT * index, run_count)
        for index, (name, corpus, run_count) in enumerate(corpora)
    ]
    return *runs, planted_words


def compute_simpler_scores(old, new, words):
    """Return the scores that leave out steps of `compare`, by name."""
    old_vectors, new_vectors = (average_runs(run[words] for run in runs) for runs in (old, new))
    counts = [model.counts[list(map(model.index, words))] for model in (old[0], new[0])]
    log_counts = -np.log(np.mean(1 / np.array(counts), axis=0))
    covariates = [log_counts, log_counts**2]
    distances = compute_distances(old_vectors, new_vectors)
    weighted_distances = compute_distances(*weight_components(old_vectors, new_vectors))
    return {
        "Cosine distance after Procrustes": distances,
        "Adjusted for count": standardize_distances(distances, covariates),
        "And on weighted components": standardize_distances(weighted_distances, covariates),
    }


def compute_precisions(old, new, planted_words):
    words = [row.word for row in fastw2v.compare(old, new, neighbors=0).rows]
    scores = compute_simpler_scores(old, new, words)
    scores["And adjusted for density: `compare`"] = -np.arange(len(words))
    return {
        name: np.mean([words[i] in planted_words for i in np.argsort(-values)[: 2 * PAIR_COUNT]])
        for name, values in scores.items()
    }


@click.command()
@click.argument("corpus", type=EXISTING_FILE)
@click.option("--splits", default=2, show_default=True, help="The number of random splits.")
@click.option("--models", type=click.Path(path_type=Path), help="Keep and reuse the models here.")
def main(corpus, splits, models):
    """CORPUS is JSONL with `year` and `text`, such as the State of the Union addresses."""
    directory = models or Path(
        click.get_current_context().with_resource(tempfile.TemporaryDirectory())
    )
    directory.mkdir(exist_ok=True)
    sentences, precisions, comparisons = read_sentences(corpus), defaultdict(list), {}
    for split in range(splits):
        old, unchanged, changed, planted_words = train_split(sentences, directory, split)
        for run_count in (1, RUN_COUNT):
            runs = old[:run_count], changed[:run_count]
            for name, precision in compute_precisions(*runs, planted_words).items():
                precisions[name, run_count].append(f"{precision:.0%}")
        pairs = {"seeds": old[1], "halves": unchanged[0], "halves, with swaps": changed[0]}
        comparisons |= {f"split {split}, {name}": (old[0], new) for name, new in pairs.items()}
    for name, get_side in YEAR_SPLITS.items():
        comparisons[name] = [
            train_runs(read_sentences(corpus, get_side, side), directory, f"{name}-{side}", side, 1)
            for side in (0, 1)
        ]
    print_header("score", "1 run a side", f"{RUN_COUNT} runs a side")
    for name in dict.fromkeys(name for name, _ in precisions):
        print_row(name, *(", ".join(precisions[name, count]) for count in (1, RUN_COUNT)))
    print()
    print_header("models", "count deviation", "top change", "summary")
    for name, pair in comparisons.items():
        comparison = fastw2v.compare(*pair, neighbors=0)
        counts = np.array([(row.old_count, row.new_count) for row in comparison.rows]).T
        figures = compute_count_deviation(counts), comparison.rows[0].change
        print_row(name, *(f"{x:.1f}" for x in figures), comparison.summary.replace("\n", " "))


if __name__ == "__main__":
    main()
