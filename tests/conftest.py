import gc
import logging
from pathlib import Path

import dask.config
import pytest
from distributed import LocalCluster
from hypothesis import HealthCheck, settings

from outcore.clusters.executor._survey import count_gpus
from tests.faults.cases import Answers, make_inputs
from tests.support import within

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")

# Clusters in this process watch themselves even when idle, and the tests wait for the GIL.
dask.config.set(
    {
        "distributed.worker.profile.enabled": False,
        "distributed.admin.tick.interval": "1s",
        "distributed.admin.system-monitor.interval": "10s",
        "distributed.admin.system-monitor.gil.enabled": False,
    }
)

QUIET = {
    "dashboard_address": "127.0.0.1:0",
    "worker_dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
    "silence_logs": logging.ERROR,
    "memory_limit": 0,
}


def pytest_collection_modifyitems(items):
    cards, why = count_gpus()
    for item in items:
        if not cards and item.get_closest_marker("gpu"):
            item.add_marker(pytest.mark.skip(reason=why))


def pytest_collection_finish():
    """Spare the garbage collector from going through the imported libraries again and again."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session", params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def one(device):
    """Options for one worker: Dask-CUDA's on a GPU."""
    if device == "gpu":
        from dask_cuda import LocalCUDACluster

        cluster = LocalCUDACluster(n_workers=1, host="127.0.0.1", **QUIET)
    else:
        cluster = LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **QUIET)
    with cluster:
        yield {"cluster": cluster.scheduler_address, "device": device}


@pytest.fixture(scope="session")
def three(device):
    """Options for three workers, each of two threads, which share the card if there is one."""
    with LocalCluster(n_workers=3, threads_per_worker=2, processes=False, **QUIET) as cluster:
        yield {"cluster": cluster.scheduler_address, "device": device}


@pytest.fixture(params=["one", "three"])
def anywhere(request, one, three):
    return {"one": one, "three": three}[request.param]


@pytest.fixture(scope="session")
def answers(one, tmp_path_factory):
    make_inputs(inputs := tmp_path_factory.mktemp("inputs"), **within("2MiB", one))
    return Answers(inputs, **one)


@pytest.fixture
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in ../shared/data")
    return folder
