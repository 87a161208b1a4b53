"""What TLS costs: starting a cluster, and the exchange between two worker processes by Dask."""

import time
import uuid

import dask.config
import numpy as np
from distributed import Client, LocalCluster, Security, get_worker

from outcore import flows
from outcore.clusters._exchange import Meeting, Peers
from outcore.clusters._gauges import Gauges
from tests.bench.harness import timed
from tests.conftest import QUIET

PIECE_BYTES = 8 << 20


def run(bench):
    timed("importing cryptography, and a first key", Security.temporary)
    vertices = bench.pick(2_000_000, 1_000_000, 20_000)
    edges = np.random.default_rng(0).integers(0, vertices, (2 * vertices, 2))
    graph = flows.import_graph(edges, bench.folder / "graph.zarr", device=bench.device)
    plain, plain_ranks = measure(bench, graph, "tcp")
    secure, secure_ranks = measure(bench, graph, "tls")
    np.testing.assert_allclose(secure_ranks, plain_ranks, rtol=1e-4)
    for name in plain:
        print(f"{name}: {plain[name]:.2f} without TLS, {secure[name]:.2f} with it")


def measure(bench, graph, protocol):
    """The workers share one card, if there is one, and so trade by Dask."""
    started = time.perf_counter()
    security = Security.temporary() if protocol == "tls" else None
    place = {"host": "127.0.0.1", "protocol": protocol, "security": security}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **place, **QUIET) as cluster,
        Client(cluster) as client,
        dask.config.set({"outcore.nccl": False}),
    ):
        figures = {"starting two workers, s": time.perf_counter() - started}
        seconds, result = timed(
            f"pagerank by {protocol}",
            lambda: flows.pagerank(graph, iterations=20, device=bench.device),
            runs=3,
        )
        assert result.report.exchanged_bytes
        figures[f"20 PageRank passes that trade {result.report.exchanged_bytes:,} B, s"] = seconds
        nbytes = bench.pick(256 << 20, 256 << 20, 16 << 20)
        seconds = min(trade(client, nbytes) for _ in range(3))
        figures["the exchange, GB/s into each worker"] = nbytes / seconds / 1e9
        return figures, result.to_numpy()["pagerank"]


def trade(client, nbytes):
    """The seconds that two workers take to send each other `nbytes` at once."""
    meeting = Meeting(uuid.uuid4().hex, tuple(client.nthreads()), False)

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
