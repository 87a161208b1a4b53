"""The dashboard's page, in a real browser."""

import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from outcore import clusters, flows
from outcore.clusters.monitor import JobListing, dashboard_of

EDGES = np.random.default_rng(0).integers(0, 5000, (300_000, 2))
RUNNING = "section[data-state=running]"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(), []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    page.close()
    assert not errors


def test_a_job_from_its_stages_to_the_cause_of_its_failure(page, tmp_path):
    pytest.importorskip("bokeh")
    name, seen = "<img src=x onerror=alert(1)>.zarr", threading.Event()

    def until_seen(_):
        if seen.is_set():
            raise RuntimeError("<b>seen</b>")

    with clusters.connect(device="cpu") as client, ThreadPoolExecutor(1) as threads:
        graph = flows.import_graph(EDGES, tmp_path / name)
        page.goto(client.dashboard_link)
        page.get_by_role("link", name="Outcore").click()
        options = {"iterations": 10**9, "memory": "1MiB", "workers": 2, "progress": until_seen}
        running = threads.submit(flows.pagerank, graph, **options)
        try:
            page.wait_for_selector(f"{RUNNING} polyline", state="attached")
            text = page.locator(RUNNING).inner_text()
            assert page.locator(f"{RUNNING} .limit").count() == 1
            check_layout(page)
            check_the_reader_keeps_their_place(page)
        finally:
            seen.set()
        assert str(running.exception()) == "<b>seen</b>"
        assert page.locator(".cause:not(:empty)").inner_text() == "RuntimeError: <b>seen</b>"
        assert page.locator("main img, main b").count() == 0
        timeline = page.locator("section[data-state=finished] .stages td:first-child")
        assert timeline.all_text_contents() == [stage.name for stage in graph.report.stages]
    assert f"pagerank of {name}" in text and "of 1 MiB" in text and "MiB/s" in text
    assert "stage 1 of 1: pagerank" in text and "iteration" in text
    assert "--workers 2 is more than the cluster has" in text


def check_layout(page):
    for width in (1280, 1101, 930, 640, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(f"{RUNNING} h2").bounding_box()["height"] < 70
    colors = []
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        colors.append(int(color.removeprefix("rgb(").split(",")[0]))
    assert colors[0] > 200 > 50 > colors[1]


def check_the_reader_keeps_their_place(page):
    page.locator(f"{RUNNING} summary").press("Enter")
    page.evaluate(f"getSelection().selectAllChildren(document.querySelector('{RUNNING} h2'))")
    for _ in range(2):
        before = page.locator(f"{RUNNING} header").text_content()
        changed = f"before => document.querySelector('{RUNNING} header').textContent !== before"
        page.wait_for_function(changed, arg=before)
    assert page.evaluate("document.activeElement.tagName") == "SUMMARY"
    assert page.evaluate("getSelection().toString()").startswith("pagerank of")
    assert page.locator(f"{RUNNING} details").get_attribute("open") is None


def test_the_end_is_shown_though_the_cluster_stops_with_it(page):
    with clusters.connect(device="cpu") as client, JobListing("the last job").shown(client):
        page.goto(dashboard_of(client))
        page.wait_for_selector(RUNNING)
    page.get_by_text("The cluster has stopped").wait_for()
    assert "finished" in page.locator("section").inner_text()


def test_a_scheduler_that_hangs_and_a_job_that_is_interrupted(page):
    script = """
from outcore import flows
flows.pagerank([(0, 1), (1, 2)], iterations=10**9, device="cpu", progress=True)
"""
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as job:
        try:
            page.goto(job.stderr.readline().removeprefix("dashboard:").strip())
            page.wait_for_selector(f"{RUNNING} .limit")
            job.send_signal(signal.SIGSTOP)
            page.get_by_text("The scheduler has not answered").wait_for()
            text = page.locator("section").inner_text()
            assert "last heard running" in text and "B/s" not in text
            job.send_signal(signal.SIGCONT)
            page.wait_for_selector(RUNNING)
            job.send_signal(signal.SIGINT)
            job.communicate(timeout=60)
        finally:
            job.kill()
    page.get_by_text("The cluster has stopped").wait_for()
    assert "interrupted" in page.locator("section").inner_text()
    assert page.locator(".stages td[data-title='host peak']").last.inner_text().endswith("B")
