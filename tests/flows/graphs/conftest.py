import networkx as nx
import numpy as np
import pytest

from outcore import flows
from outcore.flows.graphs.algorithms import _warm_start
from outcore.flows.graphs.engine import _driver, _plan
from tests.support import within


@pytest.fixture(scope="session")
def mixed():
    """A weighted graph with a hub, repeats, loops, zero weights, dead ends and small components.

    It has dozens of partitions. Its NetworkX twin has the total and the least of repeated weights.
    """
    random = np.random.default_rng(0)
    ends = (2000 * random.random((300_000, 2)) ** 4).astype(int)
    ends[::5, 1] = 17
    ends = np.r_[ends[ends[:, 0] % 10 != 0], 2000 + random.integers(0, 1500, (900, 2))]
    edges = np.c_[ends * 1_000_003 - 5, random.integers(0, 1000, len(ends)) / 10]
    reference = nx.DiGraph()
    reference.add_nodes_from([-77, 2**40])
    for source, target, weight in edges.tolist():
        reference.add_edge(int(source), int(target))
        edge = reference[source][target]
        edge.update(
            weight=edge.get("weight", 0) + weight, least=min(edge.get("least", 100), weight)
        )
    options = {"weight": 2, "vertices": [-77, 2**40], "device": "cpu", "memory": "1500KiB"}
    graph = flows.import_graph(edges, **options)
    flows.bfs(graph, source=-77, device="cpu", memory="2MiB")  # so the out-edges are small too
    return graph, reference


@pytest.fixture(params=["resident", "streamed", "workers", "grid", "grid on workers"])
def layout(request, one, three, monkeypatch):
    """Options for each way in which the engine can hold a graph."""
    if "grid" in request.param:  # which a planner chooses only for a GPU that is too small

        def plan_engine(choices, snapshot, budget):
            planner = _plan.plan_engine(choices, snapshot, budget)
            return planner if choices[-1].whole else _plan.plan_grid(choices[0], budget, slices=3)

        monkeypatch.setattr(_driver, "plan_engine", plan_engine)
        monkeypatch.setattr(_warm_start, "fits_device", lambda workload, budget: False)
    options = three if "workers" in request.param else one
    return within("1500KiB", options) if request.param == "streamed" else options
