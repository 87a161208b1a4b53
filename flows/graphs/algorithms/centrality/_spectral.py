"""Eigenvector centrality and HITS: the leading eigenvector of A^T, or of A^T A.

A symmetric matrix's is found by LOBPCG (Knyazev, 2001): each step takes the best vector among the
last, its residual and the step before. That needs about the square root of the passes that power
iteration would. Any other's is found by power iteration, with a shift so that cycles settle. Its
residual can be small far from the answer, so the eigenvalue is also bounded from both sides
(Collatz and Wielandt).

Neither settles soon where the leading eigenvalues lie close together, as in a long ring or path.
Such a graph is solved directly if it can be. Otherwise the passes are limited. That also bounds the
error, which is up to about the residual times the passes.

The first worker does the algebra. The others only help with its products.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .....chunked import InputError
from .....chunked.stores.graph import Adjacency
from .....clusters.memory import Budget
from ...engine import Engine, GimvStep, Vector, Workload
from ._band import OutOfReach
from ._direct import NotUnique, direct_bytes, solve_directly
from ._kernels import centrality_kernels

_TOL = 1e-10
_MOST_PASSES = 20_000
# With few edges, a direct solution is tried after so many passes. With more, it is the last resort.
_FEW_EDGES, _FIRST_PASSES = 1 << 24, 300
# Before its pace is judged, a run gets so many passes, and as many as take so many edges.
_TRIAL_PASSES, _TRIAL_EDGES = 1000, 1 << 30
_DRIFT = 1e-8  # a vertex that gains or loses this share of its score in a pass has not settled
_UNSUSTAINED = 1e-6  # the length of the scores that may owe nothing to the strongest cycles
_FLOOR = 1e-290  # of scores and their products, since what underflows can never grow back
_IMAGES = {"scores": "image", "step": "step image", "residual": "residual image"}


class NotSettled(InputError):
    """The vector is not unique, or neither passes nor a direct solution can find it."""


@dataclass(frozen=True)
class SpectralProblem:
    kind: str
    symmetric: bool
    scale: float  # of the heaviest weight, so that no product overflows
    lightest: float  # no cycle has an eigenvalue below this weight

    def workloads(self, vertices: int, edges: Adjacency, budget: Budget) -> list[Workload]:
        """With room to solve it directly, if half the host's memory could do; and without."""
        names = ["scores", "image", "sustained"]
        if self.symmetric:
            names = [*_IMAGES, *_IMAGES.values()]
        names += ["hubs"] if self.kind == "hits" else []
        vectors = tuple(Vector(name, "float64") for name in names)
        traded = "scores", "image"
        lean = Workload(
            self.kind, vertices, edges, vectors, temporaries=32, whole=True, traded=traded
        )
        least, most = direct_bytes(vertices, edges.edges, self.kind == "hits")
        room = min(most, budget.host_room // 2)
        return [replace(lean, loose=room), lean] if room >= least else [lean]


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
    iterate = _lobpcg if problem.symmetric else _power_iteration
    if not iterate(space, _FIRST_PASSES if engine.edges.edges <= _FEW_EDGES else _MOST_PASSES):
        try:
            _solve_on_host(space)
        except OutOfReach as remedy:
            if not iterate(space, _MOST_PASSES):
                raise NotSettled(
                    f"{problem.kind} centrality is far from settled after {space.products:,} "
                    "passes: the graph's leading eigenvalues are equal or very close, or its "
                    "weights or numbers of paths are too far apart. "
                    f"{str(remedy) or 'Use pagerank, which always settles.'}"
                ) from None

    scores = space.arrays["scores"]
    scores *= math.copysign(1, float(scores.sum()))
    engine.xp.maximum(scores, 0, out=scores)
    if problem.kind == "hits":
        space.product("scores", "image")
        for values in (scores, space.arrays["hubs"]):
            if not float(values.sum()):  # no edge has any weight, so all are alike
                values.fill(1)
            values /= float(values.sum())
    engine.exchange.agree(0)
    return space.products


def _solve_on_host(space: "_Space") -> None:
    problem, engine = space.problem, space.engine
    hits, room = problem.kind == "hits", engine.plan.workload.loose
    try:
        scores = solve_directly(engine.vertices, engine.edges, hits, problem.symmetric, room)
    except NotUnique as count:
        raise NotSettled(
            f"eigenvector centrality is not unique: {count} strong components have equally strong "
            "cycles, and none leads into another. Use pagerank, or take a subgraph."
        ) from None
    for place, piece in engine.space.pipeline.send(scores / scores.max()):
        space.arrays["scores"][place] = piece
    space.normalize("scores")


class _Space:
    """Algebra on named vectors."""

    def __init__(self, problem: SpectralProblem, engine: Engine) -> None:
        self.problem, self.engine, self.arrays = problem, engine, engine.space.arrays
        # The passes so far, and the logarithm of how much they have stretched the scores.
        self.products, self.stretch = engine.checkpoint.state or (0, 0.0)
        self._trial = max(_TRIAL_PASSES, _TRIAL_EDGES // (engine.edges.edges + engine.vertices))
        self._errors: list[float] = []

    def dot(self, one: str, other: str) -> float:
        return float(sum((a * b).sum() for _, (a, b) in self.engine.vectors.pieces(one, other)))

    def mix(self, name: str, own: float, other: str, theirs: float) -> None:
        """`name = own * name + theirs * other`."""
        for _, (values, others) in self.engine.vectors.pieces(name, other):
            values[...] = own * values + theirs * others

    def normalize(self, name: str, *alike: str) -> float:
        length = math.sqrt(self.dot(name, name))
        if length <= 1e-150:  # its squares have underflowed
            length = 0
        for each in (name, *alike):
            self.arrays[each] *= 1 / length if length else 0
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

    def goes_on(self, error: float, most_passes: int) -> bool:
        """Note a pass that has not settled, and say whether another is worth taking."""
        if not math.isfinite(error):
            raise InputError(f"{self.problem.kind} centrality overflows. Scale the weights.")
        self._errors.append(error)
        self.engine.checkpoint.offer((self.products, self.stretch), "scores")
        done = math.log(min(1, error)) / math.log(_TOL)
        self.engine.space.progress(done, f"pass {self.products}, error {error:.1e}")
        return self.products < most_passes and not self._is_too_slow()

    def _is_too_slow(self) -> bool:
        """Whether the pace of the later half of the passes would miss the limit.

        An error that rises is progress too: a stronger part of the graph is taking over.
        """
        if len(self._errors) < self._trial or self.products % 100:
            return False
        recent = self._errors[len(self._errors) // 2 :]
        pace = math.log(max(recent) / min(recent)) / len(recent)
        return pace * (_MOST_PASSES - self.products) < math.log(min(recent) / _TOL)


def _power_iteration(space: _Space, most_passes: int) -> bool:
    """Returns whether it has settled."""
    scores, next_proof = space.arrays["scores"], 0
    while True:
        space.product("scores", "image")
        if _has_no_cycle(space):
            _follow_longest_paths(space)
            return True
        value = space.normalize("image")
        if value * min(1, space.problem.scale) < 1e-270:  # no floor would be low enough
            return False
        floor = _FLOOR / min(1, value, value * space.problem.scale)
        space.stretch += math.log(value)
        space.mix("image", 1, "scores", -1)
        error = math.sqrt(space.dot("image", "image"))
        due = error <= _TOL and space.products >= next_proof
        promising = due and not _is_overtaken(space, value, floor)
        space.mix("scores", 1, "image", 2 / 3)
        space.normalize("scores")
        space.engine.xp.maximum(scores, floor, out=scores)
        if promising:
            if _is_sustained(space, value):
                return True
            next_proof = 2 * space.products
        if not space.goes_on(max(error, 2 * _TOL), most_passes):
            return False


def _is_overtaken(space: _Space, value: float, floor: float) -> bool:
    """Whether scores too small to show in the residual still grow, so that `value` is too low.

    A weak cycle that leads into very many paths can outshine a stronger one for a long time. A
    pass that stretches by s leaves the stronger at least (value / s)^(2/3) of its share, so only
    growth in what may be left of that share counts.
    """
    excess = max(0, space.stretch - space.products * math.log(value))
    share = max(floor, math.exp(-2 / 3 * excess) / math.sqrt(space.engine.vertices))
    return any(
        float((residual - _DRIFT * scores).max()) > _DRIFT * share
        for _, (scores, residual) in space.engine.vectors.pieces("scores", "image")
    )


def _is_sustained(space: _Space, value: float) -> bool:
    """Whether cycles as strong as `value` feed the scores, so that it is not too high.

    Paths that only drain into a heavy edge, or into many more paths, can look settled too. So each
    score is lowered to what the others give it, until all hold or too much is lost.
    """
    xp, pieces = space.engine.xp, space.engine.vectors.pieces
    space.arrays["sustained"][...] = space.arrays["scores"]
    while space.products < _MOST_PASSES:
        space.product("sustained", "image")
        space.stretch += math.log(value)  # a pass that adds nothing to the excess
        holds, lost = True, 0.0
        for _, (scores, sustained, given) in pieces("scores", "sustained", "image"):
            given /= value
            falling = given < (1 - _DRIFT) * sustained
            given[...] = xp.where(given < scores / 2, 0.0, given)  # or it would fade for ever
            sustained[...] = xp.where(falling, given, sustained)
            holds = holds and not bool(falling.any())
            lost += float(((scores - sustained) ** 2).sum())
        if math.sqrt(lost) > _UNSUSTAINED:
            return False
        if holds:
            return True
    return False


def _has_no_cycle(space: _Space) -> bool:
    """Whether each vertex has grown by less than some vertex of any cycle must."""
    lightest, scale = space.problem.lightest, space.problem.scale
    if min(lightest, lightest / scale) < 1e-15:  # its products may have underflowed
        return False
    return all(
        bool((image < lightest / scale / 2 * scores).all())
        for _, (scores, image) in space.engine.vectors.pieces("scores", "image")
    )


def _follow_longest_paths(space: _Space) -> None:
    """With no cycle and no shift, the scores run out after the ends of the longest paths."""
    space.arrays["scores"].fill(1)
    space.product("scores", "image")
    while highest := float(space.arrays["image"].max()):
        for _, (scores, image) in space.engine.vectors.pieces("scores", "image"):
            scores[...] = space.engine.xp.maximum(image / highest, _FLOOR) * (image > 0)
        space.product("scores", "image")
    space.normalize("scores")


def _lobpcg(space: _Space, most_passes: int) -> bool:
    """Returns whether it has settled. Each vector's image follows it without a product."""
    space.product("scores", "image")
    for name in ("step", "step image"):
        space.arrays[name].fill(0)
    while True:
        value = space.dot("scores", "image")
        space.arrays["residual"][...] = space.arrays["image"]
        space.mix("residual", 1, "scores", -value)
        if value <= 0 or (error := space.normalize("residual") / value) <= _TOL:
            return True
        if not space.goes_on(error, most_passes):
            return False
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
