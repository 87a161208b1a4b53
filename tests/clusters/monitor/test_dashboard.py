import json
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.request import urlopen

import dask.config
import numpy as np
import pytest
from distributed import Client, LocalCluster, Worker, get_task_stream

from outcore import clusters, flows
from outcore.clusters.monitor._dashboard import dashboard_of, listed
from outcore.clusters.monitor._gauges import Gauges
from tests.conftest import QUIET
from tests.support import within

EDGES = np.random.default_rng(0).integers(0, 5000, (300_000, 2))


def jobs_at(link):
    with urlopen(f"{link}.json") as reply:
        return json.load(reply)["jobs"]


@contextmanager
def browser_page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(120_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert not errors


def test_the_page_in_a_browser_during_a_job(tmp_path):
    pytest.importorskip("bokeh")
    name = "<img src=x onerror=alert(1)>.zarr"
    seen = threading.Event()

    def until_seen(_):
        if seen.is_set():
            raise RuntimeError("seen")

    with browser_page() as page, clusters.connect(device="cpu") as client:
        graph = flows.import_graph(EDGES, tmp_path / name)
        page.goto(client.dashboard_link)
        page.get_by_role("link", name="Outcore").click()
        with ThreadPoolExecutor(1) as threads:
            running = threads.submit(
                flows.pagerank, graph, iterations=10**9, memory="1MiB", progress=until_seen
            )
            try:
                page.wait_for_selector("section:has(.running) polyline", state="attached")
                text = page.locator("section:has(.running)").inner_text()
                limits = page.locator("section:has(.running) .limit").count()
            finally:
                seen.set()
            assert str(running.exception()) == "seen"
        page.wait_for_selector("section:has(.failed)")
        assert page.locator("main img").count() == 0
    assert f"pagerank of {name}" in text and "of 1 MiB" in text and "MiB/s" in text
    assert "iteration" in text and limits == 1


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
        with listed(client, "long", "long"):
            for number in range(25):
                with listed(client, str(number), "short"):
                    pass
        with pytest.raises(flows.OutcoreError):
            flows.pagerank(tmp_path / "bad.txt")
        jobs = [(job["title"], job["state"]) for job in jobs_at(dashboard_of(client))]
    short = [("short", "finished")] * 18
    assert jobs == [("pagerank of bad.txt", "failed"), *short, ("long", "finished")]


def test_a_setting_leaves_the_scheduler_alone():
    settings = dask.config.set({"outcore.dashboard": False})
    with settings, LocalCluster(n_workers=1, processes=False, **QUIET) as cluster, Client(cluster):
        assert flows.sort([2, 1], device="cpu").rows == 2
        assert "outcore" not in cluster.scheduler.plugins


@pytest.mark.parametrize(
    ("lost", "copied", "limit"),
    [({}, 70, "compute"), ({}, 90, "copy"), ({"read": 0.45, "write": 0.4}, 1, "read")],
)
def test_the_limit_is_where_most_time_goes(lost, copied, limit, monkeypatch):
    monkeypatch.setattr("time.perf_counter", iter([0, 1]).__next__)
    gauges = Gauges()
    gauges.count("copy", copied)
    gauges.count("compute", copied)
    for step, seconds in lost.items():
        gauges.count(step, 5, seconds)
    reading = gauges.reading(link_rate=100)
    monkeypatch.undo()
    assert (reading["limit"], reading["rates"]["copy"]) == (limit, copied)
