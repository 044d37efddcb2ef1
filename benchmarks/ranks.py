"""Time, traffic and scores of MPI jobs on this machine, with one thread per rank."""

import json
import tempfile
from pathlib import Path

import click
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row
from trainers import Workload, build_mpi_command, measure_process

import fastw2v


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
@click.option("--ranks", "sizes", type=int, multiple=True, default=[1, 2, 4, 8])
@click.option("--arch", default="skipgram")
@click.option("--loss", default="negative")
@click.option("--seed", default=1)
def main(corpus, sets, sizes, arch, loss, seed):
    print_header("ranks", "seconds", "bytes a token", *(path.stem for path in sets), "mean")
    with tempfile.TemporaryDirectory() as directory:
        model, report = Path(directory, "vectors.bin"), Path(directory, "report.json")
        command = [
            *Workload(arch, loss, threads=1).build_fastw2v_command(corpus, model, report),
            "--seed",
            seed,
        ]
        for rank_count in sizes:
            seconds, _ = measure_process(build_mpi_command(rank_count, command))
            traffic = json.loads(report.read_text())["traffic"]["bytes_per_token"]
            set_scores = compute_scores(fastw2v.load(model), sets)
            cells = (f"{score:.1f}" for score in (*set_scores, sum(set_scores) / len(set_scores)))
            print_row(rank_count, f"{seconds:.1f}", f"{traffic:.0f}", *cells)


if __name__ == "__main__":
    main()
