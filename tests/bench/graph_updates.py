"""Durable batches of half deletions and half insertions, and PageRank on the deltas.

The same then runs on a graph with no hubs, beside adjacency lists that stay in GPU memory.
`--only` chooses whether `start` and those `layouts` run too.
"""

import os
import statistics

import numpy as np

from outcore import clusters, flows
from outcore.chunked import BudgetError, Graph
from outcore.chunked.fs._files import files_under
from outcore.chunked.stores.graph import snapshot_chain
from tests.bench import lists, rmat
from tests.bench.harness import remove, save, timed
from tests.support import to_host

BATCHES, ITERATIONS = 10, 20
TARGET = 15  # million updates a second


def run(bench):
    xp, (scale, batch) = bench.xp, bench.pick((24, 10**6), (20, 60_000), (14, 1000))
    random = xp.random.default_rng(0)
    with clusters.connect(device=bench.device):
        print(f"R-MAT scale {scale}, batches of {batch:,}")
        change(bench, xp.concatenate(list(rmat.pieces(xp, scale, 17))), 16 << scale, batch)
        if not bench.wants("layouts"):
            return
        print(f"uniform, 2^{scale - 2} vertices")
        edges = random.integers(0, 1 << scale - 2, (20 << scale - 2, 2), "uint32")
        change(bench, edges, 16 << scale - 2, batch)
    if bench.device == "gpu":
        lists.padded(xp, edges, 16 << scale - 2, batch)
        lists.allocated(xp, random.integers(0, 1 << 15, (20 << 15, 2), "uint32"), 16 << 15, 8192)


def change(bench, edges, count, batch):
    """The first `count` edges are the graph. Insertions come from the rest."""
    xp, folder, options = bench.xp, bench.folder, {"device": bench.device}
    source, store = save(folder / "edges.zarr", edges[:count]).path, folder / "graph.zarr"
    rebuild, graph = timed(
        "  import", lambda: flows.import_graph(source, store, durable=True, **options), store, 2
    )
    remove(source)
    sizes, steps, taken = [graph.edges // 2000, *[batch // 2] * BATCHES], [], 0
    for size in sizes:
        steps.append((edges[taken:][:size], edges[count + taken :][:size]))
        taken += size
    expected = reference(xp, edges[:count], steps)
    os.sync()

    def update(step):
        for name, rows in zip(("delete", "insert"), step, strict=True):
            np.save(folder / f"{name}.npy", to_host(rows))
        files = {name: folder / f"{name}.npy" for name in ("delete", "insert")}
        return flows.update(graph, **files, compact_at=1, **options).report

    def iteration(label):
        own = {"dtype": "float32", "iterations": ITERATIONS, **options}
        results = [flows.pagerank(graph, **own) for _ in range(3)]
        seconds = min(each.report.facts["iteration_seconds"] for each in results) / ITERATIONS
        used = [path for path, _ in snapshot_chain(Graph.open(store))]
        nbytes = sum(file.stat().st_size for path in used for file in files_under(path))
        print(
            f"  {label}: {1000 * seconds:.2f} ms an iteration, {graph.edges / seconds / 1e9:.1f} G "
            f"edges/s, whole call {results[-1].report.seconds:.2f} s; {nbytes / 1e6:,.0f} MB"
        )
        return seconds, results[-1].to_numpy()["pagerank"]

    before = flows.pagerank(graph, **options)
    update(steps[0])
    if bench.wants("start"):
        race_warm_start(graph, before, options)
    if bench.wants("start") and bench.device == "gpu":
        streaming = {"gpu_memory": 48 * graph.vertices + (200 << 20)}
        race_warm_start(graph, before, options | streaming)
        flows.pagerank(graph, iterations=1, **options)  # the graph is back on the card

    seconds, with_deltas = [], None
    for step in steps[1:]:
        seconds.append((report := update(step)).seconds)
        if not with_deltas and (share := report.facts["delta_share"]) >= 0.01:
            with_deltas, _ = iteration(f"{share:.1%} in deltas")
    print(f"  updates: {', '.join(f'{each:.3f}' for each in seconds)} s")
    print(
        f"  {batch / statistics.mean(seconds) / 1e6:.1f} M updates/s (target on a GPU: {TARGET}); "
        f"importing again instead, "
        f"{batch / rebuild / 1e6:.2f} M"
    )
    assert not int((keys_of(xp, graph.to_csr("in", **options)) != expected).sum())
    _, ranks = iteration(f"{report.facts['delta_share']:.1%} in deltas")
    timed("  compact", lambda: flows.compact(graph, keep=1, **options))
    compacted, same = iteration("compacted")
    assert np.abs(ranks - same).sum(dtype="float64") < 1e-4
    print(f"  with deltas, an iteration is {with_deltas / compacted:.2f}x. The edges are right.")
    try:
        print(f"  padded: {graph.to_padded('in', **options).neighbors.nbytes / 1e6:,.0f} MB")
    except BudgetError as error:
        print(f"  {error}")
    bench.free_device()


def race_warm_start(graph, before, options):
    """The target is to be quicker than a cold start. Each has the best of five calls, in turn."""
    turns = [
        [flows.pagerank(graph, start=start, **options) for start in (before, None)]
        for _ in range(5)
    ]
    warm, cold = (
        min(side, key=lambda each: each.report.seconds) for side in zip(*turns, strict=True)
    )
    assert np.abs(warm.to_numpy()["pagerank"] - cold.to_numpy()["pagerank"]).sum() < 1e-6
    for label, each in ("warm", warm), ("cold", cold):
        facts = each.report.facts
        print(
            f"  after 0.1%, {label}: {facts['iterations']} iterations with {facts['streamed']:.0%} "
            f"streamed, {each.report.seconds:.3f} s"
        )


def reference(xp, edges, steps):
    """The sorted keys that are left, by the last thing that happened to each."""

    def keys(rows):
        return xp.ascontiguousarray(rows).view("uint64").ravel()

    events = [(keys(rows), bool(side)) for step in steps for side, rows in enumerate(step)]
    touched = rmat.distinct(xp, xp.concatenate([own for own, _ in events]))
    present = xp.zeros(len(touched), bool)
    for own, inserted in events:
        present[xp.searchsorted(touched, own)] = inserted
    base = keys(edges)
    kept = touched[xp.minimum(xp.searchsorted(touched, base), len(touched) - 1)] != base
    return rmat.distinct(xp, xp.concatenate([base[kept], touched[present]]))


def keys_of(xp, csr):
    ids = xp.asarray(csr.ids).astype("uint64")
    rows = xp.searchsorted(csr.offsets, xp.arange(len(csr.neighbors)), side="right") - 1
    return ids[rows] << np.uint64(32) | ids[csr.neighbors]
