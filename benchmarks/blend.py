"""The experiment behind the blend's constants: topic purity and text scores for each variant.

Each corpus is trained once, and every export is computed from the same matrices.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row

import fastw2v
from fastw2v.model import blend

VARIANTS = {
    "blend": {"_EIGENGAP_RANGE": blend._EIGENGAP_RANGE},
    "always shortened": {"_EIGENGAP_RANGE": (1e8, 1e9)},
    "never shortened": {"_MIN_AXIS_SCALE": 1},
    **{f"mean multiple {value}": {"MEAN_MULTIPLE": value} for value in (0.25, 0, -1, -1.5)},
}
# Each topic's relative frequency, and the probability that a token comes from any topic.
PLANTED_TOPICS = [
    ((1, 1), 0.2),
    ((1, 1), 0.6),
    ((4, 1), 0.1),
    ((32, 16, 8, 4, 2, 1), 0.5),
    ((1,) * 8, 0.6),
    ((1,) * 20, 0.5),
]
WORD_COUNT, CORPUS_SHAPE = 2000, (12_500, 12)


def generate_lines(topic_weights: tuple[int, ...], stray_probability: float) -> list[list[int]]:
    """Return lines of word ids. An id's topic is its remainder modulo the topic count."""
    rng, topic_count = np.random.default_rng(0), len(topic_weights)
    topics = rng.choice(topic_count, CORPUS_SHAPE, p=np.divide(topic_weights, sum(topic_weights)))
    topics = np.where(rng.random(CORPUS_SHAPE) < stray_probability, topics, topics[:, :1])
    indices = rng.integers(WORD_COUNT // topic_count, size=CORPUS_SHAPE)
    return (indices * topic_count + topics).tolist()


def iter_exports(corpus: object) -> Iterator[fastw2v.Vectors]:
    """Yield the input vectors, and then the blend for each of VARIANTS."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "checkpoint")
        vectors = fastw2v.train(corpus, seed=1, threads=1, export="input", checkpoint=path)
        outputs = np.load(path)["output"]
    yield vectors
    for constants in VARIANTS.values():
        with patch.multiple(blend, **constants):
            matrix = blend.Blend(vectors.matrix, outputs, vectors.counts)[:]
        yield fastw2v.Vectors(vectors.words, matrix)


def compute_purity(vectors: fastw2v.Vectors, topic_count: int) -> float:
    """Return the percentage of 10 nearest neighbours that share a word's topic."""
    answers = zip(vectors.words, vectors.similar_many(vectors.words), strict=True)
    matches = [(int(a) - int(b)) % topic_count == 0 for a, nearest in answers for b, _ in nearest]
    return 100 * float(np.mean(matches))


@click.command(help=__doc__)
@click.argument("corpora", type=EXISTING_FILE, nargs=-1)
@add_sets_option
def main(corpora, sets):
    print_header("corpus", "input", *VARIANTS)
    for topic_weights, stray_probability in PLANTED_TOPICS:
        exports = iter_exports(generate_lines(topic_weights, stray_probability))
        name = (
            f"{len(topic_weights)} topics, {max(topic_weights)} to 1, {stray_probability:.0%} stray"
        )
        print_row(
            name, *(f"{compute_purity(vectors, len(topic_weights)):.1f}" for vectors in exports)
        )
    for corpus in corpora:
        exports = iter_exports(corpus)
        print_row(
            corpus.name, *(f"{np.mean(compute_scores(vectors, sets)):.1f}" for vectors in exports)
        )


if __name__ == "__main__":
    main()
