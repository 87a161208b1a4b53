"""One PageRank iteration on SNAP's wiki-Vote, where launches and Python are all that it costs."""

from pathlib import Path

import pytest

from outcore import clusters, flows

ITERATIONS = 200


def run(bench):
    edges = Path(__file__).resolve().parents[3] / "shared" / "data" / "snap" / "wiki-Vote.txt"
    with clusters.connect(device=bench.device):
        graph = flows.import_graph(edges, device=bench.device)
        for dtype in ("float32", "float64"):
            options = {"iterations": ITERATIONS, "dtype": dtype, "device": bench.device}
            results = [flows.pagerank(graph, **options) for _ in range(4)]
            assert results[-1].top(1) == [(4037, pytest.approx(0.0046071735, rel=1e-5))]
            seconds = min(result.report.facts["iteration_seconds"] for result in results)
            print(
                f"{dtype}: {1e3 * seconds / ITERATIONS:.3f} ms an iteration. The answer is right."
            )
