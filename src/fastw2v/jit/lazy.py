"""Modules that are imported on first use, so that running cached kernels never imports Numba."""

import importlib
from typing import Any


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._module_name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module(self._module_name), name)


cgutils: Any = _LazyModule("numba.core.cgutils")
types: Any = _LazyModule("numba.core.types")
numba_types: Any = _LazyModule("fastw2v.jit.numba_types")
