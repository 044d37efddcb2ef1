"""How well --init preserves nearest neighbors, when a model is extended with the end of a corpus.

A second table gives one word another's sense in a short text, for several limits on old counts.
"""

import tempfile
from pathlib import Path

import click
import numpy as np
from quality import (
    EXISTING_FILE,
    add_sets_option,
    compute_neighbor_overlap,
    compute_scores,
    print_header,
    print_row,
)

import fastw2v
from fastw2v.model import state

NEW_TEXT_FRACTION = 1 / 8
SENSE_LINE_COUNT, SENSE_RADIUS = 130, 8


def print_new_sense(pretrained, checkpoint, lines, word, sense):
    """Train on contexts of `sense` in which `word` replaces it."""
    contexts = [
        [word if token == sense else token for token in context]
        for line in lines
        for index in (index for index, token in enumerate(line) if token == sense)
        for context in [line[max(index - SENSE_RADIUS, 0) : index + SENSE_RADIUS + 1]]
    ][:SENSE_LINE_COUNT]
    print_header("old counts", f"rank of `{sense}` for `{word}`", "overlap")
    for name, min_limit, init_weight in [
        ("`--init-weight 1`", None, 1),
        *((f"Limited, to at least {limit:,}", limit, None) for limit in (1000, 100, 30)),
        ("`--init-weight 0`", None, 0),
    ]:
        state.MIN_COUNT_LIMIT = min_limit
        extended = fastw2v.train(contexts, init=checkpoint, init_weight=init_weight)
        rank = [neighbour for neighbour, _ in extended.similar(word, len(extended))].index(
            sense
        ) + 1
        print_row(name, f"{rank:,}", f"{compute_neighbor_overlap(pretrained, extended):.2f}")


@click.command()
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
@click.option("--word", default="water", show_default=True, help="The word that gets a new sense.")
@click.option("--sense", default="music", show_default=True, help="The word whose sense it gets.")
def main(corpus, sets, word, sense):
    lines = list(map(str.split, corpus.read_text().splitlines()))
    split_index = round(len(lines) * (1 - NEW_TEXT_FRACTION))
    print_header("model", "overlap", "mean score")
    with tempfile.TemporaryDirectory() as directory:
        vectors, checkpoint = Path(directory, "old.bin"), Path(directory, "old.checkpoint")
        pretrained = fastw2v.train(lines[:split_index], vectors, checkpoint=checkpoint)
        for name, extended in {
            "The old one": pretrained,
            "`--init` from its checkpoint": fastw2v.train(lines[split_index:], init=checkpoint),
            "`--init` from its vectors": fastw2v.train(lines[split_index:], init=vectors),
            "The old text again, with another seed": fastw2v.train(lines[:split_index], seed=2),
        }.items():
            print_row(
                name,
                f"{compute_neighbor_overlap(pretrained, extended):.2f}",
                f"{np.mean(compute_scores(extended, sets)):.1f}",
            )
        print_new_sense(pretrained, checkpoint, lines, word, sense)


if __name__ == "__main__":
    main()
