"""A tall matrix, beside a job that brings the same store to the device and does nothing with it."""

from functools import partial

import numpy as np

from outcore import clusters, flows
from outcore.clusters.device._pipeline import Load
from outcore.clusters.memory._budget import Buffers
from outcore.clusters.memory._plan import Stage
from outcore.flows.job._job import Job
from tests.bench.cov import sample
from tests.bench.harness import stage_times, timed


def run(bench):
    source, check = sample(bench, bench.pick(16_000_000, 2_000_000, 100_000), 256)
    out, gigabytes = bench.folder / "cov.zarr", np.prod(source.shape) * 4 / 1e9
    with clusters.connect(device=bench.device):
        with stage_times() as progress:
            options = {"device": bench.device, "progress": progress}
            ours, _ = timed("outcore", lambda: flows.cov(source.path, out, **options), out, 4)
        floor, _ = timed("reading alone", lambda: only_read(source, bench.device), runs=4)
    check(out / "values")
    print(
        f"outcore {gigabytes / ours:.1f} GB/s, reading alone {gigabytes / floor:.1f} GB/s: "
        f"{floor / ours:.0%} of its rate. The answer is right."
    )


def only_read(source, device):
    with Job("read", source.path, None, {"device": device}) as job:
        stage = Stage("read", 1, Buffers(device, job.context.budget.ring(source.chunk_bytes)))
        job.context.executor.run(stage, [partial(pass_through, source)])


def pass_through(source, space):
    (rows, columns), step = source.shape, source.chunks[0]
    loads = (Load.of(source, (min(step, rows - row), columns), row) for row in range(0, rows, step))
    for _ in space.pipeline.feed(loads):
        pass
    space.backend.wait(space.backend.mark())
