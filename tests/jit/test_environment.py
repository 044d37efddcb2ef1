"""Compilation and caching under different environments, accounts and dependency versions."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import numba
import pytest
from packaging.requirements import Requirement

PROGRAM = """
import numba, numpy as np
from fastw2v.jit.compile import inline
from fastw2v.jit.compile import kernel
from fastw2v.jit.simd.bytes import select_branchless

@inline
def clamp_to_zero(number):
    return select_branchless(number > 0, number, 0)

@kernel
def sum_positive(numbers):
    return clamp_to_zero(numbers[0]) + clamp_to_zero(numbers[1])

print(sum_positive(np.array([-3, 7])), type(numba.njit(lambda: 0)).__name__)
"""
NO_ACCOUNT = (
    "import pwd; pwd.getpwuid = {}.__getitem__; import logging; logging.basicConfig(level=20)"
)


def run_python(code, **variables):
    unset = ("HOME", "XDG_CACHE_HOME", "FASTW2V_CACHE")
    env = {name: value for name, value in os.environ.items() if name not in unset} | variables
    result = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_kernels_compile_despite_numba_disable_jit(workdir):
    assert (
        run_python(PROGRAM, NUMBA_DISABLE_JIT="1", FASTW2V_CACHE="cache").stdout == "7 function\n"
    )


def test_cache_key_includes_only_codegen_settings(workdir):
    def count_cached_kernels(**variables):
        run_python(PROGRAM, FASTW2V_CACHE="cache", **variables)
        return len(os.listdir("cache"))

    assert count_cached_kernels() == 1
    assert count_cached_kernels(NUMBA_NUM_THREADS="1", NUMBA_CACHE_DIR="other") == 1
    assert count_cached_kernels(NUMBA_OPT="0") == 2


def test_kernels_run_without_home_directory(workdir):
    result = run_python(NO_ACCOUNT + PROGRAM)
    assert result.stdout.startswith("7 ")
    assert "set FASTW2V_CACHE" in result.stderr
    assert not list(workdir.iterdir())


def test_cached_kernel_runs_without_importing_numba(workdir):
    program = PROGRAM.replace("import numba, ", "import sys, ").replace(
        "type(numba.njit(lambda: 0)).__name__", "'numba' in sys.modules"
    )
    assert run_python(program, FASTW2V_CACHE="cache").stdout == "7 True\n"
    assert run_python(program, FASTW2V_CACHE="cache").stdout == "7 False\n"


@pytest.mark.parametrize("has_bars", [True, False])
def test_compiling_draws_a_line_only_among_progress_bars(workdir, has_bars):
    program = (
        "from fastw2v.system import progress_bars; progress_bars._ELAPSED_TIME_DELAY = 0\n"
        f"with progress_bars.open_progress_callback({has_bars}): exec({PROGRAM!r})"
    )
    assert ("compiling 00:00" in run_python(program, FASTW2V_CACHE="cache").stderr) == has_bars
    assert "compiling" not in run_python(program, FASTW2V_CACHE="cache").stderr


@pytest.fixture
def version_specifiers():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    return {
        requirement.name: requirement.specifier
        for requirement in map(Requirement, project["dependencies"])
    }


def test_dependencies_exclude_click_with_boolean_flag_bug(version_specifiers):
    assert "8.2.0" not in version_specifiers["click"]


def test_numba_dependency_has_upper_bound(version_specifiers):
    assert numba.__version__ in version_specifiers["numba"]
    assert "0.999" not in version_specifiers["numba"]
