"""What a flow asks of a cluster's workers, and what it does when they come and go."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import dask.config
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, Security, get_task_stream

from outcore import flows
from outcore.chunked import InputError, OutcoreError
from outcore.clusters.exchange._rendezvous import HANDLER
from outcore.clusters.executor._executor import Executor
from outcore.clusters.executor._lease import leased
from outcore.clusters.monitor import Timeline
from tests.conftest import QUIET
from tests.support import within

EDGES = np.random.default_rng(0).integers(0, 5000, (300_000, 2))


@pytest.fixture(scope="module")
def graph(one, tmp_path_factory):
    return flows.import_graph(EDGES, tmp_path_factory.mktemp("graph") / "g.zarr", **one)


@contextmanager
def workers(count, **settings):
    with (
        LocalCluster(n_workers=count, processes=False, **QUIET | settings) as cluster,
        Client(cluster),
    ):
        yield cluster


def once(action, when):
    """A progress subscriber."""
    thread = threading.Thread(target=action)
    return lambda event: thread.start() if when(event) and not thread.ident else None


def test_a_worker_that_leaves_hands_over_its_partitions(graph, device):
    expected = flows.pagerank(graph, device=device).to_numpy()["pagerank"]
    with workers(2) as cluster, dask.config.set({"outcore.checkpoint": 0.05}):
        leave = once(lambda: cluster.sync(cluster.workers[0].close), lambda event: event.note)
        result = flows.pagerank(graph, iterations=600, progress=leave, device=device)
    np.testing.assert_allclose(result.to_numpy()["pagerank"], expected, rtol=1e-6)
    assert len(result.facts["residuals"]) == 600 and "was lost" in result.report.notices[0]


def test_a_silent_peer_ends_the_exchange_by_time_out(graph, device, monkeypatch):
    async def silence(**_):
        await asyncio.sleep(60)

    monkeypatch.setattr("outcore.clusters.exchange._rendezvous.patience", lambda: 1.5)
    with workers(2) as cluster:
        expected = flows.pagerank(graph, device=device).top(5)
        cluster.workers[1].handlers[HANDLER] = silence
        result = flows.pagerank(graph, device=device)
        (notice,) = result.report.notices
        assert cluster.workers[1].address in notice and "cannot reach" in notice
    assert dict(result.top(5)) == pytest.approx(dict(expected))


def test_a_worker_that_joins_gets_work(device):
    values = np.random.default_rng(0).standard_normal((200 if device == "gpu" else 40, 700))
    with workers(1) as cluster, get_task_stream() as stream:

        def join(event):
            if len(cluster.workers) == 1 and event.units_done:
                cluster.scale(2)
                Client.current().wait_for_workers(2)
                threading.Event().wait(0.3)

        result = flows.cov(values, progress=join, **within("1MiB", {"device": device}))
    np.testing.assert_allclose(result.to_numpy(), np.cov(values.T), atol=1e-13)
    assert len({task["worker"] for task in stream.data}) == 2


def test_workers_that_join_do_not_overfill_their_host(monkeypatch):
    monkeypatch.setattr(
        "outcore.clusters.executor._survey.MEMORY_LIMIT",
        psutil.Process().memory_info().rss + (3 << 30),
    )
    with workers(1) as cluster:
        executor = Executor(
            Client.current(),
            "sort",
            Timeline(),
            device="cpu",
            workers=None,
            memory=1200 << 20,
            gpu_memory=None,
            notice=(said := []).append,
            subscriber=None,
        )
        cluster.scale(4)
        Client.current().wait_for_workers(4)
        executor.pool.refresh()
    assert len(executor.pool.members) == len(said) == 2


def test_plans_fit_the_smallest_worker(monkeypatch):
    with workers(2) as cluster:
        limit = (psutil.Process().memory_info().rss + (200 << 20)) * 4 // 3
        monkeypatch.setattr(cluster.workers[1].memory_manager, "memory_limit", limit)
        plan = flows.plan(flows.sort, EDGES[:, 0], device="cpu", memory="4GiB")
    assert plan._budget.memory < 256 << 20


def test_another_version_is_named(three, monkeypatch):
    monkeypatch.setattr("outcore.clusters.executor._worker_pool.this_version", lambda: "9.9+new")
    with pytest.raises(InputError, match=r"worker at inproc.* has outcore 0\..*this is 9.9\+new"):
        flows.sort([2, 1], **three)


def test_a_worker_that_sees_other_storage_is_named(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", [2, 1])
    monkeypatch.setattr("outcore.clusters.executor._shared_storage._PATIENCE", 0)
    with workers(1, protocol="tcp://", host="127.0.0.1") as cluster:
        assert flows.sort(tmp_path / "x.npy", device="cpu").rows == 2
        monkeypatch.setattr(
            "outcore.clusters.executor._shared_storage.stamp", lambda _: threading.get_ident()
        )
        with pytest.raises(
            OutcoreError, match=f"{cluster.workers[0].address} does not see the out"
        ):
            flows.sort(tmp_path / "x.npy", tmp_path / "out.zarr", device="cpu")
    assert [path.name for path in tmp_path.iterdir()] == ["x.npy"]


def test_a_lease_waits_only_for_live_jobs_on_the_same_workers():
    def take(client, addresses):
        with leased(client, "second", addresses):
            return True

    with workers(1) as cluster, ThreadPoolExecutor(1) as threads:
        first, second = Client(cluster, set_as_default=False), Client.current()
        with leased(first, "first", ["a", "b"]):
            assert take(second, ["c"])
            waiting = threads.submit(take, second, ["b", "c"])
            with pytest.raises(TimeoutError):
                waiting.result(0.3)
            first.close()
            assert waiting.result(30)


@pytest.mark.parametrize("flow", ["pagerank", "components", "gimv", "sort", "cov"])
def test_the_bytes_exchanged_are_the_plans(flow, graph, three):
    data = {"sort": EDGES[:, 0], "cov": EDGES}.get(flow, graph)
    passes = {"iterations": 3} if flow in ("pagerank", "gimv") else {}
    planned = flows.plan(getattr(flows, flow), data, **passes, **three).exchanged_bytes
    report = getattr(flows, flow)(data, **passes, **three).report
    assert report.exchanged_bytes == planned * passes.get("iterations", 1)
    assert bool(planned) == (data is graph)


def test_a_plan_for_workers_that_are_not_there(graph, monkeypatch):
    monkeypatch.setattr("outcore.clusters.launch._connect._start", None)
    sizes = {"memory": "200GB", "gpu_memory": "70GB"}
    plan = flows.plan(flows.sort, np.broadcast_to(0, (10**12,)), workers=64, **sizes)
    assert (plan.device, plan.workers) == ("gpu", 64) and "not there" in repr(plan)
    assert 30e9 < plan.planned_gpu_bytes < 70e9 and plan.read_bytes == 16 * 10**12
    assert flows.plan(flows.pagerank, graph, workers=4096, device="cpu").exchanged_bytes


def test_tls_works_through_dasks_own_settings_and_refuses_a_stranger(graph, tmp_path):
    pytest.importorskip("cryptography")
    ours, theirs = Security.temporary(), Security.temporary()

    def settings(security):
        (tmp_path / "key").write_text(security.tls_client_key)
        (tmp_path / "cert").write_text(security.tls_client_cert)
        (tmp_path / "ca").write_text(ours.tls_ca_file)
        names = {"ca-file": "ca", "client.key": "key", "client.cert": "cert"}
        files = {f"distributed.comm.tls.{k}": str(tmp_path / v) for k, v in names.items()}
        return dask.config.set(files | {"distributed.comm.timeouts.connect": "1s"})

    place = {"protocol": "tls://", "host": "127.0.0.1", "security": ours}
    with LocalCluster(n_workers=2, processes=False, **place, **QUIET) as cluster:
        options = {"cluster": cluster.scheduler_address, "device": "cpu"}
        with settings(ours):
            assert flows.pagerank(graph, **options).report.exchanged_bytes
        with settings(theirs), pytest.raises(InputError, match="tls://"):
            flows.pagerank(graph, **options)
