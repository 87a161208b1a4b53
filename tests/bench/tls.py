"""What TLS costs: starting a cluster, and the exchange between two worker processes by Dask."""

import time
import uuid
from contextlib import contextmanager
from functools import partial

import dask.config
import numpy as np
from distributed import Client, LocalCluster, Security, get_worker

from outcore import flows
from outcore.clusters.exchange._rendezvous import Peers, Rendezvous
from outcore.clusters.executor._worker import WorkspacePlugin
from outcore.clusters.monitor._gauges import Gauges
from tests.bench.harness import timed
from tests.conftest import QUIET

PIECE_BYTES = 8 << 20


def run(bench):
    """The cases are `exchange` and `pagerank`."""
    timed("importing cryptography, and a first key", Security.temporary)
    ranks = []
    for protocol in ("tcp", "tls"):
        with two_workers(protocol) as client:
            if bench.wants("exchange"):
                nbytes = bench.pick(256 << 20, 256 << 20, 16 << 20)
                client.register_plugin(WorkspacePlugin())
                seconds = min(trade(client, nbytes) for _ in range(5))
                print(f"  the exchange: {nbytes / seconds / 1e9:.2f} GB/s into each worker")
            if bench.wants("pagerank"):
                ranks.append(pagerank(bench))
    if ranks:
        np.testing.assert_allclose(*ranks, rtol=1e-4)


@contextmanager
def two_workers(protocol):
    """They share one card, if there is one, and so trade by Dask."""
    security = Security.temporary() if protocol == "tls" else None
    place = {"host": "127.0.0.1", "protocol": protocol, "security": security}
    start = partial(LocalCluster, n_workers=2, threads_per_worker=1, **place, **QUIET)
    _, cluster = timed(f"starting two workers by {protocol}", start)
    with cluster, Client(cluster) as client, dask.config.set({"outcore.nccl": False}):
        yield client


def pagerank(bench):
    if not (graph := bench.folder / "graph.zarr").exists():
        vertices = bench.pick(2_000_000, 1_000_000, 100_000)
        edges = np.random.default_rng(0).integers(0, vertices, (2 * vertices, 2))
        flows.import_graph(edges, graph, device=bench.device)
    work = partial(flows.pagerank, graph, iterations=20, device=bench.device)
    _, result = timed("  20 PageRank iterations", work, runs=4)
    assert result.report.exchanged_bytes
    print(f"  they trade {result.report.exchanged_bytes:,} bytes")
    return result.to_numpy()["pagerank"]


def trade(client, nbytes):
    """The seconds that two workers take to send each other `nbytes` at once."""
    meeting = Rendezvous(uuid.uuid4().hex, tuple(client.nthreads()), False)

    def take_part():
        worker = get_worker()
        peers = Peers(worker, worker.plugins["outcore"].mailbox, meeting, lambda: None, Gauges())
        mine = np.ones(nbytes, np.uint8)
        peers.gather(None)
        started = time.perf_counter()
        received = sum(piece.nbytes for _, _, piece in peers.trade(mine, PIECE_BYTES))
        assert received == nbytes
        return time.perf_counter() - started

    parts = [client.submit(take_part, workers=[each], pure=False) for each in meeting.addresses]
    return max(client.gather(parts))
