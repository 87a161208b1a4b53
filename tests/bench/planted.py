"""Graphs with planted communities, in the manner of LFR: sizes and degrees follow power laws."""

import numpy as np

PIECE = 1 << 26  # edges


def pieces(xp, edges, degree=50, mixing=0.3, sizes=(50, 5000), seed=0):
    """Each edge's ends are drawn by weight: the second from the first's community or, with the
    chance `mixing`, from anywhere. Ids are scrambled."""
    vertices, random = 2 * edges // degree, xp.random.default_rng(seed)
    draws = np.random.default_rng(seed).random(vertices // sizes[0] + 1)
    ends = np.cumsum(1 / (1 / sizes[0] + draws * (1 / sizes[1] - 1 / sizes[0]))).astype(int)
    bounds = xp.asarray(np.r_[0, ends[ends < vertices], vertices])
    weights = xp.minimum((1 - random.random(vertices)) ** (-1 / 1.5), vertices**0.5)
    totals = xp.concatenate([xp.zeros(1), xp.cumsum(weights)])
    names = xp.argsort(random.random(vertices)).astype("uint32")

    def draw(low, high, count):
        found = xp.searchsorted(totals, low + random.random(count) * (high - low), "right") - 1
        return xp.minimum(found, vertices - 1)

    for start in range(0, edges, PIECE):
        count = min(PIECE, edges - start)
        source = draw(0, totals[-1], count)
        community = xp.searchsorted(bounds, source, "right")
        inside = random.random(count) >= mixing
        low = xp.where(inside, totals[bounds[community - 1]], 0)
        high = xp.where(inside, totals[bounds[community]], totals[-1])
        yield xp.stack([names[source], names[draw(low, high, count)]], axis=1)
