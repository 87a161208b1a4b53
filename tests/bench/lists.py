"""Baselines for a changing graph: in-edges as lists in GPU memory, with nothing on the disk.

They keep repeats, and so need not look before they insert.
"""

import time
from functools import cache

import numpy as np

SOURCE = """
typedef long long Index;
#define LISTS unsigned* const* rows, int* lengths
#define THREAD (blockIdx.x * 256LL + threadIdx.x)
constexpr unsigned GONE = ~0u;

extern "C" __global__ void insert(Index count, LISTS, const unsigned* edges) {
    if (THREAD >= count) return;
    const unsigned target = edges[2 * THREAD + 1];
    rows[target][atomicAdd(lengths + target, 1)] = edges[2 * THREAD];
}
extern "C" __global__ void erase(Index count, LISTS, const unsigned* edges) {
    if (THREAD >= count) return;
    const unsigned target = edges[2 * THREAD + 1];
    for (int e = 0; e < lengths[target]; e++)
        if (rows[target][e] == edges[2 * THREAD]) rows[target][e] = GONE;
}
extern "C" __global__ void move(Index count, LISTS, unsigned* const* before) {
    if (THREAD < count && rows[THREAD] != before[THREAD])
        for (int e = 0; e < lengths[THREAD]; e++) rows[THREAD][e] = before[THREAD][e];
}
extern "C" __global__ void add(Index count, LISTS, const float* values, float* sums) {
    const Index v = THREAD / 8;  // eight lanes to a row
    float sum = 0;
    for (int e = THREAD % 8; THREAD < count && e < lengths[v]; e += 8)
        if (rows[v][e] != GONE) sum += values[rows[v][e]];
    for (int reach = 4; reach; reach /= 2) sum += __shfl_down_sync(~0u, sum, reach);
    if (THREAD < count && THREAD % 8 == 0) sums[v] = sum;
}
"""


@cache
def module(xp):
    return xp.RawModule(code=SOURCE)


def launch(xp, name, count, *arguments):
    module(xp).get_function(name)((count // 256 + 1,), (256,), (count, *arguments))


def clock(xp, work):
    xp.cuda.Device().synchronize()
    started = time.perf_counter()
    work()
    xp.cuda.Device().synchronize()
    return time.perf_counter() - started


def padded(xp, edges, count, batch):
    """One array, as wide as any row will become."""
    degrees = xp.bincount(edges[: count + batch // 2, 1])
    table = xp.empty((len(degrees), int(degrees.max())), "uint32")
    rows = table.data.ptr + table.strides[0] * xp.arange(len(table))
    measure(xp, "padded lists", table.nbytes + 4 * len(table), rows, edges, count, batch)


def allocated(xp, edges, count, batch):
    """A row that grows is allocated again."""
    runtime, degrees = xp.cuda.runtime, xp.bincount(edges[:count, 1]).get()
    free = runtime.memGetInfo()[0]
    addresses = np.array([runtime.malloc(4 * int(degree) + 4) for degree in degrees])
    nbytes, rows = free - runtime.memGetInfo()[0] + 12 * len(degrees), xp.asarray(addresses)

    def grow(lengths, inserted):
        more, old = np.bincount(inserted[:, 1], minlength=len(degrees)), addresses.copy()
        for vertex in (grown := np.flatnonzero(more)):
            addresses[vertex] = runtime.malloc(4 * int(degrees[vertex] + more[vertex]))
        rows[...] = xp.asarray(addresses)
        launch(xp, "move", len(rows), rows, lengths, xp.asarray(old))
        xp.cuda.Device().synchronize()
        for address in old[grown].tolist():
            runtime.free(address)

    measure(xp, "an allocation each", nbytes, rows, edges, count, batch, grow)


def measure(xp, label, nbytes, rows, edges, count, batch, grow=lambda *_: None):
    lengths = xp.zeros(len(rows), "int32")
    launch(xp, "insert", count, rows, lengths, edges)
    deleted, inserted = edges[: batch // 2].get(), edges[count:][: batch // 2].get()

    def update():
        launch(xp, "erase", len(deleted), rows, lengths, xp.asarray(deleted))
        grow(lengths, inserted)
        launch(xp, "insert", len(inserted), rows, lengths, xp.asarray(inserted))

    values, sums = xp.ones((2, len(rows)), "float32")
    updating = clock(xp, update)
    arguments = "add", 8 * len(rows), rows, lengths, values, sums
    adding = min(clock(xp, lambda: launch(xp, *arguments)) for _ in range(5))
    keys, gone = (
        edges[:count].view("uint64").ravel(),
        xp.sort(edges[: batch // 2].view("uint64").ravel()),
    )
    kept = gone[xp.minimum(xp.searchsorted(gone, keys), len(gone) - 1)] != keys
    targets = xp.concatenate([edges[:count, 1][kept], xp.asarray(inserted[:, 1])])
    assert not int((xp.bincount(targets, minlength=len(rows)) != sums).sum())
    print(
        f"{label}, {len(rows):,} vertices: {nbytes / 1e6:,.1f} MB, {batch / updating / 1e6:.2f} M "
        f"updates/s, {count / adding / 1e9:.1f} G edges/s. Its sums are right."
    )
