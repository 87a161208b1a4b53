import json
import subprocess
import sys
import time
from itertools import groupby
from urllib.request import urlopen

import dask.config
import numpy as np
import pytest
from distributed import Client, LocalCluster, Worker, get_task_stream

from outcore import clusters, flows
from outcore.clusters.device._backend import pages
from outcore.clusters.executor import Workspace
from outcore.clusters.memory import Buffers
from outcore.clusters.monitor import JobListing, dashboard_of
from tests.conftest import QUIET
from tests.support import within

EDGES = np.random.default_rng(0).integers(0, 5000, (300_000, 2))


def jobs_at(link):
    with urlopen(f"{link}.json") as reply:
        return json.load(reply)["jobs"]


def test_a_scheduler_without_outcore_or_bokeh_serves_it(tmp_path):
    script = """
import sys
sys.modules["outcore"] = sys.modules["bokeh"] = None
from distributed.cli.dask_scheduler import main
main()
"""
    file = tmp_path / "scheduler.json"
    words = ["--host", "127.0.0.1", "--port", "0", "--dashboard-address", "127.0.0.1:0"]
    started = subprocess.Popen([sys.executable, "-c", script, *words, "--scheduler-file", file])
    try:
        with Client(scheduler_file=str(file), timeout=120) as client:

            async def start():
                return await Worker(client.scheduler.address, dashboard_address="127.0.0.1:0")

            worker = client.sync(start)
            assert flows.sort([2, 1], device="cpu").rows == 2
            link = dashboard_of(client)
            while [job["state"] for job in jobs_at(link)] != ["finished"]:
                time.sleep(0.05)
            with urlopen(link) as reply:
                assert b"<title>outcore</title>" in reply.read()
            client.sync(worker.close)
    finally:
        started.kill()


def test_what_the_workers_report(one, tmp_path):
    graph = flows.import_graph(EDGES, tmp_path / "g.zarr", **within("4MiB", one))
    with Client(one["cluster"], set_as_default=False) as client, get_task_stream(client) as stream:
        result = flows.pagerank(graph, iterations=300, **within("1MiB", one))
        while (job := jobs_at(dashboard_of(client))[0])["state"] != "finished":
            time.sleep(0.05)
    assert [task["key"].split("-")[0] for task in stream.data] == ["pagerank"]
    assert (job["title"], job["fraction"]) == ("pagerank of g.zarr", 1)
    residuals = result.facts["residuals"]
    assert job["residuals"] == [[n, residuals[n - 1]] for n in range(2, 301, 2)]
    (worker,), report = job["workers"], result.report
    assert sum(worker["host"][:2]) == report.peak_bytes and worker["host"][2] == 1 << 20
    assert sum(worker["gpu"][:2]) == report.peak_gpu_bytes
    rates = worker["rates"]
    assert (worker["on_disk"] > 0) == (one["device"] == "cpu") == (worker["gpu"][0] == 0)
    assert rates["read"] <= rates["compute"] > 0
    assert bool(rates["copy"]) == (one["device"] == "gpu") and not rates["exchange"]


def test_the_page_keeps_the_last_jobs_to_end_and_those_that_never_reported(tmp_path):
    (tmp_path / "bad.txt").write_text("1 2\n" * 100_000 + "1 2 3\n")
    with clusters.connect(device="cpu") as client:
        with JobListing("long").shown(client):
            for _ in range(25):
                with JobListing("short").shown(client):
                    pass
        with pytest.raises(flows.OutcoreError):
            flows.pagerank(tmp_path / "bad.txt")
        jobs = [(job["title"], job["state"]) for job in jobs_at(dashboard_of(client))]
    short = [("short", "finished")] * 18
    assert jobs == [("pagerank of bad.txt", "failed"), *short, ("long", "finished")]


def test_a_job_that_is_refused_before_it_needs_the_cluster_is_listed(one, tmp_path):
    with pytest.raises(flows.OutcoreError) as refusal:
        flows.sort(tmp_path / "absent.csv", **one)
    with Client(one["cluster"], set_as_default=False) as client:
        job = jobs_at(dashboard_of(client))[0]
    assert (job["state"], job["cause"]) == ("failed", str(refusal.value))


def test_a_report_has_each_stage(one, tmp_path):
    events = []
    result = flows.pagerank(EDGES, tmp_path / "ranks.csv", progress=events.append, **one)
    report = json.loads(json.dumps(result.report.to_dict()))
    stages = report["stages"]
    assert [each["name"] for each in stages] == [
        name for name, _ in groupby(e.stage for e in events)
    ]
    times = [time for each in stages for time in (each["began"], each["began"] + each["seconds"])]
    assert len(stages) > 2 and sorted([*times, report["seconds"]]) == [*times, report["seconds"]]
    assert max(each["peak_bytes"] for each in stages) == report["peak_bytes"]
    assert all(each["resident_bytes"] > 50 << 20 for each in stages)


def test_memory_that_a_library_takes_by_itself_is_counted():
    space = Workspace(Buffers(loose=256 << 20))
    taken = pages(64 << 20)
    taken[:] = 1
    assert 48 << 20 < space.usage().peak_bytes < 128 << 20
    space.close()


def test_a_setting_leaves_the_scheduler_alone():
    settings = dask.config.set({"outcore.dashboard": False})
    with settings, LocalCluster(n_workers=1, processes=False, **QUIET) as cluster, Client(cluster):
        assert flows.sort([2, 1], device="cpu").rows == 2
        assert "outcore" not in cluster.scheduler.plugins
