import io
import logging
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, get_task_stream
from distributed.comm.core import CommClosedError

from outcore import clusters, flows
from outcore.chunked import InputError
from outcore.clusters.monitor._bars import TerminalBar, bar_for
from tests.conftest import QUIET
from tests.support import within

KEYS = np.random.default_rng(0).integers(0, 1000, 400_000)


def listening():
    me = psutil.Process()
    sockets = [each for p in (me, *me.children(recursive=True)) for each in p.net_connections()]
    return {(each.laddr.ip, each.laddr.port) for each in sockets if each.status == "LISTEN"}


def test_connect_starts_what_fits_on_loopback_and_closing_stops_it(device):
    before = listening()
    with clusters.connect(device=device) as client:
        kind = type(client.cluster).__name__
        assert kind == {"cpu": "LocalCluster", "gpu": "LocalCUDACluster"}[device]
        assert {ip for ip, _ in listening() - before} == {"127.0.0.1"}
        with get_task_stream(client) as stream:
            result = flows.sort(KEYS, device=device)
        assert [task["key"].split("-")[0] for task in stream.data] == ["sort", "sort"]
    assert result.report.device == device
    assert listening() <= before


def test_a_flow_with_no_client_starts_one_and_stops_it(device):
    before, during = listening(), set()
    result = flows.sort(KEYS, device=device, progress=lambda event: during.update(listening()))
    np.testing.assert_array_equal(result.to_numpy(), np.sort(KEYS))
    assert {ip for ip, _ in during - before} == {"127.0.0.1"}
    assert listening() <= before


@pytest.mark.parametrize("flow", ["cov", "sort", "pagerank"])
def test_units_spread_over_all_of_the_users_workers(flow):
    data = KEYS if flow == "sort" else KEYS.reshape(-1, 2)
    with (
        LocalCluster(n_workers=3, threads_per_worker=1, processes=False, **QUIET) as cluster,
        Client(cluster) as client,
    ):
        with get_task_stream(client) as stream:
            getattr(flows, flow)(data, device="cpu", memory="2MiB")
        assert len({task["worker"] for task in stream.data if task["key"].startswith(flow)}) == 3
        assert client.status == "running"
        owners = client.run(lambda dask_worker: dask_worker.plugins["outcore"].owner)
        assert list(owners.values()) == [None] * 3  # their memory is free again


def test_two_jobs_take_turns_on_one_cluster(three):
    edges = KEYS.reshape(-1, 2)
    options = within("4MiB", three)
    alone = flows.pagerank(edges, **options).to_numpy()["pagerank"]
    with ThreadPoolExecutor(2) as threads:
        ranks = threads.submit(flows.pagerank, edges, **options)
        keys = threads.submit(flows.sort, KEYS, **options)
    np.testing.assert_allclose(ranks.result().to_numpy()["pagerank"], alone, rtol=1e-12)
    np.testing.assert_array_equal(keys.result().to_numpy(), np.sort(KEYS))


def test_worker_processes_need_no_main_guard(tmp_path):
    script = """
        import numpy as np
        from outcore import flows
        print("started")
        edges = np.random.default_rng(0).integers(0, 500, (200_000, 2))
        result = flows.pagerank(edges, workers=2, device="cpu")
        print(result.report.workers, round(result.to_numpy()["pagerank"].sum(), 9))
    """
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    run = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("started\n2 1.0\n", "")


def test_progress_runs_through_each_stage_in_order(anywhere):
    events = []
    flows.sort(KEYS, progress=events.append, **within("2MiB", anywhere))
    stages = list(dict.fromkeys(event.stage for event in events))
    assert stages == ["sort runs", "sort cuts", "sort merge", "sort index"]
    for stage in stages:
        fractions = [event.fraction for event in events if event.stage == stage]
        assert fractions == sorted(fractions)
        assert (fractions[0], fractions[-1]) == (0, 1)


@pytest.mark.parametrize("joined", [False, True])
def test_a_timer_that_outlives_our_client_is_not_logged_but_other_faults_are(caplog, one, joined):
    with clusters.connect(one["cluster"] if joined else None, device="cpu") as client:
        timer = client.loop.asyncio_loop.create_future()
        client.loop.asyncio_loop.call_exception_handler({"message": "a fault never retrieved"})
    timer.set_exception(TimeoutError())
    del timer
    assert "TimeoutError" not in caplog.text
    assert "a fault never retrieved" in caplog.text


def test_a_heartbeat_that_closing_cuts_short_is_not_logged_but_a_lost_one_is(caplog, monkeypatch):
    with clusters.connect(device="cpu") as client:
        (worker,) = client.cluster.workers.values()
        monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
        for reason in "ConnectionPool closing.", "the scheduler has gone":
            with monkeypatch.context() as patch:
                patch.setattr(worker, "get_metrics", Mock(side_effect=CommClosedError(reason)))
                client.sync(worker.heartbeat)
    assert "ConnectionPool closing" not in caplog.text
    assert "the scheduler has gone" in caplog.text


def test_the_bar_draws_in_place_and_erases_itself():
    screen = io.StringIO()
    bar = TerminalBar(screen, "http://here/outcore")
    bar(clusters.Progress("cov", "cov tiles", 0.25, 1, 4, 30.0, rate=3 << 29))
    drawn = "cov tiles [#####---------------]  25%  1.5GiB/s  1:30 left"
    assert screen.getvalue() == f"dashboard: http://here/outcore\n\r{drawn}\r"
    assert bar_for(None, None) is None  # as in a log file
    bar(clusters.Progress("cov", "cov tiles", 1.0, 4, 4, 120.0))
    assert screen.getvalue().split("\r")[-2].isspace()


@pytest.mark.parametrize("choice", [{"device": "tpu"}, {"workers": 0}, {"address": "nonsense://"}])
def test_bad_choices_are_named(choice):
    with pytest.raises(InputError, match="--"):
        clusters.connect(**choice)


def test_flows_take_the_device_that_connect_was_given(monkeypatch):
    monkeypatch.setattr(
        "outcore.clusters.executor._survey.count_gpus", lambda: (0, "it was looked for")
    )
    with clusters.connect(device="cpu"):
        assert flows.sort([2, 1]).report.notices == ()
        with pytest.raises(InputError, match="it was looked for"):
            flows.sort([2, 1], device="gpu")
