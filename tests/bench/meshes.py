"""Graphs that lie in space, with ids that follow it. Each edge is given once."""

import math
from itertools import product


def geometric(xp, scale):
    """Random points in a square, joined within the radius of the tenth DIMACS challenge."""
    count = 1 << scale
    radius = 0.55 * math.sqrt(math.log(count) / count)
    side, (x, y) = int(1 / radius), xp.random.default_rng(0).random((2, count))
    cells = (y * side).astype("int64") * side + (x * side).astype("int64")
    order = xp.argsort(cells)
    cells, x, y, own, edges = cells[order], x[order], y[order], xp.arange(count), []
    stretches = (own + 1, 2), (xp.searchsorted(cells, cells + side - 1), side + 2)
    for others, beyond in stretches:  # the rest of its own row of cells, and the next row
        stops = xp.searchsorted(cells, cells + beyond)
        for step in range(int((stops - others).max())):
            other = xp.minimum(others + step, count - 1)
            near = (x - x[other]) ** 2 + (y - y[other]) ** 2 < radius**2
            chosen = (near & (others + step < stops)).nonzero()[0]
            edges.append(xp.stack([chosen, other[chosen]], axis=1).astype("uint32"))
    return xp.concatenate(edges)


def cube(xp, side):
    """A 27-point stencil."""
    steps = [step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0)]
    return _lattice(xp, side, steps)


def roads(xp, side):
    """A square grid with three streets in ten missing: 2.8 to a junction."""
    edges = _lattice(xp, side, [(0, 1), (1, 0)])
    return edges[xp.random.default_rng(0).random(len(edges)) < 0.7]


def _lattice(xp, side, steps):
    shape = (side,) * len(steps[0])
    ids = xp.arange(math.prod(shape), dtype="uint32").reshape(shape)

    def ends(step, sign):
        return ids[tuple(slice(max(0, sign * n), side + min(0, sign * n)) for n in step)].ravel()

    return xp.concatenate([xp.stack([ends(step, -1), ends(step, 1)], axis=1) for step in steps])
