"""Compiling kernels for NVIDIA GPUs. Only `warp.py` and a cache miss import numba-cuda-mlir."""
