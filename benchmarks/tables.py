"""Benchmark table reading against an earlier release, and its memory at ten times the size.

Each figure comes from a fresh process. It includes the imports that the reader adds, and ends with
the UTF-8 blocks that the tokenizer takes.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet

from fastw2v.tables.writer import write_table

FORMATS = ("jsonl", "csv", "parquet")
SOURCE_DIRECTORY = Path(__file__).parent.parent / "src"
READER_PROGRAM = """
import json, sys, time
try:
    from fastw2v.config.corpus import SourceSettings
    from fastw2v.corpus.sources.files import list_corpus_files
    from fastw2v.corpus.sources.records import RecordReader
except ImportError:  # the layout of 146189c
    from fastw2v.config.source import SourceSettings
    from fastw2v.text.records import RecordReader
    from fastw2v.text.sources import files_at as list_corpus_files
start = time.process_time()
reader = RecordReader(list_corpus_files(sys.argv[1]), SourceSettings(field="text"), None)
length = sum(len(getattr(block, "utf8", None) or block.encode()) for block in reader)
seconds = time.process_time() - start
peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([seconds, int(peak.split()[1]) / 1024, length]))
"""


def measure_reader(source_directory: Path, table: Path) -> tuple[float, float, int]:
    """Return the CPU seconds, the peak megabytes and the number of bytes for the tokenizer."""
    output = subprocess.check_output(
        [sys.executable, "-c", READER_PROGRAM, table],
        env=os.environ
        | {
            "PYTHONPATH": str(source_directory),
            # Both trees use cached bytecode, as an installation does.
            "PYTHONPYCACHEPREFIX": str(table.parent / "bytecode"),
            "PYTHONDONTWRITEBYTECODE": "",
        },
    )
    return tuple(json.loads(output))


def write_corpus(path: Path, lines: list[str]) -> None:
    table = pa.table({"id": np.arange(len(lines)), "text": lines})
    if path.suffix == ".parquet":  # with pyarrow's default row groups, as users' files have
        pyarrow.parquet.write_table(table, path)
    else:
        write_table(path, [{name: table[name].combine_chunks() for name in table.column_names}])


@click.command()
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--baseline",
    type=click.Path(exists=True, path_type=Path),
    required=True,
    help="The src directory of a checkout of 146189c.",
)
@click.option("--repeats", default=3, show_default=True, help="The fastest run counts.")
def main(corpus: Path, baseline: Path, repeats: int) -> None:
    """Convert the lines of CORPUS to each format, and read the column of texts."""
    lines = [line.strip() for line in corpus.read_text().splitlines()]
    print("format\tCPU s\tbaseline s\tratio\tMB at a tenth\tMB\tratio")
    with tempfile.TemporaryDirectory() as directory:
        for format in FORMATS:
            write_corpus(small := Path(directory, f"small.{format}"), lines[: len(lines) // 10])
            write_corpus(large := Path(directory, f"large.{format}"), lines)
            runs = [
                [measure_reader(source, large) for source in (SOURCE_DIRECTORY, baseline)]
                for _ in range(repeats)
            ]
            (seconds, peak, length), (baseline_seconds, _, baseline_length) = map(
                min, zip(*runs, strict=True)
            )
            assert length == baseline_length
            small_peak = measure_reader(SOURCE_DIRECTORY, small)[1]
            print(
                f"{format}\t{seconds:.2f}\t{baseline_seconds:.2f}\t{seconds / baseline_seconds:.2f}"
                f"\t{small_peak:.0f}\t{peak:.0f}\t{peak / small_peak:.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
