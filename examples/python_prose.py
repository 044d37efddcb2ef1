"""Print the docstrings and comments of Python's own library, a paragraph a line."""

import re
import sys
import sysconfig
from pathlib import Path

PROSE_PATTERN = re.compile(r'"""(.*?)"""|((?:^[ \t]*# [^\n]*\n)+)', re.DOTALL | re.MULTILINE)

sys.stdout.reconfigure(encoding="utf-8")
library = Path(sysconfig.get_path("stdlib"))
for path in sorted(library.rglob("*.py")):
    if {"site-packages", "dist-packages", "encodings"}.isdisjoint(path.relative_to(library).parts):
        for docstring, comment in PROSE_PATTERN.findall(path.read_text("utf-8", "replace")):
            for paragraph in (docstring or comment).split("\n\n"):
                print(*paragraph.split())
