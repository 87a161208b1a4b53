"""The Leiden algorithm (Traag, Waltman and van Eck, 2019), in synchronous turns.

At each level, nodes move between communities while that raises modularity. Each community is then
refined into parts, which grow from single nodes along edges, and so are connected. The parts are
the next level's nodes, and start in their communities. Once no parts form, the nodes are the
answer. A further iteration starts from that answer, with the vertices as nodes again.

A hash gives each node its turn in a sweep. All who share a turn choose from the same labels, and
weights are integers, so the result does not depend on who computes what, or when.
"""

from typing import NamedTuple

from ...engine import Engine
from ...rows import EMPTY, Rows
from .._labels import label_trees
from ._search import CommunityProblem, Search
from ._state import MOVE, REFINE

_TURNS, _MOST_SWEEPS = 4, 20
_SETTLED = 3e-4  # moving ends after a sweep that gains no more modularity than this
_MOST_TRIES = 8  # at refining, since two nodes that share a turn cannot join


class _NextSweep(NamedTuple):
    """A checkpoint: the sweep that comes next."""

    iteration: int
    level: int
    sweep: int
    nodes: int


def leiden(problem: CommunityProblem, engine: Engine) -> tuple[int, int, float]:
    """Returns the communities, the largest's size, and the modularity. `totals` gets the labels."""
    search, arrays, vertices = Search(problem, engine), engine.space.arrays, engine.vertices
    step: _NextSweep = engine.checkpoint.state or _NextSweep(0, 0, 0, vertices)
    if engine.checkpoint.state:
        for name in ("nodes", "communities", "active"):
            engine.checkpoint.restore(name)
    else:
        search.number(arrays["communities"], vertices)

    while True:
        rows = search.gather()
        if step.level:
            rows = _contract(search, rows, "nodes", step.nodes)
        else:
            search.number(arrays["nodes"], vertices)
        rows = _climb(search, rows, step)
        if step.iteration + 1 >= problem.iterations:
            break
        rows.release()
        arrays["communities"][...] = arrays["nodes"]
        step = _NextSweep(step.iteration + 1, 0, 0, vertices)

    search.number(arrays["parts"], vertices)
    modularity = search.modularity(rows, arrays["parts"])
    rows.release()
    _name_by_least(search, "nodes", "parts", vertices)
    return *label_trees(problem.graph, engine, arrays["nodes"], arrays["totals"]), modularity


def _climb(search: Search, rows: Rows, step: _NextSweep) -> Rows:
    """The rest of an iteration. Returns the rows of its last level."""
    nodes, parts, communities = (search.arrays[name] for name in ("nodes", "parts", "communities"))
    while True:
        _move(search, rows, step)
        if not _refine(search, rows, step):
            return rows
        count = _number_parts(search, rows.nodes)
        for piece in search.room.pieces(len(nodes)):
            nodes[piece] = parts[nodes[piece]]
        _name_by_least(search, "communities", "parts", rows.nodes)
        spare = search.arrays["lengths"]
        for piece in search.room.pieces(rows.nodes):
            spare[parts[piece]] = communities[piece]
        communities[:count] = spare[:count]
        rows = _contract(search, rows, "parts", count)
        step = _NextSweep(step.iteration, step.level + 1, 0, count)


def _move(search: Search, rows: Rows, step: _NextSweep) -> None:
    engine = search.engine
    search.add_totals(search.arrays["communities"], rows.nodes)
    if not step.sweep:
        search.arrays["active"].fill(1)
    for sweep in range(step.sweep, _MOST_SWEEPS):
        engine.checkpoint.offer(step._replace(sweep=sweep), "nodes", "communities", "active")
        within = 1 - 0.6 ** (step.level + sweep / _MOST_SWEEPS)
        note = f"level {step.level + 1}, {rows.nodes:,} nodes"
        engine.space.progress((step.iteration + within) / search.problem.iterations, note)
        # In the first sweeps from single vertices, nearly all would be woken.
        wakes = step.iteration > 0 or step.level > 0 or sweep > 1
        done = search.sweep(rows, MOVE, _TURNS, wakes, step.iteration, step.level, sweep)
        if not done.moves or (wakes and done.gain <= _SETTLED):
            break


def _refine(search: Search, rows: Rows, step: _NextSweep) -> bool:
    """Returns whether any nodes joined."""
    arrays = search.arrays
    search.number(arrays["parts"], rows.nodes)
    arrays["totals"][: rows.nodes] = arrays["volumes"][: rows.nodes]
    arrays["active"].fill(1)
    occasions = ((step.iteration, step.level, attempt) for attempt in range(_MOST_TRIES))
    return any(search.sweep(rows, REFINE, _TURNS, False, *each).moves for each in occasions)


def _number_parts(search: Search, nodes: int) -> int:
    """A part has its first node's label. Number them from 0 instead, and return how many."""
    xp, parts, numbers = search.engine.xp, search.arrays["parts"], search.arrays["lengths"]
    count = 0
    for piece in search.room.pieces(nodes):
        is_first = parts[piece] == xp.arange(piece.start, piece.stop, dtype="uint32")
        so_far = xp.cumsum(is_first) + count
        numbers[piece], count = so_far - 1, int(so_far[-1])
    for piece in search.room.pieces(nodes):
        parts[piece] = numbers[parts[piece]]
    return count


def _name_by_least(search: Search, labels: str, names: str, nodes: int) -> None:
    """Replace each label by the least of its nodes' names."""
    own, least = search.arrays[labels], search.arrays["lengths"][:nodes]
    least.fill(EMPTY)
    for piece in search.room.pieces(nodes):
        search.engine.xp.minimum.at(least, own[piece], search.arrays[names][piece])
    for piece in search.room.pieces(nodes):
        own[piece] = least[own[piece]]


def _contract(search: Search, rows: Rows, groups: str, count: int) -> Rows:
    totals = search.add_totals(search.arrays[groups], rows.nodes)
    search.arrays["volumes"][:count] = totals[:count]
    return search.room.contract(rows, search.arrays[groups], count, search.problem.layout.width)
