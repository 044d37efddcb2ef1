"""Training time of kernel variants, to about 2% on a machine whose speed drifts.

The variants run as processes in alternating time slices, so drift affects all equally.
A --change sets a module's constant, as in `algorithms.word2vec.planning.MAX_QUEUED_STEPS=32`.
"""

import os
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import click
from quality import EXISTING_FILE, print_header, print_row
from trainers import WARM_UP_BYTES, PausableProcess, Workload, copy_prefix, measure_process

SLICE_SECONDS = 0.12  # long enough to refill the caches many times
LAUNCH_SCRIPT = """
import ast, importlib, sys
from fastw2v.cli import main
if change := sys.argv[1]:
    target, value = change.split("=")
    module, name = target.rsplit(".", 1)
    vars(importlib.import_module("fastw2v." + module))[name] = ast.literal_eval(value)
main(sys.argv[2:])
"""


def measure_in_time_slices(commands: list[list]) -> list[float]:
    """Return the seconds for which each of `commands` was allowed to run."""
    with ExitStack() as stack:
        processes = [stack.enter_context(closing(PausableProcess(c))) for c in commands]
        while not all(process.is_finished for process in processes):
            for process in processes:
                process.run_for(SLICE_SECONDS)
    return [process.seconds for process in processes]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("corpus", type=EXISTING_FILE)
@click.option("--change", "changes", multiple=True, help="MODULE.NAME=VALUE")
@click.option("--baseline", type=click.Path(exists=True), help="Another checkout's src directory.")
@click.option("--mode", "modes", multiple=True, default=["skipgram:negative", "cbow:negative"])
@click.option("--dim", default=100)
@click.option("--epochs", default=2)
@click.option("--defaults", is_flag=True, help="Also run with default settings.")
def main(corpus, changes, baseline, modes, dim, epochs, defaults):
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    variants = {"fastw2v": ([], "")} | {change: ([], change) for change in changes}
    if baseline:
        variants["baseline"] = [f"PYTHONPATH={baseline}"], ""
    print_header("seconds, and ratio to fastw2v", *variants)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        prefix = copy_prefix(corpus, WARM_UP_BYTES, directory / "prefix.txt")
        option_lists = {"defaults": ["--threads", Workload.threads]} if defaults else {}
        for mode in modes:
            workload = Workload(*mode.split(":"), dim=dim, epochs=epochs)
            command = workload.build_fastw2v_command(corpus, Path(), Path())
            option_lists[mode] = command[command.index("--report") + 2 :]
        for label, options in option_lists.items():
            commands = []
            for index, (environment, change) in enumerate(variants.values()):
                # Constants are compiled into the kernels, so each variant needs its own cache.
                command = ["env", f"FASTW2V_CACHE={directory / str(index)}", *environment]
                command += [sys.executable, "-c", LAUNCH_SCRIPT, change, "train", *options]
                command += ["-q", "--force", "-o", directory / f"{index}.bin"]
                measure_process([*command, prefix])
                commands.append([*command, corpus])
            seconds = measure_in_time_slices(commands)
            print_row(label, *(f"{value:.2f}, {value / seconds[0]:.2f}" for value in seconds))


if __name__ == "__main__":
    main()
