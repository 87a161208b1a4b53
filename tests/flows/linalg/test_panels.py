"""Whatever a matrix is stored as, its pieces and panels on the device are its dense values."""

from contextlib import closing

import numpy as np
import pytest
import scipy.sparse

from outcore.chunked.arrays import (
    Bfloat16,
    ChunkedArray,
    CsrArray,
    Joined,
    Transposed,
    save_array,
    with_markers,
)
from outcore.clusters.executor import Workspace
from outcore.clusters.memory import Budget, Buffer, Buffers
from outcore.flows.linalg.panels import plan_pieces, stream_panels, stream_pieces
from tests.support import to_host

ROWS, COLUMNS = 700, 45


def sparse(folder, random):
    """With empty rows, rows out of order, repeats, and one row longer than a transfer."""
    counts = random.integers(0, 30, ROWS) * (random.random(ROWS) < 0.7)
    counts[:140], counts[300] = 0, 4000
    offsets = np.concatenate([[0], np.cumsum(counts)])
    arrays = offsets, random.integers(0, COLUMNS, offsets[-1]), random.integers(1, 9, offsets[-1])
    stored = (save_array(folder / str(number), each) for number, each in enumerate(arrays))
    expected = scipy.sparse.csr_array(arrays[::-1], (ROWS, COLUMNS)).toarray()
    return CsrArray.checked("x", (ROWS, COLUMNS), *stored), expected


def genotypes(folder, random):
    calls = random.integers(-1, 3, (COLUMNS, ROWS), "int8")
    source = Transposed(with_markers(save_array(folder / "x", calls), [-1]))
    return source, np.where(calls < 0, np.nan, calls).T


def halves(folder, random):
    values = random.standard_normal((ROWS, COLUMNS)).astype("float16")
    values[0, :3] = np.inf, np.nan, 6e-8
    return save_array(folder / "x", values), values


def brain_floats(folder, random):
    bits = random.standard_normal((ROWS, COLUMNS), "float32").view("uint32") >> 16
    source = Bfloat16(save_array(folder / "x", bits.astype("uint16")))
    return source, (bits << 16).view("float32")


def plain(folder, random):
    values = random.integers(0, 1000, (ROWS, COLUMNS))
    return save_array(folder / "x", values), values


def in_chunks(path, values, chunks):
    array = ChunkedArray.new(path, values.shape, chunks, values.dtype)
    for row, column in (np.array(list(np.ndindex(array.grid))) * chunks).tolist():
        array.write(values[row : row + chunks[0], column : column + chunks[1]], row, column)
    return array


def narrow(folder, random):
    values = random.standard_normal((ROWS, COLUMNS), "float32")
    above, below = values[:333], values[333:]
    arrays = in_chunks(folder / "a", above, (32, 4)), in_chunks(folder / "b", below, (50, 4))
    return Joined(arrays), values


def narrow_codes(folder, random):
    calls = random.integers(-1, 3, (ROWS, COLUMNS), "int8")
    source = with_markers(in_chunks(folder / "x", calls, (128, 7)), [-1])
    return source, np.where(calls < 0, np.nan, calls)


@pytest.mark.parametrize(
    "make", [sparse, genotypes, halves, brain_floats, plain, narrow, narrow_codes]
)
def test_pieces_and_panels(make, device, tmp_path):
    source, expected = make(tmp_path, np.random.default_rng(0))
    on_gpu = device == "gpu" or make in (narrow, narrow_codes)  # the CPU can follow that plan too
    budget = Budget(64 << 20, 64 << 20 if on_gpu else None, threads=2, slot=16 << 10)
    plan = plan_pieces(source, budget)
    assert bool(plan.arrays) == (make is not plain)
    own = Buffer("panel", (97, COLUMNS), "float64"), Buffer("scaling", (2, COLUMNS), "float64")
    space = Workspace(Buffers(device, plan.inbound, arrays=plan.arrays + own))
    with closing(space), space.backend.active():
        height, _ = plan.cut(64, 20, ranges=2)
        parts, found = [(source, range(5, 300)), (source, range(300, ROWS))], []
        for piece in stream_pieces(space, plan, parts, [range(3, 23), range(30, 45)], height):
            wanted = expected[np.ix_(piece.rows, piece.columns)]
            np.testing.assert_array_equal(to_host(piece.values), wanted)
            found += piece.rows
        assert sorted(found) == sorted(2 * list(range(5, ROWS)))

        shifts, scales = space.arrays["scaling"]
        shifts[:], scales[:] = 1, 2
        rows, panel = range(5, ROWS), space.arrays["panel"]
        panels = stream_panels(space, plan, source, rows, panel, shifts, scales, True)
        stacked = np.concatenate([to_host(values) for _, values in panels])
    wanted = 2 * (expected[5:].astype("float64") - 1)
    np.testing.assert_array_equal(stacked, np.where(np.isnan(wanted), 0, wanted))
