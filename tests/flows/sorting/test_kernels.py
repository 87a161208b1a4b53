"""Both devices' sorting kernels against NumPy's stable sort."""

from importlib import import_module

import numpy as np
import pytest

from outcore.flows.sorting._plan import work_bytes
from tests.support import array_module, to_host

DTYPES = ["bool", "int8", "uint16", "float16", "int32", "float32", "uint64", "int64", "float64"]


def awkward(dtype, rows, seed=0):
    """Random bits, so every NaN is here, with many repeats of the extremes and both zeros."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return random.random(rows) < 0.5
    values = random.integers(0, 256, rows * dtype.itemsize, "uint8").view(dtype)
    if dtype.kind == "f":
        edges = [0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, np.finfo(dtype).smallest_subnormal]
    else:
        edges = [0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max]
    values[random.integers(0, rows, rows // 4)] = random.choice(np.array(edges, dtype), rows // 4)
    return values


def sortable(values, descending):
    return values if not descending else -values if values.dtype.kind == "f" else ~values


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("descending", [False, True])
def test_values_and_permutations(device, dtype, descending):
    kernels, xp = import_module(f"outcore.flows.sorting._{device}"), array_module(device)
    for rows in (1, 33, 3072, 3073, 200_001):
        values = awkward(dtype, rows)
        expected = np.argsort(sortable(values, descending), kind="stable")
        work = xp.empty(work_bytes(device, rows, alone=False), "uint8")
        found = kernels.order([(xp.array(values), descending)], work)
        np.testing.assert_array_equal(to_host(found), expected)
        found = kernels.sort_values(xp.array(values), xp.empty(rows, dtype), descending, work)
        assert to_host(found).tobytes() == values[expected].tobytes()


@pytest.mark.parametrize("power", [1, 8, 60])
def test_skewed_keys(device, power):
    kernels, xp = import_module(f"outcore.flows.sorting._{device}"), array_module(device)
    values = (2.0**62 * np.random.default_rng(0).random(700_000) ** power).astype("int64")
    values[::3] = 5
    work = xp.empty(work_bytes(device, len(values), alone=False), "uint8")
    found = kernels.order([(xp.array(values), False)], work)
    np.testing.assert_array_equal(to_host(found), np.argsort(values, kind="stable"))


def test_several_keys(device):
    kernels, xp = import_module(f"outcore.flows.sorting._{device}"), array_module(device)
    rows = 50_001
    keys = [
        (awkward("int8", rows), True),
        (awkward("bool", rows), False),
        (awkward("float64", rows), True),
    ]
    work = xp.empty(work_bytes(device, rows, alone=False), "uint8")
    found = kernels.order([(xp.array(values), descending) for values, descending in keys], work)
    expected = np.lexsort([sortable(*key) for key in reversed(keys)])
    np.testing.assert_array_equal(to_host(found), expected)
    out = xp.empty(100, "int8")
    kernels.gather(xp.array(keys[0][0]), found[500:600], out)
    np.testing.assert_array_equal(to_host(out), keys[0][0][expected[500:600]])


@pytest.mark.parametrize("dtype", ["int32", "uint64"])
def test_distinct(device, dtype):
    kernels, xp = import_module(f"outcore.flows.sorting._{device}"), array_module(device)
    for rows in (1, 257, 200_001):
        values = np.sort(awkward(dtype, rows))
        out = xp.empty(rows, dtype)
        work = xp.empty(work_bytes(device, rows, alone=True), "uint8")
        count = kernels.distinct(xp.array(values), out, work)
        np.testing.assert_array_equal(to_host(out[:count]), np.unique(values))
