"""The cost of `--deterministic` and MPI: the median time ratio of alternating processes."""

import statistics
import tempfile
from pathlib import Path

import click
from quality import EXISTING_FILE, print_header, print_row
from trainers import FASTW2V_COMMAND, Workload, build_mpi_command, measure_process


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@click.option("--threads", default=2)
@click.option("--repeats", default=5)
def main(corpus, threads, repeats):
    print_header("run", "against", "seconds", "and", "ratio", "MB", "and")
    with tempfile.TemporaryDirectory() as directory:
        model, pairs = Path(directory, "vectors.bin"), {}
        for arch in "skipgram", "cbow":
            hogwild = Workload(arch, threads=threads).build_fastw2v_command(
                corpus, model, model.with_suffix(".json")
            )
            pairs[f"{arch}, deterministic", "Hogwild"] = [*hogwild, "--deterministic"], hogwild
        single_process = [*FASTW2V_COMMAND, "train", corpus, "-o", model, "--threads", 1]
        pairs["one thread, defaults", f"{threads} ranks"] = (
            single_process,
            build_mpi_command(threads, single_process),
        )
        for names, commands in pairs.items():
            _, *runs = (
                list(map(measure_process, commands)) for _ in range(repeats + 1)
            )  # a warm-up
            ratio = statistics.median(variant[0] / baseline[0] for variant, baseline in runs)
            seconds = (f"{statistics.median(run[k][0] for run in runs):.1f}" for k in (0, 1))
            peaks = (f"{peak / 1e6:.0f}" for _, peak in runs[0])
            print_row(*names, *seconds, f"{ratio:.2f}", *peaks)


if __name__ == "__main__":
    main()
