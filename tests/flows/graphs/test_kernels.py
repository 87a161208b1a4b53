"""Both devices' kernels against NumPy, on hubs, short rows and gaps of every length."""

from importlib import import_module

import numpy as np
import pytest

from outcore.chunked.stores.graph._adjacency import Partition
from outcore.chunked.stores.graph._packing import group_count, pack, packed_bound, packed_size
from outcore.flows.graphs.engine._workload import GimvStep
from tests.support import array_module, to_host

SHAPES = [(1, 300), (7, 70_000), (200, 20_000_000), (100_000, 1000)]
SIZES = (1, 31, 32, 33, 511, 512, 513, 1024, 20_001)
COMBINE2 = {
    "value": lambda weight, value: value,
    "times": np.multiply,
    "plus": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": lambda weight, value: value * (weight != 0),
}


def sorted_keys(random, targets, sources, edges):
    rows, columns = (random.integers(0, size, edges, "uint64") for size in (targets, sources))
    return np.sort(rows << 32 | columns)


def check_multiply(device, step, targets, sources, width=()):
    kernels = import_module(f"outcore.flows.graphs.engine._{device}")
    xp, random, first = array_module(device), np.random.default_rng(0), 5
    # These small integers combine exactly in any order.
    values = random.integers(1, 97, (sources, *width), "uint8").astype(step.dtype)
    values = (-1.0) ** values if step.combine_all == "times" else values
    on_device = xp.array(values)
    for edges in SIZES:
        keys = sorted_keys(random, targets, sources, edges)
        packed, rows = pack(keys + (first << 32 | first), np.empty(packed_bound(edges), "uint8"))
        partition = Partition(0, edges, rows, len(packed), 0, 0, 0, 0)
        weights = random.integers(0, 9, edges) if step.weights else np.ones(edges)
        packed = (
            np.r_[packed, weights.astype(step.weights).view("uint8")] if step.weights else packed
        )
        expected = np.full((targets, *width), step.identity, step.dtype)
        sums = xp.array(expected)
        kernels.multiply(step, on_device, first, sums, first, partition, xp.array(packed))
        weights = weights.astype(step.dtype).reshape(-1, *[1] * len(width))
        terms = COMBINE2[step.combine2](weights, values[keys & 0xFFFFFFFF])
        step.ufunc.at(expected, (keys >> 32).astype(int), terms)
        np.testing.assert_array_equal(to_host(sums), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("targets", "sources"), SHAPES)
def test_the_plain_product(device, dtype, targets, sources):
    check_multiply(device, GimvStep("value", "plus", dtype), targets, sources)


@pytest.mark.parametrize(
    "step",
    [
        GimvStep("times", "plus", "float64", "float32"),
        GimvStep("plus", "min", "float64", "float64"),
        GimvStep("min", "max", "float32", "float32"),
        GimvStep("max", "min", "float64", "float32"),
        GimvStep("value", "times", "float64"),
        GimvStep("plus", "plus", "int64"),
        GimvStep("and", "or", "int64", "float32"),
        GimvStep("times", "and", "int64"),
    ],
    ids=str,
)
def test_every_combine(device, step):
    for shape in (3, 300), (5000, 70_000):
        check_multiply(device, step, *shape)


@pytest.mark.parametrize(
    ("step", "widths"),
    [
        (GimvStep("times", "plus", "float64", "float64"), (1, 2, 3, 17, 32, 70)),
        (GimvStep("value", "max", "uint8"), (16, 256)),
    ],
)
def test_rows_of_values(device, step, widths):
    for width in widths:
        for shape in (3, 300), (3000, 7000):
            check_multiply(device, step, *shape, (width,))


@pytest.mark.parametrize(("targets", "sources"), [*SHAPES, (2**32 - 1, 2**32 - 1)])
def test_both_devices_pack_the_same_bytes(device, targets, sources):
    kernels = import_module(f"outcore.flows.graphs.build._{device}")
    xp, random = array_module(device), np.random.default_rng(0)
    for edges in (*SIZES, 32 * 512):
        keys = sorted_keys(random, targets, sources, edges)
        expected, rows = pack(keys, np.empty(packed_bound(edges), "uint8"))
        keys, work = xp.array(keys), xp.empty(2 * group_count(edges) + 2, "uint32")
        measured = kernels.measure(keys, work)
        assert (measured[0], packed_size(edges, *measured)) == (rows, len(expected))
        kernels.pack(keys, work, rows, out := xp.full(len(expected), 255, "uint8"))
        np.testing.assert_array_equal(to_host(out), expected)
