import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import psutil
import pytest

UNGUARDED_SCRIPT = """
import itertools
from fastw2v.system.parallel import map_in_processes

try:
    for number in map_in_processes(abs, itertools.count(-1, -1), 2):
        if number == 20:
            print("working", flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("stop", ["ctrl-c", "kill"])
def test_no_process_outlives_a_script_without_a_main_guard(tmp_path, stop):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, tmp_path / "script.py"], process_group=0, **pipes) as script:
        try:
            assert script.stdout.readline() == "working\n"
            assert len(script.children()) >= 2
            os.killpg(script.pid, signal.SIGINT) if stop == "ctrl-c" else script.kill()
            # The workers hold these pipes too, so the pipes end only when every process has.
            out, errors = script.communicate(timeout=60)
        except BaseException:
            with suppress(ProcessLookupError):  # leaving the outer `with` waits for the script
                os.killpg(script.pid, signal.SIGKILL)
            raise
    assert (out, errors) == ("interrupted\n", "") if stop == "ctrl-c" else out == ""


def test_signal_tests_pass_in_a_background_job(tmp_path):
    test = f"{__file__}::test_no_process_outlives_a_script_without_a_main_guard[ctrl-c]"
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "--basetemp", tmp_path]
    ignore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_IGN)
    subprocess.run([*command, test], preexec_fn=ignore_sigint, check=True, timeout=120)
