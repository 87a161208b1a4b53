"""Trading between cards. On the CPU, queues stand in for NCCL, to check the order of the pieces."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from queue import SimpleQueue

import dask.config
import numpy as np
import psutil
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from scipy.sparse.csgraph import dijkstra

from outcore import flows
from outcore.clusters.exchange._rendezvous import NcclFailed, Peers
from outcore.clusters.memory import _budget
from tests.conftest import QUIET
from tests.faults.cases import CASES, assert_same
from tests.support import within


@pytest.fixture
def queues(monkeypatch):
    waiting = [SimpleQueue() for _ in range(3)]

    def broadcast(peers, array, root):
        if root == peers.rank:
            for rank in peers._others:
                waiting[rank].put((root, array.copy()))
        else:
            sender, array[...] = waiting[peers.rank].get(timeout=60)
            assert sender == root
            peers.received += array.nbytes
        peers.gather(None)

    monkeypatch.setattr(Peers, "link_cards", lambda peers, wanted: peers._rendezvous.nccl)
    monkeypatch.setattr(Peers, "broadcast", broadcast)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
@pytest.mark.parametrize("flow", ["pagerank", "components"])
def test_broadcasts_give_the_answer_of_one_worker(flow, queues, one, three, tmp_path):
    """With changes, every worker has edges into every slice."""
    edges = np.random.default_rng(0).integers(0, 30_000, (40_000, 2))
    graph = flows.import_graph(edges[:30_000], tmp_path / "g.zarr", **within("2MiB", one))
    graph = flows.update(graph, insert=edges[30_000:], compact_at=9, **within("2MiB", one))
    run, passes = getattr(flows, flow), {"iterations": 3} if flow == "pagerank" else {}
    found = run(graph, **passes, **within("2MiB", three))
    expected = run(graph, **passes, **one).to_numpy()
    np.testing.assert_allclose(found.to_numpy().tolist(), expected.tolist(), rtol=1e-12)
    assert found.report.exchanged_bytes


@pytest.fixture(scope="module")
def dense(one):
    """Edges that outgrow a worker's 1 MiB, with changes; and SciPy's distances from vertex 0."""
    rng, small = np.random.default_rng(0), within("3MiB", one)
    ends = np.unique(rng.integers(0, 4000, (150_000, 2)), axis=0)
    ends = rng.permutation(ends)
    edges = np.c_[ends, rng.random(len(ends)) ** 4]
    graph = flows.import_graph(edges[2000:], weight=2, **small)
    graph = flows.update(graph, insert=edges[:2000], delete=ends[-2000:], compact_at=9, **small)
    matrix = scipy.sparse.csr_array((edges[:-2000, 2], ends[:-2000].T), (4000, 4000))
    return graph, lambda flow: dijkstra(matrix, indices=0, unweighted=flow is flows.bfs)


def check_shared_search(dense, flow, options, monkeypatch):
    graph, distances = dense
    if flow is flows.bfs or options["device"] == "gpu":  # where the edges would fit
        monkeypatch.setattr(
            "outcore.flows.graphs.algorithms.frontier._search._outgrows", lambda *_: True
        )
    sizes = {"gpu_memory": "4MiB"} if options["device"] == "gpu" else {"memory": "1MiB"}
    found = flow(graph, source=0, **sizes, **options)
    np.testing.assert_allclose(found.to_numpy().tolist(), list(enumerate(distances(flow))), 1e-14)
    assert found.report.exchanged_bytes and found.facts["reached"] == 4000
    return found.report


@pytest.mark.parametrize("flow", [flows.bfs, flows.sssp])
def test_workers_share_a_search_by_dask(flow, dense, three, monkeypatch):
    check_shared_search(dense, flow, three, monkeypatch)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_a_vertex_that_waits_is_not_sent_again(one, three, monkeypatch):
    rng = np.random.default_rng(0)
    edges = np.c_[rng.integers(0, 4000, (40_000, 2)), rng.random(40_000)]
    graph = flows.import_graph(edges, weight=2, **within("2MiB", one))
    monkeypatch.setattr(
        "outcore.flows.graphs.algorithms.frontier._search._outgrows", lambda *_: True
    )
    found = flows.sssp(graph, source=0, **within("1MiB", three))
    assert found.to_arrow().equals(flows.sssp(graph, source=0, **one).to_arrow())
    once_from_each = 16 * 4000 * 3 * 2
    assert 0 < found.report.exchanged_bytes < 1.5 * once_from_each


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_workers_share_a_search_by_broadcasts(queues, dense, three, monkeypatch):
    check_shared_search(dense, flows.sssp, three, monkeypatch)


@pytest.mark.parametrize("device", ["cpu"], indirect=True)
def test_dask_takes_over_from_a_broken_nccl(queues, one, three, monkeypatch):
    def broken(*_):
        raise NcclFailed("no route")

    monkeypatch.setattr(Peers, "broadcast", broken)
    graph = flows.import_graph(np.random.default_rng(0).integers(0, 5000, (300_000, 2)), **one)
    result = flows.pagerank(graph, **three)
    assert result.report.notices == ("NCCL failed (no route), so the vectors went by Dask.",)
    assert dict(result.top(9)) == pytest.approx(dict(flows.pagerank(graph, **one).top(9)))


@contextmanager
def nccl_for_nothing(client):
    """So that the plans of tiny budgets have room for it."""

    def charge(gpu_bytes, host_bytes):
        _budget.NCCL_GPU_BYTES, _budget.NCCL_HOST_BYTES = gpu_bytes, host_bytes

    usual = _budget.NCCL_GPU_BYTES, _budget.NCCL_HOST_BYTES
    charge(0, 0)
    client.run(charge, 0, 0)
    try:
        yield
    finally:
        charge(*usual)
        client.run(charge, *usual, on_error="ignore")  # a test may have killed one


@contextmanager
def sharing_a_card():
    """Two `dask cuda worker` processes, which NCCL takes to be on two hosts."""
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", **QUIET))
        client = stack.enter_context(Client(cluster, set_as_default=False))
        words = [sys.executable, "-m", "dask", "cuda", "worker", cluster.scheduler_address]
        words += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        settings = {"CUDA_VISIBLE_DEVICES": "0", "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "15s"}
        settings["DASK_LOGGING__DISTRIBUTED"] = "error"
        for host in "ab":
            environment = os.environ | settings | {"NCCL_HOSTID": host}
            started = subprocess.Popen(words, env=environment, start_new_session=True)
            stack.callback(os.killpg, started.pid, signal.SIGKILL)
        client.wait_for_workers(2, timeout=180)
        yield client, {"cluster": cluster.scheduler_address, "device": "gpu"}


@pytest.fixture(scope="module")
def pair():
    with sharing_a_card() as started:
        yield started


on_gpu = pytest.mark.parametrize(
    "device", [pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)


@pytest.fixture
def uncharged_pair(pair):
    with nccl_for_nothing(pair[0]):
        yield pair


@on_gpu
def test_nccl_keeps_within_its_share_of_the_budget_and_is_left_out_of_a_small_one(pair, answers):
    def held():
        import pynvml

        pynvml.nvmlInit()
        users = pynvml.nvmlDeviceGetComputeRunningProcesses(pynvml.nvmlDeviceGetHandleByIndex(0))
        (on_gpu,) = (each.usedGpuMemory for each in users if each.pid == os.getpid())
        return on_gpu, psutil.Process().memory_info().rss

    def is_linked(dask_worker):
        return dask_worker.plugins["outcore"].mailbox.communicator is not None

    def run(size):
        found = flows.pagerank(answers.inputs / "graph.zarr", **within(size, options))
        assert found.report.exchanged_bytes
        assert set(client.run(is_linked).values()) == {found.report.nccl_bytes > 0}
        return found.report.nccl_bytes, np.array([v for _, v in sorted(client.run(held).items())])

    client, options = pair
    (without, before), (by_nccl, after), (again, last) = map(run, ["256MiB", "4GiB", "256MiB"])
    assert by_nccl and not without and not again
    print("MiB on the GPU and the host:", (after - before) >> 20, "then", (last - before) >> 20)
    assert (after - before <= [_budget.NCCL_GPU_BYTES, _budget.NCCL_HOST_BYTES]).all()


@on_gpu
def test_a_communicator_whose_peer_never_comes_is_given_up(device):
    from outcore.clusters.exchange import nccl as _nccl

    _nccl.keep_to_loopback()
    with pytest.raises(TimeoutError, match="silent for 2 s"):
        _nccl.Communicator(_nccl.new_name(), 2, 0, 2, lambda: None)


@on_gpu
def test_every_flow_agrees_on_two_dask_cuda_workers(
    uncharged_pair, one, answers, dense, tmp_path, monkeypatch
):
    client, options = uncharged_pair
    traded = set()
    for name, case in CASES.items():
        case.prepare(answers.inputs, tmp_path / name)
        report = case.run(answers.inputs, tmp_path / name, **within("2MiB", options)).report
        assert_same(case.answer(tmp_path / name), answers[name])
        assert report.nccl_bytes == report.exchanged_bytes, name
        traded |= {name} if report.nccl_bytes else set()
    assert traded >= {"pagerank", "pagerank-raw", "gimv", "diameter", "import"}
    for pid in client.run(os.getpid).values():
        sockets = psutil.Process(pid).net_connections()
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} <= {
            "127.0.0.1",
            "::1",
        }

    for flow in flows.sssp, flows.bfs:
        assert check_shared_search(dense, flow, options, monkeypatch).nccl_bytes
    graph = answers.inputs / "graph.zarr"
    found = flows.components(graph, **options)
    assert found.report.nccl_bytes and found.to_arrow() == flows.components(graph, **one).to_arrow()
    planned = flows.plan(flows.pagerank, graph, **options).exchanged_bytes
    assert flows.pagerank(graph, iterations=3, **options).report.nccl_bytes == 3 * planned > 0
    with dask.config.set({"outcore.nccl": False}):
        report = flows.pagerank(graph, iterations=3, **options).report
    assert (report.nccl_bytes, report.exchanged_bytes) == (0, 3 * planned)


@on_gpu
@pytest.mark.parametrize("fault", ["killed", "silent"])
def test_a_peer_that_is_lost_inside_a_broadcast(fault, answers, tmp_path):
    def spoil():
        from outcore.clusters.exchange.nccl import Communicator

        calls, real = iter(range(10**6)), Communicator.broadcast

        def broadcast(self, array, root, check):
            if root == self.rank and next(calls) == 4:
                if fault == "killed":
                    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGKILL]).start()
                while True:
                    time.sleep(0.05)
                    check()
            real(self, array, root, check)

        Communicator.broadcast = broadcast

    case = CASES["pagerank"]
    case.prepare(answers.inputs, tmp_path)
    with sharing_a_card() as (client, options), nccl_for_nothing(client):
        client.run(spoil, workers=sorted(client.nthreads())[:1])
        notices = case.run(answers.inputs, tmp_path, **within("2MiB", options)).report.notices
    assert_same(case.answer(tmp_path), answers["pagerank"])
    assert {"killed": "was lost", "silent": "silent for 15 s"}[fault] in notices[0]
