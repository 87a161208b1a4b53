"""Every flow on three workers in network namespaces, with one killed and another's link cut.

It needs root and iproute2. The scheduler and the client have a fourth namespace, so the host's own
network is not touched.
"""

import json
import logging
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from distributed import Client, LocalCluster

from outcore import flows
from tests.bench import rmat
from tests.conftest import QUIET
from tests.faults.cases import CASES, Answers, assert_same, make_inputs

HUB, HOSTS = "10.77.0.1", (2, 3, 4)
SETTINGS = {
    "DASK_DISTRIBUTED__COMM__TIMEOUTS__TCP": "11s",  # the least that Dask takes
    "DASK_OUTCORE__CHECKPOINT": "0.1",
}


def ip(line):
    return subprocess.run(["ip", *line.split()], check=True, capture_output=True).stdout


def run(bench):
    hub = f"outcore-{os.getpid()}"
    with ExitStack() as stack:
        for space in (hub, *(f"{hub}-{host}" for host in HOSTS)):
            ip(f"netns add {space}")
            stack.callback(ip, f"netns delete {space}")
            ip(f"-n {space} link set lo up")
        ip(f"-n {hub} link add switch up type bridge")
        ip(f"-n {hub} address add {HUB}/24 dev switch")
        for host in HOSTS:
            ip(f"-n {hub} link add port{host} type veth peer name eth0 netns {hub}-{host}")
            ip(f"-n {hub} link set port{host} master switch up")
            ip(f"-n {hub}-{host} address add 10.77.0.{host}/24 dev eth0")
            ip(f"-n {hub}-{host} link set eth0 up")
        inside = [sys.executable, "-m", __name__, hub, bench.folder, str(int(bench.quick))]
        subprocess.run(["ip", "netns", "exec", hub, *inside], env=os.environ | SETTINGS, check=True)


class Hosts(dict):
    def __init__(self, hub, client):
        self._hub, self.client = hub, client

    def mend(self):
        """Three live workers, on links that are up."""
        alive = " ".join(self.client.nthreads())
        for host in HOSTS:
            if host in self and (f"0.{host}:" not in alive or self[host].poll() is not None):
                self[host].kill()
                self.pop(host).wait()
            ip(f"link set port{host} master switch")
            if host not in self:
                words = ["ip", "netns", "exec", f"{self._hub}-{host}", sys.executable, "-m"]
                words += ["distributed.cli.dask_worker", self.client.scheduler.address]
                words += ["--host", f"10.77.0.{host}", "--nthreads", "1", "--no-nanny"]
                self[host] = subprocess.Popen(words, stderr=subprocess.DEVNULL)
        self.client.wait_for_workers(3)

    def stop(self):
        for process in self.values():
            process.kill()


def carried(link):
    """The bytes that the hub's end has sent down a link."""
    return json.loads(ip(f"-s -j link show {link}"))[0]["stats64"]["tx"]["bytes"]


def count_bytes(folder):
    edges = np.concatenate(list(rmat.pieces(np, 19)))
    graph = flows.import_graph(edges, folder / "large.zarr")
    np.save(folder / "large.npy", edges.ravel())
    np.save(folder / "tall.npy", edges.reshape(-1, 64))
    for flow, data, passes in [
        (flows.pagerank, graph, {"iterations": 20}),
        (flows.components, graph, {}),
        (flows.sort, folder / "large.npy", {}),
        (flows.cov, folder / "tall.npy", {}),
    ]:
        options = {"memory": "32MiB", "scratch": folder, **passes}
        planned = flows.plan(flow, data, **options).exchanged_bytes * passes.get("iterations", 1)
        before = np.array([carried("switch"), *(carried(f"port{host}") for host in HOSTS)])
        reported = flow(data, **options).report.exchanged_bytes
        hub, *ports = [carried("switch"), *(carried(f"port{host}") for host in HOSTS)] - before
        print(
            f"{flow.__name__}: planned {planned:,} bytes, reported {reported:,}; the links carried "
            f"{sum(ports) - hub:,} between workers, and {hub:,} from the scheduler"
        )


def disturb(name, hosts, answers, folder):
    """The first two workers are the ones that a flow with few units would use."""

    def attempt(turn, progress=False):
        CASES[name].prepare(answers.inputs, folder / turn)
        report = (
            CASES[name].run(answers.inputs, folder / turn, memory="4MiB", progress=progress).report
        )
        assert_same(CASES[name].answer(folder / turn), answers[name])
        return report

    hosts.mend()
    attempt("loading")
    moment = attempt("timing").seconds / 8
    cut = partial(ip, "link set port3 nomaster")
    faults = [threading.Timer(moment, fault) for fault in (hosts[2].kill, cut)]

    def progress(event):
        while faults:
            faults.pop().start()

    report = attempt("faults", progress)
    while len(hosts.client.nthreads()) > 1:
        time.sleep(0.2)
    lost = sum("was lost" in notice for notice in report.notices)
    print(f"{name}: right, in {report.seconds:.1f} s, with {lost} workers lost", flush=True)


def main(hub, folder, quick):
    logging.getLogger("outcore").setLevel(logging.ERROR)
    make_inputs(folder, scale=2, memory="4MiB", device="cpu")
    answers, names = Answers(folder, device="cpu"), ["sort", "pagerank"] if quick else CASES
    _ = [answers[name] for name in names]
    settings = QUIET | {"silence_logs": logging.CRITICAL}
    with LocalCluster(n_workers=0, host=HUB, **settings) as cluster, Client(cluster) as client:
        hosts = Hosts(hub, client)
        try:
            hosts.mend()
            count_bytes(folder)
            for name in names:
                disturb(name, hosts, answers, folder / "runs" / name)
        finally:
            hosts.stop()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3] == "1")
