"""An ablation of the merge rule and its schedules.

The deterministic and MPI engines give the same result on any number of cores, so two cores
can score 64 workers.
"""

import sys
import tempfile
from itertools import product
from pathlib import Path

import click
import numpy as np
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row
from trainers import FASTW2V_COMMAND, Workload, build_mpi_command, measure_process

import fastw2v

MERGE_VARIANTS = {
    "baseline": {},
    "no damping": {"merge.DAMPING": 0.0},
    "three times the damping": {"merge.DAMPING": 0.3},
    "no amplification limit": {"merge.MAX_AMPLIFICATION": 1e9},
    "no axes": {"principal_axes.MAX_SAMPLE_ROWS": 0},
}
SCHEDULE_VARIANTS = {
    "rounds": {
        "long rounds for many workers": {"deterministic.engine.MAX_WORKER_JOB_PRODUCT": 10**9},
        "twice the round": {
            "deterministic.engine.MAX_ROUND_JOBS": 64,
            "deterministic.engine.MIN_ROUND_COUNT": 128,
        },
        "no cycles": {"deterministic.engine.MAX_WORKER_ROUND_PRODUCT": 1},
        "no dense rows outside the tiers": {"deterministic.engine.MIN_DENSE_UPDATES": 1e9},
        "more dense rows": {"deterministic.engine.MIN_DENSE_UPDATES": 1},
        "no tiers in a cycle": {"deterministic.engine.UPDATES_PER_MERGE": 1e9},
    },
    "hogwild": {
        "no private rows": {"hogwild.MIN_UPDATES_PER_MERGE": 1e9},
        "private rows four times as stale": {
            "hogwild.MAX_STALE_JOBS": 128,
            "hogwild.MAX_STALE_FRACTION": 1,
        },
    },
    "ranks": {
        "no more merges at the start": {"mpi.engine.MAX_FREQUENCY_DOUBLINGS": 0},
        "as many rounds for few ranks": {"mpi.engine.MIN_ROUNDS_PER_RANK": 384},
        "four times the merges": {"mpi.engine.MERGE_FREQUENCY": 1.0},
    },
}
PATCH_SCRIPT = """
from unittest.mock import patch
from fastw2v.cli import main
for constant, value in {}.items():
    patch("fastw2v.engines." + constant, value).start()
main()
"""


def build_command(
    corpus: Path, model: Path, engine: str, arch: str, worker_count: int, constants: dict
) -> list:
    workload = Workload(arch, threads=1 if engine == "ranks" else worker_count)
    command = workload.build_fastw2v_command(corpus, model, model.with_suffix(".json"))
    arguments = [
        sys.executable,
        "-c",
        PATCH_SCRIPT.format(constants),
        *command[len(FASTW2V_COMMAND) :],
    ]
    if engine == "ranks":
        return build_mpi_command(worker_count, arguments)
    return [*arguments, "--deterministic" if engine == "rounds" else "--no-deterministic"]


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
@click.option("--engine", type=click.Choice(list(SCHEDULE_VARIANTS)), default="rounds")
@click.option("--arch", "archs", multiple=True, default=["skipgram", "cbow"])
@click.option("--workers", "counts", type=int, multiple=True, default=[2, 4, 16, 64])
@click.option("--only", multiple=True, help="Names of rows.")
@click.option("--seeds", default=3)
def main(corpus, sets, engine, archs, counts, only, seeds):
    variants = MERGE_VARIANTS | SCHEDULE_VARIANTS[engine]
    if unknown := set(only) - set(variants):
        raise click.UsageError(f"no row {unknown.pop()!r}; there are: {', '.join(variants)}")
    print_header(
        "architecture", "workers", engine, "seconds", *(path.stem for path in sets), "mean"
    )
    with tempfile.TemporaryDirectory() as directory:
        model = Path(directory, "vectors.bin")
        for arch, worker_count, name in product(archs, counts, only or variants):
            arguments = build_command(corpus, model, engine, arch, worker_count, variants[name])
            seconds, seed_scores = [], []
            for seed in range(1, seeds + 1):
                seconds.append(measure_process([*arguments, "--seed", seed])[0])
                seed_scores.append(compute_scores(fastw2v.load(model), sets))
            cells = min(seconds), *np.mean(seed_scores, axis=0), np.mean(seed_scores)
            print_row(arch, worker_count, name, *(f"{cell:.1f}" for cell in cells))


if __name__ == "__main__":
    main()
