"""`outcore serve`, under a real Prefect server on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from importlib.util import find_spec

import numpy as np
import pytest

from outcore import flows
from outcore.chunked import InputError
from tests.support import COMMAND

pytestmark = pytest.mark.skipif(not find_spec("prefect"), reason="needs the prefect extra")

FLOW = """
schedule = "* * * * * */5"  # a sixth field is for seconds
retries = 1
retry-delay = 0
[defaults]
device = "cpu"
[steps]
good = {run = "sort", input = "keys.npy", out = "sorted/{date}.npy"}
bad = {run = "sort", input = "absent.npy", out = "bad.npy"}
later = {run = "sort", input = "bad.npy", out = "later.npy"}
"""


@contextmanager
def running(words, settings, log):
    with log.open("w") as file:
        process = subprocess.Popen(
            words, env=os.environ | settings, stdout=file, stderr=file, start_new_session=True
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())


def until(found, process):
    deadline = time.monotonic() + 240
    while True:
        with suppress(pytest.importorskip("httpx").TransportError):
            if value := found():
                return value
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.5)


def test_a_scheduled_run_makes_its_output(flow, home, tmp_path):
    httpx = pytest.importorskip("httpx")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    api = httpx.Client(base_url=f"http://127.0.0.1:{port}/api", trust_env=False)
    settings = {
        "DO_NOT_TRACK": "1",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_HOME": str(tmp_path / "prefect"),
        "PREFECT_API_URL": str(api.base_url),
        "PREFECT_SERVER_UI_ENABLED": "false",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "2",
        "PREFECT_SERVER_SERVICES_SCHEDULER_MIN_SCHEDULED_TIME": "PT30S",
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
    }
    np.save(home / "keys.npy", [3, 1, 2])
    words = [sys.executable, "-m", "prefect", "server", "start", "--host", "127.0.0.1"]

    def tasks():
        failed = {"flow_runs": {"state": {"type": {"any_": ["FAILED"]}}}}
        found = api.post("task_runs/filter", json=failed).json()
        states = {each["name"]: (each["state_name"], each["run_count"]) for each in found}
        return states if states.get("later", "-")[0] == "NotReady" else None

    with api, running([*words, "--port", port], settings, tmp_path / "server.log") as server:
        until(lambda: api.get("health").is_success, server)
        with running([*COMMAND, "serve", flow(FLOW)], settings, tmp_path / "serve.log") as serving:
            states = until(tasks, serving)
        deployment = api.get("deployments/name/outcore/nightly").json()["id"]
        dead = api.post(f"deployments/{deployment}/create_flow_run", json={}).json()["id"]
        for kind in "PENDING", "RUNNING":  # as a kill leaves one, with the deployment's only slot
            api.post(f"flow_runs/{dead}/set_state", json={"state": {"type": kind}})
        with running([*COMMAND, "serve", flow(FLOW)], settings, tmp_path / "again.log") as serving:
            until(
                lambda: (
                    api.get(f"flow_runs/{dead}").json()["state_type"] in ("CRASHED", "CANCELLED")
                ),
                serving,
            )
            limits = partial(api.post, "v2/concurrency_limits/filter", json={})
            until(lambda: limits().json()[0]["active_slots"] == 0, serving)
    assert states == {"good": ("Completed", 1), "bad": ("Failed", 2), "later": ("NotReady", 0)}
    assert np.load(next(home.glob("sorted/2*.npy"))).tolist() == [1, 2, 3]


def test_serving_needs_a_schedule(flow):
    with pytest.raises(InputError, match="has no schedule"):
        flows.serve(flow(FLOW.split("\n", 2)[2]))
