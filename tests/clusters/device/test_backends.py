"""The conformance suite: both back ends, and the pipeline on each, behave the same."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import google_crc32c
import numpy as np
import pytest

from outcore.chunked import StoreError
from outcore.chunked.arrays import ChunkedArray, Region, VerbatimRead
from outcore.clusters.device._backend import CpuBackend
from outcore.clusters.device._pipeline import Load
from outcore.clusters.executor import _workspace
from outcore.clusters.executor._workspace import Cancelled, Workspace
from outcore.clusters.memory._budget import Buffer, Buffers, Ring
from tests.support import to_host

INT64 = np.dtype("int64")


class LateCopies(CpuBackend):
    """Stands in for a card: its copies are queued, and happen a little later."""

    shares_memory = False

    def __init__(self):
        self._queues = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def _copy(self, source, target):
        time.sleep(1e-4)
        target[...] = source

    def copy_in(self, host, device, after):
        return self._queues[0].submit(self._copy, host, device)

    def copy_out(self, device, host, after):
        return self._queues[1].submit(self._copy, device, host)

    def wait(self, event):
        return event and event.result()

    def hold_kernels(self, until):
        self.wait(until)


@pytest.fixture(params=["cpu", "late copies", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request, monkeypatch):
    if request.param != "late copies":
        return request.param
    monkeypatch.setattr(_workspace, "backend_for", lambda device: LateCopies())
    return "gpu"


@contextmanager
def workspace(device, slots=3, size=1 << 16, check=lambda: None):
    arrays = (Buffer("vector", (100_000,), "float32"), Buffer("odd", (3, 5), "uint8"))
    space = Workspace(Buffers(device, Ring(slots, size), Ring(slots, size), arrays, 4096), check)
    try:
        with space.backend.active():
            yield space
    finally:
        space.close()


def test_bytes_go_to_the_device_and_back(device):
    backend = _workspace.backend_for(device)
    there, back, memory = (
        backend.allocate_host(5000),
        backend.allocate_host(5000),
        backend.allocate(5000),
    )
    there[:] = np.arange(5000) % 251
    with backend.active():
        backend.hold_kernels(until=backend.copy_in(there, memory, after=None))
        memory += 1
        backend.wait(backend.copy_out(memory, back, after=backend.mark()))
    np.testing.assert_array_equal(back, there + 1)
    backend.close()


@pytest.mark.parametrize("words", [1, 255, 65_535, 65_536, 65_537, 1_000_003])
def test_checksums_on_the_device_are_crc32c(device, words):
    backend = _workspace.backend_for(device)
    host, memory = backend.allocate_host(8 * words), backend.allocate(8 * words)
    host[:] = np.random.default_rng(words).integers(0, 256, len(host))
    halves = [slice(0, 4 * words), slice(4 * words, None)]
    expected = [google_crc32c.value(host[half].tobytes()) for half in halves]
    copied = backend.copy_in(host, memory, after=None)
    assert backend.checksums([(host[half], memory[half]) for half in halves], copied) == expected
    backend.close()


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("flipped", [None, 0, 3_000_001, -5, -1])
def test_a_large_chunk_that_is_damaged_never_reaches_a_kernel(device, tmp_path, dtype, flipped):
    width = 4100 // np.dtype(dtype).itemsize
    values = np.random.default_rng(0).integers(0, 100, (1027, 2 * width)).astype(dtype)
    array = ChunkedArray.new(tmp_path, values.shape, (1027, width), values.dtype)
    for left in (0, width):
        array.write(values[:, left : left + width], 0, left)
    if flipped is not None:
        stored = bytearray(array.chunk_path((0, 1)).read_bytes())
        stored[flipped] ^= 16
        array.chunk_path((0, 1)).write_bytes(stored)

    for corner in (3, 4):  # after 3 bytes, the chunks are not aligned
        regions = Region((1, corner), 0), Region((1027, width), 0), Region((1027, width), 0, width)
        load = Load((corner + values.size,), values.dtype, VerbatimRead(array, regions))
        with workspace(device, size=9 << 20) as space:
            if flipped is not None:
                with pytest.raises(StoreError, match=r"c.0.1 fails its checksum"):
                    next(space.pipeline.feed([load]))
                continue
            expected = np.concatenate([values[0, :corner], *np.hsplit(values, 2)], axis=None)
            np.testing.assert_array_equal(to_host(next(space.pipeline.feed([load]))), expected)


def test_arrays_are_as_planned_and_do_not_overlap(device):
    with workspace(device) as space:
        space.arrays["vector"].fill(1)
        space.arrays["odd"].fill(7)
        space.pinned[:] = 9
        assert to_host(space.arrays["vector"]).tolist() == [1] * 100_000
        assert to_host(space.arrays["odd"]).tolist() == [[7] * 5] * 3
        assert len(space.pinned) == 4096


@pytest.mark.parametrize("slots", [1, 2, 5])
def test_pieces_keep_their_order_and_values_when_threads_are_uneven(device, slots):
    delays = np.random.default_rng(0).random((2, 200)) * 1e-3
    written = {}

    def fill(index, out):
        time.sleep(delays[0, index])
        out[:] = index

    def write(index, values):
        time.sleep(delays[1, index])
        written[index] = set(values.tolist())

    with workspace(device, slots) as space:
        loads = (Load((8000 - index,), INT64, partial(fill, index)) for index in range(200))
        for index, piece in enumerate(space.pipeline.feed(loads)):
            with space.pipeline.emit(piece.shape, INT64, partial(write, index)) as out:
                out[...] = piece
                out *= 3
        space.pipeline.drain()
    assert written == {index: {3 * index} for index in range(200)}


def test_reading_computing_and_writing_overlap(device):
    """All three stages must be under way at once to pass the barrier."""
    together = threading.Barrier(3, timeout=20)

    def fill(index, out):
        out[:] = index
        if index == 2:
            together.wait()

    with workspace(device) as space:
        loads = (Load((10,), INT64, partial(fill, index)) for index in range(3))
        for index, _ in enumerate(space.pipeline.feed(loads)):
            if index == 0:
                with space.pipeline.emit((10,), INT64, lambda values: together.wait()):
                    pass
            if index == 1:
                together.wait()
        space.pipeline.drain()
    assert not together.broken


@pytest.mark.parametrize("slots", [1, 3])
def test_arrays_are_loaded_and_stored_in_place_while_kernels_run(device, slots):
    """Two halves take turns: one is filled, and the other is stored, during each sum."""
    written = {}

    def write(key, values):
        time.sleep(1e-4)
        written[key] = set(values.tolist())

    with workspace(device, slots) as space:
        halves, pipeline, moving = space.arrays["vector"].reshape(2, 10, -1), space.pipeline, []
        for turn in range(6):
            pieces = list(enumerate(halves[turn % 2]))
            loading = pipeline.load((partial(np.copyto, src=turn + i), p) for i, p in pieces)
            pipeline.wait(loading + moving)
            halves[turn % 2] *= 3
            moving = pipeline.store((p, partial(write, (turn, i))) for i, p in pieces)
        pipeline.drain()
    assert written == {(turn, i): {3 * (turn + i)} for turn in range(6) for i in range(10)}


def test_a_feed_that_is_left_unfinished_holds_nothing_up(device):
    loads = [Load((10,), INT64, partial(np.copyto, src=index)) for index in range(20)]
    with workspace(device, slots=5) as space:
        first = space.pipeline.feed(loads)
        assert int(next(first)[0]) == 0
        assert [int(piece[0]) for piece in space.pipeline.feed(loads)] == list(range(20))
        with pytest.raises(AssertionError, match="during a feed"):
            next(first)
        next(space.pipeline.feed(loads))  # and closing ends this one


def test_pinned_arrays_mix_with_loads(device):
    with workspace(device) as space:
        space.pinned[:] = 5
        load = Load((4096,), np.dtype("uint8"), lambda out: out.fill(1))
        sums = [int(piece.sum()) for piece in space.pipeline.feed([load, space.pinned] * 6)]
    assert sums == [4096, 5 * 4096] * 6


def test_vectors_longer_than_a_slot(device):
    values = np.arange(100_000)
    with workspace(device) as space:
        vector = space.arrays["vector"]
        vector[...] = space.backend.xp.asarray(values)
        for place, piece in space.pipeline.send(values.astype("float32")):
            vector[place] += piece
        np.testing.assert_array_equal(space.pipeline.fetch(vector), 2 * values)


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_apply_takes_arrays_from_every_tier(device):
    def work(item, array):
        totals[item] = int(array.sum())

    totals = {}
    with workspace(device) as space:
        space.pinned[:], space.arrays["vector"][:] = 2, 3
        load = Load((5,), np.dtype("int64"), lambda out: out.fill(1))
        space.pipeline.apply(work, enumerate([load, space.pinned, space.arrays["vector"]] * 4))
    assert [totals[item] for item in range(12)] == [5, 2 * 4096, 300_000] * 4


def test_map_gives_each_thread_its_own_bytes(device):
    def work(item, slot):
        slot[:] = item
        time.sleep(1e-3)
        return set(slot.tolist())

    with workspace(device, size=256) as space:
        assert list(space.pipeline.map(work, range(30))) == [{item} for item in range(30)]


def test_errors_in_readers_and_writers_reach_the_caller(device):
    def fail(values):
        raise OSError("no space")

    with workspace(device) as space, pytest.raises(OSError, match="no space"):
        list(space.pipeline.feed([Load((1,), INT64, fail)]))
    with workspace(device) as space, pytest.raises(OSError, match="no space"):
        with space.pipeline.emit((1,), INT64, fail):
            pass
        space.pipeline.drain()


def test_a_cancelled_job_stops_at_its_next_piece(device):
    seen = []

    def check():
        if len(seen) == 4:
            raise Cancelled

    with workspace(device, check=check) as space, pytest.raises(Cancelled):
        seen.extend(space.pipeline.feed(Load((1,), INT64, len) for _ in range(100)))
    assert len(seen) == 4
