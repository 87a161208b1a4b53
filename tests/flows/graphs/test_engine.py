"""Tiers, the grid, the cache between calls, and workers that run together."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcore import flows
from outcore.chunked import StoreError
from outcore.chunked.stores.graph._adjacency import Adjacency, Partition
from outcore.clusters.memory._budget import Budget
from outcore.flows.graphs.engine._plan import GridPlan, plan_engine
from outcore.flows.graphs.engine._workload import Vector, Workload
from tests.support import within


def workload_of(sizes, vertices, edges=1 << 20, **keywords):
    partitions = tuple(Partition(n, edges, 1, size, n, n + 1, 0, 9) for n, size in enumerate(sizes))
    vectors = Vector("values", "float32"), Vector("sums", "float32")
    adjacency = Adjacency.new(Path("in"), None).listing(partitions)
    return Workload("test", vertices, adjacency, vectors, traded="sums", **keywords)


@given(st.integers(1, 400), st.integers(26, 34), st.none() | st.integers(26, 34), st.integers(1, 5))
def test_every_partition_has_one_owner_and_one_tier(count, host, gpu, workers):
    sizes = np.random.default_rng(count).integers(1 << 20, 4 << 20, count).tolist()
    workload, budget = workload_of(sizes, 1 << 20), Budget(1 << host, gpu and 1 << gpu, workers, 16)
    plan = plan_engine([workload], "snapshot", budget)
    assert budget.holds(plan.buffers)
    assert plan.within("device", "pinned", "disk") == list(workload.edges.partitions)
    if 4 * sum(sizes) + (128 << 20) < (budget.gpu_memory or budget.memory):
        assert plan.streamed == 0


def test_vectors_that_outgrow_the_gpu_go_to_a_grid_or_to_the_host():
    sizes, budget = [20 << 20] * 2000, Budget(64 << 30, 1 << 30, threads=16)
    workload = workload_of(sizes, 10**9, edges=1 << 23)
    assert workload.edges.edges > 1 << 33
    plan = plan_engine([workload], None, budget)
    assert isinstance(plan, GridPlan)
    assert 8 <= plan.slices <= 12  # 8 GB of vectors
    assert (
        plan_engine([workload_of(sizes, 10**9, whole=True)], None, budget).buffers.device == "cpu"
    )
    assert plan_engine([workload], None, Budget(4 << 30, 1 << 30)) is None


@pytest.mark.gpu
def test_a_gpu_too_small_for_the_vectors():
    edges = np.random.default_rng(0).integers(0, 400_000, (1_000_000, 2))
    options = {"device": "gpu", "gpu_memory": "2MiB"}
    graph = flows.import_graph(edges, **options)
    ranks = flows.pagerank(graph, **options)
    assert ranks.report.facts["slices"] > 4
    assert ranks.report.peak_gpu_bytes <= 2 << 20
    expected = flows.pagerank(graph, device="cpu").to_numpy()["pagerank"]
    np.testing.assert_allclose(ranks.to_numpy()["pagerank"], expected, rtol=1e-6)
    found = flows.components(graph, **options)
    assert "on the host" in found.report.notices[0]
    assert found.to_arrow() == flows.components(graph, device="gpu").to_arrow()


def test_a_graph_that_fits_stays_until_its_room_is_needed(one, tmp_path):
    edges = np.random.default_rng(0).integers(0, 3000, (1_200_000, 2))
    graph = flows.import_graph(edges, tmp_path / "g.zarr", **one)
    first = flows.pagerank(graph, tmp_path / "ranks.csv", **one)
    (tmp_path / "g.zarr/snapshots/0/in/0/c/0").unlink()
    assert flows.components(graph, **one).facts["components"] == 1
    assert dict(flows.pagerank(graph, **one).top()) == pytest.approx(dict(first.top()))
    flows.sort([3, 1, 2], **within("1MiB", one))
    with pytest.raises(StoreError, match="is missing"):
        flows.pagerank(graph, **one)


def test_a_replaced_graph_is_never_served_from_the_cache(one, tmp_path):
    for edges, top in ([[0, 1], [2, 1]], 1), ([[0, 2], [1, 2]], 2):
        graph = flows.import_graph(edges, tmp_path / "g.zarr", overwrite=True, **one)
        assert flows.pagerank(graph, **one).top(1)[0][0] == top
        assert flows.bfs(graph, source=0, **one).top(1) == [(top, 1)]


def test_two_jobs_that_each_need_every_worker_take_turns(mixed, three):
    def top(_):
        return flows.pagerank(mixed[0], iterations=5, **three).top(1)[0][0]

    with ThreadPoolExecutor(3) as threads:
        assert set(threads.map(top, range(3))) == {17 * 1_000_003 - 5}
