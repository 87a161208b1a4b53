"""Eigenvector centrality and HITS: the leading eigenvector of A^T, or of A^T A.

A symmetric matrix's is found by LOBPCG (Knyazev, 2001): each step takes the best vector among the
last, its residual and the step before. That needs about the square root of the passes that power
iteration would. Any other's is found by power iteration, with a shift so that cycles settle.

The first worker does the algebra. The others only help with its products.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from .....chunked import InputError
from .....chunked.stores.graph import Adjacency
from ...engine import Engine, GimvStep, Vector, Workload
from ._kernels import centrality_kernels

_TOL = 1e-10
_LEAST_LIMIT, _EDGES_AT_LIMIT = 10_000, 1 << 36  # products, and all the edges that they take
_IMAGES = {"scores": "image", "step": "step image", "residual": "residual image"}


@dataclass(frozen=True)
class SpectralProblem:
    kind: str
    symmetric: bool
    scale: float  # of the heaviest weight, so that no product overflows

    def workload(self, vertices: int, edges: Adjacency) -> Workload:
        names = [*_IMAGES, *_IMAGES.values()] if self.symmetric else ["scores", "image"]
        names += ["hubs"] if self.kind == "hits" else []
        vectors = tuple(Vector(name, "float64") for name in names)
        traded = "scores", "image"
        return Workload(
            self.kind, vertices, edges, vectors, temporaries=24, whole=True, traded=traded
        )


def solve_spectral(problem: SpectralProblem, engine: Engine) -> int:
    """Leave the vector in `scores`, and any `hubs`. Returns the number of products."""
    space = _Space(problem, engine)
    if engine.rank:
        while engine.exchange.agree(0):
            space.share_product("scores", "image")
        return 0
    if engine.checkpoint.state:
        engine.checkpoint.restore("scores")
    else:
        space.arrays["scores"].fill(engine.vertices**-0.5)
    if problem.symmetric:
        _lobpcg(space)
    else:
        _power_iteration(space)

    scores = space.arrays["scores"]
    scores *= math.copysign(1, float(scores.sum()))
    engine.xp.maximum(scores, 0, out=scores)
    if problem.kind == "hits":
        space.product("scores", "image")
        for values in (scores, space.arrays["hubs"]):
            values /= float(values.sum()) or 1
    engine.exchange.agree(0)
    return space.products


class _Space:
    """Algebra on named vectors."""

    def __init__(self, problem: SpectralProblem, engine: Engine) -> None:
        self.problem, self.engine, self.arrays = problem, engine, engine.space.arrays
        self.products = engine.checkpoint.state or 0
        self._limit = max(_LEAST_LIMIT, _EDGES_AT_LIMIT // (engine.edges.edges + engine.vertices))

    def dot(self, one: str, other: str) -> float:
        return float(sum((a * b).sum() for _, (a, b) in self.engine.vectors.pieces(one, other)))

    def mix(self, name: str, own: float, other: str, theirs: float) -> None:
        """`name = own * name + theirs * other`."""
        for _, (values, others) in self.engine.vectors.pieces(name, other):
            values[...] = own * values + theirs * others

    def normalize(self, name: str, *alike: str) -> float:
        length = math.sqrt(self.dot(name, name))
        for each in (name, *alike):
            self.arrays[each] *= 1 / length if length > 1e-150 else 0
        return length

    def product(self, name: str, image: str) -> None:
        self.engine.exchange.agree(1)
        self.share_product(name, image)
        self.products += 1

    def share_product(self, name: str, image: str) -> None:
        engine, weights = self.engine, self.engine.edges.weights
        if engine.rank:
            self.arrays[name].fill(0)
        engine.exchange.combine(name, np.add)
        if self.problem.kind == "hits":
            (hubs := self.arrays["hubs"]).fill(0)
            multiply_back = centrality_kernels(engine.space.device).multiply_back
            engine.visit(partial(multiply_back, weights, self.arrays[name], hubs))
            engine.exchange.combine(name := "hubs", np.add)
            hubs /= self.problem.scale
        engine.multiply(
            GimvStep("times" if weights else "value", "plus", "float64", weights), name, image
        )
        self.arrays[image] /= self.problem.scale

    def settled(self, error: float) -> bool:
        if not math.isfinite(error):
            raise InputError(f"{self.problem.kind} centrality overflows. Scale the weights.")
        if error > _TOL and self.products >= self._limit:
            raise InputError(
                f"{self.problem.kind} centrality has not settled after {self.products:,} passes: "
                "the graph's leading eigenvalues are too close. PageRank always settles."
            )
        self.engine.checkpoint.offer(self.products, "scores")
        done = math.log(min(1, max(error, _TOL))) / math.log(_TOL)
        self.engine.space.progress(done, f"pass {self.products}, error {error:.1e}")
        return error <= _TOL


def _power_iteration(space: _Space) -> None:
    while True:
        space.product("scores", "image")
        if not space.normalize("image"):
            return
        space.mix("image", 1, "scores", -1)
        if space.settled(math.sqrt(space.dot("image", "image"))):
            return
        space.mix("scores", 1, "image", 2 / 3)
        space.normalize("scores")


def _lobpcg(space: _Space) -> None:
    """Each of the three vectors has its image, which follows it without a product."""
    space.product("scores", "image")
    for name in ("step", "step image"):
        space.arrays[name].fill(0)
    while True:
        value = space.dot("scores", "image")
        space.arrays["residual"][...] = space.arrays["image"]
        space.mix("residual", 1, "scores", -value)
        if value <= 0 or space.settled(space.normalize("residual") / value):
            return
        overlap = space.dot("step", "scores")
        space.mix("step", 1, "scores", -overlap)
        space.mix("step image", 1, "image", -overlap)
        space.normalize("step", "step image")
        for name in ("scores", "step"):
            space.mix("residual", 1, name, -space.dot("residual", name))
        space.normalize("residual")
        space.product("residual", "residual image")

        small = np.zeros((3, 3))
        for row, name in enumerate(_IMAGES):
            for column, image in enumerate([*_IMAGES.values()][: row + 1]):
                small[row, column] = space.dot(name, image)
        own, of_step, of_residual = np.linalg.eigh(small)[1][:, -1].tolist()
        for scores, step, residual in (_IMAGES.keys(), _IMAGES.values()):
            space.mix(step, of_step, residual, of_residual)
            space.mix(scores, own, step, 1)
        space.normalize("scores", "image")
