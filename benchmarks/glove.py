"""The commands for the benchmark's GloVe row: fastw2v's, and Stanford's four programs."""

import shlex
import sys
from pathlib import Path

DIM, WINDOW, X_MAX, MIN_COUNT = 100, 10, 10, 5


def build_commands(
    tools: Path, corpus: Path, directory: Path, epochs: int, threads: int
) -> tuple[list[str], list[str]]:
    """Return commands that write ours.bin and peer.txt in `directory`, at their default rates."""
    fastw2v_command = [
        sys.executable,
        "-m",
        "fastw2v",
        "glove",
        str(corpus),
        "-o",
        str(directory / "ours.bin"),
    ]
    fastw2v_command += shlex.split(
        f"-q --dim {DIM} --window {WINDOW} --x-max {X_MAX} --min-count {MIN_COUNT} "
        f"--epochs {epochs} --threads {threads}"
    )
    tool, text, quoted_directory = (
        shlex.quote(str(path.resolve())) for path in (tools, corpus, directory)
    )
    steps = [
        f"cd {quoted_directory}",  # the programs write temporary files there
        f"{tool}/vocab_count -verbose 0 -min-count {MIN_COUNT} < {text} > peer.vocab",
        f"{tool}/cooccur -verbose 0 -memory 4 -vocab-file peer.vocab -window-size {WINDOW} "
        f"< {text} > peer.counts",
        f"{tool}/shuffle -verbose 0 -memory 4 < peer.counts > peer.shuffled",
        f"{tool}/glove -verbose 0 -vocab-file peer.vocab -input-file peer.shuffled -save-file peer "
        f"-vector-size {DIM} -x-max {X_MAX} -iter {epochs} -threads {threads} -write-header 1",
        "rm peer.vocab peer.counts peer.shuffled",
    ]
    return fastw2v_command, ["sh", "-c", " && ".join(steps)]
