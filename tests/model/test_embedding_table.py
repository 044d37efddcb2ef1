import numpy as np
import pytest

from fastw2v.model.embedding_table import EmbeddingTable, fill_uniform
from fastw2v.system.parallel import limit_threads


@pytest.mark.parametrize("threads", [1, 5])
@pytest.mark.parametrize("dim", [1, 7, 100, 2000])
def test_fill_uniform_is_independent_of_thread_count(threads, dim):
    with limit_threads(threads):
        table = EmbeddingTable(301, dim, block_bytes=5000)
        assert not table.padded.any()
        fill_uniform(table.values, 0.3, seed=4, block_value_count=100)
    expected = (np.random.default_rng(4).random((301, dim), np.float32) - 0.5) * 0.6
    assert np.array_equal(table.values, expected)
    assert not table.padded[:, dim:].any()
