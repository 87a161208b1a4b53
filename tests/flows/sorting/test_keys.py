"""Encoded keys, their order on both devices, and the cuts of a merge, against Python's sort."""

from decimal import Decimal
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcore.flows.sorting import order_rows
from outcore.flows.sorting.tables._blocks import StoredBlock, first_key
from outcore.flows.sorting.tables._cuts import BlockRows, ranges, share_out, windows
from outcore.flows.sorting.tables._gather import Bytes
from outcore.flows.sorting.tables._kernels import key_kernels, work_bytes
from outcore.flows.sorting.tables._keys import encode_keys
from outcore.flows.sorting.tables._recipe import Scale
from tests.flows.sorting.test_kernels import DTYPES, awkward, sortable
from tests.support import array_module


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("prefix", [b"", b"https://" * 9])
def test_bytes_of_any_length(device, descending, prefix):
    random = np.random.default_rng(0)
    for rows in (1, 2, 9, 2049, 30_001):
        # Long prefixes are shared, and the bytes that need an escape are at the ends.
        pool = random.choice([0, 1, 2, 97, 255], 40 * rows, p=[0.9, 0.03, 0.03, 0.02, 0.02])
        pool, lengths = pool.astype("uint8").tobytes(), random.choice([0, 1, 6, 7, 8, 9, 30], rows)
        cells = [prefix + pool[40 * row :][:length] for row, length in enumerate(lengths)]
        keys = encode_keys([pa.array([b"-", *cells])[1:]], [descending])
        work = array_module(device).empty(work_bytes(rows, keys.nbytes), "uint8")
        found = key_kernels(device).order_keys(Bytes.of(keys), work)
        assert found.tolist() == sorted(range(rows), key=cells.__getitem__, reverse=descending)


@pytest.mark.parametrize("descending", [False, True])
def test_numbers_of_every_width_with_nulls(descending):
    nulls = np.arange(2000) % 7 == 0
    for dtype in DTYPES:
        values = awkward(dtype, 2000)
        found = order_rows([pa.array(values, mask=nulls)[5:]], [descending])
        keys = sortable(np.where(nulls, values[0], values), descending)
        np.testing.assert_array_equal(found, np.lexsort([keys[5:], nulls[5:]]))


@pytest.mark.parametrize("decimal", [pa.decimal32, pa.decimal64, pa.decimal128, pa.decimal256])
def test_decimals(decimal):
    digits = {32: 9, 64: 18, 128: 38, 256: 76}[decimal(1).bit_width]
    powers = [sign * 7**power for power in range(digits) for sign in (1, -1)]
    keys = pa.array([None, *map(Decimal, powers)], decimal(digits))
    assert keys.take(order_rows([keys], [True])).to_pylist() == [*sorted(powers)[::-1], None]


@settings(max_examples=60)
@given(st.integers(1, 6), st.sampled_from([1, 5, 500]), st.booleans(), st.integers(0, 9999))
def test_a_merge_is_cut_into_bounded_ranges_in_order(count, distinct, collapses, seed):
    random, runs, batches, rows = np.random.default_rng(seed), [], [], []
    for _ in range(count):
        keys = np.sort(random.integers(0, distinct, random.integers(1, 60)))
        keys = np.unique(keys) if collapses else keys
        numbers = range(len(rows), len(rows) + len(keys))
        rows += zip(keys.tolist(), numbers, strict=True)
        text = ["x" * size**3 for size in random.integers(0, 8, len(keys))]
        columns = [keys, numbers, text, encode_keys([pa.array(keys)], [False])]
        batch, run = pa.record_batch(columns, list("abcd")), []
        for block, weight in Scale(batch.schema).split(batch, 600):
            run.append(StoredBlock(first_key(block), weight, len(batches), 0, 0, 0))
            batches.append(BlockRows.of(block, Scale(batch.schema)))
        runs.append(run)

    merged = []
    for share in share_out(runs, 1 + seed % 4):
        for window in windows(share, lambda block: batches[block.name], 2000, collapses):
            for slices, weight in ranges(window, 900, collapses):
                table = pa.Table.from_batches(slices).sort_by("a")
                assert weight <= 900 or (collapses and len(table) <= 2 * count)
                merged.append(
                    list(zip(table["a"].to_pylist(), table["b"].to_pylist(), strict=True))
                )
    assert list(chain(*merged)) == sorted(rows)
    assert not collapses or all(one[-1][0] < other[0][0] for one, other in pairwise(merged))
