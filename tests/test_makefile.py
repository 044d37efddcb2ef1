"""The Makefile's check of the Python version, which runs before anything is installed."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("make"), reason="make is not installed")


@pytest.fixture
def run_make(workdir, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)  # set under `make test`
    for name in ("Makefile", "pyproject.toml", ".python-version"):
        shutil.copy(Path(__file__).parents[1] / name, workdir)

    def run_make(*arguments):
        command = ["make", "VENV=.venv", *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    return run_make


def test_make_reports_missing_interpreter(run_make):
    result = run_make("demo", "PYTHON=./no-python")
    assert result.returncode and "./no-python is missing or too old" in result.stderr
    assert run_make("check-python", f"PYTHON={sys.executable}").returncode == 0


def test_make_rejects_virtualenv_of_older_python(run_make):
    Path(".venv/bin").mkdir(parents=True)
    Path(".venv/bin/python").symlink_to(sys.executable)
    Path(".venv/pyvenv.cfg").write_text(f"home = {Path(sys.base_prefix, 'bin')}\n")
    Path(".venv/.base").touch()
    assert run_make("check-python").returncode == 0
    Path(".python-version").write_text(f"3.{sys.version_info.minor + 1}\n")
    result = run_make("demo")
    assert result.returncode and ".venv does not run Python 3." in result.stderr
