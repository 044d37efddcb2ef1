"""Compiled kernels return what the same functions return in Python."""

import gc
import weakref
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest

from fastw2v.jit.compile import inline, jit_methods, kernel, specialize_calls


@jit_methods
class Scale(NamedTuple):
    factor: float

    def apply(self, value):
        return value * self.factor


@jit_methods
class Lookup(NamedTuple):
    is_negated: bool
    table: np.ndarray

    def apply(self, value):
        return -self.table[value] if self.is_negated else self.table[value]


@inline
def add_offset(value, offset=100):
    return value + offset


@kernel
def apply_all(first, second, value=2):
    return first.apply(value) + add_offset(second.apply(value)) + add_offset(0, offset=value)


@kernel
def return_arguments(flag, small, single, large, double):
    return flag, small, single, large, double


@kernel
def sum_weighted(matrix):
    total = 0
    for row in range(matrix.shape[0]):
        for column in range(matrix.shape[1]):
            total += matrix[row, column] * (10 * row + column)
    return total


@kernel
def count_collatz_steps(number):
    step_count, peak = 0, number
    while number != 1:
        if number & 1:
            successor = 3 * number + 1
            peak = max(peak, successor)
        else:
            successor = number // 2
        number, step_count = successor, step_count + 1
    return step_count, peak


@kernel
def apply_builtins(number):
    return int(number), number**2, number**3, min(number, 1), max(number, -9, 1)


@inline
def check_index(index):
    if index < 0:
        raise IndexError("index is negative")


@kernel
def increment_element(array, index):
    check_index(index)
    array[index] += 1


def test_methods_dispatch_by_class_with_default_and_keyword_arguments():
    scale, lookup = Scale(0.5), Lookup(True, np.array([3, 5, 7], np.int32))
    assert apply_all(scale, lookup) == 1 + 93 + 2
    assert apply_all(lookup, scale, value=1) == -5 + 100.5 + 1


def test_scalars_of_mixed_sizes_round_trip():
    arguments = True, np.int16(-3), np.float32(1.5), 2**64 - 1, 0.1
    assert return_arguments(*arguments) == arguments


def test_arrays_of_every_layout_are_indexed_like_numpy():
    matrix = np.arange(24).reshape(4, 6) ** 2
    for view in matrix, matrix.T, matrix[::-1, 1::2], np.broadcast_to(matrix[0], (3, 6)):
        assert sum_weighted(view) == sum_weighted.__wrapped__(view)


def test_variables_assigned_in_branches_and_loops():
    assert count_collatz_steps(27) == (111, 9232)


@pytest.mark.parametrize("number", [-2.75, 7, np.float32(1.5)])
def test_builtins_match_python(number):
    assert apply_builtins(number) == apply_builtins.__wrapped__(number)


def test_exception_in_callee_propagates():
    array = np.zeros(2, np.int64)
    with pytest.raises(IndexError, match="index is negative"):
        increment_element(array, -1)
    assert not array.any()


def test_read_only_array_cannot_be_written():
    with pytest.raises(Exception, match="readonly array"):
        increment_element(np.frombuffer(bytes(8), np.int64), 0)


def test_unsupported_argument_is_rejected():
    with pytest.raises(TypeError, match="type list"):
        increment_element([0], 0)


def test_specialized_call_keeps_bound_arrays_alive():
    array = np.zeros(2, np.int64)
    (increment,) = specialize_calls([partial(increment_element, array)], 0)
    reference = weakref.ref(array)
    del array
    gc.collect()
    increment(1)
    assert reference().tolist() == [0, 1]
