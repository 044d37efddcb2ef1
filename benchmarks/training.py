"""Whole-process training time and scores, beside gensim and another checkout in the same run.

This checkout and --baseline run alternately, once for each seed, and get the median time and the
mean scores. gensim runs once for each workload, in turns between those runs, so that a drift in the
machine's speed affects both sides. --defaults adds the time to gensim's score.
"""

import math
import statistics
import tempfile
from contextlib import closing
from itertools import product
from pathlib import Path

import click
import numpy as np
from quality import EXISTING_FILE, add_sets_option, compute_scores, print_header, print_row
from trainers import (
    FASTW2V_COMMAND,
    WARM_UP_BYTES,
    PausableProcess,
    Workload,
    copy_prefix,
    measure_process,
)

import fastw2v

PEER_BYTES_PER_SECOND = 2_500_000  # of the corpus; gensim then needs about ten turns for skip-gram
DEFAULT_RUNS = {"defaults": [], "defaults, 1 epoch": ["--epochs", 1]}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@add_sets_option
@click.option("--baseline", type=click.Path(exists=True), help="Another checkout's src directory.")
@click.option("--mode", "modes", multiple=True, default=["skipgram:negative", "cbow:negative"])
@click.option("--dim", default=100)
@click.option("--defaults", is_flag=True, help="Also run the defaults, against gensim's skip-gram.")
@click.option("--gensim/--no-gensim", default=True)
@click.option("--seeds", default=3)
@click.pass_context
def main(context, corpus, sets, baseline, modes, dim, defaults, gensim, seeds):
    directory = Path(context.with_resource(tempfile.TemporaryDirectory()))
    prefix = copy_prefix(corpus, WARM_UP_BYTES, directory / "prefix.txt")
    launchers = {"fastw2v": []}
    if baseline:
        launchers["baseline"] = ["env", f"PYTHONPATH={baseline}"]
    runs = {}  # (mode, label, trainer): the seconds, peak bytes and output of each run

    for mode in modes:
        workload = Workload(*mode.split(":"), dim=dim)
        if gensim:
            peer_output, python = directory / f"{mode}.bin", context.meta["gensim_python"]
            command = workload.build_gensim_command(python, corpus, peer_output)
            peer = context.with_resource(closing(PausableProcess(command)))
        command = workload.build_fastw2v_command(corpus, Path(), directory / "report.json")
        option_lists = {"equal settings": command[command.index("--report") :]}
        if defaults and mode == "skipgram:negative":
            option_lists |= {
                k: [*v, "--threads", workload.threads] for k, v in DEFAULT_RUNS.items()
            }
        # Seed 0 fills the compilation cache.
        for seed, (label, options) in product(range(seeds + 1), option_lists.items()):
            if gensim and seed:
                peer.run_for(corpus.stat().st_size / PEER_BYTES_PER_SECOND)
            for trainer, launcher in launchers.items():
                output = directory / f"{mode}-{label}-{trainer}-{seed}.bin"
                arguments = ["train", corpus if seed else prefix, "-o", output, "--seed", seed]
                arguments += ["--no-deterministic", "--force", *options]
                result = measure_process([*launcher, *FASTW2V_COMMAND, *arguments])
                if seed:
                    runs.setdefault((mode, label, trainer), []).append((*result, output))
        if gensim:
            peer.run_for(math.inf)
            runs[mode, "equal settings", "gensim"] = [(peer.seconds, peer.peak_bytes, peer_output)]

    # Scoring comes last, because a child's peak memory starts at its parent's.
    columns = "work", "settings", "trainer", "seconds", "x gensim", "MB"
    print_header(*columns, *(path.stem for path in sets), "mean")
    for (mode, label, trainer), results in runs.items():
        times, peaks, outputs = zip(*results, strict=True)
        seconds = statistics.median(times)
        ratio = f"{runs[mode, 'equal settings', 'gensim'][0][0] / seconds:.1f}" if gensim else ""
        scores = np.mean([compute_scores(fastw2v.load(path), sets) for path in outputs], axis=0)
        cells = (f"{score:.1f}" for score in (*scores, scores.mean()))
        print_row(mode, label, trainer, f"{seconds:.2f}", ratio, f"{max(peaks) / 1e6:.0f}", *cells)


if __name__ == "__main__":
    main()
