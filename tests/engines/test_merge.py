"""The merge rule, and merging Hogwild replicas."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from planted import build_model, generate_grouped_lines

from fastw2v.engines.hogwild import (
    HogwildEngine,
    create_replica,
    create_replica_group,
    merge_replica,
)
from fastw2v.engines.merge import create_merge_config
from fastw2v.engines.principal_axes import create_principal_axes, update_principal_axes
from fastw2v.training.trainer import Trainer


def test_principal_axes_match_svd_of_weighted_output_rows():
    model, rng = build_model(generate_grouped_lines(3000), dim=100), np.random.default_rng(0)
    outputs, weights = model.state.matrices["output"], model.estimate_update_counts()["output"]
    outputs[:] = rng.normal(size=(200, 8)) @ rng.normal(size=(8, 100))
    outputs += rng.normal(size=outputs.shape) / 4
    axes = create_principal_axes(model)
    update_principal_axes(axes, np.zeros(8, np.float32))
    actual = np.array([view_floats(row, 100) for row in axes.rows[:8]])
    expected = np.linalg.svd(outputs * np.sqrt(weights)[:, None]).Vh[:8]
    np.testing.assert_allclose(actual.T @ actual, expected.T @ expected, atol=1e-3)


def view_floats(address, count):
    return np.ctypeslib.as_array((ctypes.c_float * count).from_address(int(address)))


def test_merging_unchanged_replica_preserves_shared_rows():
    model = build_model(generate_grouped_lines(3000), dim=96)
    Trainer(model, HogwildEngine(model, 1)).run_jobs(50)
    inputs, axes = model.state.matrices["input"], create_principal_axes(model)
    group = create_replica_group(np.full(len(inputs), 1e3), 4, 10**4)
    replica = create_replica(inputs, group, create_merge_config(inputs, axes))
    update_principal_axes(axes, replica.config.scratch)
    for _ in range(2):  # the first merge initializes the replica
        inputs += inputs[::-1]  # simulates updates by other threads or ranks
        expected = inputs.copy()
        merge_replica(replica, len(inputs), 0.05)
        assert axes.axis_count and np.array_equal(inputs, expected)


def test_concurrent_merges_lose_no_update():
    """Each thread increments its own column. A learning rate of 0 makes the merge scale 1."""
    model, thread_count, merge_count = build_model([list("abcdefgh")], dim=4096), 4, 5000
    shared = model.state.matrices["output"]
    group = create_replica_group(np.full(len(shared), 1e3), thread_count, 10**4)

    def increment_column(column):
        replica = create_replica(
            shared, group, create_merge_config(shared, create_principal_axes(model, False))
        )
        for _ in range(merge_count):
            replica.memory[: len(shared), column] += 1
            merge_replica(replica, len(shared), 0.0)
        while merge_replica(replica, len(shared), 0.0):
            pass

    with ThreadPoolExecutor(thread_count) as pool:
        list(pool.map(increment_column, range(thread_count)))
    assert (shared[:, :thread_count] == merge_count).all()
