"""The directions in which the loss has the highest curvature with respect to an input row.

An input row's gradient is a sum of output rows, so these are the output matrix's principal axes.
Output rows have such directions too, but averaging along those lowers the similarity scores.
"""

from typing import NamedTuple

import numpy as np

from fastw2v.jit.compile import inline, kernel
from fastw2v.jit.rows import add_scaled_row, compute_dot_product, copy_row
from fastw2v.jit.simd.floats import (
    SHORT_LANES,
    VECTOR_BYTES,
    fma,
    load_vector,
    reduce_sums,
    store_short,
    store_vector,
    zeros_like,
)
from fastw2v.jit.simd.loops import scalar_range
from fastw2v.jit.simd.memory import get_pointer, load_tuple
from fastw2v.model.base import Model
from fastw2v.model.embedding_table import allocate_scratch_rows

MAX_SAMPLE_ROWS = 1024  # the most frequently updated rows of each output matrix
MIN_OSCILLATING_REPLICAS = 3  # two threads overshoot too little for the axes to be worthwhile
_ITERATION_COUNT = 3
_DIMENSIONS_PER_AXIS = 12  # so that most directions of a small model are not averaged


class PrincipalAxes(NamedTuple):
    axis_count: int  # 0 if disabled
    row_bytes: int
    rows: np.ndarray  # addresses: SHORT_LANES axes, orthonormal or zero, then as many scratch rows
    output_rows: np.ndarray  # addresses of the sampled output rows
    weights: np.ndarray  # of `output_rows`


def create_principal_axes(model: Model, is_enabled: bool = True) -> PrincipalAxes:
    """Allocate the axes of `model`, which are zero until `update_principal_axes` is called."""
    matrices, addresses, weights = model.get_trainable_matrices(), list[int](), list[float]()
    for name, update_counts in model.estimate_update_counts().items():
        if is_enabled and name != "input":
            indices = np.flatnonzero(update_counts[:MAX_SAMPLE_ROWS])
            addresses += (matrices[name].ctypes.data + indices * matrices[name].strides[0]).tolist()
            weights += (update_counts[indices] / update_counts.sum()).tolist()
    dim, row_bytes = matrices["input"].shape[1], matrices["input"].strides[0]
    axis_count = min(dim // _DIMENSIONS_PER_AXIS, SHORT_LANES, len(addresses))
    rows = allocate_scratch_rows(2 * SHORT_LANES, dim)
    return PrincipalAxes(axis_count, row_bytes, rows, np.array(addresses, int), np.array(weights))


def clone_principal_axes(axes: PrincipalAxes) -> PrincipalAxes:
    """Return `axes` with new rows, which another thread can update independently."""
    return axes._replace(rows=allocate_scratch_rows(len(axes.rows), axes.row_bytes // 4))


@kernel
def update_principal_axes(axes: PrincipalAxes, scratch: np.ndarray) -> None:
    """Compute `axes` by subspace iteration. `scratch` must hold SHORT_LANES float32 values.

    The result depends only on the current output rows, so a resumed run computes the same axes.
    """
    row_bytes, current = axes.row_bytes, get_axis_rows(axes)
    updated = load_tuple(get_pointer(axes.rows, SHORT_LANES), 8)
    for axis in scalar_range(0, axes.axis_count, 1):
        copy_row(axes.output_rows[axis], updated[axis], row_bytes)
    _orthonormalize_axes(axes)
    for _ in scalar_range(0, _ITERATION_COUNT if axes.axis_count else 0, 1):
        for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
            store_vector(updated, offset, zeros_like(updated))
        for index in scalar_range(0, len(axes.output_rows), 1):
            row, products = axes.output_rows[index], zeros_like(current)
            for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
                products = fma(load_vector(row, offset), load_vector(current, offset), products)
            store_short(get_pointer(scratch, 0), reduce_sums(products) * axes.weights[index])
            factors = load_tuple(get_pointer(scratch, 0), updated)
            for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
                sums = fma(factors, load_vector(row, offset), load_vector(updated, offset))
                store_vector(updated, offset, sums)
        _orthonormalize_axes(axes)


@inline
def get_axis_rows(axes: PrincipalAxes) -> tuple[int, ...]:
    return load_tuple(get_pointer(axes.rows, 0), 8)


@inline
def _orthonormalize_axes(axes: PrincipalAxes) -> None:
    """Apply Gram-Schmidt to the scratch rows, giving the axes. A dependent row becomes zero."""
    row_bytes = axes.row_bytes
    for axis in scalar_range(0, axes.axis_count, 1):
        row, first_squared_norm = axes.rows[SHORT_LANES + axis], 1e-30
        for pass_index in scalar_range(0, 2, 1):  # one pass leaves too much rounding error
            for previous in scalar_range(0, axis, 1):
                projection = compute_dot_product(row, axes.rows[previous], row_bytes)
                add_scaled_row(row, axes.rows[previous], -projection, row_bytes)
            if pass_index == 0:
                first_squared_norm = compute_dot_product(row, row, row_bytes)
        squared_norm = compute_dot_product(row, row, row_bytes)
        scale = squared_norm**-0.5 if squared_norm > max(first_squared_norm / 4, 1e-30) else 0.0
        for offset in scalar_range(0, row_bytes, VECTOR_BYTES):
            store_vector(axes.rows[axis], offset, load_vector(row, offset) * scale)
