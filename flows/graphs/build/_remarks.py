"""What a text file says of its graph besides the edges: in comments, in braces, or in counts."""

import re
from functools import partial
from itertools import chain, islice

import numpy as np

from ....chunked import InputError
from ....chunked.arrays import spans
from ....chunked.formats import Dataset
from ....chunked.formats.text import TextFile, TextPosition, lines_from
from ....clusters.executor import Workspace
from ....clusters.memory import Budget, Buffers, Stage
from ...core import Context, Input, OneStage
from ._edges import INT64, Edges

_BRACES = re.compile(rb"[ \t,;]\{.*\}\s*$")
_WEIGHT = re.compile(rb"""[{ ]['"]weight['"]:""")
_FEW_ROWS = 20  # among which a count of half of them is more likely chance
_MOST_PAIRS = 1 << 18  # that are read at a time


def says_undirected(data: Dataset) -> bool:
    """As KONECT's and SNAP's files do in their first comment, and Gephi's in the column `Type`."""
    if not isinstance(data, TextFile):
        return False
    by_gephi = set(data.sample.get("Type", ())) == {"Undirected"}
    return by_gephi or bool(re.match(r"% ?sym\b|# Undirected graph", data.remarks))


def refuse_weights_in_braces(input: Input) -> None:
    """NetworkX's `write_edgelist` ends each line with the edge's attributes, which are not read."""
    if not isinstance(data := input.data, TextFile):
        return
    lines = (line for start in data.starts for _, line in lines_from(start))
    rows = (line for line in lines if line.strip() and not line.startswith(b"#"))
    first = next(rows, b"")
    if _BRACES.search(first) and any(map(_WEIGHT.search, chain([first], rows))):
        raise InputError(
            f"{input.name} has weights in NetworkX's braces, which are not read. Save it with "
            "write_weighted_edgelist and pass --weight 2, or pass the NetworkX graph itself. "
            "--duplicates merge reads it without weights."
        )


def refuse_shared_ids(context: Context, input: Input, edges: Edges) -> None:
    """KONECT numbers each side of a bipartite graph from 1, so one id is two vertices."""
    if not isinstance(data := input.data, TextFile) or not re.match(r"% ?bip\b", data.remarks):
        return
    if edges.count:
        lowest, highest = _extremes(context, edges, first_row=0)
        if max(lowest) <= min(highest):
            raise InputError(
                f"{input.name} says that it is bipartite, and the ids of its two sides overlap. "
                "Renumber one side or, if equal ids are one vertex, pass --skip-rows 1."
            )


def refuse_counts(context: Context, input: Input, edges: Edges) -> None:
    """Refuse a first row that gives the numbers of the vertices and of the rows below it."""
    data, below = input.data, edges.count - 1
    if not isinstance(data, TextFile) or input.text.header is not None or len(data.starts) > 1:
        return
    if edges.labels or edges.named != ("0", "1") or below < 2 or not data.sample.get("0"):
        return
    cells = [column[0] for column in data.sample.values()]
    if not re.fullmatch(r"\d{1,18} \d{1,18}", " ".join(cells[:2])):
        return
    first, second = map(int, cells[:2])
    if cells[2:3] == [str(below)]:
        form, limits = "rows, columns and entries, as in Matrix Market", (first, second)
    elif second == below or 2 * second == below > _FEW_ROWS:  # each edge may be listed both ways
        form, limits = "vertices and edges", (first, first)
    elif first == below > 2:  # `2 3` above two rows is more often one side of a triangle
        form, limits = "edges and vertices", (second, second)
    else:
        return
    lowest, highest = _extremes(context, edges, first_row=1)
    if min(lowest) < 0 or highest[0] > limits[0] or highest[1] > limits[1]:
        return
    if min(lowest) == 0 and (highest[0] == limits[0] or highest[1] == limits[1]):
        return  # numbered from 0, they would stop short of their count
    line = _first_line_of_numbers(input, data)
    metis = " If it is METIS, which lists each vertex's neighbours, save it as an edge list."
    raise InputError(
        f"{input.name}, line {line}, looks like a line of counts: {form}. If so, pass --skip-rows "
        f"{line}, and give any vertex that has no edge with --vertices. If it is an edge, pass "
        f"--no-header.{metis if first == second == below else ''}"
    )


def _first_line_of_numbers(input: Input, data: TextFile) -> int:
    lines = enumerate(lines_from(TextPosition(data.paths[0], input.text.encoding)), 1)
    read = islice(lines, input.text.skip_rows, None)
    return next((number for number, (_, line) in read if re.match(rb'[\s"]*\d', line)), 1)


def _extremes(context: Context, edges: Edges, first_row: int) -> tuple[list[int], list[int]]:
    """The lowest source and target from this row on, and the highest. It takes a pass."""

    def planner(budget: Budget) -> OneStage | None:
        nbytes = 16 * _pairs_for(budget)
        buffers = Buffers(loose=edges.held + nbytes + edges.table.overhead(nbytes))
        stage = Stage("check ids", 1, buffers, 2 * edges.count * edges.dtype.itemsize)
        return OneStage(stage) if budget.holds(buffers) else None

    step = _pairs_for(context.budget)
    return context.run(context.admit(planner).stage, [partial(_scan, edges, first_row, step)])[0]


def _pairs_for(budget: Budget) -> int:
    return max(1, min(budget.host_room // 256, _MOST_PAIRS))


def _scan(edges: Edges, first_row: int, step: int, space: Workspace) -> tuple[list[int], list[int]]:
    lowest, highest = np.full(2, np.iinfo(INT64).max), np.full(2, np.iinfo(INT64).min)
    room = np.empty((min(step, edges.count), 2), INT64)
    for start, stop in spans(first_row, edges.count, step):
        space.progress(start / edges.count)
        edges.read_pairs(pairs := room[: stop - start], start)
        lowest, highest = np.minimum(lowest, pairs.min(0)), np.maximum(highest, pairs.max(0))
    return lowest.tolist(), highest.tolist()
