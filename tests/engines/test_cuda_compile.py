"""The GPU kernels compile with no GPU present, and keep their rows in registers."""

import logging
import re
import subprocess

import pytest

from fastw2v.engines.cuda.step import choose_shape
from fastw2v.engines.cuda.training_kernel import build_training_kernel
from fastw2v.engines.cuda.window_kernel import build_window_kernel
from fastw2v.jit.cuda import compile as cuda_compile

pathfinder = pytest.importorskip("cuda.pathfinder", reason="the cuda extra is for Linux")

PTX_TYPES = {"int32": "u32", "float32": "f32"}  # int64 and pointers are u64


def assert_uses_only_registers(compiled, capability, directory):
    (directory / "kernel.ptx").write_text(compiled.ptx)
    ptxas = pathfinder.find_nvidia_binary_utility("ptxas")
    command = [ptxas, "--verbose", "--gpu-name=sm_{}{}".format(*capability), "kernel.ptx"]
    log = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stderr
    sizes = re.findall(r"(\d+) bytes (?:stack frame|spill stores|spill loads)", log)
    assert len(sizes) >= 3 and set(sizes) == {"0"}, log
    assert ".f64" not in compiled.ptx  # most GPUs are 64 times slower at it


@pytest.mark.parametrize(
    "dim, is_cbow, capability",
    [
        (100, False, (9, 0)),
        (100, True, (9, 0)),
        (300, False, (9, 0)),
        (300, True, (7, 5)),
        (1024, False, (12, 0)),
    ],
)
def test_training_kernel_does_not_spill(tmp_path, dim, is_cbow, capability):
    shape = choose_shape(dim, 5, is_cbow, capability)
    compiled = cuda_compile.compile_kernel(capability, build_training_kernel, shape)
    assert_uses_only_registers(compiled, capability, tmp_path)
    entry = compiled.ptx.partition(f".entry {compiled.entry_name}(")[2].partition(")")[0]
    expected = [PTX_TYPES.get(name, "u64") for name in compiled.parameter_types.values()]
    assert re.findall(r"\.param \.(\w+)", entry) == expected  # as `Device.launch` passes them
    assert ("red.global.add.v4.f32" in compiled.ptx) == (capability >= (9, 0))


def test_window_kernel_compiles_once_and_leaves_logging_unconfigured(tmp_path, monkeypatch):
    monkeypatch.setenv("FASTW2V_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as patch:
        patch.setattr(logging.root, "handlers", [])
        compiled = cuda_compile.compile_kernel((9, 0), build_window_kernel)
        assert not logging.root.handlers
    assert_uses_only_registers(compiled, (9, 0), tmp_path)
    monkeypatch.delattr(cuda_compile, "_compile_uncached")
    assert cuda_compile.compile_kernel((9, 0), build_window_kernel) == compiled
