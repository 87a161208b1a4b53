"""The four methods. Each is Jones-Plassmann's step in some order, with some rule for the color.

With priorities fixed, what a method's rounds give a vertex depends only on the vertices before it.
So no vertex need wait for a round to end, and these are the same as the methods run round by round:

- `luby` gives color c to a maximal independent set of what is left, which is the smallest free one.
- `minmax` takes a vertex as a local maximum one round after the last of those before it, and as a
  local minimum one round after the last of those behind it. The earlier of the two counts.
"""

from typing import NamedTuple

from .....clusters.device import Array
from ...engine import Engine
from ._kernels import coloring_kernels
from ._problem import ABOVE, BAND, NONE, REUSED, SMALLEST, ColoringProblem, Window
from ._vertex_order import rank_classes, rank_vertices
from ._windows import windows

RULES = {"greedy": SMALLEST, "luby": SMALLEST, "minmax": ABOVE, "hash": REUSED}


class _ColoringState(NamedTuple):
    """How far the coloring has come. A checkpoint is at the end of a window."""

    sweep: int
    first: int = 0  # the rank at which the next window starts
    base: int = 0  # with nets, the first color of the band,
    waiting: int = 0  # and the vertices so far that it has no room for


def solve_colors(problem: ColoringProblem, engine: Engine) -> int:
    """Leaves the vector `colors`, and returns how many there are."""
    xp, colors = engine.xp, engine.space.arrays["colors"]
    ranks = engine.space.arrays.get("ranks", colors)
    start = engine.checkpoint.state or _ColoringState(0)
    own = 2 if problem.method == "minmax" else 1
    for vector in engine.plan.workload.vectors if start.first else ():
        engine.checkpoint.restore(vector.name)
    for sweep in range(start.sweep, own + problem.recolor):
        place = start if sweep == start.sweep else _ColoringState(sweep)
        if sweep == 0:
            if not place.first:
                rank_vertices(problem, engine, ranks)
            _sweep(problem, engine, RULES[problem.method], ranks, colors, place)
        elif sweep < own:
            if not place.first:
                xp.subtract(engine.vertices - 1, ranks, out=ranks)
            _sweep(problem, engine, ABOVE, ranks, ranks, place)
            for _, (as_maximum, as_minimum) in engine.vectors.pieces("colors", "ranks"):
                xp.minimum(2 * as_maximum, 2 * as_minimum + 1, out=as_maximum)
        else:
            if not place.first:
                rank_classes(problem, engine, ranks, int(colors.max()) + 1, sweep - own)
            _sweep(problem, engine, SMALLEST, ranks, colors, place)

    count = int(colors.max()) + 1
    if problem.sharing == "row":
        engine.vectors.load("states", problem.degrees.of("in_degrees"))
        for _, (own, entries) in engine.vectors.pieces("colors", "states"):
            own[...] = xp.where(entries == 0, NONE, own)
    return count if problem.graph.edges or problem.sharing != "row" else 0


def solve_set(problem: ColoringProblem, engine: Engine) -> None:
    """Leaves a color only on the first class."""
    solve_colors(problem, engine)
    for _, (colors,) in engine.vectors.pieces("colors"):
        colors[...] = engine.xp.where(colors == 0, colors, NONE)


def _sweep(
    problem: ColoringProblem,
    engine: Engine,
    rule: int,
    ranks: Array,
    colors: Array,
    place: _ColoringState,
) -> None:
    """Color every vertex, in order of rank."""
    if problem.nets:
        _sweep_nets(problem, engine, rule, ranks, colors, place)
        return
    space, kernels = engine.space, coloring_kernels(engine.space.device)
    for window in windows(problem, engine, ranks, place.first):
        space.progress(window.first / engine.vertices)
        kernels.color_window(rule, window, space.arrays["states"], space.arrays["counts"])
        _offer(engine, place, window)
    kernels.harvest(ranks, space.arrays["states"], False, colors)


def _sweep_nets(
    problem: ColoringProblem,
    engine: Engine,
    rule: int,
    ranks: Array,
    colors: Array,
    place: _ColoringState,
) -> None:
    """A net remembers one band of colors. Vertices that find it all taken wait for the next."""
    space, kernels = engine.space, coloring_kernels(engine.space.device)
    states, words, owners, counts = map(space.arrays.get, ("states", "words", "owners", "counts"))
    sweep, first, base, waiting = place
    if not first:
        space.arrays["owners"].fill(NONE)
    whole: Window | None = None  # once one window holds all the lists, they stay
    while first or waiting or not base:
        if not first:
            done = 1 - waiting / engine.vertices if base else 0
            space.progress(done, f"{base:,} colors")
            space.arrays["words"].fill(0)
            waiting = 0
        for window in [whole] if whole else windows(problem, engine, ranks, first):
            waiting += kernels.color_nets(rule, base, window, words, owners, states, counts)
            whole = None if window.first or len(window.ends) < engine.vertices else window
            _offer(engine, _ColoringState(sweep, 0, base, waiting), window)
        if not (whole and waiting):
            kernels.harvest(ranks, states, waiting > 0, colors)
        first, base = 0, base + BAND


def _offer(engine: Engine, place: _ColoringState, window: Window) -> None:
    names = (vector.name for vector in engine.plan.workload.vectors)
    engine.checkpoint.offer(place._replace(first=window.first + len(window.ends)), *names)
