"""Graph formats that are not read, and that would pass for delimited text."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ..errors import InputError
from ._market import dimacs_problem
from ._options import TextOptions
from .text import TextPosition, lines_from, suffix_of

_ADJACENCY, _METIS = "a NetworkX adjacency list", "a METIS graph"
_BY_SUFFIX = {".adjlist": _ADJACENCY, ".graph": _METIS, ".metis": _METIS}
_TOP = 100  # lines
_REMEDY = "Save it as an edge list, or load it in Python and pass a NetworkX graph or a matrix."


def refuse_graph_formats(path: Path, text: TextOptions) -> None:
    """Raise if the file is in a graph format that would be misread as a table.

    Naming a delimiter says that a file is a plain table, whatever its extension.
    """
    if (format := _BY_SUFFIX.get(suffix_of(path))) and text.delimiter is None:
        raise InputError(
            f"{path} is {format}, by its name, and that format is not read. {_REMEDY} If it is an "
            "edge list already, name its --delimiter."
        )
    if dimacs_problem(path, text.encoding):
        raise InputError(f"{path} is a DIMACS file, which is read alone. Give its own path.")
    if format := _by_content(path, text):
        raise InputError(f"{path} is {format}, and that format is not read. {_REMEDY}")


def _by_content(path: Path, text: TextOptions) -> str | None:
    below = islice(lines_from(TextPosition(path, text.encoding)), text.skip_rows, None)
    lines = (line for _, line in below if not line.startswith(b"%"))
    top = list(islice(lines, _TOP))
    if re.match(rb"\s*\*(vertices\s+\d|network\b)", b"".join(top), re.I):
        return "a Pajek network"
    if len(top) > 1 and top[0].startswith(b"#") and top[1].startswith(b"# GMT "):
        return _ADJACENCY
    if len({len(line.split()) for line in top if line.strip()}) > 1 and _is_metis(
        chain(top, lines)
    ):
        return _METIS
    return None


def _is_metis(lines: Iterator[bytes]) -> bool:
    """Whether a line of counts has a line for each vertex below it, and each edge there twice."""
    counts = re.fullmatch(
        rb"\s*(\d{1,18})\s+(\d{1,18})(?:\s+([01]{1,3})(?:\s+(\d))?)?\s*", next(lines)
    )
    if not counts:
        return False
    vertices, edges = int(counts[1]), int(counts[2])
    sizes, vertex_weights, edge_weights = map(int, (counts[3] or b"").decode().zfill(3))
    of_vertex = sizes + vertex_weights * int(counts[4] or 1)
    fields = filled = 0
    for number, line in enumerate(lines, 1):
        if line.strip():
            fields, filled = fields + len(line.split()), number
        if filled > vertices or not re.fullmatch(rb"[\d\s]*", line):
            return False
    return fields == vertices * of_vertex + 2 * edges * (1 + edge_weights)
