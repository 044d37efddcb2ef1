"""The hit rate of a basket model that is extended with --init several times.

usage: python benchmarks/extending_baskets.py EARLIER.csv LATER.csv

All models are scored on the items of the first, so that they get the same cases.
"""

import tempfile
from pathlib import Path

import click
from quality import EXISTING_FILE, print_header, print_row

import fastw2v

FIRST_BASKET_COUNT, STEP_BASKET_COUNT, STEP_COUNT = 25_000, 5_000, 4


def read_baskets(path):
    return [line.split(",") for line in path.read_text().splitlines()]


@click.command()
@click.argument("earlier", type=EXISTING_FILE)
@click.argument("later", type=EXISTING_FILE)
def main(earlier, later):
    baskets = read_baskets(earlier)
    print_header("`--init` from", "baskets", "items", "hit rate at 10")
    with tempfile.TemporaryDirectory() as directory:
        vectors, checkpoint = Path(directory, "items.bin"), Path(directory, "items.checkpoint")
        options = {"output": vectors, "checkpoint": checkpoint, "threads": 1}
        for name, source in {"Vectors": vectors, "Checkpoint": checkpoint}.items():
            end = FIRST_BASKET_COUNT
            model = fastw2v.train(baskets[:end], window_mode="line", **options)
            cases = [[item for item in basket if item in model] for basket in read_baskets(later)]
            for step in range(STEP_COUNT + 1):
                if step:
                    start, end = end, end + STEP_BASKET_COUNT
                    model = fastw2v.train(baskets[start:end], init=source, **options)
                hit_rate = model.evaluate(baskets=cases).hit_rate
                print_row(name, f"{end:,}", f"{len(model):,}", f"{100 * hit_rate:.1f}")


if __name__ == "__main__":
    main()
