"""A cluster that outcore has stopped leaves no objects behind, and no lines in the user's log."""

import gc
import logging
import subprocess
import sys
import time
import weakref
from contextlib import ExitStack

import pytest

from outcore import clusters, flows
from outcore.clusters.launch import _connect
from outcore.clusters.launch._logs import dask_quiet


@pytest.fixture
def started(monkeypatch):
    """Weak references to the parts of each cluster that is started."""
    parts, start = [], _connect._start

    def start_and_watch(*arguments, **keywords):
        client = start(*arguments, **keywords)
        cluster = client.cluster
        for part in (client, cluster, cluster.scheduler, *cluster.workers.values()):
            parts.append(weakref.ref(part))
        return client

    monkeypatch.setattr(_connect, "_start", start_and_watch)
    return parts


def survivors(parts):
    """Dask's threads take a moment to end."""
    deadline = time.monotonic() + 20
    while time.monotonic() < deadline and any(part() is not None for part in parts):
        gc.collect()
        time.sleep(0.05)
    return [type(part()).__name__ for part in parts if part() is not None]


def test_a_flow_frees_the_cluster_that_it_started(started, device):
    results = [flows.sort([2, 1], device=device, progress=lambda event: None) for _ in range(2)]
    assert len(started) == 8 and survivors(started) == []
    assert [result.to_numpy().tolist() for result in results] == [[1, 2], [1, 2]]


def test_closing_a_kept_client_frees_its_cluster(started, device):
    with clusters.connect(device=device):
        flows.sort([2, 1])
    assert len(started) >= 4 and survivors(started) == []


def test_dask_stays_out_of_a_log_that_was_set_up_first():
    script = """
import logging, sys
logging.basicConfig(level=logging.INFO)
from outcore import clusters, flows
flows.sort([2, 1], device="cpu")
print("cryptography" in sys.modules, logging.getLogger("distributed").level == logging.INFO)
logging.basicConfig(level=logging.INFO, force=True)
clusters.connect(device="cpu")
flows.sort([2, 1])
logging.getLogger("distributed.worker").error("a fault")
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.stdout, run.stderr) == ("False True\n", "ERROR:distributed.worker:a fault\n")


def test_a_level_that_the_user_chose_is_kept(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("distributed"), "propagate", True)
    monkeypatch.setattr(dask_quiet, "_users", 0)
    monkeypatch.setattr(dask_quiet, "_undo", ExitStack())
    with caplog.at_level(logging.DEBUG, "distributed"), dask_quiet():
        logging.getLogger("distributed.worker").debug("wanted")
    assert "wanted" in caplog.text
