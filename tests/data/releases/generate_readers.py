"""Write 0.2.0/readers.zip: tables and edge lists, each with a run that 0.2.0 interrupted.

Run it with that release's code, as described in generate.py.
"""

import contextlib
import importlib
import json
import shutil
import tempfile
from pathlib import Path

from generate import DIRECTORY, POLLING_MODULES, write_interrupted_run

import fastw2v

GRAPH = {"graph": True, "walk_length": 20}
FIELD = {"field": "x"}
GROUPS = {"field": "x", "group_by": "g"}
MATRIX = "%%MatrixMarket matrix coordinate real "
# name: (header, template of the rows, options)
CASES = {
    "third_column": ("source,target,km\n", "{a},{b},{c}\n", GRAPH),
    "shared_ids": ("user_id,item_id,rating\n", "{a},{b},{c}\n", GRAPH),
    "reversed_columns": ("target,source\n", "{a},{b}\n", GRAPH | {"directed": True}),
    "float_nodes": ("", "{a},{b}.0\n", GRAPH),
    "comments": ("", "n{a} n{b}\n#n{b} n{c}\n", GRAPH),
    "hashtags": ("", "#n{a} #n{b}\n", GRAPH),
    "konect": ("% bip unweighted\n", "{a} {b}\n", GRAPH),
    "rectangular_matrix": (MATRIX + "general\n20 30 60\n", "{a} {b} {c}\n", GRAPH),
    "symmetric_matrix": (
        MATRIX + "symmetric\n20 20 60\n",
        "{a} {b} {c}\n",
        GRAPH | {"directed": True},
    ),
    "float_ids": ("g,x\n", "{a},{b}.0\n{a}.0,{c}\n", GROUPS),
    "null_groups": ("g,x\n", "{a},{b}\nNA,{c}\nNULL,{a}\n,{b}\n", GROUPS),
    "printed_lists": ("g,x\n", "{a},\"['i{a}', 'i{b}', 'i{c}']\"\n", FIELD),
    "lists": ("", '{{"x": ["a{a} b{b}", "c{c}"]}}\n', FIELD | {"tokenizer": "words"}),
    "grouped_lists": ("", '{{"g": {a}, "x": ["a b", "c{c}"]}}\n', GROUPS),
    "tsv_quotes": ("g\tx\n", '{a}\t"a{a} b{b}\n{b}\tc{c} d"\n{c}\t"e" f{c}\n', FIELD),
    "missing_nodes": ("", "{a},{b}\n{c},NA\n", GRAPH),
}


def main():
    importlib.import_module(POLLING_MODULES["0.2.0"])._POLL_SECONDS = 1e-4
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for name, (header, template, options) in CASES.items():
            rows = (template.format(a=i % 7 + 1, b=i % 11 + 1, c=i % 5 + 1) for i in range(60))
            Path(name).write_text(header + "".join(rows))
            options = options | {"dim": 4, "threads": 1, "min_count": 1, "epochs": 300}
            Path(f"{name}.json").write_text(json.dumps(options))
            write_interrupted_run(fastw2v.train, name, Path(f"{name}.checkpoint"), options)
        shutil.make_archive(str(DIRECTORY / "0.2.0" / "readers"), "zip")


if __name__ == "__main__":
    main()
