"""Both devices' products against SciPy's."""

from importlib import import_module

import numpy as np
import pytest
import scipy.sparse

from outcore.chunked._graph import Partition
from outcore.chunked._packing import pack, packed_bound
from tests.support import array_module, to_host


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("targets", "sources"), [(1, 300), (7, 70_000), (200, 20_000_000), (100_000, 1000)]
)
def test_hubs_short_rows_and_gaps_of_every_length(device, dtype, targets, sources):
    kernels, xp = import_module(f"outcore.flows.graphs._{device}"), array_module(device)
    random = np.random.default_rng(0)
    values = (np.arange(sources) % 97).astype(dtype)  # small integers sum exactly in any order
    for edges in (1, 31, 32, 33, 511, 512, 513, 1024, 20_001):
        rows, columns = (random.integers(0, size, edges, "uint64") for size in (targets, sources))
        packed, used = pack(np.sort(rows << 32 | columns), np.empty(packed_bound(edges), "uint8"))
        partition = Partition(0, edges, used, len(packed), 0, targets, 0, sources)
        sums = xp.ones(targets, dtype)
        kernels.multiply(partition, xp.array(packed), xp.array(values), sums)
        matrix = scipy.sparse.coo_array((np.ones(edges), (rows, columns)), (targets, sources))
        np.testing.assert_array_equal(to_host(sums), 1 + np.ravel(matrix @ values))
