"""The peers of the graph benchmarks: PageRank and components on plain CSR, in CuPy or SciPy."""

import os
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from importlib import import_module
from itertools import pairwise

import numpy as np

from tests.bench.rmat import distinct
from tests.support import to_host

ITERATIONS, DAMPING = 20, 0.85
BLOCK = 1 << 25  # edges: two of the peer's blocks and its vectors fit in 1 GiB


class Peer:
    """The vertices that have an edge, numbered in order of id."""

    def __init__(self, xp, edges, scale):
        self.xp = xp
        self.sparse = import_module("scipy.sparse" if xp is np else "cupyx.scipy.sparse")
        present = xp.zeros(1 << scale, bool)
        present[edges[:, 0]] = present[edges[:, 1]] = True
        self.ids, numbers = to_host(xp.flatnonzero(present)), xp.cumsum(present) - 1
        keys = distinct(xp, numbers[edges[:, 1]] << 32 | numbers[edges[:, 0]])
        self.rows, self.sources = (keys >> 32).astype("int32"), keys.astype("int32")
        self.degrees = xp.bincount(self.sources, minlength=len(self.ids)).astype("float32")

    def by_degree(self):
        """The same graph with its busiest vertices first, as outcore numbers them."""
        xp, peer = self.xp, copy(self)
        order = xp.argsort(
            -self.degrees.astype("int64") - xp.bincount(self.rows, minlength=len(self.ids))
        )
        numbers = xp.argsort(order)
        keys = numbers[self.rows] << 32 | numbers[self.sources]
        keys.sort()
        peer.rows, peer.sources = (keys >> 32).astype("int32"), keys.astype("int32")
        peer.ids, peer.degrees = self.ids[to_host(order)], self.degrees[order]
        return peer

    def astype(self, dtype):
        peer = copy(self)
        peer.degrees = self.degrees.astype(dtype)
        return peer

    def whole(self):
        """A function that multiplies by the matrix, all of which is on the device."""
        xp, size = self.xp, len(self.ids)
        offsets = xp.searchsorted(self.rows, xp.arange(size + 1, dtype="int32")).astype("int32")
        parts = xp.ones(len(self.rows), self.degrees.dtype), self.sources, offsets
        matrix = self.sparse.csr_matrix(parts, shape=(size, size))
        matrix.has_canonical_format = True
        return matrix.__matmul__

    def in_threads(self):
        """The same on every core, since SciPy's product uses one and releases Python's lock."""
        matrix, threads = self.whole().__self__, ThreadPoolExecutor(os.cpu_count())
        cuts = np.searchsorted(matrix.indptr, np.linspace(0, matrix.nnz, 4 * os.cpu_count() + 1))
        blocks = [matrix[start:stop] for start, stop in pairwise([*cuts[:-1], len(self.ids)])]
        return lambda shares: np.concatenate(list(threads.map(lambda b: b @ shares, blocks)))

    def in_blocks(self):
        """The same, with blocks of indices that wait in pinned memory and are taken in turn."""
        import cupyx

        xp, size, blocks, ones = self.xp, len(self.ids), [], self.xp.ones(BLOCK, "float32")
        for start in range(0, len(self.rows), BLOCK):
            rows, first = self.rows[start : start + BLOCK], int(self.rows[start])
            offsets = xp.searchsorted(rows, xp.arange(first, int(rows[-1]) + 2)).astype("int32")
            arrays = self.sources[start : start + BLOCK], offsets
            blocks.append((first, [a.get(out=cupyx.empty_pinned(len(a), "int32")) for a in arrays]))

        def bring(host):
            array = xp.empty(host.shape, host.dtype)
            array.set(host, stream=xp.cuda.get_current_stream())
            return array

        def multiply(shares):
            sums = xp.zeros(size, "float32")
            for first, (sources, offsets) in blocks:
                parts = ones[: len(sources)], bring(sources), bring(offsets)
                block = self.sparse.csr_matrix(parts, shape=(len(offsets) - 1, size))
                block.has_canonical_format = True
                sums[first : first + block.shape[0]] += block @ shares
            return sums

        return multiply

    def pagerank(self, multiply):
        xp, size = self.xp, len(self.ids)
        ranks, parts = xp.full_like(self.degrees, 1 / size), xp.maximum(self.degrees, 1)
        stuck = (self.degrees == 0).astype(ranks.dtype)
        for _ in range(ITERATIONS):
            dangling = float((ranks * stuck).sum())
            ranks = DAMPING * multiply(ranks / parts) + (1 - DAMPING + DAMPING * dangling) / size
        return ranks

    def components(self):
        """Each vertex's label, by passing the least one along the edges until none changes."""
        xp, before = self.xp, None
        labels = xp.arange(len(self.ids), dtype="int32")
        while before is None or (labels != before).any():
            before = labels.copy()
            for start in range(0, len(self.rows), BLOCK):
                one, other = self.rows[start : start + BLOCK], self.sources[start : start + BLOCK]
                xp.minimum.at(labels, one, labels[other])
                xp.minimum.at(labels, other, labels[one])
        return self.ids[to_host(labels)]
