"""Which of a batch's columns are its edges, and whether its first row is one.

A batch is matched to what its graph was imported from. Where that leaves two readings, it is
refused.
"""

from collections.abc import Sequence
from dataclasses import replace

from ....chunked import Graph, InputError
from ....chunked.errors import listing
from ....chunked.formats import Dataset, TextOptions, without_header
from ....chunked.formats.text import TextFile, is_usual
from ....chunked.stores.graph import edge_weights, graph_origin, vertex_index
from ...io import data_columns, looks_like_names
from ...spec import GraphOptions
from .._open_graph import find_ids
from ..build import header_in_doubt, pairs_among, side_of

_EXPORTED = "source", "target"


def settle_first_row(graph: Graph, data: Dataset, text: TextOptions, name: str) -> Dataset:
    """A short batch says little about whether it has a header, but the graph knows more."""
    if not isinstance(data, TextFile) or text.header is not None or not _has_names(data.names):
        return data
    first = data.names[:2]
    only_ids = (
        bool(vertex_index(graph).labels) and len(data.names) == 2
    )  # numbers below words prove nothing
    if not data.guessed and not only_ids:
        return data
    known = {each.casefold() for each in graph_origin(graph).columns}
    if is_usual(first) or sum(each.casefold() in known for each in data.names) >= 2:
        return replace(data, guessed=False)
    if vertex_index(graph).labels and (find_ids(graph, first) >= 0).any():
        return without_header(name, data, text)
    if (vertex_index(graph).labels or not any(data.sample.values())) and not looks_like_names(data):
        raise header_in_doubt(name, first)
    return data


def with_columns(
    graph: Graph, rules: GraphOptions, data: Dataset, name: str, inserting: bool
) -> GraphOptions:
    """`rules`, with the batch's source, target and weight columns all named."""
    columns = data_columns(data)
    if isinstance(data, Graph) or len(columns) < 2:  # import's own checks say what is wrong
        return rules
    source, target, weight = (
        None if given is None else _find(columns, str(given)) or str(given)
        for given in map(rules.get, ("source_column", "target_column", "weight"))
    )
    imported = list(graph_origin(graph).ends)
    if weights := edge_weights(graph):
        imported.append(weights.column)
    by_name = _has_names(columns)
    if graph.weighted and weight is None and by_name:
        weight = _find(columns, imported[2]) or _find(columns, "weight")

    ends = _ends_by_name(graph, columns, source, target)
    if ends and graph.weighted and weight is None and not by_name:
        weight = _find(columns, imported[2])
    if not ends:
        rest = [each for each in columns if each not in (source, target, weight)]
        wanted = [source, target].count(None)
        if not _fits_by_place(graph, columns, imported, len(rest) - wanted, weight, inserting):
            raise InputError(
                f"{name} has {listing(columns)}, and the graph was imported from "
                f"{listing(imported)}. Name its --source-column, --target-column and any --weight."
            )
        named = (pair[:2] for pair in pairs_among(rest) if pair.directed and wanted == 2)
        ends = next(named, None) or (source or rest.pop(0), target or rest.pop(0))
        if graph.weighted and weight is None:
            weight = next((each for each in rest if each not in ends), None)
    if graph.weighted and weight is None and inserting:
        raise InputError(
            f"{name} has no weights, which import took from {imported[2]!r}. Name them with "
            "--weight."
        )
    return rules | {"source_column": ends[0], "target_column": ends[1], "weight": weight}


def _ends_by_name(
    graph: Graph, columns: Sequence[str], source: str | None, target: str | None
) -> tuple[str, str] | None:
    """Those that the user gave, with import's or our own for the rest. A place is a name too."""
    if source and target:
        return source, target
    origin = graph_origin(graph)
    if not _has_names(columns) and len(columns) > max(3, len(origin.columns)):
        return None  # a column has been added, and it could be anywhere
    pairs = [origin.ends, _EXPORTED]
    if not _has_names(origin.columns):
        pairs += [pair[:2] for pair in pairs_among(columns) if pair.sure and pair.directed]
    for first, second in pairs:
        ends = source or _find(columns, first), target or _find(columns, second)
        if ends[0] and ends[1] and ends[0] != ends[1]:
            return ends[0], ends[1]
    return None


def _fits_by_place(
    graph: Graph,
    columns: Sequence[str],
    imported: Sequence[str],
    spare: int,
    weight: str | None,
    inserting: bool,
) -> bool:
    """Whether the ends can only be the first columns. `spare` others are not yet accounted for."""
    origin = graph_origin(graph)
    if spare < 0:
        return False
    if _has_names(columns):
        others = [each for each in columns if each != weight]
        if side_of(others[0]) == "target" and not pairs_among(others):
            return False
        places = (_find(others, each) for each in origin.ends)
        if any(found and found != others[place] for place, found in enumerate(places)):
            return False
    if spare == 0:
        return True
    if list(origin.columns[: len(imported)]) != list(imported):
        return False
    if not (_has_names(columns) and _has_names(origin.columns)):
        return len(columns) in (len(imported), len(origin.columns))
    return spare == 1 and graph.weighted and weight is None and inserting


def _has_names(columns: Sequence[str]) -> bool:
    return list(columns) != [str(place) for place in range(len(columns))]


def _find(columns: Sequence[str], name: str) -> str | None:
    if name in columns:
        return name
    return next((each for each in columns if each.casefold() == name.casefold()), None)
