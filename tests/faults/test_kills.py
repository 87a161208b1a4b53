"""Real processes, really killed. The benchmark `faults` does the same a hundred times."""

import signal
import subprocess
import threading
import time
from random import Random

import psutil
import pytest
from distributed import default_client

from outcore import flows
from outcore.chunked import OutcoreError
from tests.faults.cases import assert_same
from tests.faults.kills import Killer
from tests.support import COMMAND


@pytest.fixture(scope="module")
def killer(answers, device, tmp_path_factory):
    if device == "gpu":
        pytest.skip("this starts workers on the CPU")
    folder = tmp_path_factory.mktemp("kills")
    with Killer.started(answers, folder, Random(0), memory="2MiB", device="cpu") as started:
        yield started


@pytest.mark.parametrize("name", ["sort", "pagerank"])
def test_a_killed_worker(killer, name):
    assert any(killer.kill_worker(name) for _ in range(8))


def test_a_killed_command(killer):
    assert any(killer.kill_command("sort") for _ in range(8))


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_command_frees_the_workers_and_their_lease(killer, answers, how, tmp_path):
    client, graph = default_client(), answers.inputs / "graph.zarr"
    client.wait_for_workers(3)
    words = ["pagerank", graph, "-o", tmp_path / "out.zarr", "--iterations", "100000000"]
    words += ["--cluster", client.scheduler.address]

    def owners():
        def owner(dask_worker):
            return getattr(dask_worker.plugins.get("outcore"), "owner", None) is not None

        return list(client.run(owner).values())

    with subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True) as process:
        while not all(owners()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.1)
        process.send_signal(how)
        said = process.stderr.read()
    assert ("To resume" in said, "Traceback" in said) == (how == signal.SIGTERM, False)
    ranks = flows.pagerank(graph, tmp_path / "out.zarr", iterations=12, device="cpu")
    assert_same(
        {"pagerank": ranks.to_numpy()["pagerank"]}, {"pagerank": answers["pagerank"]["pagerank"]}
    )
    assert owners() == [False] * 3


def test_a_function_that_kills_every_worker_ends_the_job(killer, answers, monkeypatch):
    monkeypatch.setattr("outcore.clusters.executor._executor.MOST_LOSSES", 2)

    def assign(old, combined):
        psutil.Process().kill()
        threading.Event().wait()

    with pytest.raises(OutcoreError, match="2 workers were lost"):
        flows.gimv(answers.inputs / "graph.zarr", assign=assign, device="cpu", workers=1)
