import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

import fastw2v
from fastw2v.cli import main
from fastw2v.system.signals import STOP_SIGNALS

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

COMMAND = [sys.executable, "-m", "fastw2v"]


def pytest_configure():
    """Restore the signal handlers that `&` or `nohup` set to SIG_IGN; subprocesses inherit them."""
    handlers = dict.fromkeys(STOP_SIGNALS, signal.SIG_DFL)
    for signal_number, handler in (handlers | {signal.SIGINT: signal.default_int_handler}).items():
        if signal.getsignal(signal_number) == signal.SIG_IGN:
            signal.signal(signal_number, handler)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory, from which subprocesses import the package under test."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTW2V_MODEL", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(Path(fastw2v.__file__).parents[1]), prepend=os.pathsep)
    return tmp_path


@pytest.fixture
def run_cli(workdir):
    """`run_cli("similar", "king", input=...)`: run a subprocess and return its result, decoded.

    With `text=False` the output stays bytes. `env` adds to the environment.
    """

    def run_cli(*arguments, input=b"", env=None, text=True, **options):
        result = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            input=input.encode() if isinstance(input, str) else input,
            env=os.environ | (env or {}),
            **{"capture_output": True, "timeout": 300} | options,
        )
        if text:
            result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
        return result

    return run_cli


@pytest.fixture
def start_cli(workdir):
    """`start_cli("train", "-")`: start a subprocess with binary pipes, killed at teardown."""
    processes = []

    def start_cli(*arguments, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        processes.append(subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options))
        return processes[-1]

    yield start_cli
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def invoke_cli(workdir):
    """`invoke_cli("similar", "king")`: run the command in this process; return its `Result`."""

    def invoke_cli(*arguments, input=None, env=None):
        arguments = list(map(str, arguments))
        return CliRunner().invoke(main, arguments, input=input, env=env, catch_exceptions=False)

    return invoke_cli


@pytest.fixture
def gpu():
    from fastw2v.engines.cuda.device import Device

    try:
        device = Device()
    except fastw2v.Error as error:
        pytest.skip(str(error))
    device.create_context()
    yield device
    device.close()


@pytest.fixture(params=["emulated", "gpu"])
def device(request):
    """Runs a test on the emulator, and again on a real GPU where there is one."""
    from emulated_gpu import EmulatedDevice

    return EmulatedDevice() if request.param == "emulated" else request.getfixturevalue("gpu")
