"""Time reading an edge list, against pyarrow's own reader on the same file.

    python benchmarks/edge_lists.py [--rows 10000000] [--repeats 2]

fastw2v's time covers the file to node ids and weights. pyarrow's covers the file to a table, with
its defaults, so on all cores; "with ids" adds its dictionary encoding of the nodes. Sorting the
edges into a graph is timed separately.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv, parquet

from fastw2v.config.corpus import TextSettings
from fastw2v.config.graphs import EdgeSettings
from fastw2v.corpus.graphs.graph import build_graph
from fastw2v.corpus.graphs.reader import read_edges
from fastw2v.progress import ignore_progress

EDGES_PER_NODE = 10


def write_edge_lists(directory: Path, row_count: int) -> Iterator[tuple[Path, Callable]]:
    """Yield each file, and pyarrow's reader for it. Uniform nodes give the most cache misses."""
    random = np.random.default_rng(0)
    source, target = random.integers(row_count // EDGES_PER_NODE, size=(2, row_count))
    numbers = pa.table({"source": source, "target": target})
    weighted = numbers.append_column("weight", pa.array(random.random(row_count).round(4)))
    names = pa.table(
        [pc.binary_join_element_wise("user", c.cast(pa.string()), "_") for c in numbers.columns],
        numbers.column_names,
    )
    for name, table, delimiter in [
        ("numbers.csv", numbers, ","),
        ("numbers.txt", numbers, " "),
        ("weighted.csv", weighted, ","),
        ("names.tsv", names, "\t"),
    ]:
        options = csv.WriteOptions(delimiter=delimiter, quoting_style="none")
        csv.write_csv(table, directory / name, options)
        yield (
            directory / name,
            partial(csv.read_csv, parse_options=csv.ParseOptions(delimiter=delimiter)),
        )
    parquet.write_table(weighted, directory / "weighted.parquet")
    yield directory / "weighted.parquet", parquet.read_table


def encode_nodes(read_table: Callable, path: Path) -> pa.ChunkedArray:
    table = read_table(path)
    return pa.chunked_array(table["source"].chunks + table["target"].chunks).dictionary_encode()


def measure_seconds(function: Callable, repeats: int) -> np.ndarray:
    """Return the minimum wall-clock and CPU times of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        function()
        times.append(np.subtract((time.perf_counter(), time.process_time()), start))
    return np.min(times, axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    print(f"{arguments.rows:,} rows, {pa.cpu_count()} threads; seconds as wall-clock / CPU")
    print(f"{'file':18}{'pyarrow':>14}{'fastw2v':>14}{'ratio':>14}{'with ids':>14}{'sorting':>14}")
    with tempfile.TemporaryDirectory() as directory:
        for path, read_table in write_edge_lists(Path(directory), arguments.rows):
            read = partial(read_edges, path, TextSettings(), EdgeSettings(), ignore_progress)
            edges, table, directed = read()  # also loads the kernels
            assert len(edges.pairs) == arguments.rows
            baseline = measure_seconds(partial(read_table, path), arguments.repeats)
            reading = measure_seconds(read, arguments.repeats)
            sorting = measure_seconds(partial(build_graph, edges, len(table), directed), 1)
            encoding = measure_seconds(partial(encode_nodes, read_table, path), 1)
            results = baseline, reading, reading / baseline, encoding, sorting
            print(f"{path.name:18}" + "".join(f"{wall:7.2f} /{cpu:5.2f}" for wall, cpu in results))
            path.unlink()


if __name__ == "__main__":
    main()
