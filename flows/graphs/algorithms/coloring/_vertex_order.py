"""Putting the vertices in order: by descending key, and then by a tie-break that each has alone.

Keys start in `states` and tie-breaks in `ranks`. A vertex's rank then replaces its tie-break.
"""

import math
from functools import partial
from random import Random

from .....chunked.arrays import ceil_div, spans
from .....chunked.stores.graph import vertex_index
from .....clusters.device import Array, Load
from ....sorting import sort_kernels, work_bytes
from ...engine import Engine
from ._kernels import coloring_kernels
from ._problem import RANKING_BYTES, ColoringProblem


def rank_vertices(problem: ColoringProblem, engine: Engine, ranks: Array) -> None:
    """Largest degree first for `greedy`, and otherwise by the hash alone."""
    space, numbers = engine.space, vertex_index(problem.graph).numbers
    space.arrays["states"].fill(0)
    if problem.method == "greedy":
        _count_neighbours(problem, engine)
    hash_places = coloring_kernels(space.device).hash_places
    pieces = list(spans(0, engine.vertices, space.buffers.outbound.size // 4))
    loads = (Load.of(numbers, (stop - start,), start) for start, stop in pieces)
    for piece, (start, _) in zip(space.pipeline.feed(loads), pieces, strict=True):
        hash_places(piece, start, problem.seed % (1 << 32), ranks)
    _rank(engine, ranks)


def rank_classes(
    problem: ColoringProblem, engine: Engine, ranks: Array, count: int, turn: int
) -> None:
    """Class by class, from the last; every fourth turn shuffles them, to leave a rut."""
    step, shift = 1, 0
    if turn % 4 == 3:
        draw = partial(Random(f"{problem.seed} {turn}").randrange, count)
        step, shift = next(n for n in iter(draw, None) if math.gcd(n, count) == 1), draw()
    for place, (colors, keys) in engine.vectors.pieces("colors", "states"):
        keys[...] = (colors.astype("int64") * step + shift) % count
        ranks[place] = engine.xp.arange(place.start, place.stop, dtype="uint32")
    _rank(engine, ranks)


def _count_neighbours(problem: ColoringProblem, engine: Engine) -> None:
    """Where pairs repeat, a hash table lets each through once. A pass takes a share of them."""
    degrees, work, full = (engine.space.arrays[name] for name in ("states", "work", "counts"))
    kernels, matrix = coloring_kernels(engine.space.device), problem.sharing == "row"
    if not problem.repeats:
        engine.visit(partial(engine.kernels.count_rows, matrix, degrees))
        return
    table = work.view("uint64")[: 2 * problem.pairs + 1]
    shares = max(1, ceil_div(3 * problem.pairs, 2 * len(table)))
    while True:
        full.fill(0)
        for share in range(shares):
            table.fill(0)
            engine.visit(partial(kernels.count_pairs, matrix, table, share, shares, degrees, full))
            engine.space.progress(0, "counting neighbours")
        if not int(full[0]):
            return
        degrees.fill(0)
        shares *= 2


def _rank(engine: Engine, ranks: Array) -> None:
    """Each range of keys is sorted in turn. One that holds too many is cut at a key among them."""
    space, order = engine.space, sort_kernels(engine.space.device).order
    kernels, work = coloring_kernels(space.device), space.arrays["work"].view("uint8")
    room = len(work) - work_bytes("gpu", len(work) // RANKING_BYTES, True)
    capacity = min(engine.vertices + 1, room // RANKING_BYTES) // 2 * 2
    keys, vertices = work[: 8 * capacity].view("uint64"), work[8 * capacity : 12 * capacity]
    vertices, rest = vertices.view("uint32"), work[12 * capacity :]
    vectors = space.arrays["states"], ranks

    low, highs, done = 1 << 32, [(1 << 64) - 1], 0
    while highs:
        found = kernels.pick_keys(*vectors, low, highs[-1], keys, vertices, space.arrays["counts"])
        permutation = order([(keys[: min(found, capacity)], False)], rest)
        if found > capacity:
            highs.append(int(keys[int(permutation[capacity // 2])]))
            continue
        kernels.assign_ranks(permutation, vertices, done, *vectors)
        low, done = highs.pop() + 1, done + found
        space.progress(0, "ranking")
