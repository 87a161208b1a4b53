"""The four methods on four graphs, beside serial greedy in Numba on plain CSR in memory.

Our time is the algorithm's, ordering included, with the whole call's in brackets: that also starts
the job and writes the result. Serial times leave out the ordering.
"""

import logging
import time

import numba
import numpy as np

from outcore import clusters, flows
from outcore.chunked.stores import table_columns
from tests.bench import meshes, rmat
from tests.bench.harness import read, remove, save
from tests.flows.graphs.colorings import scramble
from tests.support import to_host

RUNS = {name: {"method": name} for name in ("greedy", "luby", "minmax", "hash")}
RUNS["recolor 3"] = {"recolor": 3}


@numba.njit(nogil=True)
def serial(offsets, neighbours, order):
    colors, seen = np.full(len(order), 0xFFFF, np.uint16), np.full(1 << 16, -1, np.int32)
    for vertex in order:
        for edge in range(offsets[vertex], offsets[vertex + 1]):
            seen[colors[neighbours[edge]]] = vertex
        color = 0
        while seen[color] == vertex:
            color += 1
        colors[vertex] = color
    return colors


def run(bench):
    xp, scale = bench.xp, bench.pick(24, 20, 14)
    graphs = {
        "geometric": lambda: meshes.geometric(xp, scale),
        "mesh": lambda: meshes.cube(xp, bench.pick(200, 80, 20)),
        "R-MAT": lambda: xp.concatenate(list(rmat.pieces(xp, scale))),
        "roads": lambda: meshes.roads(xp, 1 << scale // 2),
    }
    logging.getLogger("outcore").setLevel(logging.ERROR)
    with clusters.connect(device=bench.device):
        rows = [measure(bench, name, make()) for name, make in graphs.items()]

    def mean(one, other, place):
        ratios = [row[one][place] / row[other][min(place, 1)] for row in rows]
        return float(np.exp(np.mean(np.log(ratios))))

    print("geometric means; every coloring is proper, and greedy's and luby's equal serial's:")
    for ours, peer in [("greedy", "largest"), ("luby", "random"), ("quarter", "largest")]:
        if ours in rows[0]:
            speeds = 1 / mean(ours, peer, 1), 1 / mean(ours, peer, 2)
            print(f"  {ours}: {speeds[0]:.1f}x ({speeds[1]:.1f}x) the speed of {peer}")
    print(f"  recolor 3: {mean('random', 'recolor 3', 0):.3f}x fewer colors than random")


def measure(bench, name, edges):
    """For each method: its colors, its seconds, and for ours those of the whole call."""
    xp, options = bench.xp, {"device": bench.device, "scratch": bench.folder}
    source = save(bench.folder / "edges.zarr", edges).path
    ends, offsets, neighbours, orders = plain(xp, edges)
    del edges
    bench.free_device()
    graph = flows.import_graph(source, undirected=True, **options)
    remove(source)
    nbytes = sum(file.stat().st_size for file in graph.path.glob("snapshots/0/in/*/c/0"))
    print(f"{name}: {graph.vertices:,} vertices, {graph.edges:,} edges, {nbytes >> 20} MiB")

    found, answers = {}, {}
    serial(offsets[:1], neighbours, orders["natural"][:0])
    for label, order in orders.items():
        started = time.perf_counter()
        answers[label] = serial(offsets, neighbours, order)
        found[label] = int(answers[label].max()) + 1, time.perf_counter() - started
        print(f"  serial, {label}: {found[label][0]} colors, {found[label][1]:.3f} s", flush=True)
    quarter = {"quarter": {"gpu_memory": nbytes // 4}} if bench.device == "gpu" else {}
    for label, own in (RUNS | ({} if bench.quick else quarter)).items():
        results = [flows.color(graph, **own, **options) for _ in range(2)]
        seconds = min(result.report.facts["iteration_seconds"] for result in results)
        whole, result = min(result.report.seconds for result in results), results[-1]
        colors = read(table_columns(result._table())[1].values, 0, graph.vertices).astype("int32")
        if same := {"greedy": "largest", "quarter": "largest", "luby": "random"}.get(label):
            assert (colors == answers[same]).all()
        on_device = xp.asarray(colors)
        assert not int((on_device[ends[0]] == on_device[ends[1]]).sum())
        found[label] = result.facts["colors"], seconds, whole
        where = ", on the host" * any("host" in notice for notice in result.report.notices)
        print(f"  {label}: {found[label][0]} colors, {seconds:.3f} ({whole:.3f}) s{where}")
    return found


def plain(xp, edges):
    """The simple graph on the ids that occur, in their order; and the three serial orders."""
    present = xp.zeros(int(edges.max()) + 1, bool)
    present[edges[:, 0]] = present[edges[:, 1]] = True
    places, vertices = xp.cumsum(present) - 1, int(present.sum())
    one, other = places[edges[edges[:, 0] != edges[:, 1]].T]
    keys = rmat.distinct(xp, xp.concatenate([one << 32 | other, other << 32 | one]))
    offsets = xp.searchsorted(keys, xp.arange(vertices + 1) << 32)
    ends = (keys >> 32).astype("uint32"), keys.astype("uint32")
    ties = scramble(scramble(xp.arange(vertices)))
    orders = {"natural": xp.arange(vertices), "random": xp.argsort(ties)}
    orders["largest"] = xp.argsort((offsets[:-1] - offsets[1:] << 32) + ties)
    orders = {label: to_host(order.astype("int32")) for label, order in orders.items()}
    return ends, to_host(offsets.astype("uint32")), to_host(ends[1]), orders
