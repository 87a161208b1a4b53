"""The manual's notebooks, and flows in a real kernel."""

import re
from pathlib import Path

import pytest

nbclient, nbformat = map(pytest.importorskip, ("nbclient", "nbformat"))
NOTEBOOKS = sorted((Path(__file__).parents[1] / "docs").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_shows_its_results(path, tmp_path):
    """Each checks its own answers."""
    notebook = nbformat.read(path, 4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    shown = [output.get("data", {}) for output in outputs]
    assert any("<svg" in each.get("text/html", "") for each in shown)
    assert any("image/png" in each for each in shown)
    assert not [output.text for output in outputs if output.get("name") == "stderr"]


def test_an_interrupt_cancels_the_job_and_leaves_the_cluster_usable():
    from jupyter_client.manager import start_new_kernel

    kernel, client = start_new_kernel()
    seen = []

    def hear(message):
        seen.append(message["content"].get("data", {}).get("text/html", ""))
        if re.search("B/s.* left.*iteration", seen[-1]) and not interrupted:
            interrupted.append(True)
            kernel.interrupt_kernel()

    def run(code):
        return client.execute_interactive(code, output_hook=hear, timeout=240)["content"]

    interrupted = []
    try:
        start = """
import asyncio, numpy as np
from outcore import clusters, flows
asyncio.get_running_loop()
assert flows.sort([2, 1], device="cpu").rows == 2
client = clusters.connect(device="cpu")
graph = flows.import_graph(np.random.default_rng(0).integers(0, 5000, (50_000, 2)))
"""
        assert (reply := run(start))["status"] == "ok", reply
        assert run("flows.pagerank(graph, iterations=100_000)")["ename"] == "KeyboardInterrupt"
        bar = next(each for each in seen if "left" in each)
        assert "<progress" in bar and "href" not in bar and seen[-2:] == ["", ""]
        assert any('href="http://127.0.0.1:' in each for each in seen)
        later = """
assert not any(w.plugins["outcore"].owner for w in client.cluster.workers.values())
assert flows.pagerank(graph).facts["converged"]
"""
        assert (reply := run(later))["status"] == "ok", reply
    finally:
        client.stop_channels()
        kernel.shutdown_kernel(now=True)
