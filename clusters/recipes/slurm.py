"""A Slurm job for each GPU, by dask-jobqueue: python slurm.py EDGES OUT

Jobs that are preempted or time out are replaced, and the flow goes on without them meanwhile.
"""

import sys

import dask.config
from dask_jobqueue import SLURMCluster
from distributed import Client, Security

from outcore import flows

GPUS = 8
SETTINGS = {
    "queue": "gpu",
    "walltime": "04:00:00",
    "cores": 16,
    "processes": 1,
    "memory": "128GiB",
    "job_extra_directives": ["--gpus=1"],  # Slurm then shows each worker its own card alone
    "scheduler_options": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "worker_extra_args": ["--dashboard-address", "127.0.0.1:0"],
    "shared_temp_directory": ".",  # for the keys, which only their owner can read
}

if __name__ == "__main__":
    # HTTP has no login, and some of Dask's pages act on the cluster, so only outcore's is served.
    dask.config.set({"distributed.scheduler.http.routes": ["distributed.http.health"]})
    security = Security.temporary()
    with SLURMCluster(security=security, **SETTINGS) as cluster, Client(cluster) as client:
        cluster.adapt(minimum_jobs=GPUS, maximum_jobs=GPUS)
        client.wait_for_workers(GPUS)
        flows.pagerank(sys.argv[1], sys.argv[2], device="gpu")
