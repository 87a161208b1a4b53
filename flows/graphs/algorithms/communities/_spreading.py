"""Label propagation, as LDBC Graphalytics defines it.

Each vertex starts with its own id. In a round, all at once take the commonest label among their
neighbours, and the smallest of those. Until the end, a label is an id's place among all the ids.
"""

from .....chunked.arrays import spans
from .....chunked.stores.graph import vertex_index
from .....clusters.device import Load
from ...engine import Engine, load_into
from ...rows import RowSpec
from ._search import CommunityProblem, Search
from ._state import SPREAD


def spread_labels(
    problem: CommunityProblem, votes: RowSpec, engine: Engine
) -> tuple[int, int, float]:
    """Returns the communities, the largest's size, and the modularity. `totals` gets the labels.

    In the rows of `votes`, each edge counts 1.
    """
    search, space, xp = Search(problem, engine), engine.space, engine.xp
    labels, volumes, totals = (space.arrays[name] for name in ("communities", "volumes", "totals"))
    index, done = vertex_index(problem.graph), engine.checkpoint.state or 0
    if done:
        engine.checkpoint.restore("communities")
    else:
        steps = list(
            spans(0, engine.vertices, min(engine.plan.piece, space.buffers.outbound.size // 4))
        )
        arriving = space.pipeline.feed(Load.of(index.numbers, (b - a,), a) for a, b in steps)
        for numbers, step in zip(arriving, steps, strict=True):
            labels[numbers] = xp.arange(*step, dtype="uint32")

    rows = search.room.gather(votes)
    space.arrays["active"].fill(1)
    while done < problem.iterations and search.sweep(rows, SPREAD, 1, True).moves:
        done += 1
        engine.checkpoint.offer(done, "communities")
        space.progress(done / problem.iterations, f"round {done}")
    rows.release()

    rows = search.gather()
    modularity = search.modularity(rows, labels)
    rows.release()
    volumes.fill(1)
    sizes = search.add_totals(labels, engine.vertices)
    count = sum(int(xp.count_nonzero(sizes[piece])) for piece in search.room.pieces(len(sizes)))
    largest = int(sizes.max())
    load_into(space, volumes, index.ids)
    for piece in search.room.pieces(engine.vertices):
        totals[piece] = volumes[labels[piece]]
    return count, largest, modularity
