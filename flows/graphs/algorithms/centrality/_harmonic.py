"""Harmonic centrality, estimated by counters that hop along the in-edges (Boldi and Vigna, 2013).

What a vertex's counter gains in hop h is the number of vertices that reach it in exactly h.
"""

from ...engine import Engine, Vector
from .._counters import Counters, hops, saved_counters, size_estimator

REGISTERS = 1024
RELATIVE_ERROR = 1.04 / REGISTERS**0.5
VECTORS = Vector("scores", "float64"), Vector("before", "float64")


def estimate_harmonic(problem: Counters, engine: Engine) -> float:
    """Leave the centralities in `scores`, and return the largest of their standard errors."""
    vectors, sizes, changes = engine.vectors, size_estimator(problem, engine), ("scores", "before")
    vectors.fill("scores", 0)
    for hop in hops(problem, engine, None, saved_counters(engine)):
        for _, (scores, before, tallies) in vectors.pieces(*changes, "tallies", changes=changes):
            now = sizes(tallies)
            if hop:
                scores += (now - before) / hop
            before[...] = now
        engine.space.progress(1 - 1 / (1 + hop / 8), f"hop {hop}")
    return RELATIVE_ERROR * max(float(scores.max()) for _, (scores,) in vectors.pieces("scores"))
