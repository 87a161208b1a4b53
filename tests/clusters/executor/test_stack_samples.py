"""Dask's profiler samples stacks, which must not deadlock a process that runs our jobs."""

import subprocess
import sys

import pytest

SCRIPT = """
import faulthandler, gc, sys, threading
from distributed import Client, LocalCluster
from outcore import flows

def sample():
    # Dropping a `local` takes the lock on the list of threads, as starting a thread does.
    gc.callbacks.append(lambda phase, info: threading.local())
    usual = gc.get_threshold()
    faulthandler.dump_traceback_later(20, exit=True)
    gc.set_threshold(1)
    for _ in range(20):
        (lambda: sys._current_frames())()  # a new frame, for which it must allocate
    gc.set_threshold(*usual)
    faulthandler.cancel_dump_traceback_later()
    gc.callbacks.pop()
    assert sys._current_frames()[threading.get_ident()] is sys._getframe() and gc.isenabled()

if __name__ == "__main__":
    local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with LocalCluster(n_workers=1, **local, scheduler_kwargs={"dashboard": False}) as cluster:
        with Client(cluster) as client:
            flows.sort([3, 1, 2], device="cpu")
            sample()
            client.run(sample)
"""


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="only 3.11 collects inside that call")
def test_sampling_stacks_stalls_neither_client_nor_worker() -> None:
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
